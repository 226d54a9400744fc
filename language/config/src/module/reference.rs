//! What a reference in a module names, and whether that exists and may be used where it is written.

use std::sync::Arc;

use stackwire_addrs::ResourceMode;
use stackwire_hcl::diagnostic::{Diagnostic, did_you_mean};
use stackwire_hcl::syntax::Traversal;

use super::{Module, Resource};
use crate::Repetition;
use crate::references::{self, Parsed, invalid, names, undeclared};

/// The thing that a traversal starts with. It borrows its names from the traversal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    Variable(&'a Arc<str>),
    Local(&'a Arc<str>),
    /// A whole block. An instance key is one of the steps that remain.
    Resource {
        mode: ResourceMode,
        type_name: &'a Arc<str>,
        name: &'a Arc<str>,
    },
    /// A whole call. [`ModuleCall::output_read_by`](super::ModuleCall::output_read_by) narrows it to one output.
    Call(&'a Arc<str>),
    /// Valid only in a trigger's `actions`, never as a value.
    Action {
        type_name: &'a Arc<str>,
        name: &'a Arc<str>,
    },
    EachKey,
    EachValue,
    CountIndex,
    SelfObject,
    Path(PathKind),
    /// `terraform.applying`.
    Applying,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathKind {
    Module,
    Root,
    Cwd,
}

impl<'a> Reference<'a> {
    /// The reference, and how many of the traversal's steps it takes up. Only an error allocates.
    pub fn parse(traversal: &'a Traversal) -> Parsed<Self> {
        let resource = |mode| {
            let [type_name, name] = names(traversal, "TYPE.NAME")?;
            Ok((Self::Resource { mode, type_name, name }, 2))
        };
        match &*traversal.root {
            "var" => names(traversal, "NAME").map(|[name]| (Self::Variable(name), 1)),
            "local" => names(traversal, "NAME").map(|[name]| (Self::Local(name), 1)),
            "module" => names(traversal, "NAME").map(|[name]| (Self::Call(name), 1)),
            "resource" => resource(ResourceMode::Managed),
            "data" => resource(ResourceMode::Data),
            "ephemeral" => resource(ResourceMode::Ephemeral),
            "action" => names(traversal, "TYPE.NAME").map(|[type_name, name]| (Self::Action { type_name, name }, 2)),
            "each" => references::member(traversal, &[("key", Self::EachKey), ("value", Self::EachValue)]),
            "count" => references::member(traversal, &[("index", Self::CountIndex)]),
            "self" => Ok((Self::SelfObject, 0)),
            "path" => {
                let kinds = [("module", PathKind::Module), ("root", PathKind::Root), ("cwd", PathKind::Cwd)];
                references::member(traversal, &kinds).map(|(kind, steps)| (Self::Path(kind), steps))
            }
            "terraform" if traversal.attribute(0).is_some_and(|name| &**name == "workspace") => {
                Err(invalid(traversal, "A stack has no workspaces. Pass the module an input variable instead."))
            }
            "terraform" => references::member(traversal, &[("applying", Self::Applying)]),
            root @ ("template" | "lazy" | "arg") => {
                let detail =
                    format!("`{root}` is reserved. For a resource of that type, write `resource.{root}.NAME`.");
                Err(invalid(traversal, detail))
            }
            "caller" if traversal.attribute(0).is_none() => {
                Err(invalid(traversal, "`caller` can be read only in the `config` of an action."))
            }
            root => match traversal.attribute(0) {
                Some(name) => Ok((Self::Resource { mode: ResourceMode::Managed, type_name: &traversal.root, name }, 1)),
                None => {
                    let detail = format!(
                        "`{root}` alone names nothing. For a resource, write `{root}.NAME`; for text, add quotes."
                    );
                    Err(invalid(traversal, detail))
                }
            },
        }
    }
}

/// What is in scope where an expression is written, beyond the module's declarations.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceContext<'a> {
    pub count: bool,
    pub each: bool,
    pub self_object: bool,
    /// The enclosing `check` block.
    pub check: Option<&'a str>,
}

impl<'a> ReferenceContext<'a> {
    /// Inside a block with this repetition, but outside its `count` or `for_each` argument.
    pub fn within(repetition: &Repetition) -> Self {
        let count = matches!(repetition, Repetition::Count(_));
        let each = matches!(repetition, Repetition::ForEach(_));
        Self { count, each, ..Self::default() }
    }

    /// Inside a resource's configuration.
    pub fn of(resource: &'a Resource) -> Self {
        Self { check: resource.check.as_deref(), ..Self::within(&resource.repetition) }
    }

    /// In a postcondition, a provisioner or a connection.
    #[must_use]
    pub fn with_self(self) -> Self {
        Self { self_object: true, ..self }
    }
}

impl Module {
    /// Parses a reference to a value, and checks that its target is declared and can be used at `ref_context`.
    pub fn check_reference<'a>(
        &self,
        traversal: &'a Traversal,
        ref_context: ReferenceContext<'_>,
    ) -> Parsed<Reference<'a>> {
        let (reference, steps) = Reference::parse(traversal)?;
        match reference {
            Reference::Variable(name) => references::declared(traversal, "variable", name, &self.variables)?,
            Reference::Local(name) => references::declared(traversal, "local value", name, &self.locals)?,
            Reference::Call(name) => references::declared(traversal, "module call", name, &self.calls)?,
            Reference::Resource { mode, type_name, name } => {
                let resource = self.declared_resource(mode, type_name, name).map_err(|it| it.at(&traversal.span))?;
                check_resource_use(resource, traversal, steps, ref_context)?;
            }
            Reference::Action { .. } => {
                return Err(invalid(traversal, "An action has no value. Only a trigger's `actions` can name it."));
            }
            Reference::EachKey | Reference::EachValue if !ref_context.each => {
                return Err(references::no_each(traversal));
            }
            Reference::CountIndex if !ref_context.count => {
                return Err(invalid(traversal, "`count` can be used only inside a block that sets `count`."));
            }
            Reference::SelfObject if !ref_context.self_object => {
                let detail = "`self` can be used only in a postcondition, a provisioner or a connection.";
                return Err(invalid(traversal, detail));
            }
            _ => {}
        }
        Ok((reference, steps))
    }

    /// The block, or an error that has no source range yet.
    pub(super) fn declared_resource(
        &self,
        mode: ResourceMode,
        type_name: &Arc<str>,
        name: &Arc<str>,
    ) -> Result<&Arc<Resource>, Diagnostic> {
        self.resource(mode, type_name, name).ok_or_else(|| {
            let wanted = stackwire_addrs::Resource::new(mode, type_name.clone(), name.clone());
            let candidates = references::nearby(&self.resources, &wanted);
            let wanted = wanted.to_string();
            let modes = [ResourceMode::Managed, ResourceMode::Data, ResourceMode::Ephemeral];
            let hint = match modes.into_iter().find_map(|mode| self.resource(mode, type_name, name)) {
                Some(other) => format!(" Did you mean `{}`?", other.addr),
                None => did_you_mean(&wanted, candidates.map(ToString::to_string)),
            };
            undeclared("resource", &wanted, &hint)
        })
    }
}

