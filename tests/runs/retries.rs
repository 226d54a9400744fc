//! Calls that are repeated: after a lost reply, after a restart, or by mistake.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use stackwire::client::{Client, ErrorKind, RemoteOptions};
use stackwire::proto::v1::decision::Kind::Approve;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::*;

use crate::common::*;
use crate::relay::Relay;
use crate::support::Stack;

const RUNS: usize = 200;
const ONE_OUTPUT: &str = "#- main.tfcomponent.hcl\noutput \"a\" {\n  type = string\n  value = \"a\"\n}\n";

async fn until_answered<T, F: Future<Output = Result<T, stackwire::client::Error>>>(call: impl Fn() -> F) -> T {
    loop {
        match call().await {
            Err(error)
                if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Unknown | ErrorKind::Cancelled) => {}
            answer => return answer.unwrap(),
        }
    }
}

#[test]
async fn through_a_proxy_that_drops_replies_everything_happens_once() {
    let stack = Stack::new(ONE_OUTPUT);
    let server = stack.serve(&[]);
    let direct = server.operator().await;
    let relay = Relay::to(&server).await;
    let connect = async || Client::connect(RemoteOptions::new(&relay.url, &server.operator_token)).await.unwrap();
    let mut clients = Vec::new();
    for _ in 0..8 {
        clients.push(connect().await);
    }
    let template = request(&direct, &stack).await;
    let mut statuses = connect().await.watch_runs(WatchRunsRequest::default());
    statuses.try_next().await.unwrap();
    relay.cut_at_random(20);

    let drive = async |number: usize| {
        let client = &clients[number % clients.len()];
        let request =
            StartRunsRequest { stack: format!("s{number}"), request_id: format!("start {number}"), ..template.clone() };
        let id = start(client, request).await.id;
        let answer = async {
            let wait = || client.wait_run(WaitRunRequest { run: id.clone(), timeout: None });
            assert!(until_answered(wait).await.needs_answer());
            let approval = ApproveRunRequest { request_id: format!("approve {number}"), ..approving(&id, 0) };
            client.approve_run(approval).await.unwrap();
        };
        let (watched, ()) = tokio::join!(events(client, &id), answer);
        assert_eq!(watched, events(&direct, &id).await);
        assert_eq!(decisions(&watched), [(Approve, 1)]);
        assert_eq!(watched.last().unwrap().status().unwrap().phase(), Phase::Succeeded);
        watched.iter().filter_map(Event::status).map(|status| (id.clone(), status.phase)).collect::<Vec<_>>()
    };
    let mut logged: Vec<_> = stream::iter(0..RUNS).map(drive).buffer_unordered(16).concat().await;
    let reported = statuses.take(logged.len()).map_ok(|it| (it.run, it.status.unwrap().phase)).try_collect::<Vec<_>>();
    let mut reported = reported.await.unwrap();
    for list in [&mut logged, &mut reported] {
        list.sort_by(|a, b| a.0.cmp(&b.0));
    }
    assert_eq!(reported, logged);
    let runs = direct.list_runs(ListRunsRequest { page_size: 1000, ..Default::default() }).await.unwrap().runs;
    assert_eq!((runs.len(), BTreeSet::from_iter(runs.iter().map(|run| &run.stack)).len()), (RUNS, RUNS));
    assert!(relay.cuts() > 30, "{}", relay.cuts());
}

#[test]
async fn a_repeat_gets_the_first_answer_after_a_restart() {
    let stack = Stack::of_module(TWO_ROUNDS);
    let mut server = stack.serve(&[]);
    let client = server.operator().await;
    let starting = StartRunsRequest { request_id: "one".to_owned(), ..request(&client, &stack).await };
    let run = start(&client, starting.clone()).await;
    due(&client, &run.id).await;
    let approval = ApproveRunRequest { request_id: "two".to_owned(), ..approving(&run.id, 0) };
    let approved = client.approve_run(approval.clone()).await.unwrap();
    assert_eq!(due(&client, &run.id).await.round, 2);

    server.process.kill();
    let server = stack.serve(&[]);
    let client = server.operator().await;
    assert_eq!(start(&client, starting.clone()).await, run);
    assert_eq!(client.approve_run(approval).await.unwrap(), approved);
    assert!(client.approve_run(approving(&run.id, 1)).await.unwrap().needs_answer());
    let input = Input { source: Some(input::Source::Variable(Assignment::default())) };
    for other in
        [StartRunsRequest { queue: true, ..starting.clone() }, StartRunsRequest { inputs: vec![input], ..starting }]
    {
        assert_eq!(client.start_runs(other).await.unwrap_err().reason(), ErrorReason::RequestIdReused);
    }
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn a_repeated_edit_leaves_a_later_object_alone() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let client = server.operator().await;
    server.run(&["apply", "--auto-approve"]).succeeds();
    let remove = EditStateRequest {
        target: Some(StateTarget { stack: "demo".to_owned(), ..Default::default() }),
        edit: Some(edit_state_request::Edit::Remove(edit_state_request::Remove {
            addresses: vec!["component.main".into()],
        })),
        request_id: "remove".to_owned(),
    };
    let first = client.edit_state(remove.clone()).await.unwrap();
    server.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(client.edit_state(remove).await.unwrap(), first);
    server.run(&["state", "list"]).says("lab_object.this");
}
