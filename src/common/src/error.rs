//! The error that every crate returns, and the stable codes that say what went wrong.
//!
//! Each crate declares its own codes with [`error_codes!`](crate::error_codes). They travel in one type, since an
//! error passes through callbacks of other crates, and through the socket between a command and a server.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};
use warchain_store::Error as StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store failed, or lacks a block.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The caller's writer failed.
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    /// Any other failure. [`Code::because`] makes one.
    #[error("{message}")]
    Failed {
        kind: ErrorKind,
        code: Cow<'static, str>,
        /// The cause, for a person.
        message: String,
    },
}

/// The class of a failure, which decides the exit code and the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// What was asked for is not known here.
    NotFound,
    /// The request or its input cannot be used.
    Refused,
    /// What was to be fetched passes a limit, so trying again is of no use.
    OverLimit,
    /// A signature, hash or rule of the ledger does not hold.
    Unproven,
    /// The consensus engine did not decide.
    Consensus,
}

/// One cause of failure that programs can test for.
pub trait Code: Copy + 'static {
    /// Every code of this type.
    const ALL: &'static [Self];

    /// Its name in JSON, which never changes.
    fn name(self) -> &'static str;

    fn kind(self) -> ErrorKind;

    /// An error with this code.
    fn because(self, message: impl Display) -> Error {
        Error::Failed { kind: self.kind(), code: self.name().into(), message: message.to_string() }
    }

    /// Fails with this code unless `condition` is true.
    fn unless(self, condition: bool, message: &str) -> Result<()> {
        if condition { Ok(()) } else { Err(self.because(message)) }
    }
}

/// Declares a crate's error codes, each as `Variant = "name": Kind`.
#[macro_export]
macro_rules! error_codes {
    ($(#[$doc:meta])* $type:ident { $($(#[$about:meta])* $variant:ident = $name:literal: $kind:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($(#[$about])* $variant,)*
        }

        impl $crate::Code for $type {
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn kind(self) -> $crate::ErrorKind {
                match self {
                    $(Self::$variant => $crate::ErrorKind::$kind,)*
                }
            }
        }
    };
}

error_codes!(
    /// The error codes of this crate.
    CommonError {
        /// A hash, key or signature does not have the right number of hex digits.
        InvalidHex = "invalid-hex": Refused,
        /// A time cannot be read, or can be read in more than one way.
        InvalidTime = "invalid-time": Refused,
        /// One of the repository's JSON files is damaged.
        StateFileDamaged = "state-file-damaged": Refused,
        /// The work was stopped because nobody waits for its result.
        Abandoned = "request-abandoned": Refused,
    }
);

impl Error {
    /// The stable name of the cause, as `--json` and the HTTP API give it.
    pub fn code(&self) -> &str {
        match self {
            Self::Store(error) => error.code(),
            Self::Output(_) => "output-failed",
            Self::Failed { code, .. } => code,
        }
    }

    pub fn is(&self, code: impl Code) -> bool {
        self.code() == code.name()
    }

    /// Its class, unless the store or the output failed.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Failed { kind, .. } => Some(*kind),
            Self::Store(_) | Self::Output(_) => None,
        }
    }

    /// The same error with a new message. Errors of the store and the output stay as they are.
    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Failed { kind, code, message } => Self::Failed { kind, code, message: reword(message) },
            other => other,
        }
    }

    /// Whether the operation ran and its answer is no, as opposed to not running at all.
    pub fn is_negative_answer(&self) -> bool {
        match self {
            Self::Store(StoreError::NoSuchPath(_)) => true,
            Self::Store(error) => error.is_unavailable(),
            other => matches!(other.kind(), Some(ErrorKind::NotFound | ErrorKind::Unproven)),
        }
    }

    /// Whether a rule or an erasure is the cause.
    pub fn is_withheld(&self) -> bool {
        matches!(self, Self::Store(StoreError::Withheld { .. }))
    }

    pub fn is_for_credentials(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_for_credentials())
    }

    /// Whether the data itself is at fault, so that a retry or another peer cannot help.
    pub fn is_permanent(&self) -> bool {
        self.kind() == Some(ErrorKind::OverLimit) || matches!(self, Self::Store(StoreError::Invalid(_)))
    }

    /// Whether a file operation failed, which says nothing about what is stored.
    pub fn is_io_failure(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_io_failure())
    }

    /// Whether the failure is that of an index of the repository in `folder`.
    pub fn is_index_failure(&self, folder: &std::path::Path) -> bool {
        match self {
            Self::Store(StoreError::Io { path, .. }) => path.starts_with(folder.join("index")),
            other => matches!(other, Self::Store(StoreError::Index { .. } | StoreError::Stopped(_))),
        }
    }

    /// Whether a block is missing, withheld, damaged or malformed.
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_unavailable() || matches!(error, StoreError::Invalid(_)))
    }

    /// The system's reason, if a file operation failed.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Store(StoreError::Io { cause, .. }) => Some(cause.kind()),
            _ => None,
        }
    }

    /// Whether a disk refused a write because it is full, read-only or closed to this account.
    pub fn is_unwritable(&self) -> bool {
        self.is_read_only()
            || self.is_out_of_space()
            || self.io_kind() == Some(io::ErrorKind::PermissionDenied)
    }

    pub fn is_read_only(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::ReadOnlyFilesystem)
            || matches!(self, Self::Store(StoreError::ReadOnly))
    }

    /// Whether the disk or the quota is full.
    pub fn is_out_of_space(&self) -> bool {
        matches!(
            self.io_kind(),
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
        )
    }

    /// Turns a missing or damaged block into `None`, for work that goes on without it.
    pub fn if_available<T>(result: Result<T, impl Into<Self>>) -> Result<Option<T>> {
        match result.map_err(Into::into) {
            Err(Self::Store(error)) if error.is_unavailable() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Recovers a warchain error that passed through a reader. Any other error is taken as the output's.
    pub fn from_stream(error: io::Error) -> Self {
        match error.downcast::<StoreError>() {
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
