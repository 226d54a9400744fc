//! Why a call failed.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::sync::Arc;

use stackwire_proto::refusal::Refusal;
use stackwire_proto::v1::ErrorReason;
use stackwire_tls::root_cause;
use tonic::{Code, Status};

/// A failed call. It prints as a message for a person.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{refusal}")]
pub struct Error {
    kind: ErrorKind,
    refusal: Refusal,
    /// The server itself has said so.
    is_answer: bool,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// What kind of failure an [`Error`] is. Each is the gRPC status code of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        fn kind_of(code: Code) -> ErrorKind {
            match code {
                Code::Ok => ErrorKind::Unknown,
                $(Code::$kind => ErrorKind::$kind,)*
            }
        }

        fn code_of(kind: ErrorKind) -> Code {
            match kind {
                $(ErrorKind::$kind => Code::$kind,)*
            }
        }
    };
}

error_kinds! {
    /// The call was cancelled.
    Cancelled,
    /// The cause is not known.
    Unknown,
    /// The request is wrong, and would fail again.
    InvalidArgument,
    /// The call took too long.
    DeadlineExceeded,
    /// What the request names does not exist.
    NotFound,
    /// The name or address is taken.
    AlreadyExists,
    /// The token's role may not do this.
    PermissionDenied,
    /// A disk is full, or a limit was met.
    ResourceExhausted,
    /// Something must be done first. The message says what.
    FailedPrecondition,
    /// A run holds the deployment, or its state has changed.
    Aborted,
    /// A message is too large.
    OutOfRange,
    /// The server does not have this call.
    Unimplemented,
    /// The server failed.
    Internal,
    /// The server or its store cannot be reached. Trying again may work.
    Unavailable,
    /// Something that was stored is damaged.
    DataLoss,
    /// The token is missing, or the server does not know it.
    Unauthenticated,
}

impl Error {
    /// An error that has the message of `source`.
    pub fn new(kind: ErrorKind, source: impl StdError + Send + Sync + 'static) -> Self {
        Self { kind, refusal: without_reason(&source), is_answer: false, source: Some(Arc::new(source)) }
    }

    /// What kind of failure it is. A connection that was lost or refused is [`ErrorKind::Unavailable`].
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The message for a person.
    pub fn message(&self) -> &str {
        &self.refusal.message
    }

    /// Why the call was refused, where the server says more than [`Self::kind`].
    pub fn reason(&self) -> ErrorReason {
        self.refusal.reason
    }

    /// What goes with [`Self::reason`], such as the `run` that holds a deployment.
    pub fn metadata(&self) -> &HashMap<String, String> {
        &self.refusal.metadata
    }

    /// Whether a connection may have been lost. A proxy or a half-closed connection can turn that into any of these.
    pub(crate) fn may_be_loss(&self) -> bool {
        let is_unclear = matches!(self.kind, ErrorKind::Unknown | ErrorKind::Cancelled | ErrorKind::Internal);
        self.kind == ErrorKind::Unavailable || (is_unclear && !self.is_answer)
    }

    /// [`Self::kind`] as tonic's type, for a caller that uses the same version of tonic.
    pub fn code(&self) -> Code {
        code_of(self.kind)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::InvalidArgument,
            refusal: without_reason(message.into()),
            is_answer: false,
            source: None,
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // Only a status that was made on this side of the connection has a source.
        match status.source() {
            Some(cause) => {
                let message = format!("lost the server: {}", root_cause(cause));
                Self {
                    kind: ErrorKind::Unavailable,
                    refusal: without_reason(message),
                    is_answer: false,
                    source: Some(Arc::new(status)),
                }
            }
            None => Self {
                kind: kind_of(status.code()),
                refusal: Refusal::of(&status),
                is_answer: Refusal::is_in(&status),
                source: None,
            },
        }
    }
}

fn without_reason(message: impl ToString) -> Refusal {
    Refusal::new(ErrorReason::Unspecified, message)
}
