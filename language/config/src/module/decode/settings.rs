//! `terraform` blocks.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Attribute, Block, Content, Expr};
use stackwire_sources::{Constraints, ModuleConstraints, Version};

use super::constant_locals::ConstantLocals;
use super::files::Files;
use crate::ProviderRequirement;
use crate::decode::{self, Report, Schema, of_kind, optional, place};
use crate::module::Module;

/// The releases of Terraform 1 whose modules run here: each minor version, with its patches.
const LANGUAGE_VERSIONS: [(u64, RangeInclusive<u64>); 3] = [(15, 5..=9), (16, 0..=4), (17, 0..=2)];

pub(super) fn decode(files: &Files, module: &mut Module, diagnostics: &mut Diagnostics) {
    let primary = gather(&files.primary, diagnostics);
    let overriding = gather(&files.overriding, diagnostics);

    let deciding = if overriding.attribute("required_version").is_some() { &overriding } else { &primary };
    let versions = deciding.attributes.iter().filter(|attribute| &*attribute.name == "required_version");
    versions.for_each(|attribute| check_version(&attribute.expr, diagnostics));
    primary.attributes.iter().chain(&overriding.attributes).for_each(|it| check_language(it, diagnostics));

    let locals = ConstantLocals::new(&module.locals);
    let requirements = decode::only_block(&primary, "required_providers", diagnostics);
    for block in requirements.into_iter().chain(overriding.blocks_of("required_providers")) {
        for entry in block.body.just_attributes(diagnostics) {
            module.required_providers.insert(entry.name.clone(), requirement(&entry, &locals, diagnostics));
        }
    }
    warn_of_duplicate_providers(module, diagnostics);

    let metas = decode::distinct(&primary.blocks, "provider_meta", diagnostics);
    for block in metas.into_iter().chain(overriding.blocks_of("provider_meta")) {
        for attribute in block.body.just_attributes(diagnostics) {
            decode::constant(&attribute.expr, diagnostics);
        }
        module.provider_metas.insert(module.provider_named(&block.labels[0].text), block.body.clone());
    }

    let backend = decode::only_block(&primary, "backend", diagnostics);
    let cloud = decode::only_block(&primary, "cloud", diagnostics);
    if let (Some(backend), Some(_)) = (backend, cloud) {
        let detail = "A module can have a `backend` block or a `cloud` block, but not both.";
        diagnostics.error(&backend.header_span, "Both backend and cloud are set", detail);
    }
    module.backend = backend.or(cloud).map(|block| block.header_span.clone());
}

/// The content of all `terraform` blocks together.
fn gather(blocks: &[Block], diagnostics: &mut Diagnostics) -> Content {
    static TERRAFORM: Schema = Schema::new(|| {
        optional(&["required_version", "experiments", "language"])
            .block("required_providers", &[])
            .block("provider_meta", &["provider"])
            .block("backend", &["type"])
            .block("cloud", &[])
    });
    let mut all = Content::default();
    for block in of_kind(blocks, "terraform") {
        let content = block.body.content(&TERRAFORM, diagnostics);
        all.attributes.extend(content.attributes);
        all.blocks.extend(content.blocks);
    }
    all
}

/// What `~> 5` means. Terraform reads it in both ways.
pub(super) enum MajorAlone {
    Holds,
    IsLowerBound,
}

/// A version constraint in a module. Null stands for none, but an empty string is a mistake.
pub(super) fn constraints(expr: &Expr, major_alone: MajorAlone, diagnostics: &mut Diagnostics) -> Option<Constraints> {
    if decode::constant(expr, diagnostics)?.is_null() {
        return Some(Constraints::default());
    }
    let constraints = match major_alone {
        MajorAlone::Holds => decode::parsed(expr, "version constraint", diagnostics)?,
        MajorAlone::IsLowerBound => decode::parsed::<ModuleConstraints>(expr, "version constraint", diagnostics)?.0,
    };
    if constraints.is_empty() {
        diagnostics.error(expr.span(), "Invalid version constraint", "To allow any version, leave the argument out.");
    }
    Some(constraints)
}

