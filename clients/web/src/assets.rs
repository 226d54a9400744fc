//! The files of `ui/`, embedded in the binary.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../ui/", $name)))),*] };
}

const INDEX: &str = "index.html";
const FILES: &[(&str, &str)] = embedded![
    "admin/audit.js",
    "admin/forms.js",
    "admin/page.js",
    "admin/protection.js",
    "admin/tokens.js",
    "admin/workers.js",
    "api.js",
    "controls.js",
    "deployment/history.js",
    "deployment/objects.js",
    "deployment/overview.js",
    "deployment/page.js",
    "deployment/start.js",
    "diff.js",
    "dom.js",
    "home.js",
    "icon.svg",
    "index.html",
    "main.js",
    "marks.js",
    "position.js",
    "question.js",
    "route.js",
    "run/change.js",
    "run/decisions.js",
    "run/detail.js",
    "run/diagnostics.js",
    "run/graph.js",
    "run/header.js",
    "run/notices.js",
    "run/output.js",
    "run/overview.js",
    "run/page.js",
    "run/panel.js",
    "run/plan.js",
    "run/resources.js",
    "run/result.js",
    "run/scrubber.js",
    "run/timeline.js",
    "run/window.js",
    "runs.js",
    "sign-in.js",
    "standing.js",
    "style/base.css",
    "style/lists.css",
    "style/pages.css",
    "style/plan.css",
    "style/run.css",
    "tabbed.js",
    "tasks.js",
    "words.js",
];

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let path = if name == INDEX { "/".to_owned() } else { format!("/ui/{name}") };
        router.route(&path, get(([(CONTENT_TYPE, media_type(name))], text)))
    })
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
