//! Watchers that are cut off, slow, late or gone.

use futures::{TryStreamExt, future};
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::runs_client::RunsClient;
use stackwire::proto::v1::{ApproveRunRequest, Event, StartRunsRequest, WatchRunResponse};
use stackwire_test_provider::{Effect, Fault, Operation};
use tonic::transport::Channel;
use tonic::{Code, Request, Streaming};

use crate::common::{ONE_OBJECT, events, request, start, wait_for_phase, watching};
use crate::relay::Relay;
use crate::support::{Server, Stack, wait_until};

const CUTS: u32 = 20;

#[test]
async fn a_watcher_cut_off_20_times_and_one_after_a_restart_miss_nothing() {
    // Object N waits for round N + 1, so the test paces the run by its approvals.
    let object = |index| format!("resource \"lab_item\" \"o{index}\" {{ name = \"o{index}\" }}\n");
    let stack = Stack::of_module(&(0..CUTS).map(object).collect::<String>());
    for index in 0..CUTS {
        stack.cloud.inject(Fault::new(Operation::Plan, Effect::Defer).named(&format!("o{index}")).times(index));
    }
    let mut server = stack.serve(&[]);
    let (client, relay) = (server.operator().await, Relay::to(&server).await);
    let run = start(&client, request(&client, &stack).await).await.id;
    let mut steady = server.spawn(&["watch", &run, "--json"]);
    let mut shaky = server.spawn(&["watch", &run, "--json", "--server", &relay.url]);

    let mut random = fastrand::Rng::with_seed(7);
    for round in 1..=CUTS {
        shaky.wait_for_text(&format!(r#""phase":"AWAITING_APPROVAL","round":{round},"#));
        relay.cut_after(random.usize(..800));
        client.approve_run(ApproveRunRequest { run: run.clone(), round, ..Default::default() }).await.unwrap();
        wait_until("the cut", || relay.cuts() == round);
    }
    let whole = steady.wait().succeeds();
    assert_eq!(shaky.wait().succeeds().stdout, whole.stdout);
    for (event, sequence) in whole.json_lines().iter().zip(1..) {
        assert_eq!(event["sequence"], u64::to_string(&sequence));
    }
    assert_eq!(stack.cloud.ids().len(), CUTS as usize);

    server.process.kill();
    assert_eq!(stack.serve(&[]).run(&["watch", &run, "--json"]).succeeds().stdout, whole.stdout);
}

#[test]
async fn a_watcher_waits_for_a_crashed_server_and_sees_the_interruption() {
    let stack = Stack::new(ONE_OBJECT);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut server = stack.serve(&[]);
    let relay = Relay::to(&server).await;
    let mut apply = server.spawn(&["apply", "--auto-approve", "--json", "--server", &relay.url]);
    apply.wait_for_text("APPLYING");
    wait_until("the create", || !stack.cloud.ids().is_empty());

    relay.forward_to(None);
    server.process.kill();
    let server = stack.serve(&[]);
    relay.forward_to(Some(&server));
    let seen = apply.wait().fails().says("INTERRUPTED");
    let run = seen.json_lines()[0]["run"].as_str().unwrap().to_owned();
    assert_eq!(server.run(&["watch", &run, "--json"]).fails().stdout, seen.stdout);
}

#[test]
async fn a_watch_starts_at_any_sequence_number() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let run = start(&client, request(&client, &stack).await).await.id;
    wait_for_phase(&client, &run, 1, Phase::AwaitingApproval).await;

    // Some of these numbers are past, some still to come, and some never reached.
    let watch = |from| tokio::spawn(client.watch(watching(&run, from)).try_collect::<Vec<_>>());
    let live: Vec<_> = (1..60).map(watch).collect();
    server.run(&["runs", "approve", &run]).succeeds();
    let whole = events(&client, &run).await;
    assert!(whole.len() < live.len());
    for watchers in [future::join_all(live).await, future::join_all((1..60).map(watch)).await] {
        for (skipped, seen) in watchers.into_iter().enumerate() {
            assert_eq!(seen.unwrap().unwrap(), whole[skipped.min(whole.len())..]);
        }
    }
    assert_eq!(server.run(&["watch", &run, "--json", "--from", "5"]).succeeds().json_lines().len(), whole.len() - 4);
    assert_eq!(client.watch(watching("run-unknown", 0)).try_next().await.unwrap_err().code(), Code::NotFound);
}

/// A watch on a connection of its own, by a client with gRPC's default limits.
async fn open(server: &Server, run: &str) -> Streaming<WatchRunResponse> {
    let channel = Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap();
    let mut request = Request::new(watching(run, 0));
    request.metadata_mut().insert("authorization", format!("Bearer {}", server.viewer_token).parse().unwrap());
    RunsClient::new(channel).watch_run(request).await.unwrap().into_inner()
}

#[test]
async fn stalled_and_departed_watchers_hold_back_neither_the_run_nor_others() {
    // The log is far larger than all buffers on the way, and than what the server keeps of it in memory.
    let stack = Stack::new(
        r#"
#- main.tfcomponent.hcl
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "main" {}
component "main" {
  source    = "./main"
  providers = { terraform = provider.terraform.main }
}
#- main/main.tf
locals { text = format("%150000s", "") }
resource "terraform_data" "large" {
  count = 100
  input = local.text
}"#,
    );
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let run = start(&client, StartRunsRequest { auto_approve: true, ..request(&client, &stack).await }).await.id;
    let (mut stalled, departed) = (open(&server, &run).await, open(&server, &run).await);
    drop(departed);

    let whole = events(&client, &run).await;
    assert_eq!(whole.last().and_then(Event::status).unwrap().phase(), Phase::Succeeded);
    let mut seen = Vec::new();
    while let Some(batch) = stalled.message().await.unwrap() {
        seen.extend(batch.events().map(Result::unwrap));
    }
    assert!(seen == whole && events(&client, &run).await == whole);
}
