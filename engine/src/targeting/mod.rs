//! Runs that work on a part of a stack.
//!
//! What is left out is not shown to a provider, and gives its stored values to whatever reads it. If it has none to
//! give, its readers are left out too. An expression that only left-out things need is evaluated without any report.
//!
//! Invariant: a left-out object is not changed, and nothing that it needs is deleted.

mod choices;

use std::collections::HashSet;
use std::sync::Arc;

use stackwire_addrs::{ComponentInstanceAddr, Pattern};
use stackwire_hcl::diagnostic::Diagnostic;

pub(crate) use self::choices::{Choices, undeclared};
use crate::graph::Flags;

/// The part of a stack, a component or a module that is worked on. Its patterns begin inside that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Targeting {
    /// Absent if everything is a target.
    pub targets: Option<Vec<Pattern>>,
    /// They win over targets, and over what those bring.
    pub excludes: Vec<Pattern>,
}

impl Targeting {
    pub(crate) const NOTHING: Targeting = Targeting { targets: Some(Vec::new()), excludes: Vec::new() };

    pub fn is_everything(&self) -> bool {
        self.targets.is_none() && self.excludes.is_empty()
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.targets.as_ref().is_some_and(Vec::is_empty)
    }

    pub(crate) fn excludes(&self, thing: &Pattern) -> bool {
        self.excludes.iter().any(|it| it.covers(thing))
    }

    /// The part of `thing` that the patterns name themselves. A wildcard key is a target if any key is.
    pub(crate) fn inside(&self, thing: &Pattern) -> Targeting {
        let Some(targets) = &self.targets else { return self.inside_target(thing) };
        let rests: Vec<_> = targets.iter().filter(|it| it.meets(thing)).map(|it| it.after(thing.len())).collect();
        match self.inside_target(thing) {
            whole if whole.is_nothing() || rests.iter().any(Pattern::is_empty) => whole,
            whole => Targeting { targets: Some(rests), ..whole },
        }
    }

    /// The same for something that is needed as a whole.
    pub(crate) fn inside_target(&self, thing: &Pattern) -> Targeting {
        if self.excludes(thing) {
            return Targeting::NOTHING;
        }
        let begins_with_it = |it: &&Pattern| it.0.iter().zip(&thing.0).all(|(own, other)| own.covers(other));
        let excludes = self.excludes.iter().filter(begins_with_it).map(|it| it.after(thing.len())).collect();
        Targeting { targets: None, excludes }
    }

    /// Whether an output that follows things with these flags is left as it is stored.
    pub(crate) fn keeps_output(&self, flags: Flags) -> bool {
        !flags.intersects(Flags::PLANNED) && (self.targets.is_some() || flags.intersects(Flags::LEFT_OUT))
    }
}

/// Says that a left-out component instance depends on another.
#[derive(Clone)]
pub(crate) struct Need {
    pub user: ComponentInstanceAddr,
    /// The user is excluded, so every object of the other instance stays. Otherwise those in its outputs do.
    pub is_total: bool,
    /// The strings that left-out instances have been given. An earlier run may have taken them out of the outputs.
    pub given: Arc<HashSet<Arc<str>>>,
}

/// Each sentence names a delete or a replacement that the request covers, and that is not made.
pub(crate) fn withheld(sentences: impl IntoIterator<Item = String>) -> Diagnostic {
    let list: String = sentences.into_iter().map(|it| format!("\n  - {it}")).collect();
    let detail = format!("A run that leaves nothing out makes these changes.{list}");
    Diagnostic::warning("Some objects stay because left-out ones need them", detail)
}

pub(crate) fn still_needed(user: &str, deleted: &str) -> Diagnostic {
    let detail = format!(
        "{user} cannot be changed without something that is left out, so it stays as it is. It may still need \
         {deleted}, of which the plan deletes an object. Exclude {user} as well, or leave less out."
    );
    Diagnostic::error("A left-out object needs one that is deleted", detail)
}
