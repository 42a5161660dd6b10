//! The web interface: one document for every page, and the files that it loads.

mod error_page;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rust_embed::Embed;

use crate::net::origin::Origins;
use crate::state::ServerState;

pub(crate) use self::error_page::explain_in_tab;

const DOCUMENT: &str = include_str!("assets/index.html");

/// `assets/app.js` gives each of these its module.
const PAGES: &[&str] = &[
    "/",
    "/activity",
    "/capture/{cid}",
    "/changes",
    "/collection/{name}",
    "/compare",
    "/copies",
    "/curate/{name}",
    "/diff",
    "/manage",
    "/network",
    "/privileged",
    "/read/{cid}",
    "/search",
    "/sign-in",
    "/snapshot/{name}",
    "/snapshot-diff",
    "/staff",
    "/statistics",
    "/timeline",
    "/upload",
    "/verify",
    "/watches",
];

/// A release build contains these files. A debug build reads them from the source, so an edit needs no build.
#[derive(Embed)]
#[folder = "src/web/assets"]
struct Assets;

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    let pages = PAGES.iter().fold(Router::new(), |router, path| router.route(path, get(page)));
    Assets::iter().fold(pages, |router, name| {
        router.route(&format!("/assets/{name}"), get(move || std::future::ready(asset(&name))))
    })
}

fn asset(name: &str) -> Response {
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [("content-type", media_type), ("cache-control", "no-cache")];
    Assets::get(name).map(|file| (headers, file.data)).ok_or(StatusCode::NOT_FOUND).into_response()
}

async fn page(State(state): State<Arc<ServerState>>, request_headers: HeaderMap) -> Response {
    let policy = [(header::CONTENT_SECURITY_POLICY, page_policy(&state.origins, &request_headers))];
    let headers = [
        ("content-type", "text/html; charset=utf-8"),
        ("cache-control", "no-cache"),
        ("cross-origin-opener-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
    ];
    (policy, headers, DOCUMENT).into_response()
}

/// The policy of the interface's pages. A frame that tries to leave the replay origins is stopped.
fn page_policy(origins: &Origins, headers: &HeaderMap) -> String {
    format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         frame-src {}{}; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        origins.replay.url_from_other_origin(headers),
        origins.closed_url(headers).map(|closed| format!(" {closed}")).unwrap_or_default()
    )
}
