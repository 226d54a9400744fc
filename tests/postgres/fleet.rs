//! Three servers and a hundred deployments.

use std::collections::BTreeSet;

use futures::future::join_all;
use rustix::process::Signal;
use stackwire::client::Client;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::*;
use stackwire_test_provider::{Effect, Fault, Operation};
use tokio::task::JoinHandle;

use crate::cluster::*;
use crate::support::{Server, Stack, wait_until};

const STACK: &str = r#"
#- main.tfcomponent.hcl
variable "name" { type = string }
provider "lab" "main" {}
component "main" {
  source    = "./main"
  inputs    = { name = var.name }
  providers = { lab = provider.lab.main }
}
#- main/main.tf
variable "name" { type = string }
resource "lab_object" "net" { name = "${var.name}-net" }
resource "lab_object" "db" {
  name  = "${var.name}-db"
  needs = [lab_object.net.id]
}
"#;

pub fn names(numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("d{number:02}")).collect()
}

/// Each has a `net`, and then a `db`.
pub fn hundred_deployments() -> Stack {
    let stack = Stack::new(STACK);
    let block = |name: &String| format!("deployment \"{name}\" {{\n  inputs = {{ name = \"{name}\" }}\n}}\n");
    stack.write("all.tfdeploy.hcl", &names(0..100).iter().map(block).collect::<String>());
    stack
}

fn fleet() -> (Stack, Database, [Server; 3]) {
    let (stack, database) = (hundred_deployments(), Database::create());
    let servers = database.serve(&stack, &["--max-runs", "4"]);
    (stack, database, servers)
}

/// A watcher of each run on each server.
async fn watch(servers: &[&Server], runs: &[Run]) -> Vec<JoinHandle<Vec<Event>>> {
    let mut watchers = Vec::new();
    for server in servers {
        let client = server.viewer().await;
        watchers.extend(runs.iter().map(|run| tokio::spawn(events_of(client.clone(), run.id.clone()))));
    }
    watchers
}

/// Checks that each watcher saw its run's whole log, in order. Gives the logs.
async fn logs_seen_by(watchers: Vec<JoinHandle<Vec<Event>>>, client: &Client, runs: &[Run]) -> Vec<Vec<Event>> {
    let seen = join_all(watchers).await;
    let logs = join_all(runs.iter().map(|run| events_of(client.clone(), run.id.clone()))).await;
    for (run, log) in runs.iter().zip(&logs) {
        let last = client.get_run(GetRunRequest { run: run.id.clone() }).await.unwrap().last_sequence;
        assert!(log.iter().map(|event| event.sequence).eq(1..=last));
    }
    for (seen, log) in seen.into_iter().zip(logs.iter().cycle()) {
        assert_eq!(seen.unwrap(), *log);
    }
    logs
}

async fn ids_in_state(client: &Client) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    for name in names(0..100) {
        let state = state_of(client, &name).await;
        assert_eq!(state.notes, []);
        ids.extend(state.objects.iter().map(id_of));
    }
    ids
}

fn first_ids() -> BTreeSet<String> {
    names(0..100).iter().flat_map(|name| [format!("{name}-db-1"), format!("{name}-net-1")]).collect()
}

#[test]
async fn each_deployment_is_applied_exactly_once() {
    let (stack, _database, servers) = fleet();
    let runs = start_applies(&servers[0], &[]).await;
    let (watchers, client) = (watch(&servers.each_ref(), &runs).await, servers[1].viewer().await);

    assert_eq!((runs.len(), watchers.len()), (100, 300));
    for log in logs_seen_by(watchers, &client, &runs).await {
        assert_eq!(phases(&log), [Phase::Queued, Phase::Planning, Phase::Planned, Phase::Applying, Phase::Succeeded]);
    }
    let world = stack.cloud.world();
    assert_eq!((world.log.len(), world.misuse), (200, Vec::new()));
    assert_eq!(BTreeSet::from_iter(stack.cloud.ids()), first_ids());
    assert_eq!(ids_in_state(&client).await, first_ids());

    let shares = || servers.each_ref().map(|server| ended(server, "succeeded"));
    wait_until("every run to be counted", || shares().iter().sum::<f64>() == 100.0);
    assert!(!shares().contains(&0.0), "{:?}", shares());
}

