//! Gives entries of a state other addresses, within it or in another.
//!
//! Invariant: nothing is overwritten, and what depended on a block that has moved depends on it at its new address.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use stackwire_addrs::{
    ComponentAddr, ComponentInstanceAddr, InstanceKey, ObjectAddr, Pattern, ResourceInstance, ResourceMode,
};
use stackwire_config::Config;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;

use crate::model::strings_in;
use crate::targeting::undeclared;
use crate::{ComponentRecord, ComponentState, Origin, State, StateChange};

/// For each managed object that has moved, by its new address, where it was.
pub type Origins = BTreeMap<ComponentInstanceAddr, BTreeMap<ObjectAddr, Origin>>;

/// Something is at the new address already, or moves there too.
#[derive(Debug)]
pub struct Collision {
    pub from: Pattern,
    pub to: Pattern,
}

/// Entries that have been taken out of a state.
#[derive(Default)]
pub struct Taken {
    /// The changes that delete them where they were.
    pub removals: Vec<StateChange>,
    /// Each with its old and its new address.
    components: Vec<(ComponentInstanceAddr, ComponentInstanceAddr, ComponentRecord)>,
    /// The objects and pending operations of one resource instance each, which still have their old addresses.
    instances: Vec<(Origin, Origin, ComponentState)>,
    /// What the component instances that the objects come from depend on.
    dependencies: BTreeMap<ComponentInstanceAddr, BTreeSet<ComponentAddr>>,
}

impl Taken {
    /// Takes out each component instance and resource instance for which `destination` has a new address.
    pub fn from<E>(
        state: &mut State,
        mut destination: impl FnMut(&Pattern) -> Result<Option<Pattern>, E>,
    ) -> Result<Self, E> {
        let mut taken = Taken::default();
        for (component, stored) in &mut state.components {
            let addresses = stored.objects.keys().chain(stored.pending_operations.iter().map(|it| &it.object));
            for instance in BTreeSet::from_iter(addresses.map(|it| it.instance.clone())) {
                let moved = destination(&Pattern::of_instance(component, &instance))?;
                if let Some((to, new)) = moved.and_then(|it| it.component().zip(it.instance())) {
                    taken.take_instance(stored, Origin { component: component.clone(), instance }, to, new);
                }
            }
            // A component that becomes a module leaves its record behind, with no objects.
            let moved = destination(&Pattern::from(component))?.filter(|it| it.module().is_root());
            if let Some(to) = moved.and_then(|it| it.component())
                && let Some(record) = stored.record.take()
            {
                taken.removals.push(StateChange::Component { addr: component.clone(), record: None });
                taken.components.push((component.clone(), to, record));
            }
        }
        state
            .components
            .retain(|_, it| it.record.is_some() || !it.objects.is_empty() || !it.pending_operations.is_empty());
        Ok(taken)
    }

    fn take_instance(
        &mut self,
        stored: &mut ComponentState,
        from: Origin,
        to: ComponentInstanceAddr,
        new: ResourceInstance,
    ) {
        let Origin { component, instance } = &from;
        let range = instance.current()..=instance.deposed(stackwire_addrs::DeposedKey(u32::MAX));
        let objects: BTreeMap<_, _> = stored.objects.extract_if(range, |_, _| true).collect();
        let pending_operations: Vec<_> =
            stored.pending_operations.extract_if(.., |it| it.object.instance == *instance).collect();
        let vacated = |addr: &ObjectAddr| StateChange::MovedAway { component: component.clone(), addr: addr.clone() };
        self.removals.extend(objects.keys().map(vacated));
        for pending in pending_operations.iter().cloned() {
            self.removals.push(StateChange::OperationCleared { component: component.clone(), pending });
        }
        self.dependencies
            .entry(to.clone())
            .or_default()
            .extend(stored.record.iter().flat_map(|it| it.dependencies.clone()));
        self.instances.push((
            from,
            Origin { component: to, instance: new },
            ComponentState { record: None, objects, pending_operations },
        ));
    }

    pub fn is_empty(&self) -> bool {
        self.removals.is_empty()
    }

    /// The old and the new address of each component instance, and of each resource instance.
    pub fn moves(&self) -> impl Iterator<Item = (Pattern, Pattern)> {
        let components = self.components.iter().map(|(from, to, _)| (from.into(), to.into()));
        components.chain(self.instances.iter().map(|(from, to, _)| (from.pattern(), to.pattern())))
    }

