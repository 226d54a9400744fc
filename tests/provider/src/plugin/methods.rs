//! Answers each method of the provider protocol from a [`Lab`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::Stream;
use prost::Message;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_providers::plugin::proto::{self, action_event, call_function_response};
use stackwire_providers::schema::Kind;
use stackwire_providers::{
    ActionEvent, ApplyOutcome, ApplyRequest, ImportTarget, MoveRequest, Object, PlanRequest, Provider, Stored,
};
use stackwire_transport::SHUTDOWN_METHOD;
use tonic::Status;

use super::describe;
use super::wire::{self, decode, diagnostics, encode, only_diagnostics, parse, split};
use crate::Cloud;
use crate::lab::Lab;
use crate::schema::{SCHEMA, block};

pub(super) struct Methods {
    lab: Lab,
    cloud: Cloud,
    protocol: u32,
    described: AtomicBool,
}

fn crash() {
    eprintln!("panic: lab provider crashed");
    std::process::exit(2);
}

fn managed(type_name: &str) -> &'static Type {
    block(Kind::Managed, type_name).implied_type()
}

fn config_of(kind: Kind, request: Bytes) -> (String, Value) {
    let proto::ConfigRequest { type_name, config, .. } = parse(request);
    let config = decode(config, block(kind, &type_name).implied_type());
    (type_name, config)
}

impl Methods {
    pub fn new(cloud: Cloud, protocol: u32) -> Self {
        Self { lab: Lab::new(cloud.clone(), crash), cloud, protocol, described: AtomicBool::new(false) }
    }

    pub fn answer(self: Arc<Self>, path: String, request: Bytes) -> impl Stream<Item = Result<Bytes, Status>> {
        async_stream::stream! {
            if path == SHUTDOWN_METHOD {
                self.lab.close().await;
                std::process::exit(0);
            }
            let method = path.strip_prefix(&format!("/tfplugin{}.Provider/", self.protocol)).unwrap_or_default();
            if method != "InvokeAction" {
                yield self.answer_once(method, request).await.map(Bytes::from).ok_or(Status::unimplemented(&path));
                return;
            }
            let (type_name, config) = config_of(Kind::Action, request);
            for await event in self.lab.invoke_action(&type_name, &config) {
                let kind = match event {
                    ActionEvent::Progress(message) => action_event::Kind::Progress(action_event::Progress { message }),
                    ActionEvent::Completed(found) => action_event::Kind::Completed(only_diagnostics(found)),
                };
                yield Ok(proto::ActionEvent { kind: Some(kind) }.encode_to_vec().into());
            }
        }
    }

    async fn answer_once(&self, method: &str, request: Bytes) -> Option<Vec<u8>> {
        Some(match (self.protocol, method) {
            (5, "GetSchema") | (6, "GetProviderSchema") => {
                self.described.store(true, Ordering::SeqCst);
                describe::schemas(self.protocol).encode_to_vec()
            }
            (6, "GetResourceIdentitySchemas") => describe::identities().encode_to_vec(),
            (5, "PrepareProviderConfig") | (6, "ValidateProviderConfig") => Vec::new(),
            (5, "ValidateResourceTypeConfig") | (6, "ValidateResourceConfig") => {
                self.validate(Kind::Managed, request).await
            }
            (5, "ValidateDataSourceConfig") | (6, "ValidateDataResourceConfig") => {
                self.validate(Kind::Data, request).await
            }
            (_, "ValidateEphemeralResourceConfig") => self.validate(Kind::Ephemeral, request).await,
            (_, "ValidateActionConfig") => self.validate(Kind::Action, request).await,
            (5, "Configure") | (6, "ConfigureProvider") => self.configure(parse(request)).await.encode_to_vec(),
            (5, "Stop") | (6, "StopProvider") => only_diagnostics(self.lab.stop().await).encode_to_vec(),
            (_, "UpgradeResourceState") => self.upgrade(parse(request)).await.encode_to_vec(),
            (_, "ReadResource") => self.read(parse(request)).await.encode_to_vec(),
            (_, "PlanResourceChange") => self.plan(parse(request)).await.encode_to_vec(),
            (_, "ApplyResourceChange") => self.apply(parse(request)).await.encode_to_vec(),
            (_, "ImportResourceState") => self.import(parse(request)).await.encode_to_vec(),
            (_, "MoveResourceState") => self.move_state(parse(request)).await.encode_to_vec(),
            (_, "ReadDataSource") => self.read_data(parse(request)).await.encode_to_vec(),
            (_, "OpenEphemeralResource") => self.open(request).await.encode_to_vec(),
            (_, "RenewEphemeralResource") => self.renew(parse(request)).await.encode_to_vec(),
            (_, "CloseEphemeralResource") => {
                let proto::LeaseRequest { type_name, private } = parse(request);
                only_diagnostics(self.lab.close_ephemeral(&type_name, &private).await).encode_to_vec()
            }
            (_, "PlanAction") => self.plan_action(request).await.encode_to_vec(),
            (_, "CallFunction") => self.call_function(parse(request)).await.encode_to_vec(),
            _ => return None,
        })
    }

