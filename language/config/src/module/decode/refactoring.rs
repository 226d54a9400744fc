//! `moved`, `removed` and `import` blocks.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_addrs::{InstanceKey, ModuleInstance, Resource, ResourceMode, Step};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::evaluate_constant;
use stackwire_hcl::syntax::{Block, BodySchema, Content, Expr};

use super::files::Files;
use super::provisioner;
use crate::KeyedName;
use crate::decode::{self, Report, Schema, optional, place};
use crate::module::{Import, ImportedObject, Module, MoveEndpoint, Moved, ProviderUse, Removed};

pub(super) fn decode(files: &Files, module: &mut Module, diagnostics: &mut Diagnostics) {
    for block in &files.primary {
        match &*block.type_name {
            "moved" => module.moved.extend(moved(block, diagnostics).map(Arc::new)),
            "removed" => module.removed.extend(removed(block, diagnostics).map(Arc::new)),
            "import" => {
                let import = import(block, module, diagnostics);
                module.imports.extend(import.map(Arc::new));
            }
            _ => {}
        }
    }
    refuse_repeated_imports(module, diagnostics);
}

/// The address of a module call or of a resource, as it is written.
struct Target {
    modules: Vec<KeyedName>,
    resource: Option<(Resource, Option<Expr>)>,
}

