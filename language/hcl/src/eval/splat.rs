//! Splats, which apply accesses to each element of a sequence.

use super::evaluator::Evaluator;
use crate::source::Span;
use crate::syntax::ast::Access;
use crate::types::Type;
use crate::value::{Refinements, Value};

impl<'a> Evaluator<'a> {
    pub(super) fn splat(&mut self, source: Value, each: &'a [Access], span: &Span) -> Value {
        let (source, marks) = source.unmark();
        let hid_values = self.hides_values;
        self.hides_values |= !marks.is_empty();
        let result = match (source.ty().is_sequence(), source.is_null()) {
            (true, true) => self.fail("Invalid splat", format!("This {} is null.", source.ty().keyword()), span),
            (true, false) if source.is_known() => self.splat_elements(&source, each, span),
            (true, false) => self.splat_unknown(&source, each),
            (false, true) => Value::empty_tuple(),
            (false, false) if source.ty().is_dynamic() => Value::DYNAMIC,
            (false, false) => {
                // A single value stands for a tuple of one, or of none if it turns out to be null.
                let is_one = source.is_definitely_not_null();
                let result = self.splat_elements(&Value::tuple([source.with_marks(marks)]), each, span);
                if is_one { result } else { Value::DYNAMIC }
            }
        };
        self.hides_values = hid_values;
        result.with_marks(marks)
    }

    fn splat_elements(&mut self, source: &Value, each: &'a [Access], span: &Span) -> Value {
        let before = self.mistakes.len();
        let mut results = Vec::with_capacity(source.len());
        for element in source.elements() {
            results.push(self.apply(element.clone(), each, before));
            if self.mistakes.len() > before || !self.fatal_errors.is_empty() {
                let reported = self.mistakes.len();
                let ty = self.splat_type(source.ty(), each);
                self.mistakes.truncate(reported);
                return Value::unknown(ty);
            }
        }
        let result = match source.ty() {
            Type::Tuple(_) => Ok(Value::tuple(results)),
            ty if results.is_empty() => Value::from_elements(&self.splat_type(ty, each), results),
            _ => Value::from_elements(&Type::list(Type::Dynamic), results),
        };
        match result {
            Ok(result) => self.within_limits(result, span),
            Err(_) => self.fail("Invalid splat", "The results differ in type, so they do not make a list.", span),
        }
    }

    fn splat_unknown(&mut self, source: &Value, each: &'a [Access]) -> Value {
        let (min_length, max_length) = source.length_bounds();
        let refinements = Refinements { min_length, max_length, ..Refinements::not_null() };
        Value::refined(self.splat_type(source.ty(), each), refinements)
    }

    /// The type of the splat of any sequence of this type.
    fn splat_type(&mut self, source: &Type, each: &'a [Access]) -> Type {
        let mut result_of =
            |element: &Type| self.apply(Value::unknown(element.clone()), each, self.mistakes.len()).ty().clone();
        match source.element_type() {
            Some(element) => Type::list(result_of(element)),
            None => Type::tuple(source.children().iter().map(result_of)),
        }
    }
}
