//! Which instances are to adopt an existing object, by `import` block or at the caller's request.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_addrs::{InstanceKey, ResourceInstance};
use stackwire_config::module::{self as config, ImportedObject};
use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::{DeferredReason, Import};
use stackwire_providers::ImportTarget;
use stackwire_providers::object::coerce;

use super::Planner;
use crate::graph::Flags;
use crate::module::ModuleScope;
use crate::ownership::{Owner, Role};
use crate::resource::ResourceContext;
use crate::run::Outcome;
use crate::values::{Each, Names, instance_key};
use crate::{Adoption, PlannedObject};

#[derive(Default)]
pub(super) struct Imports {
    exact: BTreeMap<ResourceInstance, PendingImport>,
    /// Addresses with wildcards, from imports whose targets are not known yet, each with the depth of its block.
    unknown_targets: Vec<(ResourceInstance, usize)>,
}

pub(super) struct PendingImport {
    name: Name,
    /// Absent for an adoption.
    place: Option<Span>,
    /// Of the module that has the block. Of two imports to one instance, the outer counts.
    depth: usize,
}

const UNKNOWN: PendingImport = PendingImport { name: Name::Unknown, place: None, depth: 0 };

enum Name {
    Id(Arc<str>),
    Identity(Value),
    Unknown,
}

impl Name {
    fn target(&self) -> Option<ImportTarget<'_>> {
        match self {
            Name::Id(id) => Some(ImportTarget::Id(id)),
            Name::Identity(identity) => Some(ImportTarget::Identity(identity)),
            Name::Unknown => None,
        }
    }
}

fn covers(pattern: &ResourceInstance, instance: &ResourceInstance) -> bool {
    pattern.resource == instance.resource
        && pattern.key.covers(&instance.key)
        && pattern.module.steps().len() == instance.module.steps().len()
        && pattern.module.contains(&instance.module)
}

impl Imports {
    pub fn adopting<'a>(adoptions: impl Iterator<Item = &'a Adoption>) -> Self {
        let pending_import = |adoption: &Adoption| {
            (adoption.instance.clone(), PendingImport { name: Name::Id(adoption.id.clone()), ..UNKNOWN })
        };
        Imports { exact: adoptions.map(pending_import).collect(), unknown_targets: Vec::new() }
    }

    pub fn take(&mut self, instance: &ResourceInstance) -> Option<PendingImport> {
        let exact = self.exact.remove(instance);
        let may_win = |depth: usize| exact.as_ref().is_none_or(|exact| depth < exact.depth);
        let is_open = self.unknown_targets.iter().any(|(target, depth)| may_win(*depth) && covers(target, instance));
        if is_open { Some(UNKNOWN) } else { exact }
    }

    /// The `import` blocks whose target instances are not known yet.
    fn take_covered_by(&mut self, placeholder: &ResourceInstance) -> Vec<PendingImport> {
        let is_covered = |instance: &_, it: &mut PendingImport| it.place.is_some() && covers(placeholder, instance);
        let mut covered: Vec<_> = self.exact.extract_if(.., is_covered).map(|(_, it)| it).collect();
        if self.unknown_targets.iter().any(|(target, _)| target.config() == placeholder.config()) {
            covered.push(UNKNOWN);
        }
        covered
    }
}

impl PendingImport {
    pub fn description(&self) -> Import {
        match &self.name {
            Name::Id(id) => Import::Id(id.clone()),
            Name::Identity(_) => Import::Identity,
            Name::Unknown => Import::Unknown,
        }
    }

    /// If the address already has an object, an `import` block is ignored, but an adoption is an error.
    pub fn check_may_be_ignored(&self, resource: &ResourceContext<'_>) -> Outcome {
        if matches!((&self.name, &self.place), (Name::Id(_), None)) {
            let detail = "The state already has an object at this address. If the other one is left over, delete it in \
                          the cloud and clear the pending operation.";
            return Err(resource.fail("Cannot adopt the object", detail));
        }
        Ok(())
    }
}

impl Planner {
    pub(super) async fn import(
        &self,
        pending_import: &PendingImport,
        resource: &ResourceContext<'_>,
    ) -> Outcome<(PlannedObject, Option<DeferredReason>)> {
        let place = pending_import.place.clone().map(Box::new);
        let Some(target) = pending_import.name.target() else {
            self.reserve_for_import(resource, pending_import);
            return Ok((resource.unplanned(), Some(DeferredReason::ResourceConfigUnknown)));
        };
        let (prior, deferred) = resource.import(target).await?;
        let owner = match &prior {
            Some(prior) => Owner::new(&self.walk, &resource.addr, prior, Role::Imports(place)),
            None => Owner::of_deferred_import(resource, Some(target), place),
        };
        self.state.lock().owners.push(owner);
        Ok((PlannedObject { prior, ..resource.unplanned() }, deferred))
    }

    /// Leaves to a later round the imports that a placeholder stands for.
    pub(super) fn postpone_imports(&self, placeholder: &ResourceContext<'_>) {
        let postponed = self.imports.lock().take_covered_by(&placeholder.addr.instance);
        postponed.iter().for_each(|pending_import| self.reserve_for_import(placeholder, pending_import));
    }

