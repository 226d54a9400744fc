//! Where a stack's code and providers come from: source addresses, bundles, dependency locks and provider caches.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod bundle;
pub mod cache;
pub mod checksum;
pub mod constant;
pub mod files;
mod location;
mod lock_file;
mod locks;
pub mod source;
mod stack_lock;
mod version;

pub use bundle::{Bundle, BundleError, ResolveError, expand_subfolder};
pub use cache::{CacheError, CachedProvider, ProviderCache, current_platform};
pub use location::Location;
pub use locks::{Lock, LockError, Locks};
pub use source::{RegistryPackage, RemotePackage, SourceAddr, SourceError};
pub use stack_lock::{LockedModule, Pin, StackLock};
pub use version::{Constraints, ModuleConstraints, Version, VersionError};
