//! Recordings that stand in for a server, and that serve as golden files.

use rustix::process::Signal;
use stackwire::client::{Client, RemoteOptions};
use stackwire::proto::terraform1::stacks::PlanMode;
use stackwire::proto::v1::run_status::EndReason;
use stackwire::proto::v1::*;

use crate::common::*;
use crate::support::{Process, Stack};

/// Records a run whose two rounds are approved, as `run.jsonl`.
async fn recorded() -> (Stack, Vec<Event>) {
    let stack = Stack::of_module(TWO_ROUNDS);
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let id = start(&client, request(&client, &stack).await).await.id;
    for round in [1, 2] {
        due(&client, &id).await;
        client.approve_run(approving(&id, round)).await.unwrap();
    }
    server.run(&["record", &id, "-o", "run.jsonl"]).succeeds();
    (stack, events(&client, &id).await)
}

async fn serve(stack: &Stack, flags: &[&str]) -> (Process, Client) {
    let mut replay = stack.spawn(&[&["replay", "run.jsonl", "--serve", "--speed", "max", "--json"], flags].concat());
    let ready = replay.wait_for_text("\"url\"").json();
    let options = RemoteOptions::new(ready["url"].as_str().unwrap(), ready["token"].as_str().unwrap());
    (replay, Client::connect(options).await.unwrap())
}

#[test]
async fn a_client_that_does_what_was_recorded_gets_the_same_log() {
    let (stack, log) = recorded().await;
    let (mut replay, client) = serve(&stack, &["--strict", "--drop-at", "7"]).await;
    let id = start(&client, StartRunsRequest::default()).await.id;
    for round in [1, 2] {
        assert_eq!(due(&client, &id).await.round, round);
        let plan = client.get_plan(GetPlanRequest { run: id.clone(), ..Default::default() }).await.unwrap();
        assert_eq!(plan.changes.iter().filter(|change| change.deferred.is_none()).count(), 1);
        client.approve_run(approving(&id, round)).await.unwrap();
    }
    assert_eq!(events(&client, &id).await, log);
    replay.signal(Signal::TERM);
    replay.wait().succeeds();
}

#[test]
async fn a_strict_replay_names_the_first_difference() {
    let (stack, _) = recorded().await;
    let (mut replay, client) = serve(&stack, &["--strict"]).await;
    let destroy = StartRunsRequest { mode: PlanMode::Destroy.into(), ..Default::default() };
    assert_eq!(client.start_runs(destroy).await.unwrap_err().reason(), ErrorReason::NotRecorded);
    replay.wait().fails().says("expected StartRuns in mode NORMAL, but got StartRuns in mode DESTROY");

    let (mut replay, client) = serve(&stack, &["--strict"]).await;
    let id = start(&client, StartRunsRequest::default()).await.id;
    due(&client, &id).await;
    client.approve_run(approving(&id, 1)).await.unwrap();
    replay.signal(Signal::TERM);
    replay.wait().fails().says("expected ApproveRun of round 2, but got no further call");
}

#[test]
async fn a_lenient_replay_ends_where_it_is_rejected() {
    let (stack, _) = recorded().await;
    let (_replay, client) = serve(&stack, &[]).await;
    let id = start(&client, StartRunsRequest::default()).await.id;
    due(&client, &id).await;
    client.reject_run(rejecting(&id, 1)).await.unwrap();
    assert_eq!(events(&client, &id).await.last().unwrap().status().unwrap().end_reason(), EndReason::Rejected);
}

#[test]
async fn two_runs_have_one_stable_recording() {
    let stable = |value: &str| {
        let stack = Stack::new(&format!(
            r#"
#- main.tfcomponent.hcl
required_providers {{
  terraform = {{ source = "terraform.io/builtin/terraform" }}
}}
provider "terraform" "this" {{}}
component "main" {{
  for_each  = toset(["a", "b", "c"])
  source    = "./main"
  providers = {{ terraform = provider.terraform.this }}
}}
output "ids" {{
  type  = set(string)
  value = [for each in component.main : each.id]
}}
#- main/main.tf
resource "terraform_data" "item" {{
  count = 8
  input = "{value}"
}}
resource "terraform_data" "user" {{
  for_each = toset(terraform_data.item[*].id)
  input    = ["uses ${{each.key}}", toset(terraform_data.item[*].id)]
}}
output "id" {{ value = terraform_data.item[0].id }}
"#
        ));
        let run = stack.run(&["apply", "--auto-approve", "--json"]).succeeds().json_lines()[0]["run"].take();
        stack.run(&["record", run.as_str().unwrap(), "--stable", "-o", "run.jsonl"]).succeeds();
        stack.run(&["replay", "run.jsonl"]).succeeds().says("48 added");
        stack.read("run.jsonl")
    };
    let [first, second, other] = ["blue", "blue", "green"].map(stable);
    assert_eq!(first.lines().zip(second.lines()).find(|(a, b)| a != b), None);
    assert!(first == second && first != other);
}

#[test]
async fn a_misspelt_constant_is_named() {
    let (stack, _) = recorded().await;
    stack.write("run.jsonl", &stack.read("run.jsonl").replace("\"CREATE\"", "\"MAKE\""));
    stack.run(&["replay", "run.jsonl"]).fails().says("MAKE");
}
