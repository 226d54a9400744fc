//! The provider `terraform.io/builtin/terraform`, which runs in this process and has no configuration.

mod data;
mod functions;
mod remote_state;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;

use crate::schema::{Capabilities, Kind, ProviderSchema, Schema};
use crate::{
    ApplyOutcome, ApplyReply, ApplyRequest, Deferrable, FunctionError, ImportTarget, MoveRequest, Object, PlanRequest,
    Planned, Provider, ProviderDiagnostic, ProviderFactory, Reply, Stored,
};

static SCHEMA: LazyLock<Arc<ProviderSchema>> = LazyLock::new(|| {
    let capabilities = Capabilities { plans_destroys: false, schema_call_optional: true, moves_state: true };
    let mut schema = ProviderSchema::new(Schema::default(), capabilities);
    schema.insert(Kind::Managed, data::NAME, data::SCHEMA.clone());
    schema.insert_lazy(Kind::Data, remote_state::NAME.to_owned(), || Ok(remote_state::schema()));
    schema.functions = functions::signatures().collect();
    Arc::new(schema)
});

#[derive(Clone, Debug, Default)]
pub struct BuiltinFactory {
    work_dir: PathBuf,
}

impl BuiltinFactory {
    /// Relative paths start at `work_dir`.
    pub fn new(work_dir: impl Into<PathBuf>) -> Self {
        Self { work_dir: work_dir.into() }
    }
}

#[async_trait]
impl ProviderFactory for BuiltinFactory {
    fn version(&self) -> Option<&str> {
        None
    }

    async fn schema(&self) -> Result<Arc<ProviderSchema>, Diagnostic> {
        Ok(SCHEMA.clone())
    }

    async fn start(&self) -> Result<Arc<dyn Provider>, Diagnostic> {
        Ok(Arc::new(Builtin { work_dir: self.work_dir.clone() }))
    }
}

struct Builtin {
    work_dir: PathBuf,
}

/// Answers a call about `terraform_data`, the only resource type.
fn about_data<T>(type_name: &str, answer: impl FnOnce() -> Result<T, ProviderDiagnostic>) -> Reply<T> {
    if type_name == data::NAME {
        answer().into()
    } else {
        ProviderDiagnostic::unsupported(Kind::Managed, type_name).into()
    }
}

#[async_trait]
impl Provider for Builtin {
    fn schema(&self) -> &Arc<ProviderSchema> {
        &SCHEMA
    }

    async fn validate_provider(&self, _config: &Value) -> Vec<ProviderDiagnostic> {
        Vec::new()
    }

    async fn validate(&self, kind: Kind, type_name: &str, config: &Value) -> Vec<ProviderDiagnostic> {
        match (kind, type_name) {
            (Kind::Managed, data::NAME) => data::validate(config),
            (Kind::Data, remote_state::NAME) => remote_state::validate(config).err().into_iter().collect(),
            _ => vec![ProviderDiagnostic::unsupported(kind, type_name)],
        }
    }

    async fn configure(&self, _config: &Value) -> Vec<ProviderDiagnostic> {
        Vec::new()
    }

    async fn upgrade_state(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        about_data(type_name, || data::upgrade(stored))
    }

    async fn upgrade_identity(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        about_data(type_name, || stored.decode(data::IDENTITY.version, data::IDENTITY.block.implied_type()))
    }

    async fn read(&self, type_name: &str, current: &Object, _meta: Option<&Value>) -> Reply<Deferrable<Object>> {
        about_data(type_name, || Ok(Deferrable::now(current.clone())))
    }

    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Deferrable<Planned>> {
        about_data(request.type_name, || Ok(Deferrable::now(data::plan(&request.prior.value, request.proposed))))
    }

    async fn apply(&self, request: ApplyRequest<'_>) -> ApplyReply {
        let Reply { result, diagnostics } = about_data(request.type_name, || Ok(data::apply(&request.planned.value)));
        let returned = |value| ApplyOutcome::Returned { object: Object::new(value), legacy_type_system: false };
        ApplyReply { outcome: result.map_or(ApplyOutcome::NotSent, returned), diagnostics }
    }

    async fn import(&self, type_name: &str, target: ImportTarget<'_>) -> Reply<Deferrable<Vec<(String, Object)>>> {
        about_data(type_name, || Ok(Deferrable::now(vec![(type_name.to_owned(), Object::new(data::import(target)))])))
    }

    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object> {
        about_data(request.target_type_name, || data::move_from_null_resource(request).map(Object::new))
    }

    async fn read_data(&self, type_name: &str, config: &Value, _meta: Option<&Value>) -> Reply<Deferrable<Value>> {
        if type_name != remote_state::NAME {
            return ProviderDiagnostic::unsupported(Kind::Data, type_name).into();
        }
        remote_state::read(config, &self.work_dir).await.map(Deferrable::now).into()
    }

    async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
        functions::call(name, arguments)
    }
}
