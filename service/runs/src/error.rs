//! Why a call fails.

use std::io;
use std::sync::Arc;

use prost::DecodeError;
use stackwire_execution::{self as execution, HostError};
use stackwire_proto::origin::OtherOrigin;
use stackwire_proto::v1::OutputUser;
use stackwire_rpcapi::state;
use stackwire_store as store;
use stackwire_worker::protocol::{Failure, Fault};
use stackwire_workspace::WriteError;
use tokio::task::JoinError;

use crate::catalog::describe_holder;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(store::Error),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Check(#[from] Failure),
    #[error(transparent)]
    Request(#[from] InvalidRequest),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Undecided(#[from] stackwire_proto::refusal::Refusal),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("deployment `{}` is held by run {} ({})", .0.deployment.name, .0.id, describe_holder(.0))]
    Held(Box<store::RunRecord>),
    #[error("stack `{stack}` has no deployment `{name}`; {}", list_deployments(known))]
    NoSuchDeployment { stack: String, name: String, known: Vec<String> },
    #[error("the store has no stack `{0}`")]
    NoSuchStack(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Denied(String),
    /// An OpenID provider does not answer as it should.
    #[error("{0}")]
    Issuer(String),
    #[error("no worker may do this: {0}")]
    BeyondClaim(&'static str),
    #[error("the server is stopping")]
    Stopping,
    #[error("run {run} has stopped, and its end cannot be stored: {reason}")]
    EndNotStored { run: String, reason: String },
    #[error(transparent)]
    Home(#[from] WriteError),
    #[error(transparent)]
    WorkingDirectory(io::Error),
    #[error(transparent)]
    Task(#[from] JoinError),
    /// One failure that all the watchers of a run are told of.
    #[error(transparent)]
    Shared(#[from] Arc<Self>),
}

/// The request is wrong, whatever the store holds.
#[derive(Debug, thiserror::Error)]
pub enum InvalidRequest {
    #[error("{0}")]
    Name(String),
    #[error("the request has no {0}")]
    Missing(&'static str),
    #[error("the settings are wrong: {0}")]
    Settings(String),
    #[error(
        "`configuration_of_run` is for that run's deployment, and goes with no other configuration and no saved plan"
    )]
    ConfigurationOfRunDoesNotFit,
    #[error("the request names no edit")]
    NoEdit,
    #[error("`{0}` has no value")]
    EntryWithoutValue(String),
    #[error("an origin holds at most {} KiB", .max_bytes >> 10)]
    OriginTooLong { max_bytes: usize },
    #[error("a run's message, labels and revision together hold at most {} KiB", .max_bytes >> 10)]
    NotesTooLong { max_bytes: usize },
    #[error("the page token is not one that this server gave")]
    PageToken,
    #[error("the resume token is not one that this store gave")]
    ResumeToken,
    #[error("a request id holds at most {max_bytes} bytes")]
    RequestIdTooLong { max_bytes: usize },
    #[error("the request id has been used for another request")]
    RequestIdReused,
    #[error("`require_approval` and `auto_approve` exclude each other")]
    ApprovalRequiredAndGiven,
    #[error("name a deployment of stack `{stack}`; {}", list_deployments(known))]
    DeploymentNotNamed { stack: String, known: Vec<String> },
    #[error("this server does not know a kind of hazard in `accept`")]
    UnknownHazard,
    #[error("this server does not know the requested mode")]
    UnknownMode,
    #[error("only a run that just plans can save its plan")]
    SavePlanWithApply,
    #[error("a saved plan can only be applied")]
    SavedPlanNotApplied,
    #[error("a destroy cannot adopt objects")]
    AdoptionInDestroy,
    #[error("targets, exclusions and replacements go with neither a saved plan, which has its own, nor an adoption")]
    TargetingIsFixed,
    #[error("a destroy or a refresh replaces nothing")]
    ReplaceInOtherMode,
    #[error("`refresh` is ALL, or else CHANGED in a new plan with the mode NORMAL")]
    RefreshDoesNotFit,
    #[error("this server leaves that deployment's providers to a pool of workers, so it can evaluate only in stacks")]
    NoProvidersHere,
    #[error("name the one deployment that is to adopt the objects")]
    AdoptionInSeveralDeployments,
    #[error(
        "the plan of run {run} does not fit the request: it is for deployment `{}` of stack `{}`, in mode {mode}",
        deployment.name,
        deployment.stack
    )]
    PlanDoesNotFit { run: String, deployment: store::DeploymentKey, mode: &'static str },
    #[error("the saved plans are for other deployments than the request names")]
    PlansForOtherDeployments,
}

/// The request is well formed, but what the store holds now forbids it.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    OtherOrigin(Box<OtherOrigin>),
    #[error(
        "run {run} needs the ephemeral `{}` again, since ephemeral values are never stored\nGive them all to `stackwire \
         runs approve` with `--var`, `--var-file` or TF_VAR_NAME.",
        names.join("`, `")
    )]
    NeedsInputs { run: String, names: Vec<String> },
    #[error("run {run} needs ephemeral values, which only a server can hold for it; approve it with `--server`")]
    InputsNeedServer { run: String },
    #[error(
        "deployment `{0}` still holds objects, which `stackwire state list -d {0}` lists\nTo keep them under another \
         name, run `stackwire deployments rename {0} NAME`. To delete them, run `stackwire destroy {0}`."
    )]
    HoldsObjects(String),
    #[error("run {0} used a folder in place, so the server does not have its files")]
    NotUploaded(String),
    #[error("an `identity_token` block has an empty `audience`")]
    NoAudience,
    #[error("pool `{0}` has no worker to check the configuration; start one with `stackwire worker --pool {0}`")]
    NoWorker(String),
    #[error("deployment `{deployment}` still publishes `{output}`; `stackwire destroy {deployment}` withdraws it")]
    StillPublishes { deployment: String, output: String },
    #[error(
        "with its last deployment the stack would withdraw `{output}`, which is used by {}",
        OutputUser::list(users)
    )]
    WouldWithdrawUsedOutput { output: String, users: Vec<OutputUser> },
}

