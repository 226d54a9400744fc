//! The `moved` blocks of a module tree, and where they take the instances in state.
//!
//! Invariant: a move never lands on an address that is occupied, so no object is lost.

use std::collections::BTreeMap;
use std::fmt;

use stackwire_addrs::{
    ConfigResource, InstanceKey, ModuleInstance, ModulePath, Resource, ResourceInstance, ResourceMode, Step,
};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;

use super::ModuleTree;
use super::move_index::EndIndex;
use crate::Repetition;

/// One end of a move. A wildcard stands for every key, which the move then keeps.
///
/// Only the last key is a wildcard as written, where a whole resource or call moves. Within a tree, the steps down
/// to the declaring module come first, and are wildcards too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MoveEndpoint {
    pub module: ModuleInstance,
    /// Without one, the module moves with all that is in it.
    pub resource: Option<(Resource, InstanceKey)>,
}

impl MoveEndpoint {
    fn last_key(&self) -> &InstanceKey {
        match &self.resource {
            Some((_, key)) => key,
            None => self.module.steps().last().map_or(&InstanceKey::None, |step| &step.key),
        }
    }

    /// Whether this names every instance of a resource or call.
    pub(super) fn is_whole(&self) -> bool {
        *self.last_key() == InstanceKey::Wildcard
    }

    pub(super) fn block(&self) -> Block {
        (self.module.path(), self.resource.as_ref().map(|(resource, _)| resource.clone()))
    }

    fn covers(&self, instance: &ResourceInstance) -> bool {
        self.module.contains(&instance.module)
            && self.resource.as_ref().is_none_or(|(resource, key)| {
                self.module.steps().len() == instance.module.steps().len()
                    && *resource == instance.resource
                    && key.covers(&instance.key)
            })
    }
}

impl fmt::Display for MoveEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match &self.resource {
            Some((resource, key)) => resource.instance(self.module.clone(), key.clone()).to_string(),
            None => self.module.to_string(),
        };
        f.write_str(text.strip_suffix("[*]").unwrap_or(&text))
    }
}

/// A resource block or, without a resource, a module call.
pub(super) type Block = (ModulePath, Option<Resource>);

/// A `moved` block, with its endpoints relative to the root module.
#[derive(Debug)]
pub(super) struct Statement {
    pub from: MoveEndpoint,
    pub to: MoveEndpoint,
    /// How far below the root the declaring module is.
    pub depth: usize,
    pub span: Span,
}

impl Statement {
    /// Where an instance that `from` covers goes.
    fn destination(&self, instance: &ResourceInstance) -> ResourceInstance {
        let steps = instance.module.steps();
        let mut module: Vec<Step> =
            steps[..self.depth].iter().chain(&self.to.module.steps()[self.depth..]).cloned().collect();
        if let Some((resource, key)) = &self.to.resource {
            let key = if self.to.is_whole() { &instance.key } else { key };
            return resource.instance(module.into_iter().collect(), key.clone());
        }
        let (moved, below) = steps.split_at(self.from.module.steps().len());
        if let (true, Some(new), Some(old)) = (self.to.is_whole(), module.last_mut(), moved.last()) {
            new.key = old.key.clone();
        }
        instance.resource.instance(module.into_iter().chain(below.iter().cloned()).collect(), instance.key.clone())
    }

    pub(super) fn still_declared(&self, declared: &MoveEndpoint) -> Diagnostic {
        let detail = format!(
            "This block moves `{}` to `{}`, but `{declared}` is still declared. Declare it at its new address instead.",
            self.from, self.to
        );
        Diagnostic::error("Moved object is still declared", detail).at(&self.span)
    }
}

/// The `moved` blocks of a tree.
#[derive(Debug, Default)]
pub struct Moves {
    /// In the order in which they are carried out.
    pub(super) statements: Vec<Statement>,
    pub(super) sources: EndIndex,
    pub(super) destinations: EndIndex,
}

impl Moves {
    /// The error if a block moves something away from this instance, which the configuration turns out to declare.
    pub fn check_declared(&self, instance: &ResourceInstance) -> Option<Diagnostic> {
        let resource = Some((instance.resource.clone(), instance.key.clone()));
        self.check_not_moved_away(&MoveEndpoint { module: instance.module.clone(), resource })
    }

