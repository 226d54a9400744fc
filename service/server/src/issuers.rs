//! Checks the ID tokens of OpenID providers and of pipelines, and trades a sign-in's code for one.
//!
//! Invariant: only an issuer that the settings name is ever asked for anything, and only under TLS or on loopback.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::future::BoxFuture;
use http::header::AUTHORIZATION;
use http_body_util::{BodyExt, Limited};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet, CoreJwsSigningAlgorithm,
};
use openidconnect::{
    AsyncHttpClient, AuthUrl, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret, CsrfToken,
    HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    Scope, SignatureVerificationError, TokenResponse, TokenUrl,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};
use stackwire_proto::v1::Settings;
use stackwire_proto::v1::settings::SignIn;
use stackwire_runs::{Claims, Error, Service, SignedIn, secure_url};
use stackwire_tls::{causes, root_cause};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const KEYS_LAST: Duration = Duration::from_secs(3600);
/// A token with an unknown key has them fetched again, but anybody can send one.
const SHORTEST_REFETCH: Duration = Duration::from_secs(10);
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const ALGORITHMS: [CoreJwsSigningAlgorithm; 2] =
    [CoreJwsSigningAlgorithm::RsaSsaPkcs1V15Sha256, CoreJwsSigningAlgorithm::EcdsaP256Sha256];

/// Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Issuers {
    client: Arc<OnceCell<reqwest::Client>>,
    known: Arc<Mutex<HashMap<String, Arc<Issuer>>>>,
}

/// A pipeline's issuer has no endpoints, so the crate's own discovery would refuse it.
#[derive(Deserialize)]
struct Discovery {
    issuer: IssuerUrl,
    jwks_uri: String,
    authorization_endpoint: Option<AuthUrl>,
    token_endpoint: Option<TokenUrl>,
    userinfo_endpoint: Option<String>,
}

struct Issuer {
    discovery: Discovery,
    keys: CoreJsonWebKeySet,
    fetched: Instant,
}

/// Not checked.
fn claims_of(jwt: &str) -> Option<Map<String, Json>> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()
}

fn text_of(claim: &Json) -> String {
    claim.as_str().map_or_else(|| claim.to_string(), String::from)
}

fn time_of(claims: &Map<String, Json>, name: &str) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(claims.get(name)?.as_f64()?).ok()?)
}

/// What the clients of a server send as their audience.
pub(crate) fn own_url(settings: &Settings) -> &str {
    settings.url.trim_end_matches('/')
}

fn sign_in_of(settings: &Settings) -> Result<(&SignIn, RedirectUrl), Error> {
    let redirect = RedirectUrl::new(format!("{}/auth/callback", own_url(settings))).ok();
    let missing = || Error::Unauthenticated("this server has no `signIn` in its settings; use a token".to_owned());
    settings.sign_in.as_ref().zip(redirect).ok_or_else(missing)
}

async fn refuse(service: &Service, problem: String) -> Error {
    service.note_unauthenticated(&problem).await;
    Error::Unauthenticated(problem)
}

