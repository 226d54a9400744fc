//! Passes on approvals and cancellations.
//!
//! Invariant: an approval is taken only if some live process has the ephemeral values that its run needs.

use stackwire_execution::awaited_inputs;
use stackwire_proto::v1::input::Source;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{ApproveRunRequest, CancelRunRequest, Input, Run};
use stackwire_store::RunRecord;
use tokio::task::spawn_blocking;

use crate::catalog::{describe_run, details_of, in_words, latest_status};
use crate::claimed::LocalRunContext;
use crate::{Error, Refusal, Service};

impl Service {
    pub async fn approve_run(&self, request: ApproveRunRequest) -> Result<Run, Error> {
        let ApproveRunRequest { run: id, round, all_rounds, inputs } = request;
        let store = self.store_after_recovery().await?;
        let run = store.run(&id).await?;
        let status = latest_status(&run)?;
        if status.phase() != Phase::AwaitingApproval {
            return Err(Refusal::NotAwaitingApproval { run: id, phase: in_words(status.phase()) }.into());
        }
        if round != 0 && round != status.round {
            return Err(Refusal::OtherRound { run: id, waiting: status.round, named: round }.into());
        }
        if round == 0 && all_rounds && !status.hazards.is_empty() {
            return Err(Refusal::HazardNeedsRound { run: id, round: status.round }.into());
        }
        let inputs = self.inputs_given_again(&run, inputs).await?;
        let approve = store.approve(&id, status.round, all_rounds, !inputs.is_empty());
        if inputs.is_empty() {
            return describe_run(approve.await?);
        }
        let context = LocalRunContext { project: None, inputs: inputs.into() };
        describe_run(self.0.dispatcher.admit(vec![(id.clone(), context)], approve).await?)
    }

    /// Those of an approval's inputs that take the place of the run's. None if the run can do without them.
    async fn inputs_given_again(&self, run: &RunRecord, inputs: Vec<Input>) -> Result<Vec<Input>, Error> {
        let awaited = details_of(run)?.ephemeral_inputs;
        let (inputs, missing) = spawn_blocking(move || awaited_inputs(&awaited, &inputs)).await??;
        // What happens to be in an approver's environment must not displace the values that the run was planned with.
        let is_ambient = inputs.iter().all(|input| matches!(input.source, Some(Source::Environment(_))));
        if (is_ambient && run.has_holder) || (inputs.is_empty() && missing.is_empty()) {
            Ok(Vec::new())
        } else if !self.0.options.takes_any_run {
            Err(Refusal::InputsNeedServer { run: run.id.clone() }.into())
        } else if missing.is_empty() {
            Ok(inputs)
        } else {
            Err(Refusal::NeedsInputs { run: run.id.clone(), names: missing }.into())
        }
    }

    pub async fn cancel_run(&self, request: CancelRunRequest) -> Result<Run, Error> {
        // A run of this process stops even if the store cannot be written.
        self.0.dispatcher.cancel(&request.run);
        let store = self.store_after_recovery().await?;
        let run = store.request_cancel(&request.run).await?;
        // There may be no server left to end it.
        if run.parked && !self.0.options.takes_any_run {
            self.end_cancelled_runs(store).await?;
        }
        describe_run(run)
    }
}
