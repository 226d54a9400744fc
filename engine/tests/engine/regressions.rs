//! What random histories have found wanting, each at its smallest.

use std::time::Duration;

use stackwire_engine::Mode;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::fixture::{Fixture, NOTHING, object};

/// `user` needs `base`, and its count is unknown while `gate` changes.
fn gated_user(gate: &str, base: &str, needs: &str) -> String {
    format!(
        r#"
resource "lab_object" "gate" {{
  name  = "gate"
  value = "{gate}"
}}
{base}
resource "lab_object" "user" {{
  count = lab_object.gate.revision > 0 ? 1 : 0
  name  = "user"
  needs = [{needs}]
}}"#
    )
}

fn base(zone: &str) -> String {
    object("base", &format!("zone = \"{zone}\"\nlifecycle {{ create_before_destroy = true }}"))
}

async fn with_user_of_base() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.configure_module(&gated_user("old", &base("old"), "lab_object.base.id"));
    fixture.changes().await;
    assert_eq!(fixture.changes().await, ["create user-1"]);
    fixture
}

#[tokio::test(start_paused = true)]
async fn a_replaced_object_stays_deposed_while_the_keys_of_its_user_are_unknown() {
    let mut fixture = with_user_of_base().await;
    fixture.configure_module(&gated_user("new", &base("new"), "lab_object.base.id"));
    fixture.changes().await;
    assert_eq!(fixture.stored_ids(), ["base-1", "base-2", "gate-1", "user-1"]);
    assert_eq!(fixture.changes().await, ["update user-1", "delete base-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_removed_object_stays_while_the_keys_of_its_user_are_unknown() {
    let mut fixture = with_user_of_base().await;
    fixture.configure_module(&gated_user("new", "", ""));
    assert_eq!(fixture.changes().await, ["update gate-1"]);
    assert_eq!(fixture.changes().await, ["update user-1", "delete base-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_removed_object_stays_while_the_update_of_its_user_is_deferred() {
    let mut fixture = with_user_of_base().await;
    fixture.configure_module(&gated_user("old", "", ""));
    fixture.cloud.inject(Fault::new(Operation::Plan, Effect::Defer).named("user").times(1));
    assert_eq!(fixture.changes().await, NOTHING);
    assert_eq!(fixture.changes().await, ["update user-1", "delete base-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_does_not_wait_for_keys_that_wait_for_it() {
    let module = r#"
resource "lab_object" "node" {
  count = NODES
  name  = "node${count.index}"
}
data "lab_echo" "size" {
  input      = 1
  depends_on = [lab_object.node]
}
resource "lab_object" "user" {
  count = data.lab_echo.size.output
  name  = "user"
}"#;
    let mut fixture = Fixture::new();
    fixture.configure_module(&module.replace("NODES", "2"));
    fixture.changes().await;
    assert_eq!(fixture.changes().await, ["create user-1"]);
    fixture.configure_module(&module.replace("NODES", "1"));
    assert_eq!(fixture.changes().await, ["delete node1-1"]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_update_may_have_made_the_object_need_another() {
    let module = |needs| base("") + &object("user", &format!("needs = [{needs}]"));
    let mut fixture = Fixture::new();
    fixture.configure_module(&module(""));
    fixture.changes().await;
    fixture.configure_module(&module("lab_object.base.id"));
    fixture.cloud.inject(Fault::new(Operation::Update, Effect::Crash));
    assert!(!fixture.round(Mode::Normal).await);
    fixture.configure_module("");
    fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Delay).named("user").after(Duration::from_secs(1)));
    assert_eq!(fixture.changes().await, ["delete user-1", "delete base-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_forgets_what_a_removed_block_says_to_forget() {
    let mut fixture = Fixture::new();
    fixture.configure_module(&base(""));
    fixture.changes().await;
    fixture.configure_module("removed {\nfrom = lab_object.base\nlifecycle { destroy = false }\n}");
    assert!(fixture.round(Mode::Destroy).await);
    assert_eq!((fixture.cloud.ids(), fixture.stored_ids()), (vec!["base-1".into()], vec![]));
}

/// The keys of `site` are unknown while `gate` changes, or is missing.
fn gated_component(gate: &str) -> String {
    format!(
        r#"
#- main.tfcomponent.hcl
@lab
provider "lab" "main" {{}}
component "gate" {{
  source    = "./part"
  inputs    = {{ name = "gate", value = "{gate}" }}
  providers = {{ lab = provider.lab.main }}
}}
component "site" {{
  for_each  = component.gate.status.revision > 0 ? {{ eu = 1 }} : {{}}
  source    = "./part"
  inputs    = {{ name = each.key, value = "" }}
  providers = {{ lab = provider.lab.main }}
}}
#- part/main.tf
@lab
variable "name" {{ type = string }}
variable "value" {{ type = string }}
resource "lab_object" "this" {{
  name  = var.name
  value = var.value
}}
output "status" {{ value = {{ revision = lab_object.this.revision }} }}"#
    )
}

#[tokio::test(start_paused = true)]
async fn unknown_keys_without_instances_leave_a_destroy_complete() {
    let mut fixture = Fixture::new();
    fixture.configure(&gated_component("old"));
    let plan = fixture.plan(Mode::Destroy).await.unwrap();
    assert!(fixture.is_complete(&plan));
}

#[tokio::test(start_paused = true)]
async fn the_stored_output_of_a_vanished_object_does_not_block_a_destroy() {
    let mut fixture = Fixture::new();
    fixture.configure(&gated_component("old"));
    assert_eq!(fixture.changes().await, ["create gate-1"]);
    fixture.cloud.with(|world| world.delete("gate-1")).unwrap();
    assert!(fixture.round(Mode::RefreshOnly).await);
    assert!(fixture.round(Mode::Destroy).await, "{:?}", fixture.events.diagnostics());
    assert!(fixture.store.state.lock().components.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_cycle_is_broken_where_nothing_is_taken_from_its_user() {
    let link = object("link", "needs = [lab_object.root.id]\nlifecycle { create_before_destroy = true }");
    let mut fixture = Fixture::new();
    fixture.configure_module(&[object("root", ""), link, object("user", "needs = [lab_object.link.id]")].concat());
    fixture.changes().await;
    fixture.configure_module(&[object("root", "zone = \"new\""), object("user", "")].concat());
    assert_eq!(fixture.changes().await, ["update user-1", "delete link-1", "delete root-1", "create root-2"]);
    assert_eq!(fixture.events.diagnostics(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_reversed_dependency_is_stored_once_the_old_one_has_ended() {
    for (effect, first) in [(Effect::Delay, "a"), (Effect::Error, "b")] {
        let mut fixture = Fixture::new();
        fixture.configure_module(&(object("a", "") + &object("b", "needs = [lab_object.a.id]")));
        fixture.changes().await;
        fixture.configure_module(&(object("a", "depends_on = [lab_object.b]") + &object("b", "zone = \"new\"")));
        fixture.cloud.inject(Fault::new(Operation::Delete, effect).times(1));
        assert_eq!(fixture.round(Mode::Normal).await, effect == Effect::Delay);
        fixture.configure_module("");
        fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Delay).named(first).after(Duration::from_secs(1)));
        assert_eq!(fixture.changes().await[0], format!("delete {first}-1"));
        assert_eq!(fixture.events.diagnostics(), NOTHING);
    }
}
