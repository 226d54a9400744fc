//! What a worker and its server say to each other.
//!
//! Nothing here is stored. A change to any of these types needs a new [`VERSION`].

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stackwire_execution::{self as execution, HostError};
use stackwire_model::{Commit, DeploymentKey, LateResult, Lease, Published, Snapshot, Use};
use stackwire_proto::serde_protobuf;
use stackwire_proto::v1::{Configuration, Decision, Input, RunStatus, StartRunsRequest};
use stackwire_rpcapi::state;
use stackwire_workspace::WorkspaceError;

/// A worker on another machine sends it in the header [`VERSION_HEADER`].
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");
pub const VERSION_HEADER: &str = "stackwire-worker-protocol";
/// How long a request that waits for something goes unanswered at most. Asking again also makes up for a lost notification.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A run, as it is handed to whoever executes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    pub lease: Lease,
    pub deployment: DeploymentKey,
    #[serde(with = "serde_protobuf")]
    pub spec: StartRunsRequest,
    #[serde(with = "serde_protobuf")]
    pub status: RunStatus,
    pub last_sequence: u64,
    pub logged_decisions: u64,
    pub control: Control,
    /// The inputs that are not in the store.
    #[serde(with = "serde_protobuf::each")]
    pub inputs: Vec<Input>,
    /// The variables whose values those must hold.
    pub ephemeral_names: Vec<String>,
    /// The name of the worker on another machine that it is handed to, if any.
    pub worker: Option<String>,
}

/// What people have told a run to do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Control {
    pub approved_round: u32,
    pub later_rounds_approved: bool,
    pub cancel_requested: bool,
    #[serde(with = "serde_protobuf::each")]
    pub decisions: Vec<Decision>,
}

/// Whether a run's group lets it apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupTurn {
    Now,
    Later,
    /// It cannot apply any more, as the sentence says.
    Never(String),
}

/// What the holder of a claim asks for. Those without a comment are the methods of [`execution::Host`] of the same names.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Published(String),
    PublishedBy(DeploymentKey, Vec<String>),
    Users(String),
    Outputs(DeploymentKey),
    HiddenInPublished {
        stack: String,
        name: String,
    },
    CheckOrigin,
    BindOrigin,
    Upload,
    State,
    ApplyUnderWay,
    GeneratedFiles,
    SensitiveAttributes,
    AddSensitiveAttributes(Vec<(String, String)>),
    DeploymentsWithObjects,
    Unpromoted,
    LastFullRead,
    HasFailedChange,
    /// With an encoded status. Waits for the policies, and gives nothing while they run.
    Review(Bytes),
    MayApply,
    IdentityToken {
        audience: Vec<String>,
        applies: bool,
    },
    SavedPlan(String),
    Events {
        run: String,
        first: u64,
    },
    /// Writes the run's log, status and state.
    Commit(Box<Commit>),
    /// For results that a commit can no longer store.
    KeepLateResults(Vec<LateResult>),
    /// Has the server fail the run, from what its log says so far.
    Abandon(Abandonment),
    /// Waits for another number of decisions than this.
    Control {
        decisions: usize,
    },
    /// Waits while the answer is [`GroupTurn::Later`], if it `waits`.
    GroupTurn {
        waits: bool,
    },
    /// Whether fewer than `max` tickets are ahead of this one. Waits for that if it `waits`.
    IsTurnOf {
        ticket: u64,
        max: u64,
        waits: bool,
    },
}

impl Request {
    /// Such a request is carried out even if its sender dies.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Commit(_) | Self::KeepLateResults(_) | Self::Abandon(_))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Abandonment {
    /// The sentence says how the run's process ended.
    WorkerFailed(String),
    /// The store has refused the run's own end, for this reason.
    StoreFailed(String),
}

/// How a worker on another machine introduces itself in each call.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// Random. Whoever knows it has the worker's claims.
    pub id: String,
    pub name: String,
    pub pool: String,
    pub max_runs: u16,
}

