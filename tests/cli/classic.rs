//! Classic states: exporting a component as one, and migrating one. `.ci/checks/export` has Terraform read them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::snapshot::words;
use crate::stopping::{APPLY, await_db, await_providers_end, hanging};
use crate::support::{Output, Stack};

const SITES: &str = r#"#- main.tfcomponent.hcl
provider "lab" "main" {}
component "site" {
  for_each  = toset(["eu", "us"])
  source    = "./site"
  inputs    = { name = each.key, token = "t0ps3cret", note = null, extra = toset([sensitive("hidden")]) }
  providers = { lab = provider.lab.main }
}
#- site/main.tf
variable "name" { type = string }
variable "note" { type = string }
variable "extra" {}
variable "token" { ephemeral = true }
resource "lab_object" "db" {
  name   = var.name
  secret = "hunter2"
  lifecycle { create_before_destroy = true }
}
resource "lab_item" "node" {
  count = 2
  name  = "${lab_object.db.id}-${count.index}"
}
data "lab_echo" "hello" { input = "hello" }
output "ids" { value = toset([lab_object.db.id]) }
output "secret" {
  value     = lab_object.db.secret
  sensitive = true
}"#;

const REGIONS: &str = r#"#- main.tfcomponent.hcl
stack "region" {
  for_each = toset(["eu", "us"])
  source   = "./region"
}
#- region/main.tfcomponent.hcl
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
component "net" {
  source    = "../net"
  providers = { terraform = provider.terraform.this }
}
#- net/main.tf
resource "terraform_data" "a" {}"#;

fn export(options: &str) -> Vec<&str> {
    [words("state export --format tfstate"), words(options)].concat()
}

