//! Collects the problems that a check finds, and keeps secrets out of them.
//!
//! Invariant: a problem shows a value, or a key inside an attribute, only if neither the schema nor the caller hides
//! it.

use stackwire_hcl::value::{Kind, Path, PathError, Step, Value};

use crate::schema::Block;

pub(super) struct Report<'a> {
    root: &'a Block,
    hidden: &'a [Path],
    path: Path,
    problems: Vec<PathError>,
}

impl<'a> Report<'a> {
    pub fn new(root: &'a Block, hidden: &'a [Path]) -> Self {
        Self { root, hidden, path: Path::new(), problems: Vec::new() }
    }

    pub fn finish(self) -> Vec<PathError> {
        self.problems
    }

    /// Runs `check` on the part that `step` leads to.
    pub fn inside(&mut self, step: Step, check: impl FnOnce(&mut Self)) {
        self.path.push(step);
        check(self);
        self.path.pop();
    }

    /// Whether `check` finds no problem. Those that it finds are not kept.
    pub fn passes(&self, check: impl FnOnce(&mut Self)) -> bool {
        let mut trial = Self::new(self.root, &[]);
        check(&mut trial);
        trial.problems.is_empty()
    }

    pub fn add(&mut self, message: impl Into<String>) {
        let steps = self.path.steps();
        let shown = (0..steps.len()).find(|length| self.hides(&steps[..*length])).unwrap_or(steps.len());
        let path = steps[..shown].iter().cloned().collect();
        let message = if shown < steps.len() { "a sensitive part differs".to_owned() } else { message.into() };
        let problem = PathError::at(path, message);
        if self.problems.last() != Some(&problem) {
            self.problems.push(problem);
        }
    }

    /// Describes a value at the current path, hiding it if it is sensitive.
    pub fn describe(&self, value: &Value) -> String {
        let steps = self.path.steps();
        match value.kind() {
            Kind::Null => "null".to_owned(),
            Kind::Unknown => "an unknown value".to_owned(),
            _ if (0..=steps.len()).any(|length| self.hides(&steps[..length])) => "a sensitive value".to_owned(),
            _ if value.is_container() => format!("a value of type {}", value.ty().keyword()),
            _ => value.to_string(),
        }
    }

    fn hides(&self, steps: &[Step]) -> bool {
        self.hidden.iter().any(|hidden| hidden.steps() == steps)
            || self.root.attributes_along(steps).iter().any(|attribute| attribute.sensitive || attribute.write_only)
    }
}
