//! Compares what a plan imports or deletes with what all other addresses hold.

use std::collections::HashSet;

use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::Event;
use stackwire_providers::ImportTarget;

use super::SettingsFingerprint;
use super::fingerprint::{Fingerprint, type_key};
use super::index::Index;
use crate::module::Walk;
use crate::resource::ResourceContext;
use crate::run::Run;
use crate::{Object, SharedObject};

/// An address that holds a managed object, or is about to.
pub(crate) struct Owner {
    component: ComponentInstanceAddr,
    addr: ObjectAddr,
    object: Fingerprint,
    settings: SettingsFingerprint,
    role: Role,
}

/// What the plan does with the object at that address.
pub(crate) enum Role {
    /// Also if its delete is deferred.
    Keeps,
    Forgets,
    Deletes,
    /// It deletes the object in a replacement, or after one.
    Replaces,
    /// With the place of the `import` block. An adoption has none.
    Imports(Option<Box<Span>>),
    /// Its provider has deferred the import, so only the id or identity that it names is known.
    ImportsLater(Option<Box<Span>>),
    /// Not even that is known, so it may turn out to be any object of its type.
    ImportsUnknown(Option<Box<Span>>),
}

impl Owner {
    pub fn new(walk: &Walk, addr: &ObjectAddr, object: &Object, role: Role) -> Self {
        Owner {
            component: walk.component.clone(),
            addr: addr.clone(),
            object: Fingerprint::of(addr, object),
            settings: walk.settings_fingerprint(&object.meta.provider),
            role,
        }
    }

    pub fn of_left_out(
        component: &ComponentInstanceAddr,
        addr: &ObjectAddr,
        object: &Object,
        settings: SettingsFingerprint,
    ) -> Self {
        let object = Fingerprint::of(addr, object);
        Owner { component: component.clone(), addr: addr.clone(), object, settings, role: Role::Keeps }
    }

    pub fn of_deferred_import(
        resource: &ResourceContext<'_>,
        target: Option<ImportTarget<'_>>,
        place: Option<Box<Span>>,
    ) -> Self {
        let type_key = type_key(&resource.slot.provider, resource.type_name());
        let role = if target.is_some() { Role::ImportsLater(place) } else { Role::ImportsUnknown(place) };
        let object = match target {
            None => Fingerprint::new(type_key, &Value::NULL, None),
            Some(ImportTarget::Id(id)) => Fingerprint::new(type_key, &Value::object([("id", Value::string(id))]), None),
            Some(ImportTarget::Identity(identity)) => {
                let version = resource.schema.identity.as_ref().map(|schema| schema.version);
                Fingerprint::new(type_key, &Value::NULL, version.map(|version| (version, identity)))
            }
        };
        let component = resource.walk.component.clone();
        let addr = resource.addr.clone();
        Owner { component, addr, object, settings: resource.provider.fingerprint.clone(), role }
    }

    fn name(&self) -> String {
        format!("{}.{}", self.component, self.addr)
    }
}

/// The resource types of which an object is imported or deleted.
pub(crate) fn types_in_question(owners: &[Owner]) -> HashSet<std::sync::Arc<str>> {
    let in_question = owners.iter().filter(|owner| !matches!(owner.role, Role::Keeps | Role::Forgets));
    in_question.map(|owner| owner.addr.instance.resource.type_name.clone()).collect()
}

/// Reports each import of an object that has an owner. Returns the deletes that must only forget.
pub(crate) fn check_owners(run: &Run, mut owners: Vec<Owner>) -> Vec<SharedObject> {
    check_unknown_imports(run, &owners);
    owners.retain(|owner| !matches!(owner.role, Role::ImportsUnknown(_)));
    let in_question = owners.iter().filter(|owner| !matches!(owner.role, Role::Keeps | Role::Forgets));
    let names: HashSet<_> = in_question.flat_map(|owner| owner.object.names()).collect();
    if names.is_empty() {
        return Vec::new();
    }
    owners.retain(|owner| owner.object.names().any(|name| names.contains(&name)));
    owners.sort_by(|one, other| (&one.component, &one.addr).cmp(&(&other.component, &other.addr)));
    check_imports(run, &owners);
    shared_objects(run, &owners)
}

fn index_of(owners: &[Owner], has_role: impl Fn(&Role) -> bool) -> Index<&Owner> {
    let mut index = Index::default();
    owners.iter().filter(|owner| has_role(&owner.role)).for_each(|owner| index.insert(owner.object.clone(), owner));
    index
}

