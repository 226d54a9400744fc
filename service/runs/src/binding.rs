//! Binds each stack to the origin of its first apply, and refuses callers from another.
//!
//! Invariant: a run's origin is checked again before it applies, since the stack may have been bound meanwhile.

use bytes::Bytes;
use prost::Message;
use stackwire_proto::origin;
use stackwire_proto::v1::{Origin, Permission, RebindStackRequest, RebindStackResponse};
use stackwire_store::Store;

use super::catalog::check_name;
use crate::requests::Call;
use crate::{Damage, Error, InvalidRequest, Place, Refusal, Service};

const LONGEST_ORIGIN_BYTES: usize = 16 << 10;

/// A request's origin as it is compared and stored. One that names neither a remote nor a folder is none.
pub(super) fn accept(origin: Option<Origin>) -> Result<Option<Origin>, Error> {
    let Some(origin) = origin else { return Ok(None) };
    if origin.encoded_len() > LONGEST_ORIGIN_BYTES {
        return Err(InvalidRequest::OriginTooLong { max_bytes: LONGEST_ORIGIN_BYTES }.into());
    }
    let origin = origin::normalize(&origin);
    Ok(if origin.remote.is_empty() && origin.folder_id.is_empty() { None } else { Some(origin) })
}

pub(super) fn decode(stored: &Bytes) -> Result<Origin, Error> {
    Ok(Origin::decode(&stored[..]).map_err(Damage::Origin)?)
}

/// The origin that one stack is bound to.
pub(super) struct Binding<'a> {
    pub(super) store: &'a Store,
    pub(super) stack: &'a str,
}

impl Binding<'_> {
    pub(super) async fn check(&self, origin: Option<&Origin>) -> Result<(), Error> {
        let Some(origin) = origin else { return Ok(()) };
        self.update(&Call::without_id(), |bound| self.refuse_other(origin, bound).map(|()| None)).await.map(drop)
    }

    /// Checks the origin, and binds the stack to it if that is not bound yet.
    pub(super) async fn claim(&self, origin: Option<&Origin>) -> Result<(), Error> {
        let Some(origin) = origin else { return Ok(()) };
        let decide = |bound: Option<&Origin>| {
            self.refuse_other(origin, bound)?;
            // The binding of a folder follows it when it is renamed, or gets a remote.
            let follows = |bound: &Origin| bound.remote.is_empty() && origin::is_same(origin, bound) && origin != bound;
            Ok(if bound.is_none_or(follows) { Some(origin.clone()) } else { None })
        };
        self.update(&Call::without_id(), decide).await.map(drop)
    }

    fn refuse_other(&self, origin: &Origin, bound: Option<&Origin>) -> Result<(), Error> {
        let Some(bound) = bound else { return Ok(()) };
        Ok(origin::check(origin, bound, self.stack).map_err(Refusal::OtherOrigin)?)
    }

    /// Stores what `decide` makes of the present origin, if anything, and gives the origin before.
    async fn update(
        &self,
        call: &Call,
        decide: impl Fn(Option<&Origin>) -> Result<Option<Origin>, Error>,
    ) -> Result<Option<Origin>, Error> {
        loop {
            let stored = self.store.origins(Some(self.stack.to_owned())).await?.pop().map(|(_, origin)| origin);
            let bound = stored.as_ref().map(decode).transpose()?;
            let Some(origin) = decide(bound.as_ref())? else { return Ok(bound) };
            let encoded = origin.encode_to_vec().into();
            let answer = RebindStackResponse { previous_origin: bound.clone(), origin: Some(origin) };
            if self.store.bind(self.stack, stored, encoded, call.receipt(|()| answer)).await? {
                return Ok(bound);
            }
        }
    }
}

impl Service {
    pub(super) async fn binding<'a>(&'a self, stack: &'a str) -> Result<Binding<'a>, Error> {
        Ok(Binding { store: self.store().await?, stack })
    }

    pub async fn rebind_stack(&self, mut request: RebindStackRequest) -> Result<RebindStackResponse, Error> {
        let call = self.call("RebindStack", std::mem::take(&mut request.request_id), &request, &[])?;
        self.once(&call, self.rebind(&call, request)).await
    }

    async fn rebind(&self, call: &Call, request: RebindStackRequest) -> Result<RebindStackResponse, Error> {
        let stack = request.stack;
        self.require(Permission::EditState, Place::Stack(&stack)).await?;
        self.note_edit(call, Place::Stack(&stack), "bound to another origin");
        check_name("stack", &stack)?;
        let origin = accept(request.origin)?.ok_or(InvalidRequest::Missing("origin"))?;
        let deployments = self.store().await?.deployments(Some(stack.clone())).await?;
        let has_state = deployments.iter().any(|deployment| deployment.state_version > 0);
        let decide = |bound: Option<&Origin>| {
            if bound.is_none() && !has_state {
                return Err(Error::NoSuchStack(stack.clone()));
            }
            Ok(Some(origin.clone()))
        };
        let previous_origin = self.binding(&stack).await?.update(call, decide).await?;
        Ok(RebindStackResponse { previous_origin, origin: Some(origin) })
    }
}
