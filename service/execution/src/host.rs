//! What a run needs from the process that has claimed it.

use async_trait::async_trait;
use bytes::Bytes;
use stackwire_model::{DeploymentKey, Published, Snapshot, StateChange, StateWrite, Use, UsesWrite};
use stackwire_proto::v1::{self, Upload};

use crate::{LogEntry, Stop};

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    /// [`stackwire_model::PublishWrite::expected_version`] no longer holds, so the write must be worked out again.
    #[error("another deployment of the stack has stored its outputs meanwhile")]
    PublishedMeanwhile,
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

/// Called once a write is on disk, or with the reason why it is not.
pub type Stored = Box<dyn FnOnce(Result<(), String>) + Send>;

/// The part of a [`Host`] that deployment files are evaluated with. An import of state needs it too, and has no run.
#[async_trait]
pub trait StackRecords: Send + Sync {
    async fn published(&self, stack: &str) -> Result<Published, HostError>;

    /// At least those with these names, and those that may have been made from the deployment.
    async fn published_by(&self, deployment: &DeploymentKey, names: Vec<String>) -> Result<Published, HostError>;

    /// The deployments that were applied with a stack's published values.
    async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>, HostError>;

    /// The entries of a deployment's state that hold its outputs.
    async fn outputs(&self, deployment: &DeploymentKey) -> Result<Snapshot, HostError>;
}

/// One claimed run's files, state, log and approvals. A call waits while the store is not available.
#[async_trait]
pub trait Host: StackRecords {
    /// Fails if the stack is bound to another origin than the run's.
    async fn check_origin(&self) -> Result<(), HostError>;

    /// The same, and binds the stack to the run's origin if it is not bound yet.
    async fn bind_origin(&self) -> Result<(), HostError>;

    /// The secrets in a published value that no mark hides.
    async fn hidden_in_published(&self, stack: &str, name: &str) -> Result<Vec<String>, HostError>;

    async fn upload(&self) -> Result<Upload, HostError>;

    /// The deployment's state, to plan from. A run that only plans gets the latest version that will not change.
    async fn state(&self) -> Result<Snapshot, HostError>;

    /// The id of another run that has begun to apply to the deployment, and has not ended.
    async fn apply_under_way(&self) -> Result<Option<String>, HostError>;

    /// What [`Self::keep_generated_files`] was last given in any run of the deployment.
    async fn generated_files(&self) -> Result<Bytes, HostError>;

    async fn keep_generated_files(&self, files: Bytes) -> Result<(), HostError>;

    /// The pairs of [`stackwire_rpcapi::secrets::SensitiveAttributes`] that the deployment has so far.
    async fn sensitive_attributes(&self) -> Result<Vec<(String, String)>, HostError>;

    async fn add_sensitive_attributes(&self, pairs: Vec<(String, String)>) -> Result<(), HostError>;

    /// The names of the stack's deployments that hold objects.
    async fn deployments_with_objects(&self) -> Result<Vec<String>, HostError>;

    /// The deployments that this one comes `after`, and in which the run's configuration has not succeeded.
    async fn unpromoted(&self) -> Result<Vec<String>, HostError>;

    /// When the latest run began that has read and stored every object of the deployment, if that is known.
    async fn last_full_read(&self) -> Result<Option<std::time::SystemTime>, HostError>;

    /// Whether an apply since then was to update or delete something, and did not succeed.
    async fn has_failed_change(&self) -> Result<bool, HostError>;

    /// The plan that a run saved or was parked with, if any.
    async fn saved_plan(&self, run: &str) -> Result<Option<Bytes>, HostError>;

    /// Some events of another run from number `first` on, with their sensitive values. None are left at its end.
    async fn events(&self, run: &str, first: u64) -> Result<Vec<v1::Event>, HostError>;

    /// Adds an event to the run's log. It is stored soon, and by the next [`Self::flush`].
    fn log(&self, entry: LogEntry);

    /// Waits while the log is far behind, which bounds what is held in memory.
    async fn wait_for_log(&self);

    /// Waits until all that was logged, recorded or saved so far is stored.
    async fn flush(&self) -> Result<(), Stop>;

    fn save_plan(&self, plan: Bytes);

    /// Says which version of state later calls of [`Self::record`] start from. Earlier ones must have been flushed.
    fn begin_version(&self, base: u64, summary: String);

    /// Stores changes to state in one commit with the events that describe them.
    fn record(&self, changes: Vec<StateChange>, events: Vec<LogEntry>, stored: Stored);

    /// Writes at once, apart from the log. Changes that were recorded must have been flushed.
    async fn commit(&self, state: Option<StateWrite>, uses: Option<UsesWrite>) -> Result<(), HostError>;

    /// Whether someone has approved an earlier round together with all that follow.
    fn are_later_rounds_approved(&self) -> bool;

    /// A sentence that says who has approved that round, if anyone has.
    fn approval_of(&self, round: u32) -> Option<String>;

    /// Adds what protection and policies say of the plan that has just been logged.
    async fn review(&self, status: v1::RunStatus) -> Result<v1::RunStatus, Stop>;

    /// Whether the round still has all that protection and policies demand.
    async fn may_apply(&self) -> Result<bool, Stop>;

    /// Nothing if the server issues none.
    async fn identity_token(&self, audience: Vec<String>, applies: bool) -> Result<Option<String>, Stop>;

    /// Whether the deployment's group lets this run apply now. Fails if it never will.
    async fn has_turn(&self) -> Result<bool, Stop>;

    /// Waits for that, and for the approval of a round that needs one.
    async fn wait_to_apply(&self, unapproved_round: Option<u32>) -> Result<(), Stop>;

    /// What to report once the run's token is cancelled.
    fn cancellation(&self) -> Stop;
}