#[test]
async fn nothing_is_lost_to_a_kill_a_pause_and_a_restart() {
    let (stack, database, [mut killed, mut paused, steady]) = fleet();
    let client = steady.operator().await;
    // These fill all the room there is. Each has made an object that its server has not heard of.
    let stuck = names(20..32);
    for name in &stuck {
        stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang).named(&format!("{name}-db")).times(1));
    }
    let mut runs = start_applies(&killed, &[]).await;
    runs.extend(start_applies(&paused, &names(20..40)).await);
    let watchers = watch(&[&paused, &steady], &runs).await;
    wait_until("every server to be stuck", || stack.cloud.ids().len() == 2 * 32);

    killed.process.kill();
    paused.process.signal(Signal::STOP);
    let count = |runs: &[Run], phase| runs.iter().filter(|run| run.phase() == phase).count();
    let listed = wait_for_runs(&client, |runs| count(runs, Phase::Interrupted) == 8).await;
    for run in listed.into_iter().filter(|run| run.phase() == Phase::Applying) {
        client.cancel_run(CancelRunRequest { run: run.id, ..Default::default() }).await.unwrap();
    }
    wait_for_runs(&client, |runs| count(runs, Phase::Succeeded) >= 25).await;
    paused.process.signal(Signal::CONT);
    wait_for_runs(&client, |runs| count(runs, Phase::Succeeded) >= 40).await;
    drop(database.crash());

    // The run behind an interrupted one will not create the object again unasked.
    let is_at_rest = |run: &Run| run.phase().is_final() || run.phase() == Phase::AwaitingApproval;
    let listed = wait_for_runs(&client, |runs| runs.iter().all(is_at_rest)).await;
    let counts = [Phase::Interrupted, Phase::AwaitingApproval, Phase::Cancelled, Phase::Succeeded];
    assert_eq!(counts.map(|phase| count(&listed, phase)), [8, 8, 4, 100], "{listed:#?}");
    for run in listed.into_iter().filter(|run| !run.phase().is_final()) {
        client.cancel_run(CancelRunRequest { run: run.id, ..Default::default() }).await.unwrap();
    }
    let logs = logs_seen_by(watchers, &client, &runs).await;
    assert_runs_never_overlapped(&runs, &logs, 20);
    wait_until("the paused server to give up its runs", || paused.metric("runs_lost_total") == 4.0);

    let (cloud, mut accounted_for, mut notes) = (BTreeSet::from_iter(stack.cloud.ids()), BTreeSet::new(), Vec::new());
    for name in names(0..100) {
        let state = state_of(&client, &name).await;
        accounted_for.extend(state.objects.iter().map(id_of));
        for note in state.notes {
            assert_eq!(note.address, "component.main.lab_object.db");
            accounted_for.insert(format!("{name}-db-1"));
            notes.push((name.clone(), note));
        }
    }
    assert_eq!((cloud.len(), &cloud), (200, &accounted_for));
    assert_eq!((notes.len(), notes.iter().filter(|(_, note)| note.has_late_result).count()), (8, 4));

    for (name, note) in notes {
        let finding = if note.has_late_result { "--clear".to_owned() } else { format!("--id={name}-db-1") };
        paused.run(&["state", "resolve", &note.address, &finding, "--deployment", &name, "--auto-approve"]).succeeds();
    }
    assert_eq!(ids_in_state(&client).await, cloud);
    for run in start_applies(&paused, &stuck).await {
        assert_eq!(outcome(&steady, &run).await, Phase::Succeeded);
    }
    assert_eq!(ids_in_state(&client).await, BTreeSet::from_iter(stack.cloud.ids()));
    assert_eq!((stack.cloud.ids().len(), stack.cloud.world().misuse), (200, Vec::new()));
}

/// `runs` is in the order in which they were started.
pub fn assert_runs_never_overlapped(runs: &[Run], logs: &[Vec<Event>], expected_pairs: usize) {
    let time = |event: &Event| event.time.map(|time| (time.seconds, time.nanos)).unwrap();
    let mut pairs = 0;
    for (index, later) in runs.iter().enumerate() {
        if let Some(earlier) = runs[..index].iter().rposition(|run| run.deployment == later.deployment) {
            let (end, first_step) = (logs[earlier].last().unwrap(), &logs[index][1]);
            assert!(time(end) <= time(first_step), "{first_step:?} came before {end:?}");
            pairs += 1;
        }
    }
    assert_eq!(pairs, expected_pairs);
}
