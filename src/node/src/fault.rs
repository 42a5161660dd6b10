//! An error on its way from a server to its caller, who must see the same kind as without a server.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, text};
use warchain_store::{self, Cid, Ground};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fault {
    NotFound(String),
    OverLimit(String),
    Unproven(String),
    Consensus(String),
    Missing(#[serde(with = "text")] Cid),
    Damaged(#[serde(with = "text")] Cid),
    Withheld(Ground, String),
    NoSuchPath(String),
    Invalid(String),
    /// Also the server's own trouble with its files, which is not the caller's.
    Refused(String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(message) => Self::NotFound(message),
            Error::OverLimit(message) => Self::OverLimit(message),
            Error::Unproven(message) => Self::Unproven(message),
            Error::Consensus(message) => Self::Consensus(message),
            Error::Store(warchain_store::Error::Missing(cid)) => Self::Missing(*cid),
            Error::Store(warchain_store::Error::Damaged(cid)) => Self::Damaged(*cid),
            Error::Store(warchain_store::Error::Withheld { ground, message }) => {
                Self::Withheld(ground, message)
            }
            Error::Store(warchain_store::Error::NoSuchPath(message)) => Self::NoSuchPath(message),
            Error::Store(warchain_store::Error::Invalid(message)) => Self::Invalid(message),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::NotFound(message) => Self::NotFound(message),
            Fault::OverLimit(message) => Self::OverLimit(message),
            Fault::Unproven(message) => Self::Unproven(message),
            Fault::Consensus(message) => Self::Consensus(message),
            Fault::Missing(cid) => warchain_store::Error::Missing(cid.into()).into(),
            Fault::Damaged(cid) => warchain_store::Error::Damaged(cid.into()).into(),
            Fault::Withheld(ground, message) => warchain_store::Error::Withheld { ground, message }.into(),
            Fault::NoSuchPath(message) => warchain_store::Error::NoSuchPath(message).into(),
            Fault::Invalid(message) => warchain_store::Error::Invalid(message).into(),
            Fault::Refused(message) => Self::Refused(message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warchain_store::{Codec, HashKind};

    #[test]
    fn an_error_keeps_its_kind_through_the_socket() {
        let cid = HashKind::default().cid(Codec::Raw, &[7; 32]);
        let stored = [
            warchain_store::Error::erased(&cid),
            warchain_store::Error::Missing(cid.into()),
            warchain_store::Error::Damaged(cid.into()),
        ];
        let plain = [Error::NotFound, Error::OverLimit, Error::Unproven, Error::Refused]
            .map(|kind| kind("why".into()));
        for error in stored.map(Error::Store).into_iter().chain(plain) {
            let (before, line) = (format!("{error:?}"), serde_json::to_string(&Fault::from(error)).unwrap());
            assert_eq!(format!("{:?}", Error::from(serde_json::from_str::<Fault>(&line).unwrap())), before);
        }
    }
}
