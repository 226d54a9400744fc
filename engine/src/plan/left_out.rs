//! The objects that the plan of a component instance leaves as they are: those that the request leaves out, those that
//! read one which does not exist yet, and those that a left-out object needs and that would have been deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::{
    ComponentInstanceAddr, ConfigResource, InstanceKey, ModuleInstance, ObjectAddr, Pattern, ResourceInstance,
    ResourceMode,
};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::syntax::AddressStep;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ChangeOutcome, Event};

use super::block::PlannedValue;
use super::{Planner, StoredEntry};
use crate::StoredObject;
use crate::graph::{self, Flags, Incoming, NodeIndex};
use crate::module::Walk;
use crate::resource::ResourceContext;
use crate::run::{Outcome, Run};
use crate::targeting::Need;
use crate::{ComponentRecord, Dependencies, PlannedObject, Values};

type StoredByBlock = BTreeMap<ConfigResource, BTreeMap<ObjectAddr, StoredEntry>>;

#[derive(Default)]
pub(super) struct LeftOut {
    /// For each block, the instances that have to stay, each with why.
    needed: HashMap<ConfigResource, BTreeMap<Pattern, Reason>>,
    /// For each block, the left-out objects that an update of it would replace, each with the attribute that it watches.
    watchers: HashMap<ConfigResource, Vec<Watcher>>,
    /// The objects that depend on a block that has moved, so that the apply has to store them in any case.
    rewritten: HashSet<ObjectAddr>,
    /// The objects that stay although the request covers them, each with its stored dependencies.
    unforeseen: Mutex<Vec<(ObjectAddr, Dependencies)>>,
    /// A sentence for each delete that is not made.
    withheld: Mutex<BTreeSet<String>>,
    /// The root outputs that nothing planned leads to.
    pub untouched_outputs: Mutex<BTreeSet<Arc<str>>>,
}

#[derive(Clone)]
struct Reason {
    user: Arc<str>,
    /// Otherwise it is only kept from being deleted for good. Another component's apply follows a replacement anyway.
    forbids_replacement: bool,
}

/// A left-out object with `replace_triggered_by`. No later plan would see the update that it has missed.
struct Watcher {
    user: Arc<str>,
    module: ModuleInstance,
    attribute: Option<Arc<str>>,
}

impl LeftOut {
    pub fn new(
        walk: &Walk,
        stored: &StoredByBlock,
        rewritten: HashSet<ObjectAddr>,
        need: Option<&Need>,
        record: Option<&ComponentRecord>,
    ) -> Self {
        let mut this = LeftOut { rewritten, ..LeftOut::default() };
        if walk.selection.is_none() && need.is_none() {
            return this;
        }
        let exported = record.map(|record| crate::model::strings_in(record.outputs.values())).unwrap_or_default();
        // The stored outputs alone do not do, since an apply that fails drops some.
        let compiled = &walk.compiled;
        let feeds_outputs = graph::reachable(&compiled.graph, compiled.modules[0].outputs.values().copied(), Incoming);
        let is_exported = |addr: &ObjectAddr, entry: &StoredEntry| {
            let value = || stackwire_hcl::codec::json::decode_implied(&entry.object.json).ok();
            let is_given = |id: &str| exported.contains(id) || need.is_some_and(|need| need.given.contains(id));
            compiled.block(&addr.instance.config()).is_some_and(|block| feeds_outputs[block.node.index()])
                || value().is_some_and(|it| it.get("id").and_then(Value::as_str).is_some_and(is_given))
        };
        let mut pending = Vec::new();
        for (addr, entry) in
            stored.values().flatten().filter(|(it, _)| it.instance.resource.mode == ResourceMode::Managed)
        {
            if walk.selection.as_ref().is_some_and(|it| !it.selects(&walk.compiled, &addr.instance)) {
                let user: Arc<str> = walk.name_of(addr).into();
                let block = compiled.block(&addr.instance.config()).filter(|_| addr.deposed.is_none());
                for trigger in block.iter().flat_map(|block| &block.config.lifecycle.replace_triggered_by) {
                    let module = addr.instance.module.clone();
                    let watched = trigger.resource.instance(module.clone(), InstanceKey::None).config();
                    let attribute = match trigger.path.first() {
                        Some(AddressStep::Attribute { name, .. }) => Some(name.clone()),
                        _ => None,
                    };
                    this.watchers.entry(watched).or_default().push(Watcher { user: user.clone(), module, attribute });
                }
                pending.push((addr, entry, Reason { user, forbids_replacement: true }));
            } else if let Some(need) = need.filter(|need| need.is_total || is_exported(addr, entry)) {
                let reason = Reason { user: need.user.to_string().into(), forbids_replacement: need.is_total };
                this.add(addr.instance.config(), Pattern::from(&addr.instance), &reason);
                pending.push((addr, entry, reason));
            }
        }
        let mut seen = HashSet::new();
        while let Some((addr, entry, reason)) = pending.pop() {
            let is_new =
                |set: &Dependencies| seen.insert((set.digest(), &addr.instance.module, reason.forbids_replacement));
            let sets = Dependencies::each_part([&entry.object.meta.dependencies], is_new);
            for dependency in sets.into_iter().flat_map(Dependencies::own) {
                let instances = Pattern::of_dependency(&addr.instance.module, dependency);
                if this.add(dependency.clone(), instances.clone(), &reason) {
                    let objects = stored.get(dependency).into_iter().flatten();
                    let objects = objects.filter(|(it, _)| instances.covers(&Pattern::from(&it.instance)));
                    pending.extend(objects.map(|(addr, entry)| (addr, entry, reason.clone())));
                }
            }
        }
        this
    }

