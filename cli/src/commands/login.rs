//! `stackwire login` and `stackwire logout`.
//!
//! Invariant: a code or a token goes only to the server that was named, and only under TLS or on loopback.

use std::collections::HashMap;
use std::env;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use axum::Router;
use axum::http::Uri;
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::{RequestBuilder, Url};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use stackwire_client::{Client, ErrorKind};
use stackwire_proto::v1::RevokeTokenRequest;
use stackwire_server::{Listener, secure_url};
use stackwire_tls::{explain, root_cause};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::context::{Context, TOKEN_VARIABLE};
use crate::failure::{Failure, Outcome};
use crate::sign_ins;
use crate::terminal::prompt;
use crate::terminal::text::{BOLD, PLAIN, Text};

const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_SIGN_IN: Duration = Duration::from_secs(600);
const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
const DONE: &str = "You can close this tab, and go back to the terminal.";

fn server_of(context: &Context) -> Result<String, Failure> {
    let missing =
        || Failure::new("there is no server to sign in to").hint("name it with `--server` or STACKWIRE_SERVER");
    let server = context.options.server.as_ref().ok_or_else(missing)?;
    secure_url(server).map_err(Failure::new)?;
    Ok(server.trim_end_matches('/').to_owned())
}

fn http_client(trusted: Option<std::path::PathBuf>) -> Result<reqwest::Client, Failure> {
    let tls = stackwire_tls::Settings { trusted, ..Default::default() }.client_config();
    let builder =
        reqwest::Client::builder().tls_backend_preconfigured(tls.map_err(|error| Failure::new(error.to_string()))?);
    let built = builder.timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build();
    built.map_err(|error| Failure::new(root_cause(&error)))
}

async fn answer_to(request: RequestBuilder, who: &str) -> Result<Json, Failure> {
    let answered = async {
        let response = request.send().await?;
        Ok::<_, reqwest::Error>((response.status(), response.text().await?))
    };
    let unreachable = |error| {
        Failure::new(format!(
            "cannot reach {who}: {}",
            explain(&error, "`--ca-cert`").unwrap_or_else(|| root_cause(&error))
        ))
    };
    match answered.await.map_err(unreachable)? {
        (status, text) if status.is_success() => {
            serde_json::from_str(&text).map_err(|_| Failure::new(format!("{who} has not answered with JSON")))
        }
        (status, text) => {
            Err(Failure::new(format!("{who} answered with HTTP {status}: {}", &text[..text.floor_char_boundary(500)])))
        }
    }
}

pub async fn login(context: &mut Context) -> Outcome {
    let (server, http) = (server_of(context)?, http_client(context.options.ca_cert.clone())?);
    let methods = answer_to(http.get(format!("{server}/auth/methods")), &server).await?;
    let proof = match (env::var("ACTIONS_ID_TOKEN_REQUEST_URL"), env::var("ACTIONS_ID_TOKEN_REQUEST_TOKEN")) {
        (Ok(url), Ok(token)) => {
            let mut url = secure_url(&url).map_err(Failure::new)?;
            // Not the URL that the server says it has: it could ask for a token that opens something else.
            url.query_pairs_mut().append_pair("audience", &server);
            json!({"idToken": answer_to(http_client(None)?.get(url).bearer_auth(token), "GitHub").await?["value"]})
        }
        _ if env::var_os("GITHUB_ACTIONS").is_some() => {
            return Err(
                Failure::new("this job can get no token from GitHub").hint("give it the permission `id-token: write`")
            );
        }
        _ if methods["people"] == true => through_browser(context, &server).await?,
        _ => {
            return Err(Failure::new(format!("{server} does not sign people in"))
                .hint("ask an admin for a token, and put it in STACKWIRE_TOKEN"));
        }
    };
    let mut answer = answer_to(http.post(format!("{server}/auth/token")).body(proof.to_string()), &server).await?;
    let token = answer.as_object_mut().and_then(|it| Some(it.remove("token")?.as_str()?.to_owned()));
    sign_ins::keep(&server, Some(token.ok_or_else(|| Failure::new(format!("{server} has given no token")))?))?;
    if context.options.json {
        context.terminal.out_line(&answer.to_string());
    } else {
        let grants = Vec::from_iter(answer["grants"].as_array().into_iter().flatten().filter_map(Json::as_str));
        let name = answer["name"].as_str().unwrap_or_default();
        context
            .terminal
            .err(&Text::line(PLAIN, format!("Signed in to {server} as {name}, with {}.", grants.join(", "))));
    }
    if env::var_os(TOKEN_VARIABLE).is_some() {
        context
            .terminal
            .err(&Text::line(PLAIN, format!("Commands use {TOKEN_VARIABLE} instead, as long as that is set.")));
    }
    Ok(ExitCode::SUCCESS)
}

