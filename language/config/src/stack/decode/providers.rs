//! `required_providers` and `provider` blocks.

use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Attribute, Block};

use crate::ProviderRequirement;
use crate::decode::{self, Report, Schema, optional, place, sentence};
use crate::stack::{Provider, Stack};

pub(super) fn decode(blocks: &[Block], stack: &mut Stack, diagnostics: &mut Diagnostics) {
    for block in decode::of_kind(blocks, "required_providers") {
        for entry in block.body.just_attributes(diagnostics) {
            let requirement = requirement(&entry, diagnostics);
            add_requirement(requirement, stack, diagnostics);
        }
    }
    for block in decode::distinct(blocks, "provider", diagnostics) {
        let provider = provider(block, stack, diagnostics);
        stack.providers.insert((provider.local_name.clone(), provider.name.clone()), Arc::new(provider));
    }
}

fn requirement(entry: &Attribute, diagnostics: &mut Diagnostics) -> ProviderRequirement {
    let errors = diagnostics.error_count();
    let fields = decode::requirement_fields(entry, &["source", "version"], diagnostics);
    let source: Option<ProviderAddr> =
        fields.expr("source").and_then(|it| decode::parsed(it, "provider source", diagnostics));
    let version = fields.expr("version").and_then(|expr| {
        // A mistake is shown from the source on, which is where Terraform points.
        let span = fields.expr("source").map_or_else(|| expr.span().clone(), |source| source.span().to(expr.span()));
        let version = decode::string(expr, diagnostics)?.parse();
        version.map_err(|problem| diagnostics.error(&span, "Invalid version constraint", sentence(problem))).ok()
    });
    let is_built_in = source.as_ref().is_some_and(ProviderAddr::is_built_in);
    if is_built_in && fields.expr("version").is_some() {
        diagnostics.error(&entry.span, "Unsupported argument", "A built-in provider has no version to choose.");
    } else if diagnostics.error_count() == errors && (source.is_none() || version.is_none() && !is_built_in) {
        let detail = format!("In a stack, the requirement for `{}` needs both `source` and `version`.", entry.name);
        diagnostics.error(entry.expr.span(), "Missing required argument", detail);
    }
    ProviderRequirement {
        local_name: entry.name.clone(),
        provider: source.unwrap_or_else(|| ProviderAddr::implied(&entry.name)),
        version: version.unwrap_or_default(),
        aliases: Vec::new(),
        span: entry.span.clone(),
    }
}

/// Several files may require the same provider by the same name. As in Terraform, the first one counts.
fn add_requirement(new: ProviderRequirement, stack: &mut Stack, diagnostics: &mut Diagnostics) {
    let requirements = &mut stack.required_providers;
    if let Some(first) = requirements.get(&new.local_name) {
        if (&first.provider, &first.version) != (&new.provider, &new.version) {
            let detail = format!(
                "`{}` is required differently on {}, and that requirement is the one used.",
                new.local_name,
                place(&first.span)
            );
            diagnostics.warning(&new.span, "Provider requirement is ignored", detail);
        }
        return;
    }
    let is_beside = |first: &ProviderRequirement| Arc::ptr_eq(first.span.file(), new.span.file());
    if let Some(first) = requirements.values().find(|first| first.provider == new.provider && is_beside(first)) {
        let provider = new.provider.short();
        let name = &first.local_name;
        let detail = format!("`{provider}` is already required as `{name}`, on {}.", place(&first.span));
        diagnostics.error(&new.span, "Provider is required twice", detail);
    }
    requirements.insert(new.local_name.clone(), new);
}

/// The provider that has this local name. The built-in one needs no requirement.
pub(super) fn provider_named(stack: &Stack, name: &str, span: &Span) -> Result<ProviderAddr, Diagnostic> {
    match stack.required_providers.get(name) {
        Some(requirement) => Ok(requirement.provider.clone()),
        None => Some(ProviderAddr::implied(name)).filter(ProviderAddr::is_built_in).ok_or_else(|| {
            let hint = did_you_mean(name, stack.required_providers.keys());
            let detail = format!("This stack's `required_providers` block has no entry for `{name}`.{hint}");
            Diagnostic::error("Undeclared provider", detail).at(span)
        }),
    }
}

fn provider(block: &Block, stack: &Stack, diagnostics: &mut Diagnostics) -> Provider {
    static PROVIDER: Schema = Schema::new(|| optional(&["for_each"]).block("config", &[]));
    let content = block.body.content(&PROVIDER, diagnostics);
    let local_name = block.labels[0].text.clone();
    let provider = diagnostics.report(provider_named(stack, &local_name, &block.labels[0].span));
    Provider {
        provider: provider.unwrap_or_else(|| ProviderAddr::implied(&local_name)),
        local_name,
        name: decode::name(&block.labels[1], "provider configuration", diagnostics),
        for_each: content.expr("for_each").cloned(),
        config: decode::config_body(block, &content, diagnostics),
        span: block.header_span.clone(),
    }
}