    async fn validate(&self, kind: Kind, request: Bytes) -> Vec<u8> {
        let (type_name, config) = config_of(kind, request);
        only_diagnostics(self.lab.validate(kind, &type_name, &config).await).encode_to_vec()
    }

    async fn configure(&self, request: proto::ConfigureRequest) -> proto::DiagnosticsResponse {
        if self.protocol == 5 && !self.described.load(Ordering::SeqCst) {
            self.cloud.report_misuse("a provider that must be asked for its schema was not");
        }
        only_diagnostics(self.lab.configure(&decode(request.config, SCHEMA.config.block.implied_type())).await)
    }

    async fn upgrade(&self, request: proto::UpgradeRequest) -> proto::UpgradeStateResponse {
        let stored = Stored { version: request.version.cast_unsigned(), json: &request.raw.unwrap_or_default().json };
        let reply = self.lab.upgrade_state(&request.type_name, stored).await;
        let state = reply.result.map(|value| encode(&value, managed(&request.type_name)));
        proto::UpgradeStateResponse { state, diagnostics: diagnostics(reply.diagnostics) }
    }

    async fn read(&self, it: proto::ReadRequest) -> proto::ReadResponse {
        let ty = managed(&it.type_name);
        let current =
            Object { value: decode(it.state, ty), private: it.private, identity: wire::identity(it.identity) };
        let (object, deferred, diagnostics) = split(self.lab.read(&it.type_name, &current, None).await);
        let (state, private, identity) = wire::object(object, ty);
        proto::ReadResponse { state, diagnostics, private, deferred, identity }
    }

    async fn plan(&self, it: proto::PlanRequest) -> proto::PlanResponse {
        let type_name = &it.type_name;
        let ty = managed(&it.type_name);
        let [value, proposed, config] = [it.prior_state, it.proposed_state, it.config].map(|value| decode(value, ty));
        let prior = &Object { value, private: it.prior_private, identity: wire::identity(it.prior_identity) };
        let request = PlanRequest {
            type_name,
            prior,
            proposed: &proposed,
            config: &config,
            meta: None,
            planned_private: &it.planned_private,
        };
        let (planned, deferred, diagnostics) = split(self.lab.plan(request).await);
        let requires_replace = planned.iter().flat_map(|it| &it.requires_replace).map(wire::path).collect();
        let legacy_type_system = planned.as_ref().is_some_and(|it| it.legacy_type_system);
        let (state, private, identity) = wire::object(planned.map(|it| it.object), ty);
        proto::PlanResponse { state, requires_replace, private, diagnostics, legacy_type_system, deferred, identity }
    }

    async fn apply(&self, it: proto::ApplyRequest) -> proto::ApplyResponse {
        let type_name = &it.type_name;
        let ty = managed(&it.type_name);
        let [prior, value, config] = [it.prior_state, it.planned_state, it.config].map(|value| decode(value, ty));
        let planned = &Object { value, private: it.planned_private, identity: wire::identity(it.planned_identity) };
        let reply =
            self.lab.apply(ApplyRequest { type_name, prior: &prior, planned, config: &config, meta: None }).await;
        let (object, legacy_type_system) = match reply.outcome {
            ApplyOutcome::Returned { object, legacy_type_system } => (Some(object), legacy_type_system),
            ApplyOutcome::NotSent | ApplyOutcome::Unknown => (None, false),
        };
        let (state, private, identity) = wire::object(object, ty);
        proto::ApplyResponse {
            state,
            private,
            diagnostics: diagnostics(reply.diagnostics),
            legacy_type_system,
            identity,
        }
    }

