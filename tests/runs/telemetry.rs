//! Spans on their way to an OpenTelemetry collector.

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode as Outcome;
use parking_lot::Mutex;
use prost::Message;
use stackwire_server::Listener;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{ONE_OBJECT, reveals};
use crate::support::{Output, Server, Stack, wait_until};

#[derive(Clone)]
pub struct Collector {
    pub url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

impl Collector {
    pub async fn start(answer: StatusCode) -> Self {
        let listener = Listener::bind("127.0.0.1:0", None).await.unwrap();
        let collector = Self { url: listener.url(), requests: Arc::default() };
        let requests = collector.requests.clone();
        let take = move |headers: HeaderMap, body: Bytes| {
            requests.lock().push((headers, body));
            async move { answer }
        };
        tokio::spawn(listener.serve(Router::new().route("/v1/traces", post(take)), std::future::pending()));
        collector
    }

    fn run(&self, stack: &Stack, args: &[&str], variables: &[(&str, &str)]) -> Output {
        Output::of(stack.command(args).env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).envs(variables.iter().copied()))
    }

    pub fn has_seen(&self, text: &str) -> bool {
        self.requests.lock().iter().any(|(_, body)| reveals(body, text))
    }

    fn spans(&self) -> Vec<Span> {
        let requests = self.requests.lock();
        let requests = requests.iter().map(|(_, body)| ExportTraceServiceRequest::decode(&body[..]).unwrap());
        requests.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }
}

/// The names from the root of a trace down to a span.
fn path(span: &Span, spans: &[Span]) -> String {
    let parent = spans.iter().find(|parent| parent.span_id == span.parent_span_id);
    parent.map_or(span.name.clone(), |parent| format!("{} {}", path(parent, spans), span.name))
}

#[test]
async fn a_run_is_one_trace_down_to_its_provider_calls() {
    let (stack, collector) = (Stack::new(ONE_OBJECT), Collector::start(StatusCode::OK).await);
    let variables = [("OTEL_SERVICE_NAME", "deployer"), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=platform")];
    let args = ["apply", "--auto-approve", "--var", "value=not-for-the-collector"];
    collector.run(&stack, &args, &variables).succeeds().never_says("warning");

    let spans = collector.spans();
    let paths: Vec<String> = spans.iter().map(|span| path(span, &spans)).collect();
    for expected in ["run round plan component provider_call", "run round apply component provider_call"] {
        assert!(paths.iter().any(|path| path == expected), "{paths:#?}");
    }
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id), "{paths:#?}");
    assert!(["deployer", "component.main", "SUCCEEDED"].into_iter().all(|text| collector.has_seen(text)));
    assert!(!collector.has_seen("not-for-the-collector"));
    assert_eq!(collector.requests.lock()[0].0["x-team"], "platform");
}

#[test]
async fn a_server_sends_spans_while_it_serves_within_the_callers_trace() {
    let (stack, collector) = (Stack::new(ONE_OBJECT), Collector::start(StatusCode::OK).await);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error));
    let mut command = stack.serve_command(&[]);
    command.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/v1/traces", collector.url));
    let server = Server::start(&stack, command.env("OTEL_BSP_SCHEDULE_DELAY", "20"));
    let traceparent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    Output::of(server.command(&["apply", "--auto-approve"]).env("TRACEPARENT", traceparent)).fails();

    let is_failed_run =
        |span: &Span| span.name == "run" && span.status.as_ref().is_some_and(|status| status.code() == Outcome::Error);
    wait_until("the span of the run", || collector.spans().iter().any(is_failed_run));
    let run = collector.spans().into_iter().find(is_failed_run).unwrap();
    assert_eq!((run.trace_id, run.parent_span_id), (vec![0xab; 16], vec![0xcd; 8]));
}

#[test]
async fn export_can_be_turned_off_and_never_fails_a_command() {
    let (stack, collector) = (Stack::new(ONE_OBJECT), Collector::start(StatusCode::BAD_REQUEST).await);
    for off in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none"), ("OTEL_TRACES_SAMPLER", "always_off")]
    {
        collector.run(&stack, &["plan"], &[off]).succeeds().never_says("warning");
    }
    collector.run(&stack, &["plan"], &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).succeeds().says("`http/protobuf`");
    assert!(collector.requests.lock().is_empty());

    collector.run(&stack, &["plan"], &[]).succeeds().says("warning: cannot export traces");
    assert!(collector.has_seen("stackwire"));
}
