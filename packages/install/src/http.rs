//! GET requests, with retries, and with redirects followed by hand so that each hop gets only its own host's token.

use std::io;
use std::path::Path;
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use stackwire_common::strip_bom_bytes;
use stackwire_tls::{causes, explain, root_cause};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::credentials::{self, Credentials};
use super::{Event, InstallError, Report};

const ATTEMPTS: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const LARGEST_DOCUMENT: u64 = 64 << 20;

/// Which token a request carries.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access<'a> {
    /// It goes to a service of this registry or mirror, which may be on another host and takes its token even so.
    Service(&'a str),
    /// It follows a link of such a service, and carries only a token of the host that it goes to.
    Link,
    Anonymous,
}

pub(super) struct Http {
    /// Made on first use, since that reads the system's certificates.
    client: OnceCell<Result<Client, String>>,
    credentials: Credentials,
}

pub(super) struct Document {
    /// After any redirects: what relative links in it start from.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

enum Failure {
    Permanent(InstallError),
    /// Worth another try, after the time that the server asks for if it does.
    Transient(String, Option<Duration>),
}

impl Http {
    pub fn new(credentials: Credentials) -> Self {
        Http { client: OnceCell::new(), credentials }
    }

    pub async fn get(&self, url: &Url, access: Access<'_>, report: Report<'_>) -> Result<Document, InstallError> {
        let attempt = || async {
            let mut response = self.send(url, access).await?;
            let mut body = Vec::new();
            receive(&mut response, &mut body, LARGEST_DOCUMENT, &|_| {}).await?;
            Ok(Document { url: response.url().clone(), headers: response.headers().clone(), body })
        };
        retry(url, report, attempt).await
    }

    /// Writes the answer to a file, which is incomplete if this fails.
    pub async fn download(
        &self,
        url: &Url,
        access: Access<'_>,
        to: &Path,
        report: Report<'_>,
    ) -> Result<(), InstallError> {
        let attempt = || async {
            let mut response = self.send(url, access).await?;
            let file = tokio::fs::File::create(to).await.map_err(InstallError::at(to)).map_err(Failure::Permanent)?;
            receive(&mut response, BufWriter::with_capacity(1 << 20, file), super::archive::MAX_PACKAGE_BYTES, report)
                .await
        };
        retry(url, report, attempt).await
    }

    async fn send(&self, first: &Url, access: Access<'_>) -> Result<Response, Failure> {
        let create = || async { spawn_blocking(new_client).await.unwrap_or_else(|error| Err(error.to_string())) };
        let client = self.client.get_or_init(create).await.as_ref().map_err(|problem| refuse(first, problem))?;
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = client.get(url.clone());
            if let Some(token) = self.token(&url, first, access).await.map_err(Failure::Permanent)? {
                request = request.bearer_auth(token);
            }
            let response = request.send().await.map_err(|cause| failed_to_send(&url, cause))?;
            if !response.status().is_redirection() {
                return accept(response, access);
            }
            let Some(target) = response.headers().get(LOCATION) else {
                return accept(response, access);
            };
            let target = target.to_str().ok().and_then(|target| url.join(target).ok());
            url = match target {
                Some(next) if next.scheme() == "https" || next.scheme() == url.scheme() => next,
                _ => return Err(refuse(&url, "it redirects to something that is not an https URL")),
            };
        }
        Err(refuse(first, "it redirects too many times"))
    }

    async fn token(&self, url: &Url, first: &Url, access: Access<'_>) -> Result<Option<String>, InstallError> {
        if access == Access::Anonymous || !is_secure_url(url) {
            return Ok(None);
        }
        let of_service = match access {
            Access::Service(host) if url.origin() == first.origin() => self.credentials.find(host).await?,
            _ => None,
        };
        Ok(self.credentials.known(&host_of(url)).await.or(of_service))
    }
}

impl Document {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, InstallError> {
        let body = strip_bom_bytes(&self.body);
        serde_json::from_slice(body).map_err(|problem| self.invalid(problem))
    }

    /// Where a link in this document leads.
    pub fn link(&self, target: &str) -> Result<Url, InstallError> {
        self.url.join(target).map_err(|problem| self.invalid(format!("one of its links is not a URL: {problem}")))
    }

    pub fn invalid(&self, problem: impl ToString) -> InstallError {
        InstallError::Answer { url: redacted_url(&self.url), problem: problem.to_string() }
    }
}

