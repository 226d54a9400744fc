//! People and pipelines sign in with the tokens of an issuer that the test plays.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use axum::Router;
use axum::routing::{get, post};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use stackwire_server::Listener;

use crate::common::{ONE_OBJECT, runs};
use crate::support::{Output, Process, Server, Stack};

struct Issuer {
    url: String,
    key: KeyPair,
    /// What its token endpoint gives for any code, and what GitHub's gives a job.
    next: Arc<Mutex<String>>,
}

impl Issuer {
    /// It has threads of its own, since the test blocks.
    fn start() -> Self {
        let (key, next) = (KeyPair::generate(KeySize::Rsa2048).unwrap(), Arc::<Mutex<String>>::default());
        let [n, e] = [key.public_key().modulus(), key.public_key().exponent()]
            .map(|it| BASE64.encode(it.big_endian_without_leading_zero()));
        let (sender, url) = std::sync::mpsc::channel();
        let shared = next.clone();
        let serve = async move {
            let listener = Listener::bind("127.0.0.1:0", None).await.unwrap();
            let url = listener.url();
            sender.send(url.clone()).unwrap();
            let reply = |body: Json| ([("content-type", "application/json")], body.to_string());
            let discovery = json!({
                "issuer": url, "jwks_uri": format!("{url}/keys"),
                "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
            });
            let token = move || async move {
                let jwt = shared.lock().clone();
                reply(json!({"access_token": "a", "token_type": "Bearer", "id_token": jwt, "value": jwt}))
            };
            let routes = Router::new()
                .route("/.well-known/openid-configuration", get(move || async move { reply(discovery) }))
                .route(
                    "/keys",
                    get(move || async move { reply(json!({"keys": [{"kty": "RSA", "kid": "k", "n": n, "e": e}]})) }),
                )
                .route("/token", post(token.clone()).get(token));
            listener.serve(routes, std::future::pending()).await;
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        Self { url: url.recv().unwrap(), key, next }
    }

    /// Valid for an hour, unless `claims` say otherwise.
    fn token(&self, claims: &[&Json]) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let mut all = json!({"iss": self.url, "sub": "someone", "iat": now, "exp": now + 3600});
        claims.iter().for_each(|more| all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone()));
        let signed = [json!({"alg": "RS256", "kid": "k"}), all].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
        format!("{signed}.{}", BASE64.encode(signature))
    }

    /// Tokens that are like a good one but for one thing, each with what their refusal says.
    fn bad_tokens(&self, good: &Json) -> Vec<(String, &'static str)> {
        let other = Issuer::start();
        let (token, forged) = (self.token(&[good]), other.token(&[good, &json!({"iss": self.url})]));
        let payload = token.split('.').nth(1).unwrap();
        let under = |algorithm: &str| {
            format!("{}.{payload}.", BASE64.encode(json!({"alg": algorithm, "kid": "k"}).to_string()))
        };
        vec![
            (self.token(&[good, &json!({"exp": 1_000_000_000})]), "xpired"),
            (self.token(&[good, &json!({"nbf": 9_000_000_000_u64})]), "not valid yet"),
            (self.token(&[good, &json!({"aud": "https://other.test"})]), "audience"),
            (self.token(&[good, &json!({"iss": other.url})]), "issuer"),
            (other.token(&[good]), "issuer"),
            (forged, "ignature"),
            (under("none"), "ignature"),
            (under("HS256") + "c2lnbmVk", "ignature"),
        ]
    }
}

fn without_token(server: &Server, args: &[&str]) -> std::process::Command {
    let mut command = server.command(args);
    command.env_remove("STACKWIRE_TOKEN").env("XDG_CONFIG_HOME", server.stack.home.path().join("config"));
    command
}

fn with_pipelines(issuer: &Issuer) -> (Server, Json) {
    let server = Stack::new(ONE_OBJECT).serve(&[]);
    let rule = json!({"issuer": issuer.url, "claims": {"repository_id": "7"}, "deployments": ["demo"]});
    server.set(json!({"url": server.url, "localWorkers": ["demo"], "pipelines": [rule]})).succeeds();
    let push = json!({
        "aud": server.url, "repository": "acme/shop", "repository_id": "7", "event_name": "push", "ref": "refs/heads/main",
    });
    (server, push)
}