/// Has the browser bring the provider's code to a port of this machine. From another machine, the user pastes it.
async fn through_browser(context: &mut Context, server: &str) -> Result<Json, Failure> {
    let listener = Listener::bind("127.0.0.1:0", None).await?;
    let port = listener.url().rsplit(':').next().unwrap_or_default().to_owned();
    let random = || format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let (state, verifier) = (format!("{port}.{}", random()), random());
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
    let link = format!("{server}/auth/start?state={state}&challenge={challenge}");

    let (sender, mut arrivals) = mpsc::unbounded_channel();
    let arrive = move |uri: Uri| async move { sender.send(format!("http://127.0.0.1{uri}")).map_or("", |()| DONE) };
    let _serving = AbortOnDropHandle::new(tokio::spawn(
        listener.serve(Router::new().route("/", get(arrive)), std::future::pending()),
    ));
    context.terminal.err(Text::new().plain("To sign in, open: ").push(BOLD, &link).end());
    if prompt::can_ask() {
        context
            .terminal
            .err(&Text::line(PLAIN, "If that browser is on another machine, paste the address that it ends at."));
    }
    context.terminal.flush();
    if let Some(browser) = env::var_os("BROWSER").or(prompt::can_ask().then(|| OPENER.into())) {
        _ = Command::new(browser).arg(&link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
    let answered = async {
        loop {
            let address = tokio::select! {
                Some(address) = arrivals.recv() => address,
                Some(line) = prompt::line(), if prompt::can_ask() => line,
            };
            let query =
                Url::parse(address.trim()).map(|url| HashMap::<_, _>::from_iter(url.query_pairs().into_owned()));
            if let Some(query) = query.ok().filter(|query| query.get("state") == Some(&state)) {
                return query;
            }
        }
    };
    let query = tokio::time::timeout(LONGEST_SIGN_IN, answered).await;
    let query = query.map_err(|_| Failure::new("nobody has signed in within 10 minutes"))?;
    let problem = query.get("error_description").or(query.get("error")).map_or("it gave no code", String::as_str);
    let code =
        query.get("code").ok_or_else(|| Failure::new(format!("the provider has refused the sign-in: {problem}")))?;
    Ok(json!({"code": code, "verifier": verifier}))
}

pub async fn logout(context: &mut Context) -> Outcome {
    let server = server_of(context)?;
    let token = sign_ins::find(&server)?.ok_or_else(|| Failure::new(format!("you are not signed in to {server}")))?;
    let options = context.remote_options_with(&server, token)?;
    let revoked = async { Client::connect(options).await?.revoke_token(RevokeTokenRequest::default()).await }.await;
    if let Some(error) = revoked.err().filter(|error| error.kind() != ErrorKind::Unauthenticated) {
        return Err(error.into());
    }
    sign_ins::keep(&server, None)?;
    context.terminal.err(&Text::line(PLAIN, format!("Signed out of {server}.")));
    Ok(ExitCode::SUCCESS)
}
