//! The replay origins: mementos, TimeGates, TimeMaps and the CDX API. They accept only readers' tokens,
//! and change nothing, since archived scripts run on them.

mod adapted;
mod body;
mod cdx;
mod closed;
mod error_page;
mod headers;
mod internal;
mod listings;
mod login;
mod memento;
mod path;
mod reading;
mod request;
mod script;
mod viewer;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use warchain_common::Result;
use warchain_formats::urlkey;
use warchain_replay::{Address, MementoQuery, Modifier};

use self::error_page::with_error_page;
use self::login::Login;
use self::path::{ALL_COLLECTIONS, CollectionSegment, INTERNAL_PATH};
use self::request::{ReplayRequest, redirect};
use crate::failure::{Failure, Outcome};
use crate::login::answer_on_replay;
use crate::message::headers::set_defaults;
use crate::message::reply::Reply;
use crate::state::ServerState;

pub(crate) use self::login::ReplayOrigin;

/// On every response that does not set its own.
const DEFAULT_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", "default-src 'none'; sandbox"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-dns-prefetch-control", "off"),
    ("cache-control", "no-cache"),
];

pub(crate) fn router(state: &Arc<ServerState>, side: ReplayOrigin) -> Router {
    Router::new().fallback(handle).with_state((state.clone(), side))
}

async fn handle(State((state, side)): State<(Arc<ServerState>, ReplayOrigin)>, request: Request) -> Response {
    let mut response = try_handle(state, side, request).await.into_response();
    set_defaults(response.headers_mut(), &DEFAULT_HEADERS);
    response
}

async fn try_handle(
    state: Arc<ServerState>,
    side: ReplayOrigin,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let this_origin = if side == ReplayOrigin::Open { &state.origins.replay } else { &state.origins.closed };
    // A service worker would answer instead of the archive, for every site and permanently.
    let worker_refusal =
        head.headers.contains_key("service-worker").then(|| "archived service workers are not run".into());
    if let Some(cause) = this_origin.refusal_of_host(&head.headers).or(worker_refusal) {
        return Err(Failure::forbidden(cause));
    }
    let (origin, interface) = (
        this_origin.url_as_requested(&head.headers),
        state.origins.interface.url_from_other_origin(&head.headers),
    );
    if let Some(response) = answer_on_replay(&state, this_origin, &head) {
        return Ok(response);
    }
    let (login, viewer) = Login::of(&state, side, &head, &origin);
    if let Some(response) = closed::reroute(&state, side, login, &head) {
        return Ok(response);
    }
    let (body, _memory) = state.bodies.read_all(body, MementoQuery::MAX_BODY_BYTES).await?;
    let is_query =
        CollectionSegment::split(head.uri.path()).1 == "cdx" || head.uri.path() == cdx::WAYBACK_PATH;
    let slot = state.admit(if is_query { &state.pools.scans } else { &state.pools.replays }).await?;
    let (node, open_origin) =
        (state.node_seen_by(viewer), state.origins.replay.url_from_other_origin(&head.headers));
    let request = ReplayRequest { node, login, head, body, origin, open_origin, interface };
    let mut response = state
        .respond(slot, move |_, reply| with_error_page(&request, reply, |reply| answer(&request, reply)))
        .await;
    response.headers_mut().extend(login.headers());
    Ok(response)
}

fn answer(request: &ReplayRequest, reply: &mut Reply) -> Outcome {
    if let Some(rest) = request.head.uri.path().strip_prefix(INTERNAL_PATH) {
        return internal::answer(request, rest, reply);
    }
    if request.head.uri.path() == cdx::WAYBACK_PATH {
        let all = CollectionSegment(ALL_COLLECTIONS);
        return request.with_view(all, |view| cdx::answer(request, view, all, reply));
    }
    let (collection, rest) = CollectionSegment::split(request.target());
    if let Some(path) = archived_path_of_leak(request, collection, rest) {
        return redirect(reply, StatusCode::TEMPORARY_REDIRECT, &path);
    }
    if let Some(url) = rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("*/") {
        return redirect(reply, StatusCode::FOUND, &request.versions_url(url)?);
    }
    if rest.is_empty() && ["", ALL_COLLECTIONS].contains(&collection.0) {
        return redirect(reply, StatusCode::FOUND, &format!("{}/", request.interface));
    }
    request.with_view(collection, |view| match (rest.split('?').next(), rest.strip_prefix("timemap/")) {
        (Some("cdx"), _) => cdx::answer(request, view, collection, reply),
        (_, Some(rest)) => listings::timemap(request, view, collection, rest, reply),
        _ => closed::memento_for_login(request, view, collection, &Address::parse(rest)?, reply),
    })
}

/// The archived address for a URL that was not rewritten, such as `/logo.png` from an archived script.
fn archived_path_of_leak(
    request: &ReplayRequest,
    collection: CollectionSegment,
    rest: &str,
) -> Option<String> {
    // A key must not become a part of another address.
    let (own, page) = request.referrer().filter(|_| !request.login.is_keyed())?;
    let is_for_archive = rest.contains(":/") || rest.starts_with("cdx?");
    if is_for_archive && [own.0, ALL_COLLECTIONS].contains(&collection.0) {
        return None;
    }
    let modifier = match request.header("sec-fetch-dest") {
        Some("iframe" | "frame") => Modifier::Frame,
        Some("script") => Modifier::Script,
        _ if request.wants_page() => Modifier::Page,
        _ => Modifier::Part,
    };
    let url = urlkey::resolve(&page.url, "/") + &request.target()[1..];
    Some(format!("{}/{}", own.path(), page.with_modifier(modifier).leading_to(&url)))
}
