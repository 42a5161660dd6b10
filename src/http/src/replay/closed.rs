//! Keeping closed collections from the pages of other collections.
//!
//! A browser adds a reader's login to every request, whichever page makes it, and a closed page can tell
//! another page any address. So no protection depends on a secret address. Closed pages have an origin of
//! their own, from which an open page's policy lets it load nothing. There each token reads under its own
//! [`PathKey`](crate::auth::reader::PathKey), and a page's policy lets it load only from under that.

use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use warchain_common::Time;
use warchain_node::daemon;
use warchain_replay::{Address, Modifier, View, escaped};
use warchain_repository::access::Viewer;
use warchain_store::Cid;

use super::body::send_placeholder;
use super::error_page::with_error_page;
use super::login::{Login, ReplayOrigin};
use super::memento::memento;
use super::path::{ALL_COLLECTIONS, CollectionSegment, INTERNAL_PATH, key_in};
use super::request::{ReplayRequest, redirect};
use super::script::script_path;
use crate::failure::Outcome;
use crate::login::{ENTRY_PATH, LOGIN_PATH, ask_for_token, log_in};
use crate::message::headers::opens_tab;
use crate::message::reply::Reply;
use crate::state::ServerState;

/// What a closed page may load from open crawls. None of it can read that page.
const OPEN_DESTINATIONS: [&str; 6] = ["image", "style", "font", "audio", "video", "track"];

/// The answer to a request that came to the wrong origin, or to that of closed pages without its login.
///
/// A policy's paths do not count after a redirect. So a redirect to another key always passes through
/// an origin from which no closed page may load.
pub(super) fn reroute(
    state: &ServerState,
    side: ReplayOrigin,
    login: Login,
    head: &Parts,
) -> Option<Response> {
    let (headers, path) = (&head.headers, head.uri.path());
    let (key, target) = (key_in(path), head.uri.path_and_query().map_or("/", |it| it.as_str()));
    let (base, target) = match (side, login) {
        (ReplayOrigin::Open, _) if key.is_empty() => return None,
        (ReplayOrigin::Open, Login::Explicit) => {
            (state.origins.replay.url_as_requested(headers), target.replacen(key, "", 1))
        }
        (ReplayOrigin::Open, _) => match state.origins.closed_url(headers) {
            Ok(closed) => (closed, target.to_owned()),
            Err(failure) => return Some(failure.into_response()),
        },
        (ReplayOrigin::Closed, _)
            if path.strip_prefix(LOGIN_PATH).is_some_and(|rest| rest.starts_with('/')) =>
        {
            return Some(log_in_for_key(state, headers, &target[LOGIN_PATH.len()..]));
        }
        (ReplayOrigin::Closed, _) if login.is_keyed() || path == script_path() => return None,
        (ReplayOrigin::Closed, _) => {
            let location = if path.starts_with(INTERNAL_PATH) {
                state.origins.replay.url_from_other_origin(headers)
                    + &escaped(&target.replacen(key, "", 1)).to_string()
            } else {
                // The key stays, so that the interface does not send the browser back with the same one.
                format!(
                    "{}{ENTRY_PATH}{}",
                    state.origins.interface.url_from_other_origin(headers),
                    escaped(target)
                )
            };
            // A tab goes on to the interface, which has the form.
            return Some(match opens_tab(headers) {
                true => Redirect::to(&location).into_response(),
                false => log_in(state, headers, &location),
            });
        }
    };
    Some(Redirect::temporary(&format!("{base}{}", escaped(&target))).into_response())
}

/// Asks for a token until the browser gives the one that the key in `target` belongs to.
fn log_in_for_key(state: &ServerState, headers: &HeaderMap, target: &str) -> Response {
    if state.sessions.reader_of(headers).and_then(|it| it.viewer_under(&state.node, key_in(target))).is_none()
    {
        return ask_for_token(
            "Give the same token as you gave the archive's interface, with any user name.\n",
        );
    }
    log_in(state, headers, &format!("{}{}", state.origins.closed.url_as_requested(headers), escaped(target)))
}

/// Answers for a memento, first redirecting the browser into or out of the closed collection.
pub(super) fn memento_for_login(
    request: &ReplayRequest,
    view: &View,
    collection: CollectionSegment,
    address: &Address,
    reply: &mut Reply,
) -> Outcome {
    let nearest = |view: &View| {
        let time = address.time.unwrap_or_else(Time::now);
        view.by_distance_of_url(&address.url, time)?.next().transpose()
    };
    match request.login {
        Login::Navigation => {
            if let Some(row) = nearest(view)?
                && daemon::crawls_opened_by_token(&request.node)?.contains(&row.crawl)
            {
                let name = CollectionSegment(collection.name()).path();
                let entry = format!("{}{ENTRY_PATH}{name}/{address}", request.interface);
                return redirect(reply, StatusCode::FOUND, &entry);
            }
            let anonymous = &request.without_login();
            with_error_page(anonymous, reply, |reply| {
                anonymous.with_view(collection, |view| memento(anonymous, view, collection, address, reply))
            })
        }
        Login::Keyed if collection.name() == ALL_COLLECTIONS && nearest(view)?.is_none() => {
            let destination = destination(request, address);
            let anonymous =
                ReplayRequest { node: request.node.clone().seen_by(Viewer::Stranger), ..request.clone() };
            let in_open_crawls = |work: &mut dyn FnMut(&View) -> Outcome| {
                anonymous.without_login().with_view(collection, work)
            };
            match destination {
                "document" => redirect(
                    reply,
                    StatusCode::FOUND,
                    &format!("{}/{ALL_COLLECTIONS}/{address}", request.open_origin),
                ),
                "iframe" | "frame" => in_open_crawls(&mut |open| match nearest(open)? {
                    Some(row) => send_open_page_placeholder(request, &row.cid, reply),
                    None => memento(request, view, collection, address, reply),
                }),
                _ if OPEN_DESTINATIONS.contains(&destination) && address.modifier().is_part() => {
                    in_open_crawls(&mut |open| memento(&anonymous, open, collection, address, reply))
                }
                _ => memento(request, view, collection, address, reply),
            }
        }
        _ => memento(request, view, collection, address, reply),
    }
}

/// What the browser will use the response for. Over plain HTTP beyond loopback, it does not say.
fn destination<'a>(request: &'a ReplayRequest, address: &Address) -> &'a str {
    let accepts = |start| request.header("accept").is_some_and(|it| it.starts_with(start));
    request.header("sec-fetch-dest").unwrap_or_else(|| match address.modifier() {
        Modifier::Page => "document",
        Modifier::Frame => "iframe",
        _ if accepts("image/") => "image",
        _ if accepts("text/css") => "style",
        _ => "empty",
    })
}

fn send_open_page_placeholder(request: &ReplayRequest, cid: &Cid, reply: &mut Reply) -> Outcome {
    reply.status = StatusCode::FORBIDDEN;
    send_placeholder(
        request,
        "An open page",
        "This page is archived, but cannot be shown inside a closed one.",
        cid,
        reply,
    );
    Ok(())
}
