//! What a function's body is given, and how it fails.

use std::fmt::Display;

use super::{Context, Outcome};
use crate::convert::convert;
use crate::limits::LimitError;
use crate::number::{Number, NumberError};
use crate::types::Type;
use crate::value::{PathError, Value};

/// One call, with its arguments converted and checked against the parameters.
pub struct Call<'a> {
    pub args: &'a [Value],
    pub return_type: &'a Type,
    pub context: &'a Context<'a>,
}

impl Call<'_> {
    /// The text of an argument whose parameter admits only known strings.
    pub(super) fn str(&self, index: usize) -> &str {
        self.args[index].as_str().unwrap_or_default()
    }

    /// The number in an argument whose parameter admits only known numbers.
    pub(super) fn number(&self, index: usize) -> &Number {
        static ZERO: Number = Number::ZERO;
        self.args[index].as_number().unwrap_or(&ZERO)
    }

    pub(super) fn int(&self, index: usize) -> Outcome<i64> {
        self.args[index].as_i64().ok_or_else(|| CallError::at(index, "a whole number that fits in 64 bits is required"))
    }

    pub(super) fn count(&self, index: usize) -> Outcome<usize> {
        self.int(index)?.try_into().map_err(|_| CallError::at(index, "the number must not be negative"))
    }

    /// An argument converted to the type of the result.
    pub(super) fn as_result(&self, index: usize) -> Outcome {
        convert(&self.args[index], self.return_type).at_argument(index)
    }

    /// The result for when it cannot be known yet.
    pub(super) fn unknown(&self) -> Value {
        Value::unknown(self.return_type.clone())
    }
}

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    /// The position of the argument at fault, if one is.
    pub argument: Option<usize>,
    /// A phrase with no capital and no full stop. It reveals nothing of a marked argument.
    pub message: String,
    /// Whether the message is sure to quote no argument.
    safe_to_show: bool,
    limit: Option<LimitError>,
    is_file_refused: bool,
}

impl CallError {
    pub fn new(message: impl Display) -> CallError {
        CallError {
            argument: None,
            message: message.to_string(),
            safe_to_show: false,
            limit: None,
            is_file_refused: false,
        }
    }

    pub fn at(argument: usize, message: impl Display) -> CallError {
        CallError { argument: Some(argument), ..CallError::new(message) }
    }

    /// The limit that the call met, if that is why it failed.
    pub fn limit(&self) -> Option<LimitError> {
        self.limit
    }

    /// The file may exist, but a [`FilePolicy`](super::FilePolicy) does not give it.
    pub(super) fn file_refused(reason: String) -> CallError {
        CallError { is_file_refused: true, ..CallError::at(0, reason) }
    }

    pub fn is_file_refused(&self) -> bool {
        self.is_file_refused
    }

    /// An argument is not of the kind that `wanted` describes.
    pub(super) fn wrong_type(argument: usize, wanted: &str, given: &Type) -> CallError {
        CallError::at(argument, format!("{wanted} is required, but have {}", given.friendly_name())).safe_to_show()
    }

    pub(super) fn about(self, argument: usize) -> CallError {
        CallError { argument: Some(argument), ..self }
    }

    /// Declares that the message quotes no argument, so it can be shown even if the arguments are sensitive.
    pub(super) fn safe_to_show(self) -> CallError {
        CallError { safe_to_show: true, ..self }
    }

    /// Withholds the message if it could quote a marked argument.
    pub(super) fn redacted(self, args: &[Value]) -> CallError {
        let suspects = self.argument.and_then(|index| args.get(index..=index)).unwrap_or(args);
        if self.safe_to_show || suspects.iter().all(|arg| arg.deep_marks().is_empty()) {
            return self;
        }
        let message = "the value is not acceptable, and since it is sensitive or ephemeral the reason is not shown";
        CallError { message: message.to_owned(), ..self }
    }
}

impl From<LimitError> for CallError {
    fn from(error: LimitError) -> CallError {
        CallError { limit: Some(error), ..CallError::new(error).safe_to_show() }
    }
}

impl From<NumberError> for CallError {
    fn from(error: NumberError) -> CallError {
        CallError::from(PathError::from(error)).safe_to_show()
    }
}

impl From<PathError> for CallError {
    fn from(error: PathError) -> CallError {
        error.limit.map_or_else(|| CallError::new(error), CallError::from)
    }
}

pub(super) trait AtArgument<T> {
    /// Attributes a failure to an argument.
    fn at_argument(self, argument: usize) -> Outcome<T>;
}

impl<T, E: Into<CallError>> AtArgument<T> for Result<T, E> {
    fn at_argument(self, argument: usize) -> Outcome<T> {
        self.map_err(|error| error.into().about(argument))
    }
}
