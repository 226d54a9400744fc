//! Walks a stack and the stacks that it embeds, in every phase.
//!
//! A phase has two stages. The first goes forwards through every instance of every stack, and plans or applies
//! the components that stay. The second takes the removed components, dependents first. An apply may destroy
//! some of those earlier, as `removal_schedule` says.

mod announce;
mod applying;
mod arguments;
mod compiled_config;
mod dependencies;
mod driver;
mod expand;
mod frame;
mod graph;
mod inspecting;
mod planning;
mod read_ahead;
mod reads;
mod removal_order;
mod removal_schedule;
mod root_values;
mod scope;
mod selection;
mod validating;

pub(crate) use announce::Announced;
pub use applying::apply;
pub use dependencies::{ComponentDependencies, ComponentNode, component_dependencies, component_graph};
pub use inspecting::{Inspected, inspect};
pub use planning::plan;
pub use validating::validate;
