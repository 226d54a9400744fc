//! Keeps the checkout's record up to date around the commands that change state.

use stackwire_proto::origin;
use stackwire_proto::v1::{Deployment, Stack};
use tokio::task::spawn_blocking;

use super::record::KnownState;
use super::{Checkout, holds_objects};
use crate::Error;

impl Checkout {
    /// Remembers the state before a run can create objects, so that a crash does not make the checkout lose track of them.
    pub async fn before_apply(&mut self) -> Result<(), Error> {
        self.remember_state(true);
        let was_imported = self.known_state_index().is_some_and(|index| self.record.states[index].imported);
        if was_imported || !self.selection.store_is_flag {
            self.prefer_store();
        }
        self.save().await
    }

    /// Records whether the stack holds objects now. A state that was never created is forgotten.
    pub async fn after_apply(&mut self) -> Result<(), Error> {
        let listed = self.listed().await?;
        let is_ours = |stack: &Stack| match (&stack.origin, self.origin()) {
            (Some(bound), Some(origin)) => origin::check(&origin, bound, &self.stack).is_ok(),
            _ => true,
        };
        match (listed.filter(is_ours), self.known_state_index()) {
            (Some(stack), _) => self.remember_state(holds_objects(&stack) || stack.deployments.iter().any(is_busy)),
            (None, Some(index)) => drop(self.record.states.remove(index)),
            (None, None) => {}
        }
        self.save().await
    }

    /// An import may only be testing a backup, so this store becomes the preferred one only with the next apply.
    pub async fn after_import(&mut self) -> Result<(), Error> {
        self.remember_state(true);
        if let Some(index) = self.known_state_index() {
            self.record.states[index].imported = true;
        }
        self.after_apply().await
    }

    /// Makes this state the only one that the checkout remembers.
    pub async fn after_rebind(&mut self) -> Result<(), Error> {
        self.record.states.clear();
        self.after_apply().await
    }

    /// Makes this the store that the checkout uses now. The names in it keep their order.
    pub(super) fn prefer_store(&mut self) {
        self.record.states.sort_by_key(|state| !state.store.is_same(&self.store));
    }

    pub(super) fn known_state_index(&self) -> Option<usize> {
        self.record.states.iter().position(|state| state.stack == self.stack && state.store.is_same(&self.store))
    }

    fn to_known_state(&self, holds_objects: bool) -> KnownState {
        KnownState {
            store: self.store.clone(),
            stack: self.stack.clone(),
            named: self.origin.named,
            imported: false,
            holds_objects,
        }
    }

    pub(super) fn remember_state(&mut self, holds_objects: bool) {
        let state = self.to_known_state(holds_objects);
        match self.known_state_index() {
            Some(index) => {
                let KnownState { named, imported, .. } = self.record.states[index];
                self.record.states[index] = KnownState { named, imported, ..state };
            }
            None => self.record.states.push(state),
        }
    }

    pub(super) async fn save(&mut self) -> Result<(), Error> {
        let is_saved = self.saved.as_ref().map_or(self.record.states.is_empty(), |saved| *saved == self.record);
        if is_saved || !self.is_stack_folder {
            return Ok(());
        }
        let record = self.record.clone();
        let folder = self.folder.clone();
        match spawn_blocking(move || record.write(&folder)).await? {
            Ok(()) => self.saved = Some(self.record.clone()),
            // A checkout on a read-only disk has no `.stackwire/` to fall back on, so it cannot take the wrong state.
            Err(error) => tracing::warn!(%error, "cannot remember where the state is"),
        }
        Ok(())
    }
}

fn is_busy(deployment: &Deployment) -> bool {
    deployment.latest_run.as_ref().is_some_and(|run| !run.phase().is_final())
}
