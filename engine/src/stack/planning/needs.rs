//! What the stored instances need of each other, for a run that leaves some of them out.
//!
//! A record names the blocks that its instance depends on. The configuration narrows that to one key where it can.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use stackwire_addrs::{
    ComponentAddr, ComponentInstanceAddr, ConfigResource, InstanceKey, PartName, Pattern, ResourceMode, StackInstance,
};

use crate::model::strings_in;
use crate::stack::compiled_config::CompiledConfig;
use crate::stack::selection::{Keys, Selection};
use crate::targeting::Need;
use crate::{ComponentState, State, Targeting};

/// The selection of each stack, as the walk will find it unless values are lacking.
pub(super) struct Selector<'a> {
    config: &'a CompiledConfig,
    brings: bool,
    root: Targeting,
    /// Nothing for a stack that is not declared.
    stacks: HashMap<StackInstance, Option<Selection>>,
}

impl<'a> Selector<'a> {
    pub fn new(config: &'a CompiledConfig, root: Targeting, brings: bool) -> Self {
        Selector { config, brings, root, stacks: HashMap::new() }
    }

    fn of_stack(&mut self, addr: &StackInstance) -> Option<&Selection> {
        if !self.stacks.contains_key(addr) {
            let config = self.config;
            let found = match addr.steps().split_last() {
                None => config.stacks.first().map(|graph| (graph, self.root.clone())),
                Some((last, outer)) => self.of_stack(&addr.truncated(outer.len())).and_then(|parent| {
                    let graph = config.stack(&parent.stack().calls.get(&last.name)?.stack).ok()?;
                    Some((graph, parent.inside(PartName::Stack(last.name.clone()).with(last.key.clone()))))
                }),
            };
            self.stacks.insert(addr.clone(), found.map(|(graph, it)| Selection::new(graph, it, self.brings)));
        }
        self.stacks[addr].as_ref()
    }

    fn of_component(&mut self, addr: &ComponentInstanceAddr) -> Targeting {
        let name = PartName::Component(addr.component.name.clone());
        match self.of_stack(&addr.component.stack).filter(|it| it.node_of(&name).is_some()) {
            Some(selection) => selection.inside(name.with(addr.key.clone())),
            None => self.root.inside(&addr.into()),
        }
    }

    /// The instances of a block that the targets may need. All, unless the configuration says otherwise.
    fn needed_of(&mut self, block: &ComponentAddr) -> Keys {
        for (depth, step) in block.stack.steps().iter().enumerate() {
            let Some(selection) = self.of_stack(&block.stack.truncated(depth)) else { return Keys::ALL };
            match selection.brought(&PartName::Stack(step.name.clone())) {
                keys if keys.is_empty() => {}
                keys => return if keys.contains(&step.key) { Keys::ALL } else { Keys::NONE },
            }
        }
        let keys = self.of_stack(&block.stack).map(|it| it.brought(&PartName::Component(block.name.clone())).clone());
        keys.filter(|keys| !keys.is_empty()).unwrap_or(Keys::ALL)
    }
}

/// The stored instances that one depends on directly.
pub(super) fn needed_by<'a>(
    config: &CompiledConfig,
    state: &'a State,
    user: &ComponentInstanceAddr,
) -> Vec<&'a ComponentInstanceAddr> {
    let mut selector =
        Selector::new(config, Targeting { targets: Some(vec![user.into()]), excludes: Vec::new() }, true);
    let mut needed = Vec::new();
    for block in state.components.get(user).and_then(|it| it.record.as_ref()).iter().flat_map(|it| &it.dependencies) {
        match selector.needed_of(block) {
            Keys::Only(keys) => needed.extend(
                keys.into_iter().filter_map(|key| Some(state.components.get_key_value(&block.instance(key))?.0)),
            ),
            keys => {
                let instances = state.components.range(block.instance(InstanceKey::None)..).map(|(addr, _)| addr);
                needed.extend(instances.take_while(|it| it.component == *block).filter(|it| keys.contains(&it.key)));
            }
        }
    }
    needed.retain(|addr| *addr != user);
    needed
}

#[derive(Default)]
pub(super) struct Needs {
    /// The stored instances that are left out, wholly or in part.
    pub left_out: BTreeSet<ComponentInstanceAddr>,
    pub of: BTreeMap<ComponentInstanceAddr, Need>,
}