    /// The same for an instance of a module call.
    pub fn check_declared_module(&self, instance: &ModuleInstance) -> Option<Diagnostic> {
        self.check_not_moved_away(&MoveEndpoint { module: instance.clone(), resource: None })
    }

    fn check_not_moved_away(&self, declared: &MoveEndpoint) -> Option<Diagnostic> {
        if self.statements.is_empty() || declared.is_whole() || declared.module.has_wildcard() {
            return None;
        }
        let mut found = self.sources.at_or_above(declared).into_iter().map(|index| &self.statements[index]);
        found.find(|statement| statement.from.block() == declared.block()).map(|it| it.still_declared(declared))
    }

    /// Whether a statement is about this resource, which then gets no implied move.
    fn mentions(&self, instance: &ResourceInstance) -> bool {
        let resource = Some((instance.resource.clone(), InstanceKey::Wildcard));
        let whole = MoveEndpoint { module: instance.module.clone(), resource };
        let mut found = self.sources.at_or_above(&whole).into_iter().chain(self.destinations.at_or_above(&whole));
        found.any(|index| self.statements[index].from.resource.is_some())
    }
}

/// What the moves do to a state.
#[derive(Debug, Default)]
pub struct MoveResults {
    /// The final address of each instance that moves, by its address in state. All of its objects go along.
    pub moved: BTreeMap<ResourceInstance, ResourceInstance>,
    pub blocked: Vec<BlockedMove>,
}

/// An instance that stays where it is, because its destination is occupied.
#[derive(Debug)]
pub struct BlockedMove {
    pub actual: ResourceInstance,
    pub wanted: ResourceInstance,
    /// The `moved` block or, for an implied move, the resource.
    pub span: Span,
}

impl BlockedMove {
    pub fn warning(&self) -> Diagnostic {
        let detail = format!(
            "`{}` cannot move to `{}`, because the state already has an object there. \
             It stays where it is, and is destroyed unless that address is declared.",
            self.actual, self.wanted
        );
        Diagnostic::warning("Move is blocked", detail).at(&self.span)
    }
}

impl ModuleTree {
    /// Carries out the `moved` blocks, and the moves that adding or removing `count` implies, on the addresses of a
    /// component instance's state.
    pub fn apply_moves<'a>(&self, state: impl IntoIterator<Item = &'a ResourceInstance>) -> MoveResults {
        let state: Vec<_> = state.into_iter().collect();
        let implied: Vec<_> =
            state.iter().filter_map(|&instance| Some((instance, self.implied_move(instance)?))).collect();
        if implied.is_empty() && self.moves.statements.is_empty() {
            return MoveResults::default();
        }
        let mut places = CurrentAddresses::default();
        state.iter().for_each(|&instance| places.put(instance.clone(), instance.clone()));
        for (from, (to, span)) in implied {
            places.relocate(vec![(from.clone(), to)], span, CurrentAddresses::holds_instance);
        }
        self.moves.statements.iter().for_each(|statement| places.apply_statement(statement));
        let all = places.by_block.into_values().flatten();
        let moved = all.filter(|(now, first)| now != first).map(|(now, first)| (first, now)).collect();
        MoveResults { moved, blocked: places.blocked }
    }

    fn implied_move(&self, instance: &ResourceInstance) -> Option<(ResourceInstance, &Span)> {
        if instance.resource.mode != ResourceMode::Managed
            || !matches!(instance.key, InstanceKey::None | InstanceKey::Int(0))
        {
            return None;
        }
        let resource = self.resource(&instance.config())?;
        let key = match (&resource.repetition, &instance.key) {
            (Repetition::Count(_), InstanceKey::None) => InstanceKey::Int(0),
            (Repetition::Single, InstanceKey::Int(0)) => InstanceKey::None,
            _ => return None,
        };
        if self.moves.mentions(instance) {
            None
        } else {
            Some((ResourceInstance { key, ..instance.clone() }, &resource.span))
        }
    }
}

/// Maps each instance's current address to its original one.
type Instances = BTreeMap<ResourceInstance, ResourceInstance>;

