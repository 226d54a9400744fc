//! Chooses the stack's name, and refuses a name or a store that conflicts with what the checkout remembers.

use std::path::Path;

use stackwire_config::stack::find_stack_files;
use stackwire_proto::origin;
use stackwire_proto::v1::{ListStacksRequest, Origin, Stack};
use tokio::task::spawn_blocking;

use super::ambiguity::Ambiguity;
use super::record::{KnownState, StoreKind};
use super::{Checkout, StateSelection, folder_name, holds_objects};
use crate::Error;

impl Checkout {
    /// `original` is the path of the folder that this one is a copy of.
    pub(super) async fn select_state(
        &mut self,
        name_in_file: Option<String>,
        original: Option<String>,
    ) -> Result<(), Error> {
        self.refresh_known_states().await?;
        let is_remembered = self.choose_name(name_in_file.clone(), original.is_some())?;
        if let Some(original) = &original {
            self.check_copy(original)?;
        }
        self.check_store()?;
        if original.is_some() {
            // A copy does not inherit the original's states. Its own record is saved when it first changes state.
            self.record.states.clear();
        }
        // Only now is a new store made, so that a command that stops leaves none behind.
        self.store.id = self.client.get_server().await?.store_id;
        let mut listed = self.listed().await?;
        if !is_remembered && self.selection.stack.is_none() && listed.is_none() {
            listed = self.find_by_origin(name_in_file.is_some()).await?;
        }
        if self.selection.rebinds {
            return Ok(());
        }
        // A stack that a flag names can be read from anywhere. The service refuses runs and edits.
        if let (None, Some(bound), Some(origin)) =
            (&self.selection.stack, listed.as_ref().and_then(|stack| stack.origin.as_ref()), self.origin())
        {
            origin::check(&origin, bound, &self.stack)?;
        }
        if original.is_none() {
            let holds_objects = listed.as_ref().is_some_and(holds_objects);
            let has_no_flags = self.selection.stack.is_none() && !self.selection.store_is_flag;
            if self.known_state_index().is_some() || (holds_objects && has_no_flags && self.record.states.is_empty()) {
                self.remember_state(holds_objects);
            }
            if holds_objects && has_no_flags {
                self.prefer_store();
            }
            self.save().await?;
        }
        Ok(())
    }

    /// Which of several names in this store is meant depends on which hold objects now.
    async fn refresh_known_states(&mut self) -> Result<(), Error> {
        let known: Vec<_> = self.record.states.iter_mut().filter(|state| state.store.is_same(&self.store)).collect();
        if known.len() > 1 {
            let stacks = self.client.list_stacks(ListStacksRequest::default()).await?.stacks;
            for state in known {
                state.holds_objects = stacks.iter().any(|stack| stack.name == state.stack && holds_objects(stack));
            }
        }
        Ok(())
    }

    /// Says whether the checkout remembers that name in this store.
    fn choose_name(&mut self, name_in_file: Option<String>, is_copy: bool) -> Result<bool, Error> {
        let all = &self.record.states;
        let mut known: Vec<&KnownState> = all.iter().filter(|state| state.store.is_same(&self.store)).collect();
        let is_known_store = !known.is_empty();
        if !is_known_store {
            // State that moves to another store keeps its name.
            known.extend(all.first());
        }
        if known.iter().any(|state| state.holds_objects) {
            known.retain(|state| state.holds_objects);
        }
        let may_differ = self.selection.stack_is_flag || self.selection.rebinds || is_copy || !is_known_store;
        let in_use = known.iter().find(|state| state.holds_objects && !may_differ);
        let unnamed = known.iter().find(|state| !state.named);
        let given = match (self.selection.stack.clone(), name_in_file) {
            (Some(name), _) => Some((name, "STACKWIRE_STACK")),
            (None, name) => name.map(|name| (name, "stackwire.hcl")),
        };
        let (stack, named) = match (given, unnamed, &known[..]) {
            (Some((name, source)), ..) => match in_use {
                Some(state) if all.iter().all(|state| state.stack != name) => {
                    return Err(self.ambiguity_error(&Ambiguity::NameChanged {
                        stack: &state.stack,
                        name: &name,
                        source,
                    }));
                }
                _ => (name, true),
            },
            (None, Some(state), _) | (None, None, [state]) => (state.stack.clone(), state.named),
            (None, None, [first, ..]) if first.holds_objects => {
                let stacks = known.iter().map(|state| state.stack.as_str()).collect();
                return Err(self.ambiguity_error(&Ambiguity::SeveralNames { stacks }));
            }
            (None, None, _) => (folder_name(&self.folder), false),
        };
        (self.stack, self.origin.named) = (stack, named);
        Ok(self.known_state_index().is_some())
    }

