//! The numbers by which a client names what it has opened.
//!
//! Invariant: no number is given twice, not even for different kinds, so a stale or mistaken handle finds nothing.
//! Invariant: closing a handle does not disturb an operation that already uses it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_config::Config;
use stackwire_sources::{Bundle, Locks, ProviderCache};
use tonic::Status;

use crate::encoding::{RawState, SavedPlan};

/// A kind of thing that a handle can name.
pub(super) trait Kind: Any + Send + Sync {
    const NAME: &str;
}

macro_rules! kinds {
    ($($kind:ty => $name:literal,)*) => {$(
        impl Kind for $kind {
            const NAME: &str = $name;
        }
    )*};
}

kinds! {
    Bundle => "source bundle",
    Locks => "set of dependency locks",
    ProviderCache => "provider cache",
    Config => "stack configuration",
    RawState => "state",
    crate::migration::ClassicState => "classic state",
    SavedPlan => "plan",
    super::stacks::Inspector => "stack inspector",
}

#[derive(Default)]
pub(super) struct Handles(Mutex<Table>);

#[derive(Default)]
struct Table {
    last: i64,
    open: HashMap<i64, Entry>,
}

struct Entry {
    thing: Arc<dyn Any + Send + Sync>,
    /// The handle that has to stay open as long as this one.
    parent: Option<i64>,
}

impl Handles {
    pub fn open<T: Kind>(&self, thing: T, parent: Option<i64>) -> i64 {
        let mut table = self.0.lock();
        table.last += 1;
        let handle = table.last;
        table.open.insert(handle, Entry { thing: Arc::new(thing), parent });
        handle
    }

    pub fn get<T: Kind>(&self, handle: i64) -> Result<Arc<T>, Status> {
        self.0.lock().get(handle)
    }

    /// Zero stands for none.
    pub fn get_optional<T: Kind>(&self, handle: i64) -> Result<Option<Arc<T>>, Status> {
        if handle == 0 { Ok(None) } else { self.get(handle).map(Some) }
    }

    pub fn close<T: Kind>(&self, handle: i64) -> Result<Arc<T>, Status> {
        let mut table = self.0.lock();
        let thing = table.get(handle)?;
        if let Some((child, _)) = table.open.iter().find(|(_, entry)| entry.parent == Some(handle)) {
            return Err(Status::invalid_argument(format!("this {} is in use: close handle {child} first", T::NAME)));
        }
        table.open.remove(&handle);
        Ok(thing)
    }
}

impl Table {
    fn get<T: Kind>(&self, handle: i64) -> Result<Arc<T>, Status> {
        let thing = self.open.get(&handle).and_then(|entry| entry.thing.clone().downcast().ok());
        thing.ok_or_else(|| Status::invalid_argument(format!("{handle} is not the handle of an open {}", T::NAME)))
    }
}
