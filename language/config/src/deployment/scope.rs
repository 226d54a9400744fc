//! What names mean in a deployment file.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::eval::{Scope, evaluate};
use stackwire_hcl::functions::Environment;
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_hcl::value::Value;

use super::{DeploymentEnv, Deployments, Named};

const ROOTS: [&str; 4] = ["local", "identity_token", "store", "upstream_input"];

/// The kind of block that an expression is in.
#[derive(Clone, Copy)]
pub(super) enum BlockContext<'a> {
    Plain,
    /// A `check`, with the value of `context`.
    Check(&'a Value),
    /// A `publish_output`, with the outputs of each deployment that has any.
    Output(&'a Named<Value>),
}

/// Evaluates expressions. A local value is evaluated at its first use, so that secrets are read only when needed.
pub(super) struct Evaluation<'a> {
    pub(super) files: &'a Deployments,
    pub(super) around: Option<&'a DeploymentEnv<'a>>,
    pub(super) place: BlockContext<'a>,
    locals: Named<Value>,
    environment: Environment,
}

impl<'a> Evaluation<'a> {
    pub(super) fn new(files: &'a Deployments, around: Option<&'a DeploymentEnv<'a>>, place: BlockContext<'a>) -> Self {
        let environment =
            Environment { files: files.readable.clone(), stop: files.stop.clone(), ..Environment::default() };
        Self { files, around, place, locals: BTreeMap::new(), environment }
    }

    pub(super) fn evaluate(&mut self, expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
        let place = std::mem::replace(&mut self.place, BlockContext::Plain);
        let all = &self.files.locals;
        let is_done = |name: &str| self.locals.contains_key(name) || all.constant(name).is_some();
        for (name, local) in all.needed_by(expr, is_done, diagnostics) {
            let errors = diagnostics.error_count();
            let value = self.evaluate_alone(local, diagnostics);
            if diagnostics.error_count() == errors {
                all.keep_if_constant(name, local, &value);
            }
            self.locals.insert(name.clone(), value);
        }
        self.place = place;
        self.evaluate_alone(expr, diagnostics)
    }

    fn evaluate_alone(&self, expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
        if self.around.is_none() {
            // References are checked separately, because evaluation skips the body of a `for` over an empty collection.
            let errors = diagnostics.error_count();
            diagnostics.extend(expr.traversals().into_iter().filter_map(|traversal| self.resolve(traversal).err()));
            if diagnostics.error_count() > errors {
                return Value::DYNAMIC;
            }
        }
        let mut mistakes = Diagnostics::new();
        let value = evaluate(expr, self, &mut mistakes);
        // Reworded only now: `try` and `can` catch a missing attribute, but not an error from `resolve`.
        diagnostics.extend(mistakes.into_iter().map(|mistake| self.as_unpublished(expr, &mistake).unwrap_or(mistake)));
        value
    }

    fn upstream(&self, traversal: &Traversal) -> Result<Value, Diagnostic> {
        let (_, stack) = declared(&self.files.upstreams, traversal)?;
        let Some(around) = self.around else { return Ok(Value::DYNAMIC) };
        around.upstream.get(stack).cloned().ok_or_else(|| {
            let detail = format!(
                "No stack named `{stack}` has published outputs in this store. Give it a `publish_output` block, and \
                 apply it with the same store."
            );
            Diagnostic::error("Upstream outputs not available", detail).at(&traversal.head_span(1))
        })
    }

    /// A plainer error, if the mistake is in a reference to a value that its stack does not publish.
    fn as_unpublished(&self, expr: &Expr, mistake: &Diagnostic) -> Option<Diagnostic> {
        let place = mistake.subject.as_ref()?.range();
        let traversal = expr.traversals().into_iter().find(|traversal| {
            let whole = traversal.span.range();
            &*traversal.root == "upstream_input" && whole.start <= place.start && place.end <= whole.end
        })?;
        let (_, stack) = declared(&self.files.upstreams, traversal).ok()?;
        let (published, name) = (self.around?.upstream.get(stack)?, traversal.attribute(1)?);
        (published.is_known() && !published.keys().contains(name)).then(|| {
            let detail = format!(
                "Stack `{stack}` does not publish `{name}`. `stackwire output --published` there lists its values."
            );
            Diagnostic::error("Upstream output not available", detail).at(&traversal.span)
        })
    }
}

impl Scope for Evaluation<'_> {
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let value = match (&*traversal.root, self.place) {
            ("local", _) => {
                let (name, _) = declared(&self.files.locals.exprs, traversal)?;
                // A local value is missing at this point only if it is part of a cycle.
                self.locals.get(name).cloned().or_else(|| self.files.locals.constant(name)).unwrap_or(Value::DYNAMIC)
            }
            ("upstream_input", _) => self.upstream(traversal)?,
            ("identity_token", _) => return self.identity_token(traversal),
            ("store", _) => return self.store(traversal),
            ("context", BlockContext::Check(context)) => return Ok((context.clone(), 0)),
            ("deployment", BlockContext::Check(_)) => {
                deployment_identity(declared(&self.files.deployments, traversal)?.0)
            }
            ("deployment", BlockContext::Output(outputs)) => {
                outputs.get(declared(&self.files.deployments, traversal)?.0).cloned().unwrap_or(Value::DYNAMIC)
            }
            (root, _) => {
                let hint = match root {
                    "context" => " Only a `check` block can read `context`.".to_owned(),
                    "deployment" => " Only `publish_output` and `check` blocks can read a deployment.".to_owned(),
                    "var" => " A deployment file sets the stack's variables, and cannot read them.".to_owned(),
                    _ => did_you_mean(root, ROOTS),
                };
                return Err(invalid(format!("There is nothing named `{root}` here.{hint}"), traversal));
            }
        };
        Ok((value, 1))
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }
}

/// What a check sees of a deployment.
pub(super) fn deployment_identity(name: &str) -> Value {
    Value::object([("deployment_name", Value::string(name))])
}

pub(super) fn invalid(detail: impl Into<String>, traversal: &Traversal) -> Diagnostic {
    Diagnostic::error("Invalid reference", detail).at(&traversal.span)
}

/// The block that a reference of the form `KIND.NAME` names.
pub(super) fn declared<'a, T>(
    blocks: &'a Named<T>,
    traversal: &Traversal,
) -> Result<(&'a Arc<str>, &'a T), Diagnostic> {
    let kind = &traversal.root;
    let name = traversal.attribute(0).ok_or_else(|| invalid(format!("Write `{kind}.NAME`."), traversal))?;
    blocks.get_key_value(name).ok_or_else(|| {
        invalid(format!("No deployment file declares `{kind}.{name}`.{}", did_you_mean(name, blocks.keys())), traversal)
    })
}