    /// Says whether that is news.
    fn add(&mut self, block: ConfigResource, instances: Pattern, reason: &Reason) -> bool {
        let all = self.needed.entry(block).or_default();
        let is_known = all.get(&instances).is_some_and(|it| it.forbids_replacement >= reason.forbids_replacement);
        if !is_known {
            all.insert(instances, reason.clone());
        }
        !is_known
    }

    /// A left-out thing that keeps the instance's object from being deleted, or replaced.
    pub fn user_of(&self, instance: &ResourceInstance, is_replaced: bool) -> Option<Arc<str>> {
        if self.needed.is_empty() {
            return None;
        }
        let thing = Pattern::from(instance);
        let all = self.needed.get(&instance.config())?;
        let mut reasons =
            all.get(&thing).into_iter().chain(all.iter().filter(|(it, _)| it.covers(&thing)).map(|it| it.1));
        reasons.find(|it| it.forbids_replacement || !is_replaced).map(|it| it.user.clone())
    }

    /// A left-out object that this update would have to replace.
    pub fn watcher_of(&self, instance: &ResourceInstance, before: &Value, after: &Value) -> Option<Arc<str>> {
        let sees_it = |it: &&Watcher| {
            it.module == instance.module && it.attribute.as_ref().is_none_or(|name| before.get(name) != after.get(name))
        };
        self.watchers.get(&instance.config())?.iter().find(sees_it).map(|it| it.user.clone())
    }
}

/// An object that has no change, and that no provider has been asked about.
pub(crate) async fn as_stored(
    run: &Run,
    component: &ComponentInstanceAddr,
    addr: &ObjectAddr,
    stored: &StoredObject,
) -> PlannedObject {
    let prior = crate::resource::decode_stored(run, addr, stored).await;
    let ty = prior.as_ref().map_or(Type::Dynamic, |prior| prior.ty.clone());
    PlannedObject {
        stored: true,
        prior,
        ..PlannedObject::blank(component, addr, stored.meta.provider.provider.clone(), ty)
    }
}

impl Planner {
    pub(super) fn is_left_out(&self, instance: &ResourceInstance) -> bool {
        self.walk.selection.as_ref().is_some_and(|it| it.leaves_out(&self.walk.compiled, instance))
    }

    /// `node` is that of its block, if the instance is declared.
    pub(super) async fn leave_out(
        &self,
        node: Option<NodeIndex>,
        addr: &ObjectAddr,
        entry: Option<&StoredEntry>,
    ) -> Outcome<PlannedValue> {
        self.imports.lock().take(&addr.instance);
        let object = match entry {
            Some(entry) => Some(self.load_left_out(addr, entry).await?),
            None => None,
        };
        let value = self.value_of_left_out(node, addr, object.as_ref());
        match object {
            Some(object) => self.emit_left_out(object).await,
            None => self.report_left_out(addr),
        }
        Ok(PlannedValue { value: Some(value), flags: Flags::LEFT_OUT })
    }

    /// Nothing may come to need a tainted object, since that is going to be replaced.
    pub(super) fn value_of_left_out(
        &self,
        node: Option<NodeIndex>,
        addr: &ObjectAddr,
        object: Option<&PlannedObject>,
    ) -> Value {
        let prior = object.and_then(|it| it.prior.as_ref());
        if let Some((selection, node)) = self.walk.selection.as_ref().zip(node)
            && prior.is_none_or(|it| it.meta.tainted)
        {
            selection.note_lack(node, &addr.instance.module);
        }
        prior.map_or(Value::DYNAMIC, |it| it.value.clone())
    }