fn exports_and_migrates(stack: &Stack, run: impl Fn(&[&str]) -> Output) {
    run(APPLY).succeeds();
    run(&export(r#"--component site["eu"] -o eu.tfstate --var-file-out eu.tfvars.json"#))
        .succeeds()
        .says("4 objects")
        .says("lacks these: `token`.")
        .says("`sensitive = true`: `extra`.")
        .says("to keep theirs: `extra`.")
        .never_says("hunter2")
        .never_says("hidden");
    let read = |name| {
        assert_eq!(fs::metadata(stack.folder.join(name)).unwrap().permissions().mode() & 0o777, 0o600);
        serde_json::from_str::<Value>(&stack.read(name)).unwrap()
    };
    assert_eq!(read("eu.tfvars.json"), json!({ "name": "eu", "note": null, "extra": ["hidden"] }));
    let state = read("eu.tfstate");
    assert_eq!(state["outputs"]["ids"], json!({ "value": ["eu-1"], "type": ["set", "string"] }));
    assert_eq!(state["outputs"]["secret"], json!({ "value": "hunter2", "type": "string", "sensitive": true }));
    let [node, db, data] = &state["resources"].as_array().unwrap()[..] else { panic!("{state}") };
    assert_eq!(db["provider"], r#"provider["registry.terraform.io/example/lab"]"#);
    assert_eq!(data["mode"], "data");
    let (node, db) = (&node["instances"][1], &db["instances"][0]);
    assert_eq!([&node["index_key"], &node["schema_version"]], [1, 2]);
    assert_eq!(node["dependencies"], json!(["lab_object.db"]));
    assert_eq!(db["create_before_destroy"], true);
    assert!(db["identity"].is_object(), "{db}");
    assert!(
        db["sensitive_attributes"].as_array().unwrap().contains(&json!([{ "type": "get_attr", "value": "secret" }]))
    );

    stack.write("us.tfstate", &run(&export(r#"--component component.site["us"]"#)).succeeds().stdout);
    run(&words("state rm component.site --auto-approve")).succeeds();
    run(&export("--component site")).fails().says("holds no component");
    assert_eq!(run(&export(r#"--component site["eu"] --version 1"#)).json()["resources"], state["resources"]);
    run(&words(r#"migrate eu.tfstate --into site["eu"] --auto-approve"#)).succeeds();
    let again = run(&export("--component site --var-file-out eu.tfvars"));
    let again = again.succeeds().says("no stored value: `ids`, `secret`").says("stored yet: `extra`, `name`, `note`");
    assert_eq!(again.json()["resources"], state["resources"]);
    run(&words(r#"migrate us.tfstate --into site["us"] --auto-approve"#)).succeeds();
    run(&words("plan --detailed-exitcode")).succeeds();
}

#[test]
async fn a_component_is_exported_and_migrated_back() {
    let stack = Stack::new(SITES);
    exports_and_migrates(&stack, |args| stack.run(args));
}

#[test]
async fn a_component_is_exported_and_migrated_back_through_a_server() {
    let stack = Stack::new(SITES);
    let server = stack.serve(&[]);
    exports_and_migrates(&stack, |args| server.run(args));
}

#[test]
async fn a_mistaken_export_writes_nothing() {
    let stack = Stack::new(SITES);
    stack.run(APPLY).succeeds();
    let both = r#"name one of component.site["eu"], component.site["us"]"#;
    stack.run(&export("-o out")).fails().says("needs `--component`").says(both);
    stack.run(&export("-o out --component component.site")).fails().says("names 2 component instances").says(both);
    for address in ["component.other", r#"component.site["eu"].lab_object.db"#] {
        stack.run(&export(&format!("-o out --component {address}"))).fails().says("is not a component").says(both);
    }
    for (options, problem) in [
        ("--encrypt", "could not read the file"),
        ("--var-file-out site/../out", "the same file"),
        ("--var-file-out missing/vars", "folder does not exist"),
        ("--version 9", "version 9"),
    ] {
        stack.run(&export(&format!(r#"-o out --component site["eu"] {options}"#))).fails().says(problem);
    }
    stack.run(&words("state export -o out --component site")).fails().says("need `--format tfstate`");
    assert!(!stack.folder.join("out").exists());

    stack.write("site/main.tf", "not a module {");
    let output = stack.run(&export(r#"--component site["eu"] --var-file-out vars"#));
    output.succeeds().says("null or ephemeral").says("`note`, `token`.");
    assert_eq!(stack.read("vars"), "extra = [\"hidden\"]\nname = \"eu\"\n");
}

#[test]
async fn an_export_names_an_interrupted_create() {
    let stack = hanging();
    let mut apply = stack.spawn(APPLY);
    await_db(&stack);
    apply.kill();
    await_providers_end(&stack);
    let output = stack.run(&export("--component main")).succeeds();
    assert_eq!(
        output.says("The create of component.main.lab_object.db was interrupted").json()["resources"],
        json!([])
    );
}

fn classic_state(modules: impl Iterator<Item = String>) -> String {
    let resource = |module: String| {
        json!({
            "module": module, "mode": "managed", "type": "terraform_data", "name": "a",
            "provider": r#"provider["terraform.io/builtin/terraform"]"#,
            "instances": [{ "attributes": { "id": module } }],
        })
    };
    json!({ "version": 4, "resources": modules.map(resource).collect::<Vec<_>>() }).to_string()
}

#[test]
async fn a_repeated_module_becomes_a_repeated_stack() {
    let stack = Stack::new(REGIONS);
    let modules = ["eu", "us"].into_iter().map(|key| format!(r#"module.zone["{key}"].module.vpc"#));
    stack.write("terraform.tfstate", &classic_state(modules));
    let rule = "module.zone[*].module.vpc=stack.region[*].component.net";
    stack.run(&["migrate", "--map", rule, "--auto-approve"]).succeeds().says("Migrated 2 objects");
    stack.run(&["state", "list"]).says(r#"stack.region["us"].component.net.terraform_data.a"#);
    stack.run(&words("plan --detailed-exitcode")).succeeds();
    let exported = stack.run(&export(r#"--component stack.region["us"].component.net"#)).json();
    assert_eq!(exported["resources"][0]["instances"][0]["attributes"]["id"], r#"module.zone["us"].module.vpc"#);
}

#[test]
async fn instances_that_fail_alike_give_one_error() {
    let stack = Stack::new(REGIONS);
    stack.write("terraform.tfstate", &classic_state((0..300).map(|index| format!("module.zone[{index}]"))));
    for (options, phrase) in [
        ("--map module.zone=stack.region.component.net", "each instance needs a key"),
        (r#"--map module.zone.terraform_data.a=stack.region["eu"].component.net"#, "Cannot migrate 299 instances"),
        (r#"--into stack.region["eu"].component.net"#, "Cannot migrate 300 instances"),
        ("", "and 297 more of module.zone.terraform_data.a"),
    ] {
        let output = stack.run(&[words("migrate --auto-approve"), words(options)].concat());
        let output = output.fails().says(phrase).says("module.zone[2]").says("more");
        assert!(output.stdout.lines().count() + output.stderr.lines().count() < 16, "{output}");
    }
    stack.run(&words("migrate --skip module.zone[*].terraform_data.a")).succeeds().says("Nothing was changed");
}