    /// Keeps this round from deleting an object that a later one is to import.
    fn reserve_for_import(&self, resource: &ResourceContext<'_>, PendingImport { name, place, .. }: &PendingImport) {
        // The built-in provider's objects exist only in the state, so deleting one loses nothing.
        if !resource.slot.provider.is_built_in() {
            let owner = Owner::of_deferred_import(resource, name.target(), place.clone().map(Box::new));
            self.state.lock().owners.push(owner);
        }
    }

    pub(super) async fn read_import(&self, module: usize, import: &config::Import, flags: Flags) -> Outcome<Flags> {
        for scope in self.walk.scopes(module, flags) {
            for each in repetitions(&scope, import).await? {
                self.add_import(&scope.with_each(each), import).await?;
            }
        }
        Ok(Flags::empty())
    }

    async fn add_import(&self, scope: &ModuleScope, import: &config::Import) -> Outcome {
        let mut module = scope.module_addr().clone();
        let depth = module.steps().len();
        for step in &import.modules {
            module = module.child(step.name.clone(), instance_key(scope, step.key.as_ref()).await?);
        }
        let instance = import.resource.instance(module, instance_key(scope, import.key.as_ref()).await?);
        let name = self.read_name(scope, import).await?;
        let mut imports = self.imports.lock();
        if [&scope.each.key, &instance.key].contains(&&InstanceKey::Wildcard) || instance.module.has_wildcard() {
            imports.unknown_targets.push((instance, depth));
            return Ok(());
        }
        match imports.exact.get(&instance).map(|other| other.depth.cmp(&depth)) {
            Some(Ordering::Less) => {}
            Some(Ordering::Equal) => {
                let detail = format!("More than one import names {instance}, which can hold only one object.");
                return Err(self.walk.run.fail(Diagnostic::error("Duplicate import", detail).at(&import.to_span)));
            }
            _ => _ = imports.exact.insert(instance, PendingImport { name, place: Some(import.to_span.clone()), depth }),
        }
        Ok(())
    }

    async fn read_name(&self, scope: &ModuleScope, import: &config::Import) -> Outcome<Name> {
        let (ImportedObject::Id(expr) | ImportedObject::Identity(expr)) = &import.object;
        let (value, marks) = scope.evaluate(expr).await?.unmark_deep();
        let target = import.target(&self.walk.compiled.tree.nodes[scope.module].path);
        let identity = self.walk.compiled.block(&target).map(|block| block.schema.identity.as_ref());
        let name = match (&import.object, identity) {
            _ if marks.is_ephemeral() => Err("It cannot be ephemeral.".to_owned()),
            (ImportedObject::Id(_), _) if !marks.is_empty() => {
                Err("It is shown in the plan, so it cannot be sensitive.".to_owned())
            }
            _ if value.is_null() => Err("It cannot be null.".into()),
            (ImportedObject::Identity(_), Some(None)) => {
                Err(format!("`{}` has no identity. Import it by `id`.", import.resource.type_name))
            }
            (_, None) => Ok(Name::Unknown),
            _ if !value.is_wholly_known() => Ok(Name::Unknown),
            (ImportedObject::Identity(_), Some(Some(schema))) => coerce(&schema.block, &value)
                .map(Name::Identity)
                .map_err(|error| format!("It does not fit the identity's schema: {error}.")),
            (ImportedObject::Id(_), _) => {
                let id = convert(&value, &Type::String).ok().and_then(|id| id.as_shared_str().cloned());
                id.filter(|id| !id.is_empty())
                    .map(Name::Id)
                    .ok_or_else(|| "It must be a string that is not empty.".into())
            }
        };
        name.map_err(|problem| {
            self.walk.run.fail(Diagnostic::error("Invalid import id or identity", problem).at(expr.span()))
        })
    }

    pub(super) fn check_imports_were_used(&self) -> Outcome {
        let mut unused = std::mem::take(&mut self.imports.lock().exact);
        unused.retain(|instance, _| !self.is_left_out(instance));
        self.walk.run.check(unused.into_iter().map(|(instance, pending_import)| {
            let detail = format!("The configuration does not declare {}.", self.walk.name_of(&instance));
            Diagnostic { subject: pending_import.place, ..Diagnostic::error("Import target is not declared", detail) }
        }))
    }
}

/// An import's keys appear in no address, so its `for_each` can be any collection.
async fn repetitions(scope: &ModuleScope, import: &config::Import) -> Outcome<Vec<Each>> {
    let Some(expr) = &import.for_each else { return Ok(vec![Each::NONE]) };
    let value = scope.evaluate(expr).await?;
    if !value.is_known() || (value.ty().is_set() && !value.is_wholly_known()) {
        return Ok(vec![Each::UNKNOWN]);
    }
    if !value.is_container() || !value.marks().is_empty() {
        let detail = "It must be a collection that is not null, sensitive or ephemeral.";
        return Err(scope.run().fail(Diagnostic::error("Invalid for_each argument", detail).at(expr.span())));
    }
    let each = |(position, element): (usize, &Value)| {
        let name = if value.ty().is_set() { element.as_shared_str() } else { value.keys().get(position) };
        Each { key: name.cloned().map_or(InstanceKey::Int(position as i64), InstanceKey::Str), value: element.clone() }
    };
    Ok(value.elements().iter().enumerate().map(each).collect())
}
