//! What has to hold of the state, of a plan and of the cloud.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_engine::{Plan, PlannedObject, State};
use stackwire_hooks::{Action, Operation};
use stackwire_test_provider::World;

use super::design::{self, Unit, Wanted};
use crate::store;

/// The text of a broken promise.
pub type Verdict<T = ()> = Result<T, String>;

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

pub fn name_of(id: &str) -> &str {
    id.rsplit_once('-').unwrap().0
}

/// No object is in the state twice, and each is in it, forgotten, or named by its pending create. Returns the last.
pub fn nothing_is_lost(
    state: &State,
    world: &World,
    forgotten: &BTreeSet<String>,
    kept_names: &BTreeMap<String, String>,
) -> Verdict<Vec<String>> {
    let mut stored = BTreeMap::new();
    for (id, component, addr) in store::objects(state) {
        if let Some(other) = stored.insert(id, addr) {
            return Err(format!("{id} is stored as {addr} and as {other}"));
        }
        ensure(state.components[component].record.is_some(), || format!("{component} has {id} but no record"))?;
    }
    let mut pending_operations: Vec<_> = (state.components.iter())
        .flat_map(|(component, it)| it.pending_operations.iter().map(move |pending| (component, pending)))
        .filter(|(_, pending)| pending.operation == Operation::Create)
        .collect();
    let strays = world.objects.keys().filter(|id| !stored.contains_key(id.as_str()) && !forgotten.contains(*id));
    let claim_note = |id: &String| {
        let found = pending_operations.iter().position(|(component, pending)| {
            let name = name_at(component, &pending.object);
            let kept = name.rsplit('/').next().and_then(|last| last.split_once(':'));
            let kept = kept.and_then(|(resource, key)| Some(format!("{}:{key}", kept_names.get(resource)?)));
            kept.unwrap_or(name) == name_of(id)
        });
        pending_operations
            .swap_remove(found.ok_or_else(|| format!("{id} is in no state, and no pending operation names it"))?);
        Ok(id.clone())
    };
    strays.map(claim_note).collect()
}

/// The name of the object that belongs at an address, unless its resource has come from another component.
pub fn name_at(component: &ComponentInstanceAddr, object: &ObjectAddr) -> String {
    let path =
        component.to_string().replace("stack.", "").replace("component.", "").replace('-', "").replace("[\"", ":");
    let object = object.instance.to_string();
    let name = match object.split('.').nth(1).and_then(|label| label.split_once('_')) {
        None => "anchor".to_owned(),
        Some((resource, _)) => {
            let key = object.split_once('[').and_then(|(_, rest)| rest.chars().find(char::is_ascii_digit));
            format!("{resource}:{}", key.unwrap_or('0'))
        }
    };
    format!("{}/{name}", path.replace("\"]", "").replace('.', "/"))
}

/// The objects of a plan that exist, by id.
pub fn planned(plan: &Plan) -> impl Iterator<Item = (&str, &PlannedObject)> {
    let objects = plan.components.values().flat_map(|component| &component.objects);
    objects.filter_map(|object| Some((object.prior.as_ref()?.value.get("id")?.as_str()?, object)))
}

pub fn due(object: &PlannedObject) -> Option<Action> {
    object.change.as_ref().filter(|change| change.deferred.is_none()).map(|change| change.action)
}

/// A plan forgets only what the design says to forget, and deletes none of that.
pub fn removals_are_as_asked(plan: &Plan, design: &[Unit]) -> Verdict {
    for (id, object) in planned(plan) {
        let Some(action) = due(object) else { continue };
        let name = name_at(&object.component, &object.addr);
        let is_right = (action == Action::Forget) == design::is_to_be_forgotten(design, &name);
        ensure(is_right, || format!("the plan has {action:?} for {id}"))?;
    }
    Ok(())
}

/// The cloud refuses to delete what is needed, and to write what needs something missing.
pub fn nothing_was_refused(diagnostics: &[String]) -> Verdict {
    let is_refusal = |it: &&String| it.contains("which does not exist") || it.contains("is still needed by");
    diagnostics.iter().find(is_refusal).map_or(Ok(()), |refusal| Err(refusal.clone()))
}

pub fn cloud_is_as_wanted(world: &World, wanted: &[Wanted], forgotten: &BTreeSet<String>) -> Verdict {
    let managed = world.objects.iter().filter(|(id, _)| !forgotten.contains(*id));
    let mut found = Vec::from_iter(managed.map(|(id, object)| {
        let needs = object["needs"].as_array().into_iter().flatten().map(|id| name_of(id.as_str().unwrap()).to_owned());
        Wanted { name: name_of(id).into(), value: object["value"].as_str().unwrap().into(), needs: needs.collect() }
    }));
    found.sort();
    ensure(found == wanted, || format!("the cloud holds {found:#?}\nin place of {wanted:#?}"))
}
