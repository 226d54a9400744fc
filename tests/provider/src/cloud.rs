//! The simulated remote system.
//!
//! Invariant: a cloud in a folder changes atomically, under a lock, so any process may be killed at any moment.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::{Fault, Operation};

/// Everything that the cloud holds, and all that has happened to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct World {
    /// Each object's attributes, by its id: `NAME-N` for the Nth object of that name.
    pub objects: BTreeMap<String, Json>,
    /// The write-only passwords received, by id.
    pub passwords: BTreeMap<String, String>,
    /// When each open lease expires, if it does, by its private data.
    pub leases: BTreeMap<String, Option<Duration>>,
    /// The first fault that matches a call is applied to it.
    pub faults: Vec<Fault>,
    /// In order: `create db-1`, `update db-1`, `delete db-1`, `notify MESSAGE`, `collide API`, `hold NAME`.
    pub log: Vec<String>,
    /// Breaches of the provider protocol by the engine.
    pub misuse: Vec<String>,
    /// How many instances of the provider have been started, and how many closed.
    pub started: u32,
    pub closed: u32,
    /// The ids of the plugin processes that have been started.
    pub processes: Vec<u32>,
    /// The most changes that one process has had in flight at once.
    pub most_at_once: usize,
    /// How many plans were given the private data of an earlier one.
    pub repeated_plans: u32,
    /// Makes the plugin speak protocol 5, and insist on being asked for its schema.
    pub speaks_protocol_5: bool,
    generations: BTreeMap<String, u32>,
}

impl World {
    pub(crate) fn new_id(&mut self, name: &str) -> String {
        let generation = self.generations.entry(name.to_owned()).or_default();
        *generation += 1;
        format!("{name}-{generation}")
    }

    pub(crate) fn take_fault(&mut self, operation: Operation, name: &str) -> Option<Fault> {
        let fault = self.faults.iter_mut().find(|fault| fault.applies_to(operation, name))?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.clone())
    }

    pub(crate) fn put(&mut self, verb: &str, id: &str, object: Json) -> Result<(), String> {
        if let Some(missing) = needs(&object).find(|needed| !self.objects.contains_key(*needed)) {
            return Err(format!("{id} needs {missing}, which does not exist"));
        }
        self.objects.insert(id.to_owned(), object);
        self.log.push(format!("{verb} {id}"));
        Ok(())
    }

    /// Refuses while another object needs this one.
    pub fn delete(&mut self, id: &str) -> Result<(), String> {
        if let Some((user, _)) = self.objects.iter().find(|(_, object)| needs(object).any(|needed| needed == id)) {
            return Err(format!("{id} is still needed by {user}"));
        }
        self.objects.remove(id);
        self.passwords.remove(id);
        self.log.push(format!("delete {id}"));
        Ok(())
    }
}

fn needs(object: &Json) -> impl Iterator<Item = &str> {
    object["needs"].as_array().into_iter().flatten().filter_map(Json::as_str)
}

/// A handle on a [`World`]. Clones share it.
#[derive(Clone)]
pub struct Cloud(Arc<Shared>);

struct Shared {
    storage: Storage,
    /// The `api` of each change in flight. It is not in the world, where a killed process would leave it behind.
    changing: Mutex<Vec<Option<String>>>,
}

enum Storage {
    Memory(Box<Mutex<World>>, Instant),
    Folder(PathBuf),
}

impl Cloud {
    pub fn in_memory() -> Self {
        Self::at(Storage::Memory(Box::default(), Instant::now()))
    }

    /// The cloud that every process which names this existing folder shares.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self::at(Storage::Folder(folder.into()))
    }

    fn at(storage: Storage) -> Self {
        Self(Arc::new(Shared { storage, changing: Mutex::default() }))
    }

    /// Reads or changes the world, as one step.
    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        let folder = match &self.0.storage {
            Storage::Memory(world, _) => return act(&mut world.lock()),
            Storage::Folder(folder) => folder,
        };
        let lock = File::create(folder.join("lock")).expect("the cloud's folder is writable");
        lock.lock().expect("the cloud can be locked");
        let file = folder.join("world.json");
        let draft = folder.join("draft.json");
        let before = fs::read(&file).map_or_else(|_| Ok(World::default()), |text| serde_json::from_slice(&text));
        let before = before.expect("the cloud's file is intact");
        let mut world = before.clone();
        let result = act(&mut world);
        if world != before {
            let text = serde_json::to_vec(&world).expect("the world is plain data");
            fs::write(&draft, text).and_then(|()| fs::rename(&draft, &file)).expect("the cloud can be saved");
        }
        result
    }

    /// A copy of the world as it is now.
    pub fn world(&self) -> World {
        self.with(|world| world.clone())
    }

    /// The ids of the objects that exist, in order.
    pub fn ids(&self) -> Vec<String> {
        self.with(|world| world.objects.keys().cloned().collect())
    }

    /// The changes made since the log was last taken.
    pub fn take_log(&self) -> Vec<String> {
        self.with(|world| std::mem::take(&mut world.log))
    }

    pub fn inject(&self, fault: Fault) {
        self.with(|world| world.faults.push(fault));
    }

    /// The names of the objects whose calls have been held since the log was last taken.
    pub fn held(&self) -> Vec<String> {
        self.with(|world| world.log.iter().filter_map(|line| Some(line.strip_prefix("hold ")?.to_owned())).collect())
    }

    pub fn clear_faults(&self) {
        self.with(|world| world.faults.clear());
    }

    /// The time by which leases expire. In memory it follows tokio's clock.
    pub(crate) fn now(&self) -> Duration {
        match &self.0.storage {
            Storage::Memory(_, birth) => birth.elapsed(),
            Storage::Folder(_) => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    pub(crate) fn report_misuse(&self, what: impl Into<String>) {
        self.with(|world| world.misuse.push(what.into()));
    }

    /// Begins a change, which lasts until the result is dropped. Two at once on the same `api` collide.
    pub(crate) fn begin_change(&self, api: Option<&str>) -> Result<Change<'_>, String> {
        let mut changing = self.0.changing.lock();
        let api = api.map(str::to_owned);
        if let Some(name) = api.as_ref()
            && changing.contains(&api)
        {
            self.with(|world| world.log.push(format!("collide {name}")));
            return Err(format!("ConcurrentModificationException: {name} is being altered"));
        }
        changing.push(api.clone());
        self.with(|world| world.most_at_once = world.most_at_once.max(changing.len()));
        Ok(Change { cloud: self, api })
    }

    /// Refuses a lease's token unless that lease is open and has been renewed in time.
    pub(crate) fn check_token(&self, token: Option<&str>) -> Result<(), String> {
        let Some(name) = token.and_then(|token| token.strip_prefix(TOKEN_PREFIX)) else { return Ok(()) };
        let is_live = |(private, end): (&String, &Option<Duration>)| {
            private.split('#').next() == Some(name) && end.is_none_or(|end| end > self.now())
        };
        let live = self.with(|world| world.leases.iter().any(is_live));
        if live { Ok(()) } else { Err(format!("lease {name} is closed or expired")) }
    }
}

/// A lease's token is this and its name.
pub const TOKEN_PREFIX: &str = "lease-secret-";

pub(crate) struct Change<'a> {
    cloud: &'a Cloud,
    api: Option<String>,
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        let mut changing = self.cloud.0.changing.lock();
        if let Some(position) = changing.iter().position(|api| *api == self.api) {
            changing.swap_remove(position);
        }
    }
}
