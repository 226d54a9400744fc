//! The one place where the errors of `Runs` become gRPC statuses.

use http::StatusCode;
use stackwire_proto::refusal::{self, Refusal};
use stackwire_proto::v1::ErrorReason;
use stackwire_rpcapi::state;
use stackwire_runs::{self as runs, Error, InvalidRequest, StoreError};
use stackwire_worker::protocol::{Cause, Failure};
use tonic::{Code, Status};

pub fn status_of(error: Error) -> Status {
    match refusal_of(&error) {
        Some(refusal) => refusal.into(),
        None => refusal::status(code_of(&error), &error),
    }
}

/// For a plain HTTP request whose token has not let it in.
pub fn http_status(refusal: &Status) -> StatusCode {
    match refusal.code() {
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// The errors that have a reason of their own.
fn refusal_of(error: &Error) -> Option<Refusal> {
    let because = |reason| Refusal::new(reason, error);
    let of_deployment = |reason, stack, name| because(reason).with("stack", stack).with("deployment", name);
    Some(match error {
        Error::Shared(error) => return refusal_of(error),
        Error::Undecided(refusal) => refusal.clone(),
        Error::Held(run) => {
            of_deployment(ErrorReason::DeploymentHeld, &run.deployment.stack, &run.deployment.name).with("run", &run.id)
        }
        Error::NoSuchStack(stack) => because(ErrorReason::StackNotFound).with("stack", stack),
        Error::NoSuchDeployment { stack, name, .. } => of_deployment(ErrorReason::DeploymentNotFound, stack, name),
        Error::Store(StoreError::NoSuchDeployment(key)) => {
            of_deployment(ErrorReason::DeploymentNotFound, &key.stack, &key.name)
        }
        Error::Store(StoreError::NoSuchRun(_)) => because(ErrorReason::RunNotFound),
        Error::Store(StoreError::Stale { current, .. }) => because(ErrorReason::StateChanged).with("version", current),
        Error::Refused(runs::Refusal::OtherOrigin(_)) => because(ErrorReason::OtherOrigin),
        Error::Refused(runs::Refusal::NeedsInputs { run, names }) => {
            because(ErrorReason::InputsNeeded).with("run", run).with("variables", names.join(","))
        }
        Error::Check(Failure { cause: Cause::NoSavedPlan { run }, .. }) => {
            because(ErrorReason::NoPlan).with("run", run)
        }
        Error::Check(Failure { cause: Cause::UnusablePlan { run }, .. }) => {
            because(ErrorReason::PlanUnusable).with("run", run)
        }
        Error::Request(InvalidRequest::RequestIdReused) => because(ErrorReason::RequestIdReused),
        Error::Stopping => because(ErrorReason::ServerStopping),
        _ => return None,
    })
}

fn code_of(error: &Error) -> Code {
    match error {
        Error::Store(error) => code_of_store_error(error),
        Error::State(error) => code_of_state_error(error),
        Error::Check(failure) => code_of_failure(failure),
        Error::Unauthenticated(_) => Code::Unauthenticated,
        Error::BeyondClaim(_) | Error::Denied(_) => Code::PermissionDenied,
        Error::Shared(error) => code_of(error),
        Error::Request(_) => Code::InvalidArgument,
        Error::Refused(_) | Error::Undecided(_) | Error::Home(_) | Error::WorkingDirectory(_) => {
            Code::FailedPrecondition
        }
        Error::Damaged(_) => Code::DataLoss,
        Error::Held(_) => Code::Aborted,
        Error::NoSuchDeployment { .. } | Error::NoSuchStack(_) => Code::NotFound,
        Error::Stopping | Error::Issuer(_) => Code::Unavailable,
        Error::EndNotStored { .. } => Code::ResourceExhausted,
        Error::Task(_) => Code::Internal,
    }
}

fn code_of_store_error(error: &StoreError) -> Code {
    use StoreError::*;
    match error {
        Held(_) | Stale { .. } | Fenced | PublishedMeanwhile | BoundMeanwhile | Repeated | SettingsChanged => {
            Code::Aborted
        }
        DeploymentExists(_) | TokenExists(_) => Code::AlreadyExists,
        NoSuchRun(_) | NoSuchVersion(_) | NoSuchDeployment(_) | NoSuchToken => Code::NotFound,
        UnknownScheme(_) | InvalidUrl(_) => Code::InvalidArgument,
        Damaged { .. } | Unsound(_) | Tampered(_) => Code::DataLoss,
        NoStore(_) | TargetExists(_) | Key(_) | NeedsKey | WrongKey | NotEncrypted | InUse(_) => {
            Code::FailedPrecondition
        }
        File { .. } | NewerSchema { .. } | HardLink(_) | ReadOnly(_) => Code::FailedPrecondition,
        Full => Code::ResourceExhausted,
        Unavailable(_) => Code::Unavailable,
        LogGap { .. } | Database(_) | Undecided(_) | Task(_) => Code::Internal,
    }
}

fn code_of_state_error(error: &state::Error) -> Code {
    use state::Error::*;
    match error {
        Damaged(_) | DamagedEntry(_) | DamagedValue(_) | WrongKindOfEntry { .. } => Code::DataLoss,
        InvalidImport(_) | InvalidAddress(_) | MissingKey(_) | InvalidMove { .. } | NotAResource => {
            Code::InvalidArgument
        }
        NothingAt(_) | NoPendingOperation(_) => Code::NotFound,
        AddressTaken(_) => Code::AlreadyExists,
        Encoding(_) => Code::Internal,
    }
}

fn code_of_failure(failure: &Failure) -> Code {
    match failure.cause {
        Cause::InvalidRequest => Code::InvalidArgument,
        Cause::Precondition | Cause::NoSavedPlan { .. } | Cause::UnusablePlan { .. } => Code::FailedPrecondition,
        Cause::Damage => Code::DataLoss,
        Cause::Unavailable => Code::Unavailable,
        Cause::WorkerFailed => Code::ResourceExhausted,
        Cause::Internal => Code::Internal,
    }
}
