//! What a reference in a stack names, and whether that exists and may be used where it is written.

use std::sync::Arc;

use stackwire_hcl::diagnostic::did_you_mean;
use stackwire_hcl::syntax::{Expr, Traversal};

use super::Stack;
use crate::references::{self, Parsed, invalid, names, undeclared};

/// The thing that a traversal starts with. It borrows its names from the traversal.
///
/// Each names a whole block: an instance key is one of the steps that remain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    Variable(&'a Arc<str>),
    Local(&'a Arc<str>),
    Component(&'a Arc<str>),
    Stack(&'a Arc<str>),
    Provider {
        local_name: &'a Arc<str>,
        name: &'a Arc<str>,
    },
    EachKey,
    EachValue,
    /// `terraform.applying`.
    Applying,
}

impl<'a> Reference<'a> {
    /// The reference, and how many of the traversal's steps it takes up. Only an error allocates.
    pub fn parse(traversal: &'a Traversal) -> Parsed<Self> {
        let named = |kind: fn(&'a Arc<str>) -> Self| names(traversal, "NAME").map(|[name]| (kind(name), 1));
        match &*traversal.root {
            "var" => named(Self::Variable),
            "local" => named(Self::Local),
            "component" => named(Self::Component),
            "stack" => named(Self::Stack),
            "provider" => {
                names(traversal, "TYPE.NAME").map(|[local_name, name]| (Self::Provider { local_name, name }, 2))
            }
            "each" => references::member(traversal, &[("key", Self::EachKey), ("value", Self::EachValue)]),
            "terraform" => references::member(traversal, &[("applying", Self::Applying)]),
            root => {
                let known = "`var`, `local`, `component`, `stack`, `provider`, `each` or `terraform`";
                Err(invalid(traversal, format!("In a stack, a reference starts with {known}, not with `{root}`.")))
            }
        }
    }
}

/// What is in scope where an expression is written, beyond the stack's declarations.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceContext {
    pub each: bool,
}

impl ReferenceContext {
    /// Inside a block with this `for_each`, but outside that argument.
    pub fn within(for_each: Option<&Expr>) -> Self {
        Self { each: for_each.is_some() }
    }
}

impl Stack {
    /// Parses a reference, and checks that its target is declared and can be used at `ref_context`.
    pub fn check_reference<'a>(
        &self,
        traversal: &'a Traversal,
        ref_context: ReferenceContext,
    ) -> Parsed<Reference<'a>> {
        let (reference, steps) = Reference::parse(traversal)?;
        match reference {
            Reference::Variable(name) => references::declared(traversal, "variable", name, &self.variables)?,
            Reference::Local(name) => references::declared(traversal, "local value", name, &self.locals)?,
            Reference::Component(name) => references::declared(traversal, "component", name, &self.components)?,
            Reference::Stack(name) => references::declared(traversal, "embedded stack", name, &self.calls)?,
            Reference::Provider { local_name, name } => {
                if !self.providers.contains_key(&(local_name.clone(), name.clone())) {
                    let wanted = format!("{local_name}.{name}");
                    let hint =
                        did_you_mean(&wanted, self.providers.keys().map(|(kind, name)| format!("{kind}.{name}")));
                    return Err(undeclared("provider configuration", &wanted, &hint).at(&traversal.span));
                }
            }
            Reference::EachKey | Reference::EachValue if !ref_context.each => {
                return Err(references::no_each(traversal));
            }
            Reference::EachKey | Reference::EachValue | Reference::Applying => {}
        }
        Ok((reference, steps))
    }
}
