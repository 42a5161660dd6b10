//! The result of asking one archive.

use serde::{Deserialize, Serialize};

/// What came of asking an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LookupOutcome {
    /// It gave a copy.
    Useful,
    /// It has none, or only error pages and redirects that lead away.
    Lacking,
    /// It does not let this reader in.
    Refused,
    /// It gave a login page: its own, or one that it archived in the page's place.
    Login,
    /// It could not be reached, or its answer could not be read.
    Failed,
    /// It was not asked.
    Skipped,
}