/// Where the instances are while the statements are carried out.
#[derive(Default)]
struct CurrentAddresses {
    by_block: BTreeMap<Block, Instances>,
    blocked: Vec<BlockedMove>,
}

impl CurrentAddresses {
    fn block_of(instance: &ResourceInstance) -> Block {
        let ConfigResource { module, resource } = instance.config();
        (module, Some(resource))
    }

    fn put(&mut self, now: ResourceInstance, first: ResourceInstance) {
        self.by_block.entry(Self::block_of(&now)).or_default().insert(now, first);
    }

    fn holds_instance(&self, instance: &ResourceInstance) -> bool {
        self.by_block.get(&Self::block_of(instance)).is_some_and(|block| block.contains_key(instance))
    }

    fn holds_resource(&self, instance: &ResourceInstance) -> bool {
        let lowest = ResourceInstance { key: InstanceKey::None, ..instance.clone() };
        let next = self.by_block.get(&Self::block_of(instance)).and_then(|block| block.range(lowest..).next());
        next.is_some_and(|(found, _)| found.module == instance.module)
    }

    /// Whether any resource lies directly in the instance's module.
    fn holds_module(&self, instance: &ResourceInstance) -> bool {
        let path = instance.module.path();
        let mut resources = self
            .blocks_below(&path)
            .map_while(|((module, resource), _)| if *module == path { resource.as_ref() } else { None });
        resources.any(|resource| self.holds_resource(&resource.instance(instance.module.clone(), InstanceKey::None)))
    }

    fn blocks_below(&self, path: &ModulePath) -> impl Iterator<Item = (&Block, &Instances)> {
        self.by_block.range((path.clone(), None)..).take_while(|((module, _), _)| path.contains(module))
    }

    fn apply_statement(&mut self, statement: &Statement) {
        let moves =
            self.covered_by(&statement.from).into_iter().map(|from| (from.clone(), statement.destination(from)));
        let is_taken = match &statement.to.resource {
            None => Self::holds_module,
            Some((_, InstanceKey::Wildcard)) => Self::holds_resource,
            Some(_) => Self::holds_instance,
        };
        self.relocate(moves.collect(), &statement.span, is_taken);
    }

    fn covered_by(&self, from: &MoveEndpoint) -> Vec<&ResourceInstance> {
        let block = from.block();
        let mut found = Vec::new();
        let blocks: Vec<_> = match &block {
            (_, Some(_)) => self.by_block.get_key_value(&block).into_iter().collect(),
            (path, None) => self.blocks_below(path).collect(),
        };
        // Instances sort by module, so those below the steps that have no wildcard lie together.
        let known = from.module.steps().iter().take_while(|step| step.key != InstanceKey::Wildcard).count();
        let prefix = from.module.truncated(known);
        let is_exact = from.resource.is_some() && !from.is_whole() && !from.module.has_wildcard();
        for ((_, resource), instances) in blocks {
            let Some(resource) = resource else { continue };
            let lowest =
                resource.instance(prefix.clone(), if is_exact { from.last_key().clone() } else { InstanceKey::None });
            let near = instances.range(lowest..).map(|(now, _)| now).take_while(|now| prefix.contains(&now.module));
            found.extend(near.take(if is_exact { 1 } else { usize::MAX }).filter(|now| from.covers(now)));
        }
        found
    }

    /// Makes the moves of one statement. All destinations are checked for being occupied before any move is made.
    fn relocate(
        &mut self,
        moves: Vec<(ResourceInstance, ResourceInstance)>,
        span: &Span,
        is_taken: fn(&Self, &ResourceInstance) -> bool,
    ) {
        let (blocked, free): (Vec<_>, Vec<_>) = moves.into_iter().partition(|(_, to)| is_taken(self, to));
        self.blocked.extend(blocked.into_iter().map(|(actual, wanted)| BlockedMove {
            actual,
            wanted,
            span: span.clone(),
        }));
        for (from, to) in free {
            if let Some(first) = self.by_block.get_mut(&Self::block_of(&from)).and_then(|block| block.remove(&from)) {
                self.put(to, first);
            }
        }
    }
}
