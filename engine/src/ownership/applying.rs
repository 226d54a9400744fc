//! Keeps an apply from deleting an object that another address holds, or has just created again.
//!
//! Invariant: a create and a delete that may be of one object are never in flight together. So either the object is
//! deleted and then made anew, or the delete learns of its new owner.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, DeposedKey, ObjectAddr, ProviderConfigAddr, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hooks::{Action, Step};
use tokio::sync::Notify;

use super::SettingsFingerprint;
use super::fingerprint::{Attribute, Fingerprint, TypeKey, identity_attributes, type_key};
use super::index::Index;
use crate::module::Walk;
use crate::resource::ResourceContext;
use crate::run::Run;
use crate::slots::Permit;
use crate::{Object, PlannedObject, SharedObject, StateChange};

/// The objects that one apply is to delete.
pub(crate) struct Deletions {
    /// Creates of other types need no care.
    types: HashSet<TypeKey>,
    progress: Mutex<Progress>,
    call_ended: Notify,
}

#[derive(Default)]
struct Progress {
    /// By their addresses in the plan, until they have left the state.
    pending: BTreeMap<ComponentInstanceAddr, BTreeMap<ObjectAddr, Deletion>>,
    /// Each with its address as text.
    created: Index<(SettingsFingerprint, Arc<str>)>,
    creating: HashMap<u64, Fingerprint>,
    deleting: HashMap<u64, (Fingerprint, Arc<[Attribute]>)>,
    calls_begun: u64,
}

struct Deletion {
    object: Fingerprint,
    identity_attributes: Arc<[Attribute]>,
    slot: ProviderConfigAddr,
    /// Unknown until the walk has reached its component.
    settings: SettingsFingerprint,
    /// Set once a `create_before_destroy` replacement has deposed it.
    deposed_as: Option<DeposedKey>,
    /// What the plan has found.
    other_owner: Option<Arc<str>>,
}

/// Lasts from before a create or a delete is sent until its result is recorded.
pub(crate) struct CallInFlight<'a> {
    deletions: &'a Deletions,
    number: u64,
}

impl Drop for CallInFlight<'_> {
    fn drop(&mut self) {
        let mut progress = self.deletions.progress.lock();
        progress.creating.remove(&self.number);
        progress.deleting.remove(&self.number);
        self.deletions.call_ended.notify_waiters();
    }
}

impl PlannedObject {
    pub(crate) fn managed_prior(&self) -> Option<&Object> {
        if self.addr.instance.resource.mode == ResourceMode::Managed { self.prior.as_ref() } else { None }
    }
}

impl Deletions {
    pub fn new<'a>(objects: impl Iterator<Item = &'a PlannedObject>, shared: &[SharedObject]) -> Self {
        let owners: HashMap<_, _> = shared.iter().map(|it| ((&it.component, &it.addr), &it.other_owner)).collect();
        let mut progress = Progress::default();
        let mut types = HashSet::new();
        for object in objects {
            let Some((change, prior)) = object.change.as_ref().zip(object.managed_prior()) else { continue };
            // The built-in provider's objects exist only in the state, so no create can make one again.
            let is_shared = || owners.contains_key(&(&object.component, &object.addr));
            let is_deleted = change.action == Action::Delete || object.is_deleted();
            if !is_deleted || (object.provider.is_built_in() && !is_shared()) {
                continue;
            }
            let deletion = Deletion {
                object: Fingerprint::of(&object.addr, prior),
                identity_attributes: identity_attributes(prior).into(),
                slot: prior.meta.provider.clone(),
                settings: SettingsFingerprint::default(),
                deposed_as: None,
                other_owner: owners.get(&(&object.component, &object.addr)).map(|&owner| owner.clone()),
            };
            types.insert(deletion.object.type_key);
            progress.pending.entry(object.component.clone()).or_default().insert(object.addr.clone(), deletion);
        }
        Deletions { types, progress: Mutex::new(progress), call_ended: Notify::new() }
    }

    pub fn has_any_in(&self, component: &ComponentInstanceAddr) -> bool {
        self.progress.lock().pending.contains_key(component)
    }

    pub fn set_providers(&self, walk: &Walk) {
        let mut progress = self.progress.lock();
        for deletion in progress.pending.get_mut(&walk.component).into_iter().flat_map(BTreeMap::values_mut) {
            deletion.settings = walk.settings_fingerprint(&deletion.slot);
        }
    }

    /// Waits until no delete is in flight whose object this create may make.
    pub async fn begin_create(
        &self,
        resource: &ResourceContext<'_>,
        planned: &stackwire_providers::Object,
        permit: &mut Option<Permit>,
    ) -> Option<CallInFlight<'_>> {
        let type_key = self.watched_type(resource)?;
        let identity = resource.schema.identity.as_ref().map(|schema| schema.version).zip(planned.identity.as_ref());
        let planned = Fingerprint::new(type_key, &planned.value, identity);
        let try_begin = |progress: &mut Progress, number| {
            let is_free = !progress.deleting.values().any(|(object, names)| planned.may_become(object, names));
            if is_free {
                progress.creating.insert(number, planned.clone());
            }
            is_free
        };
        Some(self.begin(try_begin, permit).await)
    }

    /// Waits until no create is in flight that may make the object.
    pub async fn begin_delete(&self, planned: &PlannedObject, permit: &mut Option<Permit>) -> Option<CallInFlight<'_>> {
        let (object, names) =
            self.progress.lock().deletion(planned).map(|it| (it.object.clone(), it.identity_attributes.clone()))?;
        let try_begin = |progress: &mut Progress, number| {
            let is_free = !progress.creating.values().any(|planned| planned.may_become(&object, &names));
            if is_free {
                progress.deleting.insert(number, (object.clone(), names.clone()));
            }
            is_free
        };
        Some(self.begin(try_begin, permit).await)
    }

    async fn begin(
        &self,
        try_begin: impl Fn(&mut Progress, u64) -> bool,
        permit: &mut Option<Permit>,
    ) -> CallInFlight<'_> {
        loop {
            let call_ended = self.call_ended.notified();
            {
                let mut progress = self.progress.lock();
                let number = progress.calls_begun;
                if try_begin(&mut progress, number) {
                    progress.calls_begun += 1;
                    return CallInFlight { deletions: self, number };
                }
            }
            // The other call may need this permit in order to end.
            *permit = None;
            call_ended.await;
        }
    }

    fn watched_type(&self, resource: &ResourceContext<'_>) -> Option<TypeKey> {
        if self.types.is_empty() {
            return None;
        }
        self.types.get(&type_key(&resource.slot.provider, resource.type_name())).copied()
    }

    /// `deposed_as` is the key of the object that this one has taken the place of.
    pub fn record_created(&self, resource: &ResourceContext<'_>, object: &Object, deposed_as: Option<DeposedKey>) {
        if self.watched_type(resource).is_none() {
            return;
        }
        let created = Fingerprint::of(&resource.addr, object);
        let mut progress = self.progress.lock();
        progress.created.insert(created, (resource.provider.fingerprint.clone(), resource.name().into()));
        if let Some(old) = progress.pending.get_mut(&resource.walk.component).and_then(|it| it.get_mut(&resource.addr))
        {
            old.deposed_as = deposed_as;
        }
    }

    pub fn record_deleted(&self, planned: &PlannedObject) {
        if let Some(pending) = self.progress.lock().pending.get_mut(&planned.component) {
            pending.remove(&planned.addr);
        }
    }

    /// The change that forgets the object, if another address holds it.
    pub fn forget_if_held(&self, run: &Run, planned: &PlannedObject) -> Option<StateChange> {
        let progress = self.progress.lock();
        let change = progress.forget_if_held(run, &planned.component, &planned.addr, progress.deletion(planned)?)?;
        drop(progress);
        self.record_deleted(planned);
        Some(change)
    }

    /// The same for the deletes that were skipped or deferred, so that the apply leaves no object with two owners.
    pub fn forget_all_held(&self, run: &Run) -> Forgotten {
        let progress = self.progress.lock();
        let mut forgotten = Forgotten::default();
        for (component, pending) in &progress.pending {
            for (addr, deletion) in pending {
                if let Some(change) = progress.forget_if_held(run, component, addr, deletion) {
                    forgotten.changes.push(change);
                    forgotten.steps.push((component.clone(), addr.clone(), Step::Forget));
                }
            }
        }
        forgotten
    }
}