fn check_version(expr: &Expr, diagnostics: &mut Diagnostics) {
    let Some(constraints) = constraints(expr, MajorAlone::IsLowerBound, diagnostics) else { return };
    let mut versions = LANGUAGE_VERSIONS
        .into_iter()
        .flat_map(|(minor, patches)| patches.map(move |patch| Version::new(1, minor, patch)));
    if constraints.to_string().contains('-') {
        diagnostics.error(expr.span(), "Invalid version constraint", "`required_version` cannot name a prerelease.");
    } else if !versions.any(|version| constraints.allows(&version)) {
        let detail = format!(
            "Stackwire implements the language of Terraform 1.15.5 to 1.17.2, which `{constraints}` rules out."
        );
        diagnostics.error(expr.span(), "Unsupported Terraform version", detail);
    }
}

fn check_language(attribute: &Attribute, diagnostics: &mut Diagnostics) {
    match &*attribute.name {
        "experiments" => {
            let detail = "A release of Terraform has none. Remove the `experiments` argument.";
            diagnostics.error(&attribute.name_span, "Language experiments are not supported", detail);
        }
        "language" => drop(decode::keyword(&attribute.expr, &[("TF2021", ())], diagnostics)),
        _ => {}
    }
}

pub(super) fn check_local_name(name: &str, span: &Span, diagnostics: &mut Diagnostics) {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    if !name.split('-').all(is_word) {
        let detail = format!(
            "`{name}` cannot name a provider. That takes lower-case letters and digits, with single dashes between them."
        );
        diagnostics.error(span, "Invalid provider local name", detail);
    }
}

fn requirement(entry: &Attribute, locals: &ConstantLocals, diagnostics: &mut Diagnostics) -> ProviderRequirement {
    check_local_name(&entry.name, &entry.name_span, diagnostics);
    let fields = match entry.expr.as_map() {
        Some(_) => decode::requirement_fields(entry, &["source", "version", "configuration_aliases"], diagnostics),
        // The form of Terraform 0.12: `aws = "~> 2.0"`.
        None => Content { attributes: vec![Attribute { name: "version".into(), ..entry.clone() }], blocks: Vec::new() },
    };
    let [source, version] = ["source", "version"].map(|name| locals.fill_in(fields.expr(name)?, diagnostics));
    let source = source.and_then(|expr| decode::parsed(&expr, "provider source", diagnostics));
    let version = version.and_then(|expr| constraints(&expr, MajorAlone::Holds, diagnostics));
    let mut aliases = Vec::new();
    for expr in decode::list(&fields, "configuration_aliases", diagnostics) {
        match decode::local_provider(expr, diagnostics) {
            Some(local) if local.name == entry.name => aliases.push(local.alias),
            Some(_) => {
                let detail = format!("An alias of this provider has the form `{}.ALIAS`.", entry.name);
                let list = fields.expr("configuration_aliases").unwrap_or(expr);
                diagnostics.error(list.span(), "Invalid configuration alias", detail);
            }
            None => {}
        }
    }
    ProviderRequirement {
        local_name: entry.name.clone(),
        provider: source.unwrap_or_else(|| ProviderAddr::implied(&entry.name)),
        version: version.unwrap_or_default(),
        aliases,
        span: entry.span.clone(),
    }
}

fn warn_of_duplicate_providers(module: &Module, diagnostics: &mut Diagnostics) {
    let mut seen = BTreeMap::new();
    for requirement in module.required_providers.values() {
        if let Some(other) = seen.insert(&requirement.provider, requirement) {
            let provider = requirement.provider.short();
            let name = &other.local_name;
            let place = place(&other.span);
            let detail = format!("`{provider}` is also required as `{name}`, on {place}. Both names mean the same.");
            diagnostics.warning(&requirement.span, "Provider is required twice", detail);
        }
    }
}
