//! Where secrets come from, and what stays readable around them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::common::*;
use crate::support::{Output, Stack};

/// A module of built-in resources, with the variable `given`.
fn built_in(variable: &str, module: &str) -> Stack {
    Stack::new(&format!(
        r#"#- stackwire.hcl
allow_local_exec = true
#- main.tfcomponent.hcl
required_providers {{
  terraform = {{ source = "terraform.io/builtin/terraform" }}
}}
provider "terraform" "main" {{}}
variable "given" {{
{variable}
}}
component "main" {{
  source    = "./main"
  inputs    = {{ given = var.given }}
  providers = {{ terraform = provider.terraform.main }}
}}
#- main/main.tf
variable "given" {{}}
{module}"#
    ))
}

const SENSITIVE: &str = "type = string\nsensitive = true";

#[test]
async fn a_secret_that_changes_inside_a_string_still_shows_as_a_change() {
    let stack = built_in(
        SENSITIVE,
        r#"resource "terraform_data" "a" { triggers_replace = nonsensitive("db://${var.given}@host") }"#,
    );
    stack.run(&["apply", "--auto-approve", "--var", "given=old-secret"]).succeeds().never_says("-secret");
    let plan = stack.run(&["plan", "--var", "given=new-secret"]).succeeds().never_says("-secret");
    plan.says(r#""db://(sensitive value)@host" -> "db://(new sensitive value)@host""#);
}

#[test]
async fn an_ephemeral_value_that_a_provider_stores_is_hidden_while_an_object_holds_it() {
    // The provider copies its region into each object that it creates.
    let provider = "variable \"region\" {\ntype = string\nephemeral = true\n}\nprovider \"lab\" \"main\" {\nconfig { region = var.region }\n}";
    let stack = Stack::new(&ONE_OBJECT.replace("provider \"lab\" \"main\" {}", provider));
    let apply = |region, other| {
        stack.run(&["apply", "--auto-approve", "--var", region, "--var", other]).succeeds().never_says("-secret");
        stack.run(&["state", "show"]).succeeds().says("(sensitive value)").never_says("-secret");
    };
    apply("region=first-secret", "value=1");
    apply("region=second-secret", "value=2");
    stack.run(&["state", "show", "--show-sensitive"]).says("first-secret").never_says("second-secret");

    apply("region=third-secret", "name=replaced");
    let export = stack.run(&["state", "export"]).succeeds().stdout;
    assert!(reveals(export.as_bytes(), "third-secret") && !reveals(export.as_bytes(), "first-secret"));
}

#[test]
async fn secrets_that_swap_or_are_keys_stay_apart() {
    let module = r#"locals { it = nonsensitive(var.given) }
        resource "terraform_data" "a" {
          input = { first = "x-${local.it[0]}", second = "x-${local.it[1]}", roles = zipmap(local.it, ["admin", "guest"]) }
        }"#;
    let stack = built_in("type = list(string)\nsensitive = true", module);
    let apply = stack.run(&["apply", "--auto-approve", "--var", r#"given=["one-secret", "two-secret"]"#]);
    for shown in [apply, stack.run(&["state", "show"])] {
        shown.succeeds().never_says("-secret").says("admin").says("guest");
    }
    let plan = stack.run(&["plan", "--var", r#"given=["two-secret", "one-secret"]"#]).succeeds().never_says("-secret");
    plan.says(r#""x-(sensitive value)" -> "x-(sensitive value 2)""#).says(r#""admin" -> "guest""#);
}

#[test]
async fn the_keys_of_a_sensitive_map_are_hidden_where_it_is_copied() {
    let module = r#"resource "terraform_data" "a" { input = var.given }
        resource "terraform_data" "b" { input = "a word like password stays" }"#;
    let stack = built_in("type = map(string)\nsensitive = true", module);
    let given = r#"given={ "made-up-secret" = "admin", password = "x" }"#;
    stack.run(&["apply", "--auto-approve", "--var", given]).succeeds().never_says("made-up-secret");
    stack.run(&["state", "show"]).succeeds().never_says("made-up-secret").says("a word like password stays");
}

#[test]
async fn a_value_that_becomes_sensitive_in_a_later_resource_is_not_shown_as_old() {
    let stack =
        built_in("type = string\ndefault = \"\"", r#"resource "terraform_data" "a" { input = "made-up-secret" }"#);
    stack.run(&["apply", "--auto-approve"]).succeeds();
    let moved = r#"variable "given" {}
        resource "terraform_data" "a" { input = "gone" }
        resource "terraform_data" "b" {
          depends_on = [terraform_data.a]
          input      = sensitive("made-up-secret")
        }"#;
    stack.write("main/main.tf", moved);
    stack.run(&["apply", "--auto-approve"]).succeeds().never_says("made-up-secret");
    for line in [&["state", "show", "--version", "1"][..], &["state", "diff", "1", "2"]] {
        stack.run(line).succeeds().says("terraform_data.a").never_says("made-up-secret");
    }
}

#[test]
async fn an_unmarked_output_stays_hidden_downstream_and_whole_for_scripts() {
    let upstream = built_in(SENSITIVE, r#"output "url" { value = nonsensitive("db://${var.given}@host") }"#);
    upstream.write("out.tfcomponent.hcl", "output \"url\" {\n  type  = string\n  value = component.main.url\n}");
    upstream.write(DEPLOYMENTS, "deployment \"a\" {}\npublish_output \"url\" { value = deployment.a.url }");
    let shared = |stack: &Stack, args: &[&str]| stack.run(&[args, &["--store", "../store"]].concat());
    shared(&upstream, &["apply", "--auto-approve", "--var", "given=made-up-secret"]).succeeds().never_says("made-up");
    shared(&upstream, &["output", "url"]).succeeds().says("db://(sensitive value)@host");
    shared(&upstream, &["output", "url", "--json"]).fails().says("--show-sensitive");
    assert_eq!(shared(&upstream, &["output", "url", "--raw"]).stdout, "db://made-up-secret@host");

    let downstream = upstream.beside("downstream", ONE_OBJECT);
    let link = "upstream_input \"db\" {\n  type = \"stack\"\n  source = \"demo\"\n}\n";
    downstream
        .write(DEPLOYMENTS, &format!("{link}deployment \"a\" {{ inputs = {{ value = upstream_input.db.url }} }}"));
    for line in [&["apply", "--auto-approve"][..], &["state", "show"]] {
        shared(&downstream, line).succeeds().says("db://(sensitive value)@host").never_says("made-up");
    }
}

#[test]
async fn a_stable_value_shows_only_in_addresses() {
    let stack = built_in(
        "type = set(string)",
        "resource \"terraform_data\" \"a\" {\n  for_each = var.given\n  input = each.key\n}",
    );
    let set = "store \"varset\" \"label\" {\n  name = \"team-a\"\n  category = \"env\"\n}\n";
    stack.write(
        DEPLOYMENTS,
        &format!("{set}deployment \"a\" {{ inputs = {{ given = store.varset.label.stable.zones }} }}"),
    );
    let with = |name: &str, args: &[&str]| Output::of(stack.command(args).env(name, r#"["eu", "us-east-1"]"#));
    for other in ["STACKWIRE_STORE_LABEL_ZONES", "STACKWIRE_STORE_TEAM__A_ZONES"] {
        with(other, &["plan"]).fails().says("STACKWIRE_STORE_TEAM_A_ZONES");
    }
    with("STACKWIRE_STORE_TEAM_A__ZONES", &["apply", "--auto-approve"]).succeeds().never_says("= \"eu\"");
    with("STACKWIRE_STORE_TEAM_A_ZONES", &["plan", "--detailed-exitcode"]).succeeds();
    let state = stack.run(&["state", "show"]).succeeds().says("a[\"us-east-1\"]").says("a[\"eu\"]");
    state.never_says("= \"eu\"").never_says("= \"us-east-1\"");
}

#[test]
async fn no_mistake_in_a_variable_file_quotes_it() {
    let stack = built_in("type = map(number)", "");
    for (name, text) in [
        ("a.tfvars", "given = { hunter2 = \"hunter2\" }"),
        ("b.tfvars", "given = hunter2"),
        ("c.tfvars", "given = hunter2(\"hunter2\")"),
        ("d.tfvars", "given = \"hunter2\" hunter2"),
        ("e.tfvars.json", "{\"other\": \"hunter2\", \"given\": hunter2}"),
    ] {
        stack.write(name, text);
        stack.run(&["plan", "--var-file", name]).fails().says(&format!("{name}:1")).never_says("hunter2");
    }
}

#[test]
async fn a_provisioner_gets_only_the_variables_that_are_passed_to_it() {
    let module = "resource \"terraform_data\" \"a\" {\n  provisioner \"local-exec\" { command = \"env\" }\n}";
    let stack = built_in("type = string\ndefault = \"\"", module);
    let mut apply = stack.command(&["apply", "--auto-approve"]);
    apply.envs([("STACKWIRE_KEY", KEY), ("STACKWIRE_PASS_PGPASSWORD", "for the provider"), ("REGION", "north")]);
    Output::of(&mut apply).succeeds().says("PGPASSWORD=for the provider").says("REGION=north").never_says("STACKWIRE_");
}

#[test]
async fn an_import_without_its_providers_hides_every_attribute_until_a_plan() {
    let stack = Stack::of_module("resource \"lab_object\" \"a\" {\n  name = \"a\"\n  value = \"plain\"\n}");
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.run(&["state", "export", "-o", "../state.json"]).succeeds();
    let moved = ["--store", "../other"];
    let mut import = stack.bare_command();
    Output::of(import.args(["state", "import", "../state.json", "--auto-approve"]).args(moved)).succeeds();
    stack.run(&[&["state", "show"], &moved[..]].concat()).succeeds().says("value").never_says("plain");
    stack.run(&[&["plan"], &moved[..]].concat()).succeeds();
    stack.run(&[&["state", "show"], &moved[..]].concat()).succeeds().says("plain");
}

#[test]
async fn a_file_with_secrets_is_private_even_where_it_replaces_a_readable_one() {
    let stack = Stack::new(ONE_OBJECT);
    stack.run(&["apply", "--auto-approve"]).succeeds();
    let run = runs(|args| stack.run(args))[0]["id"].as_str().unwrap().to_owned();
    let file = stack.home.path().join("file");
    for line in [&["state", "export"][..], &["record", &run, "--include-sensitive"], &["pack"]] {
        fs::write(&file, "").and_then(|()| fs::set_permissions(&file, Permissions::from_mode(0o644))).unwrap();
        stack.run(&[line, &["-o", "../file"]].concat()).succeeds();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{line:?}");
    }
}