impl Progress {
    fn deletion(&self, planned: &PlannedObject) -> Option<&Deletion> {
        self.pending.get(&planned.component)?.get(&planned.addr)
    }

    fn forget_if_held(
        &self,
        run: &Run,
        component: &ComponentInstanceAddr,
        planned_addr: &ObjectAddr,
        deletion: &Deletion,
    ) -> Option<StateChange> {
        let mut creators = self.created.find(&deletion.object);
        let creator = creators.find(|(settings, _)| settings.agrees_with(&deletion.settings) == Some(true));
        let owner = deletion.other_owner.as_ref().or(creator.map(|(_, name)| name))?;
        let addr = deletion.deposed_as.map_or_else(|| planned_addr.clone(), |key| planned_addr.instance.deposed(key));
        let detail = format!(
            "{component}.{addr} was to be deleted, but {owner} holds the same object. It has left the state at this address."
        );
        run.report(Diagnostic::warning("An object was forgotten, not deleted", detail));
        Some(StateChange::object(component, &addr, None))
    }
}

/// Changes to the state, with the steps of planned objects that they complete.
#[derive(Default)]
pub(crate) struct Forgotten {
    pub changes: Vec<StateChange>,
    pub steps: Vec<(ComponentInstanceAddr, ObjectAddr, Step)>,
}

/// Takes out of the state each object that the plan forgets at one address and imports at another. These changes come
/// first in the apply, so that the object never has both addresses.
pub(crate) fn forget_before_import(mut objects: Vec<&mut PlannedObject>) -> Forgotten {
    let mut imported = Index::default();
    for object in &objects {
        if let (Some(prior), true) = (&object.prior, object.change.as_ref().is_some_and(|it| it.import.is_some())) {
            imported.insert(Fingerprint::of(&object.addr, prior), ());
        }
    }
    let mut forgotten = Forgotten::default();
    objects.retain(|object| object.change.as_ref().is_some_and(|change| change.action == Action::Forget));
    for object in objects {
        let Some(prior) = object.managed_prior() else { continue };
        if imported.find(&Fingerprint::of(&object.addr, prior)).next().is_some() {
            let steps = if object.moved_from.is_some() { &[Step::Move, Step::Forget][..] } else { &[Step::Forget] };
            forgotten.steps.extend(steps.iter().map(|&step| (object.component.clone(), object.addr.clone(), step)));
            let instance = object.moved_from.take().unwrap_or_else(|| object.addr.instance.clone());
            forgotten.changes.push(StateChange::object(
                &object.component,
                &ObjectAddr { instance, ..object.addr },
                None,
            ));
            object.prior = None;
            object.stored = false;
        }
    }
    forgotten
}
