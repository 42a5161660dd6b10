//! The error codes of this crate.

warchain_common::error_codes! {
    /// Why storing, indexing or reading access rules failed.
    RepositoryError {
        /// The URL, media type or file given for a single document cannot be used.
        InvalidDocument = "invalid-document": Refused,
        /// An input has no archive, is not a WARC, ARC or WACZ file, or is over a limit.
        UnusableInput = "unusable-input": Refused,
        /// The setting `wacz_roots` does not hold certificates in PEM.
        InvalidWaczRoots = "invalid-wacz-roots": Refused,
        /// A tombstone file is damaged, and must be restored from a backup.
        TombstoneDamaged = "tombstone-damaged": Refused,
        /// The index is damaged; `warchain check --repair` rebuilds it.
        IndexDamaged = "index-damaged": Refused,
    }
}
