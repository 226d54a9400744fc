//! Terraform modules: their declarations, call trees, references and refactoring statements.

mod check;
mod decode;
mod model;
mod move_index;
mod move_order;
mod moves;
mod reference;
mod tree;
mod tree_check;

pub(crate) use decode::decode;
pub use model::*;
pub use moves::{BlockedMove, MoveEndpoint, MoveResults, Moves};
pub use reference::{PathKind, Reference, ReferenceContext};
pub use tree::{ModuleNode, ModuleTree};