/// Proxies come from `HTTPS_PROXY` and related variables, and certificates from the system or `SSL_CERT_FILE`.
fn new_client() -> Result<Client, String> {
    let builder = Client::builder()
        .tls_backend_preconfigured(stackwire_tls::Settings::default().client_config().map_err(|it| it.to_string())?)
        .user_agent(concat!("stackwire/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(60));
    builder.build().map_err(describe)
}

async fn retry<T, F>(url: &Url, report: Report<'_>, attempt: impl Fn() -> F) -> Result<T, InstallError>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut failures = 0;
    loop {
        let (problem, asked) = match attempt().await {
            Ok(answer) => return Ok(answer),
            Err(Failure::Permanent(error)) => return Err(error),
            Err(Failure::Transient(problem, asked)) => (problem, asked),
        };
        failures += 1;
        if failures == ATTEMPTS {
            return Err(InstallError::Request {
                url: redacted_url(url),
                problem: format!("{problem} ({ATTEMPTS} attempts)"),
            });
        }
        let delay = asked.unwrap_or(FIRST_DELAY * (1 << (failures - 1))).min(LONGEST_DELAY);
        report(Event::Retrying { problem, delay });
        tokio::time::sleep(delay).await;
    }
}

fn accept(response: Response, access: Access<'_>) -> Result<Response, Failure> {
    let status = response.status();
    let url = response.url();
    let answered = format!("the server answered {status}");
    match status {
        _ if status.is_success() => Ok(response),
        StatusCode::NOT_FOUND => Err(Failure::Permanent(InstallError::NotFound { url: redacted_url(url) })),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let hint = if let Access::Service(host) = access { credentials::hint(host) } else { String::new() };
            let (url, status) = (redacted_url(url), status.as_u16());
            Err(Failure::Permanent(InstallError::Unauthorized { url, status, hint }))
        }
        _ if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() => {
            let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            Err(Failure::Transient(answered, seconds.map(Duration::from_secs)))
        }
        _ => Err(refuse(url, answered)),
    }
}

async fn receive(
    response: &mut Response,
    mut sink: impl AsyncWrite + Unpin,
    limit: u64,
    report: Report<'_>,
) -> Result<(), Failure> {
    let mut bytes = 0;
    let total = response.content_length();
    let url = response.url().clone();
    let cut_off = |cause| Failure::Transient(format!("the download was cut off: {}", describe(cause)), None);
    let unsaved = |cause| refuse(&url, format!("it cannot be saved: {cause}"));
    while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
        bytes += chunk.len() as u64;
        if bytes > limit {
            return Err(refuse(&url, format!("it is over the limit of {} MiB", limit >> 20)));
        }
        sink.write_all(&chunk).await.map_err(unsaved)?;
        report(Event::Received { bytes, total });
    }
    sink.flush().await.map_err(unsaved)
}

/// A DNS failure, a proxy's refusal or an untrusted certificate is not retried, since it would fail the same way again.
fn failed_to_send(url: &Url, cause: reqwest::Error) -> Failure {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, UnexpectedEof};

    let is_cut = causes(&cause).filter_map(|it| it.downcast_ref()).map(io::Error::kind).any(|kind| {
        matches!(kind, BrokenPipe | ConnectionAborted | ConnectionRefused | ConnectionReset | UnexpectedEof)
    });
    if cause.is_builder() || cause.is_connect() && !cause.is_timeout() && !is_cut {
        refuse(url, describe(cause))
    } else {
        Failure::Transient(describe(cause), None)
    }
}

fn refuse(url: &Url, problem: impl ToString) -> Failure {
    Failure::Permanent(InstallError::Request { url: redacted_url(url), problem: problem.to_string() })
}

fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    explain(&error, "SSL_CERT_FILE").unwrap_or_else(|| root_cause(&error))
}

/// The host as addresses and settings name it: with its port, unless that is the default.
pub(super) fn host_of(url: &Url) -> String {
    let name = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"))
}

/// Whether a request to this URL is protected from eavesdropping: it uses TLS or loopback.
pub(super) fn is_secure_url(url: &Url) -> bool {
    url.scheme() == "https"
        || url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// A URL without the parts that can hold a secret.
pub(super) fn redacted_url(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), host_of(url), url.path())
}

/// The URL of something under `base`. Each step is escaped.
pub(super) fn below<'a>(base: &Url, steps: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(steps);
    }
    url
}
