//! Bodies: the arguments and blocks of a file or a block, read through a schema.
//!
//! Invariant: native, JSON and merged bodies answer the same questions, so readers need not tell them apart.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{BodySchema, Expr, json};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::Span;

/// The type of the blocks that generate blocks of the type in their label.
const DYNAMIC: &str = "dynamic";

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: Arc<str>,
    pub expr: Expr,
    pub name_span: Span,
    /// From the name to the end of the expression.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Label {
    pub text: Arc<str>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub type_name: Arc<str>,
    /// In [`Content`], exactly as many as the schema names.
    pub labels: Vec<Label>,
    pub body: Body,
    pub type_span: Span,
    /// The type and the labels.
    pub header_span: Span,
}

impl Block {
    /// The type of the blocks that this one is, or generates.
    fn effective_type(&self) -> &Arc<str> {
        match self.labels.first() {
            Some(label) if &*self.type_name == DYNAMIC => &label.text,
            _ => &self.type_name,
        }
    }
}

/// What a schema found in a body, in source order.
#[derive(Clone, Debug, Default)]
pub struct Content {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Content {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| &*attribute.name == name)
    }

    pub fn expr(&self, name: &str) -> Option<&Expr> {
        self.attribute(name).map(|attribute| &attribute.expr)
    }

    pub fn blocks_of<'a>(&'a self, type_name: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| &*block.type_name == type_name)
    }

    /// An overriding argument replaces the one of the same name; overriding blocks replace all blocks of their type.
    fn apply_override(&mut self, other: Content) {
        let places: HashMap<_, _> = self.attributes.iter().map(|attribute| attribute.name.clone()).zip(0..).collect();
        for attribute in other.attributes {
            match places.get(&attribute.name) {
                Some(&place) => self.attributes[place] = attribute,
                None => self.attributes.push(attribute),
            }
        }
        let replaced: HashSet<_> = other.blocks.iter().map(Block::effective_type).collect();
        self.blocks.retain(|block| !replaced.contains(block.effective_type()));
        self.blocks.extend(other.blocks);
    }
}

/// The inside of a file or a block. Cloning is O(1).
#[derive(Clone, Debug)]
pub struct Body(Arc<BodyKind>);

#[derive(Debug)]
struct BodyKind {
    items: Items,
    span: Span,
    missing_item_span: Span,
}

#[derive(Debug)]
pub(super) enum Items {
    Native(Content),
    Json(Vec<Attribute>),
    Merged(Merge, [Body; 2]),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Merge {
    Override,
    Union,
}

impl Merge {
    fn apply(self, mut first: Content, second: Content, diagnostics: &mut Diagnostics) -> Content {
        match self {
            Self::Override => first.apply_override(second),
            Self::Union => {
                first.attributes.extend(second.attributes);
                first.attributes = without_repeats(first.attributes, diagnostics);
                first.blocks.extend(second.blocks);
            }
        }
        first
    }
}

impl Body {
    pub(super) fn new(items: Items, span: Span, missing_item_span: Span) -> Self {
        Self(Arc::new(BodyKind { items, span, missing_item_span }))
    }

    /// A body with nothing in it, standing for a block that is not written.
    pub fn empty(span: Span) -> Self {
        Self::new(Items::Native(Content::default()), span.clone(), span)
    }

    /// This body as an override file's block changes it.
    #[must_use]
    pub fn overridden_by(&self, other: &Body) -> Body {
        self.with_items(Items::Merged(Merge::Override, [self.clone(), other.clone()]))
    }

    /// The items of both bodies, as if they were written in one.
    #[must_use]
    pub fn merged_with(&self, other: &Body) -> Body {
        self.with_items(Items::Merged(Merge::Union, [self.clone(), other.clone()]))
    }

    pub fn span(&self) -> &Span {
        &self.0.span
    }

    /// Where to report that something is missing from the body.
    pub fn missing_item_span(&self) -> &Span {
        &self.0.missing_item_span
    }

    /// Reads the body, and reports everything that the schema does not expect or misses.
    pub fn content(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) -> Content {
        let (content, rest) = self.partial_content(schema, diagnostics);
        rest.report_unexpected(schema, diagnostics);
        content
    }

    /// Reads what the schema names, and returns the rest as a body for another schema.
    pub fn partial_content(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Body) {
        let parts = self.split(schema, diagnostics);
        for name in schema.required_names().filter(|name| !self.sets(name)) {
            let detail = format!("The argument `{name}` is required, but it is not set.");
            diagnostics.push(Diagnostic::error("Missing required argument", detail).at(self.missing_item_span()));
        }
        parts
    }

    /// Reads a body that has arguments of any name, and no blocks.
    pub fn just_attributes(&self, diagnostics: &mut Diagnostics) -> Vec<Attribute> {
        let Content { attributes, blocks } = self.as_written(diagnostics);
        diagnostics.extend(blocks.iter().map(|block| {
            let detail = format!("Only arguments can go here. Did you mean `{} = …`?", block.type_name);
            Diagnostic::error("Unexpected block", detail).at(&block.type_span)
        }));
        attributes
    }

