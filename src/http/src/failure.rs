//! Errors as a status and JSON.

use std::io::ErrorKind;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use warchain_common::{Error, Observer};
use warchain_store::{self, Ground};

pub(crate) struct Failure {
    pub status: StatusCode,
    pub message: String,
    /// For the server's log alone, since it may name paths on its disk.
    pub detail: Option<String>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), detail: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping")
    }

    /// Only a client that has closed its sending side is still there to read this.
    pub fn cancelled() -> Self {
        Self::bad_request("the client closed the connection, so the request was cancelled")
    }

    pub fn logged_to(self, log: &dyn Observer) -> Self {
        self.detail.iter().for_each(|it| log.notice(&format!("an HTTP request failed: {it}")));
        self
    }

    pub fn to_json(&self) -> serde_json::Value {
        json!({"error": self.message})
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use warchain_store::Error::{Damaged, Invalid, Missing, NoSuchPath, Version, Withheld};
        let own_fault = |status, message| Self { status, message, detail: Some(error.to_string()) };
        let status = match &error {
            Error::Failed { .. } => StatusCode::BAD_REQUEST,
            // An export's temporary file.
            Error::Output(cause) if cause.kind() == ErrorKind::StorageFull => {
                return own_fault(StatusCode::INSUFFICIENT_STORAGE, "the server's disk is full".into());
            }
            Error::Refused(_) | Error::OverLimit(_) | Error::Output(_) | Error::Store(Invalid(_)) => {
                StatusCode::BAD_REQUEST
            }
            Error::NotFound(_) | Error::Store(Missing(_) | NoSuchPath(_)) => StatusCode::NOT_FOUND,
            Error::Store(Withheld { ground, .. }) => match ground {
                Ground::Blocked => StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS,
                Ground::Embargoed | Ground::Credentials => StatusCode::FORBIDDEN,
                Ground::Erased => StatusCode::GONE,
                _ => StatusCode::NOT_FOUND,
            },
            Error::Unproven(_) | Error::Store(Version { .. }) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Consensus(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Store(Damaged(_)) => {
                return own_fault(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
            }
            Error::Store(_) if error.is_read_only() => {
                return own_fault(StatusCode::INSUFFICIENT_STORAGE, "the server's disk is read-only".into());
            }
            Error::Store(_) if error.is_out_of_space() => {
                return own_fault(StatusCode::INSUFFICIENT_STORAGE, "the server's disk is full".into());
            }
            Error::Store(_) => {
                let message = "the server cannot use its repository; its log says why";
                return own_fault(StatusCode::INTERNAL_SERVER_ERROR, message.into());
            }
        };
        Self::new(status, error.to_string())
    }
}

impl From<warchain_store::Error> for Failure {
    fn from(error: warchain_store::Error) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "5"))
            }
            _ => None,
        };
        let mut response = (self.status, Json(self.to_json())).into_response();
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
