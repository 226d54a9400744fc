//! Errors with a reason that a program can act on.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::v1::ErrorReason;

const DOMAIN: &str = "stackwire";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: ErrorReason,
    pub message: String,
    pub metadata: HashMap<String, String>,
}

impl Refusal {
    pub fn new(reason: ErrorReason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), metadata: HashMap::new() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.metadata.insert(name.to_owned(), value.to_string());
        self
    }

    /// Whether a Stackwire server made the status, rather than a proxy or a broken connection.
    pub fn is_in(status: &Status) -> bool {
        status.get_details_error_info().is_some_and(|info| info.domain == DOMAIN)
    }

    /// The reason is unspecified if the status has none that this release knows.
    pub fn of(status: &Status) -> Self {
        let info = status.get_details_error_info().filter(|info| info.domain == DOMAIN);
        let reason = info.as_ref().and_then(|info| ErrorReason::from_str_name(&info.reason)).unwrap_or_default();
        Self { metadata: info.map(|info| info.metadata).unwrap_or_default(), ..Self::new(reason, status.message()) }
    }
}

impl From<Refusal> for Status {
    fn from(Refusal { reason, message, metadata }: Refusal) -> Self {
        use ErrorReason::*;
        let code = match reason {
            DeploymentHeld | StateChanged => Code::Aborted,
            StackNotFound | DeploymentNotFound | RunNotFound => Code::NotFound,
            RoundNotWaiting | RoundMustBeNamed | InputsNeeded | NoPlan | PlanUnusable | OtherOrigin | NotRecorded => {
                Code::FailedPrecondition
            }
            RequestIdReused => Code::InvalidArgument,
            ServerStopping => Code::Unavailable,
            Unspecified => Code::Unknown,
        };
        with_info(code, message, reason.as_str_name(), metadata)
    }
}

/// An error that has no reason but its code.
pub fn status(code: Code, message: impl ToString) -> Status {
    with_info(code, message.to_string(), &upper_snake_case(&format!("{code:?}")), HashMap::new())
}

fn with_info(code: Code, mut message: String, reason: &str, metadata: HashMap<String, String>) -> Status {
    /// The message travels twice in the headers, of which clients take 8 KiB by default.
    const LONGEST_MESSAGE: usize = 1500;

    if message.len() > LONGEST_MESSAGE {
        message.replace_range(message.floor_char_boundary(LONGEST_MESSAGE).., "…");
    }
    Status::with_error_details(code, message, ErrorDetails::with_error_info(reason, DOMAIN, metadata))
}

/// `NotFound` becomes `NOT_FOUND`.
pub fn upper_snake_case(name: &str) -> String {
    let mut words = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.push(c.to_ascii_uppercase());
    }
    words
}
