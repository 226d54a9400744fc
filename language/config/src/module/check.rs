//! Checks what one module's declarations say about each other, and about the modules that it calls.
//!
//! Bodies that only a provider's schema can read are left to whoever has the schema.

use stackwire_addrs::{self as addrs, ResourceMode};
use stackwire_hcl::diagnostic::{Diagnostics, did_you_mean};
use stackwire_hcl::syntax::{AddressStep, Body, Expr, Traversal, TraversalStep};

use super::{
    ActionEvent, ActionTrigger, Import, ImportedObject, Module, ModuleCall, PassedProvider, Provisioning, Reference,
    ReferenceContext, ReplaceTrigger, Resource,
};
use crate::decode::Report;
use crate::references::{invalid, undeclared};
use crate::{Condition, LocalProvider};

/// Returns the mistakes that only planning reports, and adds the others to `deferred_diagnostics`.
pub(super) fn check(module: &Module, deferred_diagnostics: &mut Diagnostics) -> Diagnostics {
    let mut checker = Checker { module, deferred_diagnostics, plan_findings: Diagnostics::new() };
    checker.values();
    module.resources.values().for_each(|resource| checker.resource(resource));
    module.calls.values().for_each(|call| checker.call(call));
    module.imports.iter().for_each(|import| checker.import(import));
    checker.exprs(module.actions.values().filter_map(|action| action.repetition.expr()), ReferenceContext::default());
    for check in module.checks.values() {
        checker
            .conditions(&check.asserts, ReferenceContext { check: Some(&check.name), ..ReferenceContext::default() });
    }
    for removed in &module.removed {
        checker.provisioning(
            &removed.provisioning,
            ReferenceContext { count: true, each: true, ..ReferenceContext::default() },
        );
    }
    checker.plan_findings
}

struct Checker<'a> {
    module: &'a Module,
    deferred_diagnostics: &'a mut Diagnostics,
    plan_findings: Diagnostics,
}

fn condition_exprs(conditions: &[Condition]) -> impl Iterator<Item = &Expr> {
    conditions.iter().flat_map(|it| [&it.condition, &it.error_message])
}

fn is_reference_to(traversal: &Traversal, resource: &addrs::Resource) -> bool {
    matches!(Reference::parse(traversal), Ok((Reference::Resource { mode, type_name, name }, _))
        if (mode, type_name, name) == (resource.mode, &resource.type_name, &resource.name))
}

