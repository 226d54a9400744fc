//! Holds the barrier graph to the ordering rules written out pair by pair.

use petgraph::algo::{has_path_connecting, is_cyclic_directed};
use stackwire_addrs::{ConfigResource, InstanceKey, ModuleInstance, ResourceInstance};

use super::{Kind, Step, order};
use crate::Dependencies;
use crate::graph::{DiGraph, NodeIndex, Strength};

type Graph = DiGraph<(), Strength>;

struct Operation {
    instance: ResourceInstance,
    kind: Kind,
    dependencies: Dependencies,
}

fn many_blocks(name: &str, count: usize) -> Dependencies {
    (0..count).map(|index| format!("t.{name}{index}").parse().unwrap()).collect()
}

/// Blocks depend only on earlier ones, and those of the second half lie in a module with two instances.
fn random_plan(random: &mut fastrand::Rng, has_large_sets: bool) -> Vec<Operation> {
    let mut blocks: Vec<(ConfigResource, Dependencies)> = Vec::new();
    let unchanging = if has_large_sets { many_blocks("unchanging", 70) } else { Dependencies::default() };
    for index in 0..random.usize(2..7) {
        let earlier: Vec<_> = blocks.iter().filter(|_| random.bool()).collect();
        let further = earlier.iter().map(|(_, its)| its).chain(random.bool().then_some(&unchanging));
        let dependencies = Dependencies::union(earlier.iter().map(|(block, _)| block.clone()), further);
        blocks.push((format!("{}t.r{index}", if index > 2 { "module.m." } else { "" }).parse().unwrap(), dependencies));
    }
    let flagged: Vec<_> = blocks.iter().filter(|_| random.u8(..4) == 0).collect();
    let mut operations = Vec::new();
    for (block, dependencies) in &blocks {
        let creates_before_destroy = flagged.iter().any(|(other, its)| other == block || its.list().contains(block));
        let modules: &[&str] = if block.module.is_root() { &[""] } else { &["module.m[0]", "module.m[1]"] };
        for (module, key) in modules.iter().flat_map(|module| (0..2).map(move |key| (module, key))) {
            let instance = block.resource.instance(module.parse::<ModuleInstance>().unwrap(), InstanceKey::Int(key));
            let kinds = match (random.u8(..4), creates_before_destroy) {
                (0, _) => vec![],
                (1, _) => vec![Kind::Write],
                (2, true) => vec![Kind::DeleteLast],
                (2, false) => vec![Kind::Delete],
                (_, true) => vec![Kind::Write, Kind::DeleteLast],
                (_, false) => vec![Kind::Write, Kind::DeleteToReplace],
            };
            let operation = |kind| Operation { instance: instance.clone(), kind, dependencies: dependencies.clone() };
            operations.extend(kinds.into_iter().map(operation));
        }
    }
    operations
}

fn depends_on(b: &Operation, a: &Operation) -> bool {
    let are_strangers = b.instance.module != a.instance.module && b.instance.module.path() == a.instance.module.path();
    b.dependencies.list().contains(&a.instance.config()) && !are_strangers
}

fn must_precede(first: &Operation, second: &Operation) -> bool {
    let are_related = first.instance == second.instance || depends_on(first, second) || depends_on(second, first);
    match (first.kind, second.kind) {
        (Kind::Write, Kind::Write) => depends_on(second, first),
        (Kind::Write, delete) => are_related && delete == Kind::DeleteLast,
        (delete, Kind::Write) => are_related && delete != Kind::DeleteLast,
        _ => depends_on(first, second),
    }
}

fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |one| (0..count).map(move |other| (one, other))).filter(|(one, other)| one != other)
}

fn pairwise(operations: &[Operation], applies: impl Fn(&Operation, &Operation) -> bool) -> Graph {
    let mut graph = Graph::new();
    operations.iter().for_each(|_| _ = graph.add_node(()));
    for (one, other) in pairs(operations.len()).filter(|&(one, other)| applies(&operations[one], &operations[other])) {
        graph.add_edge(NodeIndex::new(one), NodeIndex::new(other), Strength::Required);
    }
    graph
}

