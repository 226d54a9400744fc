//! Gathers the top-level blocks of a module's files, and pairs the blocks of override files with their originals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostics, did_you_mean};
use stackwire_hcl::syntax::{Block, Body, BodySchema};
use stackwire_sources::Location;

use crate::Local;
use crate::decode::{self, Report, Schema, label_texts, of_kind};
use crate::load::Loader;

static FILE: Schema = Schema::new(|| {
    let unlabelled = ["terraform", "required_providers", "locals", "moved", "removed", "import"];
    let schema = unlabelled.into_iter().fold(BodySchema::new(), |schema, kind| schema.block(kind, &[]));
    let named = ["variable", "output", "module", "check", "provider"];
    let schema = named.into_iter().fold(schema, |schema, kind| schema.block(kind, &["name"]));
    let typed = ["resource", "data", "ephemeral", "action"];
    typed.into_iter().fold(schema, |schema, kind| schema.block(kind, &["type", "name"]))
});

/// The top-level blocks of a module, in the order of their files' names.
pub(super) struct Files {
    pub primary: Vec<Block>,
    pub overriding: Vec<Block>,
    pub count: usize,
    /// False if a file could not be parsed, so that some declarations are missing.
    pub are_all_parsed: bool,
}

/// A block with those that override it.
pub(super) struct Declaration<'a> {
    pub block: &'a Block,
    pub overrides: Vec<&'a Block>,
}

impl Files {
    pub fn read(loader: &mut Loader, folder: &Location, names: &[String], diagnostics: &mut Diagnostics) -> Self {
        let mut files = Self { primary: Vec::new(), overriding: Vec::new(), count: 0, are_all_parsed: true };
        for name in names.iter().filter(|name| !name.starts_with('.')) {
            let Some(stem) = folder.stem(name, ".tf").or_else(|| folder.stem(name, ".tf.json")) else { continue };
            files.count += 1;
            let Some(body) = loader.parse(folder, name, diagnostics) else {
                files.are_all_parsed = false;
                continue;
            };
            let is_override = stem == "override" || stem.ends_with("_override");
            let blocks = body.content(&FILE, diagnostics).blocks;
            blocks.iter().for_each(|block| refuse_misplaced(block, is_override, diagnostics));
            if is_override { &mut files.overriding } else { &mut files.primary }.extend(blocks);
        }
        if !files.are_all_parsed {
            // The blocks that they override may be in the file that could not be parsed.
            files.overriding.clear();
        }
        files
    }

    /// The blocks of a labelled type, each name once.
    pub fn declarations(&self, kind: &str, diagnostics: &mut Diagnostics) -> Vec<Declaration<'_>> {
        let blocks = decode::distinct(&self.primary, kind, diagnostics);
        let mut declarations: Vec<_> = blocks.iter().map(|block| Declaration::alone(block)).collect();
        if self.overriding.is_empty() {
            return declarations;
        }
        let places: HashMap<_, _> = blocks.iter().map(|block| label_texts(block)).zip(0..).collect();
        for block in of_kind(&self.overriding, kind) {
            let labels = label_texts(block);
            if let Some(&place) = places.get(&labels) {
                declarations[place].overrides.push(block);
            } else {
                let name = labels.join(".");
                let hint = did_you_mean(&name, places.keys().map(|labels| labels.join(".")));
                let detail = format!("No other file has a `{kind}` block named `{name}`.{hint}");
                diagnostics.error(&block.header_span, "Nothing to override", detail);
            }
        }
        declarations
    }

    pub fn locals(&self, diagnostics: &mut Diagnostics) -> BTreeMap<Arc<str>, Arc<Local>> {
        let mut locals = BTreeMap::new();
        of_kind(&self.primary, "locals").for_each(|block| decode::add_locals(block, &mut locals, diagnostics));
        for block in of_kind(&self.overriding, "locals") {
            for attribute in block.body.just_attributes(diagnostics) {
                if let Some(local) = locals.get_mut(&attribute.name) {
                    *local = decode::local_of(attribute);
                } else {
                    let name = &attribute.name;
                    let hint = did_you_mean(&attribute.name, locals.keys());
                    let detail = format!("No other file has a local value named `{name}`.{hint}");
                    diagnostics.error(&attribute.name_span, "Nothing to override", detail);
                }
            }
        }
        locals
    }
}

fn refuse_misplaced(block: &Block, is_override: bool, diagnostics: &mut Diagnostics) {
    let span = &block.header_span;
    match &*block.type_name {
        "provider" => {
            let detail = "A module in a stack gets its provider configurations from the stack. Move this one to the \
                          stack, and pass it in the component's `providers` argument. If the block only declares an \
                          alias, list that in `configuration_aliases` instead.";
            diagnostics.error(span, "A module cannot configure a provider", detail);
        }
        "required_providers" => {
            diagnostics.error(
                span,
                "Misplaced block",
                "In a module, `required_providers` goes in a `terraform` block.",
            );
        }
        "moved" | "removed" | "import" | "check" if is_override => refuse_override(block, diagnostics),
        _ => {}
    }
}

fn refuse_override(block: &Block, diagnostics: &mut Diagnostics) {
    let detail = format!("An override file cannot have `{}` blocks.", block.type_name);
    diagnostics.error(&block.header_span, "Unsupported override", detail);
}

impl<'a> Declaration<'a> {
    pub fn alone(block: &'a Block) -> Self {
        Self { block, overrides: Vec::new() }
    }

    /// The body as the overrides leave it.
    pub fn body(&self, diagnostics: &mut Diagnostics) -> Body {
        static FIXED: Schema = Schema::new(|| {
            let kinds = ["validation", "precondition", "postcondition"];
            kinds.into_iter().fold(decode::optional(&["depends_on"]), |schema, kind| schema.block(kind, &[]))
        });
        let can_have_conditions = matches!(&*self.block.type_name, "variable" | "output" | "lifecycle");
        for block in &self.overrides {
            let (fixed, _) = block.body.partial_content(&FIXED, &mut Diagnostics::new());
            if let Some(expr) = fixed.expr("depends_on").and_then(|list| list.as_list()?.first()) {
                diagnostics.error(expr.span(), "Unsupported override", "An override file cannot set `depends_on`.");
            }
            if can_have_conditions {
                fixed.blocks.iter().for_each(|block| refuse_override(block, diagnostics));
            }
        }
        self.overrides.iter().fold(self.block.body.clone(), |body, block| body.overridden_by(&block.body))
    }

    /// The body of the `lifecycle` block. Unlike other nested blocks, it is overridden argument by argument.
    pub fn lifecycle(&self, diagnostics: &mut Diagnostics) -> Option<Body> {
        static LIFECYCLE: Schema = Schema::new(|| BodySchema::new().block("lifecycle", &[]));
        let mut nested = |block: &Block| {
            let (content, _) = block.body.partial_content(&LIFECYCLE, &mut Diagnostics::new());
            decode::only_block(&content, "lifecycle", diagnostics).cloned()
        };
        let original = nested(self.block);
        let overrides: Vec<_> = self.overrides.iter().filter_map(|block| nested(block)).collect();
        let empty = || overrides.first().map(|it| Block { body: Body::empty(it.header_span.clone()), ..it.clone() });
        let block = original.or_else(empty)?;
        Some(Declaration { block: &block, overrides: overrides.iter().collect() }.body(diagnostics))
    }
}
