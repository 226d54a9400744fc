//! What the engine can ask of a provider, whether it is a plugin or runs in this process.
//!
//! Invariant: values cross this boundary without marks, in both directions.
//! Invariant: a call never fails by other means than its diagnostics; a crash or a broken connection is one too.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;

use crate::Stored;
use crate::calls::{
    ActionEvent, ApplyReply, ApplyRequest, Deferrable, DeferralReason, FunctionError, ImportTarget, Lease, MoveRequest,
    Object, Opened, PlanRequest, Planned, ProviderDiagnostic, Reply,
};
use crate::schema::{Kind, ProviderSchema};

/// Makes instances of one provider at one version. Nothing is run until it is needed.
#[async_trait]
pub trait ProviderFactory: Send + Sync {
    /// `None` for the built-in provider.
    fn version(&self) -> Option<&str>;

    /// Found once and then remembered.
    async fn schema(&self) -> Result<Arc<ProviderSchema>, Diagnostic>;

    /// A new instance that is not configured yet. The caller closes it.
    async fn start(&self) -> Result<Arc<dyn Provider>, Diagnostic>;

    /// Stops whatever [`schema`](Self::schema) left running for a later [`start`](Self::start). Call it at the end of
    /// a phase; the factory stays usable.
    async fn release(&self) {}
}

/// One running instance of a provider. It is configured at most once.
///
/// Validation and function calls work without configuration. Every call tells the provider that it may defer and may
/// use write-only attributes. A `meta` argument is the module's `provider_meta` value, if it has one.
///
/// The methods that have a body describe a provider without that feature.
#[async_trait]
pub trait Provider: Send + Sync {
    fn schema(&self) -> &Arc<ProviderSchema>;

    async fn validate_provider(&self, config: &Value) -> Vec<ProviderDiagnostic>;

    /// Validates the configuration of a resource, data source, ephemeral resource or action.
    async fn validate(&self, kind: Kind, type_name: &str, config: &Value) -> Vec<ProviderDiagnostic>;

    async fn configure(&self, config: &Value) -> Vec<ProviderDiagnostic>;

    /// Asks every call in flight to end soon. They still answer, and their answers count.
    async fn stop(&self) -> Vec<ProviderDiagnostic> {
        Vec::new()
    }

    /// Ends the instance, by force if need be, and returns when it is gone. Dropping an instance kills it.
    async fn close(&self) {}

    /// Whether the instance has crashed or been closed, so that every further call would fail.
    fn has_ended(&self) -> bool {
        false
    }

    /// Brings a stored object to the current schema. A stored version that is newer than the schema's is an error;
    /// at an equal version, attributes that the schema lacks are dropped.
    async fn upgrade_state(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value>;

    /// The result is null if the type no longer has an identity.
    async fn upgrade_identity(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value>;

    /// The object as it is now, with a null value if it is gone.
    async fn read(&self, type_name: &str, current: &Object, meta: Option<&Value>) -> Reply<Deferrable<Object>>;

    /// A destroy is answered here, without asking, for a provider that does not plan destroys.
    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Deferrable<Planned>>;

    /// Await this to its end: dropping the call can lose the object.
    async fn apply(&self, request: ApplyRequest<'_>) -> ApplyReply;

    /// The objects found, each with its type's name. They have yet to be read.
    async fn import(&self, type_name: &str, target: ImportTarget<'_>) -> Reply<Deferrable<Vec<(String, Object)>>>;

    /// Turns a stored object of another type into one of this provider's.
    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object>;

    async fn read_data(&self, type_name: &str, config: &Value, meta: Option<&Value>) -> Reply<Deferrable<Value>>;

    async fn open_ephemeral(&self, type_name: &str, _config: &Value) -> Reply<Deferrable<Opened>> {
        ProviderDiagnostic::unsupported(Kind::Ephemeral, type_name).into()
    }

    async fn renew_ephemeral(&self, type_name: &str, _private: &Bytes) -> Reply<Lease> {
        ProviderDiagnostic::unsupported(Kind::Ephemeral, type_name).into()
    }

    async fn close_ephemeral(&self, type_name: &str, _private: &Bytes) -> Vec<ProviderDiagnostic> {
        vec![ProviderDiagnostic::unsupported(Kind::Ephemeral, type_name)]
    }

    /// Returns the reason if the action is deferred.
    async fn plan_action(&self, type_name: &str, _config: &Value) -> Reply<Option<DeferralReason>> {
        ProviderDiagnostic::unsupported(Kind::Action, type_name).into()
    }

    /// The stream's last event, and no other, is [`ActionEvent::Completed`].
    fn invoke_action<'a>(&'a self, type_name: &'a str, _config: &'a Value) -> BoxStream<'a, ActionEvent> {
        let refusal = ActionEvent::Completed(vec![ProviderDiagnostic::unsupported(Kind::Action, type_name)]);
        Box::pin(futures::stream::iter([refusal]))
    }

    /// The arguments already fit the function's signature.
    async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError>;
}
