//! Reads the arguments and blocks that have one form wherever they appear.
//!
//! Invariant: a function that returns `None` for an argument that is present has reported an error.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::eval::{TypeConstraint, evaluate_constant};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{
    Address, AddressStep, Attribute, Block, Body, BodySchema, Content, Expr, Label, ObjectItem, Traversal,
};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hcl::value::text::is_identifier;

use crate::{Condition, KeyedName, Local, LocalProvider, Variable};

pub(crate) type Schema = LazyLock<BodySchema>;

/// A schema with these optional arguments.
pub(crate) fn optional(names: &[&str]) -> BodySchema {
    names.iter().fold(BodySchema::new(), |schema, &name| schema.optional(name))
}

/// Adds errors and warnings that have a place.
pub(crate) trait Report {
    fn error(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>);
    fn warning(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>);
}

impl Report for Diagnostics {
    fn error(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>) {
        self.push(Diagnostic::error(summary, detail).at(span));
    }

    fn warning(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>) {
        self.push(Diagnostic::warning(summary, detail).at(span));
    }
}

/// Formats a source location for use inside a sentence.
pub(crate) fn place(span: &Span) -> String {
    format!("line {} of `{}`", span.start().line, span.file().name())
}

/// Makes a sentence of an error's lower-case clause.
pub(crate) fn sentence(clause: impl Display) -> String {
    let clause = clause.to_string();
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// The value of an expression that may use no references or functions.
pub(crate) fn constant(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<Value> {
    Some(evaluate_constant(expr, diagnostics)).filter(Value::is_wholly_known)
}

/// A constant that is not null, converted to `ty`.
pub(crate) fn typed(expr: &Expr, ty: &Type, diagnostics: &mut Diagnostics) -> Option<Value> {
    let detail = match convert(&constant(expr, diagnostics)?, ty) {
        Ok(value) if !value.is_null() => return Some(value),
        Ok(_) => "This argument cannot be null.".to_owned(),
        Err(problem) => sentence(problem),
    };
    diagnostics.error(expr.span(), "Unsuitable value", detail);
    None
}

pub(crate) fn string(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<String> {
    typed(expr, &Type::String, diagnostics)?.as_str().map(str::to_owned)
}

pub(crate) fn string_argument(content: &Content, name: &str, diagnostics: &mut Diagnostics) -> Option<String> {
    string(content.expr(name)?, diagnostics)
}

pub(crate) fn bool_argument(content: &Content, name: &str, diagnostics: &mut Diagnostics) -> Option<bool> {
    typed(content.expr(name)?, &Type::Bool, diagnostics)?.as_bool()
}

/// A bool argument that is false unless it is set.
pub(crate) fn flag(content: &Content, name: &str, diagnostics: &mut Diagnostics) -> bool {
    bool_argument(content, name, diagnostics).unwrap_or(false)
}

/// A string in a syntax of its own, such as a version constraint.
pub(crate) fn parsed<T: FromStr<Err: Display>>(expr: &Expr, what: &str, diagnostics: &mut Diagnostics) -> Option<T> {
    let parsed = string(expr, diagnostics)?.parse();
    parsed.map_err(|problem| diagnostics.error(expr.span(), format!("Invalid {what}"), sentence(problem))).ok()
}

/// The name in a label. An invalid one is reported and kept, so that references to it draw no further errors.
pub(crate) fn name(label: &Label, what: &str, diagnostics: &mut Diagnostics) -> Arc<str> {
    if !is_identifier(&label.text) {
        let detail =
            "A name starts with a letter or an underscore, and has only letters, digits, underscores and dashes.";
        diagnostics.error(&label.span, format!("Invalid {what} name"), detail);
    }
    label.text.clone()
}

/// The elements of an argument that must be written `[…]`. Empty if it is not set.
pub(crate) fn list<'a>(content: &'a Content, name: &str, diagnostics: &mut Diagnostics) -> &'a [Expr] {
    let Some(expr) = content.expr(name) else { return &[] };
    expr.as_list().unwrap_or_else(|| {
        diagnostics.error(expr.span(), "List required", format!("`{name}` must be written out as a list, `[…]`."));
        &[]
    })
}

/// The items of an argument that must be written `{…}`.
pub(crate) fn items<'a>(attribute: &'a Attribute, diagnostics: &mut Diagnostics) -> &'a [ObjectItem] {
    attribute.expr.as_map().unwrap_or_else(|| {
        let detail = format!("`{}` must be written out as an object, `{{…}}`.", attribute.name);
        diagnostics.error(attribute.expr.span(), "Object required", detail);
        &[]
    })
}

