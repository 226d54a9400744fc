//! The calls by which a program reviews and answers plans.

use futures::TryStreamExt;
use serde_json::Value as Json;
use stackwire::client::{Client, ErrorKind, LocalOptions};
use stackwire::proto::terraform1::stacks::ChangeType;
use stackwire::proto::v1::decision::Kind::{Approve, Cancel, Reject};
use stackwire::proto::v1::run_status::{EndReason, Phase, WaitReason};
use stackwire::proto::v1::watch_run_request::EventKind;
use stackwire::proto::v1::*;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::*;
use crate::support::{Stack, wait_until};

#[test]
async fn a_round_gets_one_answer_on_a_server_and_locally() {
    let stack = Stack::of_module(TWO_ROUNDS);
    let server = stack.serve(&[]);
    let local = Stack::new("#- main.tfcomponent.hcl\noutput \"a\" {\n  type = string\n  value = \"a\"\n}\n");
    let client = server.operator().await;
    let id = start(&client, StartRunsRequest { require_approval: true, ..request(&client, &stack).await }).await.id;
    assert_eq!(due(&client, &id).await.wait_reason(), WaitReason::ApprovalRequired);
    let for_all = client.approve_run(ApproveRunRequest { all_rounds: true, ..approving(&id, 1) }).await;
    assert_eq!(for_all.unwrap_err().reason(), ErrorReason::RoundMustBeNamed);
    client.approve_run(ApproveRunRequest { approved_by: "ci".to_owned(), ..approving(&id, 1) }).await.unwrap();
    let late = client.reject_run(rejecting(&id, 1)).await.unwrap_err();
    assert!(late.reason() == ErrorReason::RoundNotWaiting && late.message().contains("ci has approved"), "{late}");
    assert_eq!(due(&client, &id).await.round, 2);
    for _ in 0..2 {
        client.reject_run(rejecting(&id, 2)).await.unwrap();
    }
    assert_eq!(client.approve_run(approving(&id, 2)).await.unwrap_err().kind(), ErrorKind::FailedPrecondition);
    let end = due(&client, &id).await;
    assert!(end.end_reason() == EndReason::Rejected && end.reasons[0].ends_with("not today"), "{end:?}");
    assert_eq!(decisions(&events(&client, &id).await), [(Approve, 1), (Reject, 2)]);
    assert_eq!(stack.cloud.ids(), ["a-1"]);

    let client = Client::local(LocalOptions::new(&local.folder)).unwrap();
    let id = start(&client, request(&client, &local).await).await.id;
    due(&client, &id).await;
    client.reject_run(rejecting(&id, 1)).await.unwrap();
    assert_eq!(due(&client, &id).await.end_reason(), EndReason::Rejected);
    assert_eq!(decisions(&events(&client, &id).await), [(Reject, 1)]);
    client.close().await;
}

#[test]
async fn a_run_says_what_it_waits_for() {
    let stack = Stack::new(ONE_OBJECT);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang).times(1));
    let server = stack.serve(&["--max-runs", "1"]);
    let client = server.operator().await;
    let template = request(&client, &stack).await;
    let waiting = start(&client, template.clone()).await.id;
    due(&client, &waiting).await;
    let held = client.start_runs(template.clone()).await.unwrap_err();
    assert_eq!((held.reason(), &held.metadata()["run"]), (ErrorReason::DeploymentHeld, &waiting));
    let refusal = server.run(&["apply", "--json"]).fails().json();
    assert_eq!(refusal["error"]["metadata"]["run"], *waiting);
    let queued = start(&client, StartRunsRequest { queue: true, ..template.clone() }).await.status.unwrap();
    assert_eq!((queued.wait_reason(), queued.blocking_run), (WaitReason::DeploymentHeld, waiting.clone()));

    let busy = start(&client, StartRunsRequest { stack: "busy".to_owned(), auto_approve: true, ..template }).await.id;
    wait_until("the create", || stack.cloud.ids().len() == 1);
    let approved = client.approve_run(approving(&waiting, 1)).await.unwrap().status.unwrap();
    assert_eq!((approved.phase(), approved.wait_reason()), (Phase::Queued, WaitReason::Room));
    let timeout = Some(prost_types::Duration { seconds: 0, nanos: 1000 });
    assert_eq!(client.wait_run(WaitRunRequest { run: waiting.clone(), timeout }).await.unwrap().phase(), Phase::Queued);
    let applying = ListRunsRequest { phases: vec![Phase::Applying.into()], ..Default::default() };
    assert_eq!(Vec::from_iter(client.list_runs(applying).await.unwrap().runs.iter().map(|run| &run.id)), [&busy]);

    client.cancel_run(CancelRunRequest { run: busy.clone(), ..Default::default() }).await.unwrap();
    assert_eq!(decisions(&events(&client, &busy).await), [(Cancel, 1)]);
    assert_eq!(due(&client, &waiting).await.end_reason(), EndReason::Completed);
}