fn check_resource_use(
    resource: &Resource,
    traversal: &Traversal,
    steps: usize,
    ref_context: ReferenceContext,
) -> Result<(), Diagnostic> {
    let addr = &resource.addr;
    if let Some(check) = resource.check.as_deref().filter(|&check| ref_context.check != Some(check)) {
        return Err(invalid(traversal, format!("`{addr}` can be used only inside its block, `check \"{check}\"`.")));
    }
    let (argument, key) = match resource.repetition {
        Repetition::Single if traversal.index(steps).is_none() => return Ok(()),
        Repetition::Single => {
            let detail = format!("`{addr}` sets neither `count` nor `for_each`, so it takes no key.");
            return Err(Diagnostic::error("Unexpected instance key", detail).at(&traversal.span));
        }
        Repetition::Count(_) => ("count", "0"),
        Repetition::ForEach(_) => ("for_each", "\"KEY\""),
    };
    let Some(attribute) = traversal.attribute(steps) else { return Ok(()) };
    let detail = format!("`{addr}` sets `{argument}`, so name one of its instances: `{addr}[{key}].{attribute}`.");
    Err(Diagnostic::error("Missing instance key", detail).at(&traversal.span))
}

impl super::ModuleCall {
    /// The only output that a traversal starting with `module.NAME` can read, if it shows one.
    pub fn output_read_by<'a>(&self, traversal: &'a Traversal) -> Option<&'a Arc<str>> {
        // With `for_each`, `module.a.b` selects the instance `b`.
        let step = if matches!(self.repetition, Repetition::Single) { 1 } else { 2 };
        traversal.attribute(step).filter(|&name| self.module.outputs.contains_key(name))
    }
}