#[test]
async fn a_pull_request_plans_and_the_main_branch_applies() {
    let issuer = Issuer::start();
    let (server, push) = with_pipelines(&issuer);
    let review = issuer.token(&[&push, &json!({"event_name": "pull_request", "ref": "refs/pull/3/merge"})]);
    server.run_as(&review, &["plan"]).succeeds();
    server.run_as(&review, &["apply", "--auto-approve"]).fails().says("has planner:demo");

    *issuer.next.lock() = issuer.token(&[&push]);
    let github = [
        ("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/token?a=b", issuer.url)),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "t".into()),
    ];
    Output::of(without_token(&server, &["login"]).envs(github)).succeeds().says("with operator:demo");
    Output::of(&mut without_token(&server, &["apply", "--auto-approve"])).succeeds();
    assert_eq!(runs(|args| server.run(args))[0]["startedBy"], "acme/shop@refs/heads/main");

    server.set(json!({})).succeeds();
    Output::of(&mut without_token(&server, &["output"])).fails().says("no rule for pipelines");
}

#[test]
async fn a_pipelines_token_is_refused_for_any_one_fault() {
    let issuer = Issuer::start();
    let (server, push) = with_pipelines(&issuer);
    let trade = |token: &str| server.http("POST", "/auth/token", "", &json!({"idToken": token}).to_string());
    assert!(trade(&issuer.token(&[&push])).contains("operator:demo"));
    let of_other_repository = (issuer.token(&[&push, &json!({"repository_id": "8"})]), "no rule for pipelines");
    for (token, problem) in issuer.bad_tokens(&push).into_iter().chain([of_other_repository]) {
        server.run_as(&token, &["runs", "list"]).fails().says(problem);
        let answer = trade(&token);
        assert!(answer.contains(" 401 ") && answer.contains(problem), "{answer}");
    }
}

/// Plays the browser for a `stackwire login`. `token` makes the ID token from its nonce.
fn log_in(server: &Server, issuer: &Issuer, token: impl FnOnce(Json) -> String) -> Output {
    let between =
        |text: &str, start: &str| text.split(start).nth(1).unwrap().split(['&', '\r', '\n']).next().unwrap().to_owned();
    let mut login = Process::start(&mut without_token(server, &["login"]));
    let link = login.wait_for_text("challenge=").stderr;
    let query = link.split("/auth/start").nth(1).unwrap().trim();
    let to_provider = server.get(&format!("/auth/start{query}"), "");
    assert!(
        to_provider.contains(&format!("location: {}/authorize?", issuer.url))
            && to_provider.contains("code_challenge=")
    );
    *issuer.next.lock() = token(json!({"nonce": between(&to_provider, "nonce=")}));

    let back = server.get(&format!("/auth/callback?code=c&state={}", between(&to_provider, "state=")), "");
    let (address, path) =
        back.split("location: http://").nth(1).unwrap().lines().next().unwrap().split_once('/').unwrap();
    let mut browser = std::net::TcpStream::connect(address).unwrap();
    std::io::Write::write_all(&mut browser, format!("GET /{path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    login.wait()
}

#[test]
async fn a_person_has_the_grants_of_their_groups_until_they_sign_out() {
    let (issuer, server) = (Issuer::start(), Stack::new(ONE_OBJECT).serve(&[]));
    Output::of(&mut without_token(&server, &["login"])).fails().says("does not sign people in");
    let grant = |grant: &str| {
        let sign_in = json!({"issuer": issuer.url, "clientId": "sw", "groups": [{"name": "shop", "grants": [grant]}]});
        server.set(json!({"url": server.url, "signIn": sign_in})).succeeds();
    };
    grant("viewer:*");
    let ada = json!({"aud": "sw", "email": "ada@example.test", "groups": ["all", "shop"]});
    log_in(&server, &issuer, |nonce| issuer.token(&[&ada, &nonce, &json!({"groups": ["all"]})]))
        .fails()
        .says("in no group");
    log_in(&server, &issuer, |_| issuer.token(&[&ada, &json!({"nonce": "stolen"})])).fails().says("another sign-in");
    for index in [0, 2, 4, 5, 6] {
        let bad = |nonce: Json| {
            let mut claims = ada.clone();
            claims["nonce"] = nonce["nonce"].clone();
            issuer.bad_tokens(&claims).remove(index).0
        };
        log_in(&server, &issuer, bad).fails().says("the sign-in has failed");
    }
    log_in(&server, &issuer, |nonce| issuer.token(&[&ada, &nonce]))
        .succeeds()
        .says("as ada@example.test, with viewer:*");

    let as_ada = |args: &[&str]| Output::of(&mut without_token(&server, args));
    as_ada(&["tokens", "list"]).fails().says("needs the role admin");
    grant("admin:*");
    as_ada(&["tokens", "list"]).succeeds().says("ada@example.test  person");
    as_ada(&["audit", "--action", "sign-in"]).succeeds().says("ada@example.test");
    as_ada(&["logout"]).succeeds();
    as_ada(&["runs", "list"]).fails().says("needs a token");
    server.run(&["tokens", "list"]).succeeds().never_says("ada");
}
