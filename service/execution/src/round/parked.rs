//! What a run keeps while it waits in the store, and how it goes on from that on any server.
//!
//! [`ParkedRound`] is a stored format, so its tags never change.

use bytes::Bytes;
use prost::Message;

use super::Execution;
use super::plan::Planned;
use crate::publish::ParkedLinks;
use crate::saved_plan::{StoredPlan, UnusablePlan};
use crate::{Error, Project, Stop};

/// Its tags start after those of [`StoredPlan`], which shares its place in the store.
#[derive(Message)]
struct ParkedRound {
    #[prost(message, required, tag = "100")]
    plan: StoredPlan,
    #[prost(message, required, tag = "101")]
    links: ParkedLinks,
    #[prost(bool, tag = "102")]
    is_complete: bool,
    #[prost(string, repeated, tag = "103")]
    deferred: Vec<String>,
    #[prost(fixed64, repeated, tag = "104")]
    earlier_plans: Vec<u64>,
    #[prost(string, tag = "105")]
    approval: String,
}

impl Execution<'_> {
    pub(super) fn to_parked(&self, plan: Planned, approval: String) -> Result<Bytes, Error> {
        let Planned { stored, is_complete, deferred, upstream, outputs, publish, snapshot: _ } = plan;
        let links = ParkedLinks::new(upstream, outputs, publish)?;
        let earlier_plans = self.earlier_plans.clone();
        Ok(ParkedRound { plan: stored, links, is_complete, deferred, earlier_plans, approval }.encode_to_vec().into())
    }

    /// Gives the plan that the run was parked with, and the sentence that says what approved it.
    pub(super) async fn resume(&mut self, project: &Project) -> Result<(Planned, String), Stop> {
        let unusable = |source| Error::UnusablePlan { run: self.id.clone(), source };
        let bytes = self.host.saved_plan(&self.id).await?.ok_or_else(|| Error::NoSavedPlan { run: self.id.clone() })?;
        let ParkedRound { plan: stored, links, is_complete, deferred, earlier_plans, approval } =
            ParkedRound::decode(bytes).map_err(UnusablePlan::from).map_err(unusable)?;
        let snapshot = self.host.state().await?;
        stored.check(snapshot.version).map_err(unusable)?;
        self.learn_from_plan(&stored);
        self.restore_planned_files(project, &stored).await?;
        self.earlier_plans = earlier_plans;
        let (upstream, outputs, publish) = links.into_parts()?;
        Ok((Planned { snapshot, stored, is_complete, deferred, upstream, outputs, publish }, approval))
    }
}
