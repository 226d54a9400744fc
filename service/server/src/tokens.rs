//! Finds out who is asking, from a token of the server's files, of its store, or of a pipeline.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use stackwire_proto::refusal::status;
use stackwire_proto::v1::Permission;
use stackwire_runs::{Caller, Error, Place, Service};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use crate::issuers::Issuers;
use crate::status_of;
use crate::token_files::TokenFiles;

/// Between two looks at an open stream's token.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Tokens {
    pub files: TokenFiles,
    /// Absent without a store.
    verifier: Option<(Service, Issuers)>,
}

/// A caller, for as long as its token holds.
pub struct Session {
    pub caller: Arc<Caller>,
    tokens: Arc<Tokens>,
    token: String,
    call: String,
}

impl Tokens {
    pub(crate) fn new(files: TokenFiles, service: Service, issuers: Issuers) -> Self {
        Self { files, verifier: Some((service, issuers)) }
    }

    /// Only two, which end with this process.
    pub fn unsaved() -> Self {
        Self { files: TokenFiles::unsaved(), verifier: None }
    }

    /// By `Authorization: Bearer TOKEN`. `call` is what the audit log says was refused.
    pub async fn authenticate(self: &Arc<Self>, headers: &HeaderMap, call: &str) -> Result<Session, Status> {
        let token = bearer(headers).map_err(|problem| status(Code::Unauthenticated, problem))?;
        let caller = self.caller_of(token, call).await?;
        Ok(Session { caller, tokens: self.clone(), token: token.to_owned(), call: call.to_owned() })
    }

    async fn caller_of(&self, token: &str, call: &str) -> Result<Arc<Caller>, Status> {
        if let Some(caller) = self.files.caller_of(token) {
            return Ok(caller);
        }
        let Some((service, issuers)) = &self.verifier else {
            return Err(status(Code::Unauthenticated, "the server does not know this token"));
        };
        let service = service.acting_for(Arc::default(), call);
        let verified = async {
            if token.matches('.').count() != 2 {
                return service.authenticate(token).await;
            }
            let (claims, expires) = issuers.pipeline(&service, token).await?;
            service.authenticate_pipeline(claims, expires).await
        };
        verified.await.map(Arc::new).map_err(status_of)
    }

    /// For what no call of the service checks.
    pub(crate) async fn require(
        &self,
        caller: &Arc<Caller>,
        call: &str,
        permission: Permission,
        place: Place<'_>,
    ) -> Result<(), Status> {
        match &self.verifier {
            Some((service, _)) => service.acting_for(caller.clone(), call).require(permission, place).await,
            None => caller.check(permission, place).map_err(Error::Denied),
        }
        .map_err(status_of)
    }
}

impl Session {
    /// Resolves once the token has been revoked or has expired, or its grants have changed.
    pub async fn lapsed(self) -> Status {
        let Some((service, _)) = self.tokens.verifier.as_ref().filter(|_| self.caller.is_verified()) else {
            return std::future::pending().await;
        };
        let mut changes = service.access_changes().await.ok();
        loop {
            sleep(SHORTEST_PAUSE).await;
            match self.tokens.caller_of(&self.token, &self.call).await {
                // A client calls again after this, and then has its new grants.
                Ok(now) if now.grants() != self.caller.grants() => {
                    return status(Code::Unavailable, "the caller's grants have changed");
                }
                Err(refusal) if refusal.code() == Code::Unauthenticated => return refusal,
                _ => {}
            }
            let left = self.caller.expires.map(|time| time.duration_since(SystemTime::now()).unwrap_or_default());
            if let Some(changes) = &mut changes {
                _ = timeout(left.unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE), changes.changed()).await;
            }
        }
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Result<&str, &'static str> {
    match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err("the server needs a token, sent as `authorization: Bearer TOKEN`"),
    }
}
