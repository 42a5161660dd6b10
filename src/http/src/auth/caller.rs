//! Who a request is from, if that is the owner or a member of staff, and whether their role allows it.

use axum::http::{HeaderMap, StatusCode};
use warchain_common::{Code, Digest};
use warchain_node::access::staff::staff_with;
use warchain_node::{Context, NodeError};
use warchain_repository::access::{Role, Viewer};

use super::reader::Reader;
use super::session::{Sessions, session_in};
use super::token::{FILE_NAME, Token};
use crate::error::HttpError;
use crate::failure::Failure;
use crate::message::headers::authorization;

/// What the activity record calls the bearer of the repository's own token.
const OWNER: &str = "owner";

pub(crate) struct Caller {
    pub name: String,
    pub role: Role,
    /// The collections that they are limited to, if any.
    pub collections: Vec<String>,
    pub viewer: Viewer,
}

/// Which credentials a route takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Credentials {
    Bearer,
    /// Also a browser's session, with the key that only the interface's own pages have.
    BearerOrSession,
}

impl Caller {
    /// The sender of a bearer token or of a session's cookie. A cookie alone is enough only for reading.
    pub fn of(node: &Context, token: &Token, sessions: &Sessions, headers: &HeaderMap) -> Option<Self> {
        let reader = match bearer_in(headers) {
            Some(given) if token.is(given) => Reader::Owner,
            Some(given) => Reader::Staff(Digest::of(given.as_bytes())),
            None => sessions.reader(session_in(headers)?)?,
        };
        Self::behind(node, &reader)
    }

    /// It is looked up for each request, so that a token that is revoked ends its sessions too.
    pub fn behind(node: &Context, reader: &Reader) -> Option<Self> {
        match reader {
            Reader::Owner => Some(Self {
                name: OWNER.into(),
                role: Role::Admin,
                collections: Vec::new(),
                viewer: Viewer::Owner,
            }),
            Reader::Staff(hash) => staff_with(node, hash).map(|staff| Self {
                viewer: if staff.role == Role::Admin { Viewer::Owner } else { Viewer::Staff(*hash) },
                name: staff.name,
                role: staff.role,
                collections: staff.collections,
            }),
            Reader::Token(_) => None,
        }
    }
}

fn bearer_in(headers: &HeaderMap) -> Option<&str> {
    authorization(headers)
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, it)| it.trim())
}

/// Fails unless `caller` has at least this role, and has shown it in a way that the route takes.
pub(crate) fn require_role(
    caller: Option<Caller>,
    sessions: &Sessions,
    headers: &HeaderMap,
    (role, credentials): (Role, Credentials),
) -> Result<(), Failure> {
    let is_bearer = bearer_in(headers).is_some();
    let has_shown = is_bearer || (credentials == Credentials::BearerOrSession && sessions.has_key(headers));
    match caller.filter(|_| has_shown) {
        Some(caller) if caller.role >= role => Ok(()),
        Some(Caller { name, role: own, .. }) => {
            let needed = if role == Role::Admin { role.to_string() } else { format!("{role} or higher") };
            let cause = format!(
                "{name} has the role {own}, and this needs the role {needed}; ask an admin for such a token"
            );
            Err(NodeError::NotAllowed.because(cause).into())
        }
        None => {
            let cause = match is_bearer {
                true => "the token is wrong, has expired or was revoked",
                false => "this needs the header `Authorization: Bearer TOKEN`",
            };
            let message = format!(
                "{cause}; the repository's file {FILE_NAME} holds the owner's, and `warchain token add` makes others"
            );
            Err(Failure::new(StatusCode::UNAUTHORIZED, HttpError::TokenRequired, message))
        }
    }
}