impl Issuers {
    async fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        secure_url(&request.uri().to_string()).map_err(io::Error::other)?;
        let build = || {
            let tls = stackwire_tls::Settings::default().client_config().map_err(io::Error::other)?;
            let builder = reqwest::Client::builder().tls_backend_preconfigured(tls).timeout(TIMEOUT);
            builder.redirect(reqwest::redirect::Policy::none()).build().map_err(io::Error::other)
        };
        let client = self.client.get_or_try_init(|| async { spawn_blocking(build).await? }).await?;
        let answer = async { client.execute(request.try_into()?).await }.await.map_err(io::Error::other)?;
        let (head, body) = http::Response::from(answer).into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(io::Error::other)?;
        Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
    }

    async fn fetch<T: DeserializeOwned>(&self, url: &str, token: Option<&str>) -> Result<T, Error> {
        let fetched = async {
            let mut request = http::Request::get(url);
            if let Some(token) = token {
                request = request.header(AUTHORIZATION, format!("Bearer {token}"));
            }
            let answer = self.send(request.body(Vec::new()).map_err(io::Error::other)?).await?;
            match answer.status() {
                status if status.is_success() => Ok(serde_json::from_slice(answer.body())?),
                status => Err(io::Error::other(format!("HTTP {status}"))),
            }
        };
        fetched.await.map_err(|error: io::Error| Error::Issuer(format!("cannot read {url}: {}", root_cause(&error))))
    }

    async fn issuer(&self, url: &str, oldest: Duration) -> Result<Arc<Issuer>, Error> {
        if let Some(known) = self.known.lock().get(url).filter(|it| it.fetched.elapsed() < oldest) {
            return Ok(known.clone());
        }
        let discovery: Discovery =
            self.fetch(&format!("{}/.well-known/openid-configuration", url.trim_end_matches('/')), None).await?;
        if *discovery.issuer != url {
            return Err(Error::Issuer(format!("the issuer {url} calls itself {}", *discovery.issuer)));
        }
        let issuer =
            Arc::new(Issuer { keys: self.fetch(&discovery.jwks_uri, None).await?, discovery, fetched: Instant::now() });
        self.known.lock().insert(url.to_owned(), issuer.clone());
        Ok(issuer)
    }

    /// The inner error says what is wrong with the token.
    async fn verify(
        &self,
        jwt: &str,
        (url, audience): (&str, &str),
        nonce: Option<&str>,
    ) -> Result<Result<Map<String, Json>, String>, Error> {
        let Some((token, claims)) = jwt.parse::<CoreIdToken>().ok().zip(claims_of(jwt)) else {
            return Ok(Err("it is no signed ID token".to_owned()));
        };
        let verify = |issuer: &Issuer| {
            let (audience, name) = (ClientId::new(audience.to_owned()), issuer.discovery.issuer.clone());
            let verifier = CoreIdTokenVerifier::new_public_client(audience, name, issuer.keys.clone());
            let is_fresh = |found: Option<&Nonce>| match nonce {
                Some(nonce) if found.is_none_or(|found| found.secret() != nonce) => {
                    Err("it is of another sign-in".to_owned())
                }
                _ => Ok(()),
            };
            token.claims(&verifier.set_allowed_algs(ALGORITHMS), is_fresh).map(drop)
        };
        let mut verified = verify(&*self.issuer(url, KEYS_LAST).await?);
        if let Err(ClaimsVerificationError::SignatureVerification(SignatureVerificationError::NoMatchingKey)) = verified
        {
            verified = verify(&*self.issuer(url, SHORTEST_REFETCH).await?);
        }
        Ok(match verified {
            Err(error) => Err(Vec::from_iter(causes(&error).map(ToString::to_string)).join(": ")),
            Ok(()) if time_of(&claims, "nbf") > Some(SystemTime::now() + CLOCK_SKEW) => {
                Err("it is not valid yet".to_owned())
            }
            Ok(()) => Ok(claims),
        })
    }

    /// The claims of a pipeline's token, and when it expires.
    pub(crate) async fn pipeline(&self, service: &Service, jwt: &str) -> Result<(Claims, SystemTime), Error> {
        let settings = service.settings().await?;
        let named = claims_of(jwt).and_then(|claims| claims.get("iss").map(text_of));
        let verified = match settings.pipelines.iter().find(|rule| Some(&rule.issuer) == named.as_ref()) {
            Some(rule) => self.verify(jwt, (&rule.issuer, own_url(&settings)), None).await?,
            None => Err("no rule for pipelines on this server names its issuer".to_owned()),
        };
        match verified {
            Ok(claims) => {
                let expires = time_of(&claims, "exp").unwrap_or(UNIX_EPOCH);
                Ok((claims.iter().map(|(name, value)| (name.clone(), text_of(value))).collect(), expires))
            }
            Err(problem) => Err(refuse(service, format!("the pipeline's token is refused: {problem}")).await),
        }
    }

    /// Where a browser signs in. The challenge is the nonce too, which ties the ID token to whoever has its verifier.
    pub(crate) async fn authorization_url(
        &self,
        settings: &Settings,
        state: String,
        challenge: &str,
    ) -> Result<String, Error> {
        let (sign_in, redirect) = sign_in_of(settings)?;
        let issuer = self.issuer(&sign_in.issuer, KEYS_LAST).await?;
        let endpoint = issuer.discovery.authorization_endpoint.clone().ok_or_else(|| no_endpoint(sign_in))?;
        let client = client_of(sign_in, &issuer).set_auth_uri(endpoint).set_redirect_uri(redirect);
        let defaults = ["email", "profile"].map(String::from);
        let scopes = if sign_in.scopes.is_empty() { &defaults[..] } else { &sign_in.scopes };
        let nonce = Nonce::new(challenge.to_owned());
        let request =
            (client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || CsrfToken::new(state), || nonce))
                .add_scopes(scopes.iter().filter(|it| *it != "openid").cloned().map(Scope::new))
                .add_extra_param("code_challenge", challenge)
                .add_extra_param("code_challenge_method", "S256");
        Ok(request.url().0.into())
    }

    /// Whoever the provider has given this code to.
    pub(crate) async fn person(&self, service: &Service, code: String, verifier: String) -> Result<SignedIn, Error> {
        let settings = service.settings().await?;
        let (sign_in, redirect) = sign_in_of(&settings)?;
        // The crate panics on a verifier of another length.
        if !(43..=128).contains(&verifier.len()) {
            return Err(Error::Unauthenticated("a verifier has from 43 to 128 characters".to_owned()));
        }
        let issuer = self.issuer(&sign_in.issuer, KEYS_LAST).await?;
        let endpoint = issuer.discovery.token_endpoint.clone().ok_or_else(|| no_endpoint(sign_in))?;
        let mut client = client_of(sign_in, &issuer).set_token_uri(endpoint).set_redirect_uri(redirect);
        if !sign_in.client_secret_file.is_empty() {
            let path = sign_in.client_secret_file.clone();
            let secret = spawn_blocking(move || stackwire_common::text::read(path.as_ref())).await?;
            let secret = secret.map_err(|error| Error::Issuer(format!("cannot read `clientSecretFile`: {error}")))?;
            client = client.set_client_secret(ClientSecret::new(secret.trim().to_owned()));
        }
        let verifier = PkceCodeVerifier::new(verifier);
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&verifier);
        let traded =
            client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier).request_async(self).await;
        let failed = |problem| refuse(service, format!("the sign-in has failed: {problem}"));
        let answer = match traded.map_err(|error| root_cause(&error)) {
            Ok(answer) => answer,
            Err(problem) => return Err(failed(problem).await),
        };
        let jwt = answer.id_token().map(ToString::to_string).unwrap_or_default();
        let mut claims =
            match self.verify(&jwt, (&sign_in.issuer, &sign_in.client_id), Some(challenge.as_str())).await? {
                Ok(claims) => claims,
                Err(problem) => return Err(failed(problem).await),
            };
        // A provider need not put more than the subject into the ID token.
        if let Some(url) = &issuer.discovery.userinfo_endpoint
            && !(claims.contains_key("email") && claims.contains_key(groups_claim(sign_in)))
        {
            let mut more: Map<String, Json> = self.fetch(url, Some(answer.access_token().secret())).await?;
            if more.get("sub") == claims.get("sub") {
                more.append(&mut claims);
                claims = more;
            }
        }
        Ok(person_of(sign_in, claims))
    }
}