    async fn import(&self, it: proto::ImportRequest) -> proto::ImportResponse {
        let identity = wire::identity(it.identity);
        let target = identity.as_ref().map_or(ImportTarget::Id(&it.id), ImportTarget::Identity);
        let (found, deferred, diagnostics) = split(self.lab.import(&it.type_name, target).await);
        let objects = found.into_iter().flatten().map(|(type_name, object)| {
            let (state, private, identity) = wire::object(Some(object), managed(&type_name));
            proto::import_response::Object { type_name, state, private, identity }
        });
        proto::ImportResponse { objects: objects.collect(), diagnostics, deferred }
    }

    async fn move_state(&self, it: proto::MoveRequest) -> proto::MoveResponse {
        let request = MoveRequest {
            source_provider: &it.source_provider,
            source_type_name: &it.source_type_name,
            state: Stored {
                version: it.source_version.cast_unsigned(),
                json: &it.source_state.unwrap_or_default().json,
            },
            private: &it.source_private,
            identity: None,
            target_type_name: &it.target_type_name,
        };
        let reply = self.lab.move_state(request).await;
        let (state, private, identity) = wire::object(reply.result, managed(&it.target_type_name));
        proto::MoveResponse { state, diagnostics: diagnostics(reply.diagnostics), private, identity }
    }

    async fn read_data(&self, it: proto::ReadDataRequest) -> proto::ReadDataResponse {
        let ty = block(Kind::Data, &it.type_name).implied_type();
        let (value, deferred, diagnostics) =
            split(self.lab.read_data(&it.type_name, &decode(it.config, ty), None).await);
        proto::ReadDataResponse { state: value.map(|value| encode(&value, ty)), diagnostics, deferred }
    }

    async fn open(&self, request: Bytes) -> proto::OpenResponse {
        let (type_name, config) = config_of(Kind::Ephemeral, request);
        let (opened, deferred, diagnostics) = split(self.lab.open_ephemeral(&type_name, &config).await);
        let (result, lease) = opened.map(|it| (encode(&it.value, config.ty()), it.lease)).unzip();
        let lease = lease.unwrap_or_default();
        proto::OpenResponse {
            diagnostics,
            renew_at: lease.renew_at.map(Into::into),
            result,
            private: lease.private,
            deferred,
        }
    }

    async fn renew(&self, it: proto::LeaseRequest) -> proto::RenewResponse {
        let reply = self.lab.renew_ephemeral(&it.type_name, &it.private).await;
        let lease = reply.result.unwrap_or_default();
        let diagnostics = diagnostics(reply.diagnostics);
        proto::RenewResponse { diagnostics, renew_at: lease.renew_at.map(Into::into), private: lease.private }
    }

    async fn plan_action(&self, request: Bytes) -> proto::PlanActionResponse {
        let (type_name, config) = config_of(Kind::Action, request);
        let reply = self.lab.plan_action(&type_name, &config).await;
        let deferred = wire::deferral(reply.result.flatten());
        proto::PlanActionResponse { diagnostics: diagnostics(reply.diagnostics), deferred }
    }

    async fn call_function(&self, it: proto::CallFunctionRequest) -> proto::CallFunctionResponse {
        // Each function returns the type that it takes.
        let ty = &SCHEMA.functions[&it.name].result;
        let arguments: Vec<Value> = it.arguments.into_iter().map(|argument| decode(Some(argument), ty)).collect();
        match self.lab.call_function(&it.name, &arguments).await {
            Ok(value) => proto::CallFunctionResponse { result: Some(encode(&value, ty)), error: None },
            Err(error) => {
                let argument = error.argument.and_then(|position| position.try_into().ok());
                let error = Some(call_function_response::Error { text: error.message, argument });
                proto::CallFunctionResponse { result: None, error }
            }
        }
    }
}
