//! Binds each stack to the origin of its first apply, and refuses callers from another.
//!
//! Invariant: a run's origin is checked again before it applies, since the stack may have been bound meanwhile.

use bytes::Bytes;
use prost::Message;
use stackwire_store::Store;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::catalog::check_name;
use super::log::persistently;
use super::{Service, status_of};
use crate::proto::v1::{Origin, RebindStackRequest, RebindStackResponse};

const LONGEST_ORIGIN_BYTES: usize = 16 << 10;

/// A request's origin as it is compared and stored. One that names neither a remote nor a folder is none.
pub(super) fn accept(origin: Option<Origin>) -> Result<Option<Origin>, Status> {
    match origin {
        Some(origin) if origin.encoded_len() > LONGEST_ORIGIN_BYTES => {
            Err(Status::invalid_argument(format!("an origin holds at most {} KiB", LONGEST_ORIGIN_BYTES >> 10)))
        }
        origin => Ok(origin.map(|it| it.normalized()).filter(|it| !it.remote.is_empty() || !it.folder_id.is_empty())),
    }
}

pub(super) fn decode(stored: &Bytes) -> Result<Origin, Status> {
    Origin::decode(&stored[..]).map_err(|error| Status::data_loss(format!("a stack's origin is damaged: {error}")))
}

/// The origin that one stack is bound to.
pub(super) struct Binding<'a> {
    pub(super) store: &'a Store,
    pub(super) stack: &'a str,
    /// Ends the wait for a store that is not available.
    pub(super) give_up: &'a CancellationToken,
}

impl Binding<'_> {
    pub(super) async fn check(&self, origin: Option<&Origin>) -> Result<(), Status> {
        let Some(origin) = origin else { return Ok(()) };
        self.update(|bound| self.refuse_other(origin, bound).map(|()| None)).await.map(drop)
    }

    /// Checks the origin, and binds the stack to it if that is not bound yet.
    pub(super) async fn claim(&self, origin: Option<&Origin>) -> Result<(), Status> {
        let Some(origin) = origin else { return Ok(()) };
        let decide = |bound: Option<&Origin>| {
            self.refuse_other(origin, bound)?;
            // The binding of a folder follows it when it is renamed, or gets a remote.
            let follows = |bound: &Origin| bound.remote.is_empty() && origin.is_same(bound) && origin != bound;
            Ok(if bound.is_none_or(follows) { Some(origin.clone()) } else { None })
        };
        self.update(decide).await.map(drop)
    }

    fn refuse_other(&self, origin: &Origin, bound: Option<&Origin>) -> Result<(), Status> {
        bound.map_or(Ok(()), |bound| origin.check_against(bound, self.stack).map_err(Status::failed_precondition))
    }

    /// Stores what `decide` makes of the present origin, if anything, and gives the origin before.
    async fn update(
        &self,
        decide: impl Fn(Option<&Origin>) -> Result<Option<Origin>, Status>,
    ) -> Result<Option<Origin>, Status> {
        loop {
            let read = persistently(self.give_up, || self.store.origins(Some(self.stack.to_owned())));
            let stored = read.await.map_err(status_of)?.pop().map(|(_, origin)| origin);
            let bound = stored.as_ref().map(decode).transpose()?;
            let Some(origin) = decide(bound.as_ref())? else { return Ok(bound) };
            let bind = || self.store.bind(self.stack, stored.clone(), origin.encode_to_vec().into());
            if persistently(self.give_up, bind).await.map_err(status_of)? {
                return Ok(bound);
            }
        }
    }
}

impl Service {
    /// For a call, which fails rather than waits while the store is not available.
    pub(super) async fn binding<'a>(&'a self, stack: &'a str) -> Result<Binding<'a>, Status> {
        Ok(Binding { store: self.store().await?, stack, give_up: &super::AT_ONCE })
    }

    pub(super) async fn rebind_stack(&self, request: RebindStackRequest) -> Result<RebindStackResponse, Status> {
        let stack = request.stack;
        check_name("stack", &stack)?;
        let origin = accept(request.origin)?.ok_or_else(|| Status::invalid_argument("the request has no origin"))?;
        let deployments = self.store().await?.deployments(Some(stack.clone())).await.map_err(status_of)?;
        let has_state = deployments.iter().any(|deployment| deployment.state_version > 0);
        let decide = |bound: Option<&Origin>| {
            if bound.is_none() && !has_state {
                return Err(Status::not_found(format!("the store has no state of a stack `{stack}`")));
            }
            Ok(Some(origin.clone()))
        };
        let previous_origin = self.binding(&stack).await?.update(decide).await?;
        Ok(RebindStackResponse { previous_origin, origin: Some(origin) })
    }
}
