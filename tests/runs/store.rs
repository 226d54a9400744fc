//! One run at a time, dead holders, stale plans, bounded history and a store that cannot be written.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::{Event, GetRunRequest, ListRunsRequest, ReadStateRequest, StartRunsRequest};
use stackwire_test_provider::{Effect, Fault, Operation};
use tonic::Code;

use crate::common::{ONE_OBJECT, events, request, run_in_phase, runs, start};
use crate::support::{Output, Process, Stack, wait_until};

const SERVERS_STORE: [&str; 2] = ["--store", "../server/.stackwire"];

#[test]
async fn applies_of_one_deployment_never_overlap() {
    let stack = Stack::new(ONE_OBJECT);
    for operation in [Operation::Create, Operation::Update] {
        stack.cloud.inject(Fault::new(operation, Effect::Delay).after(Duration::from_millis(100)));
    }
    let server = stack.serve(&[]);
    // Half go through the server, and half run in processes of their own on its store.
    let apply = |index| {
        let args = ["apply", "--auto-approve", "--queue", "--var", &format!("value={index}")];
        if index % 2 == 0 { server.spawn(&args) } else { Process::start(stack.command(&args).args(SERVERS_STORE)) }
    };
    for mut process in (0..6).map(apply).collect::<Vec<_>>() {
        process.wait().succeeds();
    }
    assert_eq!(stack.cloud.take_log(), [&["create a-1"][..], &["update a-1"; 5]].concat());

    let (client, mut latest_end) = (server.viewer().await, SystemTime::UNIX_EPOCH);
    let time = |event: &Event| SystemTime::try_from(event.time.unwrap()).unwrap();
    for run in client.list_runs(ListRunsRequest::default()).await.unwrap().runs.iter().rev() {
        let events = events(&client, &run.id).await;
        assert_eq!(events[1].status().unwrap().phase(), Phase::Planning);
        assert!(time(&events[1]) >= latest_end, "{} began before the run ahead of it had ended", run.id);
        latest_end = time(events.last().unwrap());
    }
    let history = server.run(&["state", "history", "--json"]).succeeds().json();
    assert_eq!(history["versions"].as_array().unwrap().len(), 6);
}

/// An apply in a process of its own whose create has been made, and does not return. Gives the run's id too.
fn hanging_apply(stack: &Stack) -> (Process, String) {
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang).times(1));
    let holder = Process::start(stack.command(&["apply", "--auto-approve"]).env("USER", "ada"));
    wait_until("the create", || !stack.cloud.ids().is_empty());
    (holder, run_in_phase(|args| stack.run(args), "default", Phase::Applying))
}

#[test]
async fn a_second_run_is_told_who_holds_the_deployment() {
    let stack = Stack::new(ONE_OBJECT);
    let (mut holder, run) = hanging_apply(&stack);
    stack.run(&["apply", "--auto-approve"]).fails().says(&run).says("applying, started by ada@").says("--queue");
    stack.run(&["state", "rm", "component.main", "--auto-approve"]).fails().says(&run);
    assert_eq!(runs(|args| stack.run(args)).len(), 1);

    let mut queued = stack.spawn(&["apply", "--auto-approve", "--queue"]);
    queued.wait_for_text(&format!("held by run {run}"));
    holder.signal(Signal::INT);
    holder.wait().fails();
    queued.wait().succeeds();
    assert_eq!(stack.cloud.take_log(), ["create a-1", "delete a-1", "create a-2"]);
}

#[test]
async fn a_dead_holders_run_is_interrupted_without_an_unlock() {
    let stack = Stack::new(ONE_OBJECT);
    let (mut holder, run) = hanging_apply(&stack);
    let mut watcher = stack.spawn(&["watch", &run]);
    watcher.wait_for_text("Applying");
    holder.kill();
    watcher.wait().fails().says("Interrupted");

    // The next run starts, but does not make the same object again unasked.
    stack.run(&["apply", "--auto-approve"]).fails().says("was interrupted, so the object may exist");
    stack.run(&["state", "resolve", "component.main.lab_object.this", "--id", "a-1", "--auto-approve"]).succeeds();
    stack.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.take_log(), ["create a-1"]);
}

