//! Tells a run's masking step of the secrets that do not come from the engine: those in state and in inputs.

use std::sync::Arc;

use stackwire_engine::{State, Values};
use stackwire_hcl::value::{Marks, Value};
use stackwire_model::Snapshot;
use stackwire_rpcapi::secrets::{ResourceTypes, SensitiveAttributes, each_marked, text_of};
use stackwire_rpcapi::state::{self, unpack_value};
use tokio::task::spawn_blocking;

use super::Execution;
use crate::saved_plan::StoredPlan;
use crate::{Error, Project, Stop};

impl Execution<'_> {
    pub(super) async fn learn_from_state(
        &self,
        project: &Project,
        state: Arc<State>,
        snapshot: &Snapshot,
    ) -> Result<(), Stop> {
        let attributes = self.record_sensitive_attributes(project, ResourceTypes::of_state(&state)).await?;
        let (secrets, entries) = (self.masker.secrets.clone(), snapshot.entries.clone());
        Ok(spawn_blocking(move || state::add_secrets(&secrets, &state, &entries, &attributes)).await?)
    }

    /// Records what the providers' schemas call sensitive, for those who read or import the state later.
    pub(super) async fn record_sensitive_attributes(
        &self,
        project: &Project,
        types: ResourceTypes,
    ) -> Result<SensitiveAttributes, Stop> {
        let mut attributes = SensitiveAttributes::default();
        if !types.is_empty() {
            attributes.add(self.host.sensitive_attributes().await?);
            let read = self.cancel.run_until_cancelled(types.pairs(Some(&project.stack)));
            let known = read.await.into_iter().flatten().filter(|pair| !SensitiveAttributes::is_unknown(pair));
            let new = attributes.add(known);
            if !new.is_empty() {
                self.host.add_sensitive_attributes(new).await?;
            }
        }
        Ok(attributes)
    }

    /// Learns the secrets that other stacks have published without a mark.
    pub(super) async fn learn_from_upstream(&self, project: &Project) -> Result<(), Error> {
        for (stack, reads) in project.deployments.upstream_reads(&self.deployment.name) {
            for (name, published) in
                self.host.published(&stack).await?.values.iter().filter(|(name, _)| reads.contains(name))
            {
                self.masker.secrets.add(&unpack_value(&published.value)?);
                self.hide(self.host.hidden_in_published(&stack, name).await?);
            }
        }
        Ok(())
    }

    /// Takes the marks off stable values, which the engine may then put into addresses.
    pub(super) fn learn_from_inputs(&self, project: &Project, values: &mut Values) {
        for (name, variable) in &project.stack.config.root.variables {
            if let Some(value) = values.get_mut(name) {
                let mut stable = Vec::new();
                each_marked(value, Marks::NONE, &mut |part, marks| {
                    stable.extend(text_of(part).filter(|_| marks == Marks::STABLE).map(String::from));
                });
                self.hide(stable);
                self.masker.secrets.add(value);
                *value = value.without_marks_deep(Marks::STABLE | Marks::EPHEMERAL);
            }
            let declared = [(variable.sensitive, Marks::SENSITIVE), (variable.ephemeral, Marks::EPHEMERAL)];
            let marks = declared.into_iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| mark).collect();
            let value = values.get(name).or(variable.default.as_ref()).cloned().unwrap_or(Value::NULL);
            self.masker.secrets.add(&value.with_marks(marks));
        }
    }

    pub(super) fn learn_from_plan(&self, plan: &StoredPlan) {
        self.masker.secrets.add_texts(plan.secrets.iter().chain(&plan.hidden));
    }

    fn hide(&self, texts: impl IntoIterator<Item = String>) {
        let mut hidden = self.hidden.lock();
        hidden.extend(texts);
        self.masker.secrets.add_texts(&*hidden);
    }
}
