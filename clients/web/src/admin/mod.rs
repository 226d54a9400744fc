//! The routes of the admin's views.

mod audit;
mod protection;
mod tokens;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::routing::post;

use super::Site;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/ui/api/tokens", post(tokens::list))
        .route("/ui/api/tokens/create", post(tokens::create))
        .route("/ui/api/tokens/revoke", post(tokens::revoke))
        .route("/ui/api/workers", post(workers::list))
        .route("/ui/api/workers/create-token", post(workers::create_token))
        .route("/ui/api/workers/revoke-tokens", post(workers::revoke_tokens))
        .route("/ui/api/protection", post(protection::list))
        .route("/ui/api/protection/update", post(protection::update))
        .route("/ui/api/audit", post(audit::list))
}
