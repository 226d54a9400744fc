//! What a function may depend on besides its arguments.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::Files;
use crate::value::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Validating or planning: `timestamp`, `uuid` and `bcrypt` yield unknowns, since apply would disagree.
    #[default]
    Plan,
    Apply,
}

/// The environment of every call in one module or stack, during one phase.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub files: Files,
    pub phase: Phase,
    /// The result of `plantimestamp`, which is unknown without one.
    pub plan_timestamp: Option<Timestamp>,
    pub stop: StopCheck,
    pub memo: crate::memo::Memo,
}

/// Says whether a long evaluation should give up. By default none does.
#[derive(Clone, Default)]
pub struct StopCheck(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl StopCheck {
    pub fn new(is_stopped: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(is_stopped)))
    }

    pub fn is_stopped(&self) -> bool {
        self.0.as_ref().is_some_and(|is_stopped| is_stopped())
    }
}

impl fmt::Debug for StopCheck {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("StopCheck").field(&self.is_stopped()).finish()
    }
}

/// Renders templates for `templatefile` and `templatestring`. The evaluator implements it.
pub trait TemplateRenderer {
    /// Parses `source` as a template called `name`, and evaluates it with the entries of `variables` (a known map
    /// or object) as its only variables. The error describes the mistakes in the template, each with its place.
    fn render(&self, name: &str, source: &str, variables: &Value) -> Result<Value, String>;
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub environment: &'a Environment,
    pub templates: &'a dyn TemplateRenderer,
}
