//! Two servers that run nobody's code, four workers and a hundred deployments.

use std::collections::BTreeSet;

use futures::future::join_all;
use rustix::process::Signal;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::*;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::cluster::*;
use crate::fleet::{assert_runs_never_overlapped, hundred_deployments, names};
use crate::support::{Server, wait_until};

#[test]
async fn nothing_is_lost_to_killed_and_paused_workers_and_a_restart() {
    let (stack, database) = (hundred_deployments(), Database::create());
    let serve = |name: &str, address: &str| {
        let mut command = stack.beside(name, "").bare_command();
        command.args(["serve", "--json", "--listen", address, "--local-workers", "0"]);
        command.args(["--worker-lease", &LEASE.as_secs().to_string()]).env("STACKWIRE_STORE", database.url());
        Server::start(&stack, &mut command)
    };
    let (mut restarted, steady) = (serve("one", "127.0.0.1:0"), serve("two", "127.0.0.1:0"));
    let both = format!("{},{}", restarted.url, steady.url);
    let worker = |name| steady.worker("default", name, &["--server", &both, "--max-runs", "2"]);
    let [mut killed, mut also_killed, mut paused, _survivor] = ["a", "b", "c", "d"].map(worker);
    let client = steady.operator().await;

    // These fill all the room there is, each in the middle of a create.
    let stuck = names(20..28);
    for name in &stuck {
        stack.cloud.inject(Fault::new(Operation::Create, Effect::Hold).named(&format!("{name}-db")).times(1));
    }
    let mut runs = start_applies(&restarted, &[]).await;
    runs.extend(start_applies(&steady, &names(20..40)).await);
    wait_until("every worker to be stuck", || stack.cloud.held().len() == stuck.len());
    assert_eq!(steady.metric("pool_runs_working{pool=\"default\"}"), 8.0);

    killed.kill();
    also_killed.kill();
    paused.signal(Signal::STOP);
    restarted.process.kill();
    stack.cloud.clear_faults();
    let _replacements = ["e", "f"].map(worker);
    let count = |runs: &[Run], phase| runs.iter().filter(|run| run.phase() == phase).count();
    wait_for_runs(&client, |runs| count(runs, Phase::Interrupted) == 6).await;
    let restarted = serve("one", restarted.address());
    paused.signal(Signal::CONT);

    // The run behind an interrupted one will not create the object again unasked.
    let is_at_rest = |run: &Run| run.phase().is_final() || run.phase() == Phase::AwaitingApproval;
    let listed = wait_for_runs(&client, |runs| runs.iter().all(is_at_rest)).await;
    let counts = [Phase::Interrupted, Phase::AwaitingApproval, Phase::Succeeded].map(|phase| count(&listed, phase));
    assert_eq!(counts, [6, 6, 108], "{listed:#?}");
    for run in listed.into_iter().filter(|run| !run.phase().is_final()) {
        client.cancel_run(CancelRunRequest { run: run.id, ..Default::default() }).await.unwrap();
    }
    let viewer = restarted.viewer().await;
    let logs = join_all(runs.iter().map(|run| events_of(viewer.clone(), run.id.clone()))).await;
    assert_runs_never_overlapped(&runs, &logs, 20);

    wait_until("the paused worker to give up its runs", || paused.children().is_empty());
    let (mut in_state, mut pending, mut late) = (BTreeSet::new(), BTreeSet::new(), 0);
    for name in names(0..100) {
        let state = state_of(&client, &name).await;
        in_state.extend(state.objects.iter().map(id_of));
        for note in state.notes {
            assert_eq!(note.address, "component.main.lab_object.db");
            pending.insert(format!("{name}-db-1"));
            late += usize::from(note.has_late_result);
        }
    }
    let cloud = BTreeSet::from_iter(stack.cloud.ids());
    assert_eq!((in_state.len(), pending.len(), late, cloud.len()), (194, 6, 2, 196));
    assert!(in_state.is_subset(&cloud) && cloud.is_subset(&(&in_state | &pending)));
    assert_eq!(stack.cloud.world().misuse, [""; 0]);
}
