//! What the caller provides to an expression: the values of names, and further functions.

use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::functions::{CallError, Environment};
use crate::syntax::Traversal;
use crate::value::Value;

pub trait Scope {
    /// The value that the head of a reference names, and how many steps after the root belong to that head: 1 for
    /// `var.name`. The evaluator applies the other steps.
    ///
    /// An error here is a fault of the configuration, so `try`, `can` and an unchosen branch do not hide it. Only
    /// references that are evaluated come here; [`Expr::traversals`](crate::syntax::Expr::traversals) has all.
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic>;

    fn environment(&self) -> &Environment;

    /// Calls a function that is not built in, such as `provider::aws::arn_parse`. `None` if there is no such function.
    /// The arguments come as they are: unconverted, marked, null or unknown.
    fn call(&self, _name: &str, _arguments: Vec<Value>) -> Option<Result<Value, CallError>> {
        None
    }
}

/// A scope with the built-in functions, and no names.
pub struct EmptyScope<'a>(pub &'a Environment);

impl Scope for EmptyScope<'_> {
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let detail = format!("There is nothing named `{}` here.", traversal.root);
        Err(Diagnostic::error("Unknown variable", detail).at(&traversal.head_span(0)))
    }

    fn environment(&self) -> &Environment {
        self.0
    }
}

/// A scope that adds names to another, such as the iterator of a `dynamic` block. Later names hide earlier ones.
pub struct Bindings<'a> {
    pub parent: &'a dyn Scope,
    pub names: &'a [(Arc<str>, Value)],
}

impl Scope for Bindings<'_> {
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        match self.names.iter().rfind(|(name, _)| *name == traversal.root) {
            Some((_, value)) => Ok((value.clone(), 0)),
            None => self.parent.resolve(traversal),
        }
    }

    fn environment(&self) -> &Environment {
        self.parent.environment()
    }

    fn call(&self, name: &str, arguments: Vec<Value>) -> Option<Result<Value, CallError>> {
        self.parent.call(name, arguments)
    }
}
