//! The library's one error type.

use std::io;

/// The result of a warchain operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed, or lacks a block.
    #[error(transparent)]
    Store(#[from] crate::store::Error),
    /// What was asked for is not known here.
    #[error("{0}")]
    NotFound(String),
    /// The request or its input cannot be used.
    #[error("{0}")]
    Refused(String),
    /// What was to be fetched passes a limit, so trying again is of no use.
    #[error("{0}")]
    OverLimit(String),
    /// A signature, hash or rule of the ledger does not hold.
    #[error("{0}")]
    Unproven(String),
    /// The consensus engine did not decide.
    #[error("{0}")]
    Consensus(String),
    /// The caller's writer failed.
    #[error("cannot write the output: {0}")]
    Output(io::Error),
}

impl Error {
    /// Whether the operation ran and its answer is no, as opposed to not running at all.
    pub fn is_negative_answer(&self) -> bool {
        match self {
            Self::Store(crate::store::Error::NoSuchPath(_)) => true,
            Self::Store(error) => error.is_unavailable(),
            other => matches!(other, Self::NotFound(_) | Self::Unproven(_)),
        }
    }

    /// Whether a rule or an erasure is the cause.
    pub fn is_withheld(&self) -> bool {
        matches!(self, Self::Store(crate::store::Error::Withheld { .. }))
    }

    /// Whether a block is withheld because it holds credentials.
    pub(crate) fn is_for_credentials(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_for_credentials())
    }

    /// Whether a DAG is itself at fault, and not the peers or the moment.
    pub(crate) fn is_hopeless(&self) -> bool {
        matches!(self, Self::OverLimit(_) | Self::Store(crate::store::Error::Invalid(_)))
    }

    /// Whether a file operation failed, which says nothing about what is stored.
    pub(crate) fn is_io_failure(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_io_failure())
    }

    /// Whether the failure is that of an index of the repository in `folder`.
    pub(crate) fn is_about_index(&self, folder: &std::path::Path) -> bool {
        use crate::store::Error::{Index, Io, Stopped};
        match self {
            Self::Store(Io { path, .. }) => path.starts_with(folder.join("index")),
            other => matches!(other, Self::Store(Index { .. } | Stopped(_))),
        }
    }

    /// Whether a block is missing, withheld, damaged or malformed.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_unavailable() || matches!(error, crate::store::Error::Invalid(_)))
    }

    /// Turns a missing or damaged block into `None`, for work that goes on without it.
    pub(crate) fn if_available<T>(result: Result<T, impl Into<Self>>) -> Result<Option<T>> {
        match result.map_err(Into::into) {
            Err(Self::Store(error)) if error.is_unavailable() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Recovers an error of ours that passed through a reader; any other is the writer's.
    pub(crate) fn from_stream(error: io::Error) -> Self {
        match error.downcast::<crate::store::Error>() {
            Ok(error) => error.into(),
            Err(error) => error.downcast().unwrap_or_else(Self::Output),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Output(error) => error,
            Error::Store(error) => error.into(),
            other => Self::other(other),
        }
    }
}

/// Fails as [`Error::Unproven`] unless `holds`.
pub(crate) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Unproven(otherwise.to_owned())) }
}