    /// A `moved` block moves it all the same, since half of a module's move could not be finished later.
    async fn load_left_out(&self, addr: &ObjectAddr, entry: &StoredEntry) -> Outcome<PlannedObject> {
        let slot = &entry.object.meta.provider;
        if entry.moved_from.is_some() || self.left_out.rewritten.contains(addr) {
            let resource = ResourceContext::stored(&self.walk, addr.clone(), slot).await?;
            return Ok(self.load_and_refresh(&resource, entry, false).await?.0);
        }
        Ok(as_stored(&self.walk.run, &self.walk.component, addr, &entry.object).await)
    }

    /// Leaves out an object that the plan would have changed, for the sake of `user`.
    pub(super) async fn withhold(&self, object: PlannedObject, action: Action, user: &str) {
        let name = self.walk.name_of(&object.addr);
        self.left_out.withheld.lock().insert(match action {
            Action::Update => format!("{name} is not updated, because that has to replace {user}."),
            Action::Delete => format!("{name} is not deleted, because {user} needs it."),
            _ => format!("{name} is not replaced, because {user} needs it."),
        });
        self.emit_left_out(object).await;
    }

    async fn emit_left_out(&self, object: PlannedObject) {
        let is_covered =
            self.walk.selection.as_ref().is_none_or(|it| it.selects(&self.walk.compiled, &object.addr.instance));
        if let Some(prior) = object.managed_prior().filter(|_| is_covered) {
            self.left_out.unforeseen.lock().push((object.addr.clone(), prior.meta.dependencies.clone()));
        }
        self.report_left_out(&object.addr);
        self.state.lock().has_left_out = true;
        let is_left_out = !self.left_out.rewritten.contains(&object.addr);
        self.emit(PlannedObject { is_left_out, drifted_from: None, change: None, ..object }).await;
    }

    fn report_left_out(&self, object: &ObjectAddr) {
        self.walk.run.hook(Event::ResourceOutcome {
            component: &self.walk.component,
            object,
            outcome: &ChangeOutcome::LeftOut,
            done: &[],
            left_tainted: false,
            left_deposed: None,
        });
    }

    /// Whether some of the component instance is left out.
    pub fn is_partial(&self) -> bool {
        self.walk.selection.is_some() || self.state.lock().has_left_out
    }

    /// Fails if the plan deletes what an object needs that was found to stay only after that.
    pub(super) fn check_left_out(&self, changing: &[PlannedObject]) -> Outcome {
        let run = &self.walk.run;
        let withheld = std::mem::take(&mut *self.left_out.withheld.lock());
        if !withheld.is_empty() {
            run.report(crate::targeting::withheld(withheld));
        }
        if !changing.iter().any(PlannedObject::is_deleted) {
            return Ok(());
        }
        for (addr, dependencies) in self.left_out.unforeseen.lock().iter() {
            let dependencies = dependencies.list();
            let needs = |other: &&PlannedObject| {
                let block = other.addr.instance.config();
                other.is_deleted()
                    && dependencies.binary_search(&block).is_ok()
                    && Pattern::of_dependency(&addr.instance.module, &block).covers(&(&other.addr.instance).into())
            };
            if let Some(deleted) = changing.iter().find(needs) {
                let user = self.walk.name_of(&addr.instance);
                return Err(run.fail(crate::targeting::still_needed(&user, &self.walk.name_of(&deleted.addr))));
            }
        }
        Ok(())
    }

    /// An error if the request replaces an instance that `user` needs.
    pub(super) fn refuse_replacement(&self, instance: &ResourceInstance, user: &str) -> Outcome {
        if !self.choices.replaces(&self.walk.component, instance) {
            return Ok(());
        }
        let detail = format!(
            "{} cannot be replaced while {user}, which needs it, is left out. Take that into the run as well.",
            self.walk.name_of(instance)
        );
        Err(self.walk.run.fail(Diagnostic::error("A left-out object needs this one", detail)))
    }

    /// The root outputs, and the names of those that follow only from what is left out. These are as `record` has them,
    /// or else absent.
    pub fn outputs(&self, record: Option<&ComponentRecord>) -> (Values, BTreeSet<Arc<str>>) {
        let (mut outputs, mut kept) = (self.walk.outputs(), BTreeSet::new());
        let Some(selection) = &self.walk.selection else { return (outputs, kept) };
        let untouched = self.left_out.untouched_outputs.lock();
        for (name, node) in &self.walk.compiled.modules[0].outputs {
            let stored = record.and_then(|record| record.outputs.get(name));
            let lacks = selection.lacks(*node);
            match stored {
                Some(stored) if lacks || untouched.contains(name) => _ = outputs.insert(name.clone(), stored.clone()),
                None if lacks => _ = outputs.remove(name),
                _ => continue,
            }
            kept.insert(name.clone());
        }
        (outputs, kept)
    }
}
