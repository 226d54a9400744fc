//! Values, paths and diagnostics, to and from their messages.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use stackwire_addrs::Address;
use stackwire_engine::Values;
use stackwire_hcl::codec::msgpack;
use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::source::{Position, Span};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Path, PathError, Step, Value};
use stackwire_proto::terraform1::stacks::attribute_path::step::Selector;
use stackwire_proto::terraform1::stacks::{AttributePath, DynamicValue, attribute_path};
use stackwire_proto::terraform1::{self, SourcePos, SourceRange, diagnostic};

use super::Malformed;
use super::raw::{self, tfplan, tfstackdata1};

/// A value in MessagePack, from which each of its messages can be made without encoding it again.
#[derive(Clone)]
pub struct Encoded {
    msgpack: Bytes,
    sensitive: Vec<Path>,
}

impl Encoded {
    pub fn new(value: &Value, ty: &Type) -> Result<Self, PathError> {
        let (plain, sensitive) = storable(value);
        Ok(Encoded { msgpack: msgpack::encode(&plain, ty)?.into(), sensitive })
    }

    /// With the value's type in band.
    pub fn dynamic(value: &Value) -> Result<Self, PathError> {
        Self::new(value, &Type::Dynamic)
    }

    pub fn described(&self) -> DynamicValue {
        DynamicValue { msgpack: self.msgpack.clone(), sensitive: self.sensitive.iter().map(describe_path).collect() }
    }

    pub(super) fn stored(&self) -> tfstackdata1::DynamicValue {
        let value = Some(tfplan::DynamicValue { msgpack: self.msgpack.clone() });
        tfstackdata1::DynamicValue { value, sensitive_paths: store_paths(&self.sensitive) }
    }

    pub(super) fn typed(&self) -> raw::TypedValue {
        raw::TypedValue { msgpack: self.msgpack.clone(), sensitive_paths: store_paths(&self.sensitive) }
    }
}

/// The value with no marks and nothing ephemeral, and the paths that were sensitive.
pub(super) fn storable(value: &Value) -> (Cow<'_, Value>, Vec<Path>) {
    if value.deep_marks().is_empty() {
        return (Cow::Borrowed(value), Vec::new());
    }
    let value = value.ephemeral_as_null();
    (Cow::Owned(value.without_marks_deep(Marks::ALL)), value.marked_paths(Marks::SENSITIVE))
}

fn decode(bytes: &[u8], sensitive: &[Path], ty: &Type) -> Result<Value, Malformed> {
    let value = msgpack::decode(bytes, ty)?;
    Ok(if sensitive.is_empty() { value } else { value.mark_paths(sensitive, Marks::SENSITIVE) })
}

/// Reads a value that carries its type in band.
pub fn read_described(value: &DynamicValue) -> Result<Value, Malformed> {
    let read_step = |step: &attribute_path::Step| match &step.selector {
        Some(Selector::AttributeName(name)) => Ok(Step::attribute(name.as_str())),
        Some(Selector::ElementKeyString(key)) => Ok(Step::key(key.as_str())),
        Some(Selector::ElementKeyInt(index)) => Ok(Step::Index(*index)),
        None => Err(Malformed::new("a step of a sensitive path is empty")),
    };
    let sensitive = value.sensitive.iter().map(|path| path.steps.iter().map(read_step).collect());
    decode(&value.msgpack, &sensitive.collect::<Result<Vec<Path>, _>>()?, &Type::Dynamic)
}

pub(super) fn read_stored(stored: &tfstackdata1::DynamicValue) -> Result<Value, Malformed> {
    let value = stored.value.as_ref().ok_or_else(|| Malformed::new("a value is missing"))?;
    decode(&value.msgpack, &read_paths(&stored.sensitive_paths), &Type::Dynamic)
}

pub(super) fn read_typed(value: &raw::TypedValue, ty: &Type) -> Result<Value, Malformed> {
    decode(&value.msgpack, &read_paths(&value.sensitive_paths), ty)
}

/// Makes a message of each value, with its type in band.
pub(super) fn encode_all<T>(values: &Values, message: fn(&Encoded) -> T) -> Result<BTreeMap<String, T>, PathError> {
    values.iter().map(|(name, value)| Ok((name.to_string(), message(&Encoded::dynamic(value)?)))).collect()
}

