//! The open routes from which clouds learn the keys of this server's identity tokens.

use axum::Router;
use axum::routing::get;
use serde_json::json;
use stackwire_runs::{CLAIMS, Service, secure_url};

use crate::sign_in::{Refusal, json_response};

/// As it goes into tokens.
pub fn parse_issuer(text: &str) -> Result<String, String> {
    let url = secure_url(text)?;
    let is_plain_path = url.path().chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    if url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty() || !is_plain_path {
        return Err("expected a host and at most a plain path, such as `https://stacks.example.com`".to_owned());
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

pub(crate) fn routes(service: &Service, issuer: &str) -> Router {
    let document = json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}/.well-known/jwks"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "scopes_supported": ["openid"],
        "claims_supported": CLAIMS,
    });
    let service = service.clone();
    let keys = move || async move { Ok::<_, Refusal>(json_response(&service.public_keys().await?)) };
    let routes = Router::new()
        .route("/.well-known/openid-configuration", get(move || async move { json_response(&document) }))
        .route("/.well-known/jwks", get(keys));
    // A proxy may pass the issuer's path on, or take it off.
    match secure_url(issuer).as_ref().map(|url| url.path()) {
        Ok(path) if path != "/" => routes.clone().nest(path, routes),
        _ => routes,
    }
}
