//! Validation rules, preconditions, postconditions and assertions.

use stackwire_config::Condition;
use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::source::Span;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use super::Names;
use crate::run::Outcome;

/// The conditions of one block, and how to report one that is false.
pub(crate) struct Rules<'a> {
    pub conditions: &'a [Condition],
    pub summary: &'static str,
    /// Absent to find only mistakes in the conditions themselves.
    pub severity: Option<Severity>,
    pub about: &'a (dyn Fn() -> String + Sync),
    /// Where to report it, if not at the condition.
    pub place: Option<&'a Span>,
}

/// Checks every condition, and returns the locations of those that cannot be decided yet.
pub(crate) async fn check_conditions(scope: &impl Names, rules: Rules<'_>) -> Outcome<Vec<Span>> {
    let mut outcome = Ok(Vec::new());
    let conditions = if scope.is_tolerant() || scope.is_left_out() { &[] } else { rules.conditions };
    for rule in conditions {
        match (Box::pin(check(scope, &rules, rule)).await, &mut outcome) {
            (Err(failed), _) => outcome = Err(failed),
            (Ok(false), Ok(undecided)) => undecided.push(rule.condition.span().clone()),
            _ => {}
        }
    }
    outcome
}

/// Whether the condition could be decided.
async fn check(scope: &impl Names, rules: &Rules<'_>, rule: &Condition) -> Outcome<bool> {
    let run = scope.run();
    let result = scope.evaluate(&rule.condition).await?.unmark_deep().0;
    let result = convert(&result, &Type::Bool).ok().filter(|result| !result.is_null()).ok_or_else(|| {
        let found = if result.is_null() { "null".to_owned() } else { result.ty().to_string() };
        let detail = format!("A condition must be true or false, not {found}.");
        run.fail(Diagnostic::error("Invalid condition result", detail).at(rule.condition.span()))
    })?;
    match (result.as_bool(), rules.severity) {
        (_, None) => drop(scope.evaluate(&rule.error_message).await?),
        (Some(false), Some(severity)) => {
            let message = scope.evaluate(&rule.error_message).await.unwrap_or(Value::DYNAMIC);
            let detail = format!("{}\n\nThis is about {}.", text_of(&message), (rules.about)());
            let place = rules.place.unwrap_or(rule.condition.span());
            run.check([Diagnostic::new(severity, rules.summary, detail).at(place)])?;
        }
        _ => {}
    }
    Ok(result.is_known())
}

fn text_of(message: &Value) -> String {
    if !message.deep_marks().is_empty() {
        return "The condition's message is not shown, because it holds a sensitive or ephemeral value.".into();
    }
    let text = convert(message, &Type::String).ok().and_then(|text| Some(text.as_str()?.trim().to_owned()));
    text.unwrap_or_else(|| "The condition is false, and its message is not a known string.".into())
}