#[test]
async fn a_plan_made_against_older_state_is_refused() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    for name in ["name=here", "name=there"] {
        let run = |args: &[&str]| if name == "name=here" { stack.run(args) } else { server.run(args) };
        run(&["plan", "--out", "first.plan", "--var", name]).succeeds();
        run(&["plan", "--out", "second.plan", "--var", name]).succeeds();
        run(&["apply", "--plan", "first.plan"]).succeeds();
        for plan in ["first.plan", "second.plan"] {
            run(&["apply", "--plan", plan]).fails().says("is stale");
        }

        // An apply that changes nothing spoils no plan, and an edit does.
        run(&["plan", "--out", "third.plan", "--var", name, "--var", "value=two"]).succeeds();
        run(&["apply", "--var", name]).succeeds();
        run(&["apply", "--plan", "third.plan"]).succeeds();
        run(&["plan", "--out", "fourth.plan", "--destroy"]).succeeds();
        run(&["state", "rm", "component.main", "--auto-approve"]).succeeds();
        run(&["apply", "--plan", "fourth.plan"]).fails().says("is stale");
    }
    assert_eq!(stack.cloud.take_log(), ["create here-1", "update here-1", "create there-1", "update there-1"]);
}

#[test]
async fn old_runs_go_and_state_stays() {
    let stack = Stack::new("#- main.tfcomponent.hcl\noutput \"n\" {\n  type = number\n  value = 1\n}");
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let request = StartRunsRequest { auto_approve: true, queue: true, ..request(&client, &stack).await };
    let mut ids = Vec::new();
    for _ in 0..103 {
        ids.push(start(&client, request.clone()).await.id);
    }
    events(&client, &ids[102]).await;
    wait_until("the bound", || server.run(&["runs", "list", "--limit", "500"]).stdout.matches("run-").count() == 101);

    let (mut listed, mut page_token) = (Vec::new(), String::new());
    for _ in 0..4 {
        let page = client.list_runs(ListRunsRequest { page_size: 30, page_token, ..Default::default() }).await.unwrap();
        listed.extend(page.runs.into_iter().map(|run| run.id));
        page_token = page.next_page_token;
    }
    // The first one made the current state.
    assert!(page_token.is_empty() && listed.iter().rev().eq(ids[..1].iter().chain(&ids[3..])));
    assert_eq!(client.get_run(GetRunRequest { run: ids[1].clone() }).await.unwrap_err().code(), Code::NotFound);
    server.run(&["output", "n"]).succeeds().says("1");
}

/// A limit on the size of files stands in for a full disk. `.ci/checks/full-disk` fills a real one.
#[test]
async fn a_store_that_cannot_grow_stops_the_apply_and_loses_nothing() {
    let stack = Stack::of_module("resource \"lab_item\" \"n\" {\n  count = 150\n  name = \"n${count.index}\"\n}");
    // How much a plan writes depends on its pace, so it is made beforehand.
    stack.run(&["plan", "--out", "all.plan"]).succeeds();
    let apply = stack.command(&["apply", "--plan", "all.plan", "--parallelism", "2"]);
    let mut limited = Command::new("bash");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 1000; exec "$0" "$@""#]).arg(apply.get_program());
    limited.args(apply.get_args()).current_dir(&stack.folder).env_clear();
    limited.envs(apply.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Output::of(&mut limited).fails().says("the store failed");

    let made = stack.cloud.world().objects;
    assert!((1..150).contains(&made.len()), "{} objects were made", made.len());
    let server = stack.serve(&["--store", "../demo/.stackwire"]);
    let request = ReadStateRequest { stack: "demo".to_owned(), ..Default::default() };
    let state = server.viewer().await.read_state(request).await.unwrap();
    let known: BTreeSet<_> =
        state.objects.iter().map(|it| &it.address).chain(state.notes.iter().map(|it| &it.address)).collect();
    for object in made.values() {
        let address = format!("component.main.lab_item.n[{}]", &object["name"].as_str().unwrap()[1..]);
        assert!(known.contains(&address), "{address} is lost");
    }
    assert!(!state.objects.is_empty());
    stack.run(&["plan"]).succeeds();
}
