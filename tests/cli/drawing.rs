//! Snapshots of the plan's diff and of plain output.

use stackwire_test_provider::{Effect, Fault, Operation};

use crate::snapshot::{Session, applied};
use crate::stopping::APPLY;
use crate::support::Stack;

const CHAIN: &str = r#"
resource "lab_item" "db" { name = "db" }
resource "lab_item" "app" {
  name  = "app"
  value = lab_item.db.id
}
"#;

#[test]
async fn an_apply_reads_as_plain_lines() {
    Session::new(&Stack::of_module(CHAIN))
        .run("validate")
        .run("apply")
        .run("apply --auto-approve")
        .run("apply")
        .run("destroy --auto-approve")
        .run("runs list")
        .matches("plain");
}

#[test]
async fn values_are_diffed_by_their_shape() {
    let stack = applied(
        r#"
resource "lab_object" "web" {
  name   = "web"
  secret = "hunter1"
  tags   = { team = "shop", stage = "test", "cost centre" = "17", owner = "ops" }
  value  = join("\n", [for n in range(12) : "step ${n}"])
  api    = jsonencode({ version = 1, statement = [{ effect = "allow", actions = ["read", "list"] }] })
  data   = { ports = [for n in range(10) : 8000 + n], ratio = 0.1, token = "hunter3", on = true }
  spec   = { memory = 4 }
  rule { port = 80 }
  rule { port = 443 }
  label { key = "a" }
}
"#,
    );
    stack.write_files(
        r#"#- main/main.tf
resource "lab_object" "web" {
  name     = "web"
  secret   = "hunter2"
  password = "hunter4"
  tags     = { team = "shop", stage = "live", "cost centre" = "17", région = "日本" }
  value    = join("\n", [for n in range(12) : n == 6 ? "another step" : "step ${n}"])
  api      = jsonencode({ version = 1, statement = [{ effect = "allow", actions = ["read", "write"] }] })
  data     = { ports = [for n in range(10) : 8000 + n if n != 5], ratio = 0.25, token = sensitive("hunter3"), on = null }
  spec     = { memory = 8 }
  rule { port = 80 }
  rule {
    port = 443
    note = "tls"
  }
  label { key = "b" }
}"#,
    );
    Session::new(&stack).run("plan").matches("diff");
}

#[test]
async fn each_action_says_why() {
    let stack = Stack::of_module(
        r#"
resource "lab_item" "gone" { name = "gone" }
resource "lab_item" "kept" { name = "kept" }
resource "lab_item" "before" { name = "moving" }
resource "lab_item" "drifting" { name = "drifting" }
resource "lab_item" "lost" { name = "lost" }
resource "lab_item" "tainted" { name = "tainted" }
resource "lab_item" "cert" { name = "cert" }
resource "lab_item" "node" {
  count = 2
  name  = "node${count.index}"
}
"#,
    );
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Partial).named("tainted"));
    stack.run(APPLY).fails();
    stack.cloud.with(|world| {
        world.objects.get_mut("drifting-1").unwrap()["value"] = "by hand".into();
        world.objects.remove("lost-1");
        world.objects.insert("found-1".into(), serde_json::json!({ "id": "found-1", "name": "found" }));
    });
    stack.write_files(
        r#"#- main/main.tf
removed {
  from = lab_item.kept
  lifecycle { destroy = false }
}
moved {
  from = lab_item.before
  to   = lab_item.after
}
import {
  to = lab_item.found
  id = "found-1"
}
resource "lab_item" "found" { name = "found" }
resource "lab_item" "after" { name = "moving" }
resource "lab_item" "drifting" { name = "drifting" }
resource "lab_item" "tainted" { name = "tainted" }
resource "lab_item" "cert" {
  name = "new-cert"
  lifecycle { create_before_destroy = true }
}
resource "lab_item" "node" {
  count = 1
  name  = "node${count.index}"
}
action "lab_notify" "announce" {
  config { message = "it is back" }
}
resource "lab_item" "lost" {
  name = "lost"
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.lab_notify.announce]
    }
  }
}
data "lab_echo" "cert" { input = lab_item.cert.id }
resource "lab_item" "later" {
  for_each = toset([lab_item.cert.id])
  name     = each.key
}"#,
    );
    Session::new(&stack).run("plan --detailed-exitcode").matches("actions");
}