fn steps(operations: &[Operation]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for (index, Operation { instance, kind, dependencies }) in operations.iter().enumerate() {
        let node = NodeIndex::new(index);
        steps.push(Step {
            node,
            kind: *kind,
            instance,
            is_deposed: false,
            stored: Some(dependencies),
            configured: Some(dependencies),
        });
    }
    steps
}

#[test]
fn barriers_order_exactly_what_the_pairwise_rules_order() {
    for seed in 0..400 {
        let operations = random_plan(&mut fastrand::Rng::with_seed(seed), seed % 2 == 1);
        let naive = pairwise(&operations, must_precede);
        let are_writes = |one: &Operation, other: &Operation| one.kind == Kind::Write && other.kind == Kind::Write;
        let mut graph = pairwise(&operations, |one, other| are_writes(one, other) && must_precede(one, other));
        assert_eq!(order(&mut graph, &steps(&operations)), [], "seed {seed}");
        assert!(!is_cyclic_directed(&graph), "seed {seed}");
        for (one, other) in pairs(operations.len()) {
            let precedes = |graph| has_path_connecting(graph, NodeIndex::new(one), NodeIndex::new(other), None);
            assert_eq!(precedes(&graph), precedes(&naive), "seed {seed}: operations {one} and {other}");
        }
    }
}

#[test]
fn edges_grow_with_the_number_of_instances() {
    let operation = |name: &str, key, dependencies: &[&str]| Operation {
        instance: format!("t.{name}[{key}]").parse().unwrap(),
        kind: Kind::Delete,
        dependencies: dependencies.iter().map(|it| it.parse().unwrap()).collect(),
    };
    let operations: Vec<_> =
        (0..500).flat_map(|key| [operation("a", key, &[]), operation("b", key, &["t.a"])]).collect();
    let mut graph = Graph::new();
    operations.iter().for_each(|_| _ = graph.add_node(()));
    order(&mut graph, &steps(&operations));
    assert_eq!(graph.edge_count(), 2 * operations.len() + 1);
}

fn delete(addr: &str, dependencies: &Dependencies) -> Operation {
    Operation { instance: addr.parse().unwrap(), kind: Kind::Delete, dependencies: dependencies.clone() }
}

fn ordered(operations: &[Operation]) -> Graph {
    let mut graph = Graph::new();
    operations.iter().for_each(|_| _ = graph.add_node(()));
    assert_eq!(order(&mut graph, &steps(operations)), []);
    graph
}

#[test]
fn edges_grow_with_the_number_of_blocks() {
    let first = many_blocks("a", 500);
    let mut chain = Dependencies::default();
    let mut operations = Vec::new();
    for index in 0..500 {
        let own = Dependencies::union(["module.m.t.b".parse().unwrap()], [&first]);
        operations.push(delete(&format!("t.a{index}"), &chain));
        operations.push(delete(&format!("module.m[{index}].t.b"), &first));
        operations.push(delete(&format!("module.m[{index}].t.c"), &own));
        chain = Dependencies::union([format!("t.a{index}").parse().unwrap()], [&chain]);
    }
    assert!(ordered(&operations).edge_count() < 10 * operations.len());
}

#[test]
fn large_sets_that_name_each_other_order_only_the_rest() {
    let with = |block: &str| Dependencies::union([block.parse().unwrap()], [&many_blocks("a", 70)]);
    let graph =
        ordered(&[delete("t.x", &with("t.y")), delete("t.y", &with("t.x")), delete("t.a0", &Default::default())]);
    let precedes = |one, other| has_path_connecting(&graph, NodeIndex::new(one), NodeIndex::new(other), None);
    assert_eq!([precedes(0, 1), precedes(1, 0), precedes(0, 2), precedes(1, 2)], [false, false, true, true]);
}
