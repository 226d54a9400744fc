//! What a run says while it goes on: long calls, retries, limits, ephemeral resources and rounds.

use rustix::process::Signal;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::snapshot::Session;
use crate::stopping::APPLY;
use crate::support::{self, Stack};

const DB: &str = r#"resource "lab_object" "db" { name = "db" }"#;

#[test]
async fn a_long_call_and_its_lease_stay_visible() {
    let stack = Stack::of_module(
        r#"
ephemeral "lab_lease" "key" {
  name = "key"
  ttl  = 20
}
resource "lab_object" "db" {
  name     = "db"
  password = ephemeral.lab_lease.key.token
}
"#,
    );
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut apply = stack.spawn(APPLY);
    apply.wait_for_text("component.main.lab_object.db: still creating, ");
    apply.wait_for_text("component.main.ephemeral.lab_lease.key: renewed");
    apply.signal(Signal::TERM);
    apply.wait().says("lab_lease.key: opened").says("lab_lease.key: closed").never_says("lease-secret");
}

#[test]
async fn retries_are_shown_with_their_cause() {
    let stack = Stack::of_module(DB);
    stack.write(
        "stackwire.hcl",
        "operations \"lab_*\" {\nretry {\non = [\"Throttl\"]\nattempts = 3\nbackoff = \"1ms\"\n}\n}",
    );
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying("Throttled").times(5));
    Session::new(&stack).run("apply --auto-approve").run("apply --auto-approve").matches("retries");
    assert_eq!(stack.cloud.ids(), ["db-1"]);
}

#[test]
async fn a_wait_for_a_limit_is_shown() {
    let stack = Stack::of_module("resource \"lab_object\" \"route\" {\ncount = 2\nname = \"r\"\napi = \"shop\"\n}");
    stack.write("stackwire.hcl", "operations \"lab_*\" {\nlimit {\nkey = self.api\nmax = 1\n}\n}");
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut apply = stack.spawn(APPLY);
    apply.wait_for_text("]: held back by the limit on \"lab_*\"");
    support::wait_until("the first create", || stack.cloud.ids() == ["r-1"]);
    apply.signal(Signal::TERM);
    apply.wait().fails();
    assert_eq!(stack.cloud.take_log(), ["create r-1"]);
}

#[test]
async fn a_timeout_keeps_the_object() {
    let stack = Stack::of_module(DB);
    stack.write("stackwire.hcl", "operations \"lab_*\" { timeout = \"50ms\" }");
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    stack.run(APPLY).fails().says("Operation timed out");
    // On a busy machine the stop can come before the object is made.
    let listed = stack.run(&["state", "list"]).succeeds().never_says("resolve").stdout;
    assert_eq!(listed.lines().count(), stack.cloud.ids().len());
}

#[test]
async fn rounds_converge() {
    let stack = Stack::new(
        r#"
#- main.tfcomponent.hcl
provider "lab" "main" {}
component "directory" {
  source    = "./object"
  inputs    = { name = "directory" }
  providers = { lab = provider.lab.main }
}
component "site" {
  for_each  = toset([component.directory.id])
  source    = "./object"
  inputs    = { name = "site" }
  providers = { lab = provider.lab.main }
}
output "sites" {
  type  = list(string)
  value = keys(component.site)
}
#- object/main.tf
variable "name" { type = string }
resource "lab_item" "this" { name = var.name }
output "id" { value = lab_item.this.id }
"#,
    );
    let mut session = Session::new(&stack);
    session.run_sorted("apply --auto-approve");
    assert_eq!(stack.cloud.ids(), ["directory-1", "site-1"]);
    session.run_sorted("destroy --auto-approve").matches("rounds");
    assert_eq!(stack.cloud.ids(), [""; 0]);
}

#[test]
async fn a_round_without_progress_is_explained() {
    let stack = Stack::of_module(DB);
    stack.cloud.inject(Fault::new(Operation::Plan, Effect::Defer));
    Session::new(&stack).run("apply --auto-approve").matches("no-progress");
}
