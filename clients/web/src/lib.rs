//! The web page: its files, and the routes under `/ui/api/` that it reads runs through.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Events are folded here, by the reducer that the terminal uses. The page asks for the part of the view that is on
//! its screen, so what it holds does not grow with the run. These routes serve the embedded page alone.
//!
//! Invariant: only the page's files are served without a token.
//! Invariant: sensitive values are never asked for, whatever the role.

mod admin;
mod api;
mod assets;
mod call;
mod deployments;
mod guard;
mod log;
mod responses;
mod session;
mod source;

use std::sync::Arc;

use axum::{Router, middleware};
use stackwire_server::{Listener, ServeError, Tokens};
use tokio_util::task::AbortOnDropHandle;

pub use self::guard::Hosts;
pub use self::source::Source;

struct Site {
    source: Source,
    tokens: Arc<Tokens>,
}

/// The page at `/`, and all that it needs under `/ui/`.
pub fn routes(source: Source, tokens: Arc<Tokens>, hosts: Hosts) -> Router {
    let site = Arc::new(Site { source, tokens });
    let guard = middleware::from_fn_with_state(Arc::new(hosts), guard::check);
    let calls = session::routes().merge(api::routes()).merge(deployments::routes()).merge(admin::routes());
    assets::routes().merge(calls.with_state(site)).route_layer(guard)
}

/// The page alone, on a free loopback port and with a token of its own, until this is dropped.
pub struct Standalone {
    url: String,
    tokens: Arc<Tokens>,
    _serving: AbortOnDropHandle<()>,
}

impl Standalone {
    /// `beside` makes further routes for the same port and tokens.
    pub async fn start(
        source: Source,
        beside: impl FnOnce(Arc<Tokens>) -> Result<Router, ServeError>,
    ) -> Result<Self, ServeError> {
        let listener = Listener::bind("127.0.0.1:0", None).await?;
        let tokens = Arc::new(Tokens::unsaved());
        let url = listener.url();
        let routes = routes(source, tokens.clone(), Hosts::default()).merge(beside(tokens.clone())?);
        let serving = listener.serve(routes, std::future::pending());
        Ok(Self { url, tokens, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token(&self) -> &str {
        &self.tokens.files.operator.token
    }

    /// A link that signs in, to one run or else to all. The token is in its fragment, which browsers do not send.
    pub fn link(&self, run: Option<&str>) -> String {
        let place = run.map(|run| format!("runs/{run}")).unwrap_or_default();
        format!("{}/#/{place}?token={}", self.url, self.token())
    }
}
