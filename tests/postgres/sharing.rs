//! What one server starts, another goes on with.

use stackwire::proto::v1::run_status::Phase;

use crate::cluster::*;
use crate::support::{self, Stack, wait_until};

const ONE_OBJECT: &str = r#"resource "lab_object" "a" { name = "a" }"#;

const WITH_VARIABLES: &str = r#"
#- main.tfcomponent.hcl
variable "name" { type = string }
variable "password" {
  type      = string
  ephemeral = true
  default   = "none"
}
provider "lab" "main" {}
component "main" {
  source    = "./main"
  inputs    = { name = var.name, password = var.password }
  providers = { lab = provider.lab.main }
}
#- main/main.tf
variable "name" { type = string }
variable "password" {
  type      = string
  ephemeral = true
}
resource "lab_object" "a" {
  name     = var.name
  password = var.password
  value    = file("${path.module}/value.txt")
}
#- main/value.txt
uploaded
"#;

#[test]
async fn a_run_is_approved_and_cancelled_through_any_server() {
    let (stack, database) = (Stack::of_module(ONE_OBJECT), Database::create());
    let [holder] = database.serve(&stack, &[]);
    let client = holder.viewer().await;
    let waits = |runs: &[stackwire::proto::v1::Run]| runs.iter().any(|run| run.phase() == Phase::AwaitingApproval);

    for (verb, phase, objects) in [("cancel", Phase::Cancelled, 0), ("approve", Phase::Succeeded, 1)] {
        let _command = holder.spawn(&["apply"]);
        let run = wait_for_runs(&client, waits).await.remove(0);
        let [mut other] = database.serve(&stack, &[]);
        other.run(&["runs", verb, &run.id]).succeeds();
        assert_eq!((outcome(&other, &run).await, stack.cloud.ids().len()), (phase, objects));
        other.stop().succeeds();
    }
}

#[test]
async fn a_plan_applies_on_another_server_with_its_ephemeral_input_given_again() {
    let (stack, database) = (Stack::new(WITH_VARIABLES), Database::create());
    let [mut planner] = database.serve(&stack, &[]);
    planner.run(&["plan", "--var", "name=plain", "--var", "password=first-secret", "--out", "../plan"]).succeeds();
    planner.stop().succeeds();

    let [applier] = database.serve(&stack, &[]);
    applier.run(&["apply", "--plan", "../plan"]).fails().says("password");
    applier.run(&["apply", "--plan", "../plan", "--var", "password=second-secret"]).succeeds();
    assert_eq!(stack.cloud.world().passwords["plain-1"], "second-secret");

    stack.write("secret.tfvars", "name = \"plain\"\npassword = \"third-secret\"\n");
    applier.run(&["plan", "--var-file", "secret.tfvars", "--out", "../plan"]).succeeds();
    let mut from_environment = applier.command(&["plan", "--var", "name=plain"]);
    from_environment.env("TF_VAR_password", "fourth-secret");
    support::Output::of(&mut from_environment).succeeds();
    let mut undeclared = applier.command(&["plan", "--var", "name=plain"]);
    support::Output::of(undeclared.env("TF_VAR_of_another_stack", "fifth-secret")).succeeds();
    assert!(database.holds("plain-1") && !database.holds("-secret"));
}

#[test]
async fn a_waiting_run_is_applied_by_another_server_once_its_planner_is_killed() {
    let (stack, database) = (Stack::new(WITH_VARIABLES), Database::create());
    let [mut planner] = database.serve(&stack, &[]);
    let client = planner.viewer().await;
    planner.run(&["apply", "--no-wait", "--var", "name=waited"]).succeeds();
    wait_for_runs(&client, |runs| runs.iter().any(|run| run.phase() == Phase::AwaitingApproval)).await;
    stack.write("../values.tfvars", "name = \"queued\"\n");
    planner.run(&["apply", "--no-wait", "--queue", "--auto-approve", "--var-file", "../values.tfvars"]).succeeds();
    let [queued, waiting] = wait_for_runs(&client, |runs| runs.len() == 2).await.try_into().unwrap();
    planner.process.kill();

    let [applier] = database.serve(&stack, &[]);
    applier.run(&["runs", "approve", &waiting.id]).succeeds();
    let log = events_of(applier.viewer().await, waiting.id).await;
    use Phase::*;
    let expected = [Queued, Planning, Planned, AwaitingApproval, Queued, Applying, Succeeded];
    assert_eq!(phases(&log), expected);
    assert_eq!(outcome(&applier, &queued).await, Phase::Succeeded);
    assert_eq!(stack.cloud.take_log(), ["create waited-1", "delete waited-1", "create queued-1"]);
}

