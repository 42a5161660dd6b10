//! Signing a browser in and out.
//!
//! The interface's form exchanges a token for a [session](crate::auth::session). Its cookie reaches the replay
//! origins by itself if they are on the same host, and otherwise by a ticket. A token also counts as a
//! password, for clients that know only that.

mod cookie;
mod entry;
mod password;
mod paths;
mod sign_in;
mod sign_out;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

use self::password::{CLEAR_SITE_DATA, forget, forget_url};
use self::paths::{FORGET_PATH, LOGOUT_PATH, SESSION_PATH, SIGNED_OUT_PATH};
use crate::auth::session::session_in;
use crate::net::origin::Origin;
use crate::state::ServerState;

pub(crate) use self::cookie::{cookie_name, recognise_session};
pub(crate) use self::password::ask_for_token;
pub(crate) use self::paths::{ALL_COLLECTIONS, ENTRY_PATH, LOGIN_PATH};

/// The routes on the interface's origin.
pub(crate) fn routes() -> Router<Arc<ServerState>> {
    Router::new()
        .route(SESSION_PATH, get(sign_in::describe).post(sign_in::with_form))
        .route(LOGIN_PATH, get(sign_in::pass_on))
        .route(LOGOUT_PATH, get(sign_out::begin))
        .route(FORGET_PATH, get(sign_out::forget_everywhere))
        .route(SIGNED_OUT_PATH, get(sign_out::page))
        .route(&format!("{ENTRY_PATH}/{{*path}}"), get(entry::enter))
}

/// The answer on the replay origin `origin`, if the request is about signing in or out.
pub(crate) fn answer_on_replay(state: &ServerState, origin: &Origin, head: &Parts) -> Option<Response> {
    let headers = &head.headers;
    let interface = state.origins.interface.url_from_other_origin(headers);
    let is_open = std::ptr::eq(origin, &state.origins.replay);
    let next_origin = || state.origins.closed_url(headers).ok().filter(|_| is_open);
    Some(match head.uri.path() {
        LOGIN_PATH => match head.uri.query().and_then(|it| it.strip_prefix("ticket=")) {
            Some(ticket) => sign_in::with_ticket(state, origin, ticket, &interface),
            None => log_in(state, headers, &next_origin().map_or(interface + "/", |next| next + LOGIN_PATH)),
        },
        LOGOUT_PATH if session_in(headers).is_some() => {
            Redirect::to(&(interface + LOGOUT_PATH)).into_response()
        }
        LOGOUT_PATH => Redirect::to(&forget_url(&interface)).into_response(),
        FORGET_PATH => {
            forget(headers, &next_origin().map_or(interface + SIGNED_OUT_PATH, |next| forget_url(&next)))
        }
        SIGNED_OUT_PATH => (CLEAR_SITE_DATA, Redirect::to(&(interface + SIGNED_OUT_PATH))).into_response(),
        _ => return None,
    })
}

/// Asks for a password until the client gives a token that some rule names, and then redirects it.
pub(crate) fn log_in(state: &ServerState, headers: &HeaderMap, location: &str) -> Response {
    match state.known_reader(headers) {
        Some(_) => Redirect::to(location).into_response(),
        None => ask_for_token(sign_in::PASSWORD_ADVICE),
    }
}
