//! Within a component: replacements that wait for deferred dependents, and changes that allow no order.

use std::time::Duration;

use stackwire_engine::Mode;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::fixture::{Fixture, NOTHING, object};

const CREATES_FIRST: &str = "lifecycle { create_before_destroy = true }";
const NEEDS_NET: &str = "zone = lab_object.net.id\nneeds = [lab_object.net.id]";

fn net(zone: &str) -> String {
    object("net", &format!("zone = \"{zone}\""))
}

async fn converged(module: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.configure_module(module);
    while !fixture.changes().await.is_empty() {}
    fixture
}

#[tokio::test(start_paused = true)]
async fn all_that_follows_a_waiting_replacement_waits_with_it_and_nothing_else() {
    let mut fixture = converged(&(net("a") + &object("app", NEEDS_NET))).await;
    let action = "action \"lab_notify\" \"up\" {\nconfig { message = \"up\" }\n}\n";
    let trigger = "lifecycle {\naction_trigger {\nevents = [after_create]\nactions = [action.lab_notify.up]\n}\n}";
    let dns = object("dns", &format!("{NEEDS_NET}\n{trigger}"));
    fixture.configure_module(&[net("b"), object("app", NEEDS_NET), dns, action.into(), object("other", "")].concat());
    fixture.cloud.inject(Fault::new(Operation::Plan, Effect::Defer).named("app"));
    let plan = fixture.plan(Mode::Normal).await.unwrap();
    let actions = plan.components.values().flat_map(|component| &component.actions);
    assert_eq!(Vec::from_iter(actions.map(|action| action.deferred.is_some())), [true]);
    assert_eq!(fixture.changes().await, ["create other-1"]);
    fixture.cloud.clear_faults();
    let changes = fixture.changes().await;
    assert_eq!(changes[..3], ["delete app-1", "delete net-1", "create net-2"]);
    assert!(changes.contains(&"notify up".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_waits_for_keys_that_come_from_elsewhere() {
    let module = |version: &str| {
        let app = object("app", &format!("count = lab_object.gate.revision > 0 ? 1 : 0\n{NEEDS_NET}"));
        [object("gate", &format!("value = \"{version}\"")), net(version), app].concat()
    };
    let mut fixture = converged(&module("a")).await;
    fixture.configure_module(&module("b"));
    assert_eq!(fixture.changes().await, ["update gate-1"]);
    assert_eq!(fixture.changes().await, ["delete app-1", "delete net-1", "create net-2", "create app-2"]);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_would_wait_for_its_own_result_fails_the_plan() {
    let keyed = |name, arguments| object(name, &format!("for_each = toset([lab_object.net.id])\n{arguments}"));
    let in_module = "module \"site\" {\nsource = \"./site\"\nfor_each = toset([lab_object.net.id])\n}\n\
                     #- main/site/main.tf\n@lab\n";
    for dependents in [
        keyed("app", "value = lab_object.other.revision"),
        keyed("rule", "") + &object("app", &format!("{NEEDS_NET}\ndepends_on = [lab_object.rule]")),
        in_module.to_owned() + &object("app", ""),
    ] {
        let module = |version| [net(version), object("other", &format!("value = \"{version}\"")), dependents.clone()];
        let mut fixture = converged(&module("a").concat()).await;
        fixture.configure_module(&module("b").concat());
        assert!(fixture.refuses(&["wait for ever", "lab_object.net", "lab_object.app"]).await, "{dependents}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cycle_fails_the_plan_with_its_path() {
    let module = |zone: &str, cert: &str| {
        let lb = object("lb", "value = lab_object.net.id\nneeds = [lab_object.cert.id]");
        [net(zone), object("cert", &format!("{cert}\n{CREATES_FIRST}")), lb].concat()
    };
    let mut fixture = converged(&module("a", "needs = [lab_object.net.id]")).await;
    fixture.configure_module(&module("b", "zone = \"new\""));
    let path = "update lab_object.lb\n  -> create lab_object.net\n  -> delete the old lab_object.net\n  \
                -> delete the old lab_object.cert\n  -> update lab_object.lb\n";
    assert!(fixture.refuses(&[path]).await, "{:?}", fixture.events.diagnostics());
}

#[tokio::test(start_paused = true)]
async fn objects_from_before_and_after_a_reversed_dependency_can_be_destroyed_together() {
    let mut fixture =
        converged(&(object("a", "") + &object("b", &format!("needs = [lab_object.a.id]\n{CREATES_FIRST}")))).await;
    fixture.configure_module(
        &(object("a", "needs = [lab_object.b.id]") + &object("b", &format!("zone = \"new\"\n{CREATES_FIRST}"))),
    );
    fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Error).times(1));
    assert!(!fixture.round(Mode::Normal).await);
    fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Delay).named("b").after(Duration::from_secs(1)));
    assert_eq!(fixture.changes_in(Mode::Destroy).await, ["delete b-1", "delete a-1", "delete b-2"]);
    assert_eq!(fixture.events.diagnostics(), NOTHING);
}
