//! Checks a request against its configuration, as far as can be done before any run starts.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stackwire_addrs::ComponentInstanceAddr;
use stackwire_engine::Adoption;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, Severity, did_you_mean};
use stackwire_hcl::eval::Assignment;
use stackwire_proto::serde_protobuf;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::{self, StartRunsRequest};
use stackwire_rpcapi::operation;
use tokio_util::sync::CancellationToken;

use crate::{Error, Project, inputs};

/// The deployments that a request is for.
#[derive(Default, Serialize, Deserialize)]
pub struct Selection {
    /// In the order of their turns.
    pub deployments: Vec<SelectedDeployment>,
    #[serde(with = "serde_protobuf::each")]
    pub diagnostics: Vec<v1::Diagnostic>,
    pub has_errors: bool,
    /// Those that its deployment files declare.
    pub variable_sets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SelectedDeployment {
    pub name: String,
    /// A [`PlanMode`].
    pub mode: i32,
    /// Its group, if that limits failures.
    pub group: Option<Group>,
    /// Its group has rules that can approve a plan.
    pub has_rules: bool,
    /// The stacks whose published values its run reads.
    pub upstream_stacks: Vec<String>,
    /// The deployments whose outputs it reads for what it publishes.
    pub sources: Vec<String>,
    /// The names of the values that it publishes.
    pub published: Vec<String>,
    /// The deployments in which a configuration has to succeed before this one applies it.
    pub after: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub name: Arc<str>,
    pub failure_tolerance: u64,
}

impl Project {
    pub(crate) async fn validate(&self, stop: CancellationToken) -> Vec<v1::Diagnostic> {
        let mut diagnostics = self.warnings.clone();
        let root = &self.stack.config.root;
        for name in self.deployments.names() {
            let of_deployment = self.deployments.inputs(name, None, &mut diagnostics);
            let are_known = self.are_inputs_known(name, &of_deployment);
            let values = inputs::resolve(&root.variables, of_deployment, &[], &mut diagnostics);
            // A run can still be given the value. Without deployment files, that is the only way.
            if are_known && self.deployments.get(name).is_some_and(|it| it.span.is_some() && !it.destroy) {
                let mut missing = Diagnostics::new();
                inputs::require(&root.variables, &values, name, &mut missing);
                diagnostics.extend(missing.into_iter().map(|it| Diagnostic { severity: Severity::Warning, ..it }));
            }
        }
        self.deployments.check_published(&root.outputs, &mut diagnostics);
        self.check_promotions(&mut diagnostics);
        diagnostics.extend(self.stack.validate(operation::Options { stop, ..Default::default() }).await);
        self.describe_all(diagnostics)
    }

    pub(crate) fn declares(&self, deployment: &str) -> bool {
        self.deployments.get(deployment).is_some()
    }

    /// Blocks. `planned` are the deployments that the request has saved plans for, and `undeclared` those that have
    /// state but have left the configuration.
    pub(crate) fn select(
        &self,
        request: &StartRunsRequest,
        planned: &BTreeSet<String>,
        undeclared: BTreeSet<String>,
    ) -> Selection {
        let mut diagnostics = self.warnings.clone();
        let names = self.names_in_order(request, planned);
        self.check_names(&names, request.mode(), undeclared, &mut diagnostics);
        let mut deployments = Vec::new();
        for name in names {
            let mode = self.mode_of(&name, request.mode());
            self.check_inputs(&name, mode, request, &mut diagnostics);
            let group = self.deployments.group_of(&name).and_then(|(name, group)| {
                Some(Group { name: name.clone(), failure_tolerance: group.failure_tolerance? })
            });
            let has_rules = self.deployments.group_of(&name).is_some_and(|(_, group)| group.has_rules());
            let upstream_stacks = self.deployments.upstream_stacks().map(ToString::to_string).collect();
            let blocks = self.deployments.publications().iter().filter(|(_, block)| block.is_published_by(&name));
            let (published, blocks): (Vec<_>, Vec<_>) = blocks.map(|(name, block)| (name.to_string(), block)).unzip();
            let sources: BTreeSet<_> = blocks.iter().flat_map(|block| block.reads.keys()).collect();
            let sources = sources.into_iter().map(ToString::to_string).collect();
            deployments.push(SelectedDeployment {
                after: self.after(&name).to_vec(),
                name,
                mode: mode.into(),
                group,
                has_rules,
                upstream_stacks,
                sources,
                published,
            });
        }
        if request.mode() != PlanMode::Destroy {
            self.deployments.check_published(&self.stack.config.root.outputs, &mut diagnostics);
            self.check_promotions(&mut diagnostics);
        }
        let (has_errors, variable_sets) =
            (diagnostics.has_errors(), self.deployments.variable_sets().cloned().collect());
        Selection { deployments, has_errors, diagnostics: self.describe_all(diagnostics), variable_sets }
    }

