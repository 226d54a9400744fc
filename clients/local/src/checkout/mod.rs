//! Decides whose state a command in a folder takes, and remembers it there.
//!
//! Invariant: only a flag can part a checkout from the state that it remembers. Anything else that would is refused.
//! Invariant: a flag on a command that changes no state holds for that command alone.

mod doubt;
mod git;
mod record;

use std::path::{Path, PathBuf};

use stackwire_config::names;
use stackwire_config::operations::Operations;
use stackwire_config::stack::find_stack_files;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_proto::origin;
use stackwire_proto::v1::{Deployment, ListStacksRequest, Origin, Stack};
use stackwire_runs::{LocalOptions, Location};
use stackwire_workspace::HOME;
use tokio::task::spawn_blocking;

use self::doubt::Doubt;
use self::record::{KnownState, Record, StoreKind, StoreRef};
use crate::connection::canonical;
use crate::{Connection, Error};

/// What the caller has said about the state that it means.
#[derive(Clone)]
pub struct Choice {
    pub stack: Option<String>,
    /// `stack` is on the command line, and not just in the environment.
    pub stack_is_flag: bool,
    /// The same for the store or the server.
    pub store_is_flag: bool,
    /// The checkout is to become the stack's home, whatever it remembers.
    pub rebinds: bool,
    /// Those of the command, for messages that say how to go on.
    pub arguments: Vec<String>,
}

impl Choice {
    /// A program has chosen its store itself, by making its client.
    pub fn of_program() -> Self {
        Self {
            stack: None,
            stack_is_flag: false,
            store_is_flag: true,
            rebinds: false,
            arguments: vec!["COMMAND".to_owned()],
        }
    }
}

/// A folder with the store and the stack that a command there is about.
#[derive(Clone)]
pub struct Checkout {
    client: Connection,
    folder: PathBuf,
    choice: Choice,
    store: StoreRef,
    record: Record,
    /// As the folder has it, if it has one.
    saved: Option<Record>,
    origin: Origin,
    stack: String,
    is_stack_folder: bool,
}

/// What the folder alone says.
struct Facts {
    here: Record,
    saved: Option<Record>,
    name_in_file: Option<String>,
    repository: Option<(String, String)>,
    is_stack_folder: bool,
}

impl Facts {
    fn read(folder: &Path, choice: &Choice) -> Result<Self, Error> {
        let mut diagnostics = Diagnostics::new();
        let name_in_file = Operations::stack_name(folder, &mut diagnostics);
        if let (None, Some(error)) = (&choice.stack, diagnostics.iter().find(|diagnostic| diagnostic.is_error())) {
            return Err(Error::Settings(Box::new(error.clone())));
        }
        Ok(Self {
            here: Record::new(folder)?,
            saved: Record::read(folder)?,
            name_in_file,
            repository: git::remote_and_path(folder),
            is_stack_folder: find_stack_files(folder).is_ok(),
        })
    }
}

impl Checkout {
    pub async fn open(client: &Connection, directory: &Path, choice: Choice) -> Result<Self, Error> {
        let folder = canonical(directory).await?;
        let (read_from, asked) = (folder.clone(), choice.clone());
        let Facts { here, saved, name_in_file, repository, is_stack_folder } =
            spawn_blocking(move || Facts::read(&read_from, &asked)).await??;
        let store = store_of(client, &folder).await?;
        let states = match &saved {
            Some(saved) => saved.states.clone(),
            None if choice.store_is_flag && store.kind != StoreKind::Own => Vec::new(),
            None => states_in_own_store(client, &store, &folder).await?,
        };
        let original = saved.as_ref().filter(|saved| !saved.is_of(&here));
        let folder_id = match (&saved, original) {
            (Some(saved), None) => saved.folder_id.clone(),
            _ => here.folder_id.clone(),
        };
        let (remote, path) = repository.unwrap_or_default();
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let origin = Origin {
            remote,
            path,
            folder_id: folder_id.clone(),
            folder: format!("{host}:{}", here.path),
            named: false,
        };
        let original = original.map(|record| record.path.clone());
        let mut record = here;
        (record.folder_id, record.states) = (folder_id, states);
        let stack = String::new();
        let mut checkout =
            Self { client: client.clone(), folder, choice, store, record, saved, origin, stack, is_stack_folder };
        checkout.decide(name_in_file, original).await?;
        Ok(checkout)
    }