impl Target {
    fn decode(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<Self> {
        expr.as_address().and_then(decode::keyed_names).and_then(|names| Self::parse(&names)).or_else(|| {
            let detail = "This must be the address of a resource or a module call, without quotes, \
                          such as `aws_instance.web[0]` or `module.network`.";
            diagnostics.error(expr.span(), "Invalid address", detail);
            None
        })
    }

    fn parse(names: &[KeyedName]) -> Option<Self> {
        let (modules, rest) = decode::split_calls("module", names);
        let Some((last, before)) = rest.split_last() else { return Some(Self { modules, resource: None }) };
        let words: Option<Vec<_>> =
            before.iter().map(|step| if step.key.is_none() { Some(&*step.name) } else { None }).collect();
        let (mode, type_name) = match words?[..] {
            ["data" | "ephemeral" | "resource" | "var" | "local" | "each" | "count" | "path" | "terraform"] => {
                return None;
            }
            [type_name] | ["resource", type_name] => (ResourceMode::Managed, type_name),
            ["data", type_name] => (ResourceMode::Data, type_name),
            ["ephemeral", type_name] => (ResourceMode::Ephemeral, type_name),
            _ => return None,
        };
        Some(Self { modules, resource: Some((Resource::new(mode, type_name, last.name.clone()), last.key.clone())) })
    }

    fn keys(&self) -> impl Iterator<Item = &Option<Expr>> {
        self.modules.iter().map(|step| &step.key).chain(self.resource.as_ref().map(|(_, key)| key))
    }

    fn ends_in_key(&self) -> bool {
        self.keys().last().is_some_and(Option::is_some)
    }

    /// `None` unless every key is a literal. A missing last key becomes `last_key`.
    fn endpoint(&self, last_key: InstanceKey) -> Option<MoveEndpoint> {
        let mut keys: Vec<_> = self.keys().map(literal_key).collect::<Option<_>>()?;
        if let Some(last @ InstanceKey::None) = keys.last_mut() {
            *last = last_key;
        }
        let resource = self.resource.as_ref().and_then(|(resource, _)| Some((resource.clone(), keys.pop()?)));
        let steps = self.modules.iter().zip(keys).map(|(step, key)| Step { name: step.name.clone(), key });
        Some(MoveEndpoint { module: steps.collect::<ModuleInstance>(), resource })
    }
}

fn literal_key(expr: &Option<Expr>) -> Option<InstanceKey> {
    let Some(expr) = expr else { return Some(InstanceKey::None) };
    let value = evaluate_constant(expr, &mut Diagnostics::new());
    value.as_str().map(InstanceKey::from).or_else(|| value.as_i64().filter(|&index| index >= 0).map(InstanceKey::Int))
}

fn moved(block: &Block, diagnostics: &mut Diagnostics) -> Option<Moved> {
    static MOVED: Schema = Schema::new(|| BodySchema::new().required("from").required("to"));
    let content = block.body.content(&MOVED, diagnostics);
    let exprs = [content.expr("from")?, content.expr("to")?];
    let [Some(from), Some(to)] = exprs.map(|expr| Target::decode(expr, diagnostics)) else { return None };
    if from.resource.is_some() != to.resource.is_some() {
        let detail = "`from` and `to` must both be resources, or both be module calls.";
        diagnostics.error(&block.header_span, "Invalid move", detail);
        return None;
    }
    // A key on either side makes this the move of one instance, and the other side then names the one without a key.
    let last_key = if from.ends_in_key() || to.ends_in_key() { InstanceKey::None } else { InstanceKey::Wildcard };
    let [from, to] = [(from, exprs[0]), (to, exprs[1])].map(|(target, expr)| {
        target.endpoint(last_key.clone()).or_else(|| {
            diagnostics.error(
                expr.span(),
                "Invalid address",
                "Each key here must be a literal string or whole number.",
            );
            None
        })
    });
    Some(Moved { from: from?, to: to?, span: block.header_span.clone() })
}

fn removed(block: &Block, diagnostics: &mut Diagnostics) -> Option<Removed> {
    static REMOVED: Schema =
        Schema::new(|| provisioner::with_blocks(BodySchema::new().required("from").block("lifecycle", &[])));
    let content = block.body.content(&REMOVED, diagnostics);
    let destroy = decode::destroys(&content, diagnostics);
    let provisioning = provisioner::decode(&content, diagnostics);
    let from = content.expr("from")?;
    let target = Target::decode(from, diagnostics)?;
    if target.keys().any(Option::is_some) {
        let detail = "A `removed` block is about all instances, so its address has no keys.";
        diagnostics.error(from.span(), "Invalid address", detail);
        return None;
    }
    let resource = target.resource.map(|(resource, _)| resource);
    if resource.as_ref().is_some_and(|resource| resource.mode != ResourceMode::Managed) {
        let detail = "Only a managed resource has an object to destroy or forget. Just delete the block of any other.";
        diagnostics.error(from.span(), "Invalid address", detail);
    }
    for provisioner in &provisioning.provisioners {
        if resource.is_none() || !provisioner.on_destroy {
            let detail = "A provisioner in a `removed` block needs `when = destroy`, and `from` must be a resource.";
            diagnostics.error(&provisioner.span, "Invalid provisioner", detail);
        }
    }
    let module = target.modules.into_iter().map(|step| step.name).collect();
    Some(Removed { module, resource, destroy, provisioning, span: block.header_span.clone() })
}

fn import(block: &Block, module: &Module, diagnostics: &mut Diagnostics) -> Option<Import> {
    static IMPORT: Schema = Schema::new(|| optional(&["id", "identity", "for_each", "provider"]).required("to"));
    let content = block.body.content(&IMPORT, diagnostics);
    let provider = content.expr("provider").and_then(|expr| ProviderUse::written(expr, module, diagnostics));
    let object = imported_object(block, &content, diagnostics);
    let to = content.expr("to")?;
    let Target { modules, resource } = Target::decode(to, diagnostics)?;
    let Some((resource, key)) = resource.filter(|(resource, _)| resource.mode == ResourceMode::Managed) else {
        diagnostics.error(to.span(), "Invalid address", "Only a managed resource can be imported to.");
        return None;
    };
    let for_each = content.expr("for_each").cloned();
    let span = block.header_span.clone();
    Some(Import { modules, resource, key, to_span: to.span().clone(), object: object?, for_each, provider, span })
}

fn imported_object(block: &Block, content: &Content, diagnostics: &mut Diagnostics) -> Option<ImportedObject> {
    match (content.expr("id"), content.expr("identity")) {
        (Some(id), None) => Some(ImportedObject::Id(id.clone())),
        (None, Some(identity)) => Some(ImportedObject::Identity(identity.clone())),
        _ => {
            diagnostics.error(
                &block.header_span,
                "Invalid import",
                "An import needs `id` or `identity`, but not both.",
            );
            None
        }
    }
}

/// Targets with computed keys can be compared only while planning.
fn refuse_repeated_imports(module: &Module, diagnostics: &mut Diagnostics) {
    let mut seen = HashMap::new();
    for import in &module.imports {
        let resource = Some((import.resource.clone(), import.key.clone()));
        let Some(target) = Target { modules: import.modules.clone(), resource }.endpoint(InstanceKey::None) else {
            continue;
        };
        if let Some(first) = seen.insert(target.clone(), &import.span) {
            let detail = format!("The block on {} already imports to `{target}`.", place(first));
            diagnostics.error(&import.to_span, "Duplicate import", detail);
        }
    }
}