    fn names_in_order(&self, request: &StartRunsRequest, planned: &BTreeSet<String>) -> Vec<String> {
        let mut names = request.deployments.clone();
        if names.is_empty() {
            names.extend(self.deployments.names_as_declared().into_iter().map(ToString::to_string));
            if !planned.is_empty() {
                names.retain(|name| planned.contains(name));
                names.extend(planned.iter().cloned());
            }
        }
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        // Each comes after those that it follows. Loading has refused any cycle.
        let mut ordered = Vec::new();
        while let Some(next) = names.iter().position(|name| self.after(name).iter().all(|it| !seen.contains(it))) {
            seen.remove(&names[next]);
            ordered.push(names.remove(next));
        }
        ordered
    }

    fn after(&self, deployment: &str) -> &[String] {
        self.stack.config.operations.promotions.get(deployment).map_or(&[], |it| &it.after)
    }

    fn check_promotions(&self, diagnostics: &mut Diagnostics) {
        for (own, promotion) in &self.stack.config.operations.promotions {
            for name in promotion.after.iter().map(String::as_str).chain([&**own]).filter(|name| !self.declares(name)) {
                let hint = did_you_mean(name, self.deployments.names());
                let detail = format!("The deployment files declare no deployment `{name}`.{hint}");
                diagnostics.push(Diagnostic::error("Unknown deployment", detail).at(&promotion.span));
            }
        }
    }

    /// A deployment that has left the configuration can only be destroyed, and only by name.
    fn check_names(
        &self,
        names: &[String],
        mode: PlanMode,
        mut undeclared: BTreeSet<String>,
        diagnostics: &mut Diagnostics,
    ) {
        let declared = &self.deployments;
        for name in names.iter().filter(|name| declared.get(name).is_none()) {
            if mode != PlanMode::Destroy || !undeclared.remove(name) {
                let detail =
                    format!("The configuration has no deployment `{name}`.{}", did_you_mean(name, declared.names()));
                diagnostics.push(Diagnostic::error("Unknown deployment", detail));
            }
        }
        if names.is_empty() {
            diagnostics.push(Diagnostic::error("No deployment", "The deployment files hold no `deployment` block."));
        }
        for name in undeclared {
            let detail = format!(
                "Deployment `{name}` has state, but the configuration no longer declares it. Its objects are left as \
             they are. If its label has changed, run `stackwire deployments rename {name} NEW`. Otherwise declare it \
             again, or destroy it with `stackwire destroy {name}`."
            );
            diagnostics.push(Diagnostic::warning("Deployment is no longer in the configuration", detail));
        }
    }

    fn mode_of(&self, name: &str, requested: PlanMode) -> PlanMode {
        let has_destroy_set = self.deployments.get(name).is_some_and(|deployment| deployment.destroy);
        if has_destroy_set && requested == PlanMode::Normal { PlanMode::Destroy } else { requested }
    }

    /// Inputs that come whole from a store or another stack are not known before the run.
    fn are_inputs_known(&self, name: &str, of_deployment: &[Assignment]) -> bool {
        !of_deployment.is_empty() || self.deployments.get(name).is_some_and(|it| !it.has_inputs())
    }

    fn check_inputs(&self, name: &str, mode: PlanMode, request: &StartRunsRequest, diagnostics: &mut Diagnostics) {
        let variables = &self.stack.config.root.variables;
        let of_deployment = self.deployments.inputs(name, None, diagnostics);
        let are_known = self.are_inputs_known(name, &of_deployment);
        let errors = diagnostics.error_count();
        let values = inputs::resolve(variables, of_deployment, &request.inputs, diagnostics);
        // A file that cannot be read may well give the values that seem to be missing.
        let are_known = are_known && diagnostics.error_count() == errors;
        if are_known && !reuses_variables(request, mode) {
            inputs::require(variables, &values, name, diagnostics);
        }
    }
}

pub fn check_adoptions(request: &StartRunsRequest) -> Result<(), Error> {
    adoptions(request).map(drop)
}

pub(crate) fn adoptions(request: &StartRunsRequest) -> Result<Vec<Adoption>, Error> {
    let adoption = |adoption: &v1::Adoption| {
        let parsed = ComponentInstanceAddr::parse_with_object(&adoption.address);
        let (component, object) = parsed.map_err(Error::AdoptionAddress)?;
        if adoption.id.is_empty() || object.deposed.is_some() {
            return Err(Error::IncompleteAdoption);
        }
        Ok(Adoption { component, instance: object.instance, id: adoption.id.as_str().into() })
    };
    request.adoptions.iter().map(adoption).collect()
}

/// Whether a variable that is given no value keeps the one that it was last applied with, as suits a run that is
/// not about a new configuration.
pub(crate) fn reuses_variables(request: &StartRunsRequest, mode: PlanMode) -> bool {
    mode == PlanMode::Destroy || !request.adoptions.is_empty() || !request.saved_plans.is_empty()
}
