//! The parts of messages, from the provider's side. A request that breaks the protocol crashes the provider.

use bytes::Bytes;
use stackwire_hcl::codec::msgpack;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Step, Value};
use stackwire_providers::plugin::proto::attribute_path::step::Selector;
use stackwire_providers::plugin::proto::{self, deferred, diagnostic};
use stackwire_providers::{Deferrable, DeferralReason, Object, ProviderDiagnostic, Reply};

pub(super) fn parse<M: prost::Message + Default>(request: Bytes) -> M {
    M::decode(request).expect("the request is well formed")
}

pub(super) fn decode(value: Option<proto::DynamicValue>, ty: &Type) -> Value {
    msgpack::decode(&value.expect("the value is sent").msgpack, ty).expect("the value fits the schema")
}

pub(super) fn encode(value: &Value, ty: &Type) -> proto::DynamicValue {
    let msgpack = msgpack::encode(value, ty).expect("the value fits the schema").into();
    proto::DynamicValue { msgpack, json: Bytes::new() }
}

pub(super) fn identity(identity: Option<proto::Identity>) -> Option<Value> {
    Some(decode(identity?.data, &Type::object([("id", Type::String)])))
}

/// An object as the three fields that every reply has for it.
pub(super) fn object(
    object: Option<Object>,
    ty: &Type,
) -> (Option<proto::DynamicValue>, Bytes, Option<proto::Identity>) {
    let Some(Object { value, private, identity }) = object else { return Default::default() };
    (Some(encode(&value, ty)), private, identity.map(|it| proto::Identity { data: Some(encode(&it, it.ty())) }))
}

pub(super) fn split<T>(reply: Reply<Deferrable<T>>) -> (Option<T>, Option<proto::Deferred>, Vec<proto::Diagnostic>) {
    let (value, reason) = reply.result.map(|result| (result.value, result.deferred)).unzip();
    (value, deferral(reason.flatten()), diagnostics(reply.diagnostics))
}

pub(super) fn deferral(reason: Option<DeferralReason>) -> Option<proto::Deferred> {
    let reason = match reason? {
        DeferralReason::Unspecified => deferred::Reason::Unknown,
        DeferralReason::ResourceConfigUnknown => deferred::Reason::ResourceConfigUnknown,
        DeferralReason::ProviderConfigUnknown => deferred::Reason::ProviderConfigUnknown,
        DeferralReason::AbsentPrerequisite => deferred::Reason::AbsentPrereq,
    };
    Some(proto::Deferred { reason: reason.into() })
}

pub(super) fn diagnostics(diagnostics: Vec<ProviderDiagnostic>) -> Vec<proto::Diagnostic> {
    let convert = |it: ProviderDiagnostic| proto::Diagnostic {
        severity: if it.is_error() { diagnostic::Severity::Error } else { diagnostic::Severity::Warning }.into(),
        summary: it.summary,
        detail: it.detail,
        attribute: it.path.as_ref().map(path),
    };
    diagnostics.into_iter().map(convert).collect()
}

pub(super) fn only_diagnostics(found: Vec<ProviderDiagnostic>) -> proto::DiagnosticsResponse {
    proto::DiagnosticsResponse { diagnostics: diagnostics(found) }
}

pub(super) fn path(path: &Path) -> proto::AttributePath {
    let selectors = path.steps().iter().map(|step| match step {
        Step::Attribute(name) => Selector::Attribute(name.to_string()),
        Step::Key(key) => Selector::Key(key.to_string()),
        Step::Index(index) => Selector::Index(*index),
    });
    proto::AttributePath { steps: selectors.map(|it| proto::attribute_path::Step { selector: Some(it) }).collect() }
}