impl Needs {
    pub fn new(mut selector: Selector<'_>, state: &State) -> Self {
        let mut needs = Needs::default();
        let mut users = Vec::new();
        let mut given = HashSet::new();
        for (addr, stored) in &state.components {
            let part = selector.of_component(addr);
            if !part.is_everything() {
                given.extend(stored.record.iter().flat_map(|record| strings_in(record.inputs.values())));
                // An apply of a part stores the new inputs, which its left-out objects do not have yet.
                for object in stored.objects.values().filter(|_| !part.is_nothing()) {
                    given.extend(strings_in(&stackwire_hcl::codec::json::decode_implied(&object.json).ok()));
                }
                let inside = selector.root.inside_target(&addr.into());
                let is_total =
                    inside.is_nothing() || stored.objects.keys().any(|it| inside.excludes(&(&it.instance).into()));
                needs.left_out.insert(addr.clone());
                users.push((addr, is_total));
            }
        }
        let given = Arc::new(given);
        let need = |addr: &ComponentInstanceAddr, is_total| Need { user: addr.clone(), is_total, given: given.clone() };
        let mut pending = Vec::from_iter(users.into_iter().map(|(addr, is_total)| (addr, need(addr, is_total))));
        while let Some((user, need)) = pending.pop() {
            for addr in needed_by(selector.config, state, user) {
                if needs.of.get(addr).is_none_or(|known| need.is_total && !known.is_total) {
                    needs.of.insert(addr.clone(), need.clone());
                    pending.push((addr, need.clone()));
                }
            }
        }
        needs
    }
}

/// One of `left_out` that still depends on `addr`, although `addr` now comes after it. Applying `addr` would leave the
/// two depending on each other, so that neither could be destroyed first.
pub(super) fn reversed_user<'a>(
    config: &CompiledConfig,
    state: &State,
    left_out: &'a BTreeSet<ComponentInstanceAddr>,
    addr: &ComponentInstanceAddr,
) -> Option<&'a ComponentInstanceAddr> {
    let mut selector =
        Selector::new(config, Targeting { targets: Some(vec![addr.into()]), excludes: Vec::new() }, true);
    left_out.iter().filter(|user| *user != addr && !selector.of_component(user).is_nothing()).find(|user| {
        let (mut seen, mut pending) = (BTreeSet::new(), needed_by(config, state, user));
        while let Some(needed) = pending.pop() {
            if seen.insert(needed) {
                pending.extend(needed_by(config, state, needed));
            }
        }
        seen.contains(addr)
    })
}

/// In a destroy a target brings what depends on it: a component instance other instances, an object those beside it.
pub(super) fn with_dependents(config: &CompiledConfig, state: &State, mut targeting: Targeting) -> Targeting {
    let mut added = Vec::new();
    let mut users: HashMap<_, Vec<_>> = HashMap::new();
    let mut whole = BTreeSet::new();
    for (addr, stored) in state.components.iter().filter(|_| targeting.targets.is_some()) {
        needed_by(config, state, addr).into_iter().for_each(|needed| users.entry(needed).or_default().push(addr));
        let inside = targeting.inside(&addr.into());
        match inside.targets {
            None => _ = whole.insert(addr),
            Some(_) if inside.is_nothing() => {}
            Some(_) => {
                added.extend(dependents_within(stored, inside).into_iter().map(|it| Pattern::from(addr).join(it)))
            }
        }
    }
    let mut pending = Vec::from_iter(whole.clone());
    while let Some(addr) = pending.pop() {
        for &user in users.get(addr).into_iter().flatten() {
            if !targeting.excludes(&user.into()) && whole.insert(user) {
                added.push(user.into());
                pending.push(user);
            }
        }
    }
    targeting.targets.iter_mut().for_each(|targets| targets.append(&mut added));
    targeting
}

/// The blocks of the objects that depend on a target, each in its own module instance.
fn dependents_within(stored: &ComponentState, mut targeting: Targeting) -> Vec<Pattern> {
    let mut added = Vec::new();
    let mut objects: Vec<_> =
        stored.objects.iter().filter(|(it, _)| it.instance.resource.mode == ResourceMode::Managed).collect();
    let mut destroyed: HashMap<_, BTreeSet<_>> = HashMap::new();
    loop {
        let targets: Vec<_> =
            objects.extract_if(.., |(it, _)| targeting.inside(&(&it.instance).into()).is_everything()).collect();
        if targets.is_empty() {
            return added;
        }
        for (addr, _) in targets {
            destroyed.entry(addr.instance.config()).or_default().insert(&addr.instance.module);
        }
        let mut found = BTreeSet::new();
        let mut known: HashMap<_, HashMap<_, _>> = HashMap::new();
        for (addr, object) in &objects {
            let module = &addr.instance.module;
            let is_destroyed = |block: &ConfigResource| {
                let mut modules = destroyed.get(block).into_iter().flatten();
                modules.any(|its| Pattern::of_dependency(module, block).meets(&Pattern::from(*its)))
            };
            let needs = |own: &[_], parts: Vec<bool>| parts.contains(&true) || own.iter().any(is_destroyed);
            if object.meta.dependencies.fold(known.entry(module).or_default(), needs) {
                found.insert(Pattern::of_dependency(&addr.instance.module, &addr.instance.config()));
            }
        }
        added.extend(found.iter().cloned());
        targeting.targets = Some(Vec::from_iter(found));
    }
}
