//! Beginning a session, and telling the interface's pages whose it is.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Serialize;
use warchain_common::Digest;
use warchain_node::daemon;
use warchain_replay::escaped;
use warchain_repository::access::Role;

use super::cookie::{cookie_name, handover, session_in_cookies, set_cookie};
use super::password::ask_for_token;
use super::paths::FORM_PATH;
use crate::auth::caller::Caller;
use crate::auth::reader::{Reader, token_in};
use crate::auth::session::{NewSession, session_in};
use crate::error::HttpError;
use crate::failure::Failure;
use crate::message::headers::authorization;
use crate::message::query::Parameters;
use crate::net::origin::Origin;
use crate::state::ServerState;

pub(super) const PASSWORD_ADVICE: &str = "Give your token as the password, with any user name.\n";

/// Who is signed in.
#[derive(Serialize)]
pub(super) struct Account {
    is_owner: bool,
    /// The role of the owner or of a member of staff.
    role: Option<Role>,
    /// What the owner called the token.
    label: Option<String>,
    /// The closed collections that a reader's token opens, or those that a member of staff is limited to.
    collections: Vec<String>,
    /// What a page must load in a frame before its frames can show closed pages.
    frame_login: Option<String>,
    /// Only the owner and staff get it, and only on signing in.
    upload_key: Option<String>,
}

impl Account {
    fn of(state: &ServerState, headers: &HeaderMap, reader: &Reader) -> Result<Self, Failure> {
        let caller = Caller::behind(&state.node, reader);
        let role = caller.as_ref().map(|it| it.role);
        let staff = caller.filter(|_| *reader != Reader::Owner).map(|it| (it.name, it.collections));
        let (label, collections) =
            staff.or_else(|| daemon::named_reader(&state.node.clone().seen_by(reader.viewer()))).unzip();
        let frame_login = match (session_in(headers), state.origins.closed_url(headers)) {
            (Some(session), Ok(closed)) => handover(state, headers, session, &closed, None)?,
            _ => None,
        };
        let (is_owner, collections) = (*reader == Reader::Owner, collections.unwrap_or_default());
        Ok(Self { is_owner, role, label, collections, frame_login, upload_key: None })
    }
}

pub(super) async fn describe(
    State(state): State<Arc<ServerState>>,
    headers: HeaderMap,
) -> Result<Json<Option<Account>>, Failure> {
    let reader = state.known_reader(&headers);
    Ok(Json(reader.map(|reader| Account::of(&state, &headers, &reader)).transpose()?))
}

/// The form's token comes as a bearer token, which no page of another origin can send.
pub(super) async fn with_form(
    State(state): State<Arc<ServerState>>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let is_bearer = authorization(&headers).is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let Some(reader) = reader_by_token(&state, &headers).filter(|_| is_bearer) else {
        let cause = "the token is not that of the owner, of a member of staff or of a reader";
        return Err(Failure::new(StatusCode::UNAUTHORIZED, HttpError::TokenRequired, cause));
    };
    let earlier = session_in_cookies(&state, &cookie_name(&state, &state.origins.interface), &headers);
    earlier.iter().for_each(|earlier| state.sessions.end(earlier));
    let account = Account::of(&state, &headers, &reader)?;
    let NewSession { id, upload_key } = state.sessions.begin(reader)?;
    let account = Account { upload_key: account.role.map(|_| upload_key), ..account };
    Ok((set_cookie(&state, &state.origins.interface, &id), Json(account)).into_response())
}

/// Takes a session to replay's origin, and then returns to the page `next`. Without a session, it begins one
/// for a token that is given as a password.
pub(super) async fn pass_on(
    State(state): State<Arc<ServerState>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let (session, cookie) = match (session_in(&headers), reader_by_token(&state, &headers)) {
        (Some(session), _) => (session.to_owned(), None),
        (None, Some(reader)) => {
            let id = state.sessions.begin(reader)?.id;
            (id.clone(), Some(set_cookie(&state, &state.origins.interface, &id)))
        }
        (None, None) => return Ok(ask_for_token(PASSWORD_ADVICE)),
    };
    let next = Parameters::of(&uri)?.optional::<String>("next")?.filter(|it| it.starts_with('/'));
    let interface = state.origins.interface.url_as_requested(&headers);
    let destination = format!("{interface}{}", escaped(next.as_deref().unwrap_or(FORM_PATH)));
    let replay = state.origins.replay.url_from_other_origin(&headers);
    let stop = handover(&state, &headers, &session, &replay, Some(&destination))?;
    Ok((cookie, Redirect::to(&stop.unwrap_or(destination))).into_response())
}

/// Gives a browser its session on a replay origin.
pub(super) fn with_ticket(state: &ServerState, origin: &Origin, ticket: &str, interface: &str) -> Response {
    let Some(ticket) = state.sessions.redeem(ticket) else {
        return Redirect::to(&format!("{interface}{FORM_PATH}")).into_response();
    };
    let cookie = set_cookie(state, origin, &ticket.session);
    match ticket.destination {
        Some(destination) => (cookie, Redirect::to(&destination)).into_response(),
        None => (cookie, "Signed in.\n").into_response(),
    }
}

fn reader_by_token(state: &ServerState, headers: &HeaderMap) -> Option<Reader> {
    let token = token_in(headers)?;
    let owner = state.token.is(&token).then_some(Reader::Owner);
    let others = [Reader::Staff(Digest::of(token.as_bytes())), Reader::Token(token)];
    owner.into_iter().chain(others).find(|reader| reader.is_known(&state.node))
}
