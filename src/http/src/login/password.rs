//! A token as the password of Basic authentication, which a browser keeps until it is given another.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use data_encoding::BASE64;

use super::paths::FORGET_PATH;
use crate::auth::reader::password_in;

/// The user name that replaces a login. It has no password.
const NOBODY: &str = "signed-out";
/// This also drops the pages that the Back button would show.
pub(super) const CLEAR_SITE_DATA: [(&str, &str); 1] = [("clear-site-data", r#""cache", "storage""#)];

pub(crate) fn ask_for_token(advice: &'static str) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"closed collections\"")], advice)
        .into_response()
}

/// Whether the browser holds a password for this origin, with or without a session.
pub(super) fn has_password(headers: &HeaderMap) -> bool {
    logins(headers).any(|(scheme, given)| password_in(scheme, given).is_some())
}

/// Where a browser forgets its password for the origin at `base`.
///
/// When it is refused, a browser tries the login in the address, and keeps that in place of the old one.
pub(super) fn forget_url(base: &str) -> String {
    base.replacen("://", &format!("://{NOBODY}@"), 1) + FORGET_PATH
}

/// Handles [`FORGET_PATH`]. It refuses every login but the empty one, and then redirects to `location`.
pub(super) fn forget(headers: &HeaderMap, location: &str) -> Response {
    let empty = BASE64.encode(format!("{NOBODY}:").as_bytes());
    if !logins(headers).any(|(_, given)| given == empty) {
        return ask_for_token("You are not signed out. To sign out, close every window of this browser.\n");
    }
    (CLEAR_SITE_DATA, Redirect::to(location)).into_response()
}

fn logins(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    headers.get_all(header::AUTHORIZATION).iter().filter_map(|line| line.to_str().ok()?.split_once(' '))
}