    /// Everything in the body, for a reader that has no schema. In JSON, every property reads as an argument.
    pub fn content_as_written(&self) -> Content {
        self.as_written(&mut Diagnostics::new())
    }

    /// Whether `name` is written as a block or a `dynamic` block, and not as an argument. In JSON, where both look
    /// alike, only `dynamic` counts.
    pub fn is_written_as_block(&self, name: &str) -> bool {
        let schema = BodySchema::new().optional(name).block(name, &[]).block(DYNAMIC, &["type"]);
        let (content, _) = self.split(&schema, &mut Diagnostics::new());
        content.attributes.is_empty() && content.blocks.iter().any(|block| &**block.effective_type() == name)
    }

    fn with_items(&self, items: Items) -> Body {
        Self::new(items, self.0.span.clone(), self.0.missing_item_span.clone())
    }

    /// What the schema names, and the rest.
    fn split(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Body) {
        let (content, rest) = match &self.0.items {
            Items::Native(written) => split_native(written, schema, diagnostics),
            Items::Json(properties) => json::split(properties, schema, diagnostics),
            Items::Merged(merge, bodies) => {
                let [first, second] = bodies.each_ref().map(|body| body.split(schema, diagnostics));
                (merge.apply(first.0, second.0, diagnostics), Items::Merged(*merge, [first.1, second.1]))
            }
        };
        (content, self.with_items(rest))
    }

    fn as_written(&self, diagnostics: &mut Diagnostics) -> Content {
        match &self.0.items {
            Items::Native(written) => written.clone(),
            Items::Json(properties) => {
                Content { attributes: without_repeats(properties.clone(), diagnostics), blocks: Vec::new() }
            }
            Items::Merged(merge, bodies) => {
                let [first, second] = bodies.each_ref().map(|body| body.as_written(diagnostics));
                merge.apply(first, second, diagnostics)
            }
        }
    }

    /// Whether a required argument is there. As in Terraform, an override cannot supply one that its base lacks.
    fn sets(&self, name: &str) -> bool {
        match &self.0.items {
            Items::Native(Content { attributes, .. }) | Items::Json(attributes) => {
                attributes.iter().any(|attribute| &*attribute.name == name)
            }
            Items::Merged(Merge::Override, [base, _]) => base.sets(name),
            Items::Merged(Merge::Union, bodies) => bodies.iter().any(|body| body.sets(name)),
        }
    }

    fn report_unexpected(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) {
        match &self.0.items {
            Items::Native(Content { attributes, blocks }) => {
                diagnostics.extend(attributes.iter().map(|it| schema.unexpected_attribute(&it.name, &it.name_span)));
                diagnostics.extend(blocks.iter().map(|it| schema.unexpected_block(&it.type_name, &it.type_span)));
            }
            Items::Json(properties) => {
                diagnostics.extend(properties.iter().map(|it| schema.unexpected_property(&it.name, &it.name_span)));
            }
            Items::Merged(_, bodies) => bodies.iter().for_each(|body| body.report_unexpected(schema, diagnostics)),
        }
    }
}

fn split_native(written: &Content, schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Items) {
    let mut content = Content::default();
    let mut rest = Content::default();
    (content.attributes, rest.attributes) =
        written.attributes.iter().cloned().partition(|attribute| schema.has_attribute(&attribute.name));
    for block in &written.blocks {
        match schema.label_names(&block.type_name) {
            Some(names) if names.len() == block.labels.len() => content.blocks.push(block.clone()),
            Some(names) => diagnostics.push(wrong_label_count(block, names)),
            None => rest.blocks.push(block.clone()),
        }
    }
    (content, Items::Native(rest))
}

fn wrong_label_count(block: &Block, names: &[&str]) -> Diagnostic {
    let expected = match names {
        [] => "no labels".to_owned(),
        [name] => format!("one label, its {name}"),
        _ => format!("{} labels: {}", names.len(), names.join(", ")),
    };
    let detail = format!("A `{}` block has {expected}.", block.type_name);
    match block.labels.get(names.len()) {
        Some(extra) => Diagnostic::error("Extra block label", detail).at(&extra.span).within(&block.header_span),
        None => Diagnostic::error("Missing block label", detail).at(&block.header_span),
    }
}

/// Reports and drops each argument whose name an earlier one has.
pub(super) fn without_repeats(mut attributes: Vec<Attribute>, diagnostics: &mut Diagnostics) -> Vec<Attribute> {
    /// Up to here, comparing all pairs is quicker than hashing.
    const FEW: usize = 16;
    let is_new = |(index, it): (usize, &Attribute)| attributes[..index].iter().all(|earlier| earlier.name != it.name);
    if attributes.len() <= FEW && attributes.iter().enumerate().all(is_new) {
        return attributes;
    }
    let mut seen = HashMap::with_capacity(attributes.len());
    attributes.retain(|Attribute { name, name_span, .. }| {
        let Some(earlier) = seen.insert(name.clone(), name_span.clone()) else { return true };
        let detail = format!("`{name}` is already set on line {}. Set each argument once.", earlier.line());
        diagnostics.push(Diagnostic::error("Duplicate argument", detail).at(name_span));
        false
    });
    attributes
}
