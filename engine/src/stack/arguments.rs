//! Evaluates what a block passes on: `inputs` and `providers`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_addrs::{InstanceKey, ProviderAddr, ProviderConfigAddr};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, Provider, Reference, provider_config_type};
use stackwire_hcl::diagnostic::{Diagnostic, Hints};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{AddressStep, Expr};
use stackwire_hcl::value::{Marks, Value};
use stackwire_providers::CompiledBody;

use super::graph::{Node, Reason};
use super::scope::StackScope;
use crate::Values;
use crate::graph::Flags;
use crate::module::Providers;
use crate::providers::{Configuration, Settings};
use crate::run::Outcome;
use crate::values::{Each, Names, assign, split_inputs, unknown_for};

type Variables = BTreeMap<Arc<str>, Arc<Variable>>;

/// In a stack, null stands for the default, if there is one.
fn assign_in_stack(variable: &Variable, given: Option<Value>) -> Result<Value, Diagnostic> {
    assign(variable, given.filter(|given| !given.is_null() || variable.default.is_none()))
}

pub(super) fn warn_undeclared(name: &str, variables: &Variables, hints: &mut Hints) -> Diagnostic {
    let detail =
        format!("No variable `{name}` is declared, so its value is ignored.{}", hints.next(name, variables.keys()));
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

    /// An ephemeral value for a non-ephemeral variable is reported at `leaks_at`, or else at the expression.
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
        let mut hints = Hints::default();
        for name in value.keys().iter().filter(|name| !variables.contains_key(*name) && value.marks().is_empty()) {
            self.run().report(warn_undeclared(name, variables, &mut hints).at(place));
        }
        let given = self.recover_with(split_inputs(value).map(Some).map_err(|error| error.at(place)), None)?;
        let value_of = |(name, variable): (&Arc<str>, &Arc<Variable>)| {
            let Some(given) = given.as_ref().map(|given| given(name)) else {
                return Ok((name.clone(), unknown_for(variable)));
            };
            let leaks = !variable.ephemeral && given.as_ref().is_some_and(|given| given.deep_marks().is_ephemeral());
            let place = if leaks { leaks_at.unwrap_or(place) } else { place };
            let assign = || assign_in_stack(variable, given.clone());
            let value = given.as_ref().map_or_else(assign, |it| self.run().environment.memo.once(variable, it, assign));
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
            return Ok(Box::pin(self.configuration_by_key(expr, provider)).await.unwrap_or(unknown));
        }
        let found = if fits { self.frame.stack_walk.configuration(&value).ok() } else { None };
        let found = found.ok_or_else(|| {
            let detail = format!(
                "This must be one configuration of the provider `{}`, such as `provider.{}.NAME`.",
                provider.short(),
                provider.type_name()
            );
            Diagnostic::error("Invalid provider configuration", detail).at(expr.span())
        });
        self.recover_with(found, unknown)
    }

    /// The configuration of one instance of a `provider` block. `flags` are those of what the block reads.
    pub async fn configuration(
        &self,
        block: &Provider,
        body: &Arc<CompiledBody>,
        flags: Flags,
    ) -> Outcome<Arc<Configuration>> {
        let value = self.evaluate(body).await?.unmark_deep().0;
        if flags.intersects(Flags::INVALID) {
            return Ok(Configuration::failed(block.provider.clone()));
        }
        let settings = if value.is_known() {
            Some(Settings { value, body: body.clone(), span: block.span.clone() })
        } else {
            None
        };
        Ok(Configuration::new(block.provider.clone(), settings))
    }

    /// In a destroy or a removed stack, configures `provider.NAME.LABEL[KEY]` although its `for_each` is unknown.
    async fn configuration_by_key(&self, expr: &Expr, provider: &ProviderAddr) -> Option<Arc<Configuration>> {
        if !self.frame.is_certainly_removed() {
            return None;
        }
        let address = expr.as_address()?;
        let [
            AddressStep::Attribute { name: local_name, .. },
            AddressStep::Attribute { name, .. },
            AddressStep::Index { key, .. },
        ] = &address.steps[..]
        else {
            return None;
        };
        let node = self.frame.graph.find(Reference::Provider { local_name, name })?;
        let Node::Provider(block, Some(body)) = &self.frame.graph.graph[node] else { return None };
        if &*address.root != "provider" || block.provider != *provider || self.frame.value(node).is_known() {
            return None;
        }
        let key = InstanceKey::Str(self.evaluate(key).await.ok()?.as_shared_str()?.clone());
        let scope = self.frame.scope(Flags::KEYS_FROM_STATE);
        let each = scope.each_by_key(Some(block.for_each.as_ref()?)).await(&key);
        scope.with_each(each).configuration(block, body, self.frame.upstream(node, Reason::Block).flags).await.ok()
    }

    /// Gives `each` for an instance that is known only by its key. In a set, that is its value too.
    pub async fn each_by_key(&self, for_each: Option<&Expr>) -> impl Fn(&InstanceKey) -> Each + use<> {
        let mut is_set = false;
        if let Some(expr) = for_each
            && self.frame.is_certainly_removed()
        {
            is_set = self.evaluate(expr).await.is_ok_and(|collection| collection.ty().is_set());
        }
        move |key| match key {
            InstanceKey::Str(name) if is_set => Each { key: key.clone(), value: Value::string(name.clone()) },
            _ => Each::of(key),
        }
    }
}
