//! The requests and replies of [`Provider`](crate::Provider) calls.

use std::time::SystemTime;

use bytes::Bytes;
use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::value::{Path, Value};

use crate::Stored;
use crate::schema::Kind;

/// A provider's error or warning. [`CompiledBody::place`](crate::CompiledBody::place) finds its place in the source.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderDiagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    /// The attribute that it is about.
    pub path: Option<Path>,
}

impl ProviderDiagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Error, summary: summary.into(), detail: detail.into(), path: None }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    #[must_use]
    pub fn about(self, path: Path) -> Self {
        Self { path: Some(path), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn unsupported(kind: Kind, type_name: &str) -> Self {
        kind.unsupported(type_name, "").into()
    }
}

impl From<Diagnostic> for ProviderDiagnostic {
    fn from(Diagnostic { severity, summary, detail, .. }: Diagnostic) -> Self {
        Self { severity, summary, detail, path: None }
    }
}

impl From<ProviderDiagnostic> for Diagnostic {
    fn from(diagnostic: ProviderDiagnostic) -> Self {
        Self { path: diagnostic.path, ..Self::new(diagnostic.severity, diagnostic.summary, diagnostic.detail) }
    }
}

/// The answer to a call that changes nothing.
#[derive(Clone, Debug)]
pub struct Reply<T> {
    /// `None` exactly if there is an error among the diagnostics.
    pub result: Option<T>,
    pub diagnostics: Vec<ProviderDiagnostic>,
}

impl<T> Reply<T> {
    pub fn ok(result: T) -> Self {
        Self { result: Some(result), diagnostics: Vec::new() }
    }

    /// Makes the result only if the diagnostics hold no error.
    pub fn new(mut diagnostics: Vec<ProviderDiagnostic>, make: impl FnOnce() -> Result<T, ProviderDiagnostic>) -> Self {
        let failed = diagnostics.iter().any(ProviderDiagnostic::is_error);
        let result = if failed { None } else { make().map_err(|error| diagnostics.push(error)).ok() };
        Self { result, diagnostics }
    }
}

impl<T> From<ProviderDiagnostic> for Reply<T> {
    fn from(error: ProviderDiagnostic) -> Self {
        Self { result: None, diagnostics: vec![error] }
    }
}

impl<T> From<Result<T, ProviderDiagnostic>> for Reply<T> {
    fn from(result: Result<T, ProviderDiagnostic>) -> Self {
        result.map_or_else(Self::from, Self::ok)
    }
}

/// A result that is only a preview if the provider asks to come back to it in a later round.
#[derive(Clone, Debug)]
pub struct Deferrable<T> {
    pub value: T,
    pub deferred: Option<DeferralReason>,
}

impl<T> Deferrable<T> {
    pub fn now(value: T) -> Self {
        Self { value, deferred: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeferralReason {
    Unspecified,
    ResourceConfigUnknown,
    ProviderConfigUnknown,
    AbsentPrerequisite,
}

/// A managed object as its provider sees it.
#[derive(Clone, Debug)]
pub struct Object {
    /// Null if there is no object.
    pub value: Value,
    /// Opaque; each reply's goes into the next request.
    pub private: Bytes,
    /// Never a null value.
    pub identity: Option<Value>,
}

impl Object {
    /// An object without private data or identity.
    pub fn new(value: Value) -> Self {
        Self { value, private: Bytes::new(), identity: None }
    }
}

/// For a create the prior value is null; for a destroy the proposal and the configuration are.
#[derive(Clone, Copy, Debug)]
pub struct PlanRequest<'a> {
    pub type_name: &'a str,
    pub prior: &'a Object,
    pub proposed: &'a Value,
    pub config: &'a Value,
    pub meta: Option<&'a Value>,
    /// Of the approved plan, if this repeats one.
    pub planned_private: &'a [u8],
}

#[derive(Clone, Debug)]
pub struct Planned {
    pub object: Object,
    pub requires_replace: Vec<Path>,
    /// The legacy SDK cannot follow its plans exactly, so some consistency checks are skipped.
    pub legacy_type_system: bool,
}

impl Planned {
    /// A plan that replaces nothing.
    pub fn new(object: Object) -> Self {
        Self { object, requires_replace: Vec::new(), legacy_type_system: false }
    }
}

/// For a create the prior value is null; for a destroy the planned value and the configuration are.
#[derive(Clone, Copy, Debug)]
pub struct ApplyRequest<'a> {
    pub type_name: &'a str,
    pub prior: &'a Value,
    pub planned: &'a Object,
    pub config: &'a Value,
    pub meta: Option<&'a Value>,
}

#[derive(Clone, Debug)]
pub struct ApplyReply {
    pub outcome: ApplyOutcome,
    /// Holds an error unless the outcome is `Returned`, and may hold one then too.
    pub diagnostics: Vec<ProviderDiagnostic>,
}

#[derive(Clone, Debug)]
pub enum ApplyOutcome {
    /// What the provider says exists now. After an error, a null value means that nothing changed.
    Returned { object: Object, legacy_type_system: bool },
    /// The request never reached the provider, so nothing changed.
    NotSent,
    /// The call broke, or its reply cannot be read: the change may or may not have been made.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum ImportTarget<'a> {
    Id(&'a str),
    Identity(&'a Value),
}

#[derive(Clone, Copy, Debug)]
pub struct MoveRequest<'a> {
    /// The full address, such as `registry.terraform.io/hashicorp/null`.
    pub source_provider: &'a str,
    pub source_type_name: &'a str,
    pub state: Stored<'a>,
    pub private: &'a Bytes,
    pub identity: Option<Stored<'a>>,
    pub target_type_name: &'a str,
}

/// An ephemeral resource that was opened. Unless it was deferred it must be closed, whatever its value.
#[derive(Clone, Debug)]
pub struct Opened {
    /// Null if the provider's result is missing or does not fit the schema.
    pub value: Value,
    pub lease: Lease,
}

#[derive(Clone, Debug, Default)]
pub struct Lease {
    /// Goes into the next renewal, or the close.
    pub private: Bytes,
    pub renew_at: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ActionEvent {
    Progress(String),
    Completed(Vec<ProviderDiagnostic>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionError {
    pub message: String,
    /// The position of the argument at fault.
    pub argument: Option<usize>,
}

impl FunctionError {
    pub(crate) fn unknown(name: &str) -> Self {
        Self { message: format!("the provider has no function named `{name}`"), argument: None }
    }
}

impl From<ProviderDiagnostic> for FunctionError {
    fn from(error: ProviderDiagnostic) -> Self {
        Self { message: format!("{}: {}", error.summary, error.detail), argument: None }
    }
}
