//! A component's module tree: compiled once into a graph of blocks, then walked for each instance and phase.

mod analysis;
mod blocks;
mod compile;
mod link;
mod scope;
mod selection;
mod validate;
mod values;
mod walk;

pub(crate) use blocks::{ActionBlock, CompiledProvisioner, Ignored, ResourceBlock};
pub(crate) use compile::{Compiled, Node};
pub(crate) use scope::ModuleScope;
pub(crate) use selection::Selection;
pub(crate) use validate::validate;
pub(crate) use walk::{Phase, Providers, Walk};
