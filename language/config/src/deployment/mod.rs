//! Deployment files, `*.tfdeploy.hcl` and `*.tfdeploy.json`: which copies of a stack exist, with which inputs, and
//! which of their plans are approved automatically.
//!
//! Invariant: loading checks every reference, and reads no secret.
//! Invariant: whatever comes from a `store` or an `identity_token` is marked secret, but a `stable` key is marked stable.

mod approval;
mod decode;
mod locals;
mod publish;
mod scope;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::Assignment;
use stackwire_hcl::functions::{Files, StopCheck};
use stackwire_hcl::source::{SourceFile, Span};
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::value::Value;

pub use self::approval::{Counts, PlanFacts};
use self::locals::Locals;
pub use self::publish::{Publication, Reads};
use self::scope::{BlockContext, Evaluation};

/// The name of the one deployment of a stack without deployment files.
pub const DEFAULT: &str = "default";

type Named<T> = BTreeMap<Arc<str>, T>;

/// What a stack's deployment files say together. Clones share what grows with the number of deployments.
#[derive(Clone, Debug, Default)]
pub struct Deployments {
    /// Where the paths of secrets start.
    folder: PathBuf,
    /// What file functions read.
    pub readable: Files,
    pub stop: StopCheck,
    pub sources: Vec<Arc<SourceFile>>,
    deployments: Arc<Named<Deployment>>,
    groups: Arc<Named<Group>>,
    rules: Named<Vec<Check>>,
    locals: Arc<Locals>,
    stores: BTreeMap<(Arc<str>, Arc<str>), Store>,
    /// Each with its audience.
    identity_tokens: Named<Vec<String>>,
    /// The name of the stack that each `upstream_input` reads.
    upstreams: Named<Arc<str>>,
    published: Arc<Named<Publication>>,
}

#[derive(Clone, Debug, Default)]
pub struct Deployment {
    pub destroy: bool,
    pub group: Option<Arc<str>>,
    /// Absent for [`DEFAULT`] when nothing declares it.
    pub span: Option<Span>,
    inputs: Option<Expr>,
}

impl Deployment {
    pub fn has_inputs(&self) -> bool {
        self.inputs.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    /// How many of its deployments may fail before the others stop. Absent for any number.
    pub failure_tolerance: Option<u64>,
    rules: Vec<Arc<str>>,
}

impl Group {
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }
}

#[derive(Clone, Debug)]
struct Check {
    condition: Expr,
    reason: Expr,
}

#[derive(Clone, Debug)]
enum Store {
    Varset {
        /// Its `name` or `id`.
        set: String,
        /// Its keys are also found in the environment under this.
        prefix: &'static str,
    },
    Tfvars {
        path: String,
    },
}

/// The values that deployment files read from outside: environment variables and upstream stacks' outputs.
pub struct DeploymentEnv<'a> {
    /// Reads an environment variable.
    pub environment: &'a (dyn Fn(&str) -> Option<String> + Sync),
    /// An object of the outputs that each stack has published.
    pub upstream: &'a BTreeMap<Arc<str>, Value>,
}

impl Deployments {
    pub fn get(&self, name: &str) -> Option<&Deployment> {
        self.deployments.get(name)
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.deployments.keys()
    }

    /// In the order of their files' names, and within a file as they are written.
    pub fn names_as_declared(&self) -> Vec<&Arc<str>> {
        let mut all: Vec<_> = self.deployments.iter().collect();
        all.sort_by_key(|(_, deployment)| {
            deployment.span.as_ref().map(|span| (span.file().name(), span.range().start))
        });
        all.into_iter().map(|(name, _)| name).collect()
    }

    pub fn group_of(&self, deployment: &str) -> Option<(&Arc<str>, &Group)> {
        self.groups.get_key_value(self.get(deployment)?.group.as_ref()?)
    }

    /// The files that `store` blocks read.
    pub fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.stores.values().filter_map(|store| match store {
            Store::Tfvars { path } => Some(self.folder.join(path)),
            Store::Varset { .. } => None,
        })
    }

    /// The name or id of each.
    pub fn variable_sets(&self) -> impl Iterator<Item = &String> {
        self.stores.values().filter_map(|store| match store {
            Store::Varset { set, .. } => Some(set),
            Store::Tfvars { .. } => None,
        })
    }

    /// For each `identity_token` block, the environment variable that would hold its token, and its audience.
    pub fn identity_tokens(&self) -> impl Iterator<Item = (String, &[String])> {
        self.identity_tokens.iter().map(|(name, audience)| (secrets::token_variable(name), &audience[..]))
    }

    /// The stacks whose published outputs are read.
    pub fn upstream_stacks(&self) -> impl Iterator<Item = &Arc<str>> {
        self.upstreams.values()
    }

    /// The values that a deployment gives to variables. Without a [`DeploymentEnv`], values that need one are unknown.
    pub fn inputs(&self, name: &str, around: Option<&DeploymentEnv>, diagnostics: &mut Diagnostics) -> Vec<Assignment> {
        let Some(expr) = self.get(name).and_then(|deployment| deployment.inputs.as_ref()) else { return Vec::new() };
        let mut evaluation = Evaluation::new(self, around, BlockContext::Plain);
        let inputs = evaluation.evaluate(expr, diagnostics);
        if inputs.is_known() && !inputs.is_null() && !inputs.ty().is_mapping() {
            let detail = "`inputs` must be an object with an attribute for each variable.";
            diagnostics.push(Diagnostic::error("Invalid deployment inputs", detail).at(expr.span()));
            return Vec::new();
        }
        let written: BTreeMap<Arc<str>, _> = (expr.as_map().unwrap_or_default().iter())
            .filter_map(|item| Some((item.key.as_keyword()?, (item.key.span(), item.value.span()))))
            .collect();
        let assignment = |(name, value): (&Arc<str>, &Value)| {
            let (name_span, value_span) = written.get(name).copied().unwrap_or((expr.span(), expr.span()));
            let value = value.clone().with_marks(inputs.marks());
            Assignment { name: name.clone(), value, name_span: name_span.clone(), value_span: value_span.clone() }
        };
        inputs.entries().map(assignment).collect()
    }
}
