//! `module` blocks.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::syntax::Content;
use stackwire_sources::{Constraints, SourceAddr};

use super::files::Declaration;
use super::settings::MajorAlone;
use super::{refuse_reserved_blocks, repetition, settings, with_escaped};
use crate::decode::{self, Report, Schema, optional, sentence};
use crate::load::Loader;
use crate::module::{Module, ModuleCall, PassedProvider, ProviderUse};

const META_ARGUMENTS: [&str; 7] =
    ["source", "version", "count", "for_each", "depends_on", "providers", "ignore_nested_deprecations"];
const RESERVED_BLOCKS: [&str; 3] = ["lifecycle", "locals", "provider"];

/// Whether this name is reserved in a `module` block.
pub(super) fn is_reserved(name: &str) -> bool {
    META_ARGUMENTS.contains(&name) || RESERVED_BLOCKS.contains(&name) || name == "_"
}

pub(super) fn decode(
    declaration: &Declaration,
    caller: &Module,
    loader: &mut Loader,
    diagnostics: &mut Diagnostics,
) -> ModuleCall {
    static CALL: Schema = Schema::new(|| {
        let schema = optional(&META_ARGUMENTS).required("source").block("_", &[]);
        schema.block("lifecycle", &[]).block("locals", &[]).block("provider", &["type"])
    });
    let (content, rest) = declaration.body(diagnostics).partial_content(&CALL, diagnostics);
    refuse_reserved_blocks(&content, &RESERVED_BLOCKS, diagnostics);
    let module = load(&content, caller, loader, diagnostics).unwrap_or_else(|| Module::broken(caller.location.clone()));
    let arguments = with_escaped(rest, &content, diagnostics).just_attributes(diagnostics);
    ModuleCall {
        name: decode::name(&declaration.block.labels[0], "module", diagnostics),
        arguments: arguments.into_iter().map(|argument| (argument.name.clone(), argument)).collect(),
        repetition: repetition(&content, diagnostics),
        depends_on: decode::traversals(&content, "depends_on", diagnostics),
        providers: passed_providers(&content, caller, &module, diagnostics),
        ignore_nested_deprecations: decode::flag(&content, "ignore_nested_deprecations", diagnostics),
        span: declaration.block.header_span.clone(),
        module,
    }
}

fn load(content: &Content, caller: &Module, loader: &mut Loader, diagnostics: &mut Diagnostics) -> Option<Arc<Module>> {
    let expr = content.expr("source")?;
    let span = expr.span();
    let address = SourceAddr::parse_module(&decode::string(expr, diagnostics)?);
    let address = address.map_err(|problem| diagnostics.error(span, "Invalid source", sentence(problem))).ok()?;
    let versions = match content.expr("version") {
        None => Constraints::default(),
        Some(version) if address.is_registry() => {
            // `terraform init` reads it in one way, and Terraform's search of a source bundle in the other.
            let major_alone = if loader.is_bundle() { MajorAlone::Holds } else { MajorAlone::IsLowerBound };
            settings::constraints(version, major_alone, diagnostics)?
        }
        Some(_) => {
            diagnostics.error(span, "Invalid source", "The block sets `version`, so this must be a registry address.");
            return None;
        }
    };
    let is_remote = !matches!(address, SourceAddr::Local(_));
    let folder = diagnostics.report(loader.resolve(&caller.location, address, versions, span))?;
    let module = diagnostics.report(loader.module(&folder).map_err(|error| error.at(span)))?;
    if is_remote && !module.has_files && !loader.is_bundle() {
        let detail = format!("`{folder}` has no `*.tf` or `*.tf.json` files. A subfolder is named after `//`.");
        diagnostics.push(Diagnostic::warning("Module is empty", detail).at(span));
    }
    Some(module)
}

fn passed_providers(
    content: &Content,
    caller: &Module,
    called: &Module,
    diagnostics: &mut Diagnostics,
) -> Vec<PassedProvider> {
    let Some(attribute) = content.attribute("providers") else { return Vec::new() };
    let mut passed = Vec::new();
    let mut seen = BTreeSet::new();
    for item in decode::items(attribute, diagnostics) {
        let in_child = ProviderUse::written(&item.key, called, diagnostics);
        let in_parent = ProviderUse::written(&item.value, caller, diagnostics);
        let (Some(in_child), Some(in_parent)) = (in_child, in_parent) else { continue };
        if seen.insert(in_child.local.clone()) {
            passed.push(PassedProvider { in_child, in_parent });
        } else {
            diagnostics.error(item.key.span(), "Duplicate provider", format!("`{}` is already set.", in_child.local));
        }
    }
    passed
}