    /// `original` is the path of the folder that this one is a copy of.
    async fn decide(&mut self, name_in_file: Option<String>, original: Option<String>) -> Result<(), Error> {
        self.update_names().await?;
        let is_remembered = self.choose_name(name_in_file.clone(), original.is_some())?;
        if let Some(original) = &original {
            self.check_copy(original)?;
        }
        self.check_store()?;
        if original.is_some() {
            // The copy is a checkout of its own from its first change of state on.
            self.record.states.clear();
        }
        // Only now is a new store made, so that a command that stops leaves none behind.
        self.store.id = self.client.get_server().await?.store_id;
        let mut listed = self.listed().await?;
        if !is_remembered && self.choice.stack.is_none() && listed.is_none() {
            listed = self.find_by_origin(name_in_file.is_some()).await?;
        }
        if self.choice.rebinds {
            return Ok(());
        }
        // A stack that a flag names can be read from anywhere. The service refuses runs and edits.
        if let (None, Some(bound), Some(origin)) =
            (&self.choice.stack, listed.as_ref().and_then(|stack| stack.origin.as_ref()), self.origin())
        {
            origin::check(&origin, bound, &self.stack)?;
        }
        if original.is_none() {
            let holds_objects = listed.as_ref().is_some_and(holds_objects);
            let is_usual = self.choice.stack.is_none() && !self.choice.store_is_flag;
            if self.position().is_some() || (holds_objects && is_usual && self.record.states.is_empty()) {
                self.note(holds_objects);
            }
            if holds_objects && is_usual {
                self.prefer_store();
            }
            self.save().await?;
        }
        Ok(())
    }

    /// Which of several names in this store is meant depends on which hold objects now.
    async fn update_names(&mut self) -> Result<(), Error> {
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
        let may_differ = self.choice.stack_is_flag || self.choice.rebinds || is_copy || !is_known_store;
        let in_use = known.iter().find(|state| state.holds_objects && !may_differ);
        let unnamed = known.iter().find(|state| !state.named);
        let given = match (self.choice.stack.clone(), name_in_file) {
            (Some(name), _) => Some((name, "STACKWIRE_STACK")),
            (None, name) => name.map(|name| (name, "stackwire.hcl")),
        };
        let (stack, named) = match (given, unnamed, &known[..]) {
            (Some((name, source)), ..) => match in_use {
                Some(state) if all.iter().all(|state| state.stack != name) => {
                    return Err(self.stop(&Doubt::NameChanged { stack: &state.stack, name: &name, source }));
                }
                _ => (name, true),
            },
            (None, Some(state), _) | (None, None, [state]) => (state.stack.clone(), state.named),
            (None, None, [first, ..]) if first.holds_objects => {
                let stacks = known.iter().map(|state| state.stack.as_str()).collect();
                return Err(self.stop(&Doubt::SeveralNames { stacks }));
            }
            (None, None, _) => (folder_name(&self.folder), false),
        };
        (self.stack, self.origin.named) = (stack, named);
        Ok(self.position().is_some())
    }

    fn check_copy(&self, original: &str) -> Result<(), Error> {
        let Choice { stack_is_flag, store_is_flag, rebinds, .. } = self.choice;
        let is_said = stack_is_flag && (store_is_flag || self.store.kind != StoreKind::Own);
        match self.position().map(|index| &self.record.states[index]) {
            Some(state) if !is_said && !rebinds => Err(self.stop(&Doubt::Copied { original, state })),
            _ => Ok(()),
        }
    }

    fn check_store(&self) -> Result<(), Error> {
        let states = &self.record.states;
        let mut in_use = states.iter().filter(|state| state.holds_objects && !self.choice.rebinds);
        let Some(state) = in_use.clone().next() else { return Ok(()) };
        let is_replaced = |it: &&KnownState| it.store.address == self.store.address && !it.store.is_same(&self.store);
        // A flag that leads to a store that has gone does not say that a new one is meant. Ports are used again.
        if let Some(state) = in_use.clone().find(is_replaced)
            && (self.store.kind != StoreKind::Server || !self.choice.store_is_flag)
            && self.position().is_none()
        {
            return Err(self.stop(&Doubt::StoreReplaced { state }));
        }
        let is_known = match self.store.kind {
            // No variable was set, which is also what forgetting one looks like.
            StoreKind::Own => state.store.is_same(&self.store),
            _ => states.iter().any(|state| state.store.is_same(&self.store)),
        };
        if is_known || self.choice.store_is_flag {
            return Ok(());
        }
        let state = in_use.find(|it| it.stack == self.stack && !it.store.is_same(&self.store)).unwrap_or(state);
        Err(self.stop(&Doubt::StateElsewhere { state, chosen: &self.store }))
    }

