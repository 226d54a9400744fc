//! Signals, and what becomes of changes and providers that are under way.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::pty::{CTRL_C, Pty};
use crate::support::{Stack, wait_until};

pub const APPLY: &[&str] = &["apply", "--auto-approve"];

const CHAIN: &str = r#"
ephemeral "lab_lease" "key" { name = "key" }
resource "lab_object" "db" {
  name     = "db"
  password = ephemeral.lab_lease.key.token
}
resource "lab_object" "app" {
  name  = "app"
  needs = [lab_object.db.id]
}
"#;

/// The create of `db` makes its object, and then waits to be stopped.
pub fn hanging() -> Stack {
    let stack = Stack::of_module(CHAIN);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang).named("db").times(1));
    stack
}

pub fn await_db(stack: &Stack) {
    wait_until("the create of db", || stack.cloud.ids() == ["db-1"]);
}

/// The create of `db` makes nothing, and ignores a stop.
pub fn stack_with_endless_create() -> Stack {
    let stack = Stack::of_module(CHAIN);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Delay).after(Duration::from_secs(3600)).times(1));
    stack
}

pub fn await_fault(stack: &Stack) {
    wait_until("the fault to strike", || stack.cloud.world().faults[0].times == Some(0));
}

fn has_providers(stack: &Stack) -> bool {
    // One that nobody has reaped yet has ended all the same.
    let is_alive = |id: &u32| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    stack.cloud.world().processes.iter().any(is_alive)
}

pub fn await_providers_end(stack: &Stack) {
    wait_until("the providers to end", || !has_providers(stack));
}

#[track_caller]
fn assert_stopped_gracefully(stack: &Stack) {
    assert!(!has_providers(stack));
    let world = stack.cloud.world();
    assert_eq!((world.log, world.leases.len()), (vec!["create db-1".to_owned()], 0));
    assert_eq!(stack.run(&["state", "list"]).succeeds().stdout, "component.main.lab_object.db (tainted)\n");
    stack.run(&["runs", "list"]).says("cancelled");
    stack.run(APPLY).succeeds().says("because it is tainted");
    assert_eq!(stack.cloud.ids(), ["app-1", "db-2"]);
}

#[test]
async fn a_signal_lets_the_change_under_way_be_recorded() {
    for signal in [Signal::INT, Signal::TERM] {
        let stack = hanging();
        let mut apply = stack.spawn(APPLY);
        await_db(&stack);
        apply.signal(signal);
        apply.wait().fails().says("Stopping:").says("Cancelled after").says("lab_object.app: cancelled");
        assert_stopped_gracefully(&stack);
    }
}

#[test]
async fn ctrl_c_in_a_terminal_does_not_kill_the_provider_first() {
    let stack = hanging();
    let mut terminal = Pty::start(&stack, APPLY, &[]);
    await_db(&stack);
    terminal.shows(&["creating", "lab_object.db"]);
    terminal.types(CTRL_C);
    let screen = terminal.exits(1);
    // Only a provider that is still alive says this.
    assert!(screen.contains("interrupted while waiting") && screen.contains("Stopping:"), "{screen}");
    assert!(!screen.contains('░'), "the live area is left behind:\n{screen}");
    assert_stopped_gracefully(&stack);
}

#[test]
async fn a_second_ctrl_c_exits_at_once() {
    let stack = stack_with_endless_create();
    let mut terminal = Pty::start(&stack, APPLY, &[]);
    await_fault(&stack);
    terminal.types(CTRL_C);
    terminal.shows(&["Ctrl-C again exits at once"]);
    terminal.types(CTRL_C);
    terminal.exits(130);
    await_providers_end(&stack);
    assert_eq!(stack.run(&["state", "resolve"]).succeeds().stdout, "component.main.lab_object.db\n");
}

#[test]
async fn a_hang_up_stops_only_a_local_run() {
    let stack = hanging();
    let mut terminal = Pty::start(&stack, APPLY, &[]);
    await_db(&stack);
    terminal.hang_up();
    terminal.exits(1);
    assert_stopped_gracefully(&stack);

    let server = Stack::of_module(CHAIN).serve(&[]);
    let mut terminal = Pty::of(&server.command(&["apply"]));
    terminal.shows(&["Only `yes` goes ahead"]);
    terminal.hang_up();
    terminal.wait();
    let runs = server.run(&["runs", "list", "--json"]).json();
    let run = runs["runs"][0]["id"].as_str().unwrap();
    server.run(&["runs", "approve", run]).succeeds();
    server.run(&["watch", run]).succeeds().says("2 added");
}

#[test]
async fn providers_end_with_a_killed_engine() {
    let stack = stack_with_endless_create();
    let mut apply = stack.spawn(APPLY);
    await_fault(&stack);
    assert!(has_providers(&stack));
    apply.kill();
    await_providers_end(&stack);
    stack.run(&["runs", "list"]).succeeds().says("interrupted");
}

#[test]
async fn a_crashed_provider_is_an_error_and_leaves_a_note() {
    let stack = Stack::of_module(r#"resource "lab_object" "db" { name = "db" }"#);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Crash));
    stack.run(APPLY).fails().says("panic");
    assert_eq!(stack.run(&["state", "resolve"]).succeeds().stdout, "component.main.lab_object.db\n");
}
