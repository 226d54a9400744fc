//! A run that goes wrong takes nothing else with it, and every run can be stopped.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use stackwire::proto::v1::configuration::Source;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::{Configuration, File, StartRunsRequest, Upload};
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{
    APPLY, CHAIN, DEPLOYMENTS, ENDLESS, held_apply, run_in_phase, running_commands, runs, wait_until_busy,
};
use crate::support::{Process, Server, Stack, wait_until};

fn is_alive(id: Pid) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", id.as_raw_pid())).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
async fn a_run_past_its_memory_limit_fails_alone() {
    let server = Stack::of_module(CHAIN).serve(&["--run-memory", "200MiB"]);
    let (mut apply, _) = held_apply(&server);
    let locals: String = (0..100).map(|n| format!("t{n} = format(\"%${{10000000 + {n}}}s\", \"\")\n")).collect();
    let files = format!("#- main.tfcomponent.hcl\nlocals {{\n{locals}}}");
    let greedy = server.stack.beside("greedy", &files).folder;

    let limit = "needed more memory than its limit of 200 MiB";
    server.run(&["-C", greedy.to_str().unwrap(), "plan"]).fails().says(limit);
    assert_eq!(runs(|args| server.run(args))[0]["status"]["endReason"], "WORKER_FAILED");
    server.run(&["-C", greedy.to_str().unwrap(), "validate"]).fails().says(limit);

    server.stack.cloud.clear_faults();
    apply.wait().succeeds().says("2 added");
}

#[test]
async fn a_killed_process_fails_its_run_and_loses_nothing() {
    let server = Stack::of_module(CHAIN).serve(&[]);
    let (mut apply, _) = held_apply(&server);
    assert_eq!(
        server.metric(
            r#"provider_calls_in_flight{provider="registry.terraform.io/example/lab",method="PlanResourceChange"}"#
        ),
        0.0
    );
    kill_process(server.process.children()[0], Signal::KILL).unwrap();

    apply
        .wait()
        .fails()
        .says("The run's process was killed")
        .says("1 added")
        .says("lab_object.app: interrupted, so its result is not known");
    assert_eq!(server.run(&["state", "list"]).succeeds().stdout, "component.main.lab_object.db\n");
    assert_eq!(server.run(&["state", "resolve"]).succeeds().stdout, "component.main.lab_object.app\n");
    assert_eq!(
        server.metric(
            r#"provider_calls_in_flight{provider="registry.terraform.io/example/lab",method="ApplyResourceChange"}"#
        ),
        0.0
    );
    assert_eq!(fs::read_dir(server.stack.home.path().join("server/.stackwire/work/demo/default")).unwrap().count(), 0);

    server.stack.cloud.clear_faults();
    server.run(&["state", "resolve", "component.main", "--clear", "--auto-approve"]).succeeds();
    server.run(APPLY).succeeds();
    assert_eq!(server.stack.cloud.ids(), ["app-1", "db-1"]);
}

#[test]
async fn a_run_has_no_key_to_the_store_and_dies_with_its_server() {
    let stack = Stack::of_module(CHAIN);
    let mut command = stack.serve_command(&[]);
    command.env("STACKWIRE_KEY", crate::common::KEY).env("STACKWIRE_STORE", "kept").env("CLOUD_KEY", "for-providers");
    let mut server = Server::start(&stack, &mut command);
    let _apply = held_apply(&server);
    let child = server.process.children()[0];
    let environment = fs::read_to_string(format!("/proc/{}/environ", child.as_raw_pid())).unwrap();
    assert!(environment.contains("for-providers") && !environment.contains("STACKWIRE_"), "{environment}");

    server.process.kill();
    let providers = stack.cloud.world().processes.into_iter().filter_map(|id| Pid::from_raw(id as i32));
    let family: Vec<_> = providers.chain([child]).collect();
    wait_until("the run and its providers to end", || !family.iter().copied().any(is_alive));
}

#[test]
async fn a_long_expression_is_stopped_by_a_cancel_and_by_a_client_that_leaves() {
    let server = Stack::of_module(ENDLESS).serve(&[]);
    let mut plan = server.spawn(&["plan"]);
    wait_until_busy(|| server.process.children());
    server.run(&["runs", "cancel", &run_in_phase(|args| server.run(args), "default", Phase::Planning)]).succeeds();
    plan.wait().fails().says("Cancelled after").says("Evaluation stopped");

    let is_idle = || server.process.children().is_empty();
    wait_until("the server to be idle", is_idle);
    let mut validate = server.spawn(&["validate"]);
    wait_until_busy(|| server.process.children());
    validate.kill();
    wait_until("the server to be idle", is_idle);

    let locals = ENDLESS.split("resource").next().unwrap();
    let in_deployments = server.stack.beside("other", "#- main.tfcomponent.hcl\nvariable \"a\" { type = number }");
    in_deployments.write(DEPLOYMENTS, &format!("{locals}deployment \"a\" {{ inputs = {{ a = length(local.few) }} }}"));
    let file = |path: &str| File { path: path.into(), content: in_deployments.read(path).into(), ..Default::default() };
    let upload = Upload { files: ["main.tfcomponent.hcl", DEPLOYMENTS].map(file).into(), ..Default::default() };
    let configuration = Some(Configuration { source: Some(Source::Upload(upload)) });
    let (client, request) =
        (server.operator().await, StartRunsRequest { stack: "other".into(), configuration, ..Default::default() });
    let start = tokio::spawn(async move { client.start_runs(request).await });
    wait_until_busy(|| server.process.children());
    start.abort();
    wait_until("the server to be idle", is_idle);

    for stack in [&server.stack, &in_deployments] {
        let mut local = Process::start(stack.command(&["plan"]).env("TOKIO_WORKER_THREADS", "1"));
        wait_until_busy(|| Vec::from_iter(Pid::from_raw(local.id() as i32)));
        local.signal(Signal::TERM);
        local.wait().fails().says("stopped");
    }
}

