//! Stops other origins' pages from using this origin, and stored content from running on it.
//! They may only read from the gateway what is open to all.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::gateway;
use crate::failure::Failure;
use crate::message::headers::set_defaults;
use crate::state::ServerState;

/// On every response that does not set its own.
const SAFE_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// On the gateway's answers to nobody in particular. `*` makes a browser withhold the answer from a page that
/// asked with its reader's login, and `Authorization` is not among the headers that a page may send.
const OPEN_TO_ALL_HEADERS: [(&str, &str); 5] = [
    ("access-control-allow-origin", "*"),
    ("access-control-allow-methods", "GET, HEAD, OPTIONS"),
    (
        "access-control-allow-headers",
        "Accept, Cache-Control, Content-Type, If-None-Match, If-Range, Range, User-Agent, X-Requested-With",
    ),
    (
        "access-control-expose-headers",
        "Accept-Ranges, Content-Disposition, Content-Length, Content-Location, Content-Range, ETag, Retry-After, \
         Warchain-Withheld, X-Ipfs-Path, X-Ipfs-Roots",
    ),
    ("access-control-max-age", "86400"),
];

pub(crate) async fn protect(
    State(state): State<Arc<ServerState>>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_gateway = gateway::serves(request.uri().path());
    let refusal = (state.origins.interface.refusal_of_host(request.headers()))
        .or_else(|| refusal_of_load(request.headers(), is_gateway));
    // A browser adds its reader's login by itself, so another origin's page reads as a stranger.
    if is_gateway && is_from_other_origin(request.headers()) {
        request.headers_mut().remove(header::AUTHORIZATION);
    }
    let is_open = is_gateway && refusal.is_none() && !request.headers().contains_key(header::AUTHORIZATION);
    let mut response = match refusal {
        Some(cause) => Failure::forbidden(cause).into_response(),
        None if is_gateway && request.method() == Method::OPTIONS => StatusCode::NO_CONTENT.into_response(),
        None => next.run(request).await,
    };
    set_defaults(response.headers_mut(), &SAFE_HEADERS);
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        // Some routes give errors a form of their own.
        set_defaults(response.headers_mut(), &[("retry-after", "5")]);
    }
    if is_open {
        set_defaults(response.headers_mut(), &OPEN_TO_ALL_HEADERS);
    }
    response
}

/// Only scripts that fetch from the gateway are let through, so no other page embeds or runs what is here.
fn refusal_of_load(headers: &HeaderMap, is_gateway: bool) -> Option<String> {
    let destination = headers.get("sec-fetch-dest");
    let is_fetch = destination.is_none_or(|it| it == "empty");
    let is_allowed = destination.is_some_and(|it| it == "document") || (is_gateway && is_fetch);
    (is_other_site(headers) && !is_allowed)
        .then(|| "a page of another origin may link to this server, but not load from it".into())
}

fn is_other_site(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|it| it == "cross-site" || it == "same-site")
}

/// Over plain HTTP, browsers send no `Sec-Fetch-Site`. A GET then has an `Origin` only if it is another's.
fn is_from_other_origin(headers: &HeaderMap) -> bool {
    let is_link = headers.get("sec-fetch-dest").is_some_and(|it| it == "document");
    match headers.contains_key("sec-fetch-site") {
        true => is_other_site(headers) && !is_link,
        false => headers.contains_key(header::ORIGIN),
    }
}
