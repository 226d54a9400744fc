//! A server that stops, is paused, or loses the database.

use std::fs;
use std::time::Instant;

use rustix::process::Signal;
use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::cluster::*;
use crate::support::{Process, Server, Stack, wait_until};

const ADDRESS: &str = "component.main.lab_object.a";

/// Its apply waits between two objects, until the result is called.
fn gated_stack() -> (Stack, impl Fn()) {
    let stack = Stack::of_module(
        r#"
        resource "lab_object" "a" {
          name = "a"
          provisioner "local-exec" {
            command = "touch $HOME/reached; while [ -e $HOME/reached ] && [ ! -e $HOME/open ]; do sleep 0.1; done"
          }
        }
        resource "lab_object" "b" {
          name  = "b"
          needs = [lab_object.a.id]
        }"#,
    );
    stack.write("stackwire.hcl", "allow_local_exec = true\n");
    let gate = stack.home.path().join("open");
    (stack, move || fs::write(&gate, "").unwrap())
}

fn wait_at_the_gate(stack: &Stack) {
    wait_until("the apply to reach the gate", || stack.home.path().join("reached").exists());
}

#[test]
async fn an_outage_longer_than_the_lease_only_pauses_a_run() {
    let ((stack, open_the_gate), database) = (gated_stack(), Database::create());
    let [one, other] = database.serve(&stack, &[]);
    let run = start_applies(&one, &[]).await.remove(0);
    let watcher = tokio::spawn(events_of(other.viewer().await, run.id.clone()));
    wait_at_the_gate(&stack);

    let outage = database.crash();
    let crashed = Instant::now();
    open_the_gate();
    wait_until("the server to find the store down after its lease has run out", || {
        assert_eq!(stack.cloud.ids(), ["a-1"]);
        crashed.elapsed() > LEASE + LEASE / 4 && one.metric("store_up") == 0.0
    });
    drop(outage);

    assert_eq!(phases(&watcher.await.unwrap()).pop(), Some(Phase::Succeeded));
    assert_eq!(stack.cloud.take_log(), ["create a-1", "create b-1"]);
    assert_eq!(state_of(&other.viewer().await, "default").await.objects.len(), 2);
}

#[test]
async fn sigterm_lets_a_run_end_and_leaves_the_queue_to_others() {
    let ((stack, open_the_gate), database) = (gated_stack(), Database::create());
    let [mut leaving] = database.serve(&stack, &["--drain", "600"]);
    let (first, second) = (start_applies(&leaving, &[]).await, start_applies(&leaving, &[]).await);
    wait_at_the_gate(&stack);
    assert_eq!(["queue_length", "runs_held", "runs_working"].map(|name| leaving.metric(name)), [1.0; 3]);

    leaving.process.signal(Signal::TERM);
    wait_until("the server to drain", || leaving.get("/readyz", "").contains("not ready"));
    leaving.spawn(&["plan"]).wait_for_text("Trying again: the server is stopping");
    open_the_gate();
    leaving.process.wait().succeeds();
    assert_eq!(database.sql("SELECT COUNT(*) FROM holders"), "0");

    let [next] = database.serve(&stack, &[]);
    assert_eq!([outcome(&next, &first[0]).await, outcome(&next, &second[0]).await], [Phase::Succeeded; 2]);
    assert_eq!(stack.cloud.ids(), ["a-1", "b-1"]);
}

fn module(value: &str) -> String {
    format!("resource \"lab_object\" \"a\" {{\n  name  = \"a\"\n  value = \"{value}\"\n}}\n")
}

