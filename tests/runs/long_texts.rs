//! Strings of over 8 MiB, which a log keeps apart from its events.

use prost::Message;

use crate::common::*;
use crate::support::Stack;

const STACK: &str = r#"
#- main.tfcomponent.hcl
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
variable "password" {
  type      = string
  default   = "made-up-secret"
  sensitive = true
}
component "main" {
  source    = "./main"
  inputs    = { password = var.password }
  providers = { terraform = provider.terraform.this }
}
#- main/main.tf
variable "password" {}
resource "terraform_data" "large" {
  triggers_replace = { text = file("main/large.txt"), lookalike = "(a text of 9 bytes, #00000000000000ff)" }
}
"#;

fn long(end: &str) -> String {
    "x".repeat(8 << 20) + end
}

#[test]
async fn a_terminal_gets_a_placeholder_and_a_program_the_string() {
    let stack = Stack::new(STACK);
    let (old, new) = (long("old"), long("ends anew"));
    stack.write("main/large.txt", &old);
    let server = stack.serve(&[]);
    server.run(APPLY).succeeds().says("(a text of 8388611 bytes, #").says("cut short");
    let client = server.operator().await;
    let run = runs(|args| server.run(args))[0]["id"].as_str().unwrap().to_owned();
    let sizes = events(&client, &run).await.into_iter().map(|event| event.encoded_len());
    assert_eq!(sizes.filter(|size| *size > old.len()).count(), 2, "the planned change and the applied one");

    stack.write("main/large.txt", &new);
    let plan = server.run(&["plan", "--format", "terraform-json"]).succeeds().json();
    let change = &plan["resource_changes"][0]["change"];
    assert!(change["before"]["triggers_replace"]["text"] == old && change["after"]["triggers_replace"]["text"] == new);
    assert_eq!(change["after"]["triggers_replace"]["lookalike"], "(a text of 9 bytes, #00000000000000ff)");
}

#[test]
async fn a_secret_in_one_is_masked() {
    let stack = Stack::new(STACK);
    let text = long(" made-up-secret");
    stack.write("main/large.txt", &text);
    stack.run(&["plan"]).succeeds();
    let run = runs(|args| stack.run(args))[0]["id"].as_str().unwrap().to_owned();
    let shown = |more: &[&str]| {
        let plan = stack.run(&[&["runs", "show", &run, "--plan", "--format", "terraform-json"], more].concat()).json();
        plan["resource_changes"][0]["change"]["after"]["triggers_replace"]["text"].clone()
    };
    assert!(shown(&[]) == long(" (sensitive value)"));
    assert!(shown(&["--show-sensitive"]) == text);
}
