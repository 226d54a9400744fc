//! Tuples and objects that are written out.

use std::collections::HashSet;
use std::sync::Arc;

use super::evaluator::Evaluator;
use crate::limits::Budget;
use crate::source::Span;
use crate::syntax::{Expr, ObjectItem};
use crate::types::Type;
use crate::value::text::Quoted;
use crate::value::{Marks, Value};

impl<'a> Evaluator<'a> {
    pub(super) fn tuple(&mut self, elements: &'a [Expr], span: &Span) -> Value {
        let mut values = Vec::with_capacity(elements.len());
        let mut budget = Budget::default();
        for element in elements {
            let value = self.evaluate(element);
            if let Err(limit) = budget.add(&value) {
                return self.report_limit(limit, span);
            }
            values.push(value);
        }
        self.within_limits(Value::tuple(values), span)
    }

    /// Where a key may repeat, its last value wins.
    pub(super) fn object(&mut self, items: &'a [ObjectItem], keys_may_repeat: bool, span: &Span) -> Value {
        let mut entries = Vec::with_capacity(items.len());
        let mut budget = Budget::default();
        let mut marks = Marks::NONE;
        let mut seen = HashSet::new();
        for item in items {
            let key = self.evaluate_if_valid(&item.key);
            let value = self.evaluate(&item.value);
            marks |= key.as_ref().map_or(Marks::NONE, Value::marks);
            let Some(key) = key.and_then(|key| self.key(key, item.key.span())) else { continue };
            if let Err(limit) = budget.spend(0, key.len()).and_then(|()| budget.add(&value)) {
                return self.report_limit(limit, span);
            }
            if !keys_may_repeat && !seen.insert(key.clone()) {
                self.repeated_key(&key, marks, "", item.key.span());
            }
            entries.push((key, value));
        }
        if entries.len() < items.len() {
            return Value::DYNAMIC;
        }
        self.within_limits(Value::object(entries).with_marks(marks), span)
    }

    /// The text of a key, if it is valid and known.
    pub(super) fn key(&mut self, key: Value, span: &Span) -> Option<Arc<str>> {
        self.required(key, &Type::String, "key", span)?.as_shared_str().cloned()
    }

    #[cold]
    pub(super) fn repeated_key(&mut self, key: &str, marks: Marks, advice: &str, span: &Span) {
        let is_hidden = self.hides_values || !marks.is_empty();
        let key = if is_hidden { "the same key".to_owned() } else { format!("the key {}", Quoted(key)) };
        self.fail("Duplicate object key", format!("Two items have {key}.{advice}"), span);
    }
}
