//! Plants secrets through each way in, moves them about at random, and looks for them in all that Stackwire shows.
//!
//! `MASKING_SEEDS` says how many stacks to try.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use http::StatusCode;
use prost::Message;
use serde_json::json;
use stackwire::proto::v1::{GetOutputsRequest, ReadStateRequest};
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::*;
use crate::support::{Output, Server, Stack};
use crate::telemetry::Collector;

pub fn one_test_per_seed() -> Vec<libtest_mimic::Trial> {
    let seeds = std::env::var("MASKING_SEEDS").map_or(3, |count| count.parse().unwrap());
    let test_of = |seed| {
        let path = format!("{}::seed_{seed}", module_path!());
        crate::harness::trial(&path, tokio::runtime::Builder::new_multi_thread, move || history(seed))
    };
    (1..=seeds).map(test_of).collect()
}

const STACK: &str = r#"
#- stackwire.hcl
allow_local_exec = true
#- main.tfcomponent.hcl
required_providers {
  lab       = { source = "example/lab", version = "1.0.0" }
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "lab" "main" {}
provider "terraform" "main" {}
variable "given" {
  type      = string
  sensitive = true
}
variable "stable" { type = string }
variable "fleeting" {
  type      = string
  ephemeral = true
}
variable "lease" { type = string }
component "main" {
  source    = "./main"
  inputs    = { given = var.given, stable = var.stable, fleeting = var.fleeting, lease = var.lease }
  providers = { lab = provider.lab.main, terraform = provider.terraform.main }
}
output "copies" {
  type  = list(string)
  value = component.main.copies
}
#- main.tfdeploy.hcl
store "varset" "label" {
  name     = "keys"
  category = "env"
}
deployment "prod" { inputs = { stable = store.varset.label.stable.A, fleeting = store.varset.label.B } }
publish_output "copies" { value = deployment.prod.copies }
"#;

const MODULE: &str = r#"
variable "given" {}
variable "stable" {}
variable "lease" {}
variable "fleeting" { ephemeral = true }
resource "lab_object" "migrated" {
  name = "migrated"
  lifecycle { ignore_changes = all }
}
ephemeral "lab_lease" "this" { name = var.lease }
resource "lab_object" "user" {
  name     = "user"
  password = ephemeral.lab_lease.this.token
}
"#;

/// The ways in which a module can move the secret `@`.
const MOVES: [&str; 7] = [
    "@",
    "\"before ${@} after\"",
    "base64encode(\"user:${@}\")",
    "jsonencode({ key = @ })",
    "\"https://example.test/?q=${urlencode(@)}\"",
    "join(\",\", [\"first\", @])",
    "nonsensitive(sensitive(\"x${@}\"))",
];

/// It has characters that each encoding changes, between two stretches that only base64 does.
fn secret(rng: &mut Rng) -> String {
    let middle = rng.choice(["", " &", "\"/é", "<+>"]).unwrap();
    let mut stretch = || (0..12).map(|_| rng.alphanumeric()).collect::<String>();
    format!("{}{middle}{}", stretch(), stretch())
}

fn module(rng: &mut Rng, printed: &str) -> String {
    let mut module = MODULE.to_owned();
    let mut copies = Vec::new();
    for (index, source) in ["var.given", "var.stable", "lab_object.migrated.secret"].iter().cycle().take(6).enumerate()
    {
        // `output` has none of the marks of `input`.
        let copy = format!("terraform_data.copy{index}.output");
        let [first, second] = [source, copy.as_str()].map(|from| rng.choice(MOVES).unwrap().replace('@', from));
        let second = if first == **source { second } else { format!("\"again ${{{copy}}}\"") };
        module += &format!("resource \"terraform_data\" \"copy{index}\" {{ input = {first} }}\n");
        module += &format!("resource \"lab_object\" \"o{index}\" {{\n  name = \"o{index}\"\n  value = {second}\n}}\n");
        copies.push(format!("nonsensitive(sensitive({copy}))"));
    }
    module += &format!("output \"copies\" {{ value = [{}] }}\n", copies.join(", "));
    module
        + &format!(
            r#"resource "terraform_data" "printer" {{
                 depends_on       = [lab_object.user, lab_object.migrated]
                 triggers_replace = {}
                 provisioner "local-exec" {{ command = "head -c 20 {printed}; sleep 0.01; tail -c +21 {printed}" }}
               }}"#,
            rng.u32(..)
        )
}

