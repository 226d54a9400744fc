//! `publish_output` blocks, and which outputs and upstream values an expression reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_hcl::value::{Marks, Value};

use super::scope::{BlockContext, Evaluation};
use super::{DeploymentEnv, Deployments, Named};

/// A `publish_output` block.
#[derive(Clone, Debug)]
pub struct Publication {
    pub(super) expr: Expr,
    /// The outputs that it reads of each deployment.
    pub reads: Named<Reads>,
}

/// Which of a deployment's outputs, or of a stack's published values, are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reads {
    Names(BTreeSet<Arc<str>>),
    All,
}

impl Reads {
    pub fn contains(&self, name: &str) -> bool {
        match self {
            Self::Names(names) => names.contains(name),
            Self::All => true,
        }
    }

    /// Those that are read by name.
    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        match self {
            Self::Names(names) => Some(names),
            Self::All => None,
        }
        .into_iter()
        .flatten()
    }
}

/// The `NAME` of `ROOT.BLOCK.NAME` or `ROOT.BLOCK["NAME"]`.
fn member(traversal: &Traversal) -> Option<Arc<str>> {
    traversal.attribute(1).cloned().or_else(|| Some(traversal.index(1)?.as_str()?.into()))
}

fn add_read(all: &mut Named<Reads>, of: &Arc<str>, traversal: &Traversal) {
    match (all.entry(of.clone()).or_insert(Reads::Names(BTreeSet::new())), member(traversal)) {
        (Reads::Names(names), Some(name)) => drop(names.insert(name)),
        (reads, _) => *reads = Reads::All,
    }
}

fn references<'e>(expr: &'e Expr, root: &'e str) -> impl Iterator<Item = (&'e Arc<str>, &'e Traversal)> {
    let traversals = expr.traversals().into_iter().filter(move |traversal| &*traversal.root == root);
    traversals.filter_map(|traversal| Some((traversal.attribute(0)?, traversal)))
}

impl Publication {
    pub(super) fn new(expr: Expr) -> Self {
        let mut reads = BTreeMap::new();
        references(&expr, "deployment").for_each(|(deployment, traversal)| add_read(&mut reads, deployment, traversal));
        Self { expr, reads }
    }

    /// A deployment publishes the values that read it, and those that read no deployment.
    pub fn is_published_by(&self, deployment: &str) -> bool {
        self.reads.is_empty() || self.reads.contains_key(deployment)
    }

    pub(super) fn evaluate(&self, evaluation: &mut Evaluation, diagnostics: &mut Diagnostics) -> Value {
        let value = evaluation.evaluate(&self.expr, diagnostics);
        if value.deep_marks().is_ephemeral() {
            let detail = "A published output is stored, so it cannot come from a `store` or an `identity_token`.";
            diagnostics.push(Diagnostic::error("Ephemeral value not allowed", detail).at(self.expr.span()));
            return Value::DYNAMIC;
        }
        value
    }
}

impl Deployments {
    pub fn publications(&self) -> &BTreeMap<Arc<str>, Publication> {
        &self.published
    }

    /// `outputs` holds an object for each deployment that has any. The value is unknown after an error.
    pub fn published_value(
        &self,
        publication: &Publication,
        outputs: &BTreeMap<Arc<str>, Value>,
        around: &DeploymentEnv,
        diagnostics: &mut Diagnostics,
    ) -> Value {
        let errors = diagnostics.error_count();
        let value =
            publication.evaluate(&mut Evaluation::new(self, Some(around), BlockContext::Output(outputs)), diagnostics);
        let has_all_outputs =
            publication.reads.keys().all(|name| outputs.get(name).is_some_and(Value::is_wholly_known));
        if has_all_outputs && !value.is_wholly_known() && diagnostics.error_count() == errors {
            let detail = "A plan must be able to show a published value, so it cannot call `timestamp`, `uuid` or \
                          `bcrypt`. Compute the value in an output of the stack instead.";
            diagnostics.push(Diagnostic::error("Published value is never known", detail).at(publication.expr.span()));
        }
        // Only a sensitive mark is stored with a value.
        value.without_marks_deep(Marks::STABLE).mark_paths(&value.marked_paths(Marks::STABLE), Marks::SENSITIVE)
    }

    /// The text of a block's expression and of the local values that it needs.
    pub fn source_of(&self, publication: &Publication) -> String {
        let text = |expr: &Expr| expr.span().file().text()[expr.span().range()].to_owned();
        self.with_locals(&publication.expr, |_| false).into_iter().map(text).collect::<Vec<_>>().join("\n")
    }

    /// Reports each reference to an output that the stack does not declare, also inside `try`.
    pub fn check_published<T>(&self, outputs: &BTreeMap<Arc<str>, T>, diagnostics: &mut Diagnostics) {
        for (_, traversal) in self.published.values().flat_map(|it| references(&it.expr, "deployment")) {
            if let Some(name) = member(traversal).filter(|name| !outputs.contains_key(name)) {
                let detail = format!("The stack has no output `{name}`.{}", did_you_mean(&name, outputs.keys()));
                diagnostics.push(Diagnostic::error("Unknown output", detail).at(&traversal.span));
            }
        }
    }

    /// The values of each upstream stack that a deployment reads: for its inputs, or to publish them again.
    pub fn upstream_reads(&self, deployment: &str) -> BTreeMap<Arc<str>, Reads> {
        let inputs = self.get(deployment).and_then(|deployment| deployment.inputs.as_ref());
        let published = self.published.values().filter(|it| it.is_published_by(deployment)).map(|it| &it.expr);
        let mut reads = BTreeMap::new();
        let is_constant = |name: &str| self.locals.constant(name).is_some();
        for expr in inputs.into_iter().chain(published).flat_map(|expr| self.with_locals(expr, is_constant)) {
            for (block, traversal) in references(expr, "upstream_input") {
                self.upstreams.get(block).inspect(|stack| add_read(&mut reads, stack, traversal));
            }
        }
        reads
    }

    fn with_locals<'e>(&'e self, expr: &'e Expr, is_skipped: impl Fn(&str) -> bool) -> Vec<&'e Expr> {
        let locals = self.locals.needed_by(expr, is_skipped, &mut Diagnostics::new());
        locals.into_iter().map(|(_, local)| local).chain([expr]).collect()
    }
}
