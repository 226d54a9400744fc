//! The JSON syntax, in which only a schema can tell arguments from blocks and labels.

mod parser;

use std::sync::Arc;

use super::ast::ExprKind;
use super::body::{Items, without_repeats};
use super::native::Input;
use super::{Attribute, Block, Body, BodySchema, Content, Expr, Label};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::{SourceFile, Span};

/// The name of the properties that are comments in a body.
const COMMENT: &str = "//";

pub(super) fn parse_body(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Body {
    match diagnostics.report(parser::parse(Input::file(file)).map_err(|mistake| *mistake)) {
        Some(root) if !is_null(&root) => body(&root, diagnostics),
        Some(null) => {
            diagnostics.push(not_an_object(&null, "the file's arguments and blocks"));
            Body::empty(null.span().clone())
        }
        None => Body::empty(file.span(0..0)),
    }
}

/// Takes what the schema names out of a body's properties, each of which reads as an argument until then.
pub(super) fn split(properties: &[Attribute], schema: &BodySchema, diagnostics: &mut Diagnostics) -> (Content, Items) {
    let mut content = Content::default();
    let mut rest = Vec::new();
    for property in properties {
        if schema.has_attribute(&property.name) {
            content.attributes.push(property.clone());
        } else if let Some(label_names) = schema.label_names(&property.name) {
            let mut reader = BlockReader { property, labels: Vec::new(), blocks: &mut content.blocks, diagnostics };
            reader.read(&property.expr, label_names);
        } else {
            rest.push(property.clone());
        }
    }
    content.attributes = without_repeats(content.attributes, diagnostics);
    (content, Items::Json(rest))
}

/// Reads the blocks under one property, which has a level of objects for each label.
struct BlockReader<'a> {
    property: &'a Attribute,
    labels: Vec<Label>,
    blocks: &'a mut Vec<Block>,
    diagnostics: &'a mut Diagnostics,
}

impl BlockReader<'_> {
    fn read(&mut self, value: &Expr, label_names: &[&str]) {
        let [label_name, inner_names @ ..] = label_names else {
            return self.read_bodies(value);
        };
        let purpose = format!("a property for each `{}` block's {label_name}", self.property.name);
        let errors = self.diagnostics.error_count();
        let labelled = properties(value, &purpose, self.diagnostics);
        if labelled.is_empty() && self.diagnostics.error_count() == errors {
            let detail = format!("Expected {purpose}, but there is none.");
            self.diagnostics.push(Diagnostic::error("Missing block label", detail).at(value.span()));
        }
        for Attribute { name, name_span, expr, .. } in labelled {
            self.labels.push(Label { text: name, span: name_span });
            self.read(&expr, inner_names);
            self.labels.pop();
        }
    }

    fn read_bodies(&mut self, value: &Expr) {
        let start = value.span().range().start;
        for element in one_or_many(value) {
            self.blocks.push(Block {
                type_name: self.property.name.clone(),
                labels: self.labels.clone(),
                body: body(element, self.diagnostics),
                type_span: self.property.name_span.clone(),
                header_span: value.span().file().span(start..start + 1),
            });
        }
    }
}

fn body(value: &Expr, diagnostics: &mut Diagnostics) -> Body {
    let mut properties = properties(value, "arguments and blocks", diagnostics);
    properties.retain(|property| &*property.name != COMMENT);
    Body::new(Items::Json(properties), value.span().clone(), last_character(value.span()))
}

/// The properties of an object, or of all objects in an array.
fn properties(value: &Expr, purpose: &str, diagnostics: &mut Diagnostics) -> Vec<Attribute> {
    let mut properties = Vec::new();
    for object in one_or_many(value) {
        let Some(items) = object.as_map() else {
            diagnostics.push(not_an_object(object, purpose));
            continue;
        };
        properties.extend(items.iter().filter_map(|item| {
            let ExprKind::JsonString(name) = item.key.kind() else { return None };
            let name_span = item.key.span().clone();
            let span = item.key.span().to(item.value.span());
            Some(Attribute { name: name.text.clone(), expr: item.value.clone(), name_span, span })
        }));
    }
    properties
}

fn one_or_many(value: &Expr) -> &[Expr] {
    if is_null(value) { &[] } else { value.as_list().unwrap_or(std::slice::from_ref(value)) }
}

fn is_null(value: &Expr) -> bool {
    matches!(value.kind(), ExprKind::Literal(literal) if literal.is_null())
}

fn last_character(span: &Span) -> Span {
    let end = span.range().end;
    span.file().span(end.saturating_sub(1)..end)
}

fn not_an_object(value: &Expr, purpose: &str) -> Diagnostic {
    let detail = format!("Expected a JSON object, or an array of objects, with {purpose}.");
    Diagnostic::error("Wrong kind of JSON value", detail).at(value.span())
}
