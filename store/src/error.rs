use std::io;
use std::path::{Path, PathBuf};

use crate::Cid;

/// The result of a store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a store operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// No pack holds the block.
    #[error("block {0} is not in this repository")]
    Missing(Box<Cid>),
    /// Every stored copy of the block fails its hash.
    #[error("block {0} is damaged; `warchain check` lists what it touches")]
    Damaged(Box<Cid>),
    /// The block is not given to this reader, or was erased.
    #[error("{message}")]
    Withheld {
        /// Why.
        reason: WithholdReason,
        /// What the reader may be told.
        message: String,
        /// The parts of the message that come from a rule.
        terms: Box<WithholdTerms>,
    },
    /// A path leads to nothing in a directory tree.
    #[error("{0}")]
    NoSuchPath(String),
    /// Bytes that are not what they claim to be, or that pass a limit.
    #[error("{0}")]
    Invalid(String),
    /// A small file is not as the inventory recorded it.
    #[error("{0}")]
    Lost(String),
    /// The index cannot be used. It is derived, so nothing is lost.
    #[error("the index {} is unusable ({cause}); `warchain check --repair` rebuilds it", path.display())]
    Index {
        /// The index file.
        path: PathBuf,
        /// What the database reported.
        cause: String,
    },
    /// A stored format that this release does not know.
    #[error("{what} has format version {version}, which this release cannot read; upgrade warchain")]
    Version {
        /// The file or block.
        what: String,
        /// The version that it carries.
        version: u64,
    },
    /// The store was opened without its lock.
    #[error("the repository is open for reading only")]
    ReadOnly,
    /// An earlier write failed, and retrying could report data as durable that is not.
    #[error("an earlier write failed: {0}")]
    Stopped(String),
}

/// Why a block is withheld, ordered from the reason that hides least to the one that hides most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum WithholdReason {
    /// It holds credentials, and its DAG is given without it.
    Credentials,
    /// Until a date.
    Embargoed,
    /// Openly, as by a court's order.
    Blocked,
    /// Its bytes were removed for good.
    Erased,
    /// The reader is not to learn that it is here.
    Hidden,
}

/// What a rule that refuses openly tells its readers.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct WithholdTerms {
    /// The end of an embargo, in RFC 3339.
    pub until: Option<String>,
    /// The owner's own words.
    pub note: Option<String>,
}

impl Error {
    /// The stable name of the cause, for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Io { .. } | Self::Stopped(_) => "io-failed",
            Self::Missing(_) => "block-missing",
            Self::Damaged(_) => "block-damaged",
            Self::Withheld { .. } => "withheld",
            Self::NoSuchPath(_) => "no-such-path",
            Self::Invalid(_) => "invalid-data",
            Self::Lost(_) => "file-lost",
            Self::Index { .. } => "index-unusable",
            Self::Version { .. } => "newer-format",
            Self::ReadOnly => "read-only",
        }
    }

    /// The error for something that is withheld without terms.
    pub fn withheld(reason: WithholdReason, message: String) -> Self {
        Self::Withheld { reason, message, terms: Box::default() }
    }

    /// The error for something that was erased.
    pub fn erased(cid: &Cid) -> Self {
        Self::withheld(WithholdReason::Erased, format!("{cid} is withheld: it was erased"))
    }

    /// The error for a block that holds credentials.
    pub fn credentials(cid: &Cid) -> Self {
        Self::withheld(WithholdReason::Credentials, format!("{cid} is withheld: it holds credentials"))
    }

    /// Whether a block is withheld because it holds credentials.
    pub fn is_for_credentials(&self) -> bool {
        matches!(self, Self::Withheld { reason: WithholdReason::Credentials, .. })
    }

    /// Whether the reader must not learn that the block exists.
    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Withheld { reason: WithholdReason::Hidden, .. })
    }

    /// Whether a block is missing, damaged or withheld, as opposed to the store being unusable.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Damaged(_) | Self::Withheld { .. })
    }

    /// Whether a file operation failed. That says nothing about what is stored, and a writer must
    /// stop: what it now sees may not be on the disk.
    pub fn is_io_failure(&self) -> bool {
        matches!(self, Self::Io { .. } | Self::Stopped(_))
    }
}

/// Lets a store error pass through a [`std::io::Read`]; [`IoContext`] recovers it.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Names the file in an I/O error.
pub trait IoContext<T> {
    /// Reports a failure as "cannot `action` `path`".
    fn context(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            error.downcast().unwrap_or_else(|cause| Error::Io {
                action,
                path: path.as_ref().to_owned(),
                cause,
            })
        })
    }
}