    /// Looks for these files' state under another name, as a clone in a folder of another name must.
    async fn find_by_origin(&mut self, is_named_in_file: bool) -> Result<Option<Stack>, Error> {
        let Some(origin) = self.origin() else { return Ok(None) };
        let mut stacks = self.client.list_stacks(ListStacksRequest::default()).await?.stacks;
        stacks.retain(holds_objects);
        let moved = stacks.iter().find(|stack| stack.origin.as_ref().is_some_and(|bound| self.has_lost_folder(bound)));
        let moved = moved.and_then(|stack| Some((stack.name.clone(), stack.origin.clone()?)));
        stacks.retain(|stack| stack.origin.as_ref().is_some_and(|bound| origin::is_same(bound, &origin)));
        let unnamed = stacks.iter().find(|stack| stack.origin.as_ref().is_some_and(|origin| !origin.named));
        match (unnamed.or(stacks.first()), unnamed.is_some()) {
            (None, _) => match moved {
                Some((stack, bound)) if !is_named_in_file => {
                    Err(self.stop(&Doubt::MovedInRepository { stack: &stack, bound: &bound, name: &self.stack }))
                }
                _ => Ok(None),
            },
            (Some(stack), _) if is_named_in_file => {
                Err(self.stop(&Doubt::NameChanged { stack: &stack.name, name: &self.stack, source: "stackwire.hcl" }))
            }
            (Some(stack), true) => {
                self.stack.clone_from(&stack.name);
                Ok(Some(stack.clone()))
            }
            (Some(_), false) => {
                Err(self.stop(&Doubt::SeveralNames { stacks: stacks.iter().map(|it| it.name.as_str()).collect() }))
            }
        }
    }

    /// Whether an origin is in this repository, at a path where this checkout has no stack.
    fn has_lost_folder(&self, bound: &Origin) -> bool {
        let top = self.folder.ancestors().nth(Path::new(&self.origin.path).components().count());
        let is_same_repository = !bound.remote.is_empty() && bound.remote.eq_ignore_ascii_case(&self.origin.remote);
        is_same_repository && top.is_some_and(|top| find_stack_files(&top.join(&bound.path)).is_err())
    }

    fn stop(&self, doubt: &Doubt) -> Error {
        doubt.error(&self.choice.arguments)
    }

    pub fn stack(&self) -> &str {
        &self.stack
    }

    /// For requests. A store in the folder itself has no other users to guard against.
    pub fn origin(&self) -> Option<Origin> {
        if self.store.kind == StoreKind::Own { None } else { Some(self.origin.clone()) }
    }

    /// The repository that the stack's state belongs to, if it belongs to one.
    pub async fn repository(&self) -> Result<Option<String>, Error> {
        let bound = self.listed().await?.and_then(|stack| stack.origin);
        let origin = if self.is_stack_folder { bound.or_else(|| Some(self.origin.clone())) } else { bound };
        Ok(origin.map(|origin| origin.remote).filter(|remote| !remote.is_empty()))
    }

    pub fn is_stack_folder(&self) -> bool {
        self.is_stack_folder
    }

    /// The server's URL, or the store's path or URL.
    pub fn store_address(&self) -> &str {
        &self.store.address
    }

    /// The address of another store in which the checkout remembers objects.
    pub fn other_store(&self) -> Option<&str> {
        let other = self.record.states.iter().find(|state| state.holds_objects && !state.store.is_same(&self.store));
        other.map(|state| state.store.address.as_str())
    }

    /// The stack as the store lists it, if it does.
    pub async fn listed(&self) -> Result<Option<Stack>, Error> {
        Ok(self.client.list_stacks(ListStacksRequest { stack: self.stack.clone() }).await?.stacks.pop())
    }

    /// Remembers the state before a run can create objects, so that a crash does not part the checkout from them.
    pub async fn before_apply(&mut self) -> Result<(), Error> {
        self.note(true);
        let was_imported = self.position().is_some_and(|index| self.record.states[index].imported);
        if was_imported || !self.choice.store_is_flag {
            self.prefer_store();
        }
        self.save().await
    }

    /// Notes whether the stack holds objects now. A state that never came to be is forgotten again.
    pub async fn after_apply(&mut self) -> Result<(), Error> {
        let listed = self.listed().await?;
        let is_ours = |stack: &Stack| match (&stack.origin, self.origin()) {
            (Some(bound), Some(origin)) => origin::check(&origin, bound, &self.stack).is_ok(),
            _ => true,
        };
        match (listed.filter(is_ours), self.position()) {
            (Some(stack), _) => self.note(holds_objects(&stack) || stack.deployments.iter().any(is_busy)),
            (None, Some(index)) => drop(self.record.states.remove(index)),
            (None, None) => {}
        }
        self.save().await
    }

