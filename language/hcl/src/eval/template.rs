//! String templates.

use super::evaluator::Evaluator;
use crate::limits;
use crate::source::Span;
use crate::syntax::Expr;
use crate::types::Type;
use crate::value::{Marks, Refinements, Value};

/// How much of the known start of an unknown string is remembered.
const LONGEST_PREFIX: usize = 128;

impl<'a> Evaluator<'a> {
    pub(super) fn template(&mut self, parts: &'a [Expr], span: &Span) -> Value {
        let before = self.mistakes.len();
        let mut text = String::new();
        let mut marks = Marks::NONE;
        let mut is_known = true;
        for part in parts {
            let value = self.evaluate(part);
            if !value.is_null() {
                marks |= value.marks();
            }
            is_known &= value.is_known();
            if !value.is_known() {
                continue;
            }
            let string = self.required(value, &Type::String, "interpolated value", part.span());
            if let Some(piece) = string.as_ref().and_then(Value::as_str)
                && is_known
            {
                if let Err(limit) = limits::check_bytes(text.len() + piece.len()) {
                    return self.report_limit(limit, span);
                }
                text.push_str(piece);
            }
        }
        let result = if is_known {
            Value::string(text)
        } else if self.mistakes.len() > before {
            Value::unknown_not_null(Type::String)
        } else {
            let prefix = Refinements::safe_prefix(&text[..text.floor_char_boundary(LONGEST_PREFIX)]);
            Value::refined(Type::String, Refinements { prefix, ..Refinements::not_null() })
        };
        result.with_marks(marks)
    }

    /// Joins the strings that the `for` expression `each` yields.
    pub(super) fn repetition(&mut self, each: &'a Expr) -> Value {
        let pieces = self.evaluate(each);
        let text: Option<String> = pieces.elements().iter().map(Value::as_str).collect();
        match text {
            _ if !pieces.is_known() => Value::unknown(Type::String),
            Some(text) => Value::string(text).with_marks(pieces.deep_marks()),
            None => Value::unknown(Type::String).with_marks(pieces.marks()),
        }
    }
}
