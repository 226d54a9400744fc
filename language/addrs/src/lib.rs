//! Typed addresses, parsed and printed once.
//!
//! Every address is cheap to clone, prints as Terraform prints it, and parses back from that text.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod address;
mod key;
mod module;
mod parse;
mod pattern;
mod provider;
mod relocation;
mod resource;
mod stack;

pub use address::Address;
pub use key::{InstanceKey, Step};
pub use module::{ModuleInstance, ModulePath};
pub use parse::ParseError;
pub use pattern::{Part, PartName, Pattern};
pub use provider::{ProviderAddr, ProviderConfigAddr};
pub use relocation::{MissingKey, Move};
pub use resource::{
    Action, ActionInstance, ConfigResource, DeposedKey, ObjectAddr, Resource, ResourceInstance, ResourceMode,
};
pub use stack::{ComponentAddr, ComponentInstanceAddr, StackCallAddr, StackInstance};
