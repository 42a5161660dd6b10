//! Which reader a request is from, for the access rules.
//!
//! A reader's token comes as a bearer token, or as the password of Basic authentication, which a browser
//! then sends with every request. The owner's token counts only as a bearer token and never on the replay
//! origin, so that no page can use it.

use std::fmt;

use axum::http::HeaderMap;
use data_encoding::BASE64;
use ring::hmac;
use warchain_common::Digest;
use warchain_repository::access::Viewer;

use crate::message::headers::authorization;

const KEY_PREFIX: &str = "~s";
const KEY_BYTES: usize = 16;

/// A part of the path that separates one token's closed pages from another's. It is no secret: it opens
/// nothing without that token, and does not reveal it.
pub(crate) struct PathKey(String);

impl PathKey {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token_in(headers)?.as_bytes()), b"replay");
        Some(Self(format!("{KEY_PREFIX}{}", hex::encode(&tag.as_ref()[..KEY_BYTES]))))
    }

    /// Splits a segment of a path before its key, if it has one. No name or CID has the key's prefix.
    pub fn split(segment: &str) -> (&str, &str) {
        let is_key = |at: &usize| segment.len() - at == KEY_PREFIX.len() + 2 * KEY_BYTES;
        segment.split_at(segment.find(KEY_PREFIX).filter(is_key).unwrap_or(segment.len()))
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

pub(crate) fn reader_of(headers: &HeaderMap) -> Viewer {
    token_in(headers).map_or(Viewer::Stranger, |token| Viewer::Token(Digest::of(token.as_bytes())))
}

fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, given) = authorization(headers)?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(given.trim().to_owned()),
        "basic" => {
            let pair = String::from_utf8(BASE64.decode(given.trim().as_bytes()).ok()?).ok()?;
            Some(pair.split_once(':')?.1.trim().to_owned()).filter(|it| !it.is_empty())
        }
        _ => None,
    }
}