    fn check_copy(&self, original: &str) -> Result<(), Error> {
        let StateSelection { stack_is_flag, store_is_flag, rebinds, .. } = self.selection;
        let is_explicit = stack_is_flag && (store_is_flag || self.store.kind != StoreKind::Own);
        match self.known_state_index().map(|index| &self.record.states[index]) {
            Some(state) if !is_explicit && !rebinds => {
                Err(self.ambiguity_error(&Ambiguity::Copied { original, state }))
            }
            _ => Ok(()),
        }
    }

    fn check_store(&self) -> Result<(), Error> {
        let states = &self.record.states;
        let mut in_use = states.iter().filter(|state| state.holds_objects && !self.selection.rebinds);
        let Some(state) = in_use.clone().next() else { return Ok(()) };
        let is_replaced = |it: &&KnownState| it.store.address == self.store.address && !it.store.is_same(&self.store);
        // A flag that names a replaced store is refused too, except `--server`: another server may reuse the port.
        if let Some(state) = in_use.clone().find(is_replaced)
            && (self.store.kind != StoreKind::Server || !self.selection.store_is_flag)
            && self.known_state_index().is_none()
        {
            return Err(self.ambiguity_error(&Ambiguity::StoreReplaced { state }));
        }
        let is_known = match self.store.kind {
            // The user may have forgotten to set a variable, so this must be the store that is in use.
            StoreKind::Own => state.store.is_same(&self.store),
            _ => states.iter().any(|state| state.store.is_same(&self.store)),
        };
        if is_known || self.selection.store_is_flag {
            return Ok(());
        }
        let state = in_use.find(|it| it.stack == self.stack && !it.store.is_same(&self.store)).unwrap_or(state);
        Err(self.ambiguity_error(&Ambiguity::StateElsewhere { state, chosen: &self.store }))
    }

    /// Looks for these files' state under another name, as a clone in a folder of another name must.
    async fn find_by_origin(&mut self, is_named_in_file: bool) -> Result<Option<Stack>, Error> {
        let Some(origin) = self.origin() else { return Ok(None) };
        let mut stacks = self.client.list_stacks(ListStacksRequest::default()).await?.stacks;
        stacks.retain(holds_objects);
        let mut moved = None;
        for stack in &stacks {
            if let Some(bound) = &stack.origin
                && self.is_folder_gone(bound).await?
            {
                moved = Some((stack.name.clone(), bound.clone()));
                break;
            }
        }
        stacks.retain(|stack| stack.origin.as_ref().is_some_and(|bound| origin::is_same(bound, &origin)));
        let unnamed = stacks.iter().find(|stack| stack.origin.as_ref().is_some_and(|origin| !origin.named));
        match (unnamed.or(stacks.first()), unnamed.is_some()) {
            (None, _) => match moved {
                Some((stack, bound)) if !is_named_in_file => Err(self.ambiguity_error(&Ambiguity::MovedInRepository {
                    stack: &stack,
                    bound: &bound,
                    name: &self.stack,
                })),
                _ => Ok(None),
            },
            (Some(stack), _) if is_named_in_file => Err(self.ambiguity_error(&Ambiguity::NameChanged {
                stack: &stack.name,
                name: &self.stack,
                source: "stackwire.hcl",
            })),
            (Some(stack), true) => {
                self.stack.clone_from(&stack.name);
                Ok(Some(stack.clone()))
            }
            (Some(_), false) => Err(self.ambiguity_error(&Ambiguity::SeveralNames {
                stacks: stacks.iter().map(|it| it.name.as_str()).collect(),
            })),
        }
    }

    /// Whether an origin is in this repository, at a path where this checkout has no stack.
    async fn is_folder_gone(&self, bound: &Origin) -> Result<bool, Error> {
        let top = self.folder.ancestors().nth(Path::new(&self.origin.path).components().count());
        let is_same_repository = !bound.remote.is_empty() && bound.remote.eq_ignore_ascii_case(&self.origin.remote);
        match top {
            Some(top) if is_same_repository => {
                let folder = top.join(&bound.path);
                Ok(spawn_blocking(move || find_stack_files(&folder).is_err()).await?)
            }
            _ => Ok(false),
        }
    }

    fn ambiguity_error(&self, ambiguity: &Ambiguity) -> Error {
        ambiguity.error(&self.selection.arguments)
    }
}
