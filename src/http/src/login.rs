//! Signing a browser in and out on each origin, and sending it to the closed pages of its token.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use data_encoding::BASE64;
use warchain_node::daemon;
use warchain_replay::escaped;

use crate::auth::reader::{PathKey, reader_of};
use crate::failure::Failure;
use crate::message::headers::authorization;
use crate::state::ServerState;

/// On every origin. No collection's name starts like this.
pub(crate) const LOGIN_PATH: &str = "/_login";
/// On every origin. It starts a round of all three, which ends at [`SIGNED_OUT_PATH`].
pub(crate) const LOGOUT_PATH: &str = "/_logout";
/// On every origin, as one stop of that round.
pub(crate) const FORGET_PATH: &str = "/_forget";
/// On the interface.
pub(crate) const SIGNED_OUT_PATH: &str = "/_signed-out";
/// The user name that replaces a login. It has no password.
const NOBODY: &str = "signed-out";
/// On the interface. It redirects to the rest of its path on the closed origin, with the reader's key.
pub(crate) const ENTRY_PATH: &str = "/_closed";
/// These cut the tab off from any window that opened it. A browser refuses that together with a sandbox.
const ENTRY_HEADERS: [(&str, &str); 2] = [
    ("cross-origin-opener-policy", "same-origin"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
];

/// Makes a browser ask for a token until it has one that some rule names, and then redirects it.
pub(crate) fn log_in(state: &ServerState, headers: &HeaderMap, location: &str) -> Response {
    if daemon::is_named_reader(&state.node.clone().seen_by(reader_of(headers))) {
        return Redirect::to(location).into_response();
    }
    ask_for_token("Give a reader's token as the password, with any user name.\n")
}

pub(crate) fn ask_for_token(advice: &'static str) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"closed collections\"")], advice)
        .into_response()
}

/// Where a browser forgets its token for the origin at `base`.
///
/// When it is refused, a browser tries the login in the address, and keeps that in place of the old one.
pub(crate) fn forget_url(base: &str) -> String {
    base.replacen("://", &format!("://{NOBODY}@"), 1) + FORGET_PATH
}

/// Handles [`FORGET_PATH`]. It refuses every login but the empty one, and then redirects to `location`.
pub(crate) fn forget(headers: &HeaderMap, location: &str) -> Response {
    let empty = BASE64.encode(format!("{NOBODY}:").as_bytes());
    if authorization(headers).is_none_or(|(_, given)| given != empty) {
        return ask_for_token("You are not signed out. To sign out, close every window of this browser.\n");
    }
    ([("clear-site-data", r#""cache", "storage""#)], Redirect::to(location)).into_response()
}

pub(crate) async fn signed_out() -> Html<&'static str> {
    Html(
        r#"<!DOCTYPE html><html lang="en"><meta name="color-scheme" content="light dark"><title>Signed out</title>
<h1>You are signed out</h1><p>Close any other tab that still shows a closed collection.
<p><a href="/_login">Sign in with another token</a>, or <a href="/">go to the archive</a>."#,
    )
}

/// Handles [`ENTRY_PATH`]. The closed origin sends a browser here with a key that its token there does not fit.
pub(crate) async fn enter(State(state): State<Arc<ServerState>>, uri: Uri, headers: HeaderMap) -> Response {
    let target = uri.path_and_query().and_then(|it| it.as_str().get(ENTRY_PATH.len() + 1..));
    let (segment, rest) = target.and_then(|it| it.split_once('/')).unwrap_or_default();
    let (name, refused_key) = PathKey::split(segment);
    // With such a name, replay would not find the key.
    if name.starts_with('_') || name.contains(['~', '?']) || name.is_empty() {
        return Failure::bad_request(format!("write {ENTRY_PATH}/COLLECTION/TIMESTAMP/URL")).into_response();
    }
    let key = PathKey::of(&headers).map(|it| it.to_string()).unwrap_or_default();
    // The closed origin has another token, and would refuse this key again unless the browser signs in anew.
    let login = if key == refused_key { LOGIN_PATH } else { "" };
    let location = |closed| format!("{closed}{login}/{}{key}/{}", escaped(name), escaped(rest));
    let response =
        state.origins.closed_url(&headers).map(|closed| log_in(&state, &headers, &location(closed)));
    (ENTRY_HEADERS, response).into_response()
}
