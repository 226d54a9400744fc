//! Decides whether a plan passes the auto-approve checks of its deployment's group.
//!
//! Invariant: a check that cannot be evaluated counts as failed.

use std::collections::BTreeMap;

use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use super::scope::{BlockContext, Evaluation, deployment_identity};
use super::{Check, DeploymentEnv, Deployments};

/// What checks can read of a plan that has no errors.
#[derive(Clone, Debug, Default)]
pub struct PlanFacts {
    /// `normal`, `refresh-only` or `destroy`.
    pub mode: &'static str,
    pub changes: Counts,
    /// By the address of each component instance.
    pub component_changes: BTreeMap<String, Counts>,
    /// How many plan rounds came before this one.
    pub replans: u32,
    /// The summary and the detail of each warning.
    pub warnings: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub add: u32,
    pub change: u32,
    pub import: u32,
    pub remove: u32,
    /// Every change, also of the kinds that have no count here.
    pub total: u32,
}

impl Counts {
    fn value(&self) -> Value {
        let Self { add, change, import, remove, total } = *self;
        let counts = [("add", add), ("change", change), ("import", import), ("remove", remove), ("total", total)];
        Value::object(counts.map(|(name, count)| (name, Value::int(count.into()))))
    }
}

impl PlanFacts {
    fn context(&self, deployment: &str) -> Value {
        let message = Type::object([("summary", Type::String), ("detail", Type::String)]);
        let warnings = self.warnings.iter().map(|(summary, detail)| {
            Value::object([("summary", Value::string(&**summary)), ("detail", Value::string(&**detail))])
        });
        let components = self.component_changes.iter().map(|(addr, counts)| (&**addr, counts.value()));
        let plan = Value::object([
            ("mode", Value::string(self.mode)),
            ("applyable", Value::bool(true)),
            ("changes", self.changes.value()),
            ("component_changes", Value::map(self.changes.value().ty().clone(), components)),
            ("replans", Value::int(self.replans.into())),
            ("deployment", deployment_identity(deployment)),
        ]);
        Value::object([
            ("operation", Value::string("plan")),
            ("success", Value::bool(true)),
            ("errors", Value::set(message.clone(), [])),
            ("warnings", Value::set(message, warnings)),
            ("plan", plan),
        ])
    }
}

/// An unknown `context`, used to validate the checks before there is a plan.
pub(super) fn unknown_context() -> Value {
    Value::unknown(PlanFacts::default().context("").ty().clone())
}

impl Deployments {
    /// The reason of each check that the plan fails: empty if the plan is approved, and `None` if no rule applies.
    pub fn failed_check_reasons(
        &self,
        deployment: &str,
        facts: &PlanFacts,
        around: &DeploymentEnv,
        diagnostics: &mut Diagnostics,
    ) -> Option<Vec<String>> {
        let (_, group) = self.group_of(deployment).filter(|(_, group)| group.has_rules())?;
        let context = facts.context(deployment);
        let mut evaluation = Evaluation::new(self, Some(around), BlockContext::Check(&context));
        let mut failed_check_reasons = Vec::new();
        for rule in &group.rules {
            for check in self.rules.get(rule).into_iter().flatten() {
                if check.condition(&mut evaluation, diagnostics) != Some(true) {
                    let reason = check.reason(&mut evaluation, diagnostics);
                    failed_check_reasons
                        .push(format!("Rule `{rule}`: {}", reason.as_deref().unwrap_or("a check did not pass.")));
                }
            }
        }
        Some(failed_check_reasons)
    }
}

impl Check {
    pub(super) fn condition(&self, evaluation: &mut Evaluation, diagnostics: &mut Diagnostics) -> Option<bool> {
        let value = convert(&evaluation.evaluate(&self.condition, diagnostics), &Type::Bool).ok();
        if value.as_ref().is_none_or(Value::is_null) {
            let detail = "A check's condition must be true or false.";
            diagnostics.push(Diagnostic::error("Invalid condition", detail).at(self.condition.span()));
        }
        value?.as_bool()
    }

    /// The check's `reason`. `None` if it cannot be evaluated or would show a secret.
    pub(super) fn reason(&self, evaluation: &mut Evaluation, diagnostics: &mut Diagnostics) -> Option<String> {
        let value = convert(&evaluation.evaluate(&self.reason, diagnostics), &Type::String).ok();
        if value.is_none() {
            let detail = "A check's reason must be a string.";
            diagnostics.push(Diagnostic::error("Invalid reason", detail).at(self.reason.span()));
        }
        Some(value.filter(|value| value.marks().is_empty())?.as_str()?.to_owned())
    }
}
