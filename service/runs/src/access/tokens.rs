//! Named tokens and sign-ins, and the caller that each stands for.
//!
//! [`StoredToken`] is a stored format, so its tags never change.
//!
//! Invariant: the store has only the digest of a token.
//! Invariant: the grants of a person or a pipeline come from the settings as they are at each call.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use prost::Message;
use sha2::{Digest, Sha256};
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::settings::Pipeline;
use stackwire_proto::v1::{token::Kind as TokenKind, *};
use stackwire_store::{NewToken, Revoked, Subscription, Topic};
use uuid::Uuid;

use super::caller::{Grant, Kind, PERSON};
use super::{About, Caller, Place};
use crate::catalog::check_name;
use crate::requests::Call;
use crate::{Damage, Error, InvalidRequest, Service};

const HOUR: Duration = Duration::from_secs(3600);
const TOKEN_LIFETIME: Duration = HOUR.saturating_mul(90 * 24);
const LONGEST_LIFETIME: Duration = HOUR.saturating_mul(100 * 365 * 24);
const PERSON_LIFETIME: Duration = HOUR.saturating_mul(12);
/// As long as a job of GitHub's may take.
const PIPELINE_LIFETIME: Duration = HOUR.saturating_mul(6);
const MAX_GRANTS: usize = 100;
pub(super) const REPOSITORY_CLAIMS: [&str; 4] = ["repository_id", "repository", "project_id", "project_path"];
/// GitHub names the main branch also for events that anybody can cause, such as `pull_request_target`.
const OWN_EVENTS: [&str; 3] = ["push", "workflow_dispatch", "schedule"];
const REVIEW_SOURCES: [&str; 2] = ["merge_request_event", "external_pull_request_event"];

pub type Claims = BTreeMap<String, String>;

/// Somebody for whom an issuer has vouched.
pub enum SignedIn {
    Person {
        issuer: String,
        subject: String,
        name: String,
        groups: Vec<String>,
    },
    /// With `iss` among them.
    Pipeline(Claims),
}

#[derive(Message)]
struct StoredToken {
    #[prost(message, required, tag = "1")]
    token: Token,
    #[prost(string, tag = "2")]
    principal: String,
    #[prost(string, repeated, tag = "3")]
    groups: Vec<String>,
    #[prost(btree_map = "string, string", tag = "4")]
    claims: Claims,
}

pub(crate) fn digest(token: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(token))
}

pub(crate) fn new_secret(prefix: &str) -> String {
    format!("{prefix}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

fn first_of<'a>(claims: &'a Claims, names: &[&str]) -> &'a str {
    names.iter().find_map(|name| claims.get(*name)).map_or("", String::as_str)
}

fn role_of(rule: &Pipeline, claims: &Claims) -> Option<&'static str> {
    let claim = |name| first_of(claims, &[name]);
    let branch = if rule.branch.is_empty() { "main" } else { &rule.branch };
    let operates = match claims.get("event_name") {
        Some(event) => OWN_EVENTS.contains(&&**event) && claim("ref").strip_prefix("refs/heads/") == Some(branch),
        None => {
            claim("ref_type") == "branch"
                && claim("ref") == branch
                && !REVIEW_SOURCES.contains(&claim("pipeline_source"))
        }
    };
    let matches = claim("iss") == rule.issuer && rule.claims.iter().all(|(name, it)| claims.get(name) == Some(it));
    matches.then_some(if operates { "operator" } else { "planner" })
}

impl StoredToken {
    fn new(signed_in: SignedIn) -> Self {
        let token = |kind: TokenKind, name| Token { name, kind: kind.into(), ..Token::default() };
        match signed_in {
            SignedIn::Person { issuer, subject, name, groups } => Self {
                token: token(TokenKind::Person, name),
                principal: format!("{PERSON}{issuer}#{subject}"),
                groups,
                claims: Claims::from([("iss".to_owned(), issuer)]),
            },
            SignedIn::Pipeline(claims) => {
                let repository = first_of(&claims, &["repository", "project_path"]);
                let id = first_of(&claims, &["repository_id", "project_id", "repository", "project_path"]);
                Self {
                    token: token(TokenKind::Pipeline, format!("{repository}@{}", first_of(&claims, &["ref"]))),
                    principal: format!("pipeline:{}#{id}", first_of(&claims, &["iss"])),
                    groups: Vec::new(),
                    claims,
                }
            }
        }
    }

