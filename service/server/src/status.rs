//! The one place where the errors of `Runs` become gRPC statuses.

use stackwire_execution as execution;
use stackwire_rpcapi::state;
use stackwire_runs::{Error, StoreError};
use stackwire_workspace::WorkspaceError;
use tonic::{Code, Status};

pub fn status_of(error: Error) -> Status {
    Status::new(code_of(&error), error.to_string())
}

fn code_of(error: &Error) -> Code {
    match error {
        Error::Store(error) => code_of_store_error(error),
        Error::State(error) => code_of_state_error(error),
        Error::Execution(error) => code_of_execution_error(error),
        Error::Shared(error) => code_of(error),
        Error::Request(_) => Code::InvalidArgument,
        Error::Refused(_) | Error::Home(_) | Error::WorkingDirectory(_) => Code::FailedPrecondition,
        Error::Damaged(_) => Code::DataLoss,
        Error::Held { .. } => Code::Aborted,
        Error::NoSuchDeployment { .. } | Error::NoSuchStack(_) => Code::NotFound,
        Error::Stopping => Code::Unavailable,
        Error::EndNotStored { .. } => Code::ResourceExhausted,
        Error::Task(_) => Code::Internal,
    }
}

fn code_of_store_error(error: &StoreError) -> Code {
    use StoreError::*;
    match error {
        Held(_) | Stale { .. } | Fenced | PublishedMeanwhile => Code::Aborted,
        DeploymentExists(_) => Code::AlreadyExists,
        NoSuchRun(_) | NoSuchVersion(_) | NoSuchDeployment(_) => Code::NotFound,
        UnknownScheme(_) | InvalidUrl(_) => Code::InvalidArgument,
        Damaged { .. } | Unsound(_) | Tampered(_) => Code::DataLoss,
        NoStore(_) | TargetExists(_) | Key(_) | NeedsKey | WrongKey | NotEncrypted | InUse(_) => {
            Code::FailedPrecondition
        }
        File { .. } | NewerSchema { .. } | HardLink(_) | ReadOnly(_) => Code::FailedPrecondition,
        Full => Code::ResourceExhausted,
        Unavailable(_) => Code::Unavailable,
        LogGap { .. } | Database(_) | Task(_) => Code::Internal,
    }
}

fn code_of_state_error(error: &state::Error) -> Code {
    use state::Error::*;
    match error {
        Damaged(_) | DamagedEntry(_) | DamagedValue(_) | WrongKindOfEntry { .. } => Code::DataLoss,
        InvalidImport(_) | InvalidAddress(_) | WildcardKey | InvalidMove { .. } | NotAResource => Code::InvalidArgument,
        NothingAt(_) | NoPendingOperation(_) => Code::NotFound,
        AddressTaken(_) => Code::AlreadyExists,
        Encoding(_) => Code::Internal,
    }
}

fn code_of_execution_error(error: &execution::Error) -> Code {
    use execution::Error::*;
    match error {
        State(error) => code_of_state_error(error),
        Workspace(WorkspaceError::Read { .. } | WorkspaceError::Write(_))
        | NoSavedPlan { .. }
        | UnusablePlan { .. } => Code::FailedPrecondition,
        Workspace(WorkspaceError::TooLarge | WorkspaceError::InvalidPath { .. }) => Code::InvalidArgument,
        AdoptionAddress(_) | IncompleteAdoption | NotAwaitedInput(_) | InvalidInputs(_) => Code::InvalidArgument,
        DamagedFiles(_) => Code::DataLoss,
        Host(_) | Encoding(_) | Task(_) => Code::Internal,
    }
}
