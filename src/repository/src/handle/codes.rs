//! Why work on a repository's state failed.

warchain_common::error_codes! {
    /// Why work on a repository's state failed.
    StateError {
        /// A whole crawl or collection was named where one capture is needed.
        IsACrawl = "is-a-crawl": Refused,
        /// The folder's `format` file is damaged, or belongs to something else.
        NotARepository = "not-a-repository": Refused,
        /// The name cannot be used for a collection or a lost file.
        InvalidName = "invalid-state-name": Refused,
        /// The rules cannot be changed in this way.
        RulesRefused = "rule-change-refused": Refused,
        /// The repository has no chain, or is a copy that must not commit yet.
        ChainUnusable = "chain-unusable": Refused,
        /// A collection or a pending commit still needs the pin.
        StillNeeded = "pin-still-needed": Refused,
        /// The folder cannot be used for this backup.
        BackupRefused = "backup-refused": Refused,
        /// Something that the repository needs for this is lost or is not here.
        DataMissing = "stored-data-missing": NotFound,
        /// A commit cannot be checked, or contradicts the ledger.
        CommitInvalid = "commit-invalid": Unproven,
    }
}
