//! Sensitive values are shown only on request, and ephemeral ones are never stored.

use std::fs;

use prost::Message;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{DEPLOYMENTS, deployed, events, files_revealing, reveals, runs};
use crate::support::{Output, Server, Stack};

const SENSITIVE: &str = r#"
#- main.tfcomponent.hcl
variable "key" {
  type      = string
  sensitive = true
}
provider "lab" "main" {}
component "main" {
  source    = "./main"
  inputs    = { key = var.key }
  providers = { lab = provider.lab.main }
}
output "key" {
  type      = string
  value     = component.main.key
  sensitive = true
}
output "mixed" {
  type  = map(string)
  value = { open = "plain", closed = component.main.secret }
}
#- main/main.tf
variable "key" {}
resource "lab_object" "a" {
  name   = "a"
  value  = "prefix-${var.key}"
  tags   = { open = "plain", closed = var.key }
  data   = { nested = [var.key] }
  secret = join("-", ["marked", "by", "the", "schema"])
}
output "key" {
  value     = var.key
  sensitive = true
}
output "secret" {
  value     = lab_object.a.secret
  sensitive = true
}
"#;

#[test]
async fn a_sensitive_value_is_in_no_default_output_recording_or_log() {
    let stack = Stack::new(SENSITIVE);
    let mut server = Server::start(&stack, stack.serve_command(&[]).env("RUST_LOG", "trace"));
    let tokens = [server.operator_token.clone(), server.viewer_token.clone()];
    let secrets = ["first-passphrase", "second-passphrase", "marked-by-the-schema", &tokens[0], &tokens[1]];
    let check = |output: Output| {
        let printed = format!("{}{}", output.stdout, output.stderr);
        secrets.iter().for_each(|secret| assert!(!reveals(printed.as_bytes(), secret), "{secret} is in {output}"));
        output
    };
    let run = |args: &[&str]| check(Output::of(server.command(args).env("RUST_LOG", "trace")));

    run(&["apply", "--auto-approve", "--var", "key=first-passphrase"]).succeeds().says("(sensitive value)");
    run(&["plan", "--json", "--out", "next.plan", "--var", "key=second-passphrase"]).succeeds();
    stack.cloud.inject(Fault::new(Operation::Update, Effect::Inconsistent).times(1));
    run(&["apply", "--plan", "next.plan"]).fails();
    run(&["apply", "--auto-approve", "--var", "key=second-passphrase"]).succeeds();
    for args in [&["output"][..], &["state", "show"], &["state", "list"], &["state", "history"], &["runs", "list"]] {
        run(args).succeeds();
        run(&[args, &["--json"]].concat()).succeeds();
    }
    run(&["output", "key"]).fails();
    server.run(&["output", "--show-sensitive"]).succeeds().says(secrets[1]).says(secrets[2]);
    run(&["destroy", "--auto-approve"]).succeeds();

    let viewer = server.viewer().await;
    for listed in runs(|args| server.run(args)) {
        let id = listed["id"].as_str().unwrap();
        run(&["runs", "show", id]).succeeds();
        run(&["watch", id, "--json"]).says("resourceInstancePlanned");
        run(&["record", id, "-o", "run.jsonl"]).succeeds();
        run(&["replay", "run.jsonl", "--speed", "max"]).succeeds();
        let wire: Vec<u8> = events(&viewer, id).await.iter().flat_map(Message::encode_to_vec).collect();
        for secret in secrets {
            assert!(!reveals(&wire, secret), "{secret} reaches a viewer of {listed}");
            assert!(files_revealing(&stack.folder, secret).is_empty(), "{secret} is in a file of {listed}");
        }
        run(&["record", id, "-o", "../whole.jsonl", "--include-sensitive"]).succeeds();
        assert!(stack.read("../whole.jsonl").contains(secrets[2]));
    }
    check(server.stop()).succeeds().says("entering a phase");
}

const EPHEMERAL: &str = r#"
#- main.tfcomponent.hcl
variable "passwords" {
  type      = map(string)
  ephemeral = true
}
variable "label" { type = string }
provider "lab" "main" {
  config { token = var.passwords.jwt }
}
component "main" {
  source    = "./main"
  inputs    = { passwords = var.passwords, label = var.label }
  providers = { lab = provider.lab.main }
}
#- main/main.tf
variable "passwords" {
  type      = map(string)
  ephemeral = true
}
variable "label" {}
resource "lab_object" "each" {
  for_each = toset(["jwt", "varset", "file"])
  name     = each.key
  value    = var.label
  password = var.passwords[each.key]
}
"#;