/// Pauses a server in the middle of a change that has been made, until another has taken its run.
async fn pause_in(operation: Operation, stack: &Stack, database: &Database) -> [Server; 2] {
    stack.cloud.take_log();
    stack.cloud.inject(Fault::new(operation, Effect::Hang).times(1));
    let [mut paused] = database.serve(stack, &[]);
    let run = start_applies(&paused, &[]).await.remove(0);
    wait_until("the change", || !stack.cloud.world().log.is_empty());
    paused.process.signal(Signal::STOP);
    let [heir] = database.serve(stack, &[]);
    assert_eq!(outcome(&heir, &run).await, Phase::Interrupted);
    [paused, heir]
}

fn resume(paused: &mut Server) {
    paused.process.signal(Signal::CONT);
    wait_until("the paused server to give up its run", || paused.metric("runs_lost_total") == 1.0);
}

#[test]
async fn a_late_object_is_kept_after_its_note_was_cleared() {
    let (stack, database) = (Stack::of_module(&module("x")), Database::create());
    let [mut paused, heir] = pause_in(Operation::Create, &stack, &database).await;
    heir.run(&["state", "resolve", ADDRESS, "--clear", "--auto-approve"]).succeeds();
    heir.run(&["apply", "--auto-approve"]).succeeds();
    let client = heir.viewer().await;
    let before = state_of(&client, "default").await;

    resume(&mut paused);
    let after = state_of(&client, "default").await;
    assert_eq!((after.version, after.objects), (before.version, before.objects));
    assert_eq!(stack.cloud.ids(), ["a-1", "a-2"]);

    heir.run(&["state", "resolve"]).succeeds().says(ADDRESS);
    heir.run(&["state", "resolve", ADDRESS, "--clear", "--auto-approve"]).succeeds().says("deposed");
    heir.run(&["apply", "--auto-approve"]).succeeds();
    heir.run(&["state", "resolve"]).succeeds().says("nothing to resolve");
    assert_eq!(stack.cloud.ids(), ["a-2"]);
}

#[test]
async fn a_late_object_that_was_adopted_is_not_added_again() {
    let (stack, database) = (Stack::of_module(&module("x")), Database::create());
    let [mut paused, heir] = pause_in(Operation::Create, &stack, &database).await;
    heir.run(&["state", "resolve", ADDRESS, "--id", "a-1", "--auto-approve"]).succeeds();
    stack.write("main/main.tf", &module("changed"));
    heir.run(&["apply", "--auto-approve"]).succeeds();

    resume(&mut paused);
    heir.run(&["state", "resolve", ADDRESS, "--clear", "--auto-approve"]).succeeds().never_says("deposed");
    heir.run(&["plan", "--detailed-exitcode"]).succeeds();
    assert_eq!(stack.cloud.take_log(), ["create a-1", "update a-1"]);
}

#[test]
async fn a_late_update_is_stored_when_its_note_is_cleared() {
    let (stack, database) = (Stack::of_module(&module("before")), Database::create());
    stack.run(&["apply", "--auto-approve", "--store", &database.url()]).succeeds();
    stack.write("main/main.tf", &module("after"));
    let [mut paused, heir] = pause_in(Operation::Update, &stack, &database).await;

    resume(&mut paused);
    heir.run(&["state", "show"]).succeeds().says("\"before\"");
    heir.run(&["state", "resolve", ADDRESS, "--clear", "--auto-approve"]).succeeds();
    heir.run(&["state", "show"]).succeeds().says("\"after\"");
}

#[test]
async fn a_killed_command_gives_up_its_deployment_with_its_lease() {
    let ((stack, open_the_gate), database) = (gated_stack(), Database::create());
    let apply = || Process::start(&mut stack.command(&["apply", "--auto-approve", "--store", &database.url()]));
    let mut killed = apply();
    wait_at_the_gate(&stack);
    apply().wait().fails().says("is held by run");

    killed.kill();
    open_the_gate();
    wait_until("the lease to run out", || !apply().wait().contains("is held by run"));
    stack.run(&["runs", "list", "--store", &database.url()]).succeeds().says("interrupted").says("succeeded");
    assert_eq!(stack.cloud.ids().len(), 2);
}