pub(super) fn read_all(stored: &BTreeMap<String, tfstackdata1::DynamicValue>) -> Result<Values, Malformed> {
    stored.iter().map(|(name, value)| Ok((name.as_str().into(), read_stored(value)?))).collect()
}

pub fn describe_path(path: &Path) -> AttributePath {
    let selector = |step: &Step| match step {
        Step::Attribute(name) => Selector::AttributeName(name.to_string()),
        Step::Key(key) => Selector::ElementKeyString(key.to_string()),
        Step::Index(index) => Selector::ElementKeyInt(*index),
    };
    let steps = path.steps().iter().map(|step| attribute_path::Step { selector: Some(selector(step)) });
    AttributePath { steps: steps.collect() }
}

pub(super) fn store_paths(paths: &[Path]) -> Vec<tfplan::Path> {
    use tfplan::path::step::Selector;

    let store_step = |step: &Step| {
        let mut key = rmp::encode::ByteBuf::new();
        // Writing to memory cannot fail.
        match step {
            Step::Attribute(name) => return Selector::AttributeName(name.to_string()),
            Step::Key(text) => drop(rmp::encode::write_str(&mut key, text)),
            Step::Index(index) => drop(rmp::encode::write_sint(&mut key, *index)),
        }
        Selector::ElementKey(tfplan::DynamicValue { msgpack: key.into_vec().into() })
    };
    let store = |path: &Path| tfplan::Path {
        steps: path.steps().iter().map(|step| tfplan::path::Step { selector: Some(store_step(step)) }).collect(),
    };
    paths.iter().map(store).collect()
}

/// A path ends before any step that we have no form for, such as a member of a set. A sensitive path then covers
/// more than it did, never less.
pub(super) fn read_paths(paths: &[tfplan::Path]) -> Vec<Path> {
    use tfplan::path::step::Selector;

    let read_step = |step: &tfplan::path::Step| match step.selector.as_ref()? {
        Selector::AttributeName(name) => Some(Step::attribute(name.as_str())),
        Selector::ElementKey(key) => match rmp::decode::read_str_from_slice(&key.msgpack[..]) {
            Ok((text, _)) => Some(Step::key(text)),
            Err(_) => rmp::decode::read_int(&mut &key.msgpack[..]).ok().map(Step::Index),
        },
    };
    paths.iter().map(|path| path.steps.iter().map_while(read_step).collect()).collect()
}

pub fn describe_diagnostic(diagnostic: &Diagnostic) -> terraform1::Diagnostic {
    let severity = match diagnostic.severity {
        Severity::Error => diagnostic::Severity::Error,
        Severity::Warning => diagnostic::Severity::Warning,
    };
    terraform1::Diagnostic {
        severity: severity.into(),
        summary: diagnostic.summary.clone(),
        detail: diagnostic.detail.clone(),
        // Terraform never sends a context without a subject, though the subject may be empty.
        subject: diagnostic
            .subject
            .as_ref()
            .map(describe_span)
            .or(diagnostic.context.as_ref().map(|_| SourceRange::default())),
        context: diagnostic.context.as_ref().map(describe_span),
        address: None,
        attribute_path: Vec::new(),
    }
}

/// With the address and the attribute that it is about, which Terraform leaves out.
pub fn describe_diagnostic_in_full(diagnostic: &Diagnostic, about: Option<&Address>) -> terraform1::Diagnostic {
    use diagnostic::path_step::Selector;

    let selector = |step: &Step| match step {
        Step::Attribute(name) => Selector::AttributeName(name.to_string()),
        Step::Key(key) => Selector::ElementKeyString(key.to_string()),
        Step::Index(index) => Selector::ElementKeyInt(*index),
    };
    let steps = diagnostic.path.iter().flat_map(Path::steps);
    terraform1::Diagnostic {
        address: about.and_then(super::parts::address),
        attribute_path: steps.map(|step| diagnostic::PathStep { selector: Some(selector(step)) }).collect(),
        ..describe_diagnostic(diagnostic)
    }
}

fn describe_span(span: &Span) -> SourceRange {
    let position =
        |at: Position| Some(SourcePos { byte: at.byte as i64, line: at.line as i64, column: at.column as i64 });
    SourceRange { source_addr: span.file().name().to_owned(), start: position(span.start()), end: position(span.end()) }
}
