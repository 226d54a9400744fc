//! Why a call failed.

use std::io;
use std::path::Path;

use tonic::{Code, Status};

/// A failed call. It prints as a message for a person.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: Code,
    message: String,
}

impl Error {
    /// The gRPC status code. A connection that was lost or refused is `Unavailable`.
    pub fn code(&self) -> Code {
        self.code
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self { code: Code::InvalidArgument, message: message.into() }
    }

    pub(crate) fn precondition(message: impl Into<String>) -> Self {
        Self { code: Code::FailedPrecondition, message: message.into() }
    }

    pub(crate) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::invalid(format!("cannot read `{}`: {error}", path.display()))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // Only a status that was made on this side of the connection has a source.
        match std::error::Error::source(&status) {
            Some(cause) => Self { code: Code::Unavailable, message: format!("lost the server: {}", root_cause(cause)) },
            None => Self { code: status.code(), message: status.message().to_owned() },
        }
    }
}

pub(super) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