/// Something in the store cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("run {run} is damaged in the store: {source}")]
    Run { run: String, source: DecodeError },
    #[error("a stack's origin is damaged: {0}")]
    Origin(#[source] DecodeError),
    #[error("a run's files are damaged in the store: {0}")]
    Upload(#[source] DecodeError),
    #[error("the answer to a request is damaged in the store: {0}")]
    Answer(#[source] DecodeError),
    #[error("a token, a setting or an audit entry is damaged in the store: {0}")]
    Access(#[source] DecodeError),
    #[error("a signing key cannot be made or used")]
    SigningKey,
    #[error("events {first} to {last} are damaged in the store")]
    Events { first: u64, last: u64 },
    #[error("event {0} is missing from the store")]
    MissingEvent(u64),
}

fn list_deployments(known: &[String]) -> String {
    if known.is_empty() { "it has no state".to_owned() } else { format!("it has {}", known.join(", ")) }
}

impl From<store::Error> for Error {
    fn from(source: store::Error) -> Self {
        match source {
            store::Error::Held(run) => Self::Held(run),
            store::Error::Undecided(cause) => {
                cause.downcast().map_or_else(|other| Self::Store(store::Error::Undecided(other)), |own| *own)
            }
            other => Self::Store(other),
        }
    }
}

/// An error of this crate that has passed through a run's execution comes back as it was.
impl From<execution::Error> for Error {
    fn from(error: execution::Error) -> Self {
        match error {
            execution::Error::Host(HostError::Other(cause)) => match cause.downcast::<Self>() {
                Ok(own) => *own,
                Err(other) => Self::Check(execution::Error::from(HostError::Other(other)).into()),
            },
            other => Self::Check(other.into()),
        }
    }
}

impl From<Error> for HostError {
    fn from(error: Error) -> Self {
        Self::Other(Box::new(error))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(store::Error::Unavailable(_)) | Error::Stopping => Self::Unavailable(error.to_string()),
            Error::Store(store::Error::Full) => Self::Full(error.to_string()),
            Error::Store(store::Error::Fenced | store::Error::NoSuchRun(_)) => Self::Fenced,
            Error::Store(store::Error::PublishedMeanwhile) => Self::PublishedMeanwhile,
            other => Self::Refused(other.to_string()),
        }
    }
}
