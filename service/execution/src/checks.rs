//! The parts of calls that parse or evaluate what a caller has sent. A server has them done in another process.
//!
//! Invariant: no provider is run but by [`Check::Validate`] and [`Check::Evaluate`], and by [`Check::Import`] with a configuration.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stackwire_model::DeploymentKey;
use stackwire_proto::serde_protobuf;
use stackwire_proto::v1::{Configuration, Diagnostic, File, Input, StartRunsRequest};
use stackwire_rpcapi::secrets::ResourceTypes;
use stackwire_rpcapi::state::{self, StoredOutputs};
use tokio_util::sync::CancellationToken;

use crate::project::{Providers, Rejection, stop_check};
use crate::publish::{self, Restored};
use crate::{Error, Machine, Project, SavedPlanCheck, Selection, SplitInputs, StackRecords, inputs};

#[derive(Serialize, Deserialize)]
pub enum Check {
    Validate(#[serde(with = "serde_protobuf")] Configuration),
    Start(Box<StartCheck>),
    Import(Box<ImportCheck>),
    Evaluate(Box<crate::Evaluation>),
    /// Picks the values of the `awaited` variables out of an approval's inputs.
    Approval {
        awaited: Vec<String>,
        #[serde(with = "serde_protobuf::each")]
        inputs: Vec<Input>,
    },
}

/// Each answers the [`Check`] of the same name.
#[derive(Serialize, Deserialize)]
pub enum Checked {
    Validate(#[serde(with = "serde_protobuf::each")] Vec<Diagnostic>),
    Start(Box<CheckedStart>),
    Evaluate(#[serde(with = "serde_protobuf")] stackwire_proto::v1::EvaluateResponse),
    Import {
        restored: Restored,
        /// What is sensitive in its objects, or that this is not known.
        sensitive_attributes: Vec<(String, String)>,
    },
    Approval {
        #[serde(with = "serde_protobuf::each")]
        inputs: Vec<Input>,
        missing: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct StartCheck {
    #[serde(with = "serde_protobuf")]
    pub request: StartRunsRequest,
    /// By deployment.
    pub saved_plans: BTreeMap<String, SavedPlanCheck>,
    /// The stack's deployments that have something to destroy.
    pub with_components: BTreeSet<String>,
    /// The inputs that are not ephemeral are to be stored, so that any server can hand out the runs.
    pub stores_inputs: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CheckedStart {
    pub selection: Selection,
    pub inputs: SplitInputs,
    pub configuration_digest: String,
    /// Of the lock file, which with the configuration makes up what is promoted.
    pub providers_digest: Vec<u8>,
    /// A configuration in a folder of this machine, which its runs use as it was loaded.
    #[serde(skip)]
    pub project: Option<Project>,
}

#[derive(Serialize, Deserialize)]
pub struct ImportCheck {
    pub deployment: DeploymentKey,
    /// The entries that hold the outputs before the import.
    pub outputs_before: Vec<(String, Bytes)>,
    pub entries: Vec<(String, Bytes)>,
    #[serde(with = "serde_protobuf::each")]
    pub deployment_files: Vec<File>,
    /// Its providers say what is sensitive. It may be empty.
    #[serde(with = "serde_protobuf")]
    pub configuration: Configuration,
}

/// What a check works with.
pub struct Checker<'a> {
    pub machine: &'a Machine,
    pub records: &'a dyn StackRecords,
    pub stop: &'a CancellationToken,
}

impl Checker<'_> {
    /// Evaluates on the caller's thread.
    pub async fn check(&self, check: Check) -> Result<Checked, Error> {
        Ok(match check {
            Check::Validate(configuration) => Checked::Validate(self.validate(configuration).await?),
            Check::Start(check) => Checked::Start(Box::new(self.start(*check).await?)),
            Check::Import(check) => self.import(*check).await?,
            Check::Evaluate(mut evaluation) => {
                let configuration = evaluation.request.configuration.take().unwrap_or_default();
                let providers = if evaluation.runs_providers { Providers::With } else { Providers::Without };
                Checked::Evaluate(match self.load(configuration, providers).await? {
                    Ok(project) => {
                        let evaluated = evaluation.against(&project, self.stop.clone()).await;
                        project.close().await;
                        evaluated?
                    }
                    Err(diagnostics) => stackwire_proto::v1::EvaluateResponse { diagnostics, ..Default::default() },
                })
            }
            Check::Approval { awaited, inputs } => {
                let (inputs, missing) = inputs::awaited_inputs(&awaited, &inputs)?;
                Checked::Approval { inputs, missing }
            }
        })
    }

    async fn load(
        &self,
        configuration: Configuration,
        providers: Providers,
    ) -> Result<Result<Project, Rejection>, Error> {
        let source = configuration.source.ok_or(Error::NoConfiguration)?;
        let mut loaded = Project::load(source, self.machine, providers).await?;
        loaded.iter_mut().for_each(|project| project.deployments.stop = stop_check(self.stop));
        Ok(loaded)
    }

    async fn validate(&self, configuration: Configuration) -> Result<Vec<Diagnostic>, Error> {
        let project = match self.load(configuration, Providers::With).await? {
            Ok(project) => project,
            Err(diagnostics) => return Ok(diagnostics),
        };
        let diagnostics = project.validate(self.stop.clone()).await;
        project.close().await;
        Ok(diagnostics)
    }

    async fn start(&self, mut check: StartCheck) -> Result<CheckedStart, Error> {
        let configuration = check.request.configuration.take().unwrap_or_default();
        let project = match self.load(configuration, Providers::Without).await? {
            Ok(project) => project,
            Err(diagnostics) => {
                let selection = Selection { diagnostics, has_errors: true, ..Selection::default() };
                return Ok(CheckedStart { selection, ..CheckedStart::default() });
            }
        };
        let checked = check.against(&project);
        if project.is_in_place() {
            return checked.map(|checked| CheckedStart { project: Some(project), ..checked });
        }
        project.close().await;
        checked
    }

    async fn import(&self, check: ImportCheck) -> Result<Checked, Error> {
        let ImportCheck { deployment, outputs_before, entries, deployment_files, configuration } = check;
        let after = StoredOutputs::read(&entries).map_err(state::Error::in_import)?;
        // An import is also how a damaged state is repaired.
        let before = StoredOutputs::read(&outputs_before).unwrap_or_default();
        let (outputs, stop) = ((&before, &after), stop_check(self.stop));
        let restored = publish::restored(self.records, &deployment, &deployment_files, outputs, stop).await?;

        let types = ResourceTypes::of_state(&state::decode(&entries).map_err(state::Error::in_import)?.state);
        // A stack that does not load must not block a repair.
        if !types.is_empty()
            && let Ok(Ok(project)) = self.load(configuration, Providers::With).await
        {
            let sensitive_attributes = types.pairs(Some(&project.stack)).await;
            project.stack.release().await;
            project.close().await;
            return Ok(Checked::Import { restored, sensitive_attributes });
        }
        Ok(Checked::Import { restored, sensitive_attributes: types.pairs(None).await })
    }
}

impl StartCheck {
    fn against(self, project: &Project) -> Result<CheckedStart, Error> {
        let Self { request, saved_plans, with_components: mut undeclared, stores_inputs } = self;
        saved_plans.values().try_for_each(|plan| plan.check_files(project))?;
        undeclared.retain(|name| !project.declares(name));
        let selection = project.select(&request, &saved_plans.into_keys().collect(), undeclared);
        let inputs = if stores_inputs && !selection.has_errors {
            inputs::split(&project.stack.config.root.variables, &request.inputs)?
        } else {
            SplitInputs { ephemeral: request.inputs, ..SplitInputs::default() }
        };
        Ok(CheckedStart {
            selection,
            inputs,
            configuration_digest: project.digest(),
            providers_digest: project.providers_digest(),
            project: None,
        })
    }
}
