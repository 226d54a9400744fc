//! Workers on other machines.

use rustix::process::Signal;
use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{
    APPLY, CHAIN, DEPLOYMENTS, ENDLESS, ONE_OBJECT, deployed, deployment, files_revealing, held_apply, run_in_phase,
    runs, wait_until_busy,
};
use crate::support::{Output, Process, Server, Stack, wait_until};

const NO_LOCAL: &[&str] = &["--local-workers", "0"];

/// It has no providers, so it could not run a stack even if it tried.
fn bare_server(stack: &Stack, args: &[&str]) -> Server {
    let mut command = stack.beside("server", "").bare_command();
    command.args(["serve", "--json"]).args(NO_LOCAL).args(args);
    if !args.contains(&"--listen") {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    Server::start(stack, &mut command)
}

#[test]
async fn a_run_waits_for_its_pool_and_says_so() {
    let stack = deployed(&[deployment("dev", ""), deployment("prod", "")].concat());
    let server = stack.serve(&["--route", "*/prod=production", "--route-plans", "*=reviews"]);
    let run = |args: &[&str]| server.run(args);
    let _reviews = server.worker("reviews", "reviewer", &[]);
    server.run(&["plan"]).succeeds();
    assert!(runs(run).iter().all(|it| it["pool"] == "reviews" && it["worker"] == "reviewer"));
    server.run(&["plan", "dev", "--out", "saved"]).succeeds();
    assert_eq!(runs(run)[0]["pool"], "default");

    let mut apply = server.spawn(APPLY);
    apply.wait_for_text("It waits for a worker of pool `production`, which has none now.");
    run_in_phase(run, "dev", Phase::Succeeded);
    assert_eq!(runs(run)[0]["status"]["waitReason"], "WORKER");
    let of_pool = |name| server.metric(&format!("pool_{name}{{pool=\"production\"}}"));
    assert_eq!([of_pool("queue_length"), of_pool("workers")], [1.0, 0.0]);

    let mut worker = server.worker("production", "builder", &["--max-runs", "3"]);
    apply.wait().succeeds();
    assert_eq!([of_pool("queue_length"), of_pool("workers"), of_pool("runs_working_limit")], [0.0, 1.0, 3.0]);
    server.run(&["workers", "list"]).succeeds().says("builder").says("0/3");

    let mut destroy = server.spawn(&["destroy", "prod"]);
    let id = run_in_phase(run, "prod", Phase::AwaitingApproval);
    worker.signal(Signal::TERM);
    worker.wait().succeeds();
    server.run(&["workers", "list"]).succeeds().never_says("builder");
    server.run(&["runs", "approve", &id]).succeeds();
    destroy.wait_for_text("approved, and waits for a worker of pool `production`");
    let _other = server.worker("production", "other", &[]);
    destroy.wait().succeeds();
    assert_eq!(stack.cloud.ids(), ["dev-1"]);
}

#[test]
async fn a_worker_has_its_own_secrets_and_gets_ephemeral_inputs() {
    let stack = Stack::new(&ONE_OBJECT.replace(
        "provider \"lab\" \"main\" {}",
        "variable \"token\" {\ntype = string\nephemeral = true\n}\nprovider \"lab\" \"main\" {\nconfig { token = var.token }\n}",
    ));
    let deployments = "store \"varset\" \"it\" {\nname = \"cloud\"\ncategory = \"env\"\n}\n\
                       deployment \"default\" { inputs = { name = store.varset.it.stable.PLACE } }";
    stack.write(DEPLOYMENTS, deployments);
    let server = bare_server(&stack, &[]);
    let _worker = Process::start(server.worker_command("default", "far").env("PLACE", "far-away"));

    let mut apply = server.spawn(&["apply", "--var", "token=never-on-a-disk"]);
    server
        .run(&["runs", "approve", &run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval)])
        .succeeds();
    apply.wait().succeeds();
    assert_eq!(stack.cloud.ids(), ["far-away-1"]);
    for folder in ["server", "far"] {
        assert!(files_revealing(&stack.home.path().join(folder), "never-on-a-disk").is_empty());
    }
}

