//! Which reader a request is from, for the access rules.
//!
//! A reader's token comes as a bearer token, as the password of Basic authentication, or through a
//! [session](super::session). The owner's token never counts on the replay origins, so that no page can use it.
//! There the owner's session reads one closed collection at a time, as that collection's readers do.

use std::fmt;

use axum::http::HeaderMap;
use data_encoding::BASE64;
use ring::hmac;
use warchain_common::{Digest, Result};
use warchain_node::access::staff::staff_with;
use warchain_node::{Context, daemon};
use warchain_repository::access::{RuleId, Viewer};
use warchain_store::Cid;

use crate::message::headers::authorization;

const KEY_PREFIX: &str = "~s";
const KEY_BYTES: usize = 16;

/// A part of the path that separates one closed collection's pages from another's. It is no secret: it opens
/// nothing without its token, and does not reveal it.
pub(crate) struct PathKey(String);

impl PathKey {
    pub fn of_token(token: &str) -> Self {
        Self::derived(token.as_bytes(), b"replay")
    }

    /// The key under which the owner reads what a rule closes.
    pub fn of_rule(rule: &RuleId) -> Self {
        Self::derived(&rule.0, b"owner")
    }

    fn derived(secret: &[u8], purpose: &[u8]) -> Self {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), purpose);
        Self(format!("{KEY_PREFIX}{}", hex::encode(&tag.as_ref()[..KEY_BYTES])))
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

#[derive(Clone, PartialEq)]
pub(crate) enum Reader {
    /// The bearer of a token, which may open nothing.
    Token(String),
    /// The owner, in a browser.
    Owner,
    /// The member of staff whose token has this hash, in a browser. On the replay origins they read as the owner does.
    Staff(Digest),
}

impl Reader {
    pub fn viewer(&self) -> Viewer {
        match self {
            Self::Token(token) => Viewer::Token(Digest::of(token.as_bytes())),
            Self::Owner => Viewer::Owner,
            Self::Staff(hash) => Viewer::Staff(*hash),
        }
    }

    /// Whether this is the owner, a member of staff, or a reader whom some rule names.
    pub fn is_known(&self, node: &Context) -> bool {
        match self {
            Self::Owner => true,
            Self::Staff(hash) => staff_with(node, hash).is_some(),
            Self::Token(_) => daemon::named_reader(&node.clone().seen_by(self.viewer())).is_some(),
        }
    }

    /// Who this reader is under a key in a path, if that key is one of theirs.
    pub fn viewer_under(&self, node: &Context, key: &str) -> Option<Viewer> {
        match self {
            Self::Token(token) => PathKey::of_token(token).is(key).then(|| self.viewer()),
            Self::Owner | Self::Staff(_) => (daemon::closing_rules(&node.clone().seen_by(self.viewer()))
                .into_iter())
            .find(|rule| PathKey::of_rule(rule).is(key))
            .map(Viewer::OwnerWithin),
        }
    }

    /// The key under which this reader replays a capture, if they need one.
    pub fn key_for(&self, node: &Context, capture: &Cid) -> Result<Option<PathKey>> {
        Ok(match self {
            Self::Token(token) => {
                daemon::is_opened_by_token(node, capture)?.then(|| PathKey::of_token(token))
            }
            Self::Owner | Self::Staff(_) => {
                daemon::rule_closing(node, capture)?.as_ref().map(PathKey::of_rule)
            }
        })
    }
}

/// The bearer token, or the password of Basic authentication.
pub(crate) fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, given) = authorization(headers)?;
    match scheme.eq_ignore_ascii_case("bearer") {
        true => Some(given.trim().to_owned()),
        false => password_in(scheme, given),
    }
}

/// The password in the two parts of an Authorization header, unless it is empty.
pub(crate) fn password_in(scheme: &str, given: &str) -> Option<String> {
    let pair =
        BASE64.decode(given.trim().as_bytes()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(String::from_utf8(pair).ok()?.split_once(':')?.1.trim().to_owned()).filter(|it| !it.is_empty())
}
