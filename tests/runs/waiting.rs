//! A run that waits on a server is a record in the store, and a plan waits for nothing.

use rustix::process::Signal;
use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::*;
use crate::support::{Server, Stack, wait_until};

const WITH_PASSWORD: &str = r#"
#- main.tfcomponent.hcl
variable "name" { type = string }
variable "password" {
  type      = string
  ephemeral = true
  default   = "the default"
}
provider "lab" "main" {}
component "main" {
  source    = "./main"
  inputs    = { name = var.name, password = var.password }
  providers = { lab = provider.lab.main }
}
#- main/main.tf
variable "name" {}
variable "password" { ephemeral = true }
resource "lab_object" "a" {
  name     = var.name
  password = var.password
}
"#;

/// Starts an apply of one deployment, and gives its id once it awaits approval.
fn start_waiting(server: &Server, deployment: &str, args: &[&str]) -> String {
    let started = server.run(&[&["apply", deployment, "--no-wait"], args].concat()).succeeds();
    assert_eq!(run_in_phase(|args| server.run(args), deployment, Phase::AwaitingApproval), started.stdout.trim());
    started.stdout.trim().to_owned()
}

fn crash_and_restart(server: &mut Server) {
    server.process.kill();
    *server = server.stack.serve(&[]);
}

#[test]
async fn each_round_waits_through_a_crash_and_keeps_other_applies_out() {
    let stack = Stack::of_module(
        r#"resource "lab_object" "a" { name = "a" }
           resource "lab_object" "b" {
             for_each = toset([lab_object.a.id])
             name     = "b"
           }"#,
    );
    let mut server = stack.serve(&["--max-runs", "1"]);
    let run = start_waiting(&server, "default", &[]);
    let work = stack.home.path().join("server/.stackwire/work/demo/default");
    assert_eq!(walk(&work), std::slice::from_ref(&work));
    for round in [1, 2] {
        wait_for_phase(&server.viewer().await, &run, round, Phase::AwaitingApproval).await;
        server.run(&["plan"]).succeeds();
        crash_and_restart(&mut server);
        server.run(&["apply", "--auto-approve"]).fails().says(&run);
        server.run(&["runs", "approve", &run, "--round", &round.to_string()]).succeeds();
    }
    server.run(&["watch", &run]).succeeds().says("2 rounds");
    assert_eq!(stack.cloud.take_log(), ["create a-1", "create b-1"]);
}

#[test]
async fn an_approval_gives_ephemeral_values_again() {
    let stack = Stack::new(WITH_PASSWORD);
    stack.write(
        "../values.tfvars",
        "# was zeroth-secret\nname = \"a\"\npassword = \"first-secret\"\nother = \"our-secret\"\n",
    );
    let mut server = stack.serve(&[]);
    let run = start_waiting(&server, "default", &["--var-file", "../values.tfvars"]);
    server.run(&["runs", "show", &run]).says("holds the ephemeral `password`");
    crash_and_restart(&mut server);

    server.run(&["runs", "approve", &run]).fails().says("needs the ephemeral `password` again");
    server.run(&["runs", "approve", &run, "--var", "name=b"]).fails().says("`name` is not an ephemeral variable");
    server.run(&["runs", "approve", &run, "--var", "password=second-secret"]).succeeds();
    server.run(&["watch", &run]).succeeds();
    assert_eq!(stack.cloud.world().passwords["a-1"], "second-secret");
    assert_eq!(files_revealing(&stack.home.path().join("server"), "-secret"), Vec::<std::path::PathBuf>::new());
}

#[test]
async fn an_approvers_environment_does_not_displace_the_runs_values() {
    let stack = Stack::new(WITH_PASSWORD);
    let server = stack.serve(&[]);
    let run = start_waiting(&server, "default", &["--var", "name=a", "--var", "password=planned"]);
    crate::support::Output::of(server.command(&["runs", "approve", &run]).env("TF_VAR_password", "ambient")).succeeds();
    server.run(&["watch", &run]).succeeds();
    assert_eq!(stack.cloud.world().passwords["a-1"], "planned");
}

#[test]
async fn a_file_without_ephemeral_values_ties_a_run_to_no_server() {
    let stack = Stack::new(WITH_PASSWORD);
    stack.write("../values.tfvars", "name = \"${\"a\"}$${b}\"\n");
    let mut server = stack.serve(&[]);
    let run = start_waiting(&server, "default", &["--var-file", "../values.tfvars"]);
    crash_and_restart(&mut server);
    server.run(&["runs", "approve", &run]).succeeds();
    server.run(&["watch", &run]).succeeds();
    assert_eq!(stack.cloud.ids(), ["a${b}-1"]);
}

#[test]
async fn a_group_keeps_its_order_and_its_tolerance_through_a_crash() {
    let members = ["a", "b", "c"].map(|name| deployment(name, "deployment_group = deployment_group.g")).concat();
    let stack = deployed(&format!("deployment_group \"g\" {{ failure_tolerance = 0 }}\n{members}"));
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).named("b"));
    let mut server = stack.serve(&[]);
    server.run(&["apply", "--no-wait"]).succeeds();
    let [a, b, c] = ["a", "b", "c"].map(|name| run_in_phase(|args| server.run(args), name, Phase::AwaitingApproval));
    crash_and_restart(&mut server);
    for run in [&c, &b, &a] {
        assert_eq!(stack.cloud.ids(), [""; 0]);
        server.run(&["runs", "approve", run]).succeeds();
    }
    server.run(&["watch", &c]).fails().says("failure tolerance of 0");
    server.run(&["watch", &b]).fails();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn a_client_that_is_told_to_stop_leaves_its_waiting_run() {
    let stack = Stack::new(ONE_OBJECT);
    let mut server = stack.serve(&[]);
    let mut client = server.spawn(&["apply"]);
    client.wait_for_text("To go ahead");
    client.signal(Signal::TERM);
    client.wait().fails().says("still awaits approval");
    let run = run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval);

    // Without any server, whoever has the store can still end it.
    server.stop().succeeds();
    let owner = stack.beside("server", "");
    owner.run(&["runs", "cancel", &run]).succeeds();
    assert_eq!(runs(|args| owner.run(args))[0]["status"]["phase"], "CANCELLED");
}

#[test]
async fn a_plan_beside_an_apply_reads_the_version_before_it() {
    let stack = Stack::of_module(
        r#"resource "lab_object" "a" { name = "a" }
           resource "lab_object" "b" {
             name  = "b"
             needs = [lab_object.a.id]
           }"#,
    );
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang).named("b").times(1));
    let mut apply = stack.spawn(&["apply", "--auto-approve"]);
    wait_until("the second create", || stack.cloud.ids().len() == 2);

    stack.run(&["plan", "--out", "../next.plan"]).succeeds().says("An apply is under way").says("Plan: 2 to add");
    apply.signal(Signal::TERM);
    apply.wait().fails();
    stack.run(&["apply", "--plan", "../next.plan"]).fails().says("stale");
}