    fn grants(&self, settings: &Settings) -> Vec<String> {
        let grants: BTreeSet<String> = match self.token.kind() {
            TokenKind::Person => {
                let sign_in = settings.sign_in.iter().filter(|it| Some(&it.issuer) == self.claims.get("iss"));
                let groups = sign_in.flat_map(|it| &it.groups).filter(|it| self.groups.contains(&it.name));
                groups.flat_map(|group| group.grants.clone()).collect()
            }
            TokenKind::Pipeline => (settings.pipelines.iter())
                .filter_map(|rule| role_of(rule, &self.claims).map(|role| (role, &rule.deployments)))
                .flat_map(|(role, scopes)| scopes.iter().map(move |scope| format!("{role}:{scope}")))
                .collect(),
            TokenKind::Named | TokenKind::Unspecified => return self.token.grants.clone(),
        };
        grants.into_iter().collect()
    }

    fn expires(&self) -> Option<SystemTime> {
        self.token.expire_time.and_then(|time| time.try_into().ok())
    }

    fn has_expired(&self) -> bool {
        self.expires().is_some_and(|time| time <= SystemTime::now())
    }
}

impl Service {
    /// The caller that a token of the store stands for.
    pub async fn authenticate(&self, secret: &str) -> Result<Caller, Error> {
        let digest = digest(secret);
        let Some(stored) = self.store().await?.token(digest.clone()).await? else {
            return Err(self
                .turn_away(Caller::default(), "the server does not know this token, or it was revoked")
                .await);
        };
        self.caller_of(&StoredToken::decode(stored).map_err(Damage::Access)?, Some(digest)).await
    }

    /// For a pipeline that sends its own token with each call.
    pub async fn authenticate_pipeline(&self, claims: Claims, expires: SystemTime) -> Result<Caller, Error> {
        let mut stored = StoredToken::new(SignedIn::Pipeline(claims));
        stored.token.expire_time = Some(expires.into());
        self.caller_of(&stored, None).await
    }

    async fn caller_of(&self, stored: &StoredToken, digest: Option<String>) -> Result<Caller, Error> {
        let kind = stored.token.kind();
        let grants =
            stored.grants(&if kind == TokenKind::Named { Settings::default() } else { self.settings().await? });
        let caller = Caller::new(Kind::Verified(digest), &stored.token.name, stored.principal.clone(), &grants);
        let name = &caller.name;
        let problem = match kind {
            TokenKind::Named if stored.has_expired() => format!("the token `{name}` has expired"),
            _ if stored.has_expired() => format!("the sign-in of `{name}` has expired; `stackwire login` renews it"),
            _ if !grants.is_empty() => return Ok(Caller { expires: stored.expires(), ..caller }),
            TokenKind::Person => format!("`{name}` is in no group that has a grant on this server"),
            _ => format!("no rule for pipelines on this server matches `{name}`"),
        };
        Err(self.turn_away(caller, &problem).await)
    }

    async fn turn_away(&self, caller: Caller, problem: &str) -> Error {
        self.acting_for(Arc::new(caller), &self.1.call).note_unauthenticated(problem).await;
        Error::Unauthenticated(problem.to_owned())
    }

    /// Wakes when a caller's token or grants may have changed.
    pub async fn access_changes(&self) -> Result<Subscription, Error> {
        Ok(self.store().await?.subscribe(Topic::Access))
    }

    /// Makes a token for somebody whose own the server has checked.
    pub async fn sign_in(&self, signed_in: SignedIn) -> Result<CreateTokenResponse, Error> {
        let mut stored = StoredToken::new(signed_in);
        let caller = self.caller_of(&stored, None).await?;
        stored.token.name.clone_from(&caller.name);
        let lifetime = match self.settings().await?.sign_in.map(|it| it.lifetime_seconds) {
            _ if stored.token.kind() == TokenKind::Pipeline => PIPELINE_LIFETIME,
            None | Some(0) => PERSON_LIFETIME,
            Some(seconds) => Duration::from_secs(seconds.into()),
        };
        stored.token.grants = caller.grants();
        self.acting_for(Arc::new(caller), &self.1.call).add_token(stored, Some(lifetime), Action::SignIn).await
    }

