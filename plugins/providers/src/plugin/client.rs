//! The [`Provider`] calls of a plugin process, for both protocols.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::value::Value;

use super::connection::Connection;
use super::convert::{self, Converted, decode_state, deferrable, diagnostics, encode_identity, encode_state};
use super::method::{Method, Protocol};
use super::proto;
use crate::schema::{Kind, ProviderSchema, Schema};
use crate::{
    ActionEvent, ApplyOutcome, ApplyReply, ApplyRequest, Deferrable, DeferralReason, FunctionError, ImportTarget,
    Lease, MoveRequest, Object, Opened, PlanRequest, Planned, Provider, ProviderDiagnostic, Reply, Stored,
};

/// The release of Terraform whose behaviour providers can count on.
const TERRAFORM_VERSION: &str = "1.15.5";

pub(super) struct PluginProvider {
    connection: Connection,
    schema: Arc<ProviderSchema>,
    /// Other users have the same process.
    is_shared: bool,
}

/// Whether it equals the first that this program has given the provider.
fn is_first_configuration(provider: &ProviderAddr, config: &Value) -> bool {
    static FIRST: Mutex<BTreeMap<ProviderAddr, Value>> = Mutex::new(BTreeMap::new());
    // One with unknown values is followed by its known form, and changes nothing.
    !config.is_wholly_known() || FIRST.lock().entry(provider.clone()).or_insert_with(|| config.clone()) == config
}

/// Runs the steps of a call, any of which can fail with a diagnostic, and makes that diagnostic the reply.
async fn reply<T>(call: impl Future<Output = Converted<Reply<T>>>) -> Reply<T> {
    call.await.unwrap_or_else(Reply::from)
}

impl PluginProvider {
    pub fn new(connection: Connection, schema: Arc<ProviderSchema>) -> Self {
        Self { connection, schema, is_shared: false }
    }

    pub fn shared(connection: Connection, schema: Arc<ProviderSchema>) -> Self {
        Self { connection, schema, is_shared: true }
    }

    fn is_protocol_6(&self) -> bool {
        self.connection.protocol == Protocol::V6
    }

    fn capabilities(&self) -> Option<proto::ClientCapabilities> {
        Some(proto::ClientCapabilities {
            deferral_allowed: true,
            write_only_attributes_allowed: true,
            store_planned_private: self.is_protocol_6(),
            computed_blocks_allowed: self.is_protocol_6(),
        })
    }

    fn schema_of(&self, kind: Kind, type_name: &str) -> Converted<&Schema> {
        Ok(self.schema.get(kind, type_name)?)
    }

    /// A provider that has a schema for `provider_meta` expects a value, if only a null.
    fn meta(&self, meta: Option<&Value>) -> Converted<Option<proto::DynamicValue>> {
        let Some(block) = &self.schema.meta else { return Ok(None) };
        convert::encode(meta.unwrap_or(&block.null_value()), block.implied_type()).map(Some)
    }

    fn config_request(&self, kind: Kind, type_name: &str, config: &Value) -> Converted<proto::ConfigRequest> {
        let config = encode_state(config, self.schema_of(kind, type_name)?)?;
        Ok(proto::ConfigRequest { type_name: type_name.to_owned(), config, capabilities: self.capabilities() })
    }

    /// Makes a call that answers with diagnostics alone.
    async fn check(
        &self,
        method: Method,
        subject: &str,
        request: Converted<impl prost::Message>,
    ) -> Vec<ProviderDiagnostic> {
        let call = async { self.connection.call::<proto::DiagnosticsResponse>(method, subject, request?).await };
        call.await.map_or_else(|error| vec![error], |reply| diagnostics(reply.diagnostics))
    }

    fn apply_request(&self, request: ApplyRequest) -> Converted<(&Schema, proto::ApplyRequest)> {
        if self.has_ended() {
            let detail =
                format!("The provider {} has exited, so this change was not started.", self.connection.address);
            return Err(ProviderDiagnostic::error("Provider is not running", detail));
        }
        let schema = self.schema_of(Kind::Managed, request.type_name)?;
        let message = proto::ApplyRequest {
            type_name: request.type_name.to_owned(),
            prior_state: encode_state(request.prior, schema)?,
            planned_state: encode_state(&request.planned.value, schema)?,
            config: encode_state(request.config, schema)?,
            planned_private: request.planned.private.clone(),
            provider_meta: self.meta(request.meta)?,
            planned_identity: encode_identity(request.planned.identity.as_ref(), schema)?,
        };
        Ok((schema, message))
    }

