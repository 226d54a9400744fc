//! What the stream says of changes that do not go as planned, and of what each operation waited for.

use stackwire_engine::Mode;
use stackwire_hooks::WaitKind;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::fixture::{Fixture, object};

fn outcomes(fixture: &Fixture) -> Vec<String> {
    fixture.events.stream.lock().lines()
}

#[tokio::test(start_paused = true)]
async fn a_skip_names_the_failure_that_it_follows_from() {
    let mut fixture = Fixture::new();
    let bad = object("bad", "");
    let other = object("other", "count = 2");
    let child = object("child", "value = local.through");
    let grandchild = object("grandchild", "value = lab_object.child.id");
    let guarded = object("guarded", "value = local.broken");
    let locals = "locals {\nthrough = lab_object.bad.id\nbroken = tonumber(lab_object.other[0].id)\n}\n";
    fixture.configure_module(&[bad, other, child, grandchild, guarded, locals.into()].concat());
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Partial).named("bad"));
    assert!(!fixture.round(Mode::Normal).await);
    let expected = [
        "component.main: Failed",
        "lab_object.bad: Failed after [Create], tainted",
        "lab_object.child: Skipped by component.main.lab_object.bad after []",
        "lab_object.grandchild: Skipped by component.main.lab_object.bad after []",
        "lab_object.guarded: Skipped by component.main.local.broken after []",
        "lab_object.other[0]: Applied after [Create]",
        "lab_object.other[1]: Applied after [Create]",
    ];
    assert_eq!(outcomes(&fixture), expected);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_reports_each_step_and_a_crash_leaves_its_result_unknown() {
    let mut fixture = Fixture::new();
    let module = |zone: &str| {
        let first = object("first", &format!("zone = \"{zone}\"\nlifecycle {{\ncreate_before_destroy = true\n}}"));
        first + &object("halved", &format!("zone = \"{zone}\""))
    };
    fixture.configure_module(&module("a"));
    fixture.changes().await;
    fixture.configure_module(&module("b"));
    fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Error).named("first"));
    fixture
        .cloud
        .inject(Fault::new(Operation::Create, Effect::Crash).named("halved").after(std::time::Duration::from_secs(1)));
    assert!(!fixture.round(Mode::Normal).await);
    let expected = [
        "component.main: Failed",
        "lab_object.first: Failed after [Depose, Create], deposed",
        "lab_object.halved: Unknown after [Delete]",
    ];
    assert_eq!(outcomes(&fixture), expected);
}

#[tokio::test(start_paused = true)]
async fn a_false_condition_fails_only_its_own_instance_in_a_plan() {
    let mut fixture = Fixture::new();
    let rule = "count = 3\nlifecycle {\nprecondition {\ncondition = count.index != 1\nerror_message = \"No.\"\n}\n}";
    fixture.configure_module(&object("item", rule));
    assert!(fixture.plan(Mode::Normal).await.is_none());
    assert_eq!(outcomes(&fixture), ["component.main: Failed", "lab_object.item[1]: Failed after []"]);
}

#[tokio::test(start_paused = true)]
async fn an_action_that_fails_skips_the_change_and_the_actions_after_it() {
    let mut fixture = Fixture::new();
    let action = |name: &str| format!("action \"lab_notify\" \"{name}\" {{\nconfig {{\nmessage = \"{name}\"\n}}\n}}\n");
    let trigger = |event: &str, name: &str| {
        format!("action_trigger {{\nevents = [{event}]\nactions = [action.lab_notify.{name}]\n}}\n")
    };
    let lifecycle = format!("lifecycle {{\n{}{}}}", trigger("before_create", "ask"), trigger("after_create", "tell"));
    fixture.configure_module(&[action("ask"), action("tell"), object("item", &lifecycle)].concat());
    fixture.cloud.inject(Fault::new(Operation::Invoke, Effect::Error));
    assert!(!fixture.round(Mode::Normal).await);
    let expected = [
        "action.lab_notify.ask: Failed",
        "action.lab_notify.tell: Skipped by component.main.action.lab_notify.ask",
        "component.main: Failed",
        "lab_object.item: Skipped by component.main.action.lab_notify.ask after []",
    ];
    assert_eq!(outcomes(&fixture), expected);
}

#[tokio::test(start_paused = true)]
async fn an_operation_waits_for_the_dependency_that_ended_last_or_for_a_free_call() {
    let mut fixture = Fixture::new();
    let user = object("user", "needs = [lab_object.quick.id, lab_object.slow.id]");
    fixture.configure_module(&[object("quick", ""), object("slow", ""), user].concat());
    fixture
        .cloud
        .inject(Fault::new(Operation::Create, Effect::Delay).named("slow").after(std::time::Duration::from_secs(5)));
    fixture.changes().await;
    let waits = |fixture: &Fixture| {
        Vec::from_iter(
            fixture.events.stream.lock().waits.iter().map(|(it, wait)| (it.clone(), wait.addr.to_string(), wait.kind)),
        )
    };
    let slow = "component.main.lab_object.slow".to_owned();
    assert_eq!(waits(&fixture), [("component.main.lab_object.user".to_owned(), slow, WaitKind::Dependency)]);

    let mut fixture = Fixture::new();
    fixture.configure_module(&object("many", "count = 11"));
    (0..11).for_each(|_| {
        fixture.cloud.inject(Fault::new(Operation::Create, Effect::Delay).after(std::time::Duration::from_secs(5)))
    });
    fixture.changes().await;
    let kinds: Vec<_> = waits(&fixture).into_iter().map(|(.., kind)| kind).collect();
    assert_eq!(kinds, [WaitKind::Parallelism]);
}

#[tokio::test(start_paused = true)]
async fn an_import_whose_id_is_unknown_keeps_the_plan_from_deleting_what_it_may_name() {
    let mut fixture = Fixture::new();
    fixture.configure_module(&object("old", ""));
    fixture.changes().await;
    let import = "import {\nto = lab_object.new\nid = lab_object.source.id\n}\n";
    let module = [object("source", ""), object("new", ""), import.into()].concat();
    fixture.configure_module(&module);
    assert!(fixture.refuses(&["not known yet", "deletes component.main.lab_object.old"]).await);
    fixture.configure_module(&(module + "removed {\nfrom = lab_object.old\nlifecycle {\ndestroy = false\n}\n}\n"));
    assert!(fixture.plan(Mode::Normal).await.is_some());
}
