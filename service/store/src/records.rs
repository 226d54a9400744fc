//! The plain data that goes in and out of a store.

use std::time::SystemTime;

use bytes::Bytes;
use stackwire_model::{DeploymentKey, Lease, LogChunk};

/// The pool of the runs that no route names, and the only one whose runs a server executes itself.
pub const DEFAULT_POOL: &str = "default";

#[derive(Clone, Debug)]
pub struct DeploymentRecord {
    pub key: DeploymentKey,
    pub state_version: u64,
    /// The run that holds it, if one does.
    pub latest_run: Option<RunRecord>,
}

/// Runs that join the queue together or not at all.
#[derive(Clone, Debug, Default)]
pub struct NewRuns {
    pub runs: Vec<NewRun>,
    /// Kept once, for as long as any run that names it.
    pub configuration: Option<StoredConfiguration>,
    /// Waits behind a run that holds a deployment, where [`crate::Error::Held`] would refuse.
    pub queue: bool,
}

#[derive(Clone, Debug)]
pub struct StoredConfiguration {
    pub digest: String,
    pub content: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct NewRun {
    pub id: String,
    pub deployment: DeploymentKey,
    /// Only this process may hand it out. While it is queued, it is abandoned when this process dies.
    pub pinned: bool,
    /// Absent for [`DEFAULT_POOL`].
    pub pool: Option<String>,
    /// It does not hold its deployment, and must not write state.
    pub plan_only: bool,
    /// It only plans a refresh, and is kept apart from other plans.
    pub checks_drift: bool,
    /// Only a worker on another machine may execute it, also in [`DEFAULT_POOL`].
    pub remote_only: bool,
    /// Shared by the runs that take turns with it.
    pub rollout: Option<String>,
    pub spec: Bytes,
    pub details: Bytes,
    pub status: Bytes,
    /// The start of its log.
    pub log: LogChunk,
}

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub id: String,
    /// Grows with each run of the store.
    pub number: u64,
    pub deployment: DeploymentKey,
    pub plan_only: bool,
    pub rollout: Option<String>,
    pub spec: Bytes,
    /// Empty for a run of schema 1.
    pub details: Bytes,
    pub status: Bytes,
    pub created: SystemTime,
    pub ended: Option<SystemTime>,
    pub last_sequence: u64,
    /// The latest round that someone has approved, or 0.
    pub approved_round: u32,
    pub later_rounds_approved: bool,
    pub cancel_requested: bool,
    /// What [`Decided::decisions`] last was, and how many of those its log has.
    pub decisions: Bytes,
    pub logged_decisions: u64,
    /// A process has claimed it, and so is the only one that may add to its log.
    pub is_executing: bool,
    /// It waits, and no process executes it.
    pub parked: bool,
    /// A process executes it, or it is pinned to one.
    pub has_holder: bool,
    /// The version of state that its first plan was made from.
    pub version_before: Option<u64>,
    /// The version that it left, if it has planned and ended and is not `plan_only`.
    pub version_after: Option<u64>,
    pub pool: String,
    /// The id of the worker on another machine that it was last handed to, unless this or another process has it since.
    pub worker: Option<String>,
    /// The name of the last such worker.
    pub worker_name: Option<String>,
    pub fence: u64,
    /// The number of the latest commit under that fencing number.
    pub last_commit: u64,
    pub remote_only: bool,
    /// What [`crate::Store::keep_review`] was last given.
    pub review: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub stack: Option<String>,
    pub deployment: Option<String>,
    /// Only runs with a lower [`RunRecord::number`].
    pub before: Option<u64>,
    pub unfinished_only: bool,
    pub limit: u32,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub lease: Lease,
    pub run: RunRecord,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub queued: u64,
    pub claimed: u64,
    pub parked: u64,
    /// When the oldest queued run was created.
    pub queued_since: Option<SystemTime>,
}

/// Which queued runs a process will take. Those of another pool than the default have to be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimFilter {
    /// Only runs that have been cancelled, which need no run slot.
    Cancelled,
    /// Those too that are pinned to it.
    Pinned,
    Any,
}

/// A stretch of a log, and where the log stood when it was read.
#[derive(Clone, Debug)]
pub struct LogPage {
    pub chunks: Vec<LogChunk>,
    pub last_sequence: u64,
    pub ended: bool,
}

#[derive(Clone, Debug)]
pub struct VersionRecord {
    pub version: u64,
    pub time: SystemTime,
    pub run: Option<String>,
    pub summary: String,
    pub author: String,
}

#[derive(Clone, Debug)]
pub struct StatusRecord {
    /// Grows with each status of the store.
    pub number: u64,
    pub run: String,
    pub stack: String,
    pub time: SystemTime,
    pub status: Bytes,
}

/// What one more decision changes in an unfinished run.
#[derive(Clone, Debug, Default)]
pub struct Decided {
    /// All of them so far.
    pub decisions: Bytes,
    /// Only from the decision that completes it.
    pub approval: Option<Approval>,
    pub stops: bool,
    /// Only for a run that no process executes.
    pub logged: Option<LoggedDecisions>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Approval {
    pub round: u32,
    pub later_rounds: bool,
    /// Pins the run to this process, if it is parked.
    pub pins: bool,
}

#[derive(Clone, Debug)]
pub struct LoggedDecisions {
    pub chunk: LogChunk,
    /// How many the log then has.
    pub decisions: u64,
    pub status: Option<Bytes>,
}

/// A worker on another machine, as it says of itself.
#[derive(Clone, Debug, Default)]
pub struct Worker {
    /// Random, and known only to the worker and the store.
    pub id: String,
    pub name: String,
    pub pool: String,
    pub max_runs: u64,
    pub lease_seconds: u64,
}

#[derive(Clone, Debug)]
pub struct WorkerRecord {
    pub worker: Worker,
    /// Changes with each renewal of its lease.
    pub renewals: u64,
    pub renewed: SystemTime,
    pub runs: Vec<String>,
}
