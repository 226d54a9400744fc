//! Component instances that go: their order against the deletes of others, and destroys that have to end.

use std::time::Duration;

use stackwire_engine::Mode;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::fixture::{Fixture, NOTHING};

/// `part` has one object for each of its `names`.
const PART: &str = r#"
#- part/main.tf
@lab
variable "names" { type = set(string) }
variable "zone" { default = "a" }
variable "needs" { default = [] }
resource "lab_object" "this" {
  for_each = var.names
  name     = each.key
  zone     = var.zone
  needs    = var.needs
}
output "ids" { value = { for name, it in lab_object.this : name => it.id } }
output "needs" { value = var.needs }
"#;

const SOURCE: &str = "source = \"./part\"\nproviders = { lab = provider.lab.main }";

fn stack(blocks: &[&str]) -> String {
    format!("\n#- main.tfcomponent.hcl\n@lab\nprovider \"lab\" \"main\" {{}}\n{}{PART}", blocks.concat())
}

fn part(name: &str, inputs: &str) -> String {
    format!("component \"{name}\" {{\n{SOURCE}\ninputs = {{ {inputs} }}\n}}\n")
}

fn removed(from: &str, more: &str) -> String {
    format!("removed {{\nfrom = {from}\n{SOURCE}\n{more}\n}}\n")
}

fn net(more: &str) -> String {
    part("net", &format!("names = [\"subnet\"], {more}"))
}

fn empty_net() -> String {
    part("net", "names = []")
}

fn app(needs: &str) -> String {
    part("app", &format!("names = [\"app\"], needs = {needs}"))
}

fn lb(needs: &str) -> String {
    part("lb", &format!("names = [\"lb\"], needs = {needs}"))
}

const SUBNETS: &str = "values(component.net.ids)";

/// From then on, the changes that have to come first are slow.
async fn converged(files: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.configure(files);
    while !fixture.changes().await.is_empty() {}
    for (operation, name) in [(Operation::Delete, "app"), (Operation::Update, "lb")] {
        fixture.cloud.inject(Fault::new(operation, Effect::Delay).named(name).after(Duration::from_secs(5)));
    }
    fixture
}

#[tokio::test(start_paused = true)]
async fn a_removed_instance_goes_before_what_it_was_given_is_replaced() {
    let mut fixture = converged(&stack(&[&net(""), &app(SUBNETS), &lb("values(component.app.ids)")])).await;
    let output = format!("output \"subnets\" {{\ntype = list(string)\nvalue = {SUBNETS}\n}}\n");
    fixture.configure(&stack(&[&net("zone = \"b\""), &removed("component.app", ""), &lb("[]"), &output]));
    assert_eq!(fixture.changes().await, ["update lb-1", "delete app-1", "delete subnet-1", "create subnet-2"]);
    assert_eq!(fixture.store.state.lock().outputs["subnets"].elements(), ["subnet-2".into()]);
}

