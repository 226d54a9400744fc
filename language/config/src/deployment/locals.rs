//! Orders local values so that each comes after those it reads, without recursion.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, RwLock};

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_hcl::value::Value;

#[derive(Clone, Debug, Default)]
pub(super) struct Locals {
    pub(super) exprs: BTreeMap<Arc<str>, Expr>,
    /// Those that are the same in every deployment and every run, once they have been evaluated.
    constants: Arc<RwLock<BTreeMap<Arc<str>, Value>>>,
}

impl Locals {
    pub(super) fn constant(&self, name: &str) -> Option<Value> {
        self.constants.read().ok()?.get(name).cloned()
    }

    pub(super) fn keep_if_constant(&self, name: &Arc<str>, expr: &Expr, value: &Value) {
        let is_constant =
            |it: &&Traversal| &*it.root == "local" && it.attribute(0).is_some_and(|it| self.constant(it).is_some());
        if expr.is_repeatable() && expr.traversals().iter().all(is_constant) {
            self.constants.write().iter_mut().for_each(|all| _ = all.insert(name.clone(), value.clone()));
        }
    }

    /// The declared local values that an expression names.
    fn named_by(&self, expr: &Expr) -> Vec<(&Arc<str>, &Expr)> {
        let traversals = expr.traversals().into_iter().filter(|traversal| &*traversal.root == "local");
        traversals.filter_map(|traversal| self.exprs.get_key_value(traversal.attribute(0)?)).collect()
    }

    /// The local values that an expression needs and that are not `done`, in an order to evaluate them in.
    pub(super) fn needed_by(
        &self,
        expr: &Expr,
        done: impl Fn(&str) -> bool,
        diagnostics: &mut Diagnostics,
    ) -> Vec<(&Arc<str>, &Expr)> {
        let mut order = Vec::new();
        let mut seen = BTreeSet::new();
        let mut on_path = BTreeSet::new();
        let mut path: Vec<(&Arc<str>, &Expr)> = Vec::new();
        // What remains to visit from the expression, and from each local value on the path.
        let mut remaining = vec![self.named_by(expr)];
        while let Some(siblings) = remaining.last_mut() {
            match siblings.pop() {
                Some((name, expr)) if on_path.contains(name) => {
                    let cycle = path.iter().map(|(name, _)| name).skip_while(|step| **step != name).chain([&name]);
                    let cycle: Vec<String> = cycle.map(|name| format!("local.{name}")).collect();
                    let detail = format!("These local values refer to each other in a cycle: {}.", cycle.join(" -> "));
                    diagnostics.push(Diagnostic::error("Cycle in local values", detail).at(expr.span()));
                }
                Some((name, expr)) if !done(name) && seen.insert(name) => {
                    on_path.insert(name);
                    path.push((name, expr));
                    remaining.push(self.named_by(expr));
                }
                Some(_) => {}
                None => {
                    remaining.pop();
                    if let Some(finished) = path.pop() {
                        on_path.remove(finished.0);
                        order.push(finished);
                    }
                }
            }
        }
        order
    }
}
