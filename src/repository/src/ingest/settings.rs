//! What the caller of a put chooses.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::Time;
use warchain_store::HashKind;

use crate::package::TrustedRoots;

#[derive(Clone, Copy, Debug)]
pub struct IngestSettings<'a> {
    pub hash: HashKind,
    /// Whether to keep each input as it was given, too.
    pub exact: bool,
    pub threads: usize,
    pub scratch: &'a Path,
    /// The root certificates for WACZ signatures.
    pub roots: &'a TrustedRoots,
}

/// Where and when a plain file was found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// Its URL.
    pub url: String,
    /// When it was captured; by default, when the file was last changed.
    pub time: Option<Time>,
    /// Its Content-Type; by default, what its name or first bytes suggest.
    pub media_type: Option<String>,
}

impl Document {
    /// A document from `url`.
    pub fn at(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}
