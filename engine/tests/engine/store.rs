//! A journal that keeps the state in memory.

use std::time::Duration;

use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_engine::{JournalError, Object, State, StateChange, StoredIdentity, StoredObject};
use stackwire_hcl::codec::json;

/// Looks at the state after a record.
pub type Watcher = Box<dyn FnMut(&State) + Send>;

#[derive(Default)]
pub struct Store {
    pub state: Mutex<State>,
    /// Draws how long each record takes, which shuffles whatever the engine does not order.
    pub jitter: Mutex<Option<fastrand::Rng>>,
    /// How many more records are kept. Losing all after those is what a kill does.
    pub records_left: Mutex<Option<u32>>,
    pub watcher: Mutex<Option<Watcher>>,
}

impl Store {
    pub async fn record(&self, changes: Vec<StateChange>) -> Result<(), JournalError> {
        let delay = self.jitter.lock().as_mut().map(|random| Duration::from_millis(1 << random.u32(..10)));
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        if let Some(left) = self.records_left.lock().as_mut() {
            *left = left.checked_sub(1).ok_or_else(|| JournalError("the store is gone".into()))?;
        }
        let mut state = self.state.lock();
        changes.into_iter().for_each(|change| enter(&mut state, change));
        state
            .components
            .retain(|_, it| it.record.is_some() || !it.objects.is_empty() || !it.pending_operations.is_empty());
        self.watcher.lock().iter_mut().for_each(|watch| watch(&state));
        Ok(())
    }
}

fn enter(state: &mut State, change: StateChange) {
    let components = &mut state.components;
    match change {
        StateChange::Object { component, addr, object: Some(object) } => {
            components.entry(component).or_default().objects.insert(addr, stored(object));
        }
        StateChange::Object { component, addr, object: None } | StateChange::MovedAway { component, addr } => {
            components.entry(component).or_default().objects.remove(&addr);
        }
        StateChange::Stored { component, addr, object } => {
            _ = components.entry(component).or_default().objects.insert(addr, object)
        }
        StateChange::OperationStarted { component, pending } => {
            components.entry(component).or_default().pending_operations.push(pending)
        }
        StateChange::OperationCleared { component, pending } => {
            components.entry(component).or_default().pending_operations.retain(|other| *other != pending)
        }
        StateChange::Component { addr, record } => components.entry(addr).or_default().record = record,
        StateChange::Variable { name, value: Some(value) } => drop(state.variables.insert(name, value)),
        StateChange::Variable { name, value: None } => drop(state.variables.remove(&name)),
        StateChange::Output { name, value: Some(value), .. } => drop(state.outputs.insert(name, value)),
        StateChange::Output { name, value: None, .. } => drop(state.outputs.remove(&name)),
    }
}

fn stored(object: Object) -> StoredObject {
    let (plain, sensitive_paths, _) = object.value.unmark_with_paths();
    let identity = object.identity.map(|identity| StoredIdentity {
        json: json::encode(&identity.value, identity.value.ty()).unwrap().into(),
        version: identity.version,
    });
    StoredObject {
        json: json::encode(&plain, &object.ty).unwrap().into(),
        sensitive_paths,
        identity,
        meta: object.meta,
    }
}

/// Each managed object's id, which the lab provider repeats in its private data, and its address.
pub fn objects(state: &State) -> impl Iterator<Item = (&str, &ComponentInstanceAddr, &ObjectAddr)> {
    state.components.iter().flat_map(|(component, it)| {
        it.objects.iter().filter_map(move |(addr, object)| {
            Some((std::str::from_utf8(&object.meta.private).ok()?.strip_prefix("private of ")?, component, addr))
        })
    })
}
