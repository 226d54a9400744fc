//! The local values of a module, as far as they are known before anything runs. `required_providers` can use them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::{Scope, evaluate};
use stackwire_hcl::functions::{Environment, FilePolicy, Files};
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_hcl::value::Value;

use crate::Local;
use crate::module::Reference;
use crate::references::invalid;

/// Each one that is open takes room on the stack.
const LONGEST_CHAIN: usize = 16;

pub(super) struct ConstantLocals {
    locals: BTreeMap<Arc<str>, Arc<Local>>,
    /// One that is being evaluated has no value yet.
    values: RefCell<HashMap<Arc<str>, Option<Value>>>,
    environment: Environment,
}

impl ConstantLocals {
    pub fn new(locals: &BTreeMap<Arc<str>, Arc<Local>>) -> Self {
        let environment =
            Environment { files: Files::default().with_policy(Arc::new(NoFiles)), ..Environment::default() };
        Self { locals: locals.clone(), values: RefCell::default(), environment }
    }

    /// A constant that stands for `expr`, unless that has an error.
    pub fn fill_in(&self, expr: &Expr, diagnostics: &mut Diagnostics) -> Option<Expr> {
        if expr.traversals().is_empty() {
            return Some(expr.clone());
        }
        let value = diagnostics.report(self.evaluate(expr))?;
        Some(Expr::literal(value, expr.span().clone()))
    }

    fn evaluate(&self, expr: &Expr) -> Result<Value, Diagnostic> {
        let mut found = Diagnostics::new();
        let value = evaluate(expr, self, &mut found);
        match found.into_iter().find(Diagnostic::is_error) {
            Some(error) => Err(error),
            None if value.is_wholly_known() && value.deep_marks().is_empty() => Ok(value),
            None => {
                let detail =
                    "A provider requirement needs it, so it must be known from the start, and not be sensitive.";
                Err(Diagnostic::error("Value is not constant", detail).at(expr.span()))
            }
        }
    }
}

impl Scope for ConstantLocals {
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let declared = match Reference::parse(traversal)? {
            (Reference::Local(name), _) => self.locals.get(name),
            _ => None,
        };
        let detail = "A provider requirement can use only this module's local values, and only constant ones.";
        let Local { name, expr, .. } = &**declared.ok_or_else(|| invalid(traversal, detail))?;
        let open = self.values.borrow().values().filter(|value| value.is_none()).count();
        match self.values.borrow().get(name) {
            Some(Some(value)) => return Ok((value.clone(), 1)),
            None if open < LONGEST_CHAIN => {}
            _ => {
                let detail = format!("Local values lead back to this one, or form a chain of over {LONGEST_CHAIN}.");
                return Err(invalid(traversal, detail));
            }
        }
        self.values.borrow_mut().insert(name.clone(), None);
        let value = self.evaluate(expr);
        // After an error it is unknown, so that the error is found only once.
        self.values.borrow_mut().insert(name.clone(), Some(value.clone().unwrap_or(Value::DYNAMIC)));
        Ok((value?, 1))
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }
}

/// Nothing has said yet which files the configuration may read.
#[derive(Debug)]
struct NoFiles;

impl FilePolicy for NoFiles {
    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        Err(format!("a provider requirement cannot depend on `{path}`"))
    }

    fn list(&self, folder: &str) -> Result<io::Result<Vec<String>>, String> {
        self.locate(folder).map(|_| Ok(Vec::new()))
    }
}
