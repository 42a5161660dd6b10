//! Errors as an HTTP status and JSON.

use std::io;
use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use warchain_common::{Code, Error, ErrorKind, Result};
use warchain_node::reading::withheld::Withholding;
use warchain_node::{Context, NodeError};
use warchain_store::WithholdReason;

use crate::error::HttpError;

/// How a handler ends.
pub(crate) type Outcome = Result<(), Failure>;

/// Why a request failed.
#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub(crate) struct Failure {
    #[serde(skip)]
    pub status: StatusCode,
    /// The cause, for a person.
    #[serde(rename = "error")]
    pub message: String,
    /// The cause, for a program. It never changes.
    pub code: String,
    /// With the code `withheld`, the ground.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Withholding>, nullable = false)]
    pub withheld: Option<Box<Withholding>>,
    /// Set if the server is at fault. It goes only to the log, since it may name paths on the disk.
    #[serde(skip)]
    pub internal: Option<Box<Error>>,
}

impl Failure {
    pub fn new(status: StatusCode, code: HttpError, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: code.name().into(), withheld: None, internal: None }
    }

    /// A request that cannot be used, with a more exact status than 400.
    pub fn invalid(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, HttpError::InvalidRequest, message)
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::invalid(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, HttpError::ForbiddenOrigin, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, HttpError::NotFound, message)
    }

    pub fn busy() -> Self {
        let message = "the server is busy; try again shortly";
        Self::new(StatusCode::TOO_MANY_REQUESTS, HttpError::ServerUnavailable, message)
    }

    pub fn stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, HttpError::ServerUnavailable, "the server is stopping")
    }

    /// Only a client that has closed its sending side is still there to read this.
    pub fn cancelled() -> Self {
        Self::bad_request("the client closed the connection, so the request was cancelled")
    }

    /// If the server is at fault, logs why and tells the node, which then opens a failed index again.
    pub fn report(mut self, node: &Context) -> Self {
        if let Some(error) = self.internal.take() {
            node.observer().notice(&format!("an HTTP request failed: {error}"));
            _ = node.report::<()>(Err(*error));
        }
        self
    }

    /// The cause as a sentence for a page. Unlike `message`, it names no CID and no command.
    pub fn for_reader(&self) -> String {
        match (&self.withheld, self.status) {
            (Some(withholding), _) => withholding.to_string(),
            (_, StatusCode::NOT_FOUND) => "This archive has no capture of this address.".into(),
            (_, StatusCode::BAD_REQUEST) => "Check that the address was copied whole.".into(),
            _ if self.code == HttpError::CaptureUnavailable.name() => {
                "This page was archived, but neither this archive nor its partners can give it now.".into()
            }
            (_, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
                "The archive is busy. Try again in a moment.".into()
            }
            _ => "The archive cannot read what it has stored of this page. Please tell its owner.".into(),
        }
    }

    /// A fault of the server, of which the client learns only `message`.
    fn internal(status: StatusCode, message: &str, error: Error) -> Self {
        let code = error.code().into();
        Self { status, message: message.into(), code, withheld: None, internal: Some(error.into()) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let Some(status) = status_of(&error) else {
            let (status, message) = match &error {
                Error::Store(warchain_store::Error::Damaged(_)) => {
                    (StatusCode::INTERNAL_SERVER_ERROR, &*error.to_string())
                }
                _ if error.is_read_only() => {
                    (StatusCode::INSUFFICIENT_STORAGE, "the server's disk is read-only")
                }
                _ if error.is_out_of_space() || matches!(error, Error::Output(_)) => {
                    (StatusCode::INSUFFICIENT_STORAGE, "the server's disk is full")
                }
                _ => (
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "the server cannot use its repository; its log says why",
                ),
            };
            return Self::internal(status, message, error);
        };
        if status == StatusCode::NOT_FOUND {
            // One code for all, or the code would tell what a rule hides from what was never here.
            return Self::not_found(error.to_string());
        }
        let withheld = match &error {
            Error::Store(refusal) => Withholding::of(refusal).map(Box::new),
            _ => None,
        };
        Self { status, message: error.to_string(), code: error.code().into(), withheld, internal: None }
    }
}

/// `None` if the server is at fault.
fn status_of(error: &Error) -> Option<StatusCode> {
    use warchain_store::Error::{Invalid, Missing, NoSuchPath, Version, Withheld};
    Some(match (error.kind(), error) {
        _ if error.is(NodeError::NotAllowed) => StatusCode::FORBIDDEN,
        _ if error.is(NodeError::NameTaken) => StatusCode::CONFLICT,
        (Some(ErrorKind::Refused | ErrorKind::OverLimit), _) | (_, Error::Store(Invalid(_))) => {
            StatusCode::BAD_REQUEST
        }
        (Some(ErrorKind::NotFound), _) | (_, Error::Store(Missing(_) | NoSuchPath(_))) => {
            StatusCode::NOT_FOUND
        }
        (Some(ErrorKind::Unproven), _) | (_, Error::Store(Version { .. })) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        (Some(ErrorKind::Consensus), _) => StatusCode::SERVICE_UNAVAILABLE,
        (_, Error::Store(Withheld { reason: ground, .. })) => match ground {
            WithholdReason::Blocked => StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS,
            WithholdReason::Embargoed | WithholdReason::Credentials => StatusCode::FORBIDDEN,
            WithholdReason::Erased => StatusCode::GONE,
            _ => StatusCode::NOT_FOUND,
        },
        // The only output that can be full is an export's temporary file.
        (_, Error::Output(cause)) if cause.kind() != io::ErrorKind::StorageFull => StatusCode::BAD_REQUEST,
        _ => return None,
    })
}

impl From<warchain_store::Error> for Failure {
    fn from(error: warchain_store::Error) -> Self {
        Error::from(error).into()
    }
}

/// The response keeps the failure as an extension, from which a browser is given a page.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "5"))
            }
            _ => None,
        };
        let mut response = (self.status, Json(&self)).into_response();
        response.extensions_mut().insert(Arc::new(self));
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_code_does_not_tell_hidden_from_missing() {
        let hidden = warchain_store::Error::withheld(WithholdReason::Hidden, "no".into());
        for error in [hidden.into(), HttpError::NoSuchRoute.because("no")] {
            let failure = Failure::from(error);
            assert_eq!(failure.status, StatusCode::NOT_FOUND);
            assert_eq!(json!(failure), json!({"error": "no", "code": "not-found"}));
        }
    }

    #[test]
    fn other_errors_keep_their_code() {
        let failure = Failure::from(HttpError::WrongBodyLength.because("no"));
        assert_eq!((failure.status.as_u16(), &*failure.code), (422, "wrong-body-length"));
    }
}
