//! Why a folder cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use stackwire_client::{self as client, ErrorKind};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_proto::origin::OtherOrigin;
use stackwire_workspace::PackError;
use tokio::task::JoinError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Call(#[from] client::Error),
    #[error(transparent)]
    Pack(#[from] PackError),
    #[error("cannot read `{}`: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{}: {}\n{}", .0.subject.as_ref().map_or("stackwire.hcl".to_owned(), ToString::to_string), .0.summary, .0.detail)]
    Settings(Box<Diagnostic>),
    /// Says why, and suggests commands that resolve it.
    #[error("{0}")]
    AmbiguousState(String),
    #[error(transparent)]
    OtherOrigin(#[from] Box<OtherOrigin>),
    #[error("a later version of Stackwire wrote `{}`", .0.display())]
    NewerRecord(PathBuf),
    #[error(
        "`{}` is damaged: {source}\nIt says where this checkout's state is. Remove it, and name the stack and its store \
         in the next apply.",
        path.display()
    )]
    DamagedRecord { path: PathBuf, source: serde_json::Error },
    #[error(transparent)]
    Task(#[from] JoinError),
}

impl Error {
    pub(crate) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }
}

impl From<Error> for client::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Call(error) => return error,
            Error::Pack(_) | Error::Read { .. } => ErrorKind::InvalidArgument,
            Error::Settings(_)
            | Error::AmbiguousState(_)
            | Error::OtherOrigin(_)
            | Error::NewerRecord(_)
            | Error::DamagedRecord { .. } => ErrorKind::FailedPrecondition,
            Error::Task(_) => ErrorKind::Internal,
        };
        Self::new(kind, error)
    }
}
