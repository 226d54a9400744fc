//! HCL in its native and JSON syntaxes.
//!
//! Invariant: parsing never fails outright. It reports mistakes and returns what it understood.
//! Invariant: the depth of a tree is bounded by the nesting limit. Chains of operators, conditionals
//! and accesses are stored flat, so their length costs no stack.

pub(crate) mod ast;
mod body;
mod json;
mod native;
mod references;
mod schema;
mod shape;
mod traversal;

use std::sync::Arc;

pub use ast::{Call, Expr, ObjectItem};
pub use body::{Attribute, Block, Body, Content, Label};
pub(crate) use native::UNSUPPORTED_LINE_ENDS;
pub use native::{Kind as TokenKind, Lexeme, tokens};
pub use references::IndexedTraversal;
pub use schema::BodySchema;
pub use shape::{Address, AddressStep};
pub use stackwire_common::limits::STACK_SIZE;
pub use traversal::{Traversal, TraversalStep};

use crate::diagnostic::Diagnostics;
use crate::source::SourceFile;

/// Parses a file in the native syntax.
pub fn parse(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Body {
    native::parse_body(file, diagnostics)
}

/// Parses a file in the JSON syntax.
pub fn parse_json(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Body {
    json::parse_body(file, diagnostics)
}

/// Parses a file in the JSON syntax if its name ends in `.json`, and otherwise in the native syntax.
pub fn parse_by_name(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Body {
    if stackwire_common::text::has_extension(file.name(), &[".json"]) {
        parse_json(file, diagnostics)
    } else {
        parse(file, diagnostics)
    }
}

/// Parses a whole file as one expression. After a mistake, the result evaluates to an unknown value.
pub fn parse_expression(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Expr {
    native::parse_expression(native::Input::file(file), diagnostics)
}

/// Whether the text of an expression has opened a bracket or a heredoc that later lines may close.
pub fn is_unfinished(text: &str) -> bool {
    let mut diagnostics = Diagnostics::new();
    parse_expression(&SourceFile::new("", format!("{text}\n")), &mut diagnostics);
    diagnostics.iter().any(|it| it.summary.starts_with("Unclosed") && it.summary != "Unclosed string")
}

/// Parses a whole file as a template without quotes around it, as `templatefile` reads one.
pub fn parse_template(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Expr {
    native::parse_template(native::Input::file(file), diagnostics)
}