fn with_secrets(values_file: &str) -> Stack {
    let stack = Stack::new(EPHEMERAL);
    let deployments = format!(
        r#"
identity_token "cloud" {{ audience = ["lab"] }}
store "varset" "keys" {{
  name     = "keys"
  category = "terraform"
}}
store "tfvars" "local" {{ path = "{values_file}" }}
deployment "one" {{
  inputs = {{
    passwords = {{ jwt = identity_token.cloud.jwt, varset = store.varset.keys.db, file = store.tfvars.local.key }}
    label     = store.varset.keys.stable.label
  }}
}}"#
    );
    stack.write(DEPLOYMENTS, &deployments);
    stack.write("../jwt", "token-from-a-file\n");
    stack
}

fn secret_variables(stack: &Stack) -> [(&'static str, String); 3] {
    [
        ("STACKWIRE_IDENTITY_TOKEN_CLOUD_FILE", stack.home.path().join("jwt").display().to_string()),
        ("STACKWIRE_STORE_KEYS_DB", "value-from-a-varset".to_owned()),
        ("STACKWIRE_STORE_KEYS_LABEL", "stable-and-stored".to_owned()),
    ]
}

fn assert_used_and_not_stored(stack: &Stack, home: &str) {
    let passwords: Vec<String> = stack.cloud.world().passwords.into_values().collect();
    assert_eq!(passwords, ["value-from-a-file", "renewed-before-the-apply", "value-from-a-varset"]);
    let home = stack.folder.join(home);
    for secret in passwords.iter().map(String::as_str).chain(["token-from-a-file"]) {
        let found = files_revealing(&home, secret);
        assert!(found.is_empty(), "{secret} is in {found:?}");
    }
    assert!(!files_revealing(&home, "stable-and-stored").is_empty());
}

#[test]
async fn stores_and_identity_tokens_reach_the_provider_and_no_file() {
    let stack = with_secrets("secrets.tfvars");
    stack.write("secrets.tfvars", "key = \"value-from-a-file\"\n");
    stack.run(&["validate"]).succeeds();
    stack.run(&["plan"]).fails().says("STACKWIRE_IDENTITY_TOKEN_CLOUD_FILE").says("STACKWIRE_STORE_KEYS_DB");

    let run = |args| Output::of(stack.command(args).envs(secret_variables(&stack)));
    run(&["plan", "--out", "next.plan"]).succeeds().never_says("-from-a-").never_says("stable-and-stored");
    stack.write("../jwt", "renewed-before-the-apply\n");
    run(&["apply", "--plan", "next.plan"]).succeeds().never_says("-from-a-");
    assert_used_and_not_stored(&stack, ".stackwire");
}

#[test]
async fn a_server_reads_secrets_from_its_own_surroundings() {
    let stack = with_secrets("secrets.json");
    stack.write("secrets.json", r#"{"key": "value-from-a-file"}"#);
    let mut server = Server::start(&stack, stack.serve_command(&[]).envs(secret_variables(&stack)));
    // An upload is stored, so it leaves a store's file out, whatever its name.
    server.run(&["plan"]).fails().says("secrets.json").says("is not uploaded");

    let on_the_server = stack.home.path().join("server/secrets.json");
    fs::rename(stack.folder.join("secrets.json"), &on_the_server).unwrap();
    stack.write(DEPLOYMENTS, &stack.read(DEPLOYMENTS).replace("secrets.json", on_the_server.to_str().unwrap()));
    server.run(&["plan", "--out", "next.plan"]).succeeds();
    stack.write("../jwt", "renewed-before-the-apply\n");
    server.run(&["apply", "--plan", "next.plan"]).succeeds();
    server.run(&["plan", "--var", r#"passwords={jwt="token-from-a-file",varset="",file=""}"#]).succeeds();
    server.process.kill();
    assert_used_and_not_stored(&stack, "../server/.stackwire");
}

#[test]
async fn an_ephemeral_value_cannot_go_to_a_stored_variable() {
    let stack = deployed(
        r#"
identity_token "cloud" { audience = ["lab"] }
deployment "one" { inputs = { value = "Bearer ${identity_token.cloud.jwt}" } }"#,
    );
    for args in [&["validate"][..], &["apply", "--auto-approve"]] {
        let output = Output::of(stack.command(args).env("STACKWIRE_IDENTITY_TOKEN_CLOUD", "the-token"));
        output.fails().says("needs `ephemeral = true`").never_says("the-token");
    }
}
