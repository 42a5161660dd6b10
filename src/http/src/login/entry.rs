//! Sending a browser to the closed pages that it may read, by way of the interface.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use warchain_common::{Error, Result, Time};
use warchain_node::{Context, daemon, reading};
use warchain_replay::{Address, escaped};

use super::cookie::handover;
use super::password::ask_for_token;
use super::paths::{ALL_COLLECTIONS, ENTRY_PATH, FORM_PATH, LOGIN_PATH};
use super::sign_in::PASSWORD_ADVICE;
use crate::auth::reader::{PathKey, Reader};
use crate::auth::session::session_in;
use crate::failure::Failure;
use crate::message::headers::opens_tab;
use crate::state::ServerState;

/// These cut the tab off from any window that opened it. A browser refuses that together with a sandbox.
const ENTRY_HEADERS: [(&str, &str); 2] = [
    ("cross-origin-opener-policy", "same-origin"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
];

/// Handles [`ENTRY_PATH`]. The closed origin sends a browser here with a key that its login there does not fit.
pub(super) async fn enter(State(state): State<Arc<ServerState>>, uri: Uri, headers: HeaderMap) -> Response {
    let target = uri.path_and_query().map_or("", |it| it.as_str()).to_owned();
    (ENTRY_HEADERS, try_enter(state, target, headers).await).into_response()
}

async fn try_enter(state: Arc<ServerState>, target: String, headers: HeaderMap) -> Result<Response, Failure> {
    let Some(reader) = state.known_reader(&headers) else {
        let form = format!("{FORM_PATH}?next={}", utf8_percent_encode(&target, NON_ALPHANUMERIC));
        let is_tab = opens_tab(&headers);
        return Ok(if is_tab { Redirect::to(&form).into_response() } else { ask_for_token(PASSWORD_ADVICE) });
    };
    let slot = state.admit(&state.pools.readers).await?;
    let answer = state.respond(slot, move |state, reply| {
        reply.set("location", &location(state, &headers, &reader, &target)?);
        reply.status = StatusCode::SEE_OTHER;
        Ok(())
    });
    Ok(answer.await)
}

fn location(
    state: &ServerState,
    headers: &HeaderMap,
    reader: &Reader,
    target: &str,
) -> Result<String, Failure> {
    let (segment, rest) =
        target.get(ENTRY_PATH.len() + 1..).and_then(|it| it.split_once('/')).unwrap_or_default();
    let (name, refused_key) = PathKey::split(segment);
    // With such a name, replay would not find the key.
    if name.starts_with('_') || name.contains(['~', '?']) || name.is_empty() {
        return Err(Failure::bad_request(format!("write {ENTRY_PATH}/COLLECTION/TIMESTAMP/URL")));
    }
    let path = |key: &str| format!("/{}{key}/{}", escaped(name), escaped(rest));
    let key = match reader {
        Reader::Token(token) => Some(PathKey::of_token(token)),
        Reader::Owner | Reader::Staff(_) => owners_key(&state.node_for(headers), name, rest)?,
    };
    let Some(key) = key else { return Ok(state.origins.replay.url_from_other_origin(headers) + &path("")) };
    let (closed, path) = (state.origins.closed_url(headers)?, path(&key.to_string()));
    let page = format!("{closed}{path}");
    Ok(match session_in(headers) {
        Some(session) => handover(state, headers, session, &closed, Some(&page))?.unwrap_or(page),
        // The closed origin has another password, and would refuse this key again.
        None if key.is(refused_key) => format!("{closed}{LOGIN_PATH}{path}"),
        None => page,
    })
}

/// The key of the closed collection that has the nearest capture, if a closed one has.
fn owners_key(node: &Context, collection: &str, address: &str) -> Result<Option<PathKey>> {
    let (address, name) = (Address::parse(address)?, percent_decode_str(collection).decode_utf8_lossy());
    let nearest =
        reading::with_view::<_, Error>(node, (name != ALL_COLLECTIONS).then_some(&*name), false, |view| {
            view.by_distance_of_url(&address.url, address.time.unwrap_or_else(Time::now))?.next().transpose()
        })?;
    let Some(row) = nearest else { return Ok(None) };
    Ok(daemon::rule_closing(node, &row.crawl)?.as_ref().map(PathKey::of_rule))
}
