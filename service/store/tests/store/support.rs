//! What the suite and each backend's own tests share.

use bytes::Bytes;
use stackwire_store::*;

/// A store of its own for one test, which several "processes" can open.
pub struct Place {
    pub location: Location,
}

impl Place {
    pub async fn open(&self) -> Store {
        Store::open(&self.location, None).await.unwrap()
    }
}

pub fn key(name: &str) -> DeploymentKey {
    DeploymentKey { stack: "shop".to_owned(), name: name.to_owned() }
}

pub fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

pub fn chunk(first: u64, last: u64) -> LogChunk {
    LogChunk { first, last, public: bytes(&format!("{first}-{last}")), ..LogChunk::default() }
}

pub fn new_run(id: &str, deployment: &str) -> NewRun {
    let (spec, status) = (bytes("spec"), bytes("queued"));
    NewRun { id: id.to_owned(), deployment: key(deployment), spec, status, log: chunk(1, 1), ..NewRun::default() }
}

pub async fn enqueue(store: &Store, run: NewRun) {
    store.create_runs(NewRuns { runs: vec![run], queue: true, ..NewRuns::default() }, None).await.unwrap();
}

pub async fn start(store: &Store, id: &str, deployment: &str) -> Lease {
    enqueue(store, new_run(id, deployment)).await;
    let claim = store.claim(ClaimFilter::Any).await.unwrap().unwrap();
    assert_eq!(claim.run.id, id);
    claim.lease
}

pub async fn end(store: &Store, lease: &Lease) {
    store.commit(lease, Commit { ends: true, ..Commit::default() }).await.unwrap();
}

/// Reads changes such as `a=1 b`, which sets `a` and deletes `b`.
pub fn write(base: u64, changes: &str) -> StateWrite {
    let change = |word: &str| match word.split_once('=') {
        Some((key, value)) => (key.to_owned(), Some(bytes(value))),
        None => (word.to_owned(), None),
    };
    StateWrite {
        base,
        summary: changes.to_owned(),
        changes: changes.split(' ').map(change).collect(),
        ..Default::default()
    }
}

pub fn changing(base: u64, changes: &str) -> Commit {
    Commit { state: Some(write(base, changes)), ..Commit::default() }
}

pub async fn state(store: &Store, deployment: &str, version: Option<u64>) -> String {
    let snapshot = store.read_state(&key(deployment), version).await.unwrap();
    let entries = snapshot.entries.iter().map(|(key, value)| format!(" {key}={}", String::from_utf8_lossy(value)));
    format!("v{}{}", snapshot.version, entries.collect::<String>())
}

/// Makes a test of each part of the suite. The argument gives a new place, and whatever must outlive it.
#[macro_export]
macro_rules! run_suite {
    ($place:expr) => {
        $crate::run_suite!($place =>
            a_second_run_is_told_who_holds_the_deployment,
            runs_of_a_deployment_take_turns,
            settings_change_one_at_a_time_with_their_audit_entries,
            tokens_and_keys_are_shared,
            a_remote_run_waits_for_a_worker,
            each_run_is_claimed_once,
            a_pinned_run_is_only_for_its_process,
            a_cancelled_run_is_handed_out_ahead_of_its_turn,
            a_dead_holders_runs_are_taken_over,
            a_log_has_no_gap_or_repeat,
            a_failed_commit_leaves_nothing_and_spoils_no_other,
            every_version_of_state_can_be_read,
            a_write_from_older_state_is_refused,
            old_runs_and_versions_are_dropped,
            no_kind_of_run_pushes_out_another,
            a_plan_holds_nothing_and_reads_only_a_finished_version,
            a_parked_run_outlives_its_process_and_holds_its_deployment,
            every_kind_of_record_survives_encryption_and_a_copy,
            other_processes_are_woken,
            of_two_writes_with_one_receipt_one_is_made,
            late_results_last_until_they_are_settled_or_overtaken,
            any_text_and_bytes_are_kept_as_they_are,
            the_backlog_is_counted,
            deployments_are_renamed_and_deleted,
            a_stack_is_bound_once,
            outputs_are_published_and_withdrawn,
            runs_are_listed_newest_first,
            many_can_open_a_new_store_at_once
        );
    };
    ($place:expr => $($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            let (place, _keeper) = $place;
            $crate::suite::$name(&place).await;
        }
    )*};
}