impl<'c> AsyncHttpClient<'c> for Issuers {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

fn client_of(sign_in: &SignIn, issuer: &Issuer) -> CoreClient {
    CoreClient::new(ClientId::new(sign_in.client_id.clone()), issuer.discovery.issuer.clone(), issuer.keys.clone())
}

fn no_endpoint(sign_in: &SignIn) -> Error {
    Error::Issuer(format!("{} does not sign people in", sign_in.issuer))
}

fn groups_claim(sign_in: &SignIn) -> &str {
    if sign_in.groups_claim.is_empty() { "groups" } else { &sign_in.groups_claim }
}

fn person_of(sign_in: &SignIn, mut claims: Map<String, Json>) -> SignedIn {
    let is_verified = claims.get("email_verified").map(text_of).map(|it| it == "true");
    let groups_claim = groups_claim(sign_in);
    let groups = match claims.get(groups_claim) {
        // Some providers let people type in any address.
        Some(_) if groups_claim == "email" && is_verified != Some(true) => Vec::new(),
        Some(Json::Array(groups)) => groups.iter().map(text_of).collect(),
        other => other.into_iter().map(text_of).collect(),
    };
    claims.retain(|name, _| name != "email" || is_verified != Some(false));
    let first_of = |names: &[&str]| names.iter().find_map(|name| claims.get(*name)).map(text_of).unwrap_or_default();
    SignedIn::Person {
        issuer: sign_in.issuer.clone(),
        subject: first_of(&["sub"]),
        name: first_of(&["email", "sub"]),
        groups,
    }
}
