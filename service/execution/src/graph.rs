//! Turns the engine's component dependencies into the `ComponentGraph` event, from which clients draw a run.

use stackwire_config::stack::Stack;
use stackwire_engine::component_dependencies;
use stackwire_proto::v1::ComponentGraph;
use stackwire_proto::v1::component_graph::Component;

/// A graph with more declarations or edges than this could not be drawn, nor sent as one event.
const MAX_GRAPH_SIZE: usize = 20_000;

/// Returns `None` if the graph is too large.
pub(super) fn component_graph(root: &Stack) -> Option<ComponentGraph> {
    let components = component_dependencies(root, MAX_GRAPH_SIZE)?
        .into_iter()
        .map(|(address, dependencies)| Component { address, requires: dependencies.requires.into_iter().collect() });
    Some(ComponentGraph { components: components.collect() })
}
