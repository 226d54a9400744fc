//! A block's configuration for one instance, with its marks taken off for the provider.

use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::{Marks, Path, Value};
use stackwire_providers::CompiledBody;
use stackwire_providers::object::{mark_sensitive, write_only_paths};
use stackwire_providers::schema::{Block, Kind};

use super::ResourceContext;
use crate::module::ModuleScope;
use crate::providers::Call;
use crate::run::{Failed, Outcome};
use crate::values::Names;

/// A smaller configuration is not worth comparing.
const SHARED_BYTES: usize = 1 << 10;

pub(crate) struct Configured {
    pub value: Value,
    pub sensitive: Vec<Path>,
}

impl Configured {
    /// Rejects an ephemeral value wherever it would be stored.
    pub async fn evaluate(scope: &ModuleScope, body: &Arc<CompiledBody>, kind: Kind) -> Outcome<Configured> {
        let (mut value, sensitive, ephemeral) = scope.evaluate(body).await?.unmark_with_paths();
        if !value.is_known() {
            value = Value::object_of(body.schema().implied_type(), |_, ty| Value::unknown(ty.clone()));
        }
        if kind != Kind::Ephemeral && !ephemeral.is_empty() {
            let allowed = write_only_paths(body.schema(), &value);
            let stored = ephemeral.iter().filter(|path| !allowed.iter().any(|allowed| path.starts_with(allowed)));
            scope.run().check(stored.map(|path| {
                let detail =
                    format!("`{path}` would be stored, so it cannot be ephemeral. Only a write-only argument can.");
                let error = Diagnostic::error("Invalid use of ephemeral value", detail).at(body.span_of(path));
                Diagnostic { path: Some(path.clone()), ..error }
            }))?;
        }
        Ok(Configured { value, sensitive })
    }

    /// With the planned value's copy of each large argument that is equal, so that the apply holds it once.
    pub fn sharing(mut self, planned: &Value) -> Self {
        if self.value.total_bytes() >= SHARED_BYTES {
            self.value = Value::object_of(self.value.ty(), |name, _| {
                let own = self.value.get(name).unwrap_or(&Value::DYNAMIC);
                planned
                    .get(name)
                    .filter(|planned| own.total_bytes() >= SHARED_BYTES && *planned == own)
                    .unwrap_or(own)
                    .clone()
            });
        }
        self
    }

    /// Puts the sensitive marks of this configuration, and of the schema, on a value that was made from it.
    pub fn mark(&self, schema: &Block, value: &Value) -> Value {
        mark_sensitive(schema, &value.mark_paths(&self.sensitive, Marks::SENSITIVE))
    }
}

impl ResourceContext<'_> {
    pub fn kind(&self) -> Kind {
        self.addr.instance.resource.mode.into()
    }

    pub async fn configure(&self, scope: &ModuleScope) -> Outcome<Configured> {
        Configured::evaluate(scope, &self.block.ok_or(Failed)?.body, self.kind()).await
    }

    /// The configuration at apply, when nothing may be unknown any more.
    pub async fn configure_known(&self, scope: &ModuleScope) -> Outcome<Configured> {
        let config = self.configure(scope).await?;
        let detail = "Its configuration depends on a value that is still not known, such as an input that was \
                      unknown when planning. Plan again once the value is known.";
        if config.value.is_wholly_known() { Ok(config) } else { Err(self.fail("Configuration still unknown", detail)) }
    }

    pub async fn validate(&self, call: &Call, config: &Configured) -> Outcome {
        self.check(call.validate(self.kind(), self.type_name(), &config.value).await)
    }
}
