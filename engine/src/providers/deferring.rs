//! Answers for a provider configuration that is not known yet: everything is deferred, and nothing is asked of
//! the cloud.

use std::sync::Arc;

use async_trait::async_trait;
use stackwire_hcl::value::Value;
use stackwire_providers::object::planned_unread;
use stackwire_providers::schema::{Kind, ProviderSchema};
use stackwire_providers::{
    ApplyOutcome, ApplyReply, ApplyRequest, Deferrable, DeferralReason, FunctionError, ImportTarget, Lease,
    MoveRequest, Object, Opened, PlanRequest, Planned, Provider, ProviderDiagnostic, Reply, Stored,
};

use super::Process;

/// Wraps an unconfigured process, for what needs no configuration.
pub(super) struct DeferringProvider(pub Arc<Process>);

fn deferred<T>(value: T) -> Reply<Deferrable<T>> {
    Reply::ok(Deferrable { value, deferred: Some(DeferralReason::ProviderConfigUnknown) })
}

impl DeferringProvider {
    fn with_computed_unknown(&self, kind: Kind, type_name: &str, value: &Value) -> Value {
        match self.schema().get(kind, type_name) {
            Ok(schema) if !value.is_null() => planned_unread(&schema.block, value),
            _ => value.clone(),
        }
    }
}

#[async_trait]
impl Provider for DeferringProvider {
    fn schema(&self) -> &Arc<ProviderSchema> {
        self.0.provider.schema()
    }

    async fn validate_provider(&self, _config: &Value) -> Vec<ProviderDiagnostic> {
        Vec::new()
    }

    async fn validate(&self, kind: Kind, type_name: &str, config: &Value) -> Vec<ProviderDiagnostic> {
        self.0.provider.validate(kind, type_name, config).await
    }

    async fn configure(&self, _config: &Value) -> Vec<ProviderDiagnostic> {
        Vec::new()
    }

    async fn upgrade_state(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        self.0.provider.upgrade_state(type_name, stored).await
    }

    async fn upgrade_identity(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        self.0.provider.upgrade_identity(type_name, stored).await
    }

    async fn read(&self, _type_name: &str, current: &Object, _meta: Option<&Value>) -> Reply<Deferrable<Object>> {
        deferred(current.clone())
    }

    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Deferrable<Planned>> {
        let value = match request.prior.value.is_null() {
            true => self.with_computed_unknown(Kind::Managed, request.type_name, request.config),
            false => request.proposed.clone(),
        };
        deferred(Planned::new(Object { value, ..request.prior.clone() }))
    }

    async fn apply(&self, _request: ApplyRequest<'_>) -> ApplyReply {
        let detail = "It is still not known which provider configuration to use, so nothing was changed.";
        let error = ProviderDiagnostic::error("Provider configuration unknown", detail);
        ApplyReply { outcome: ApplyOutcome::NotSent, diagnostics: vec![error] }
    }

    async fn import(&self, _type_name: &str, _target: ImportTarget<'_>) -> Reply<Deferrable<Vec<(String, Object)>>> {
        deferred(Vec::new())
    }

    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object> {
        self.0.provider.move_state(request).await
    }

    async fn read_data(&self, type_name: &str, config: &Value, _meta: Option<&Value>) -> Reply<Deferrable<Value>> {
        deferred(self.with_computed_unknown(Kind::Data, type_name, config))
    }

    async fn open_ephemeral(&self, type_name: &str, config: &Value) -> Reply<Deferrable<Opened>> {
        deferred(Opened {
            value: self.with_computed_unknown(Kind::Ephemeral, type_name, config),
            lease: Lease::default(),
        })
    }

    async fn plan_action(&self, _type_name: &str, _config: &Value) -> Reply<Option<DeferralReason>> {
        Reply::ok(Some(DeferralReason::ProviderConfigUnknown))
    }

    async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
        self.0.provider.call_function(name, arguments).await
    }
}
