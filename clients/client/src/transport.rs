//! Carries calls to a service in this process, or over a connection.
//!
//! Invariant: a token leaves this machine only under TLS.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
use stackwire_proto::WHOLE_REPLIES;
use stackwire_proto::v1::runs_client::RunsClient;
use stackwire_tls::{Check, Verifier, causes, certificates, explain, root_cause};
use tonic::body::Body;
use tonic::transport::{ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::{Error, RemoteOptions};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a silent connection is trusted before it is probed, and how long the probe may take.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;
pub(super) type Stub = RunsClient<Transport>;

pub(super) fn stub(transport: Transport) -> Stub {
    // One event can hold a value before and after, each as large as a value may be.
    RunsClient::new(transport).max_decoding_message_size(usize::MAX)
}

/// It connects when a call needs that.
pub fn transport(options: &RemoteOptions) -> Result<Transport, Error> {
    let mut token = HeaderValue::try_from(format!("Bearer {}", options.token.trim()))
        .map_err(|_| Error::invalid("the token holds a character that no token has"))?;
    token.set_sensitive(true);
    let (url, shown) = (options.url.clone(), without_credentials(&options.url));
    let transport = endpoint(options)?
        .connect_lazy()
        .map_request(move |mut request: Request<Body>| {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
            request.headers_mut().insert(WHOLE_REPLIES, HeaderValue::from_static("true"));
            request
        })
        .map_err(move |error| unreachable(&url, &error))
        .map_result(move |answer| refuse_plain_http(&shown, answer?));
    Ok(Transport::new(transport))
}

pub(super) fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default().trim_end_matches('/'))
}

fn endpoint(options: &RemoteOptions) -> Result<Endpoint, Error> {
    let url = &options.url;
    let malformed = || Error::invalid(format!("`{url}` is not a server's URL, such as `https://HOST:PORT`"));
    let endpoint = Endpoint::from_shared(url.clone())
        .map_err(|_| malformed())?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE);
    let host = endpoint.uri().host().ok_or_else(malformed)?.trim_matches(['[', ']']).to_owned();
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    match endpoint.uri().scheme_str() {
        Some("http") if is_loopback => Ok(endpoint),
        Some("http") => Err(Error::invalid(format!("`{url}` would send the token unprotected; use `https://`"))),
        Some("https") => endpoint
            .tls_config_with_verifier(ClientTlsConfig::new().domain_name(host), verifier(options)?)
            .map_err(|error| Error::invalid(format!("cannot set up TLS: {}", root_cause(&error)))),
        _ => Err(malformed()),
    }
}

fn verifier(options: &RemoteOptions) -> Result<Arc<Verifier>, Error> {
    let trusted = options.ca_certificate.as_deref().map(certificates).transpose();
    let trusted = trusted.map_err(|problem| Error::invalid(format!("cannot use `--ca-cert`: {problem}")))?;
    Ok(Verifier::new(Check::AuthorityAndName, trusted))
}

fn unreachable(url: &str, error: &tonic::transport::Error) -> Status {
    let mut problem = explain(error, "`--ca-cert`").unwrap_or_else(|| root_cause(error));
    if url.starts_with("http:") && !causes(error).any(|cause| cause.is::<io::Error>()) {
        problem += "; if the server has TLS, use `https://`";
    }
    Status::unavailable(format!("cannot reach {url}: {problem}"))
}

/// tonic would read a proxy's page of HTML as a message, and report only that it is garbled.
fn refuse_plain_http(url: &str, response: Response<Body>) -> Result<Response<Body>, Status> {
    let (status, headers) = (response.status(), response.headers());
    let is_grpc = headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    if is_grpc && status.is_success() || headers.contains_key("grpc-status") {
        return Ok(response);
    }
    let (code, hint) = match status.as_u16() {
        401 => (Code::Unauthenticated, ""),
        403 => (Code::PermissionDenied, ""),
        413 => (Code::OutOfRange, "; raise its limit on the size of a request"),
        408 | 429 | 500.. => (Code::Unavailable, ""),
        _ => (Code::Unimplemented, ""),
    };
    Err(Status::new(code, format!("a proxy or another program at {url} answered with HTTP {status}{hint}")))
}
