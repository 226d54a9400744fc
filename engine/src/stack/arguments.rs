//! Evaluates what a block passes on: `inputs` and `providers`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_addrs::{ProviderAddr, ProviderConfigAddr};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, provider_config_type};
use stackwire_lang::diagnostic::{Diagnostic, did_you_mean};
use stackwire_lang::source::Span;
use stackwire_lang::syntax::Expr;
use stackwire_lang::value::{Marks, Value};

use super::scope::StackScope;
use crate::Values;
use crate::module::Providers;
use crate::providers::Configuration;
use crate::run::Outcome;
use crate::values::{Names, assign, split_inputs, unknown_for};

type Variables = BTreeMap<Arc<str>, Arc<Variable>>;

/// In a stack, null stands for the default, if there is one.
fn assign_in_stack(variable: &Variable, given: Option<Value>) -> Result<Value, Diagnostic> {
    assign(variable, given.filter(|given| !given.is_null() || variable.default.is_none()))
}

pub(super) fn warn_undeclared(name: &str, variables: &Variables) -> Diagnostic {
    let detail =
        format!("No variable `{name}` is declared, so its value is ignored.{}", did_you_mean(name, variables.keys()));
    Diagnostic::warning("Value for undeclared variable", detail)
}

impl StackScope {
    pub async fn component_inputs(&self, component: &Component) -> Outcome<Values> {
        let variables = &component.module.tree.root().module.variables;
        let mut inputs = self.inputs(component.inputs.as_ref(), &component.span, variables, None).await?;
        // As in Terraform, an input that is wholly unknown is not sensitive until it has a value to hide.
        for input in inputs.values_mut().filter(|input| !input.is_known()) {
            *input = input.clone().without_marks(Marks::SENSITIVE);
        }
        Ok(inputs)
    }

    /// `leaks_at` is where to report an ephemeral value that reaches a lasting variable, if not at the expression.
    pub async fn inputs(
        &self,
        inputs: Option<&Expr>,
        block: &Span,
        variables: &Variables,
        leaks_at: Option<&Span>,
    ) -> Outcome<Values> {
        let (value, place) = match inputs {
            Some(expr) => (self.evaluate(expr).await?, expr.span()),
            None => (Value::empty_object(), block),
        };
        for name in value.keys().iter().filter(|name| !variables.contains_key(*name) && value.marks().is_empty()) {
            self.run().report(warn_undeclared(name, variables).at(place));
        }
        let given = self.recover_with(split_inputs(value).map(Some).map_err(|error| error.at(place)), None)?;
        let value_of = |(name, variable): (&Arc<str>, &Arc<Variable>)| {
            let Some(given) = given.as_ref().map(|given| given(name)) else {
                return Ok((name.clone(), unknown_for(variable)));
            };
            let leaks = !variable.ephemeral && given.as_ref().is_some_and(|given| given.deep_marks().is_ephemeral());
            let place = leaks_at.filter(|_| leaks).unwrap_or(place);
            let value = assign_in_stack(variable, given);
            Ok((name.clone(), self.recover_with(value.map_err(|error| error.at(place)), unknown_for(variable))?))
        };
        variables.iter().map(value_of).collect::<Vec<_>>().into_iter().collect()
    }

    /// The configurations that the module uses, and those that objects in its state still do.
    pub async fn providers(
        &self,
        module: &ComponentModule,
        stored: &BTreeSet<&ProviderConfigAddr>,
    ) -> Outcome<Providers> {
        let mut providers = Providers::new();
        let slots: BTreeSet<_> = module.tree.slots.iter().chain(stored.iter().copied()).cloned().collect();
        for slot in &slots {
            if let Some(expr) = module.provider_for(slot) {
                providers.insert(slot.clone(), self.provider(expr, &slot.provider).await?);
            }
        }
        Ok(providers)
    }

    pub async fn provider(&self, expr: &Expr, provider: &ProviderAddr) -> Outcome<Arc<Configuration>> {
        let value = self.evaluate(expr).await?.unmark_deep().0;
        let unknown = Configuration::new(provider.clone(), None);
        let fits = value.ty().is_dynamic() || *value.ty() == provider_config_type(provider);
        if fits && !value.is_wholly_known() {
            return Ok(unknown);
        }
        let found = self.frame.tour.configuration(&value).ok().filter(|_| fits).ok_or_else(|| {
            let detail = format!(
                "This must be one configuration of the provider `{}`, such as `provider.{}.NAME`.",
                provider.short(),
                provider.type_name()
            );
            Diagnostic::error("Invalid provider configuration", detail).at(expr.span())
        });
        self.recover_with(found, unknown)
    }
}
