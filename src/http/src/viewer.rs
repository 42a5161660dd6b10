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
use warchain_common::Digest;
use warchain_node::Node;
use warchain_replay::escaped;
use warchain_repository::access::Viewer;

use crate::Site;
use crate::failure::Failure;
use crate::headers::authorization;

/// On every origin. No collection's name starts so.
pub(crate) const LOGIN_PATH: &str = "/_login";
/// On the interface. It leads to the rest of its path on the origin of closed pages, with the reader's key.
pub(crate) const ENTRY_PATH: &str = "/_closed";
const KEY_MARK: &str = "~s";
const KEY_BYTES: usize = 16;
/// Cuts the tab off from any window that opened it. A browser refuses that beside a sandbox.
const ENTRY_HEADERS: [(&str, &str); 2] = [
    ("cross-origin-opener-policy", "same-origin"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
];

/// What keeps the addresses of one token's closed pages apart from another's. It is no secret: it opens
/// nothing without that token, and does not give it away.
pub(crate) struct PathKey(String);

impl PathKey {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token_in(headers)?.as_bytes()), b"replay");
        Some(Self(format!("{KEY_MARK}{}", hex::encode(&tag.as_ref()[..KEY_BYTES]))))
    }

    /// Splits a segment of a path before its key, if it has one. No name or CID has the key's mark.
    pub fn split(segment: &str) -> (&str, &str) {
        let is_key = |at: &usize| segment.len() - at == KEY_MARK.len() + 2 * KEY_BYTES;
        segment.split_at(segment.find(KEY_MARK).filter(is_key).unwrap_or(segment.len()))
    }

    pub fn is(&self, given: &str) -> bool {
        self.0 == given
    }
}

impl fmt::Display for PathKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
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

    /// The base URL of closed pages, for the sender of a request to another origin.
    pub fn closed_url(&self, headers: &HeaderMap) -> Result<String, Failure> {
        if self.replay.is_proxied() && !self.closed.is_proxied() {
            let cause = "browsers get closed pages only from an origin of their own, and this server's proxy has \
                         none; its owner gives one with `serve --closed-replay ADDR --closed-url URL`";
            return Err(Failure::new(StatusCode::FORBIDDEN, cause));
        }
        Ok(self.closed.url_beside(headers))
    }

    /// Answers for [`ENTRY_PATH`].
    pub fn enter(&self, uri: &Uri, headers: &HeaderMap) -> Response {
        let target = uri.path_and_query().and_then(|it| it.as_str().get(ENTRY_PATH.len() + 1..));
        let (name, rest) = target.and_then(|it| it.split_once('/')).unwrap_or_default();
        let key = PathKey::of(headers).map(|it| it.to_string()).unwrap_or_default();
        // Replay must find the key where it looks.
        if name.starts_with('_') || name.contains(['~', '?']) || name.is_empty() {
            return Failure::bad_request(format!("write {ENTRY_PATH}/COLLECTION/TIMESTAMP/URL"))
                .into_response();
        }
        let onward = |closed| format!("{closed}/{}{key}/{}", escaped(name), escaped(rest));
        let answer = self.closed_url(headers).map(|closed| self.log_in(headers, &onward(closed)));
        (ENTRY_HEADERS, answer).into_response()
    }
}

pub(crate) fn reader_of(headers: &HeaderMap) -> Viewer {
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
