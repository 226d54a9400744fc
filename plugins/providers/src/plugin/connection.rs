//! One provider process: makes calls to it, and turns broken ones into diagnostics.

use std::env;
use std::path::Path;
use std::process::Command;

use bytes::Bytes;
use prost::Message;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_transport::{LaunchOptions, Plugin};
use tonic::{Code, Status, Streaming};
use tracing::Instrument;

use super::method::{Method, Protocol};
use super::observer::observe;
use super::schema::EncodedSchema;
use super::{COOKIE, logs};
use crate::ProviderDiagnostic;

pub(super) struct Connection {
    pub address: ProviderAddr,
    pub plugin: Plugin,
    pub protocol: Protocol,
}

impl Connection {
    pub async fn open(address: &ProviderAddr, executable: &Path, work_dir: &Path) -> Result<Self, Diagnostic> {
        let mut command = Command::new(executable);
        stackwire_common::environment::inherit_without_own(command.current_dir(work_dir));
        let log = logs::configure(&mut command, address.type_name());
        let mutual_tls = env::var_os("TF_DISABLE_PLUGIN_TLS").is_none_or(|value| value.is_empty());
        let options = LaunchOptions { cookie: COOKIE, protocol_versions: &[5, 6], mutual_tls, log };
        let span = tracing::debug_span!("provider_start", provider = %address);
        let plugin = Plugin::launch(command, options).instrument(span).await.map_err(|error| {
            let detail = format!("The provider {address} at `{}` did not start: {error}", executable.display());
            Diagnostic::error("Cannot start provider", detail)
        })?;
        Ok(Self::new(address, plugin))
    }

    pub async fn attach(address: &ProviderAddr, handshake: &str) -> Result<Self, Diagnostic> {
        let plugin = Plugin::attach(handshake).await.map_err(|error| {
            let detail = format!("TF_REATTACH_PROVIDERS names a process for {address}, but {error}.");
            Diagnostic::error("Cannot attach to provider", detail)
        })?;
        Ok(Self::new(address, plugin))
    }

    fn new(address: &ProviderAddr, plugin: Plugin) -> Self {
        let protocol = if plugin.protocol_version() == 5 { Protocol::V5 } else { Protocol::V6 };
        Self { address: address.clone(), plugin, protocol }
    }

    /// Makes a call about the type or function `subject`, which only labels the trace.
    pub async fn call<R: Message + Default>(
        &self,
        method: Method,
        subject: &str,
        request: impl Message,
    ) -> Result<R, ProviderDiagnostic> {
        match self.call_encoded(method, subject, request.encode_to_vec().into()).await {
            Ok(reply) => self.decode(method, reply),
            Err(status) => Err(self.explain(method, &status).await),
        }
    }

    pub async fn call_streaming(
        &self,
        method: Method,
        subject: &str,
        request: impl Message,
    ) -> Result<Streaming<Bytes>, ProviderDiagnostic> {
        let _observed = observe(&self.address, method.name);
        let call = self.plugin.call_streaming(method.path(self.protocol), request.encode_to_vec().into());
        match call.instrument(self.span(method, subject)).await {
            Ok(stream) => Ok(stream),
            Err(status) => Err(self.explain(method, &status).await),
        }
    }

    pub async fn fetch_schema(&self) -> Result<EncodedSchema, ProviderDiagnostic> {
        let schemas = self.fetch_type_schemas().await?;
        let identities = match self.call_encoded(Method::GET_IDENTITY_SCHEMAS, "", Bytes::new()).await {
            Ok(reply) => reply,
            // The provider is older than resource identities.
            Err(status) if status.code() == Code::Unimplemented => Bytes::new(),
            Err(status) => return Err(self.explain(Method::GET_IDENTITY_SCHEMAS, &status).await),
        };
        Ok(EncodedSchema { protocol: self.protocol, schemas, identities })
    }

    pub async fn fetch_type_schemas(&self) -> Result<Bytes, ProviderDiagnostic> {
        match self.call_encoded(Method::GET_SCHEMA, "", Bytes::new()).await {
            Ok(reply) => Ok(reply),
            Err(status) => Err(self.explain(Method::GET_SCHEMA, &status).await),
        }
    }

    pub fn decode<R: Message + Default>(&self, method: Method, reply: Bytes) -> Result<R, ProviderDiagnostic> {
        R::decode(reply)
            .map_err(|error| self.invalid_reply(format!("its answer to {} is garbled: {error}", method.name)))
    }

    pub fn invalid_reply(&self, problem: String) -> ProviderDiagnostic {
        let detail = format!("The provider {} has a bug: {problem}.", self.address);
        ProviderDiagnostic::error("Provider returned an invalid reply", detail)
    }

    /// Says why a call failed, with the provider's last output if it crashed.
    pub async fn explain(&self, method: Method, status: &Status) -> ProviderDiagnostic {
        let address = &self.address;
        let name = method.name;
        if status.code() == Code::Unimplemented {
            let detail = format!("The provider {address} does not support {name}. A newer version of it may.");
            return ProviderDiagnostic::error("Unsupported provider operation", detail);
        }
        // A status that the provider sent has no source; one made of a transport error has.
        let broke = std::error::Error::source(status).is_some()
            || matches!(status.code(), Code::Unavailable | Code::Cancelled | Code::Internal);
        match if broke { self.plugin.describe_exit().await } else { None } {
            Some(ending) => {
                let detail = format!("The provider {address} ended without answering {name} {ending}");
                ProviderDiagnostic::error("Provider crashed", detail)
            }
            None => {
                let detail = format!("The call {name} to the provider {address} failed: {}", status.message());
                ProviderDiagnostic::error("Provider call failed", detail)
            }
        }
    }

    async fn call_encoded(&self, method: Method, subject: &str, request: Bytes) -> Result<Bytes, Status> {
        let _observed = observe(&self.address, method.name);
        // Boxed, since callers hold many futures that would each reserve room for this large one.
        Box::pin(self.plugin.call(method.path(self.protocol), request)).instrument(self.span(method, subject)).await
    }

    fn span(&self, method: Method, subject: &str) -> tracing::Span {
        tracing::debug_span!("provider_call", provider = %self.address, method = method.name, subject)
    }
}
