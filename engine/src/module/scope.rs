//! What the names in a module's expressions stand for.

use std::sync::Arc;

use stackwire_addrs::{InstanceKey, ModuleInstance, ProviderAddr, Resource, ResourceMode};
use stackwire_config::module::{PathKind, Reference};
use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::syntax::{Traversal, TraversalStep};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

use super::{Phase, Walk};
use crate::graph::NodeIndex;
use crate::resource::ephemeral;
use crate::run::{Outcome, Run};
use crate::values::{Each, Expansion, Names};

/// In an action's configuration, the object whose change triggers it.
pub(super) const CALLER: &str = "caller";

/// The scope of an expression in one instance of a module.
#[derive(Clone)]
pub(crate) struct ModuleScope {
    pub walk: Arc<Walk>,
    pub module: usize,
    pub instance: usize,
    pub each: Each,
    /// The value of the node being worked on, for its own conditions and provisioners.
    pub self_value: Option<(NodeIndex, Value)>,
    pub tolerant: bool,
    /// The node that is evaluated, if the run leaves it out in this instance of the module.
    pub left_out: Option<NodeIndex>,
}

impl ModuleScope {
    pub fn with_each(&self, each: Each) -> Self {
        ModuleScope { each, ..self.clone() }
    }

    pub fn with_self(&self, node: NodeIndex, value: Value) -> Self {
        ModuleScope { self_value: Some((node, value)), ..self.clone() }
    }

    pub fn with_caller(&self, value: Value) -> Self {
        self.with_self(NodeIndex::end(), value)
    }

    /// In which an expression that fails is unknown.
    pub fn tolerant(&self) -> Self {
        ModuleScope { tolerant: true, ..self.clone() }
    }

    /// Where something that is left out cannot be evaluated, it has no value, and nothing has failed.
    pub fn or_lacking<T>(&self, result: Outcome<T>, unknown: T) -> Outcome<T> {
        match (&result, self.left_out.zip(self.walk.selection.as_ref())) {
            (Err(_), Some((node, selection))) => {
                selection.note_lack(node, self.module_addr());
                Ok(unknown)
            }
            _ => result,
        }
    }

    pub fn module_addr(&self) -> &ModuleInstance {
        &self.walk.module_instances(self.module)[self.instance].addr
    }

    /// The full address of something in this module instance, for messages.
    pub fn name_of(&self, kind: &str, name: &str) -> String {
        let module = self.module_addr();
        self.walk.name_of(&format_args!("{module}{}{kind}.{name}", if module.is_root() { "" } else { "." }))
    }

    fn node_value(&self, node: Option<NodeIndex>) -> Value {
        match (node, &self.self_value) {
            (Some(node), Some((own, value))) if node == *own => value.clone(),
            (Some(node), _) => self.walk.value(node, self.instance),
            (None, _) => Value::DYNAMIC,
        }
    }

    /// A reference to one output must not wait for the module's others, so it cannot go through the call's value.
    fn call(&self, name: &str, traversal: &Traversal) -> (Value, usize) {
        let compiled = &self.walk.compiled;
        let Some(&child) = compiled.tree.nodes[self.module].children.get(name) else { return (Value::DYNAMIC, 1) };
        let layout = &compiled.modules[child];
        let call = compiled.tree.nodes[child].parent.as_ref();
        let Some((call, output)) = call.and_then(|(_, call)| Some((call, call.output_read_by(traversal)?))) else {
            return (self.walk.value(layout.done, self.instance), 1);
        };
        let steps = if call.repetition.expr().is_some() { 3 } else { 2 };
        let Some((expansion, first)) = self.walk.instances(child).and_then(|it| it.calls.get(self.instance)) else {
            return (Value::DYNAMIC, steps);
        };
        let position = match expansion {
            _ if steps == 2 => 0,
            Expansion::Unknown => return (Value::DYNAMIC, steps),
            _ => match key_in(expansion, &traversal.steps[1]).and_then(|key| expansion.position(&key)) {
                Some(position) => position,
                // The evaluator then fails on the index, which `try` and `can` may catch.
                None => return (expansion.gather(expansion.iter().map(|_| Value::DYNAMIC)), 1),
            },
        };
        (self.walk.value(layout.outputs[output], first + position), steps)
    }
}

impl Walk {
    /// The full address of something in this component instance, for messages.
    pub fn name_of(&self, addr: &dyn std::fmt::Display) -> String {
        if self.phase == Phase::Validate { addr.to_string() } else { format!("{}.{addr}", self.component) }
    }
}

fn key_in(expansion: &Expansion, step: &TraversalStep) -> Option<InstanceKey> {
    match (step, expansion) {
        (TraversalStep::Attribute { name, .. }, _) => Some(InstanceKey::Str(name.clone())),
        (TraversalStep::Index { key, .. }, Expansion::Count(_)) => {
            convert(key, &Type::Number).ok()?.as_i64().map(InstanceKey::Int)
        }
        (TraversalStep::Index { key, .. }, _) => convert(key, &Type::String).ok()?.as_str().map(InstanceKey::from),
    }
}

impl Names for ModuleScope {
    fn run(&self) -> &Arc<Run> {
        &self.walk.run
    }

    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let compiled = &self.walk.compiled;
        let run = &self.walk.run;
        let layout = &compiled.modules[self.module];
        if let Some((node, value)) = &self.self_value
            && *node == NodeIndex::end()
            && &*traversal.root == CALLER
        {
            return Ok((value.clone(), 0));
        }
        let (reference, steps) = Reference::parse(traversal)?;
        let value = match reference {
            Reference::Variable(name) => self.node_value(layout.variables.get(name).copied()),
            Reference::Local(name) => self.node_value(layout.locals.get(name).copied()),
            Reference::Resource { mode, type_name, name } => {
                let block = layout.resources.get(&Resource::new(mode, type_name.clone(), name.clone()));
                if mode == ResourceMode::Ephemeral
                    && block.is_some_and(|&block| ephemeral::has_failed_renewal(&self.walk, block))
                {
                    let detail = "It could not be renewed, so its value may no longer work.";
                    return Err(Diagnostic::error("Ephemeral resource has lapsed", detail).at(&traversal.span));
                }
                self.node_value(block.map(|&block| compiled.resources[block].node))
            }
            Reference::Call(name) => return Ok(self.call(name, traversal)),
            Reference::Action { .. } => Value::DYNAMIC,
            Reference::EachKey => self.each.key_value(Type::String),
            Reference::CountIndex => self.each.key_value(Type::Number),
            Reference::EachValue => self.each.value.clone(),
            Reference::SelfObject => self.self_value.as_ref().map_or(Value::DYNAMIC, |(_, value)| value.clone()),
            Reference::Path(PathKind::Module) => layout.folder.clone(),
            Reference::Path(PathKind::Root) => compiled.modules[0].folder.clone(),
            Reference::Path(PathKind::Cwd) => Value::string(run.session.files.base_dir().to_string_lossy()),
            Reference::Applying => Value::bool(run.applying).with_marks(Marks::EPHEMERAL),
        };
        Ok((value, steps))
    }

    fn provider_named(&self, local_name: &str) -> Option<ProviderAddr> {
        let required = &self.walk.compiled.tree.nodes[self.module].module.required_providers;
        required.get(local_name).map(|requirement| requirement.provider.clone())
    }

    fn is_left_out(&self) -> bool {
        self.left_out.is_some()
    }

    fn is_tolerant(&self) -> bool {
        self.tolerant
    }
}
