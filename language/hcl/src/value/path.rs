//! Paths to the parts of a value, and errors that say which part is at fault.

use std::fmt;
use std::sync::Arc;

use super::Value;
use super::text::{Quoted, is_identifier};
use crate::limits::LimitError;
use crate::number::NumberError;
use crate::types::find_key;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    /// An attribute of an object.
    Attribute(Arc<str>),
    /// An element of a map.
    Key(Arc<str>),
    /// A position in a list, a tuple or a set.
    Index(i64),
}

impl Step {
    pub fn attribute(name: impl Into<Arc<str>>) -> Step {
        Step::Attribute(name.into())
    }

    pub fn key(key: impl Into<Arc<str>>) -> Step {
        Step::Key(key.into())
    }

    pub fn index(position: usize) -> Step {
        Step::Index(position as i64)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Attribute(name) if is_identifier(name) => write!(f, ".{name}"),
            Step::Attribute(key) | Step::Key(key) => write!(f, "[{}]", Quoted(key)),
            Step::Index(index) => write!(f, "[{index}]"),
        }
    }
}

/// The steps from a value to one of its parts. Displayed as in `.rule[0].tags["name"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(Vec<Step>);

impl Path {
    /// The path of the value itself.
    pub const fn new() -> Path {
        Path(Vec::new())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    pub fn pop(&mut self) -> Option<Step> {
        self.0.pop()
    }

    /// This path with one more step.
    pub fn join(&self, step: Step) -> Path {
        self.0.iter().cloned().chain([step]).collect()
    }

    pub fn starts_with(&self, prefix: &Path) -> bool {
        self.0.starts_with(&prefix.0)
    }
}

impl From<Vec<Step>> for Path {
    fn from(steps: Vec<Step>) -> Path {
        Path(steps)
    }
}

impl From<Step> for Path {
    fn from(step: Step) -> Path {
        Path(vec![step])
    }
}

impl FromIterator<Step> for Path {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Path {
        Path(steps.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| step.fmt(f))
    }
}

/// What is wrong with a value, and where in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathError {
    pub path: Path,
    pub message: String,
    /// The limit that the value met, if that is what is wrong.
    pub limit: Option<LimitError>,
}

impl PathError {
    pub fn new(message: impl Into<String>) -> PathError {
        PathError { path: Path::new(), message: message.into(), limit: None }
    }

    pub fn at(path: Path, message: impl Into<String>) -> PathError {
        PathError { path, ..PathError::new(message) }
    }

    /// The same error, as seen from the container that `step` starts at.
    pub fn inside(mut self, step: Step) -> PathError {
        self.path.0.insert(0, step);
        self
    }
}

impl From<LimitError> for PathError {
    fn from(limit: LimitError) -> PathError {
        PathError { limit: Some(limit), ..PathError::new(limit.to_string()) }
    }
}

impl From<NumberError> for PathError {
    fn from(error: NumberError) -> PathError {
        match error {
            NumberError::Limit(limit) => limit.into(),
            other => PathError::new(other.to_string()),
        }
    }
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_STEPS_SHOWN: usize = 20;
        if !self.path.is_empty() {
            f.write_str("at ")?;
            self.path.0.iter().take(MAX_STEPS_SHOWN).try_for_each(|step| step.fmt(f))?;
            f.write_str(if self.path.0.len() > MAX_STEPS_SHOWN { "...: " } else { ": " })?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for PathError {}

impl Value {
    /// Where a step leads among the [elements](Self::elements). Attribute and key steps stand in for each other.
    pub fn position_of(&self, step: &Step) -> Option<usize> {
        match step {
            Step::Attribute(key) | Step::Key(key) => find_key(self.keys(), key),
            Step::Index(index) => usize::try_from(*index).ok().filter(|at| *at < self.len() && self.ty().is_sequence()),
        }
    }

    /// The element that a step leads to, without the container's marks.
    pub fn child(&self, step: &Step) -> Option<&Value> {
        self.element(self.position_of(step)?)
    }

    /// The part at a path, with the marks of the containers around it. Any part of an unknown is unknown.
    /// `None` if there is no such part, as inside a null.
    pub fn at(&self, path: &Path) -> Option<Value> {
        path.steps().iter().try_fold(self.clone(), |value, step| {
            let part = if value.is_known() { value.child(step)?.clone() } else { value.unknown_part(step)? };
            Some(part.with_marks(value.marks()))
        })
    }

    fn unknown_part(&self, step: &Step) -> Option<Value> {
        let ty = self.ty();
        let part = match step {
            _ if ty.is_dynamic() => ty,
            Step::Attribute(key) | Step::Key(key) if ty.is_mapping() => ty.element_type().or(ty.attribute(key))?,
            Step::Index(index) if ty.is_sequence() => ty.child(usize::try_from(*index).ok()?)?,
            _ => return None,
        };
        Some(Value::unknown(part.clone()))
    }
}
