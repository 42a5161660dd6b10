//! Verifying the later segments of a record. Its entry covers only the first, and the rest are in committed files.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, ErrorKind, Result};
use warchain_formats::archive::{Capture, document};
use warchain_ledger::index::TrustedChains;
use warchain_ledger::proof::Attestation;
use warchain_repository::catalog::segments::{Joined, join};
use warchain_repository::handle::Repository;

use crate::error::NodeError;

/// The body that the segments of a record make together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct JoinedBody {
    /// How many segments were joined.
    pub segments: u64,
    /// The body's length.
    pub size: u64,
    /// Its SHA-256.
    pub sha256: Digest,
    /// Whether the chain commits the files of all these segments, under the key that committed the capture.
    pub committed: bool,
    /// Why this is not the whole record, if it is not.
    pub fault: Option<String>,
}

/// Rehashes the segments of a capture. `None` if it has none.
pub(super) fn check_segments(
    repository: &Repository,
    capture: &Capture,
    attestation: &Attestation,
    trust: &TrustedChains,
) -> Result<Option<JoinedBody>> {
    let Some(Joined { capture, segments }) = join(repository.catalog(), capture)? else { return Ok(None) };
    let found = document::measure_stored(&capture, &repository.store)?;
    let is_as_read = capture.body.as_ref().is_some_and(|body| body.sha256 == found.body);
    NodeError::NotProven
        .unless(is_as_read, "the index misstates its segments; run warchain check --repair")?;
    let mut committed = true;
    for crawl in
        BTreeSet::from_iter(segments[1..].iter().map(|it| it.crawl).filter(|it| *it != attestation.root))
    {
        match repository.ledger().whole_commit(&crawl, trust) {
            Err(error) if error.kind() == Some(ErrorKind::Unproven) => committed = false,
            // Anyone can commit a record that claims to continue another's.
            found => {
                committed &=
                    found?.iter().all(|it| it.commitment.batch.statement.crawler == attestation.crawler)
            }
        }
    }
    let (segments, fault) = (segments.len() as u64, capture.correction.segment_fault);
    Ok(Some(JoinedBody { segments, size: found.size, sha256: found.body, committed, fault }))
}