    async fn next_action_event(&self, events: &mut tonic::Streaming<Bytes>) -> Converted<ActionEvent> {
        loop {
            let event = match events.message().await {
                Ok(Some(event)) => self.connection.decode::<proto::ActionEvent>(Method::INVOKE_ACTION, event)?,
                Ok(None) => {
                    // A provider that is asked to stop ends the stream like this.
                    let detail = format!("The provider {} did not say how the action ended.", self.connection.address);
                    return Err(ProviderDiagnostic::error("Action was cut short", detail));
                }
                Err(status) => return Err(self.connection.explain(Method::INVOKE_ACTION, &status).await),
            };
            return Ok(match event.kind {
                Some(proto::action_event::Kind::Progress(progress)) => ActionEvent::Progress(progress.message),
                Some(proto::action_event::Kind::Completed(end)) => ActionEvent::Completed(diagnostics(end.diagnostics)),
                None => continue,
            });
        }
    }
}

fn upgrade_request(type_name: &str, stored: Stored, json: &[u8]) -> proto::UpgradeRequest {
    let raw = Some(convert::raw_state(json));
    proto::UpgradeRequest { type_name: type_name.to_owned(), version: stored.version.cast_signed(), raw }
}

#[async_trait]
impl Provider for PluginProvider {
    fn schema(&self) -> &Arc<ProviderSchema> {
        &self.schema
    }

    async fn validate_provider(&self, config: &Value) -> Vec<ProviderDiagnostic> {
        let call = async {
            let request = proto::ValidateProviderRequest { config: encode_state(config, &self.schema.config)? };
            self.connection.call::<proto::ValidateProviderResponse>(Method::VALIDATE_PROVIDER, "", request).await
        };
        call.await.map_or_else(|error| vec![error], |reply| diagnostics(reply.diagnostics))
    }

    async fn validate(&self, kind: Kind, type_name: &str, config: &Value) -> Vec<ProviderDiagnostic> {
        let (method, capabilities) = match kind {
            Kind::Managed => (Method::VALIDATE_RESOURCE, self.capabilities()),
            Kind::Data => (Method::VALIDATE_DATA, None),
            Kind::Ephemeral => (Method::VALIDATE_EPHEMERAL, None),
            Kind::Action => (Method::VALIDATE_ACTION, None),
        };
        let request = self.config_request(kind, type_name, config);
        self.check(method, type_name, request.map(|request| proto::ConfigRequest { capabilities, ..request })).await
    }

    async fn configure(&self, config: &Value) -> Vec<ProviderDiagnostic> {
        if self.is_shared && !is_first_configuration(&self.connection.address, config) {
            let detail = "TF_REATTACH_PROVIDERS names one process, and a second configuration would send the changes \
                          of the first to the wrong place. Use `dev_overrides`, or run one configuration at a time.";
            return vec![ProviderDiagnostic::error("An attached provider has only one configuration", detail)];
        }
        let request = encode_state(config, &self.schema.config).map(|config| proto::ConfigureRequest {
            terraform_version: TERRAFORM_VERSION.to_owned(),
            config,
            capabilities: self.capabilities(),
        });
        self.check(Method::CONFIGURE, "", request).await
    }

    async fn stop(&self) -> Vec<ProviderDiagnostic> {
        match self.connection.call(Method::STOP, "", ()).await {
            Ok(proto::StopResponse { error }) if error.is_empty() => Vec::new(),
            Ok(proto::StopResponse { error }) => vec![ProviderDiagnostic::error("Provider did not stop", error)],
            Err(error) => vec![error],
        }
    }

    async fn close(&self) {
        self.connection.plugin.close().await;
    }

    fn has_ended(&self) -> bool {
        self.connection.plugin.has_ended()
    }

