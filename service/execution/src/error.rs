//! Why a request cannot be carried out, and why a run ends early.

use bytes::Bytes;
use stackwire_addrs::ParseError;
use stackwire_hcl::value::PathError;
use stackwire_proto::v1::run_status::EndReason;
use stackwire_rpcapi::state;
use stackwire_workspace::WorkspaceError;
use tokio::task::JoinError;

use crate::HostError;
use crate::saved_plan::UnusablePlan;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    AdoptionAddress(ParseError),
    #[error("the request has no configuration")]
    NoConfiguration,
    #[error("an adoption needs an id, and the address of a current object")]
    IncompleteAdoption,
    #[error(transparent)]
    InvalidAddress(stackwire_addrs::ParseError),
    #[error("run {run} has saved no plan")]
    NoSavedPlan { run: String },
    #[error("the plan of run {run} {source}; make a new plan")]
    UnusablePlan { run: String, source: UnusablePlan },
    #[error("the deployment's generated files are damaged in the store: {0}")]
    DamagedFiles(#[source] prost::DecodeError),
    #[error("`{0}` is not an ephemeral variable that the run was started with, so an approval cannot set it")]
    NotAwaitedInput(String),
    #[error("{0}")]
    InvalidInputs(String),
    #[error(transparent)]
    Encoding(PathError),
    #[error(transparent)]
    Task(#[from] JoinError),
}

/// Why a run stops early. The sentences are those of its final status.
pub enum Stop {
    /// Its plan or its apply has failed, whichever it was at.
    Failed(Vec<String>),
    Ended(EndReason, Vec<String>),
    /// It has not ended, but waits. It goes on from these bytes, which [`crate::Host::saved_plan`] must give for it.
    Parked(Bytes),
}

impl Stop {
    pub(crate) fn failed(reason: impl Into<String>) -> Self {
        Self::Failed(vec![reason.into()])
    }

    pub(crate) fn stale(reason: impl Into<String>) -> Self {
        Self::Ended(EndReason::PlanStale, vec![reason.into()])
    }

    /// The run's log or state cannot be written.
    pub fn unrecorded(reason: impl std::fmt::Display) -> Self {
        let sentence = format!("The run stopped before its next change, since it cannot be recorded: {reason}.");
        Self::Ended(EndReason::StoreFailed, vec![sentence])
    }
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        let error = error.into();
        let sentence = format!("The run cannot go on: {}.", error.to_string().trim_end_matches('.'));
        if matches!(error, Error::UnusablePlan { .. }) { Self::stale(sentence) } else { Self::failed(sentence) }
    }
}
