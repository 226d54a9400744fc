//! The command line as a client of a server, and a server that stops.

use std::time::Duration;

use rustix::process::Signal;
use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{ONE_OBJECT, deployed, deployment, run_in_phase};
use crate::support::{Stack, wait_until};

#[test]
async fn commands_print_the_same_with_and_without_a_server() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write("values.json", r#"{"value": "from a file"}"#);
    let server = stack.serve(&[]);
    let same = |args: &[&str]| assert_eq!(server.run(args).succeeds().stdout, stack.run(args).succeeds().stdout);
    same(&["validate", "--json"]);
    same(&["plan", "--var-file", "values.json"]);

    server.run(&["apply", "--auto-approve"]).succeeds();
    server.run(&["state", "export", "-o", "../state.json"]).succeeds();
    let here = |args: &[&str]| stack.run(&[args, &["--store", ".stackwire"]].concat()).succeeds();
    here(&["state", "import", "../state.json", "--auto-approve"]);
    for args in [&["output"][..], &["state", "list"], &["state", "show"], &["plan", "--destroy"], &["plan"]] {
        assert_eq!(server.run(args).succeeds().stdout, here(args).stdout);
    }

    stack.write("main/main.tf", "resource \"lab_object\" \"this\" {\n  name = missing.name\n}\n");
    let [local, remote] = [stack.run(&["validate"]), server.run(&["validate"])].map(|output| output.fails().stderr);
    assert_eq!(local, remote);
}

#[test]
async fn a_run_outlives_the_client_that_started_it() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let mut client = server.spawn(&["apply", "--var", "name=orphan"]);
    let run = run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval);
    client.kill();

    server.run(&["runs", "approve", &run]).succeeds();
    server.run(&["watch", &run]).succeeds().says("Apply complete");
    assert_eq!(stack.cloud.ids(), ["orphan-1"]);
}

#[test]
async fn ctrl_c_in_the_client_stops_the_run_on_the_server() {
    let stack = Stack::new(ONE_OBJECT);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let server = stack.serve(&[]);
    let mut client = server.spawn(&["apply", "--auto-approve"]);
    wait_until("the create", || !stack.cloud.ids().is_empty());
    client.signal(Signal::INT);
    client.wait().fails().says("Cancelled");
    server.run(&["state", "show"]).succeeds().says("a-1");
}

#[test]
async fn a_waiting_run_leaves_room_for_others() {
    let stack = deployed(&[deployment("a", ""), deployment("b", "")].concat());
    let server = stack.serve(&["--max-runs", "1"]);
    let _waiting = server.spawn(&["apply", "a"]);
    run_in_phase(|args| server.run(args), "a", Phase::AwaitingApproval);
    server.run(&["apply", "b", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.ids(), ["b-1"]);
}

#[test]
async fn a_stopping_server_lets_an_apply_end() {
    let stack = deployed(&[deployment("a", ""), deployment("b", "")].concat());
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Delay).after(Duration::from_secs(1)));
    let mut server = stack.serve(&["--drain", "170"]);
    let mut waiting = server.spawn(&["apply", "a"]);
    waiting.wait_for_text("Waiting for approval");
    let mut applying = server.spawn(&["apply", "b", "--auto-approve"]);
    applying.wait_for_text("Applying");

    server.stop().succeeds();
    applying.wait().succeeds();
    assert_eq!(stack.cloud.ids(), ["b-1"]);

    let again = stack.serve(&["--listen", server.address()]);
    let run = run_in_phase(|args| again.run(args), "a", Phase::AwaitingApproval);
    again.run(&["runs", "approve", &run]).succeeds();
    waiting.wait().succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1", "b-1"]);
}

#[test]
async fn a_stopping_server_cancels_what_outlasts_its_patience() {
    let stack = Stack::new(ONE_OBJECT);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut server = stack.serve(&["--drain", "0"]);
    let mut client = server.spawn(&["apply", "--auto-approve"]);
    client.wait_for_text("Applying");
    wait_until("the create", || !stack.cloud.ids().is_empty());

    server.stop().succeeds();
    client.wait().fails().says("The server is stopping.");
    stack.serve(&[]).run(&["state", "show"]).succeeds().says("a-1");
}