    async fn upgrade_state(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        reply(async {
            let schema = self.schema_of(Kind::Managed, type_name)?;
            let request =
                upgrade_request(type_name, stored, &stored.for_upgrade(schema.version, schema.block.implied_type())?);
            let it: proto::UpgradeStateResponse =
                self.connection.call(Method::UPGRADE_STATE, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || decode_state(it.state, schema)))
        })
        .await
    }

    async fn upgrade_identity(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        reply(async {
            let Some(schema) = &self.schema_of(Kind::Managed, type_name)?.identity else {
                return Ok(Reply::ok(Value::NULL));
            };
            let ty = schema.block.implied_type();
            if stored.version == schema.version {
                return Ok(stored.decode(schema.version, ty).into());
            }
            let request = upgrade_request(type_name, stored, &stored.for_upgrade(schema.version, ty)?);
            let it: proto::UpgradeIdentityResponse =
                self.connection.call(Method::UPGRADE_IDENTITY, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || convert::decode(it.identity.and_then(|it| it.data), ty)))
        })
        .await
    }

    async fn read(&self, type_name: &str, current: &Object, meta: Option<&Value>) -> Reply<Deferrable<Object>> {
        reply(async {
            let schema = self.schema_of(Kind::Managed, type_name)?;
            let request = proto::ReadRequest {
                type_name: type_name.to_owned(),
                state: encode_state(&current.value, schema)?,
                private: current.private.clone(),
                provider_meta: self.meta(meta)?,
                capabilities: self.capabilities(),
                identity: encode_identity(current.identity.as_ref(), schema)?,
            };
            let it: proto::ReadResponse = self.connection.call(Method::READ, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || {
                deferrable(convert::object(it.state, &it.private, it.identity, schema)?, it.deferred)
            }))
        })
        .await
    }

    async fn plan(
        &self,
        PlanRequest { type_name, prior, proposed, config, meta, planned_private }: PlanRequest<'_>,
    ) -> Reply<Deferrable<Planned>> {
        reply(async {
            let schema = self.schema_of(Kind::Managed, type_name)?;
            if proposed.is_null() && !self.schema.capabilities.plans_destroys {
                let object = Object { value: schema.block.null_value(), ..prior.clone() };
                return Ok(Reply::ok(Deferrable::now(Planned::new(object))));
            }
            let request = proto::PlanRequest {
                type_name: type_name.to_owned(),
                prior_state: encode_state(&prior.value, schema)?,
                proposed_state: encode_state(proposed, schema)?,
                config: encode_state(config, schema)?,
                prior_private: prior.private.clone(),
                provider_meta: self.meta(meta)?,
                capabilities: self.capabilities(),
                prior_identity: encode_identity(prior.identity.as_ref(), schema)?,
                planned_private: if self.is_protocol_6() {
                    Bytes::copy_from_slice(planned_private)
                } else {
                    Bytes::new()
                },
            };
            let it: proto::PlanResponse = self.connection.call(Method::PLAN, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || {
                let planned = Planned {
                    object: convert::object(it.state, &it.private, it.identity, schema)?,
                    requires_replace: it.requires_replace.into_iter().map(convert::path).collect(),
                    legacy_type_system: it.legacy_type_system,
                };
                deferrable(planned, it.deferred)
            }))
        })
        .await
    }

    async fn apply(&self, request: ApplyRequest<'_>) -> ApplyReply {
        let (schema, message) = match self.apply_request(request) {
            Ok(prepared) => prepared,
            Err(error) => return ApplyReply { outcome: ApplyOutcome::NotSent, diagnostics: vec![error] },
        };
        let it: proto::ApplyResponse = match self.connection.call(Method::APPLY, request.type_name, message).await {
            Ok(reply) => reply,
            Err(error) => return ApplyReply { outcome: ApplyOutcome::Unknown, diagnostics: vec![error] },
        };
        let mut diagnostics = diagnostics(it.diagnostics);
        // An invalid identity must not cause the object to be lost from state.
        let identity = convert::decode_identity(it.identity, schema).map_err(|error| diagnostics.push(error));
        let outcome = match convert::object(it.state, &it.private, None, schema) {
            Ok(object) => ApplyOutcome::Returned {
                object: Object { identity: identity.unwrap_or_default(), ..object },
                legacy_type_system: it.legacy_type_system,
            },
            Err(error) => {
                diagnostics.push(error);
                ApplyOutcome::Unknown
            }
        };
        ApplyReply { outcome, diagnostics }
    }

    async fn import(&self, type_name: &str, target: ImportTarget<'_>) -> Reply<Deferrable<Vec<(String, Object)>>> {
        reply(async {
            let schema = self.schema_of(Kind::Managed, type_name)?;
            let (id, identity) = match target {
                ImportTarget::Id(id) => (id.to_owned(), None),
                ImportTarget::Identity(_) if schema.identity.is_none() => {
                    let detail = format!("Objects of the type `{type_name}` have no identity. Import them by `id`.");
                    return Err(ProviderDiagnostic::error("Cannot import by identity", detail));
                }
                ImportTarget::Identity(identity) => (String::new(), encode_identity(Some(identity), schema)?),
            };
            let request = proto::ImportRequest {
                type_name: type_name.to_owned(),
                id,
                capabilities: self.capabilities(),
                identity,
            };
            let it: proto::ImportResponse = self.connection.call(Method::IMPORT, type_name, request).await?;
            let objects = it.objects.into_iter().map(|found| {
                let schema = self.schema_of(Kind::Managed, &found.type_name)?;
                Ok((found.type_name, convert::object(found.state, &found.private, found.identity, schema)?))
            });
            Ok(Reply::new(diagnostics(it.diagnostics), || deferrable(objects.collect::<Converted<_>>()?, it.deferred)))
        })
        .await
    }

    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object> {
        reply(async {
            let type_name = request.target_type_name;
            let schema = self.schema_of(Kind::Managed, type_name)?;
            if !self.schema.capabilities.moves_state {
                let detail = format!(
                    "The provider {} does not support moving objects from other resource types.",
                    self.connection.address
                );
                return Err(ProviderDiagnostic::error("Unsupported move between types", detail));
            }
            let message = proto::MoveRequest {
                source_provider: request.source_provider.to_owned(),
                source_type_name: request.source_type_name.to_owned(),
                source_version: request.state.version.cast_signed(),
                source_state: Some(convert::raw_state(request.state.json)),
                target_type_name: type_name.to_owned(),
                source_private: request.private.clone(),
                source_identity: request.identity.map(|identity| convert::raw_state(identity.json)),
                source_identity_version: request.identity.map_or(0, |identity| identity.version.cast_signed()),
            };
            let it: proto::MoveResponse = self.connection.call(Method::MOVE, type_name, message).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || convert::object(it.state, &it.private, it.identity, schema)))
        })
        .await
    }

    async fn read_data(&self, type_name: &str, config: &Value, meta: Option<&Value>) -> Reply<Deferrable<Value>> {
        reply(async {
            let schema = self.schema_of(Kind::Data, type_name)?;
            let request = proto::ReadDataRequest {
                type_name: type_name.to_owned(),
                config: encode_state(config, schema)?,
                provider_meta: self.meta(meta)?,
                capabilities: self.capabilities(),
            };
            let it: proto::ReadDataResponse = self.connection.call(Method::READ_DATA, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || deferrable(decode_state(it.state, schema)?, it.deferred)))
        })
        .await
    }

    async fn open_ephemeral(&self, type_name: &str, config: &Value) -> Reply<Deferrable<Opened>> {
        reply(async {
            let schema = self.schema_of(Kind::Ephemeral, type_name)?;
            let request = self.config_request(Kind::Ephemeral, type_name, config)?;
            let it: proto::OpenResponse = self.connection.call(Method::OPEN, type_name, request).await?;
            let mut diagnostics = diagnostics(it.diagnostics);
            // An error here would hide the lease, which still has to be closed.
            let value = decode_state(it.result, schema).unwrap_or_else(|error| {
                diagnostics.push(ProviderDiagnostic::warning(error.summary, error.detail));
                schema.block.null_value()
            });
            let opened = Opened { value, lease: convert::lease(it.private, it.renew_at) };
            Ok(Reply::new(diagnostics, || deferrable(opened, it.deferred)))
        })
        .await
    }

    async fn renew_ephemeral(&self, type_name: &str, private: &Bytes) -> Reply<Lease> {
        reply(async {
            let request = proto::LeaseRequest { type_name: type_name.to_owned(), private: private.clone() };
            let it: proto::RenewResponse = self.connection.call(Method::RENEW, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || Ok(convert::lease(it.private, it.renew_at))))
        })
        .await
    }

    async fn close_ephemeral(&self, type_name: &str, private: &Bytes) -> Vec<ProviderDiagnostic> {
        let request = proto::LeaseRequest { type_name: type_name.to_owned(), private: private.clone() };
        self.check(Method::CLOSE, type_name, Ok(request)).await
    }

    async fn plan_action(&self, type_name: &str, config: &Value) -> Reply<Option<DeferralReason>> {
        reply(async {
            let request = self.config_request(Kind::Action, type_name, config)?;
            let it: proto::PlanActionResponse = self.connection.call(Method::PLAN_ACTION, type_name, request).await?;
            Ok(Reply::new(diagnostics(it.diagnostics), || Ok(convert::deferral(it.deferred))))
        })
        .await
    }

    fn invoke_action<'a>(&'a self, type_name: &'a str, config: &'a Value) -> BoxStream<'a, ActionEvent> {
        Box::pin(async_stream::stream! {
            let start = async {
                let request = self.config_request(Kind::Action, type_name, config)?;
                self.connection.call_streaming(Method::INVOKE_ACTION, type_name, request).await
            };
            let last = match start.await {
                Ok(mut events) => loop {
                    match self.next_action_event(&mut events).await {
                        Ok(progress @ ActionEvent::Progress(_)) => yield progress,
                        last => break last,
                    }
                },
                Err(error) => Err(error),
            };
            yield last.unwrap_or_else(|error| ActionEvent::Completed(vec![error]));
        })
    }

    async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
        let signature = self.schema.functions.get(name).ok_or_else(|| FunctionError::unknown(name))?;
        let parameters = (0..).map_while(|position| signature.parameter(position));
        let arguments =
            arguments.iter().zip(parameters).map(|(value, parameter)| convert::encode(value, &parameter.ty));
        let request =
            proto::CallFunctionRequest { name: name.to_owned(), arguments: arguments.collect::<Converted<_>>()? };
        let it: proto::CallFunctionResponse = self.connection.call(Method::CALL_FUNCTION, name, request).await?;
        match it.error {
            Some(error) => {
                let argument = error.argument.and_then(|position| position.try_into().ok());
                Err(FunctionError { message: error.text, argument })
            }
            None => Ok(convert::decode(it.result, &signature.result)?),
        }
    }
}
