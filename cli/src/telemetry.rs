//! Logs to stderr by `RUST_LOG`, and sends spans to an OpenTelemetry collector by the `OTEL_*` variables.
//!
//! Invariant: without these variables nothing is set up, and a collector that fails never fails a command.
//! Invariant: only spans are sent. They hold addresses and names, while log lines can hold what a provider printed.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::WithHttpConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tokio::runtime::Handle;
use tracing::Metadata;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

const NAME: &str = "stackwire";
const PROTOCOL: &str = "http/protobuf";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a command that has ended waits for its last spans to be taken.
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends what is left when it is dropped, which must be before the runtime stops.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(runtime: &Handle) -> Self {
        let provider = if is_enabled() { provider(runtime).inspect_err(|problem| warn(problem)).ok() } else { None };
        let logs = env::var_os("RUST_LOG").map(|_| {
            let lines = fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
            lines.with_span_events(FmtSpan::CLOSE).log_internal_errors(false).with_filter(EnvFilter::from_default_env())
        });
        let spans = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer(NAME));
            layer.with_location(false).with_threads(false).with_filter(filter_fn(is_sent))
        });
        if logs.is_some() || spans.is_some() {
            tracing_subscriber::registry().with(logs).with(spans).init();
        }
        Self(provider)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(|provider| provider.shutdown_with_timeout(LAST_EXPORT_TIMEOUT)) {
            warn(&error.to_string());
        }
    }
}

/// Only the first time, since a collector that is down fails every batch.
fn warn(problem: &str) {
    static WARNED: Once = Once::new();
    let problem: String = problem.chars().filter(|character| !character.is_control()).collect();
    WARNED.call_once(|| _ = writeln!(io::stderr(), "warning: cannot export traces: {problem}"));
}

fn is_sent(metadata: &Metadata<'_>) -> bool {
    metadata.is_span() && metadata.target().starts_with(NAME)
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The exporter's setting for traces, or else that for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_enabled() -> bool {
    let is_chosen = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")),
        None => setting("ENDPOINT").is_some(),
    };
    is_chosen && variable("OTEL_SDK_DISABLED").is_none_or(|disabled| !disabled.eq_ignore_ascii_case("true"))
}

fn provider(runtime: &Handle) -> Result<SdkTracerProvider, String> {
    if let Some(protocol) = setting("PROTOCOL").filter(|protocol| !protocol.eq_ignore_ascii_case(PROTOCOL)) {
        return Err(format!("the protocol must be `{PROTOCOL}`, not `{protocol}`"));
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(http_client()?);
    let exporter = exporter.build().map_err(|error| error.to_string())?;
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name"));
    if !is_named {
        resource = resource.with_service_name(NAME);
    }
    let exporter = OnRuntime { exporter, runtime: runtime.clone() };
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build())
}

fn http_client() -> Result<reqwest::Client, String> {
    let file = |name| setting(name).map(PathBuf::from);
    let identity = file("CLIENT_CERTIFICATE").zip(file("CLIENT_KEY"));
    let tls = stackwire_tls::Settings { trusted: file("CERTIFICATE"), identity, ..Default::default() };
    let timeout = setting("TIMEOUT").and_then(|it| it.parse().ok()).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let builder = reqwest::Client::builder().timeout(timeout);
    let builder = builder.tls_backend_preconfigured(tls.client_config().map_err(|error| error.to_string())?);
    builder.build().map_err(|error| error.to_string())
}

/// Batches are sent from a thread of their own, while the HTTP client needs the runtime.
#[derive(Debug)]
struct OnRuntime {
    exporter: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
}

impl SpanExporter for OnRuntime {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let sent = self.runtime.block_on(self.exporter.export(batch));
        sent.inspect_err(|error| warn(&error.to_string()))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
