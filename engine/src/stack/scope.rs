//! What the names in a stack's expressions stand for.

use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_config::stack::Reference;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::syntax::Traversal;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

use super::frame::Frame;
use crate::run::Run;
use crate::values::{Each, Names};

/// The scope of an expression in one instance of a stack.
#[derive(Clone)]
pub(super) struct StackScope {
    pub frame: Arc<Frame>,
    pub each: Each,
    /// In a variable's validation, its name and value: nothing else is in scope there.
    pub validated: Option<(Arc<str>, Value)>,
    pub tolerant: bool,
    pub is_left_out: bool,
}

impl StackScope {
    pub fn with_each(&self, each: Each) -> Self {
        StackScope { each, ..self.clone() }
    }
}

impl Names for StackScope {
    fn run(&self) -> &Arc<Run> {
        &self.frame.stack_walk.run
    }

    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let (reference, steps) = Reference::parse(traversal)?;
        let value = match (reference, &self.validated) {
            (Reference::Variable(name), Some((validated, value))) if name == validated => value.clone(),
            (_, Some((name, _))) => {
                let detail =
                    format!("In a stack, a variable's validation can refer only to the variable itself, `var.{name}`.");
                return Err(Diagnostic::error("Invalid reference", detail).at(&traversal.span));
            }
            (Reference::EachKey, _) => self.each.key_value(Type::String),
            (Reference::EachValue, _) => self.each.value.clone(),
            (Reference::Applying, _) => Value::bool(self.run().applying).with_marks(Marks::EPHEMERAL),
            _ => self.frame.graph.find(reference).map_or(Value::DYNAMIC, |node| self.frame.value(node)),
        };
        Ok((value, steps))
    }

    fn provider_named(&self, local_name: &str) -> Option<ProviderAddr> {
        self.frame.graph.stack.required_providers.get(local_name).map(|requirement| requirement.provider.clone())
    }

    fn is_left_out(&self) -> bool {
        self.is_left_out
    }

    fn is_tolerant(&self) -> bool {
        self.tolerant
    }
}