#[test]
async fn a_plan_is_read_in_pages_of_what_changes() {
    let module = |zone: &str, secret: &str, count: u32| {
        format!(
            "#- main/main.tf
             resource \"lab_object\" \"same\" {{ name = \"same\" }}
             resource \"lab_object\" \"db\" {{
               name   = \"db\"
               zone   = \"{zone}\"
               secret = \"{secret}\"
             }}
             resource \"lab_object\" \"new\" {{
               count = {count}
               name  = \"new\"
             }}\n"
        )
    };
    let stack = Stack::of_module("");
    stack.write_files(&module("a", "hunter1", 0));
    let server = stack.serve(&[]);
    let client = server.operator().await;
    server.run(&["apply", "--auto-approve"]).succeeds();
    stack.write_files(&module("b", "hunter2", 6));
    let run = start(&client, request(&client, &stack).await).await.id;
    due(&client, &run).await;

    let mut request = GetPlanRequest { run: run.clone(), page_size: 3, ..Default::default() };
    let mut sizes = Vec::new();
    while sizes.is_empty() || !request.page_token.is_empty() {
        let page = client.get_plan(request.clone()).await.unwrap();
        assert_eq!(page.status.unwrap().planned.unwrap().add, 7);
        sizes.push(page.changes.len());
        request.page_token = page.next_page_token;
    }
    assert_eq!(sizes, [3, 3, 1]);

    request.push_actions(ChangeType::Delete);
    let [db] = &client.get_plan(request.clone()).await.unwrap().changes[..] else { panic!() };
    assert_eq!(
        (&*db.address, db.reason()),
        ("component.main.lab_object.db", change::Reason::ReplaceBecauseCannotUpdate)
    );
    assert!(db.changed_attributes.contains(&"secret".to_owned()) && !db.unknown.is_empty());
    let after: Json = serde_json::from_str(&db.after.as_ref().unwrap().json).unwrap();
    assert_eq!([&after["zone"], &after["secret"]], [&Json::from("b"), &Json::Null]);
    request.show_sensitive = true;
    assert!(format!("{:?}", client.get_plan(request.clone()).await.unwrap()).contains("hunter2"));
    assert_eq!(server.viewer().await.get_plan(request.clone()).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(
        client.get_plan(GetPlanRequest { round: 2, ..request }).await.unwrap_err().reason(),
        ErrorReason::NoPlan
    );
}

#[test]
async fn a_watcher_can_be_spared_rounds_and_kinds() {
    let stack = Stack::of_module(TWO_ROUNDS);
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let id = start(&client, StartRunsRequest { auto_approve: true, ..request(&client, &stack).await }).await.id;
    let mut expected = events(&client, &id).await;
    expected.retain(|event| event.round == 2 && !matches!(event.event, Some(event::Event::Progress(_))));
    let thinned = WatchRunRequest { from_round: 2, leave_out: vec![EventKind::Progress.into()], ..watching(&id, 0) };
    assert_eq!(client.watch(thinned).try_collect::<Vec<_>>().await.unwrap(), expected);
}

#[test]
async fn runs_are_listed_by_label_and_kind_across_pages() {
    let stack = Stack::new(ONE_OBJECT);
    for label in ["team=a", "team=b", "team=b", "team=a", "team=b"] {
        stack.run(&["plan", "--label", label]).succeeds();
    }
    stack.run(&["apply", "--auto-approve", "--label", "team=a"]).succeeds();
    let client = Client::local(LocalOptions::new(&stack.folder)).unwrap();
    let labels = [("team".to_owned(), "a".to_owned())].into();
    let request = ListRunsRequest { labels, kind: run::Kind::Plan.into(), page_size: 1, ..Default::default() };
    let first = client.list_runs(request.clone()).await.unwrap();
    let second = client.list_runs(ListRunsRequest { page_token: first.next_page_token, ..request }).await.unwrap();
    let all = runs(|args| stack.run(args));
    assert_eq!([&first.runs[0].id, &second.runs[0].id], [2, 5].map(|index| all[index]["id"].as_str().unwrap()));
    assert_eq!(second.next_page_token, "");
    client.close().await;
}