/// The first message of a call by such a worker.
#[derive(Clone, Serialize, Deserialize)]
pub enum PoolRequest {
    /// Gives the length of the lease.
    Renew,
    /// Waits for [`Work`]. Unless it `takes_more`, it only asks for a claim whose answer it has missed.
    Poll {
        running: Vec<Lease>,
        takes_more: bool,
    },
    Leave,
    Run(Lease, Request),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Run(Box<Claim>),
    /// The call stays open, and the worker's next message on it is the result. If the call ends, so does the work.
    Validate(#[serde(with = "serde_protobuf")] Configuration),
}

macro_rules! replies {
    ($($name:ident($content:ty),)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum Reply {
            $($name($content),)*
        }

        $(impl From<$content> for Reply {
            fn from(content: $content) -> Self {
                Self::$name(content)
            }
        }

        impl TryFrom<Reply> for $content {
            type Error = Fault;

            fn try_from(reply: Reply) -> Result<Self, Fault> {
                let Reply::$name(content) = reply else {
                    return Err(Fault::Refused("the server has answered another request".to_owned()));
                };
                Ok(content)
            }
        })*
    };
}

replies! {
    Done(()),
    Truth(bool),
    Published(Published),
    Users(Vec<(DeploymentKey, Use)>),
    Snapshot(Snapshot),
    Bytes(Option<Bytes>),
    Texts(Vec<String>),
    Pairs(Vec<(String, String)>),
    Control(Control),
    GroupTurn(GroupTurn),
    Lease(Duration),
    Time(Option<std::time::SystemTime>),
    Work(Option<Work>),
}

/// Why a request has failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// Asking again may work. A write that failed so may have been made all the same.
    #[error("{0}")]
    Unavailable(String),
    /// Asking again will work once someone has made room.
    #[error("{0}")]
    Full(String),
    #[error("this process no longer holds the run")]
    Fenced,
    #[error("another deployment of the stack has stored its outputs meanwhile")]
    PublishedMeanwhile,
    /// The server does not take this worker's token, or its release.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Refused(String),
}

impl From<Fault> for HostError {
    fn from(fault: Fault) -> Self {
        if fault == Fault::PublishedMeanwhile { Self::PublishedMeanwhile } else { Self::Other(Box::new(fault)) }
    }
}

/// How the execution of a claim has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The store has the run as parked or ended.
    LetGo,
    /// Another process has taken the run.
    Lost,
    /// The store still counts the run as this claim's.
    NotStored,
}

/// Why a check has given no answer.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Cause {
    InvalidRequest,
    Precondition,
    NoSavedPlan {
        run: String,
    },
    UnusablePlan {
        run: String,
    },
    Damage,
    Unavailable,
    /// Its process has crashed, or has passed its memory limit.
    WorkerFailed,
    Internal,
}

impl From<execution::Error> for Failure {
    fn from(error: execution::Error) -> Self {
        use execution::Error::*;
        let cause = match &error {
            NoSavedPlan { run } => Cause::NoSavedPlan { run: run.clone() },
            UnusablePlan { run, .. } => Cause::UnusablePlan { run: run.clone() },
            Workspace(WorkspaceError::Read { .. } | WorkspaceError::Write(_)) => Cause::Precondition,
            Workspace(WorkspaceError::TooLarge | WorkspaceError::InvalidPath { .. })
            | State(state::Error::InvalidImport(_))
            | NoConfiguration
            | AdoptionAddress(_)
            | IncompleteAdoption
            | InvalidAddress(_)
            | NotAwaitedInput(_)
            | InvalidInputs(_) => Cause::InvalidRequest,
            State(_) | DamagedFiles(_) => Cause::Damage,
            Host(HostError::Other(it)) if matches!(it.downcast_ref(), Some(Fault::Unavailable(_))) => {
                Cause::Unavailable
            }
            Host(_) | Encoding(_) | Task(_) => Cause::Internal,
        };
        Self { cause, message: error.to_string() }
    }
}