    /// The state has moved here once the checkout goes on to use it. Until then, the import may be a backup's test.
    pub async fn after_import(&mut self) -> Result<(), Error> {
        self.note(true);
        if let Some(index) = self.position() {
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
    fn prefer_store(&mut self) {
        self.record.states.sort_by_key(|state| !state.store.is_same(&self.store));
    }

    fn position(&self) -> Option<usize> {
        self.record.states.iter().position(|state| state.stack == self.stack && state.store.is_same(&self.store))
    }

    fn as_state(&self, holds_objects: bool) -> KnownState {
        KnownState {
            store: self.store.clone(),
            stack: self.stack.clone(),
            named: self.origin.named,
            imported: false,
            holds_objects,
        }
    }

    fn note(&mut self, holds_objects: bool) {
        let state = self.as_state(holds_objects);
        match self.position() {
            Some(index) => {
                let KnownState { named, imported, .. } = self.record.states[index];
                self.record.states[index] = KnownState { named, imported, ..state };
            }
            None => self.record.states.push(state),
        }
    }

    async fn save(&mut self) -> Result<(), Error> {
        let is_saved = self.saved.as_ref().map_or(self.record.states.is_empty(), |saved| *saved == self.record);
        if is_saved || !self.is_stack_folder {
            return Ok(());
        }
        let (record, folder) = (self.record.clone(), self.folder.clone());
        match spawn_blocking(move || record.write(&folder)).await? {
            Ok(()) => self.saved = Some(self.record.clone()),
            // A checkout on a read-only disk has no `.stackwire/` to fall back on, so it cannot take the wrong state.
            Err(error) => tracing::warn!(%error, "cannot remember where the state is"),
        }
        Ok(())
    }
}

fn holds_objects(stack: &Stack) -> bool {
    stack.deployments.iter().any(|deployment| deployment.holds_objects)
}

fn is_busy(deployment: &Deployment) -> bool {
    deployment.latest_run.as_ref().is_some_and(|run| !run.phase().is_final())
}

fn folder_name(folder: &Path) -> String {
    names::from_folder(&folder.file_name().unwrap_or_default().to_string_lossy())
}

async fn store_of(client: &Connection, folder: &Path) -> Result<StoreRef, Error> {
    let own = Location::folder(&folder.join(HOME)).to_string();
    let (kind, address) = match client.store_location() {
        None => (StoreKind::Server, client.address()),
        Some(Location::Postgres(_)) => (StoreKind::Database, client.address()),
        Some(Location::Sqlite(_)) if client.address() == own => (StoreKind::Own, HOME),
        Some(Location::Sqlite(_)) => (StoreKind::File, client.address()),
    };
    let id = match client.store_location() {
        Some(Location::Sqlite(database)) if !database.exists() => StoreRef::NEW.to_owned(),
        _ => client.get_server().await?.store_id,
    };
    Ok(StoreRef { kind, id, address: address.to_owned() })
}

/// What a folder without a record has in its `.stackwire/`, as after the applies of a program or an earlier release.
async fn states_in_own_store(client: &Connection, chosen: &StoreRef, folder: &Path) -> Result<Vec<KnownState>, Error> {
    let list = async |client: &Connection| {
        let stacks = client.list_stacks(ListStacksRequest::default()).await?.stacks;
        Ok::<_, Error>((store_of(client, folder).await?, stacks))
    };
    let (store, mut stacks) = match Location::folder(&folder.join(HOME)) {
        _ if chosen.kind == StoreKind::Own && chosen.id != StoreRef::NEW => list(client).await?,
        Location::Sqlite(database) if database.exists() => {
            let own = Connection::local(LocalOptions::new(folder))?;
            let listed = list(&own).await;
            own.close().await;
            listed?
        }
        _ => return Ok(Vec::new()),
    };
    // A server that runs in this folder keeps the stacks of other folders here too.
    stacks.retain(|stack| stack.origin.is_none() && stack.deployments.iter().any(|it| it.state_version > 0));
    let (usual_name, count) = (folder_name(folder), stacks.len());
    let state = |stack: Stack| KnownState {
        store: store.clone(),
        named: count > 1 && stack.name != usual_name,
        imported: false,
        holds_objects: holds_objects(&stack),
        stack: stack.name,
    };
    Ok(stacks.into_iter().map(state).collect())
}
