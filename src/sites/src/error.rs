//! The error codes of this crate.

use warchain_common::{Error, ErrorKind};

warchain_common::error_codes! {
    /// Why a snapshot cannot be taken, read or restored.
    SiteError {
        /// `--files` and `--db` are both missing, or name something that cannot be used.
        InvalidRequest = "invalid-site-request": Refused,
        /// The database's URL is malformed or incomplete.
        InvalidDatabaseUrl = "invalid-database-url": Refused,
        /// The database cannot be opened, or it refused a statement.
        DatabaseFailed = "database-failed": Refused,
        /// The type mapping is malformed, or names an unknown type.
        InvalidTypeMapping = "invalid-type-mapping": Refused,
        /// The folder or database to restore into is not empty. `--force` replaces its content.
        TargetNotEmpty = "restore-target-not-empty": Refused,
        /// A table or row of the snapshot cannot be restored into this database.
        CannotRestore = "cannot-restore": Refused,
        /// The file is not an XML export of a site.
        NotAnExport = "not-a-site-export": Refused,
        /// The snapshot has no table of this name.
        NoSuchTable = "no-such-table": NotFound,
        /// A row is too large, or there are too many tables or statements.
        TooLarge = "snapshot-too-large": OverLimit,
    }
}

/// Adds context to an error of kind `Refused`, and returns any other unchanged.
pub(crate) fn reword_refusal(error: Error, reword: impl FnOnce(String) -> String) -> Error {
    if error.kind() == Some(ErrorKind::Refused) { error.reworded(reword) } else { error }
}
