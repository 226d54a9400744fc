//! Works out only once what does not depend on the instance, or on the element of a `for`.

use super::call::SPECIAL_FORMS;
use super::evaluator::Evaluator;
use crate::functions;
use crate::memo::is_large;
use crate::syntax::Expr;
use crate::value::Value;

impl Expr {
    /// Whether its value follows from the values of its references alone.
    pub fn is_repeatable(&self) -> bool {
        self.calls().into_iter().all(|call| {
            SPECIAL_FORMS.contains(&call.short_name())
                || functions::lookup(&call.name).is_some_and(|it| it.is_repeatable())
        })
    }
}

impl<'a> Evaluator<'a> {
    /// `node` is a part of the expression, whose `work` needs nothing but `inputs`.
    pub(super) fn remembered<T>(
        &mut self,
        node: &'a T,
        inputs: &[Value],
        work: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        // A template is parsed anew for each call.
        let Some((scope, root)) =
            self.scope.zip(self.root).filter(|_| self.template_function.is_none() && inputs.iter().any(is_large))
        else {
            return work(self);
        };
        let (memo, place) = (&scope.environment().memo, std::ptr::from_ref(node).addr());
        if let Some(result) = memo.recall(place, inputs) {
            return result;
        }
        let mistakes = self.mistakes.len();
        let result = work(self);
        if self.mistakes.len() == mistakes && self.fatal_errors.is_empty() {
            memo.keep(place, root.owner(), inputs.to_vec(), result.clone());
        }
        result
    }

    /// The values that an expression follows from. Nothing if those do not decide it, or if one cannot be had.
    pub(super) fn inputs_of(&mut self, expr: &'a Expr) -> Option<Vec<Value>> {
        let (mistakes, errors) = (self.mistakes.len(), self.fatal_errors.len());
        let inputs: Vec<_> = expr.traversals().into_iter().map(|traversal| self.reference(traversal)).collect();
        let is_valid = self.mistakes.drain(mistakes..).len() + self.fatal_errors.drain(errors..).len() == 0;
        (is_valid && expr.is_repeatable()).then_some(inputs)
    }
}
