//! Carries calls to a service in this process, or over a connection.
//!
//! Invariant: a token leaves this machine only under TLS.

use std::net::IpAddr;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use rustls::RootCertStore;
use stackwire_proto::WHOLE_REPLIES;
use stackwire_proto::v1::runs_client::RunsClient;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::error::root_cause;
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
    let url = options.url.clone();
    let transport = endpoint(options)?
        .connect_lazy()
        .map_request(move |mut request: Request<Body>| {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
            request.headers_mut().insert(WHOLE_REPLIES, HeaderValue::from_static("true"));
            request
        })
        .map_err(move |error| Status::unavailable(format!("cannot reach {url}: {}", root_cause(&error))));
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
            .tls_config(trust(options.ca_certificate.as_deref()).domain_name(host))
            .map_err(|error| Error::invalid(format!("cannot set up TLS: {}", root_cause(&error)))),
        _ => Err(malformed()),
    }
}

fn trust(ca_certificate: Option<&[u8]>) -> ClientTlsConfig {
    if let Some(pem) = ca_certificate {
        return ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem));
    }
    let mut system = RootCertStore::empty();
    system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientTlsConfig::new().trust_anchors(system.roots)
}