#[test]
async fn an_approved_run_asks_again_if_its_ephemeral_values_died_with_their_server() {
    let (stack, database) = (Stack::new(WITH_VARIABLES), Database::create());
    let [mut planner] = database.serve(&stack, &[]);
    planner.run(&["apply", "--no-wait", "--var", "name=a", "--var", "password=first-secret"]).succeeds();
    let waits = |runs: &[stackwire::proto::v1::Run]| runs.iter().any(|run| run.phase() == Phase::AwaitingApproval);
    let run = wait_for_runs(&planner.viewer().await, waits).await.remove(0);
    let [applier] = database.serve(&stack, &[]);
    planner.process.kill();

    // Until the planner's lease has run out, this is taken, and has to be withdrawn later.
    if applier.run(&["runs", "approve", &run.id]).code == Some(0) {
        wait_until("the question", || applier.run(&["runs", "show", &run.id]).contains("has stopped"));
    }
    applier.run(&["runs", "approve", &run.id]).fails().says("`password`");
    applier.run(&["runs", "approve", &run.id, "--var", "password=second-secret"]).succeeds();
    assert_eq!(outcome(&applier, &run).await, Phase::Succeeded);
    assert_eq!(stack.cloud.world().passwords["a-1"], "second-secret");
    assert!(!database.holds("-secret"));
}

#[test]
async fn a_deployment_moves_between_the_two_stores() {
    let (stack, database) = (Stack::of_module(ONE_OBJECT), Database::create());
    stack.run(&["apply", "--auto-approve"]).succeeds();
    let (url, exported) = (database.url(), stack.run(&["state", "export"]).succeeds().stdout);

    let mut from = ".stackwire";
    for to in [&url, "../second"] {
        stack.write("../state.json", &stack.run(&["state", "export", "--store", from]).succeeds().stdout);
        stack.run(&["state", "import", "../state.json", "--auto-approve", "--store", to]).succeeds();
        stack.run(&["plan", "--detailed-exitcode", "--store", to]).succeeds();
        assert_eq!(stack.run(&["state", "export", "--store", to]).succeeds().stdout, exported);
        from = to;
    }
    stack.run(&["destroy", "--auto-approve", "--store", &url]).succeeds();
    assert_eq!(stack.cloud.take_log(), ["create a-1", "delete a-1"]);
}

#[test]
async fn metrics_need_a_token_and_count_calls_and_watchers() {
    let (stack, database) = (Stack::of_module(ONE_OBJECT), Database::create());
    let [server] = database.serve(&stack, &["--max-runs", "3"]);
    let refusal = server.scrape("wrong");
    assert!(refusal.contains(" 401 ") && !refusal.contains("stackwire_"), "{refusal}");

    let mut apply = server.spawn(&["apply"]);
    let waits = |runs: &[stackwire::proto::v1::Run]| runs.iter().any(|run| run.phase() == Phase::AwaitingApproval);
    let run = wait_for_runs(&server.viewer().await, waits).await.remove(0);
    let gauges = ["watchers", "runs_waiting", "runs_claimed", "queue_length", "runs_working_limit", "store_up"];
    wait_until("the watcher", || server.metric("watchers") == 1.0);
    assert_eq!(gauges.map(|name| server.metric(name)), [1.0, 1.0, 0.0, 0.0, 3.0, 1.0]);

    server.run(&["runs", "approve", &run.id]).succeeds();
    apply.wait().succeeds();
    wait_until("the run to be let go", || server.metric("watchers") + server.metric("runs_held") == 0.0);
    let applies = r#"{provider="registry.terraform.io/example/lab",method="ApplyResourceChange"}"#;
    assert_eq!(server.metric(&format!("provider_call_duration_seconds_count{applies}")), 1.0);
    assert_eq!(server.metric(&format!("provider_calls_in_flight{applies}")), 0.0);
    assert_eq!([ended(&server, "succeeded"), server.metric("queue_wait_seconds_count")], [1.0; 2]);
}
