//! Reads an expression by how it is written, without evaluating it.
//!
//! Invariant: where the native syntax has an address, a keyword or a call, the JSON syntax has the same text in a
//! string, and both look alike here.

use std::sync::Arc;

use super::ast::{Access, ExprKind};
use super::native::{self, Input};
use super::{Call, Expr, ObjectItem, Traversal, TraversalStep};
use crate::diagnostic::Diagnostics;
use crate::source::Span;

/// Like a [`Traversal`], but an index can be any expression: `a.b[each.key].c`.
#[derive(Clone, Debug)]
pub struct Address {
    pub root: Arc<str>,
    pub steps: Vec<AddressStep>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum AddressStep {
    Attribute { name: Arc<str>, span: Span },
    Index { key: Expr, span: Span },
}

impl From<&TraversalStep> for AddressStep {
    fn from(step: &TraversalStep) -> Self {
        match step.clone() {
            TraversalStep::Attribute { name, span } => Self::Attribute { name, span },
            TraversalStep::Index { key, span } => Self::Index { key: Expr::literal(key, span.clone()), span },
        }
    }
}

impl Expr {
    /// The expression as a reference with only literal indices. `true`, `false` and `null` count as names.
    pub fn as_traversal(&self) -> Option<Traversal> {
        let name = |root: Arc<str>| Traversal { root, steps: Vec::new(), span: self.span().clone() };
        match self.kind() {
            ExprKind::Reference(traversal) | ExprKind::DottedKey(traversal) => Some(traversal.clone()),
            ExprKind::NameKey(root) => Some(name(root.clone())),
            ExprKind::Literal(_) => {
                let text = self.span().text();
                if matches!(text, "true" | "false" | "null") { Some(name(text.into())) } else { None }
            }
            // Such as `null.side`, whose first name the parser has taken for a value.
            ExprKind::Access(head, accesses) if matches!(head.kind(), ExprKind::Literal(_)) => {
                let step = |access: &Access| if let Access::Step(step) = access { Some(step.clone()) } else { None };
                Some(Traversal { steps: accesses.iter().map(step).collect::<Option<_>>()?, ..name(head.as_keyword()?) })
            }
            ExprKind::JsonString(_) => self.string_as_expression()?.as_traversal(),
            _ => None,
        }
    }

    /// The expression as a single name.
    pub fn as_keyword(&self) -> Option<Arc<str>> {
        self.as_traversal().filter(|traversal| traversal.steps.is_empty()).map(|traversal| traversal.root)
    }

    /// The expression as a reference whose indices may be computed.
    pub fn as_address(&self) -> Option<Address> {
        let (head, accesses) = match self.kind() {
            ExprKind::JsonString(_) => return self.string_as_expression()?.as_address(),
            ExprKind::Access(head, accesses) => (head.as_traversal()?, &accesses[..]),
            _ => (self.as_traversal()?, &[][..]),
        };
        let mut steps: Vec<_> = head.steps.iter().map(AddressStep::from).collect();
        for access in accesses {
            steps.push(match access {
                Access::Step(step) => step.into(),
                Access::Index { key, span } => AddressStep::Index { key: key.clone(), span: span.clone() },
                Access::Splat { .. } => return None,
            });
        }
        Some(Address { root: head.root, steps, span: self.span().clone() })
    }

    /// The elements, if the expression is written `[…]`.
    pub fn as_list(&self) -> Option<&[Expr]> {
        match self.kind() {
            ExprKind::Tuple(elements) => Some(elements),
            _ => None,
        }
    }

    /// The items, if the expression is written `{…}`. A key can be evaluated, or read as a keyword or traversal.
    pub fn as_map(&self) -> Option<&[ObjectItem]> {
        match self.kind() {
            ExprKind::Object(items) | ExprKind::JsonObject(items) => Some(items),
            _ => None,
        }
    }

    /// The expression as a call.
    pub fn as_call(&self) -> Option<Call> {
        match self.kind() {
            ExprKind::Call(call) => Some(Call::clone(call)),
            ExprKind::JsonString(_) => self.string_as_expression()?.as_call(),
            _ => None,
        }
    }

    /// Whether this is a string in the native syntax, without interpolations.
    pub fn is_quoted_string(&self) -> bool {
        matches!(self.kind(), ExprKind::Literal(value) if value.as_str().is_some())
    }

    /// Parses the text of a JSON string, or of a quoted one as in the legacy `depends_on = ["a.b"]`.
    pub fn string_as_expression(&self) -> Option<Expr> {
        let text = match self.kind() {
            ExprKind::JsonString(string) => &string.text,
            ExprKind::Literal(value) => value.as_str()?,
            _ => return None,
        };
        let mut mistakes = Diagnostics::new();
        let parsed = native::parse_expression(Input::quoted(text, self.span()), &mut mistakes);
        // A quoted string inside the string is not an address, and must not be unwrapped again.
        if !mistakes.has_errors() && !parsed.is_quoted_string() { Some(parsed) } else { None }
    }

    /// The `x` of `"${x}"` in either syntax; any other expression is returned as it is.
    pub fn without_interpolation(&self) -> &Expr {
        let template = match self.kind() {
            ExprKind::JsonString(string) => &string.template(self.span()).0,
            _ => self,
        };
        match template.kind() {
            ExprKind::Interpolation(inner) => inner,
            _ => self,
        }
    }
}
