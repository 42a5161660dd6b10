//! Ending a session on all origins.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::password::{CLEAR_SITE_DATA, forget, forget_url, has_password};
use super::paths::SIGNED_OUT_PATH;
use crate::auth::session::session_in;
use crate::state::ServerState;

const PAGE: &str = r#"<!DOCTYPE html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<title>Signed out · warchain</title><link rel="icon" href="/assets/icon.svg"><link rel="stylesheet" href="/assets/style.css">
<main><h1>You are signed out</h1><p class="lead">Close any other tab that still shows a closed collection.</p>
<div class="actions"><a class="button primary" href="/">Go to the archive</a><a class="button" href="/sign-in">Sign in again</a></div></main>
"#;
const PAGE_POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'";

pub(super) async fn begin(State(state): State<Arc<ServerState>>, headers: HeaderMap) -> Response {
    let interface = state.origins.interface.url_as_requested(&headers);
    match session_in(&headers) {
        Some(session) if !has_password(&headers) => {
            state.sessions.end(session);
            // The closed origin clears what the browser has cached of it.
            let next = state.origins.closed_url(&headers).unwrap_or(interface);
            (CLEAR_SITE_DATA, Redirect::to(&(next + SIGNED_OUT_PATH))).into_response()
        }
        // The browser may hold a password for any of the origins.
        _ => Redirect::to(&forget_url(&interface)).into_response(),
    }
}

pub(super) async fn forget_everywhere(State(state): State<Arc<ServerState>>, headers: HeaderMap) -> Response {
    session_in(&headers).iter().for_each(|session| state.sessions.end(session));
    forget(&headers, &forget_url(&state.origins.replay.url_from_other_origin(&headers)))
}

pub(super) async fn page() -> Response {
    ([("content-security-policy", PAGE_POLICY)], Html(PAGE)).into_response()
}
