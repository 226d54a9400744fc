//! Selects the store and the stack that a command in a folder uses, and remembers them in the folder.
//!
//! Invariant: only a flag can switch a checkout away from the state that it remembers. Any other switch is refused.
//! Invariant: a flag on a command that changes no state holds for that command alone.

mod ambiguity;
mod record;
mod remember;
mod select;
mod stores;

use std::path::{Path, PathBuf};

use stackwire_config::names;
use stackwire_config::operations::Operations;
use stackwire_config::stack::find_stack_files;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_proto::v1::{ListStacksRequest, Origin, Stack};
use stackwire_rpcapi::threads::spawn_blocking;

use self::record::{Record, StoreKind, StoreRef};
use self::stores::{states_in_own_store, store_of};
use crate::connection::canonical;
use crate::{Connection, Error};

/// What the caller has said about the state that it means.
#[derive(Clone)]
pub struct StateSelection {
    pub stack: Option<String>,
    /// `stack` is on the command line, and not just in the environment.
    pub stack_is_flag: bool,
    /// The same for the store or the server.
    pub store_is_flag: bool,
    /// The command is `stacks rebind`, so a conflict with what the checkout remembers is no error.
    pub rebinds: bool,
    /// The command's arguments, for error messages that suggest a corrected command.
    pub arguments: Vec<String>,
}

impl StateSelection {
    /// A program has chosen its store itself, by making its client.
    pub fn for_library() -> Self {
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
    selection: StateSelection,
    store: StoreRef,
    record: Record,
    /// As the folder has it, if it has one.
    saved: Option<Record>,
    origin: Origin,
    stack: String,
    is_stack_folder: bool,
}

/// What can be read from the folder, without a store.
struct FolderInfo {
    here: Record,
    saved: Option<Record>,
    name_in_file: Option<String>,
    repository: Option<(String, String)>,
    is_stack_folder: bool,
}

impl FolderInfo {
    fn read(folder: &Path, selection: &StateSelection) -> Result<Self, Error> {
        let mut diagnostics = Diagnostics::new();
        let name_in_file = Operations::stack_name(folder, &mut diagnostics);
        if let (None, Some(error)) = (&selection.stack, diagnostics.iter().find(|diagnostic| diagnostic.is_error())) {
            return Err(Error::Settings(Box::new(error.clone())));
        }
        Ok(Self {
            here: Record::new(folder)?,
            saved: Record::read(folder)?,
            name_in_file,
            repository: crate::git::remote_and_path(folder),
            is_stack_folder: find_stack_files(folder).is_ok(),
        })
    }
}

impl Checkout {
    pub async fn open(client: &Connection, directory: &Path, selection: StateSelection) -> Result<Self, Error> {
        let folder = canonical(directory).await?;
        let read_from = folder.clone();
        let asked = selection.clone();
        let FolderInfo { here, saved, name_in_file, repository, is_stack_folder } =
            spawn_blocking(move || FolderInfo::read(&read_from, &asked)).await??;
        let store = store_of(client, &folder).await?;
        let states = match &saved {
            Some(saved) => saved.states.clone(),
            None if selection.store_is_flag && store.kind != StoreKind::Own => Vec::new(),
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
            Self { client: client.clone(), folder, selection, store, record, saved, origin, stack, is_stack_folder };
        checkout.select_state(name_in_file, original).await?;
        Ok(checkout)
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
        Ok(self
            .client
            .list_stacks(ListStacksRequest { stack: self.stack.clone(), ..Default::default() })
            .await?
            .stacks
            .pop())
    }
}

fn holds_objects(stack: &Stack) -> bool {
    stack.deployments.iter().any(|deployment| deployment.holds_objects)
}

fn folder_name(folder: &Path) -> String {
    names::from_folder(&folder.file_name().unwrap_or_default().to_string_lossy())
}