/// Takes off the quotes that Terraform 0.11 needed around references and keywords.
pub(crate) fn unquoted(expr: &Expr, diagnostics: &mut Diagnostics) -> Expr {
    let inner = if expr.is_quoted_string() { expr.string_as_expression() } else { None };
    let Some(inner) = inner.filter(|inner| inner.as_traversal().is_some()) else { return expr.clone() };
    diagnostics.warning(expr.span(), "Quotes are deprecated here", "Write the reference or keyword without quotes.");
    inner
}

pub(crate) fn traversal(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<Traversal> {
    expr.as_traversal().or_else(|| {
        let detail = "Only a plain reference can go here: names and literal indices, without quotes or computation.";
        diagnostics.error(expr.span(), "Reference required", detail);
        None
    })
}

/// The references in a list such as `depends_on`.
pub(crate) fn traversals(content: &Content, name: &str, diagnostics: &mut Diagnostics) -> Vec<Traversal> {
    let elements = list(content, name, diagnostics).iter();
    elements.filter_map(|element| traversal(&unquoted(element, diagnostics), diagnostics)).collect()
}

/// One of a fixed set of keywords.
pub(crate) fn keyword<T: Copy>(expr: &Expr, choices: &[(&str, T)], diagnostics: &mut Diagnostics) -> Option<T> {
    let written = expr.as_keyword().unwrap_or_default();
    choices.iter().find(|(name, _)| *name == &*written).map(|(_, choice)| *choice).or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
        let hint = did_you_mean(&written, choices.iter().map(|(name, _)| name));
        diagnostics.error(expr.span(), "Invalid keyword", format!("This must be {}.{hint}", names.join(" or ")));
        None
    })
}

/// A provider configuration's name within a module: `aws` or `aws.west`.
pub(crate) fn local_provider(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<LocalProvider> {
    let written = expr.as_traversal().filter(|it| it.steps.len() == usize::from(it.attribute(0).is_some()));
    written.map(|it| LocalProvider { alias: it.attribute(0).cloned(), name: it.root }).or_else(|| {
        let detail =
            "Write a provider's local name without quotes, and after a dot its alias if it has one: `aws.west`.";
        diagnostics.error(expr.span(), "Invalid provider reference", detail);
        None
    })
}

/// An address as its names, each with the key that follows it. `None` if two keys follow one name.
pub(crate) fn keyed_names(address: Address) -> Option<Vec<KeyedName>> {
    let mut names = vec![KeyedName { name: address.root, key: None }];
    for step in address.steps {
        match step {
            AddressStep::Attribute { name, .. } => names.push(KeyedName { name, key: None }),
            AddressStep::Index { key, .. } => {
                if names.last_mut()?.key.replace(key).is_some() {
                    return None;
                }
            }
        }
    }
    Some(names)
}

/// Splits the leading `KEYWORD.NAME[KEY]` steps off an address.
pub(crate) fn split_calls<'a>(keyword: &str, mut names: &'a [KeyedName]) -> (Vec<KeyedName>, &'a [KeyedName]) {
    let mut calls = Vec::new();
    while let [KeyedName { name, key: None }, call, rest @ ..] = names
        && &**name == keyword
    {
        calls.push(call.clone());
        names = rest;
    }
    (calls, names)
}

/// The block of a type that may appear once.
pub(crate) fn only_block<'a>(content: &'a Content, kind: &'a str, diagnostics: &mut Diagnostics) -> Option<&'a Block> {
    let mut blocks = content.blocks_of(kind);
    let first = blocks.next()?;
    for block in blocks {
        let detail = format!("Only one is allowed, and there is one on {}.", place(&first.header_span));
        diagnostics.error(&block.header_span, format!("Duplicate `{kind}` block"), detail);
    }
    Some(first)
}

/// The `destroy` argument in the `lifecycle` block of a `removed` block.
pub(crate) fn destroys(content: &Content, diagnostics: &mut Diagnostics) -> bool {
    static LIFECYCLE: Schema = Schema::new(|| optional(&["destroy"]));
    let Some(block) = only_block(content, "lifecycle", diagnostics) else { return true };
    bool_argument(&block.body.content(&LIFECYCLE, diagnostics), "destroy", diagnostics).unwrap_or(true)
}

/// The blocks of a type such as `precondition`.
pub(crate) fn conditions(content: &Content, kind: &str, diagnostics: &mut Diagnostics) -> Vec<Condition> {
    static CONDITION: Schema = Schema::new(|| BodySchema::new().required("condition").required("error_message"));
    let decode = |block: &Block| {
        let content = block.body.content(&CONDITION, diagnostics);
        let condition = content.expr("condition")?.clone();
        let error_message = content.expr("error_message")?.clone();
        if condition.traversals().is_empty() {
            let detail = "This condition refers to nothing, so it checks nothing.";
            diagnostics.error(condition.span(), format!("Invalid {kind} condition"), detail);
        }
        Some(Condition { condition, error_message, span: block.header_span.clone() })
    };
    content.blocks_of(kind).filter_map(decode).collect()
}

