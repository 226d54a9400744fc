//! Evaluates a module's variables, locals, outputs and checks, and the value of a module call.

use std::sync::Arc;

use stackwire_config::module::{Check, Output};
use stackwire_config::{Deprecation, Variable};
use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::value::{Marks, Value};

use super::{ModuleScope, Node, Phase, Walk};
use crate::graph::{Flags, NodeIndex};
use crate::run::Outcome;
use crate::values::{Expansion, Names, Rules, assign, check_conditions, declared_marks, unknown_for};

impl Phase {
    /// How a false precondition or postcondition is reported. A refresh must be able to record what it finds.
    pub fn condition_severity(self) -> Option<Severity> {
        match self {
            Phase::Validate => None,
            Phase::Refresh => Some(Severity::Warning),
            Phase::Plan | Phase::Apply => Some(Severity::Error),
        }
    }
}

impl Walk {
    pub(super) async fn evaluate_node(self: &Arc<Self>, node: NodeIndex, flags: Flags) -> Outcome {
        let kind = &self.compiled.graph[node];
        let module = match kind {
            Node::Done(module) => {
                self.publish(node, self.call_values(*module));
                return Ok(());
            }
            Node::Variable(module, _) | Node::Local(module, _) | Node::Output(module, _) | Node::Check(module, _) => {
                *module
            }
            _ => return Ok(()),
        };
        let mut values = Vec::new();
        for scope in self.scopes_of(node, module, flags) {
            let value = match kind {
                Node::Variable(_, variable) => self.variable(&scope, node, variable).await,
                Node::Local(_, local) => scope.evaluate(&local.expr).await,
                Node::Output(_, output) => self.output(&scope, output).await,
                Node::Check(_, check) => self.check(&scope, check).await.map(|()| Value::NULL),
                _ => Ok(Value::DYNAMIC),
            };
            values.push(scope.or_lacking(value, Value::DYNAMIC));
        }
        self.publish(node, values.into_iter().collect::<Outcome<_>>()?);
        Ok(())
    }

    /// The value of a module call in each instance of the module that makes it.
    fn call_values(&self, module: usize) -> Vec<Value> {
        let outputs = &self.compiled.modules[module].outputs;
        let object =
            |instance| Value::object(outputs.iter().map(|(name, &node)| (name.clone(), self.value(node, instance))));
        let is_single = self.compiled.callers(module).next().is_some_and(|(_, call)| call.repetition.expr().is_none());
        let calls = self.instances(module).map_or(&[][..], |instances| &instances.calls);
        let value = |(expansion, first): &(Expansion, usize)| match is_single {
            true => object(*first),
            false => expansion.gather((*first..first + expansion.len()).map(object)),
        };
        calls.iter().map(value).collect()
    }

    async fn variable(
        self: &Arc<Self>,
        scope: &ModuleScope,
        node: NodeIndex,
        variable: &Arc<Variable>,
    ) -> Outcome<Value> {
        let mut given = self.inputs.get(&variable.name).cloned();
        let mut place = &variable.span;
        let warning = |it: &Deprecation| Diagnostic::warning("Deprecated variable given a value", &it.message);
        if let Some((parent, call)) = &self.compiled.tree.nodes[scope.module].parent {
            given = None;
            if let Some(argument) = call.arguments.get(&variable.name) {
                let instance = &self.module_instances(scope.module)[scope.instance];
                let caller = ModuleScope {
                    module: *parent,
                    instance: instance.parent,
                    ..scope.with_each(instance.each.clone())
                };
                let value = caller.evaluate(&argument.expr).await?;
                place = argument.expr.span();
                if let Some(deprecation) = &variable.deprecated
                    && !self.compiled.ignores_deprecations(*parent)
                    && !value.is_null()
                {
                    self.run.report(warning(deprecation).at(place));
                }
                given = Some(value);
            }
        } else if let Some(deprecation) = &variable.deprecated
            && self.phase != Phase::Validate
            && given.as_ref().is_some_and(|value| !value.is_null())
        {
            self.run.report(warning(deprecation).at(place));
        }
        let assign = || assign(variable, given.clone());
        let value = given.as_ref().map_or_else(assign, |it| self.run.environment.memo.once(variable, it, assign));
        let value = self.run.noted(scope.recover(value.map_err(|error| error.at(place)))?);
        let rules = Rules {
            conditions: &variable.validations,
            summary: "Invalid value for variable",
            severity: Some(Severity::Error),
            about: &|| scope.name_of("var", &variable.name),
            place: Some(place),
        };
        check_conditions(&scope.with_self(node, value.clone()), rules).await?;
        Ok(if self.phase == Phase::Validate { unknown_for(variable) } else { value })
    }

    async fn output(&self, scope: &ModuleScope, output: &Output) -> Outcome<Value> {
        let rules = Rules {
            conditions: &output.preconditions,
            summary: "Output precondition failed",
            severity: self.phase.condition_severity(),
            about: &|| scope.name_of("output", &output.name),
            place: None,
        };
        check_conditions(scope, rules).await?;
        let value = scope.evaluate(&output.value).await?;
        let value = scope.recover(self.finish_output(value, output, scope.module == 0))?;
        Ok(if self.phase == Phase::Validate { Value::DYNAMIC.with_marks(value.marks()) } else { value })
    }

    fn finish_output(&self, mut value: Value, output: &Output, is_root: bool) -> Result<Value, Diagnostic> {
        let invalid = |detail: String| Diagnostic::error("Invalid output value", detail);
        let name = &output.name;
        if let Some(constraint) = &output.constraint {
            let unfit = |error| invalid(format!("`{name}` does not fit its type: {error}.")).at(output.value.span());
            value = constraint.convert(&value).map_err(unfit)?;
        }
        let marks = value.deep_marks();
        if is_root && output.ephemeral {
            return Err(
                invalid(format!("`{name}` cannot be ephemeral: a component's outputs are stored.")).at(&output.span)
            );
        }
        if marks.is_ephemeral() && !output.ephemeral {
            let detail = format!("`{name}` is made from an ephemeral value, but does not declare `ephemeral = true`.");
            return Err(invalid(detail).at(output.value.span()));
        }
        if is_root && marks.is_sensitive() {
            // At apply a value can turn out sensitive, and failing then would help nobody: it stays marked instead.
            if !output.sensitive && self.phase != Phase::Apply {
                let detail = format!("`{name}` is made from a sensitive value, so it must declare `sensitive = true`.");
                return Err(invalid(detail).at(&output.span));
            }
            value = value.with_marks(Marks::SENSITIVE);
        }
        Ok(self.run.noted(value.with_marks(declared_marks(output.sensitive, output.ephemeral))))
    }

    async fn check(&self, scope: &ModuleScope, check: &Check) -> Outcome {
        let rules = Rules {
            conditions: &check.asserts,
            summary: "Check block assertion failed",
            severity: if self.phase == Phase::Validate { None } else { Some(Severity::Warning) },
            about: &|| scope.name_of("check", &check.name),
            place: None,
        };
        let undecided = check_conditions(scope, rules).await?;
        if self.phase != Phase::Plan {
            return Ok(());
        }
        for place in &undecided {
            let detail = "It depends on a value that is not known yet, so it is checked when the plan is applied.";
            self.run.report(Diagnostic::warning("Check block assertion undecided", detail).at(place));
        }
        Ok(())
    }
}
