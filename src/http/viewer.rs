//! Who a request is from, as far as the access rules go.
//!
//! A reader's token comes as a bearer token, or as the password of Basic authentication, which a browser
//! then sends with every request. The owner's token counts only as a bearer token and never on the replay
//! origin, so that no page can use it.

use std::fmt;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use data_encoding::BASE64;
use ring::hmac;

use super::Site;
use super::failure::Failure;
use super::headers::authorization;
use crate::access::Viewer;
use crate::replay::escaped;
use crate::{Digest, Node, Time};

/// On both origins. No collection's name starts so.
pub(super) const LOGIN_PATH: &str = "/_login";
/// On the interface. It leads to the rest of its path on the replay origin, with the reader's key.
pub(super) const ENTRY_PATH: &str = "/_closed";
const KEY_MARK: &str = "~s";
const KEY_BYTES: usize = 16;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;
/// Cuts the tab off from any window that opened it. A browser refuses that beside a sandbox.
const ENTRY_HEADERS: [(&str, &str); 2] = [
    ("cross-origin-opener-policy", "same-origin"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
];

/// What a replay address needs for a browser's login to count. It opens nothing without that login,
/// and does not give the token away. It changes each day, since a reader may publish an address.
pub(super) struct PathKey {
    today: String,
    yesterday: String,
}

impl PathKey {
    /// The key in a page's own address, and in its links.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        Self::for_purpose("page", headers)
    }

    /// The key in the addresses of what a page loads. Neither key tells the other.
    pub fn of_parts(headers: &HeaderMap) -> Option<Self> {
        Self::for_purpose("part", headers)
    }

    fn for_purpose(purpose: &str, headers: &HeaderMap) -> Option<Self> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, token_in(headers)?.as_bytes());
        let on = |day: i64| {
            let tag = hmac::sign(&secret, format!("replay {purpose} {day}").as_bytes());
            format!("{KEY_MARK}{}", hex::encode(&tag.as_ref()[..KEY_BYTES]))
        };
        let today = Time::now().0 / NANOS_PER_DAY;
        Some(Self { today: on(today), yesterday: on(today - 1) })
    }

    /// Splits a segment of a path before its key, if it has one. No name or CID has the key's mark.
    pub fn split(segment: &str) -> (&str, &str) {
        segment.split_at(segment.find(KEY_MARK).unwrap_or(segment.len()))
    }

    /// Compares hashes, since the time that it takes must not tell how near a guess is.
    pub fn is(&self, given: &str) -> bool {
        [&self.today, &self.yesterday]
            .map(|it| Digest::of(it.as_bytes()))
            .contains(&Digest::of(given.as_bytes()))
    }
}

impl fmt::Display for PathKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.today)
    }
}

impl Site {
    pub fn node_for(&self, headers: &HeaderMap) -> Node {
        self.node_seen_by(if self.token.require(headers).is_ok() {
            Viewer::Owner
        } else {
            reader_of(headers)
        })
    }

    /// Has a browser ask for a token until it has one that some rule names.
    pub fn log_in(&self, headers: &HeaderMap, onward: &str) -> Response {
        if self.node.clone().seen_by(reader_of(headers)).is_named_reader() {
            return Redirect::to(onward).into_response();
        }
        let advice = "Give a reader's token as the password, with any user name.\n";
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"closed collections\"")], advice)
            .into_response()
    }

    /// Answers for [`ENTRY_PATH`].
    pub fn enter(&self, uri: &Uri, headers: &HeaderMap) -> Response {
        let target = uri.path_and_query().and_then(|it| it.as_str().get(ENTRY_PATH.len() + 1..));
        let (name, rest) = target.and_then(|it| it.split_once('/')).unwrap_or_default();
        let key = PathKey::of(headers).map(|it| it.to_string()).unwrap_or_default();
        // The replay origin must find the key where it looks, or it could not take it out again.
        if name.starts_with('_') || name.contains(['~', '?']) || name.is_empty() {
            return Failure::bad_request(format!("write {ENTRY_PATH}/COLLECTION/TIMESTAMP/URL"))
                .into_response();
        }
        let onward = format!("{}/{}{key}/{}", self.replay.url_beside(headers), escaped(name), escaped(rest));
        (ENTRY_HEADERS, self.log_in(headers, &onward)).into_response()
    }
}

pub(super) fn reader_of(headers: &HeaderMap) -> Viewer {
    token_in(headers).map_or(Viewer::Stranger, |token| Viewer::Token(Digest::of(token.as_bytes())))
}

fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, given) = authorization(headers)?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(given.trim().to_owned()),
        "basic" => {
            let pair = String::from_utf8(BASE64.decode(given.trim().as_bytes()).ok()?).ok()?;
            Some(pair.split_once(':')?.1.trim().to_owned())
        }
        _ => None,
    }
}
