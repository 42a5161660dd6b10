//! The kinds of credential that reports name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a credential was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialKind {
    /// `Authorization`, or a header like it.
    Header,
    /// A cookie that the operator brought, or got by logging in.
    Cookie,
    /// A password or key in a request's body.
    Posted,
    /// A password or token in a URL.
    UrlPassword,
    /// A log, an index or a damaged record that repeats one.
    Other,
}

impl fmt::Display for CredentialKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Header => "an Authorization or key header",
            Self::Cookie => "a Cookie that was brought or came from a login",
            Self::Posted => "a posted password",
            Self::UrlPassword => "a password in a URL",
            Self::Other => "a log or index that repeats one",
        })
    }
}