    /// Puts them into a state. Returns the changes that do the same, and where the objects were.
    pub fn put(self, state: &mut State) -> Result<(Vec<StateChange>, Origins), Box<Collision>> {
        let mut renamed_components: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut renamed_blocks: BTreeMap<_, BTreeMap<_, BTreeSet<_>>> = BTreeMap::new();
        let mut new_records = BTreeSet::new();
        let mut new_objects = BTreeSet::new();
        let mut changes = Vec::new();
        let mut origins = Origins::new();
        for (from, to, record) in self.components {
            let stored = state.components.entry(to.clone()).or_default();
            if !stored.objects.is_empty() || !new_records.insert(to.clone()) {
                return Err(Box::new(Collision { from: (&from).into(), to: (&to).into() }));
            }
            stored.record = Some(record);
            renamed_components.entry(from.component).or_default().insert(to.component);
        }
        for (from, to, entries) in self.instances {
            let Origin { component, instance } = &to;
            let stored = state.components.entry(component.clone()).or_default();
            let has_object =
                stored.objects.range(instance.current()..).next().is_some_and(|(it, _)| it.instance == *instance);
            if has_object || stored.pending_operations.iter().any(|it| it.object.instance == *instance) {
                // A data source is read again in any case.
                if instance.resource.mode == ResourceMode::Data {
                    continue;
                }
                return Err(Box::new(Collision { from: from.pattern(), to: to.pattern() }));
            }
            if stored.record.is_none() {
                let mut dependencies = self.dependencies.get(component).cloned().unwrap_or_default();
                dependencies.remove(&component.component);
                stored.record = Some(ComponentRecord { dependencies, ..ComponentRecord::default() });
                new_records.insert(component.clone());
            }
            let renamed = renamed_blocks.entry(component.clone()).or_default();
            renamed.entry(from.instance.config()).or_default().insert(instance.config());
            for (old, object) in entries.objects {
                let addr = ObjectAddr { instance: instance.clone(), ..old };
                if instance.resource.mode == ResourceMode::Managed {
                    origins.entry(component.clone()).or_default().insert(addr.clone(), from.clone());
                }
                new_objects.insert((component.clone(), addr.clone()));
                stored.objects.insert(addr, object);
            }
            for mut pending in entries.pending_operations {
                pending.object.instance = instance.clone();
                stored.pending_operations.push(pending.clone());
                changes.push(StateChange::OperationStarted { component: component.clone(), pending });
            }
        }
        for (component, stored) in &mut state.components {
            if let Some(record) = &mut stored.record {
                let grow = |blocks| add_renamed(blocks, &renamed_components, &component.component);
                if grow(&mut record.dependencies) | grow(&mut record.dependents) | new_records.contains(component) {
                    changes.push(StateChange::Component { addr: component.clone(), record: Some(record.clone()) });
                }
            }
            let Some(renamed) = renamed_blocks.get(component) else { continue };
            let mut known = HashMap::new();
            for (addr, object) in &mut stored.objects {
                let dependencies = &mut object.meta.dependencies;
                let grown = if dependencies.is_large() {
                    dependencies.with_renamed(renamed, &mut known)
                } else {
                    let mut blocks = BTreeSet::from_iter(dependencies.own().iter().cloned());
                    add_renamed(&mut blocks, renamed, &addr.instance.config()).then(|| blocks.into_iter().collect())
                };
                let has_grown = grown.map(|grown| *dependencies = grown).is_some();
                if has_grown || new_objects.contains(&(component.clone(), addr.clone())) {
                    changes.push(StateChange::Stored {
                        component: component.clone(),
                        addr: addr.clone(),
                        object: object.clone(),
                    });
                }
            }
        }
        Ok((changes, origins))
    }
}