    pub async fn create_token(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        let CreateTokenRequest { name, grants, lifetime } = request;
        check_name("token", &name)?;
        let invalid = |problem: &str| InvalidRequest::Name(problem.to_owned());
        if name.ends_with(".token") {
            return Err(invalid("a name that ends in `.token` would pass for one of the server's own").into());
        }
        if !(1..=MAX_GRANTS).contains(&grants.len()) {
            return Err(invalid(&format!("a token has from 1 to {MAX_GRANTS} grants")).into());
        }
        grants.iter().try_for_each(|grant| grant.parse::<Grant>().map(drop)).map_err(InvalidRequest::Name)?;
        let lifetime =
            lifetime.map_or(Ok(TOKEN_LIFETIME), Duration::try_from).ok().filter(|it| *it <= LONGEST_LIFETIME);
        let lifetime = lifetime.ok_or_else(|| invalid("a token's lifetime is from 0 to 100 years"))?;
        let (principal, created_by) = (format!("token:{name}"), self.caller().name.clone());
        let token = Token { name, kind: TokenKind::Named.into(), grants, created_by, ..Token::default() };
        let stored = StoredToken { token, principal, ..StoredToken::default() };
        self.add_token(stored, Some(lifetime).filter(|it| !it.is_zero()), Action::ChangeAccess).await
    }

    async fn add_token(
        &self,
        mut stored: StoredToken,
        lifetime: Option<Duration>,
        action: Action,
    ) -> Result<CreateTokenResponse, Error> {
        let (secret, now, call) = (new_secret("sw"), SystemTime::now(), Call::without_id());
        let expires = lifetime.map(|it| now + it);
        (stored.token.create_time, stored.token.expire_time) = (Some(now.into()), expires.map(Into::into));
        let (name, is_sign_in) = (stored.token.name.clone(), action == Action::SignIn);
        let grants = stored.token.grants.join(", ");
        let detail = if is_sign_in { grants } else { format!("created token `{name}` with {grants}") };
        call.note(self.audit_entry(action, About::default(), &detail));
        let new =
            NewToken { digest: digest(&secret), name, is_sign_in, expires, content: stored.encode_to_vec().into() };
        self.store().await?.add_token(new, call.receipt(|()| ())).await?;
        Ok(CreateTokenResponse { secret, token: Some(stored.token) })
    }

    pub async fn list_tokens(&self) -> Result<ListTokensResponse, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        let (settings, mut tokens) = (self.settings().await?, Vec::new());
        for stored in self.store().await?.tokens().await? {
            let stored = StoredToken::decode(stored).map_err(Damage::Access)?;
            if stored.token.kind() == TokenKind::Named || !stored.has_expired() {
                tokens.push(Token { grants: stored.grants(&settings), ..stored.token });
            }
        }
        tokens.sort_by_key(|token| (token.name.clone(), token.create_time.map(|it| it.seconds)));
        Ok(ListTokensResponse { tokens })
    }

    pub async fn revoke_token(&self, mut request: RevokeTokenRequest) -> Result<RevokeTokenResponse, Error> {
        let call = self.call("RevokeToken", take(&mut request.request_id), &request, &[])?;
        let (name, which) = match (&*request.name, &self.caller().kind) {
            ("", Kind::Verified(Some(digest))) => (&self.caller().name, Revoked::WithDigest(digest.clone())),
            ("", _) => return Err(InvalidRequest::Missing("name").into()),
            (name, _) => {
                self.require(Permission::Administer, Place::Server).await?;
                (&request.name, Revoked::Named(name.replace('\0', " ")))
            }
        };
        call.note(self.audit_entry(Action::ChangeAccess, About::default(), &format!("revoked token `{name}`")));
        let answer = |count: &usize| RevokeTokenResponse { revoked: *count as u32 };
        let revoke = async { Ok(answer(&self.store().await?.revoke_tokens(which, call.receipt(answer)).await?)) };
        self.once(&call, revoke).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_of_the_main_branch_itself_operates() {
        let pairs = |text: &str| -> Claims {
            text.split(' ').filter_map(|it| it.split_once('=')).map(|(a, b)| (a.to_owned(), b.to_owned())).collect()
        };
        let rule = Pipeline { issuer: "ci".to_owned(), claims: pairs("project_id=7"), ..Pipeline::default() };
        for (claims, role) in [
            ("event_name=push ref=refs/heads/main", Some("operator")),
            ("event_name=push ref=refs/tags/main", Some("planner")),
            ("event_name=pull_request ref=refs/pull/1/merge", Some("planner")),
            ("event_name=pull_request_target ref=refs/heads/main", Some("planner")),
            ("pipeline_source=push ref_type=branch ref=main", Some("operator")),
            ("pipeline_source=push ref_type=tag ref=main", Some("planner")),
            ("pipeline_source=merge_request_event ref_type=branch ref=main", Some("planner")),
            ("event_name=push ref=refs/heads/main project_id=8", None),
            ("event_name=push ref=refs/heads/main iss=other", None),
        ] {
            assert_eq!(role_of(&rule, &pairs(&format!("iss=ci project_id=7 {claims}"))), role, "{claims}");
        }
    }
}
