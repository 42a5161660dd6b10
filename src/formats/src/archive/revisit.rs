//! Which capture a revisit repeats.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time};
use warchain_store::Cid;
use warchain_store::dag::BlockSource;

use super::Capture;
use crate::warc::DeclaredDigest;
use crate::{FormatError, urlkey};

/// Why a capture is taken for a revisit's original, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MatchBasis {
    /// Both records declare the same payload digest.
    Digest,
    /// The revisit names the original's URL and time.
    Reference,
    /// The revisit names no time, and the original is an earlier capture of its URL.
    EarlierCapture,
}

/// The capture whose content a revisit repeats.
#[derive(Clone, Debug)]
pub struct Original {
    pub cid: Cid,
    pub capture: Capture,
    pub basis: MatchBasis,
}

impl Original {
    /// Whether it has a wrong digest or is truncated, so that any other match is better.
    pub fn is_doubtful(&self) -> bool {
        self.capture.wrong_digest || self.capture.truncated
    }

    /// A node that came from elsewhere may claim a digest that its bytes do not have.
    pub fn require_repeated_by(&self, cid: &Cid, revisit: &Capture, source: &impl BlockSource) -> Result<()> {
        let is_by_digest = self.basis == MatchBasis::Digest && !self.capture.wrong_digest;
        if is_by_digest && revisit.is_repeat_of(&self.capture, source)? == Some(false) {
            return Err(FormatError::PayloadMismatch
                .because(format!("{} claims to be the original of {cid}, but has other bytes", self.cid)));
        }
        Ok(())
    }

    /// Whether another archive could hold a capture that fits the revisit better.
    pub fn may_have_better_match(&self) -> bool {
        self.is_doubtful() || self.basis == MatchBasis::EarlierCapture
    }
}

impl Capture {
    /// What, in the two nodes alone, makes `original` the original of this revisit.
    pub fn basis_for(&self, original: &Self) -> Option<MatchBasis> {
        let reference = self.refers_to.as_ref()?;
        original.body.as_ref()?;
        let is_its_url = || urlkey::hash(self.original_url()) == urlkey::hash(&original.url);
        if let (Some(ours), Some(theirs)) = (self.repeated_digest(), original.declared_digest())
            && ours.is_comparable_with(&theirs)
        {
            // Some crawlers compute every digest wrongly in the same way. Such a digest counts only for the
            // same URL.
            return (ours == theirs && (!original.wrong_digest || is_its_url()))
                .then_some(MatchBasis::Digest);
        }
        if !is_its_url() {
            return None;
        }
        if let Some(time) = reference.time {
            // Crawlers often drop the fraction of a second when they refer to a record.
            return (original.time?.whole_seconds() == time.whole_seconds()).then_some(MatchBasis::Reference);
        }
        // "Not modified" repeats a page that was served, never an error or a redirect.
        let was_served = original.status.is_none_or(|status| (200..300).contains(&status));
        let fits = original.time? <= self.time? && (was_served || original.status == self.status);
        (fits && original.request_key() == self.request_key()).then_some(MatchBasis::EarlierCapture)
    }

    /// Whether the stored payload of `original` has the digest that this revisit repeats, with its
    /// encodings undone or not. `None` if the revisit names no digest.
    pub fn is_repeat_of(&self, original: &Self, source: &impl BlockSource) -> Result<Option<bool>> {
        let Some(digest) = self.repeated_digest() else { return Ok(None) };
        original.has_digest(&digest, source).map(Some)
    }

    /// Whether the stored payload has `digest`: as it came, with its first encoding undone, or with all.
    pub fn has_digest(&self, digest: &DeclaredDigest, source: &impl BlockSource) -> Result<bool> {
        let all = self.encodings().len();
        for undone in BTreeSet::from([0, all.min(1), all]) {
            if digest.matches(self.open_partly_decoded(source, undone)?).map_err(Error::from_stream)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The digest of the payload that this revisit repeats. After "not modified" a declared
    /// digest may be that of the empty answer, so it tells nothing.
    pub fn repeated_digest(&self) -> Option<DeclaredDigest> {
        self.declared_digest()
            .filter(|_| self.refers_to.as_ref().is_some_and(|reference| !reference.not_modified))
    }

    pub fn declared_digest(&self) -> Option<DeclaredDigest> {
        DeclaredDigest::parse(self.payload_digest.as_deref()?)
    }

    pub fn original_url(&self) -> &str {
        self.refers_to.as_ref().and_then(|reference| reference.url.as_deref()).unwrap_or(&self.url)
    }

    pub fn original_time(&self) -> Option<Time> {
        self.refers_to.as_ref().and_then(|reference| reference.time).or(self.time)
    }
}