/// Objects that have left their component instance for another of the same state still need each other. Says so in the
/// records, since only they order component instances, and adds to `changes`.
pub fn link_components(state: &mut State, origins: &Origins, changes: &mut Vec<StateChange>) {
    let sources: BTreeSet<_> = origins.values().flat_map(BTreeMap::values).map(|it| &it.component).collect();
    // The objects that were in those instances, each with where it was and where it is.
    let mut objects = Vec::new();
    for (component, stored) in
        state.components.iter().filter(|(it, _)| origins.contains_key(it) || sources.contains(it))
    {
        for (addr, object) in &stored.objects {
            let origin = origins.get(component).and_then(|all| all.get(addr));
            let (old, instance) = origin.map_or((component, &addr.instance), |it| (&it.component, &it.instance));
            objects.push((old, instance, component, object));
        }
    }
    let mut homes: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (old, instance, new, _) in &objects {
        homes.entry((*old, instance.config())).or_default().insert(&new.component);
    }
    let mut links = BTreeSet::new();
    let mut ids: BTreeMap<Arc<str>, BTreeSet<_>> = BTreeMap::new();
    let mut known: HashMap<_, HashMap<_, _>> = HashMap::new();
    for (old, _, new, object) in objects {
        let needed = object.meta.dependencies.fold(known.entry(old).or_default(), |own, parts: Vec<BTreeSet<_>>| {
            let of_own = own.iter().filter_map(|block| homes.get(&(old, block.clone()))).flatten().copied();
            of_own.chain(parts.into_iter().flatten()).collect()
        });
        links.extend(needed.into_iter().map(|it| (new.clone(), it.clone())));
        if old != new
            && let Ok(value) = stackwire_hcl::codec::json::decode_implied(&object.json)
            && let Some(id) = value.get("id").and_then(Value::as_shared_str)
        {
            ids.entry(id.clone()).or_default().insert((&old.component, &new.component));
        }
    }
    // An instance that was given an object depends on where that is now.
    for (component, record) in state.components.iter().filter_map(|(addr, it)| Some((addr, it.record.as_ref()?))) {
        let given = strings_in(record.inputs.values());
        let moved = given.iter().filter_map(|id| ids.get(id)).flatten();
        let moved = moved.filter(|(old, _)| record.dependencies.contains(old));
        links.extend(moved.map(|(_, new)| (component.clone(), (*new).clone())));
    }
    let mut linked = BTreeMap::new();
    for (user, needed) in links {
        let is_new = |it: &ComponentRecord| !it.dependencies.contains(&needed);
        if state.components.get(&user).and_then(|it| it.record.as_ref()).is_some_and(is_new)
            && !depends_on(state, &needed, &user.component)
            && let Some(record) = state.components.get_mut(&user).and_then(|it| it.record.as_mut())
        {
            record.dependencies.insert(needed);
            linked.insert(user, record.clone());
        }
    }
    changes.retain(|it| !matches!(it, StateChange::Component { addr, .. } if linked.contains_key(addr)));
    changes.extend(linked.into_iter().map(|(addr, record)| StateChange::Component { addr, record: Some(record) }));
}

/// Also through others. A dependency in both directions would order nothing.
fn depends_on(state: &State, user: &ComponentAddr, needed: &ComponentAddr) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![user]);
    while let Some(block) = pending.pop().filter(|_| !seen.contains(needed)) {
        if seen.insert(block) {
            let instances = state.components.range(block.instance(InstanceKey::None)..);
            let records =
                instances.take_while(|(it, _)| it.component == *block).filter_map(|(_, it)| it.record.as_ref());
            pending.extend(records.flat_map(|it| &it.dependencies));
        }
    }
    seen.contains(needed)
}

/// The old name stays in the list, since other instances may still be there. The next apply writes it afresh.
fn add_renamed<T: Clone + Ord>(blocks: &mut BTreeSet<T>, renamed: &BTreeMap<T, BTreeSet<T>>, own: &T) -> bool {
    let before = blocks.len();
    let added = blocks.iter().filter_map(|old| renamed.get(old)).flatten().filter(|new| *new != own);
    blocks.extend(Vec::from_iter(added.cloned()));
    blocks.len() > before
}

/// A state after the `moved` blocks of `stackwire.hcl`.
pub struct Relocated {
    pub state: State,
    /// What an apply has to store before all else.
    pub changes: Vec<StateChange>,
    pub origins: Origins,
}

/// Gives nothing if nothing moves.
pub fn relocate(config: &Config, state: &State) -> Result<Option<Relocated>, Diagnostic> {
    let moves = &config.operations.moves;
    if moves.is_empty() {
        return Ok(None);
    }
    let mut state = state.clone();
    let mut taken = Taken::from(&mut state, |thing| {
        let Some((moved, block)) = moves.destination(thing)? else { return Ok(None) };
        // A component that nothing declares is an error by itself, but a resource would just be deleted.
        let named = Pattern(moved.0.iter().take(block.pair.to().len()).cloned().collect());
        if named.component().is_some_and(|it| config.root.component_at(&it.component).is_some())
            && let Some(hint) = undeclared(&config.root, &named)
        {
            let names = Pattern(named.0.into_iter().map(|part| part.name.with(InstanceKey::None)).collect());
            let detail = format!("{thing} would move, but the configuration does not declare `{names}`.{hint}");
            return Err(Diagnostic::error("Move to an undeclared address", detail).at(&block.span));
        }
        Ok(Some(moved))
    })?;
    if taken.is_empty() {
        return Ok(None);
    }
    let mut changes = mem::take(&mut taken.removals);
    let (written, origins) = taken.put(&mut state).map_err(|collision| {
        let Collision { from, to } = *collision;
        let detail = format!(
            "{from} would move to {to}, but the state has something there already, or something else moves there too. \
             Take one of the two out with `stackwire state rm`, or change the block."
        );
        let block = moves.destination(&from).ok().flatten().map(|(_, block)| block.span.clone());
        Diagnostic { subject: block, ..Diagnostic::error("The new address is taken", detail) }
    })?;
    changes.extend(written);
    link_components(&mut state, &origins, &mut changes);
    Ok(Some(Relocated { state, changes, origins }))
}