#[test]
async fn a_failure_says_what_was_left_undone() {
    let stack = Stack::of_module(CHAIN);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).named("db"));
    Session::new(&stack).run("apply --auto-approve").matches("failure");
}

#[test]
async fn one_cause_is_explained_once() {
    let stack = Stack::of_module("resource \"lab_item\" \"node\" {\ncount = 3\nname = \"node\"\n}");
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying("over quota"));
    let output = stack.run(APPLY).fails();
    let times = |text: &str| output.stderr.matches(text).count();
    assert_eq!((times("over quota"), times("error: The same again.")), (1, 2), "{output}");
    assert!((0..3).all(|index| times(&format!("about component.main.lab_item.node[{index}].")) == 1), "{output}");
}

#[test]
async fn hostile_text_is_spelled_out() {
    let stack = Stack::of_module(
        r#"
resource "lab_object" "a" {
  for_each = toset(["\u001b[2J<b>"])
  name     = "bell\u0007\rover\u202e"
  value    = "one\n\u001b]0;title\u0007two\n"
  tags     = { "\u009b31m" = "\u001b[31m" }
}
"#,
    );
    let message = "\x1b[1A\x1b[2KApply complete\rreally";
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Partial).saying(message));
    let mut session = Session::new(&stack);
    session.run("apply --auto-approve").run("state list").run("state show");
    stack.write("main/main.tf", "locals { a = nothing /* \x1b[2J */ }\n");
    session.run("validate").matches("hostile");
}

#[test]
async fn json_is_one_event_a_line() {
    let stack = Stack::of_module("resource \"lab_object\" \"db\" {\nname = \"db\"\nsecret = \"hunter2\"\n}");
    let output = stack.run(&["apply", "--auto-approve", "--json"]).succeeds().never_says("hunter2");
    let events = output.json_lines();
    assert!(events.iter().zip(1..).all(|(event, number)| event["sequence"] == format!("{number}")), "{output}");
    let phases: Vec<_> = events.iter().filter_map(|event| event["status"]["phase"].as_str()).collect();
    assert_eq!((phases, &*output.stderr), (vec!["QUEUED", "PLANNING", "PLANNED", "APPLYING", "SUCCEEDED"], ""));

    let run = events[0]["run"].as_str().unwrap();
    assert_eq!(stack.run(&["watch", run, "--json", "--from", "3"]).succeeds().json_lines(), events[2..]);

    stack.write("main.tfcomponent.hcl", "component {");
    let refusal = stack.run(&["plan", "--json"]).fails().json_lines();
    assert_eq!(refusal[0]["diagnostic"]["diagnostic"]["severity"], "ERROR");
}

#[test]
async fn the_graph_follows_references_through_everything() {
    let stack = Stack::new(
        r#"
#- main.tfcomponent.hcl
locals { region = component.base.id }
provider "lab" "main" {
  config { region = local.region }
}
component "base" { source = "./plain" }
component "by_provider" {
  source    = "./user"
  providers = { lab = provider.lab.main }
}
component "first" { source = "./plain" }
stack "inner" {
  source     = "./inner"
  inputs     = { id = component.base.id }
  depends_on = [component.first]
}
component "last" {
  source = "./plain"
  inputs = { id = stack.inner.id }
}
#- inner/main.tfcomponent.hcl
variable "id" { type = string }
component "deaf" { source = "../plain" }
component "reader" {
  source = "../plain"
  inputs = { id = var.id }
}
output "id" {
  type  = string
  value = component.reader.id
}
#- plain/main.tf
variable "id" { default = "a" }
output "id" { value = var.id }
#- user/main.tf
resource "lab_item" "a" { name = "a" }
"#,
    );
    let events = stack.run(&["plan", "--json"]).succeeds().json_lines();
    let graphs: Vec<_> = events.iter().filter_map(|event| event["graph"].get("components")).collect();
    let inner = ["stack.inner.component.deaf", "stack.inner.component.reader"];
    let expected = serde_json::json!([
        { "address": "component.base" },
        { "address": "component.by_provider", "requires": ["component.base"] },
        { "address": "component.first" },
        { "address": "component.last", "requires": inner },
        { "address": inner[0], "requires": ["component.first"] },
        { "address": inner[1], "requires": ["component.base", "component.first"] },
    ]);
    assert_eq!(graphs, [&expected]);
}
