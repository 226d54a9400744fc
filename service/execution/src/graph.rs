//! Turns the engine's component dependencies into the `ComponentGraph` event, from which clients draw a round.

use stackwire_config::stack::Stack;
use stackwire_engine::{ComponentNode, State};
use stackwire_proto::v1::ComponentGraph;
use stackwire_proto::v1::component_graph::Component;

/// A graph with more declarations or edges than this could not be drawn, nor sent as one event.
const MAX_GRAPH_SIZE: usize = 20_000;

/// Returns `None` if the graph is too large.
pub(super) fn component_graph(root: &Stack, state: &State) -> Option<ComponentGraph> {
    let component = |(address, ComponentNode { requires, is_removed })| Component {
        address,
        requires: requires.into_iter().collect(),
        removed: is_removed,
    };
    let components = stackwire_engine::component_graph(root, state, MAX_GRAPH_SIZE)?.into_iter().map(component);
    Some(ComponentGraph { components: components.collect() })
}
