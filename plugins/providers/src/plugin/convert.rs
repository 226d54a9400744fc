//! Translates the small parts of requests and replies.

use bytes::Bytes;
use stackwire_hcl::codec::{json, msgpack};
use stackwire_hcl::diagnostic::Severity;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, PathError, Step, Value};

use super::proto::attribute_path::step::Selector;
use super::proto::{self, deferred, diagnostic};
use crate::schema::Schema;
use crate::{Deferrable, DeferralReason, Lease, Object, ProviderDiagnostic};

pub(super) type Converted<T> = Result<T, ProviderDiagnostic>;

pub(super) fn encode(value: &Value, ty: &Type) -> Converted<proto::DynamicValue> {
    let msgpack = msgpack::encode(value, ty).map_err(|error| {
        let detail = format!("The value does not fit the provider's schema: {error}.");
        ProviderDiagnostic::error("Cannot send a value to the provider", detail).about(error.path)
    })?;
    Ok(proto::DynamicValue { msgpack: msgpack.into(), json: Bytes::new() })
}

/// A missing value is null.
pub(super) fn decode(value: Option<proto::DynamicValue>, ty: &Type) -> Converted<Value> {
    let decoded = match value.unwrap_or_default() {
        proto::DynamicValue { msgpack, .. } if !msgpack.is_empty() => msgpack::decode(&msgpack, ty),
        proto::DynamicValue { json, .. } if !json.is_empty() => json::decode(&json, ty),
        _ => Ok(Value::null(ty.clone())),
    };
    decoded.map_err(|error: PathError| {
        let detail = format!("The provider has a bug: its answer does not fit its own schema: {error}.");
        ProviderDiagnostic::error("Provider returned an invalid value", detail)
    })
}

pub(super) fn encode_state(value: &Value, schema: &Schema) -> Converted<Option<proto::DynamicValue>> {
    encode(value, schema.block.implied_type()).map(Some)
}

pub(super) fn decode_state(value: Option<proto::DynamicValue>, schema: &Schema) -> Converted<Value> {
    decode(value, schema.block.implied_type())
}

/// Nothing is sent for a type that has no identity.
pub(super) fn encode_identity(identity: Option<&Value>, schema: &Schema) -> Converted<Option<proto::Identity>> {
    let Some((identity, schema)) = identity.zip(schema.identity.as_ref()) else { return Ok(None) };
    Ok(Some(proto::Identity { data: Some(encode(identity, schema.block.implied_type())?) }))
}

pub(super) fn decode_identity(identity: Option<proto::Identity>, schema: &Schema) -> Converted<Option<Value>> {
    let Some((identity, schema)) = identity.zip(schema.identity.as_ref()) else { return Ok(None) };
    Ok(Some(decode(identity.data, schema.block.implied_type())?).filter(|identity| !identity.is_null()))
}

pub(super) fn object(
    state: Option<proto::DynamicValue>,
    private: &[u8],
    identity: Option<proto::Identity>,
    schema: &Schema,
) -> Converted<Object> {
    // Copied, or each object would keep its whole reply in memory.
    let private = Bytes::copy_from_slice(private);
    Ok(Object { value: decode_state(state, schema)?, private, identity: decode_identity(identity, schema)? })
}

pub(super) fn raw_state(json: &[u8]) -> proto::RawState {
    proto::RawState { json: Bytes::copy_from_slice(json) }
}

pub(super) fn lease(private: Bytes, renew_at: Option<prost_types::Timestamp>) -> Lease {
    // Go's zero time, in the year 1, means never.
    let renew_at = renew_at.filter(|time| time.seconds > 0).and_then(|time| time.try_into().ok());
    Lease { private, renew_at }
}

pub(super) fn diagnostics(diagnostics: Vec<proto::Diagnostic>) -> Vec<ProviderDiagnostic> {
    let convert = |it: proto::Diagnostic| ProviderDiagnostic {
        severity: if it.severity() == diagnostic::Severity::Warning { Severity::Warning } else { Severity::Error },
        summary: it.summary,
        detail: it.detail,
        path: it.attribute.map(path).filter(|path| !path.is_empty()),
    };
    diagnostics.into_iter().map(convert).collect()
}

pub(super) fn path(path: proto::AttributePath) -> Path {
    let selectors = path.steps.into_iter().map_while(|step| step.selector);
    selectors
        .map(|selector| match selector {
            Selector::Attribute(name) => Step::attribute(name),
            Selector::Key(key) => Step::key(key),
            Selector::Index(index) => Step::Index(index),
        })
        .collect()
}

pub(super) fn deferral(deferred: Option<proto::Deferred>) -> Option<DeferralReason> {
    Some(match deferred?.reason() {
        deferred::Reason::Unknown => DeferralReason::Unspecified,
        deferred::Reason::ResourceConfigUnknown => DeferralReason::ResourceConfigUnknown,
        deferred::Reason::ProviderConfigUnknown => DeferralReason::ProviderConfigUnknown,
        deferred::Reason::AbsentPrereq => DeferralReason::AbsentPrerequisite,
    })
}

pub(super) fn deferrable<T>(value: T, deferred: Option<proto::Deferred>) -> Converted<Deferrable<T>> {
    Ok(Deferrable { value, deferred: deferral(deferred) })
}