/// An id that is not known yet may be that of any object of its type, so none of those may leave for good meanwhile.
fn check_unknown_imports(run: &Run, owners: &[Owner]) {
    let mut checked = HashSet::new();
    for importer in owners {
        let Role::ImportsUnknown(place) = &importer.role else { continue };
        if !checked.insert((&importer.component, importer.object.type_key)) {
            continue;
        }
        let may_be_meant = |owner: &&Owner| {
            matches!(owner.role, Role::Deletes)
                && owner.object.type_key == importer.object.type_key
                && owner.settings.agrees_with(&importer.settings) != Some(false)
        };
        let Some(deleted) = owners.iter().filter(may_be_meant).map(Owner::name).min() else { continue };
        let detail = format!(
            "{} imports an object that is not known yet, and the plan deletes {deleted}, which may turn out to be that \
             object. If it is, have its old address forget it, by a `removed` block with `destroy = false`. If not, \
             apply the delete and the import one after the other.",
            importer.name()
        );
        let error = Diagnostic::error("An import may name an object that is deleted", detail);
        run.report(Diagnostic { subject: place.as_deref().cloned(), ..error });
    }
}

fn check_imports(run: &Run, owners: &[Owner]) {
    if !owners.iter().any(|owner| matches!(owner.role, Role::Imports(_) | Role::ImportsLater(_))) {
        return;
    }
    let mut index = index_of(owners, |role| matches!(role, Role::Keeps | Role::Deletes | Role::Replaces));
    for importer in owners {
        let (Role::Imports(place) | Role::ImportsLater(place)) = &importer.role else { continue };
        // The round that reads the object checks the import again, but by then a delete would have been made.
        let is_read = matches!(importer.role, Role::Imports(_));
        // Refusing an import is always safe, so provider settings that are not known yet count as agreeing.
        let conflicts = |owner: &&&Owner| {
            (is_read || matches!(owner.role, Role::Deletes | Role::Replaces))
                && owner.settings.agrees_with(&importer.settings) != Some(false)
        };
        if let Some(owner) = index.find(&importer.object).find(conflicts) {
            let detail = explain_refusal(importer, owner, place.is_some());
            let error = Diagnostic::error("The object already has an owner", detail);
            run.report(Diagnostic { subject: place.as_deref().cloned(), ..error });
        }
        if is_read {
            index.insert(importer.object.clone(), importer);
        }
    }
}

fn explain_refusal(importer: &Owner, owner: &Owner, has_block: bool) -> String {
    let new = importer.name();
    let old = owner.name();
    if matches!(owner.role, Role::Imports(_)) {
        return format!(
            "{old} and {new} would both import the same object, and deleting either would delete it. Keep one of the \
             imports."
        );
    }
    let mut detail = format!(
        "{new} would take the object that {old} holds, and deleting either would delete it. If the id is right, move \
         the object with `stackwire state mv '{old}' '{new}'`"
    );
    detail += match has_block {
        true => ", or have its old address forget it in the same plan, by a `removed` block with `destroy = false`.",
        false => ", or first have its old address forget it, by a `removed` block with `destroy = false`.",
    };
    if owner.settings.agrees_with(&importer.settings).is_none() {
        detail += "\n\nThe provider configuration of one of them is not known yet. If it leads to another object, apply \
                   without this import first.";
    }
    detail
}

fn shared_objects(run: &Run, owners: &[Owner]) -> Vec<SharedObject> {
    let index = index_of(owners, |role| matches!(role, Role::Keeps | Role::Forgets));
    let mut shared = Vec::new();
    for deleter in owners.iter().filter(|owner| matches!(owner.role, Role::Deletes | Role::Replaces)) {
        let holds_it = |owner: &&&Owner| owner.settings.agrees_with(&deleter.settings) == Some(true);
        let Some(owner) = index.find(&deleter.object).find(holds_it) else { continue };
        let detail = format!(
            "{} holds the same object as {}, so the apply forgets it at that address and does not delete it.",
            deleter.name(),
            owner.name()
        );
        run.report(Diagnostic::warning("An object will be forgotten, not deleted", detail));
        let component = deleter.component.clone();
        let addr = deleter.addr.clone();
        let other_owner = owner.name();
        run.hook(Event::SharedObject { component: &component, object: &addr, other_owner: &other_owner });
        shared.push(SharedObject { component, addr, other_owner: other_owner.into() });
    }
    shared
}
