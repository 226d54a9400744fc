//! What a parked run keeps of its plan's links to other stacks.
//!
//! [`ParkedLinks`] is a stored format, so its tags never change.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use stackwire_engine::Values;
use stackwire_model::{PublishedValue, Use};
use stackwire_proto::v1::OutputUser;
use stackwire_rpcapi::state::{pack_value, unpack_value};

use super::plan::Change;
use super::{PlannedOutputs, PublishPlan, Upstream};
use crate::Error;

#[derive(Message)]
pub(crate) struct ParkedLinks {
    #[prost(btree_map = "string, bytes", tag = "1")]
    upstream_stacks: BTreeMap<String, Vec<u8>>,
    #[prost(message, repeated, tag = "2")]
    upstream_reads: Vec<ParkedUse>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    outputs: BTreeMap<String, Vec<u8>>,
    #[prost(string, repeated, tag = "4")]
    changed_outputs: Vec<String>,
    #[prost(btree_map = "string, message", tag = "5")]
    changes: BTreeMap<String, ParkedChange>,
    #[prost(btree_map = "string, message", tag = "6")]
    new_sources: BTreeMap<String, ParkedValue>,
}

#[derive(Message)]
struct ParkedUse {
    #[prost(string, tag = "1")]
    stack: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(bytes = "bytes", tag = "3")]
    digest: Bytes,
}

#[derive(PartialEq, Message)]
struct ParkedChange {
    #[prost(bytes = "bytes", optional, tag = "1")]
    before: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    after: Option<Bytes>,
    #[prost(message, repeated, tag = "3")]
    users: Vec<OutputUser>,
    #[prost(bytes = "bytes", tag = "4")]
    digest: Bytes,
}

#[derive(PartialEq, Message)]
struct ParkedValue {
    #[prost(bytes = "bytes", tag = "1")]
    value: Bytes,
    #[prost(string, repeated, tag = "2")]
    sources: Vec<String>,
}

impl ParkedLinks {
    pub(crate) fn new(upstream: Upstream, outputs: PlannedOutputs, publish: PublishPlan) -> Result<Self, Error> {
        let pack = |values: Values| -> Result<_, Error> {
            values.iter().map(|(name, value)| Ok((name.to_string(), pack_value(value)?.into()))).collect()
        };
        let change = |(name, Change { before, after, users, digest })| {
            let [before, after] = [before, after].map(|side| side.as_ref().map(pack_value).transpose());
            Ok((name, ParkedChange { before: before?, after: after?, users, digest }))
        };
        let value =
            |(name, PublishedValue { value, sources })| (name, ParkedValue { value, sources: Vec::from_iter(sources) });
        let read = |Use { stack, name, digest }| ParkedUse { stack, name, digest };
        Ok(Self {
            upstream_stacks: pack(upstream.stacks)?,
            upstream_reads: upstream.reads.into_iter().map(read).collect(),
            outputs: pack(outputs.values)?,
            changed_outputs: outputs.changed.iter().map(ToString::to_string).collect(),
            changes: publish.changes.into_iter().map(change).collect::<Result<_, Error>>()?,
            new_sources: publish.new_sources.into_iter().map(value).collect(),
        })
    }

    pub(crate) fn into_parts(self) -> Result<(Upstream, PlannedOutputs, PublishPlan), Error> {
        let unpack = |values: BTreeMap<String, Vec<u8>>| -> Result<Values, Error> {
            values.into_iter().map(|(name, value)| Ok((name.into(), unpack_value(&value.into())?))).collect()
        };
        let change = |(name, ParkedChange { before, after, users, digest })| {
            let [before, after] = [before, after].map(|side| side.as_ref().map(unpack_value).transpose());
            Ok((name, Change { before: before?, after: after?, users, digest }))
        };
        let value = |(name, ParkedValue { value, sources })| {
            (name, PublishedValue { value, sources: sources.into_iter().collect() })
        };
        let reads =
            self.upstream_reads.into_iter().map(|ParkedUse { stack, name, digest }| Use { stack, name, digest });
        let changed = self.changed_outputs.into_iter().map(Into::into).collect();
        let changes = self.changes.into_iter().map(change).collect::<Result<_, Error>>()?;
        Ok((
            Upstream { stacks: unpack(self.upstream_stacks)?, reads: reads.collect() },
            PlannedOutputs { values: unpack(self.outputs)?, changed },
            PublishPlan { changes, new_sources: self.new_sources.into_iter().map(value).collect() },
        ))
    }
}
