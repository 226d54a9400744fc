//! Evaluates expressions and bodies, with the functions of providers.
//!
//! Evaluation is synchronous. The rare one that turns out to call a provider is done again on a blocking
//! thread, where it can wait for the answer.

use std::cell::Cell;
use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::eval::{self, Scope};
use stackwire_hcl::functions::{CallError, Environment};
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_hcl::value::Value;
use stackwire_providers::schema::ProviderFunction;
use stackwire_providers::{CompiledBody, ProviderDiagnostic};
use tokio::runtime::Handle;

use crate::run::{Failed, Outcome, Run};

pub(crate) trait Evaluable: Clone + Send + Sync + 'static {
    fn value_in(&self, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Value;
}

impl Evaluable for Expr {
    fn value_in(&self, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Value {
        eval::evaluate(self, scope, diagnostics)
    }
}

impl Evaluable for Arc<CompiledBody> {
    fn value_in(&self, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Value {
        self.evaluate(scope, diagnostics)
    }
}

/// The scope of an expression in a stack or a module, where every value that an expression refers to is ready.
pub(crate) trait Names: Clone + Send + Sync + 'static {
    fn run(&self) -> &Arc<Run>;

    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic>;

    /// What `required_providers` means by this name.
    fn provider_named(&self, local_name: &str) -> Option<ProviderAddr>;

    /// Whether values here may be incomplete, so that an error does not mean that the configuration is wrong.
    fn is_tolerant(&self) -> bool;

    /// Whether only something that is left out needs the value. An error then fails the expression, and is not reported.
    fn is_left_out(&self) -> bool;

    fn evaluate(&self, what: &impl Evaluable) -> impl Future<Output = Outcome<Value>> + Send {
        async move {
            let mut diagnostics = Diagnostics::new();
            let (mut value, calls_provider) = {
                let scope = EvaluationScope { names: self, runtime: None, calls_provider: Cell::new(false) };
                (what.value_in(&scope, &mut diagnostics), scope.calls_provider.get())
            };
            if calls_provider {
                (value, diagnostics) = Box::pin(evaluate_blocking(self.clone(), what.clone())).await;
            }
            if diagnostics.has_errors() && self.is_tolerant() {
                return Ok(Value::DYNAMIC);
            }
            let value = self.run().noted(value);
            match self.is_left_out() {
                true if diagnostics.has_errors() => Err(Failed),
                true => Ok(value),
                false => self.run().check(diagnostics).map(|()| value),
            }
        }
    }

    /// Reports an error, unless errors are tolerated here: then the value is unknown.
    fn recover(&self, result: Result<Value, Diagnostic>) -> Outcome<Value> {
        self.recover_with(result, Value::DYNAMIC)
    }

    fn recover_with<T>(&self, result: Result<T, Diagnostic>, unknown: T) -> Outcome<T> {
        result.or_else(|error| match self.is_left_out() {
            _ if self.is_tolerant() => Ok(unknown),
            true => Err(Failed),
            false => Err(self.run().fail(error)),
        })
    }
}

async fn evaluate_blocking(names: impl Names, what: impl Evaluable) -> (Value, Diagnostics) {
    let runtime = Handle::current();
    let evaluated = tokio::task::spawn_blocking(move || {
        let mut diagnostics = Diagnostics::new();
        let scope = EvaluationScope { names: &names, runtime: Some(runtime), calls_provider: Cell::new(false) };
        (what.value_in(&scope, &mut diagnostics), diagnostics)
    });
    let broken = |error: tokio::task::JoinError| Diagnostic::error("Evaluation was cut short", error.to_string());
    evaluated.await.unwrap_or_else(|error| (Value::DYNAMIC, broken(error).into()))
}

struct EvaluationScope<'a, N> {
    names: &'a N,
    /// Present on a thread that may block.
    runtime: Option<Handle>,
    calls_provider: Cell<bool>,
}

impl<N: Names> Scope for EvaluationScope<'_, N> {
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        self.names.resolve(traversal)
    }

    fn environment(&self) -> &Environment {
        &self.names.run().environment
    }

    fn call(&self, name: &str, arguments: Vec<Value>) -> Option<Result<Value, CallError>> {
        let (local_name, function) = name.strip_prefix("provider::")?.split_once("::")?;
        let provider = self.names.provider_named(local_name)?;
        let Some(runtime) = self.runtime.clone() else {
            self.calls_provider.set(true);
            return Some(Ok(Value::DYNAMIC));
        };
        let pool = self.names.run().providers.clone();
        let schema = match runtime.block_on(pool.schema(&provider)) {
            Ok(schema) => schema,
            Err(error) => return Some(Err(CallError::new(format!("{}: {}", error.summary, error.detail)))),
        };
        let Some(signature) = schema.functions.get(function) else {
            let hint = did_you_mean(function, schema.functions.keys());
            return Some(Err(CallError::new(format!("`{}` has no function `{function}`.{hint}", provider.short()))));
        };
        let function = function.to_owned();
        let ask = move |arguments: &[Value]| {
            runtime.block_on(async {
                let process = pool.unconfigured(&provider).await.map_err(ProviderDiagnostic::from)?;
                process.provider.call_function(&function, arguments).await
            })
        };
        Some(ProviderFunction::new(name, signature, ask).call(arguments, self.environment()))
    }
}
