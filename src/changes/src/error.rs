//! The error codes of this crate.

warchain_common::error_codes! {
    /// Why a comparison or a search for duplicates cannot be made.
    ChangesError {
        /// The similarity for near duplicates is out of range.
        InvalidSimilarity = "invalid-similarity": Refused,
        /// A crawl's ledger entries are keyed, so only its content can be compared.
        KeyedEntries = "keyed-entries": Refused,
        /// A ledger entry is malformed, or the index names the batch of another crawl.
        LedgerEntryMismatch = "ledger-entry-mismatch": Unproven,
    }
}
