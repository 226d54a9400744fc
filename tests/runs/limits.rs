//! A `limit` across the runs of a stack.

use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{deployed, deployment, run_in_phase, running_commands};
use crate::support::{Process, Stack, wait_until};

const WAITING: &str = "waitingForLimit";

fn limited(key: &str) -> Stack {
    let stack = deployed(&["a", "b", "c"].map(|name| deployment(name, "")).concat());
    stack.write("stackwire.hcl", &format!("operations \"lab_*\" {{\nlimit {{\nkey = {key}\nmax = 1\n}}\n}}\n"));
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hold));
    stack
}

fn waiting_apply(mut apply: Process) -> Process {
    apply.wait_for_text(WAITING);
    apply
}

#[test]
async fn separate_commands_take_turns_in_the_order_of_their_coming() {
    let stack = limited("self.value");
    let apply = |name| stack.spawn(&["apply", "--auto-approve", "--json", name]);
    let first = apply("a");
    wait_until("the first create", || stack.cloud.held() == ["a"]);
    let all = [first, waiting_apply(apply("c")), waiting_apply(apply("b"))];

    stack.cloud.clear_faults();
    all.into_iter().for_each(|mut apply| drop(apply.wait().succeeds()));
    assert_eq!(stack.cloud.take_log(), ["hold a", "create a-1", "create c-1", "create b-1"]);
}

#[test]
async fn other_keys_and_other_stacks_do_not_wait() {
    let stack = limited("self.name");
    let server = stack.serve(&[]);
    // Both are named, since a checkout goes on with the name of its first apply.
    let _applies = ["one", "other"].map(|name| server.spawn(&["--stack", name, "apply", "--auto-approve"]));
    wait_until("all creates to begin", || stack.cloud.held().len() == 6);
}

#[test]
async fn a_dead_worker_and_a_cancelled_run_give_up_their_places() {
    let stack = limited("self.value");
    let server = stack.serve(&["--route", "demo/a=far", "--worker-lease", "3"]);
    let mut worker = server.worker("far", "doomed", &[]);
    let apply = |name| server.spawn(&["apply", "--auto-approve", "--json", name]);
    let _first = apply("a");
    wait_until("the first create", || stack.cloud.held() == ["a"]);
    let (mut cancelled, mut last) = (waiting_apply(apply("b")), waiting_apply(apply("c")));

    server
        .run(&["runs", "cancel", "--graceful", &run_in_phase(|args| server.run(args), "b", Phase::Applying)])
        .succeeds();
    cancelled.wait().fails();
    worker.kill();
    wait_until("the last create", || stack.cloud.held() == ["a", "c"]);
    stack.cloud.clear_faults();
    last.wait().succeeds();
    assert_eq!(stack.cloud.ids(), ["c-1"]);
}

#[test]
async fn a_turn_lasts_through_the_provisioners() {
    let command = "printf %s + >>../turns; sleep 0.1; printf %s - >>../turns";
    let stack = running_commands(&format!(
        r#"resource "terraform_data" "a" {{
          count = 2
          provisioner "local-exec" {{ command = "{command}" }}
          provisioner "local-exec" {{
            when    = destroy
            command = "{command}"
          }}
        }}"#
    ));
    stack.write("stackwire.hcl", "allow_local_exec = true\noperations \"*\" {\nlimit { max = 1 }\n}\n");
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.run(&["destroy", "--auto-approve"]).succeeds();
    assert_eq!(stack.read("../turns"), "+-+-+-+-");
}
