//! What plans and applies stream.

use insta::assert_snapshot;
use prost::Message;
use stackwire::proto::terraform1::setup::ClientCapabilities;
use stackwire::proto::terraform1::stacks::PlanMode;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::agent::Agent;
use crate::transcript::{of_apply, of_plan};

#[test]
async fn a_stack_is_created_left_alone_and_destroyed() {
    let mut agent = Agent::new(
        r#"
#- main.tfcomponent.hcl
provider "lab" "main" {}
variable "name" { type = string }
component "net" {
  source    = "./part"
  inputs    = { name = var.name, needs = [] }
  providers = { lab = provider.lab.main }
}
component "app" {
  for_each  = toset(["eu"])
  source    = "./part"
  inputs    = { name = each.key, needs = [component.net.id] }
  providers = { lab = provider.lab.main }
}
output "id" {
  type  = string
  value = sensitive(component.app["eu"].id)
}
#- part/main.tf
variable "name" {}
variable "needs" {}
resource "lab_object" "it" {
  name  = var.name
  needs = var.needs
}
output "id" { value = lab_object.it.id }
"#,
    )
    .await;
    agent.set_input("name", "net".into());
    let plan = agent.plan().await;
    assert_snapshot!("first-plan", of_plan(&plan));
    assert_snapshot!("first-apply", of_apply(&agent.apply(&plan).await));
    assert_snapshot!("second-plan", of_plan(&agent.plan().await));

    let plan = agent.try_plan(PlanMode::Destroy).await.unwrap();
    assert_snapshot!("destroy", of_apply(&agent.apply(&plan).await));
    assert_eq!(agent.cloud.take_log(), ["create net-1", "create eu-1", "delete eu-1", "delete net-1"]);
    assert_eq!(agent.keys(""), [""; 0]);
}

#[test]
async fn a_replaced_object_that_cannot_be_deleted_stays_deposed() {
    let module = |zone| {
        format!(
            "#- main/main.tf\nresource \"lab_object\" \"db\" {{\n  name = \"db\"\n  zone = \"{zone}\"\n  \
             lifecycle {{ create_before_destroy = true }}\n}}\n"
        )
    };
    let mut agent = Agent::new(&module("a")).await;
    agent.plan_and_apply().await;
    agent.edit(&module("b")).await;
    agent.cloud.inject(Fault::new(Operation::Delete, Effect::Error).times(1));
    let applied = of_apply(&agent.plan_and_apply().await);
    assert!(
        applied.contains("component.main lab_object.db deposed: PLANNING, PLANNED, APPLYING, ERRORED"),
        "{applied}"
    );
    assert_eq!(agent.keys("RSRC").len(), 2);

    let plan = agent.plan().await;
    assert!(of_plan(&plan).contains("plan component.main lab_object.db deposed: delete"), "{}", of_plan(&plan));
    agent.apply(&plan).await;
    assert_eq!(
        (agent.keys("RSRC"), agent.cloud.ids()),
        (vec!["component.main,lab_object.db,cur"], vec!["db-2".into()])
    );
}

#[test]
async fn a_moved_object_changes_its_key() {
    let mut agent = Agent::new("#- main/main.tf\nresource \"lab_object\" \"old\" { name = \"x\" }").await;
    agent.plan_and_apply().await;
    agent
        .edit(
            r#"
#- main/main.tf
resource "lab_object" "new" { name = "x" }
moved {
  from = lab_object.old
  to   = lab_object.new
}"#,
        )
        .await;
    let plan = agent.plan().await;
    assert_snapshot!("move", of_plan(&plan) + "\n" + &of_apply(&agent.apply(&plan).await));
    assert_eq!(agent.keys("RSRC"), ["component.main,lab_object.new,cur"]);
}

#[test]
async fn an_ephemeral_input_is_required_again_and_never_streamed() {
    let mut agent = Agent::new(
        r#"
#- main.tfcomponent.hcl
provider "lab" "main" {}
variable "password" {
  type      = string
  ephemeral = true
}
component "main" {
  source    = "./main"
  inputs    = { password = var.password }
  providers = { lab = provider.lab.main }
}
#- main/main.tf
variable "password" { ephemeral = true }
resource "lab_object" "db" {
  name     = "db"
  password = var.password
}"#,
    )
    .await;
    agent.set_input("password", "hunter1".into());
    let plan = agent.plan().await;
    assert!(of_plan(&plan).contains("plan var.password: create null required again"), "{}", of_plan(&plan));
    agent.set_input("password", "hunter2".into());
    let applied = agent.apply(&plan).await;
    assert_eq!(agent.cloud.world().passwords["db-1"], "hunter2");

    let streamed = plan.iter().map(Message::encode_to_vec).chain(applied.iter().map(Message::encode_to_vec));
    assert!(streamed.into_iter().all(|bytes| !String::from_utf8_lossy(&bytes).contains("hunter")));
}

#[test]
async fn added_progress_goes_only_to_a_client_that_asks() {
    let fixture = r#"
#- main.tfcomponent.hcl
provider "lab" "main" {}
variable "keys" { type = set(string) }
component "later" {
  for_each  = var.keys
  source    = "./later"
  providers = { lab = provider.lab.main }
}
component "main" {
  source    = "./main"
  providers = { lab = provider.lab.main }
}
stack "none" {
  for_each = {}
  source   = "./inner"
}
#- inner/main.tfcomponent.hcl
#- later/main.tf
resource "lab_object" "it" { name = "it" }
#- main/main.tf
ephemeral "lab_lease" "key" { name = "key" }
resource "lab_object" "db" {
  name     = "db"
  password = ephemeral.lab_lease.key.token
}"#;
    for extended_progress in [false, true] {
        let mut agent = Agent::with_capabilities(fixture, ClientCapabilities { extended_progress }).await;
        agent.set_input("keys", Value::unknown(Type::set(Type::String)));
        let plan = of_plan(&agent.plan().await);
        for added in ["stack.none: instances []", "instances unknown", "key: OPENING, OPEN, CLOSING, CLOSED"] {
            assert_eq!(plan.contains(added), extended_progress, "{added} in {plan}");
        }
        assert!(plan.contains("plan component.later[*] lab_object.it: deferred"), "{plan}");
    }
}

#[test]
async fn a_plan_with_errors_is_not_applyable() {
    let mut agent = Agent::new("#- main/main.tf\nresource \"lab_object\" \"it\" { name = \"it\" }").await;
    agent.cloud.inject(Fault::new(Operation::Plan, Effect::Error).times(1));
    let plan = agent.plan().await;
    let said = of_plan(&plan);
    assert!(said.contains("ERROR at main/main.tf:6") && said.contains("plan applyable: false"), "{said}");
    assert!(of_apply(&agent.apply(&plan).await).contains("planning did not succeed"));
    assert_eq!(agent.cloud.ids(), [""; 0]);
}
