//! Turns a folder of `*.tf` files into a [`Module`].

mod call;
mod constant_locals;
mod files;
mod lifecycle;
mod provisioner;
mod refactoring;
mod resource;
mod settings;
mod values;

use std::sync::Arc;

use stackwire_addrs::{ProviderConfigAddr, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Body, Content, Expr, Label};
use stackwire_sources::Location;

use self::files::Files;
use super::{Module, ProviderUse, check};
use crate::decode::{self, Report};
use crate::load::Loader;
use crate::{LocalProvider, Repetition};

/// Decodes and checks the module in `folder`, whose files are `names`.
pub(crate) fn decode(
    loader: &mut Loader,
    folder: &Location,
    names: &[String],
    diagnostics: &mut Diagnostics,
) -> Module {
    let files = Files::read(loader, folder, names, diagnostics);
    let mut module = Module { has_files: files.count > 0, ..Module::empty(folder.clone()) };
    decode_values(&files, &mut module, diagnostics);
    settings::decode(&files, &mut module, diagnostics);
    decode_resources(&files, &mut module, diagnostics);
    for declaration in files.declarations("module", diagnostics) {
        let call = call::decode(&declaration, &module, loader, diagnostics);
        module.tree_size.add_call(call.module.tree_size);
        module.calls.insert(call.name.clone(), Arc::new(call));
    }
    refactoring::decode(&files, &mut module, diagnostics);

    module.is_broken = diagnostics.has_errors() || module.calls.values().any(|call| call.module.is_broken);
    if files.are_all_parsed {
        module.plan_findings = check::check(&module, diagnostics);
    }
    module
}

fn decode_values(files: &Files, module: &mut Module, diagnostics: &mut Diagnostics) {
    module.locals = files.locals(diagnostics);
    for declaration in files.declarations("variable", diagnostics) {
        let variable = values::variable(&declaration, diagnostics);
        module.variables.insert(variable.name.clone(), Arc::new(variable));
    }
    for declaration in files.declarations("output", diagnostics) {
        if let Some(output) = values::output(&declaration, diagnostics) {
            module.outputs.insert(output.name.clone(), Arc::new(output));
        }
    }
}

fn decode_resources(files: &Files, module: &mut Module, diagnostics: &mut Diagnostics) {
    let kinds =
        [("resource", ResourceMode::Managed), ("data", ResourceMode::Data), ("ephemeral", ResourceMode::Ephemeral)];
    for (kind, mode) in kinds {
        for declaration in files.declarations(kind, diagnostics) {
            let resource = resource::resource(&declaration, mode, module, diagnostics);
            module.resources.insert(resource.addr.clone(), Arc::new(resource));
        }
    }
    for declaration in files.declarations("action", diagnostics) {
        let action = resource::action(&declaration, module, diagnostics);
        module.actions.insert(action.addr.clone(), Arc::new(action));
    }
    for block in decode::distinct(&files.primary, "check", diagnostics) {
        let check = resource::check(block, module, diagnostics);
        if let Some(data) = &check.data
            && let Some(first) = module.resources.insert(data.addr.clone(), data.clone())
        {
            diagnostics.push(decode::duplicate("`data` block", &data.addr, &data.span, &first.span));
        }
        module.checks.insert(check.name.clone(), Arc::new(check));
    }
}

fn repetition(content: &Content, diagnostics: &mut Diagnostics) -> Repetition {
    match (content.expr("count"), content.attribute("for_each")) {
        (Some(count), Some(for_each)) => {
            let detail = "A block can set `count` or `for_each`, but not both.";
            diagnostics.error(&for_each.name_span, "Both count and for_each are set", detail);
            Repetition::Count(count.clone())
        }
        (Some(count), None) => Repetition::Count(count.clone()),
        (None, Some(for_each)) => Repetition::ForEach(for_each.expr.clone()),
        (None, None) => Repetition::Single,
    }
}

/// Adds the content of the `_` block, in which no name is a meta-argument, to the rest of a body.
fn with_escaped(rest: Body, content: &Content, diagnostics: &mut Diagnostics) -> Body {
    match decode::only_block(content, "_", diagnostics) {
        Some(block) => rest.merged_with(&block.body),
        None => rest,
    }
}

fn refuse_reserved_blocks(content: &Content, kinds: &[&str], diagnostics: &mut Diagnostics) {
    for block in content.blocks.iter().filter(|block| kinds.contains(&&*block.type_name)) {
        let detail = format!("`{}` is a reserved word, and no block of that type can go here.", block.type_name);
        diagnostics.error(&block.type_span, "Reserved block type", detail);
    }
}

impl ProviderUse {
    fn new(local: LocalProvider, span: Option<Span>, module: &Module) -> Self {
        let config = ProviderConfigAddr { provider: module.provider_named(&local.name), alias: local.alias.clone() };
        Self { local, config, span }
    }

    /// The configuration that `expr` names in `module`.
    fn written(expr: &Expr, module: &Module, diagnostics: &mut Diagnostics) -> Option<Self> {
        let local = decode::local_provider(&decode::unquoted(expr, diagnostics), diagnostics)?;
        settings::check_local_name(&local.name, expr.span(), diagnostics);
        Some(Self::new(local, Some(expr.span().clone()), module))
    }

    /// The `provider` argument, or else the default configuration that a type's first word names.
    fn of_block(content: &Content, type_name: &Label, module: &Module, diagnostics: &mut Diagnostics) -> Self {
        content.expr("provider").and_then(|expr| Self::written(expr, module, diagnostics)).unwrap_or_else(|| {
            let name = type_name.text.split('_').next().unwrap_or_default();
            settings::check_local_name(name, &type_name.span, diagnostics);
            Self::new(LocalProvider { name: name.into(), alias: None }, None, module)
        })
    }
}
