//! The web interface: one document for every page, and the files that it loads.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::net::origin::Origins;
use crate::state::ServerState;

const DOCUMENT: &str = include_str!("assets/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// `assets/app.js` gives each of these its module.
const PAGES: &[&str] = &[
    "/",
    "/capture/{cid}",
    "/changes",
    "/collection/{name}",
    "/compare",
    "/copies",
    "/diff",
    "/network",
    "/read/{cid}",
    "/search",
    "/snapshot/{name}",
    "/snapshot-diff",
    "/timeline",
    "/upload",
    "/verify",
];

struct Asset {
    path: &'static str,
    media_type: &'static str,
    text: &'static str,
}

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        Asset {
            path: concat!("/assets/", $name),
            media_type: $media_type,
            text: include_str!(concat!("assets/", $name)),
        }
    };
}

const ASSETS: &[Asset] = &[
    asset!("icon.svg", "image/svg+xml"),
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("api.js", SCRIPT),
    asset!("app.js", SCRIPT),
    asset!("axis.js", SCRIPT),
    asset!("cells.js", SCRIPT),
    asset!("chooser.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("holdings.js", SCRIPT),
    asset!("listing.js", SCRIPT),
    asset!("memory.js", SCRIPT),
    asset!("paths.js", SCRIPT),
    asset!("proof.js", SCRIPT),
    asset!("verdicts.js", SCRIPT),
    asset!("widgets.js", SCRIPT),
    asset!("pages/capture.js", SCRIPT),
    asset!("pages/changes.js", SCRIPT),
    asset!("pages/collection.js", SCRIPT),
    asset!("pages/compare.js", SCRIPT),
    asset!("pages/copies.js", SCRIPT),
    asset!("pages/diff.js", SCRIPT),
    asset!("pages/home.js", SCRIPT),
    asset!("pages/network.js", SCRIPT),
    asset!("pages/read.js", SCRIPT),
    asset!("pages/search.js", SCRIPT),
    asset!("pages/snapshot.js", SCRIPT),
    asset!("pages/snapshot-diff.js", SCRIPT),
    asset!("pages/timeline.js", SCRIPT),
    asset!("pages/upload.js", SCRIPT),
    asset!("pages/verify.js", SCRIPT),
];

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    let pages = PAGES.iter().fold(Router::new(), |router, path| router.route(path, get(page)));
    ASSETS.iter().fold(pages, |router, &Asset { path, media_type, text }| {
        let headers = [("content-type", media_type), ("cache-control", "no-cache")];
        router.route(path, get(move || std::future::ready((headers, text))))
    })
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
