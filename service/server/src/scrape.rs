//! The routes that Prometheus and health probes read.

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use stackwire_proto::v1::Permission;
use stackwire_runs::{Place, Service};

use super::{Tokens, http_status};
use crate::metrics::METRICS;

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn routes(service: Service, tokens: Arc<Tokens>) -> Router {
    let probed = service.clone();
    let ready = move || async move {
        if probed.is_ready().await {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let scrape = move |headers: HeaderMap| async move {
        let admitted = async {
            let caller = tokens.authenticate(&headers, "metrics").await?.caller;
            tokens.require(&caller, "metrics", Permission::Read, Place::Server).await
        };
        match admitted.await {
            Ok(()) => ([(CONTENT_TYPE, TEXT_FORMAT)], METRICS.encode(&service.load_now().await)).into_response(),
            Err(refusal) => {
                (http_status(&refusal), [(WWW_AUTHENTICATE, "Bearer")], refusal.message().to_owned()).into_response()
            }
        }
    };
    Router::new().route("/metrics", get(scrape)).route("/healthz", get(async || "alive\n")).route("/readyz", get(ready))
}
