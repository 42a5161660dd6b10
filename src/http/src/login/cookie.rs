//! A session's cookie, and its way to the origins on other hosts.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use url::Url;
use warchain_common::Result;

use super::paths::LOGIN_PATH;
use crate::auth::session::{SESSION_SCHEME, session_in};
use crate::message::headers::authorization;
use crate::net::origin::Origin;
use crate::state::ServerState;

/// With this prefix, a browser takes the cookie only over TLS, and only from the host itself.
const SECURE_NAME: &str = "__Host-warchain";

/// Puts the session in the cookie `name` first among the Authorization headers, unless a bearer token is there.
///
/// A browser adds both to a request whichever page makes it, so all other code can treat the two alike.
pub(crate) async fn recognise_session(
    State((state, name)): State<(Arc<ServerState>, String)>,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers_mut();
    // Only this function may vouch for a session.
    if session_in(headers).is_some() {
        headers.remove(header::AUTHORIZATION);
    }
    if authorization(headers).is_none_or(|(scheme, _)| !scheme.eq_ignore_ascii_case("bearer"))
        && let Some(id) = session_in_cookies(&state, &name, headers)
        && let Ok(session) = HeaderValue::from_str(&format!("{SESSION_SCHEME} {id}"))
        && let Some(password) = headers.insert(header::AUTHORIZATION, session)
    {
        headers.append(header::AUTHORIZATION, password);
    }
    next.run(request).await
}

/// An archived script can set cookies of the same name, so each is tried.
pub(super) fn session_in_cookies(state: &ServerState, wanted: &str, headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| line.as_bytes());
    let pairs = lines.flat_map(|line| line.split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
        .filter(|(name, _)| *name == wanted)
        .find(|(_, id)| state.sessions.reader(id).is_some_and(|reader| reader.is_known(&state.node)))
        .map(|(_, id)| id.to_owned())
}

/// The only name that counts on `origin`. Over TLS, a page on a neighbouring host can so plant no session.
pub(crate) fn cookie_name(state: &ServerState, origin: &Origin) -> String {
    // Cookies ignore ports, so the name keeps the servers of one host apart.
    if has_tls(origin) { SECURE_NAME.into() } else { format!("warchain-{}", state.origins.interface.port()) }
}

fn has_tls(origin: &Origin) -> bool {
    origin.public_url().starts_with("https:")
}

/// The header that gives a browser its session on `origin`.
pub(super) fn set_cookie(state: &ServerState, origin: &Origin, id: &str) -> [(HeaderName, String); 1] {
    let scope = match has_tls(origin) {
        false => "SameSite=Lax",
        true if std::ptr::eq(origin, &state.origins.interface) => "Secure; SameSite=Lax",
        // The interface may be another site, in whose frames browsers allow only partitioned cookies.
        true => "Secure; SameSite=None; Partitioned",
    };
    [(header::SET_COOKIE, format!("{}={id}; Path=/; HttpOnly; {scope}", cookie_name(state, origin)))]
}

/// Where the origin at `base` takes over a session of the interface. `None` if it has the cookie anyway.
pub(super) fn handover(
    state: &ServerState,
    headers: &HeaderMap,
    session: &str,
    base: &str,
    destination: Option<&str>,
) -> Result<Option<String>> {
    let place =
        |url: &str| Url::parse(url).map(|it| (it.scheme().to_owned(), it.host().map(|host| host.to_owned())));
    if place(base) == place(&state.origins.interface.url_as_requested(headers)) {
        return Ok(None);
    }
    let ticket = state.sessions.issue_ticket(session, destination.map(str::to_owned))?;
    Ok(Some(format!("{base}{LOGIN_PATH}?ticket={ticket}")))
}
