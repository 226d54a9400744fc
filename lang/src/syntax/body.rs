//! Bodies: the arguments and blocks of a file or a block, read through a schema.
//!
//! Invariant: native, JSON and overridden bodies answer the same questions, so readers need not tell them apart.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::json;
use super::{BodySchema, Expr};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::Span;

/// The type of the blocks that generate blocks of the type in their label.
pub(super) const DYNAMIC: &str = "dynamic";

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

    /// An overriding argument replaces its namesake; overriding blocks replace all blocks of their type.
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
pub struct Body(Arc<Layers>);

#[derive(Debug)]
struct Layers {
    base: Layer,
    overrides: Vec<Layer>,
    span: Span,
    missing_item_span: Span,
}

/// The part of a body that one file contributes.
#[derive(Clone, Debug)]
pub(super) enum Layer {
    Native(Content),
    Json(Vec<Attribute>),
}

impl Body {
    pub(super) fn new(base: Layer, span: Span, missing_item_span: Span) -> Self {
        Self(Arc::new(Layers { base, overrides: Vec::new(), span, missing_item_span }))
    }

    /// A body with nothing in it, standing for a block that is not written.
    pub fn empty(span: Span) -> Self {
        Self::new(Layer::Native(Content::default()), span.clone(), span)
    }

    /// This body as an override file's block changes it.
    #[must_use]
    pub fn overridden_by(&self, other: &Body) -> Body {
        self.with_layers(self.0.base.clone(), self.0.overrides.iter().chain(other.layers()).cloned().collect())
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
        let (content, base, overrides) = self.split(schema, diagnostics);
        for rest in [base].iter().chain(&overrides) {
            rest.report_unexpected(schema, diagnostics);
        }
        content
    }

    /// Reads what the schema names, and returns the rest as a body for another schema.
    pub fn partial_content(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Body) {
        let (content, base, overrides) = self.split(schema, diagnostics);
        (content, self.with_layers(base, overrides))
    }

    /// Reads a body that has arguments of any name, and no blocks.
    pub fn just_attributes(&self, diagnostics: &mut Diagnostics) -> Vec<Attribute> {
        let mut content = self.0.base.just_attributes(diagnostics);
        for layer in &self.0.overrides {
            content.apply_override(layer.just_attributes(diagnostics));
        }
        content.attributes
    }

    /// Everything in the body, for a reader that has no schema. In JSON, every property reads as an argument.
    pub fn content_as_written(&self) -> Content {
        let mut content = self.0.base.as_written();
        self.0.overrides.iter().for_each(|layer| content.apply_override(layer.as_written()));
        content
    }

    /// Whether `name` is written as a block or a `dynamic` block, and not as an argument. In JSON, where both look
    /// alike, only `dynamic` counts.
    pub fn is_written_as_block(&self, name: &str) -> bool {
        !self.layers().any(|layer| layer.has_attribute(name)) && self.layers().any(|layer| layer.has_block(name))
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        [&self.0.base].into_iter().chain(&self.0.overrides)
    }

    fn with_layers(&self, base: Layer, overrides: Vec<Layer>) -> Body {
        let (span, missing_item_span) = (self.0.span.clone(), self.0.missing_item_span.clone());
        Self(Arc::new(Layers { base, overrides, span, missing_item_span }))
    }

    /// The content, and what is left of the base and of each override.
    fn split(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Layer, Vec<Layer>) {
        let (mut content, base) = self.0.base.split(schema, diagnostics);
        // As in Terraform, an override cannot supply a required argument that the base lacks.
        for name in schema.required_names().filter(|name| content.attribute(name).is_none()) {
            let detail = format!("The argument `{name}` is required, but it is not set.");
            diagnostics.push(Diagnostic::error("Missing required argument", detail).at(self.missing_item_span()));
        }
        let mut overrides = Vec::with_capacity(self.0.overrides.len());
        for layer in &self.0.overrides {
            let (overriding, rest) = layer.split(schema, diagnostics);
            content.apply_override(overriding);
            overrides.push(rest);
        }
        (content, base, overrides)
    }
}

impl Layer {
    fn split(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Layer) {
        let written = match self {
            Self::Native(written) => written,
            Self::Json(properties) => return json::split(properties, schema, diagnostics),
        };
        let (mut content, mut rest) = (Content::default(), Content::default());
        (content.attributes, rest.attributes) =
            written.attributes.iter().cloned().partition(|attribute| schema.has_attribute(&attribute.name));
        for block in &written.blocks {
            match schema.label_names(&block.type_name) {
                Some(names) if names.len() == block.labels.len() => content.blocks.push(block.clone()),
                Some(names) => diagnostics.push(wrong_label_count(block, names)),
                None => rest.blocks.push(block.clone()),
            }
        }
        (content, Self::Native(rest))
    }

    fn as_written(&self) -> Content {
        match self {
            Self::Native(written) => written.clone(),
            Self::Json(properties) => Content { attributes: properties.clone(), blocks: Vec::new() },
        }
    }

    fn report_unexpected(&self, schema: &BodySchema, diagnostics: &mut Diagnostics) {
        match self {
            Self::Native(Content { attributes, blocks }) => {
                diagnostics.extend(attributes.iter().map(|it| schema.unexpected_attribute(&it.name, &it.name_span)));
                diagnostics.extend(blocks.iter().map(|it| schema.unexpected_block(&it.type_name, &it.type_span)));
            }
            Self::Json(properties) => {
                diagnostics.extend(properties.iter().map(|it| schema.unexpected_property(&it.name, &it.name_span)));
            }
        }
    }

    fn just_attributes(&self, diagnostics: &mut Diagnostics) -> Content {
        let attributes = match self {
            Self::Native(Content { attributes, blocks }) => {
                diagnostics.extend(blocks.iter().map(|block| {
                    let detail = format!("Only arguments can go here. Did you mean `{} = …`?", block.type_name);
                    Diagnostic::error("Unexpected block", detail).at(&block.type_span)
                }));
                attributes.clone()
            }
            Self::Json(properties) => without_repeats(properties.clone(), diagnostics),
        };
        Content { attributes, blocks: Vec::new() }
    }

    fn has_attribute(&self, name: &str) -> bool {
        match self {
            Self::Native(written) => written.attribute(name).is_some(),
            Self::Json(properties) => properties.iter().any(|property| &*property.name == name),
        }
    }

    fn has_block(&self, name: &str) -> bool {
        let among = |content: &Content| content.blocks.iter().any(|block| &**block.effective_type() == name);
        match self {
            Self::Native(written) => among(written),
            Self::Json(_) => {
                among(&self.split(&BodySchema::new().block(DYNAMIC, &["type"]), &mut Diagnostics::new()).0)
            }
        }
    }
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
    let mut seen = HashMap::<Arc<str>, Span>::with_capacity(attributes.len());
    attributes.retain(|Attribute { name, name_span, .. }| {
        let first = seen.entry(name.clone()).or_insert_with(|| name_span.clone());
        let is_first = first.range() == name_span.range();
        if !is_first {
            let detail = format!("`{name}` is already set on line {}. Set each argument once.", first.line());
            diagnostics.push(Diagnostic::error("Duplicate argument", detail).at(name_span));
        }
        is_first
    });
    attributes
}
