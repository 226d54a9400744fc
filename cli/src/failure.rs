//! How a command fails, and the one place where a typed error gets its hint.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::iter::successors;
use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use stackwire_client::{self as client, ErrorKind};
use stackwire_config::stack::NoStack;
use stackwire_proto::refusal::upper_snake_case;
use stackwire_proto::v1::ErrorReason;
use stackwire_rpcapi::migration::MergeError;

use crate::terminal::text::{BOLD, CYAN, RED, Text};

/// What a command returns. A failure that it has reported itself is `Ok(ExitCode::FAILURE)`.
pub type Outcome = Result<ExitCode, Failure>;

/// The exit code by which a command that was asked to compare says that there are changes.
pub const CHANGES: u8 = 2;

#[derive(Debug)]
pub struct Failure {
    message: String,
    hint: Option<String>,
    /// If a call was refused.
    call: Option<Box<client::Error>>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, call: None }
    }

    /// For `map_err`: "cannot VERB `PATH`: CAUSE".
    pub fn cannot<'a, E: Display>(verb: &'a str, path: &'a Path) -> impl Fn(E) -> Self + 'a {
        move |cause| Self::new(format!("cannot {verb} `{}`: {cause}", path.display()))
    }

    /// Adds the next step to take.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// For `--json`. `code` and `reason` are those of gRPC, for a command's own failure too.
    pub fn json(&self) -> String {
        let code = self.call.as_ref().map_or(ErrorKind::FailedPrecondition, |call| call.kind());
        let code = upper_snake_case(&format!("{code:?}"));
        let reason = self.call.as_ref().map(|call| call.reason()).filter(|reason| *reason != ErrorReason::Unspecified);
        let reason = reason.map_or(code.as_str(), |reason| reason.as_str_name());
        let metadata = self.call.as_ref().map(|call| call.metadata().clone()).unwrap_or_default();
        let error =
            json!({"code": code, "reason": reason, "message": self.message, "hint": self.hint, "metadata": metadata});
        json!({"error": error}).to_string()
    }

    pub fn from_usage(error: &clap::Error) -> Self {
        let cause = io::Error::other(error.to_string().trim().trim_start_matches("error: "));
        client::Error::new(ErrorKind::InvalidArgument, cause).into()
    }

    pub fn text(&self) -> Text {
        let (first, rest) = self.message.split_once('\n').unwrap_or((&self.message, ""));
        let mut text = Text::new();
        text.push(RED.bold(), "error").push(BOLD, format!(": {first}")).end().paragraph(2, rest);
        if let Some(hint) = &self.hint {
            text.push(CYAN.bold(), "hint").plain(format!(": {hint}")).end();
        }
        text
    }
}

/// Errors whose hint depends on their kind. Any other error converts with `?`, and has no hint.
impl Failure {
    /// Only a new run can be queued, so other calls that find a deployment held get no such hint.
    pub fn from_start_runs(error: client::Error) -> Self {
        match error.kind() {
            ErrorKind::Aborted => Self::from(error).hint("`--queue` waits in line"),
            _ => error.into(),
        }
    }

    pub fn from_merge(error: MergeError) -> Self {
        match error {
            MergeError::AlreadyHeld { .. } => Self::from(error)
                .hint("leave it out with `--skip`, or forget the deployment's own with `stackwire state rm`"),
            _ => error.into(),
        }
    }

    pub fn from_no_stack(problem: NoStack, directory: &Path) -> Self {
        Self::new(problem.describe(&format!("`{}`", directory.display()))).hint(match problem {
            NoStack::Module => {
                "this is a module; go to the stack that has it as a `component`, or name that folder with `-C`"
            }
            NoStack::Empty | NoStack::Unreadable(_) => "go to a stack's folder, or name it with `-C`",
        })
    }
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut causes = successors(Some(&error as &dyn Error), |&error| error.source());
        let call = causes.find_map(|cause| cause.downcast_ref::<client::Error>()).cloned().map(Box::new);
        Self { call, ..Self::new(error.to_string()) }
    }
}

pub fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