#[test]
async fn a_graceful_cancel_finishes_a_begun_replacement_and_starts_nothing_else() {
    let module = |zone: &str| {
        format!(
            r#"resource "lab_object" "db" {{
              name = "db"
              zone = "{zone}"
            }}
            resource "lab_object" "app" {{
              name  = "app"
              value = lab_object.db.id
            }}"#
        )
    };
    let server = Stack::of_module(&module("a")).serve(&[]);
    let cloud = &server.stack.cloud;
    server.run(APPLY).succeeds();
    cloud.take_log();
    server.stack.write("main/main.tf", &module("b"));
    cloud.inject(Fault::new(Operation::Delete, Effect::Hold));
    let mut apply = server.spawn(APPLY);
    wait_until("the delete", || cloud.held() == ["db"]);

    let run = run_in_phase(|args| server.run(args), "default", Phase::Applying);
    server.run(&["runs", "cancel", "--graceful", &run]).succeeds();
    server.spawn(&["watch", "--json", &run]).wait_for_text(r#""graceful":true"#);
    cloud.clear_faults();
    apply.wait().fails().says("Cancelled after").says("1 added, 1 destroyed").says("lab_object.app: cancelled");
    assert_eq!(cloud.take_log(), ["hold db", "delete db-1", "create db-2"]);
}

#[test]
async fn a_plain_cancel_still_interrupts_after_a_graceful_one() {
    let server = Stack::of_module(CHAIN).serve(&[]);
    server.stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut apply = server.spawn(APPLY);
    wait_until("the create", || server.stack.cloud.ids() == ["db-1"]);
    let run = run_in_phase(|args| server.run(args), "default", Phase::Applying);
    for flags in [&["--graceful"][..], &["--graceful"], &[], &[], &["--graceful"]] {
        server.run(&[&["runs", "cancel", &run], flags].concat()).succeeds();
    }
    apply.wait().fails().says("interrupted while waiting");
    assert_eq!(runs(|args| server.run(args))[0]["decisions"].as_array().unwrap().len(), 2);
}

#[test]
async fn values_at_the_nesting_limit_pass_through_every_thread() {
    let nested = format!("{}1{}", "[".repeat(980), "]".repeat(980));
    let stack = Stack::of_module(&format!("resource \"lab_object\" \"a\" {{\nname = \"a\"\ndata = {nested}\n}}"));
    let server = stack.serve(&[]);
    server.run(&["plan", "--format", "terraform-json"]).succeeds();
    server.run(&["validate"]).succeeds();
    stack.write("main/main.tf", &format!("resource \"terraform_data\" \"a\" {{ input = {nested} }}"));
    stack.write_files("#- main.tfcomponent.hcl\nrequired_providers {\nterraform = { source = \"terraform.io/builtin/terraform\" }\n}\nprovider \"terraform\" \"a\" {}\ncomponent \"main\" {\nsource = \"./main\"\nproviders = { terraform = provider.terraform.a }\n}");
    stack.write("main/providers.tf", "");
    for args in [APPLY, &["plan"], &["state", "export"], &["destroy", "--auto-approve"]] {
        server.run(args).succeeds();
    }
}

#[test]
async fn a_commands_children_die_with_stackwire_and_its_daemons_outlive_it() {
    let stack = running_commands(
        r#"resource "terraform_data" "a" {
          provisioner "local-exec" { command = "(until [ -e ../go ]; do sleep 0.05; done; echo late; touch ../daemon) &" }
          provisioner "local-exec" { command = "flock ../held sh -c 'touch ../began; sleep 600'; true" }
        }"#,
    );
    let beside = |name| stack.folder.join("..").join(name);
    let mut apply = stack.spawn(&["apply", "--auto-approve"]);
    wait_until("the command to begin", || beside("began").exists());
    apply.kill();
    wait_until("its children to die", || std::fs::File::open(beside("held")).unwrap().try_lock().is_ok());
    stack.write("../go", "");
    wait_until("the daemon to write", || beside("daemon").exists());
}
