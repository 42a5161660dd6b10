//! Stops other origins' pages from using this origin, and stored content from running on it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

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

pub(crate) async fn protect(State(state): State<Arc<ServerState>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&state, request.headers()) {
        Some(cause) => Failure::forbidden(cause).into_response(),
        None => next.run(request).await,
    };
    set_defaults(response.headers_mut(), &SAFE_HEADERS);
    response
}

fn refusal(state: &ServerState, headers: &HeaderMap) -> Option<String> {
    let is = |name, value| headers.get(name).is_some_and(|found| found == value);
    let is_foreign = is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site");
    let loads = (is_foreign && !is("sec-fetch-dest", "document"))
        .then(|| "a page of another origin may link to this server, but not load from it".into());
    state.origins.interface.refusal_of_host(headers).or(loads)
}