async fn history(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let [given, stable, fleeting, migrated] = [(); 4].map(|()| secret(&mut rng));
    let lease = "leased";
    let token = format!("{}{lease}", stackwire_test_provider::TOKEN_PREFIX);
    let secrets = [&given, &stable, &fleeting, &migrated, &token];
    let quoted = secrets.map(|it| format!("{it} {} {}", json!(it), BASE64_STANDARD.encode(it))).join("\n");

    let stack = Stack::new(STACK);
    let printed = stack.home.path().join("printed");
    fs::write(&printed, format!("{quoted}\nprinted\n{}{given}\n", "x".repeat((16 << 10) - 13))).unwrap();
    let write_module =
        |rng: &mut Rng| stack.write_files(&format!("#- main/main.tf\n{}", module(rng, printed.to_str().unwrap())));
    write_module(&mut rng);
    stack.write("../values.tfvars.json", &json!({"given": given, "lease": lease, "stray": given}).to_string());

    let collector = Collector::start(StatusCode::OK).await;
    let mut command = stack.serve_command(&[]);
    command
        .env("STACKWIRE_KEY", KEY)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("RUST_LOG", "stackwire=debug");
    let mut server =
        Server::start(&stack, command.env("STACKWIRE_STORE_KEYS_A", &stable).env("STACKWIRE_STORE_KEYS_B", &fleeting));
    let mut shown: Vec<(String, Vec<u8>)> = Vec::new();
    let mut keep = |output: Output| {
        shown.push((output.to_string(), [output.stdout.as_bytes(), output.stderr.as_bytes()].concat()));
        output
    };
    let run = |line: &str| server.run(&line.split(' ').collect::<Vec<_>>());

    // An object of an older Terraform, which has no marks.
    let origin = stack.beside("origin", "");
    origin.write_files(&format!(
        "#- main.tfcomponent.hcl\nprovider \"lab\" \"main\" {{}}\ncomponent \"main\" {{\n  source = \"./main\"\n  providers = {{ lab = provider.lab.main }}\n}}\n\
         #- main/main.tf\nresource \"lab_object\" \"migrated\" {{\n  name = \"migrated\"\n  secret = {}\n}}",
        json!(migrated)
    ));
    origin.run(&["apply", "--auto-approve"]).succeeds();
    let state = origin.run(&["state", "show", "--show-sensitive", "--json"]).succeeds().json();
    let attributes: serde_json::Value =
        serde_json::from_str(state["objects"][0]["value"]["json"].as_str().unwrap()).unwrap();
    let resource = json!({
        "mode": "managed", "type": "lab_object", "name": "migrated",
        "provider": "provider[\"registry.terraform.io/example/lab\"]",
        "instances": [{"schema_version": 0, "attributes": attributes}],
    });
    stack.write(
        "../classic.tfstate",
        &json!({"version": 4, "serial": 1, "lineage": "x", "resources": [resource]}).to_string(),
    );
    keep(run("migrate ../classic.tfstate --auto-approve").succeeds());
    keep(run("state show").succeeds().says("\"migrated-1\""));

    let values = "--var-file ../values.tfvars.json";
    keep(run(&format!("apply --auto-approve {values}")).succeeds().says("printed"));
    for operation in [Operation::Create, Operation::Read] {
        write_module(&mut rng);
        let name = format!("late{}", operation == Operation::Read);
        let late =
            format!("resource \"lab_object\" \"late\" {{\n  name = \"{name}\"\n  needs = [lab_object.user.id]\n}}");
        stack.write("main/late.tf", &late);
        let target = if operation == Operation::Read { "latefalse" } else { &name };
        stack
            .cloud
            .inject(Fault::new(operation, Effect::Error).named(target).times(1).saying(&format!("refused {quoted}")));
        let saved = keep(run(&format!("plan --out ../next.plan {values}")));
        let failed = if saved.code == Some(0) { keep(run("apply --plan ../next.plan --json")) } else { saved };
        failed.fails().says("refused");
        keep(run(&format!("apply --auto-approve {values}")).succeeds());
    }
    for line in ["state show", "state show --json", "state show --version 1", "state diff 1 2", "state diff 2 4 --json"]
    {
        keep(run(line).succeeds());
    }
    for line in ["output", "output --json", "output --published", "runs list --json"] {
        keep(run(line).succeeds());
    }
    keep(run(&format!("destroy --auto-approve {values}")).succeeds());
    let mut replies = Vec::new();
    let viewer = server.viewer().await;
    for listed in runs(|args| server.run(args)) {
        let id = listed["id"].as_str().unwrap();
        keep(run(&format!("runs show {id}")).succeeds());
        keep(run(&format!("record {id} -o ../recording")));
        replies.push(stack.read("../recording").into_bytes());
        replies.extend(events(&viewer, id).await.iter().map(Message::encode_to_vec));
        let revealed = run(&format!("watch {id} --json --show-sensitive"));
        assert!(!reveals(revealed.stdout.as_bytes(), &fleeting[..12]) && !revealed.contains(&token), "{revealed}");
    }
    for version in 1..=4 {
        let stack = "demo".to_owned();
        let state = ReadStateRequest { stack: stack.clone(), version, include_values: true, ..Default::default() };
        replies.push(viewer.read_state(state).await.unwrap().encode_to_vec());
        replies.push(
            viewer
                .get_outputs(GetOutputsRequest { stack, version, ..Default::default() })
                .await
                .unwrap()
                .encode_to_vec(),
        );
    }
    let revealed = run("state show --version 2 --show-sensitive");
    for secret in [&given, &stable, &migrated] {
        // The module may have made all of a secret's copies in base64.
        let encoded = BASE64_STANDARD.encode(format!("user:{secret}"));
        assert!(revealed.contains(&secret[..12]) || revealed.contains(&encoded), "{revealed}");
    }
    keep(server.stop().succeeds());

    assert!(collector.has_seen("provider_call"));
    shown.extend(replies.into_iter().map(|reply| (String::from_utf8_lossy(&reply).into_owned(), reply)));
    for secret in secrets {
        for part in [&secret[..secret.len().min(12)], &secret[secret.len().saturating_sub(12)..]] {
            for (description, bytes) in &shown {
                assert!(!reveals(bytes, part), "{part:?} of {secret:?} shows in {description}");
            }
            assert!(
                !collector.has_seen(part) && files_revealing(&stack.home.path().join("server"), part).is_empty(),
                "{part}"
            );
        }
    }
}
