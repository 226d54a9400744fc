//! Keeps other sites away from the page, and tells the browser to run nothing but the page's own files.
//!
//! Invariant: a request is answered only under a name that is known to be this server's, so a site that points its
//! own name at this address gets nothing.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderValue, StatusCode, Uri};
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use stackwire_server::{ServeError, Tls};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The names that the page is served under. Those of loopback always count.
#[derive(Default)]
pub struct Hosts {
    certificate: Option<CertificateDer<'static>>,
    /// Those of proxies in front of the server.
    allowed: Vec<String>,
}

impl Hosts {
    /// The names in the server's certificate, and `allowed`.
    pub fn new(tls: Option<&Tls>, allowed: Vec<String>) -> Result<Self, ServeError> {
        let read = |tls: &Tls| {
            CertificateDer::from_pem_file(&tls.certificate)
                .map_err(|error| ServeError::Tls { path: tls.certificate.clone(), problem: error.to_string() })
        };
        Ok(Self { certificate: tls.map(read).transpose()?, allowed })
    }

    fn includes(&self, host: &Authority) -> bool {
        let name = host.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || self.allows(host)
            || self.is_certified(name)
    }

    fn allows(&self, host: &Authority) -> bool {
        let is_named = |name: &String| name.eq_ignore_ascii_case(host.host()) || host == name;
        self.allowed.iter().any(is_named)
    }

    fn is_certified(&self, name: &str) -> bool {
        let certificate = self.certificate.as_ref().and_then(|der| ParsedCertificate::try_from(der).ok());
        let pair = certificate.zip(ServerName::try_from(name).ok());
        pair.is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok())
    }

    fn admit(&self, request: &Request) -> Result<(), &'static str> {
        let from_header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let host = request.uri().authority().cloned().or_else(from_header).filter(|host| self.includes(host));
        let host = host.ok_or("the page is not served under this name; `stackwire serve --allow-host` adds one")?;
        let Some(origin) = request.headers().get(ORIGIN) else { return Ok(()) };
        let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
        match origin.as_ref().and_then(Uri::authority) {
            Some(origin) if *origin == host || self.allows(origin) => Ok(()),
            _ => Err("the request comes from another site"),
        }
    }
}

pub(super) async fn check(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let mut response = match hosts.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => (StatusCode::FORBIDDEN, problem).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;

    fn admits(hosts: &Hosts, host: &str, origin: Option<&str>) -> bool {
        let request = origin.iter().fold(Request::get("/").header(HOST, host), |r, origin| r.header(ORIGIN, *origin));
        hosts.admit(&request.body(Body::empty()).unwrap()).is_ok()
    }

    #[test]
    fn only_loopback_names_are_served_by_default() {
        let hosts = Hosts::default();
        for host in ["localhost:7420", "LOCALHOST", "127.0.0.1:80", "[::1]:7420"] {
            assert!(admits(&hosts, host, None), "{host}");
        }
        for host in ["example.test:7420", "localhost.example.test", "127.0.0.1.example.test", "192.0.2.1", ""] {
            assert!(!admits(&hosts, host, None), "{host}");
        }
    }

    #[test]
    fn an_origin_is_the_page_itself() {
        let hosts = Hosts::default();
        assert!(admits(&hosts, "localhost:7420", Some("http://localhost:7420")));
        for origin in ["http://localhost:8080", "https://example.test", "null", "localhost:7420"] {
            assert!(!admits(&hosts, "localhost:7420", Some(origin)), "{origin}");
        }
    }

    #[test]
    fn a_proxy_may_keep_or_rewrite_the_host() {
        let hosts = Hosts::new(None, vec!["stacks.example.test".to_owned()]).unwrap();
        assert!(admits(&hosts, "stacks.example.test", Some("https://stacks.example.test")));
        assert!(admits(&hosts, "127.0.0.1:7420", Some("https://stacks.example.test")));
        assert!(!admits(&hosts, "other.example.test", None));
    }
}