impl Checker<'_> {
    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, ref_context: ReferenceContext) {
        let traversals = exprs.into_iter().flat_map(Expr::traversals);
        self.deferred_diagnostics
            .extend(traversals.filter_map(|traversal| self.module.check_reference(traversal, ref_context).err()));
    }

    fn conditions(&mut self, conditions: &[Condition], ref_context: ReferenceContext) {
        self.exprs(condition_exprs(conditions), ref_context);
    }

    fn depends_on(&mut self, traversals: &[Traversal], ref_context: ReferenceContext) {
        for traversal in traversals {
            let Some((reference, used)) =
                self.deferred_diagnostics.report(self.module.check_reference(traversal, ref_context))
            else {
                continue;
            };
            let is_whole = matches!(
                (reference, &traversal.steps[used..]),
                (_, [])
                    | (Reference::Resource { .. }, [TraversalStep::Index { .. }])
                    | (Reference::Call(_), [_] | [TraversalStep::Index { .. }, TraversalStep::Attribute { .. }])
            );
            if !is_whole {
                self.deferred_diagnostics
                    .push(invalid(traversal, "`depends_on` takes whole objects, not their attributes."));
            }
        }
    }

    fn values(&mut self) {
        let module = self.module;
        let ref_context = ReferenceContext::default();
        module.variables.values().for_each(|variable| self.conditions(&variable.validations, ref_context));
        self.exprs(module.locals.values().map(|local| &local.expr), ref_context);
        for output in module.outputs.values() {
            self.exprs([&output.value], ref_context);
            self.conditions(&output.preconditions, ref_context);
            self.depends_on(&output.depends_on, ref_context);
        }
    }

    fn resource(&mut self, resource: &Resource) {
        let ref_context = ReferenceContext::of(resource);
        self.exprs(resource.repetition.expr(), ReferenceContext::default());
        self.depends_on(&resource.depends_on, ref_context);
        self.conditions(&resource.preconditions, ref_context);
        self.conditions(&resource.postconditions, ref_context.with_self());
        let conditions = condition_exprs(&resource.preconditions).chain(condition_exprs(&resource.postconditions));
        for traversal in conditions.flat_map(Expr::traversals).filter(|it| is_reference_to(it, &resource.addr)) {
            let detail = "A resource cannot refer to itself by name. In a postcondition, write `self`.";
            self.deferred_diagnostics.push(invalid(traversal, detail));
        }
        resource.lifecycle.replace_triggered_by.iter().for_each(|trigger| self.replace_trigger(trigger, ref_context));
        resource.lifecycle.action_triggers.iter().for_each(|trigger| self.action_trigger(trigger, ref_context));
        self.provisioning(&resource.provisioning, ref_context);
    }

    fn replace_trigger(&mut self, trigger: &ReplaceTrigger, ref_context: ReferenceContext) {
        let indices = trigger.path.iter().filter_map(|step| match step {
            AddressStep::Index { key, .. } => Some(key),
            AddressStep::Attribute { .. } => None,
        });
        self.exprs(trigger.key.iter().chain(indices), ref_context);
        let addrs::Resource { type_name, name, .. } = &trigger.resource;
        match self.module.declared_resource(ResourceMode::Managed, type_name, name) {
            Err(error) => self.plan_findings.push(error.at(&trigger.span)),
            Ok(target) if target.repetition.expr().is_some() && trigger.key.is_none() && !trigger.path.is_empty() => {
                let detail =
                    format!("`{}` has several instances, so choose one before reading an attribute.", target.addr);
                self.plan_findings.error(&trigger.span, "Missing instance key", detail);
            }
            Ok(_) => {}
        }
    }

    fn action_trigger(&mut self, trigger: &ActionTrigger, ref_context: ReferenceContext) {
        for triggered in &trigger.actions {
            self.exprs(&triggered.key, ref_context);
            if !self.module.actions.contains_key(&triggered.action) {
                let name = triggered.action.to_string();
                let hint = did_you_mean(&name, self.module.actions.keys().map(ToString::to_string));
                self.deferred_diagnostics.push(undeclared("action", &name, &hint).at(&triggered.span));
            }
        }
        self.exprs(&trigger.condition, ref_context.with_self());
        let runs_before = trigger.events.contains(&ActionEvent::BeforeCreate);
        for traversal in trigger.condition.iter().flat_map(Expr::traversals) {
            let detail = match &*traversal.root {
                "self" => "A trigger's condition cannot use `self`.",
                "count" | "each" if runs_before => "The condition for `before_create` cannot use `count` or `each`.",
                _ => continue,
            };
            self.plan_findings.push(invalid(traversal, detail));
        }
    }

    fn provisioning(&mut self, provisioning: &Provisioning, ref_context: ReferenceContext) {
        if let Some(connection) = provisioning.connection.as_ref()
            && !provisioning.provisioners.is_empty()
        {
            self.provisioner_body(
                &connection.config,
                ref_context,
                provisioning.provisioners.iter().any(|it| it.on_destroy),
            );
        }
        for provisioner in &provisioning.provisioners {
            let bodies = [&provisioner.config].into_iter().chain(provisioner.connection.as_ref().map(|it| &it.config));
            bodies.for_each(|body| self.provisioner_body(body, ref_context, provisioner.on_destroy));
        }
    }

    fn provisioner_body(&mut self, body: &Body, ref_context: ReferenceContext, on_destroy: bool) {
        let attributes = body.content_as_written().attributes;
        for (expr, traversal) in attributes.iter().flat_map(|it| std::iter::repeat(&it.expr).zip(it.expr.traversals()))
        {
            use Reference::{Applying, CountIndex, EachKey, Path, SelfObject};
            match self.module.check_reference(traversal, ref_context.with_self()) {
                Err(error) => self.deferred_diagnostics.push(error),
                Ok((SelfObject | CountIndex | EachKey | Path(_) | Applying, _)) => {}
                Ok(_) if on_destroy => {
                    let detail = format!(
                        "`{}` may be gone by the time of a destroy. A provisioner that runs then, and its connection, \
                         can use only `self`, `count.index`, `each.key` and `path`.",
                        traversal.span.text()
                    );
                    self.deferred_diagnostics.error(expr.span(), "Invalid reference", detail);
                }
                Ok(_) => {}
            }
        }
    }

    fn import(&mut self, import: &Import) {
        let ref_context = ReferenceContext { each: import.for_each.is_some(), ..ReferenceContext::default() };
        let (ImportedObject::Id(object) | ImportedObject::Identity(object)) = &import.object;
        let keys = import.modules.iter().filter_map(|step| step.key.as_ref()).chain(&import.key);
        self.exprs(&import.for_each, ReferenceContext::default());
        self.exprs(keys.chain([object]), ref_context);
        let traversals = import.for_each.iter().chain([object]).flat_map(Expr::traversals);
        for traversal in traversals.filter(|it| import.modules.is_empty() && is_reference_to(it, &import.resource)) {
            self.deferred_diagnostics
                .push(invalid(traversal, "An import cannot refer to the resource that it imports to."));
        }
    }

    fn call(&mut self, call: &ModuleCall) {
        let ref_context = ReferenceContext::within(&call.repetition);
        self.exprs(call.repetition.expr(), ReferenceContext::default());
        self.exprs(call.arguments.values().map(|argument| &argument.expr), ref_context);
        self.depends_on(&call.depends_on, ref_context);
        if call.module.is_broken {
            return;
        }
        let name = &call.name;
        let variables = &call.module.variables;
        for argument in call.arguments.values().filter(|argument| !variables.contains_key(&argument.name)) {
            let hint = did_you_mean(&argument.name, variables.keys());
            let detail = format!("The module of `module.{name}` has no variable `{}`.{hint}", argument.name);
            self.deferred_diagnostics.error(&argument.name_span, "Unsupported argument", detail);
        }
        for variable in variables.values().filter(|it| it.default.is_none() && !call.arguments.contains_key(&it.name)) {
            let detail = format!("`module.{name}` must set `{}`, a variable that has no default.", variable.name);
            self.deferred_diagnostics.error(&call.span, "Missing required argument", detail);
        }
        call.providers.iter().for_each(|passed| self.passed_provider(call, passed));
        for requirement in call.module.required_providers.values() {
            for alias in &requirement.aliases {
                let wanted = LocalProvider { name: requirement.local_name.clone(), alias: alias.clone() };
                if !call.providers.iter().any(|passed| passed.in_child.local == wanted) {
                    let detail = format!("`module.{name}` needs an entry for `{wanted}` in its `providers` argument.");
                    self.deferred_diagnostics.error(&call.span, "Missing provider configuration", detail);
                }
            }
        }
    }

    fn passed_provider(&mut self, call: &ModuleCall, PassedProvider { in_child, in_parent }: &PassedProvider) {
        let span = in_child.span.as_ref().unwrap_or(&call.span);
        let inner = &in_child.local;
        let outer = &in_parent.local;
        let requirement = call.module.required_providers.get(&inner.name);
        if inner.alias.is_some() && !requirement.is_some_and(|it| it.aliases.contains(&inner.alias)) {
            let detail = format!("The called module does not list `{inner}` in its `configuration_aliases`.");
            self.deferred_diagnostics.error(span, "Undeclared provider configuration", detail);
        } else if requirement.is_none() {
            let detail = format!("The called module does not list `{inner}` in its `required_providers`.");
            self.deferred_diagnostics.warning(span, "Undeclared provider", detail);
        }
        if outer.alias.is_none() && !self.module.required_providers.contains_key(&outer.name) {
            let detail = format!("This module does not list `{outer}` in its `required_providers`.");
            self.deferred_diagnostics.warning(in_parent.span.as_ref().unwrap_or(span), "Undeclared provider", detail);
        }
        let given = in_parent.config.provider.short();
        let wanted = in_child.config.provider.short();
        if given != wanted {
            let detail = format!("Here `{outer}` is `{given}`, but in the called module `{inner}` is `{wanted}`.");
            self.deferred_diagnostics.error(span, "Wrong provider", detail);
        }
    }
}
