//! A plan as a run keeps it for another to apply. Its descriptions are in that run's log.

use bytes::Bytes;
use prost::Message;
use prost_types::Any;
use stackwire_store::Store;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::log::persistently;
use super::status_of;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredPlan {
    #[prost(uint32, tag = "1")]
    format_version: u32,
    /// The version of state that it was made from.
    #[prost(uint64, tag = "2")]
    state_version: u64,
    #[prost(message, repeated, tag = "3")]
    pub(super) raw: Vec<Any>,
    /// The names of the ephemeral variables that were given a value.
    #[prost(string, repeated, tag = "4")]
    pub(super) ephemeral_inputs: Vec<String>,
}

impl StoredPlan {
    pub(super) fn encoded(state_version: u64, raw: Vec<Any>, ephemeral_inputs: Vec<String>) -> Bytes {
        Self { format_version: FORMAT_VERSION, state_version, raw, ephemeral_inputs }.encode_to_vec().into()
    }

    /// The plan that a run saved, unless state has changed since.
    pub(super) async fn load(
        store: &Store,
        run: &str,
        state_version: u64,
        give_up: &CancellationToken,
    ) -> Result<Self, Status> {
        let bytes = persistently(give_up, || store.plan(run)).await.map_err(status_of)?;
        let bytes = bytes.ok_or_else(|| Status::failed_precondition(format!("run {run} has saved no plan")))?;
        Self::read(bytes, state_version)
            .map_err(|problem| Status::failed_precondition(format!("the plan of run {run} {problem}; make a new plan")))
    }

    fn read(bytes: Bytes, state_version: u64) -> Result<Self, String> {
        let plan = Self::decode(bytes).map_err(|_| "is damaged")?;
        if plan.format_version != FORMAT_VERSION {
            return Err("was saved by another version of Stackwire".to_owned());
        }
        if plan.state_version != state_version {
            let made_from = plan.state_version;
            return Err(format!(
                "is stale: it was made from version {made_from} of the state, which is now at {state_version}"
            ));
        }
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_of_format_1_opens_and_a_later_one_is_refused() {
        let plan = StoredPlan::read(Bytes::from_static(b"\x08\x01\x10\x07\x1a\x06\x0a\x01t\x12\x01v"), 7).unwrap();
        assert_eq!(plan.raw, [Any { type_url: "t".to_owned(), value: b"v".to_vec() }]);
        assert!(StoredPlan::read(Bytes::from_static(b"\x08\x02\x10\x07"), 7).unwrap_err().contains("another version"));
    }
}