#[test]
async fn a_worker_holds_its_results_while_its_server_restarts() {
    let stack = Stack::of_module(CHAIN);
    let mut server = bare_server(&stack, &[]);
    let mut worker = server.worker("default", "steady", &[]);
    let (mut apply, _) = held_apply(&server);
    server.process.kill();
    stack.cloud.clear_faults();
    wait_until("the create to end", || stack.cloud.ids().len() == 2);
    apply.wait_for_text("Trying to reconnect");
    worker.signal(Signal::TERM);

    let server = bare_server(&stack, &["--listen", server.address()]);
    apply.wait().succeeds().says("Connected again").says("2 added");
    worker.wait().succeeds();
    server.run(&["state", "resolve"]).succeeds().says("nothing to resolve");
}

#[test]
async fn a_worker_moves_on_from_a_server_that_is_paused() {
    let stack = Stack::of_module(CHAIN);
    let [mut first, second] = [(); 2].map(|()| bare_server(&stack, &["--worker-lease", "9"]));
    let _worker = first.worker("default", "mover", &["--server", &format!("{},{}", first.url, second.url)]);
    let (mut apply, run) = held_apply(&second);
    // On SQLite, a server that is paused while it writes would hold up the other too.
    loop {
        first.process.signal(Signal::STOP);
        let mut write = second.spawn(&["workers", "token", "unused"]);
        if (0..100).any(|_| (std::thread::sleep(std::time::Duration::from_millis(20)), write.has_ended()).1) {
            break;
        }
        first.process.signal(Signal::CONT);
    }
    stack.cloud.clear_faults();
    apply.wait().succeeds().says("2 added");
    first.process.signal(Signal::CONT);
    first.run(&["watch", &run]).succeeds();
}

#[test]
async fn a_worker_that_is_paused_past_its_lease_can_only_leave_late_results() {
    let stack = Stack::of_module(CHAIN);
    let server = bare_server(&stack, &["--worker-lease", "3"]);
    let mut worker = server.worker("default", "sleeper", &[]);
    let (mut apply, _) = held_apply(&server);
    worker.signal(Signal::STOP);
    stack.cloud.clear_faults();
    apply.wait().fails().says("Interrupted").says("Worker `sleeper` died, or lost its server or its token.");

    worker.signal(Signal::CONT);
    wait_until("the late result", || server.run(&["state", "resolve", "--json"]).contains("hasLateResult"));
    assert_eq!(server.run(&["state", "list"]).stdout, "component.main.lab_object.db\n");
    server.run(&["state", "resolve", "component.main.lab_object.app", "--clear", "--auto-approve"]).succeeds();
    server.run(&["plan", "--detailed-exitcode"]).succeeds();
}

#[test]
async fn a_worker_that_has_drained_long_enough_cancels_its_runs() {
    let stack = Stack::of_module(CHAIN);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let server = bare_server(&stack, &[]);
    let mut worker = server.worker("default", "leaving", &["--drain", "0"]);
    let mut apply = server.spawn(APPLY);
    wait_until("the create", || stack.cloud.ids() == ["db-1"]);
    worker.signal(Signal::TERM);
    worker.wait().succeeds();
    apply.wait().fails().says("Worker `leaving` is stopping.");
    server.run(&["state", "list"]).says("lab_object.db (tainted)");
}

#[test]
async fn a_token_opens_only_its_own_pool_until_it_is_revoked() {
    let server = bare_server(&Stack::new(ONE_OBJECT), &[]);
    let with_token =
        |token: &str| Output::of(server.worker_command("production", "thief").env("STACKWIRE_TOKEN", token)).fails();
    let token = server.worker_token("reviews");
    with_token(&token).says("the token is for pool `reviews`");
    with_token(&server.operator_token).says("no token of a pool");
    assert!(files_revealing(&server.stack.home.path().join("server"), &token).is_empty());

    let mut worker = server.worker("reviews", "honest", &[]);
    server.run(&["workers", "revoke", "reviews"]).succeeds().says("Revoked 2 tokens");
    worker.wait().fails().says("revoked");
}

#[test]
async fn validate_runs_in_the_pool_and_ends_with_its_client() {
    let stack = Stack::of_module("resource \"lab_object\" \"a\" { colour = 1 }");
    let server = bare_server(&stack, &["--route", "demo=web"]);
    server.run(&["validate"]).fails().says("pool `web` has no worker");
    let worker = server.worker("web", "checker", &[]);
    server.run(&["validate"]).fails().says("colour");

    stack.write("main/main.tf", ENDLESS);
    let mut client = server.spawn(&["validate"]);
    wait_until_busy(|| worker.children());
    client.kill();
    wait_until("the worker to be idle", || worker.children().is_empty());
}