pub(crate) fn duplicate(what: &str, name: impl Display, span: &Span, first: &Span) -> Diagnostic {
    let detail = format!("`{name}` is already declared on {}. Each {what} needs a name of its own.", place(first));
    Diagnostic::error(format!("Duplicate {what}"), detail).at(span)
}

pub(crate) fn local_of(attribute: Attribute) -> Arc<Local> {
    Arc::new(Local { name: attribute.name, expr: attribute.expr, span: attribute.span })
}

/// Adds the values of a `locals` block.
pub(crate) fn add_locals(block: &Block, locals: &mut BTreeMap<Arc<str>, Arc<Local>>, diagnostics: &mut Diagnostics) {
    for attribute in block.body.just_attributes(diagnostics) {
        name(&Label { text: attribute.name.clone(), span: attribute.name_span.clone() }, "local value", diagnostics);
        match locals.entry(attribute.name.clone()) {
            Entry::Vacant(free) => drop(free.insert(local_of(attribute))),
            Entry::Occupied(first) => {
                diagnostics.push(duplicate("local value", first.key(), &attribute.name_span, &first.get().span));
            }
        }
    }
}

pub(crate) fn of_kind<'a>(blocks: &'a [Block], kind: &str) -> impl Iterator<Item = &'a Block> {
    blocks.iter().filter(move |block| &*block.type_name == kind)
}

/// The blocks of a labelled type, without those that repeat an earlier block's labels.
pub(crate) fn distinct<'a>(blocks: &'a [Block], kind: &str, diagnostics: &mut Diagnostics) -> Vec<&'a Block> {
    let mut seen = BTreeMap::new();
    let is_new = |block: &&'a Block| match seen.entry(label_texts(block)) {
        Entry::Vacant(free) => {
            free.insert(&block.header_span);
            true
        }
        Entry::Occupied(first) => {
            diagnostics.push(duplicate(
                &format!("`{kind}` block"),
                first.key().join("."),
                &block.header_span,
                first.get(),
            ));
            false
        }
    };
    of_kind(blocks, kind).filter(is_new).collect()
}

pub(crate) fn label_texts(block: &Block) -> Vec<&str> {
    block.labels.iter().map(|label| &*label.text).collect()
}

/// The entries of an object in `required_providers`, as arguments.
pub(crate) fn requirement_fields(entry: &Attribute, allowed: &[&str], diagnostics: &mut Diagnostics) -> Content {
    let mut fields = Content::default();
    for ObjectItem { key, value } in items(entry, diagnostics) {
        let Some(name) = string(key, diagnostics) else { continue };
        if !allowed.contains(&&*name) {
            let detail = format!("A provider requirement has no `{name}`.{}", did_you_mean(&name, allowed));
            diagnostics.error(key.span(), "Unsupported argument", detail);
        } else if fields.attribute(&name).is_some() {
            diagnostics.error(key.span(), "Duplicate argument", format!("`{name}` is already set."));
        } else {
            let name_span = key.span().clone();
            let span = key.span().to(value.span());
            fields.attributes.push(Attribute { name: name.into(), expr: value.clone(), name_span, span });
        }
    }
    fields
}

/// What a `variable` block means in both a module and a stack, all but its default.
pub(crate) fn variable(
    block: &Block,
    content: &Content,
    constraint: Option<TypeConstraint>,
    diagnostics: &mut Diagnostics,
) -> Variable {
    Variable {
        name: name(&block.labels[0], "variable", diagnostics),
        description: string_argument(content, "description", diagnostics),
        is_typed: constraint.is_some(),
        constraint: constraint.unwrap_or_else(|| Type::Dynamic.into()),
        default: None,
        nullable: true,
        sensitive: flag(content, "sensitive", diagnostics),
        ephemeral: flag(content, "ephemeral", diagnostics),
        validations: conditions(content, "validation", diagnostics),
        deprecated: None,
        span: block.header_span.clone(),
    }
}

/// A variable's default, converted. One that does not fit is reported at `place`, and becomes unknown.
pub(crate) fn default_value(expr: &Expr, variable: &Variable, place: &Span, diagnostics: &mut Diagnostics) -> Value {
    let Some(written) = constant(expr, diagnostics) else { return Value::DYNAMIC };
    variable.constraint.convert(&written).unwrap_or_else(|problem| {
        let detail = format!("The default of `{}` does not fit its type: {problem}.", variable.name);
        diagnostics.error(place, "Invalid default", detail);
        Value::DYNAMIC
    })
}

/// The body of the `config` block inside `block`, or an empty one.
pub(crate) fn config_body(block: &Block, content: &Content, diagnostics: &mut Diagnostics) -> Body {
    let config = only_block(content, "config", diagnostics);
    config.map_or_else(|| Body::empty(block.header_span.clone()), |config| config.body.clone())
}