#[tokio::test(start_paused = true)]
async fn only_the_deletes_wait_if_a_user_of_the_removed_instance_needs_the_outputs() {
    let mut fixture = converged(&stack(&[&net(""), &app(SUBNETS), &lb("values(component.app.ids)")])).await;
    fixture.configure(&stack(&[&part("net", "names = [\"other\"]"), &removed("component.app", ""), &lb(SUBNETS)]));
    assert_eq!(fixture.changes().await, ["create other-1", "update lb-1", "delete app-1", "delete subnet-1"]);
    assert_eq!(fixture.events.unended_statuses(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_can_neither_precede_nor_follow_the_removal_fails_the_plan() {
    let mut fixture = converged(&stack(&[&net(""), &app(SUBNETS), &lb("values(component.app.ids)")])).await;
    fixture.configure(&stack(&[&net("zone = \"b\""), &removed("component.app", ""), &lb(SUBNETS)]));
    let path = "-> destroy component.app\n  -> apply component.lb\n  -> apply component.net\n";
    assert!(
        fixture.refuses(&["component.net.lab_object.this[\"subnet\"]", path]).await,
        "{:?}",
        fixture.events.diagnostics()
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_is_also_given_through_another_component_and_to_an_embedded_stack() {
    let relay = part("relay", &format!("names = [], needs = {SUBNETS}"));
    let inner = format!(
        "\n#- inner/main.tfcomponent.hcl\n@lab\nprovider \"lab\" \"main\" {{}}\n\
         variable \"needs\" {{ type = list(string) }}\n{}",
        app("var.needs").replace("./part", "../part")
    );
    let arguments = "source = \"./inner\"\ninputs = { needs = component.relay.needs }\n}\n";
    let mut fixture = converged(&(stack(&[&net(""), &relay, "stack \"inner\" {\n", arguments]) + &inner)).await;
    fixture.configure(&(stack(&[&empty_net(), &relay, "removed {\nfrom = stack.inner\n", arguments]) + &inner));
    assert_eq!(fixture.changes().await, ["delete app-1", "delete subnet-1"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_removed_instance_was_given_stays_while_its_destroy_fails_or_is_deferred() {
    for (operation, effect) in [(Operation::Delete, Effect::Error), (Operation::Plan, Effect::Defer)] {
        let mut fixture = converged(&stack(&[&net(""), &app(SUBNETS)])).await;
        fixture.configure(&stack(&[&empty_net(), &removed("component.app", "")]));
        fixture.cloud.clear_faults();
        fixture.cloud.inject(Fault::new(operation, effect).named("app"));
        assert_eq!(fixture.round(Mode::Normal).await, effect == Effect::Defer);
        assert!(!fixture.events.contains_text("still needed"));
        fixture.cloud.clear_faults();
        assert_eq!(fixture.changes().await, ["delete app-1", "delete subnet-1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_was_never_applied_does_not_order_a_destroy() {
    let mut fixture = converged(&stack(&[&net(""), &app(SUBNETS)])).await;
    fixture.configure(&stack(&[&net("needs = values(component.app.ids)"), &app("[]")]));
    fixture.cloud.inject(Fault::new(Operation::Update, Effect::Error));
    assert!(!fixture.round(Mode::Normal).await);
    assert_eq!(fixture.changes_in(Mode::Destroy).await, ["delete app-1", "delete subnet-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_keeps_the_variables_until_its_last_object_is_gone() {
    let mut fixture =
        converged(&stack(&["variable \"region\" {\ntype = string\ndefault = \"eu\"\n}\n", &net("")])).await;
    for (operation, effect) in [(Operation::Delete, Effect::Error), (Operation::Plan, Effect::Defer)] {
        fixture.cloud.inject(Fault::new(operation, effect));
        assert_eq!(fixture.round(Mode::Destroy).await, effect == Effect::Defer);
        assert_eq!(fixture.store.state.lock().variables.get("region"), Some(&"eu".into()));
        fixture.cloud.clear_faults();
    }
    assert_eq!(fixture.changes_in(Mode::Destroy).await, ["delete subnet-1"]);
    assert!(fixture.store.state.lock().variables.is_empty());
}

/// A component and its provider, both keyed by the id of the subnet.
fn keyed_by_subnet() -> String {
    format!(
        r#"{}
provider "lab" "each" {{
  for_each = toset({SUBNETS})
  config {{ region = each.value }}
}}
component "app" {{
  for_each  = toset({SUBNETS})
  source    = "./part"
  inputs    = {{ names = ["app"] }}
  providers = {{ lab = provider.lab.each[each.value] }}
}}
"#,
        net("")
    )
}

/// As after an apply that failed to create it again.
fn lose_subnet(fixture: &Fixture) {
    fixture.cloud.with(|world| world.delete("subnet-1")).unwrap();
    fixture.store.state.lock().components.values_mut().flat_map(|it| &mut it.record).for_each(|it| it.outputs.clear());
}

#[tokio::test(start_paused = true)]
async fn a_destroy_ends_although_the_object_behind_the_keys_is_gone() {
    let mut fixture = converged(&stack(&[&keyed_by_subnet()])).await;
    lose_subnet(&fixture);
    let plan = fixture.plan(Mode::Destroy).await.unwrap();
    assert!(fixture.is_complete(&plan));
    assert_eq!(fixture.changes_in(Mode::Destroy).await, ["delete app-1"]);
    assert!(fixture.store.state.lock().components.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_destroy_ends_although_the_stored_outputs_lack_a_key() {
    let mut fixture =
        converged(&stack(&[&net(""), &app("[]").replace("source", &format!("for_each = toset({SUBNETS})\nsource"))]))
            .await;
    fixture.cloud.with(|world| world.delete("subnet-1")).unwrap();
    for record in fixture.store.state.lock().components.values_mut().flat_map(|it| &mut it.record) {
        record.outputs.insert("ids".into(), stackwire_hcl::value::Value::empty_object());
    }
    assert_eq!(fixture.changes_in(Mode::Destroy).await, ["delete app-1"]);
}

#[tokio::test(start_paused = true)]
async fn the_removal_of_a_stack_ends_although_the_object_behind_the_keys_is_gone() {
    let inner = stack(&[&keyed_by_subnet()]);
    let inner = inner.replace("#- ", "#- inner/");
    let mut fixture =
        converged(&format!("\n#- main.tfcomponent.hcl\nstack \"inner\" {{ source = \"./inner\" }}{inner}")).await;
    lose_subnet(&fixture);
    fixture.configure(&format!(
        "\n#- main.tfcomponent.hcl\nremoved {{\nfrom = stack.inner\nsource = \"./inner\"\n}}{inner}"
    ));
    assert_eq!(fixture.changes().await, ["delete app-1"]);
    assert!(fixture.store.state.lock().components.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_destroy_with_unknown_keys_deletes_nothing_that_may_be_meant_to_be_forgotten() {
    let forget = "lifecycle { destroy = false }";
    let certain = removed("component.app[\"subnet-1\"]", forget);
    let uncertain = removed("component.app[each.key]", &format!("for_each = toset({SUBNETS})\n{forget}"));
    for (block, stored) in [(certain, &[][..]), (uncertain, &["app-1"])] {
        let mut fixture = converged(&stack(&[&keyed_by_subnet()])).await;
        lose_subnet(&fixture);
        fixture.configure(&stack(&[&keyed_by_subnet(), &block]));
        assert_eq!(fixture.changes_in(Mode::Destroy).await, NOTHING);
        assert_eq!(fixture.stored_ids(), stored);
        assert_eq!(fixture.events.unended_statuses(), NOTHING);
    }
}
