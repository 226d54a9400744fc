//! How a command ends when it does not simply succeed.

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use crate::terminal::text::{BOLD, CYAN, RED, Text};

/// What a command returns. A failure that it has reported itself is `Ok(ExitCode::FAILURE)`.
pub type Outcome = Result<ExitCode, Failure>;

/// The exit code by which a command that was asked to compare says that there are changes.
pub const CHANGES: u8 = 2;

#[derive(Debug)]
pub struct Failure {
    message: String,
    hint: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    /// For `map_err`: "cannot VERB `PATH`: CAUSE".
    pub fn cannot<'a, E: Display>(verb: &'a str, path: &'a Path) -> impl Fn(E) -> Self + 'a {
        move |cause| Self::new(format!("cannot {verb} `{}`: {cause}", path.display()))
    }

    /// Adds the next step to take.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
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

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

pub fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
