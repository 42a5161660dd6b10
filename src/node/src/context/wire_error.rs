//! An error on its way from a server to its caller, who must see the same kind and code as without a server.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, ErrorKind, text};
use warchain_store::{Cid, WithholdReason, WithholdTerms};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WireError {
    Failed { kind: ErrorKind, code: String, message: String },
    Missing(#[serde(with = "text")] Cid),
    Damaged(#[serde(with = "text")] Cid),
    Withheld(WithholdReason, String, #[serde(default)] Box<WithholdTerms>),
    NoSuchPath(String),
    Invalid(String),
}

impl From<Error> for WireError {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(warchain_store::Error::Missing(cid)) => Self::Missing(*cid),
            Error::Store(warchain_store::Error::Damaged(cid)) => Self::Damaged(*cid),
            Error::Store(warchain_store::Error::Withheld { reason, message, terms }) => {
                Self::Withheld(reason, message, terms)
            }
            Error::Store(warchain_store::Error::NoSuchPath(message)) => Self::NoSuchPath(message),
            Error::Store(warchain_store::Error::Invalid(message)) => Self::Invalid(message),
            // The server's own trouble with its files counts as a refusal, since those files are not the caller's.
            other => Self::Failed {
                kind: other.kind().unwrap_or(ErrorKind::Refused),
                code: other.code().into(),
                message: other.to_string(),
            },
        }
    }
}

impl From<WireError> for Error {
    fn from(fault: WireError) -> Self {
        match fault {
            WireError::Failed { kind, code, message } => Self::Failed { kind, code: code.into(), message },
            WireError::Missing(cid) => warchain_store::Error::Missing(cid.into()).into(),
            WireError::Damaged(cid) => warchain_store::Error::Damaged(cid.into()).into(),
            WireError::Withheld(reason, message, terms) => {
                warchain_store::Error::Withheld { reason, message, terms }.into()
            }
            WireError::NoSuchPath(message) => warchain_store::Error::NoSuchPath(message).into(),
            WireError::Invalid(message) => warchain_store::Error::Invalid(message).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warchain_store::{Codec, HashKind};

    #[test]
    fn an_error_keeps_its_kind_and_code_through_the_socket() {
        let cid = HashKind::default().cid(Codec::Raw, &[7; 32]);
        let stored = [
            warchain_store::Error::erased(&cid),
            warchain_store::Error::Missing(cid.into()),
            warchain_store::Error::Damaged(cid.into()),
        ];
        let plain = <crate::NodeError as warchain_common::Code>::ALL
            .iter()
            .map(|code| warchain_common::Code::because(*code, "why"));
        for error in stored.map(Error::Store).into_iter().chain(plain) {
            let (before, line) =
                (format!("{error:?}"), serde_json::to_string(&WireError::from(error)).unwrap());
            assert_eq!(
                format!("{:?}", Error::from(serde_json::from_str::<WireError>(&line).unwrap())),
                before
            );
        }
    }
}
