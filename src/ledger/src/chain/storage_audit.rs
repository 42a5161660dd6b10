//! What one audit of a collection's copies found.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_formats::signed_node;

use super::CLOCK_SKEW;
use crate::LedgerError::BrokenRule;

/// The most replica holders that one audit names, so that it fits in a transaction.
pub const MAX_AUDITED: usize = 20;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// What an auditor signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditResult {
    /// The digest of the id of the auditor's chain; zeros if it has none.
    pub chain: Digest,
    /// Who signs.
    pub auditor: PublicKey,
    /// When.
    pub time: Time,
    /// The digest of the root that was audited.
    pub subject: Digest,
    /// How many blocks each holder was asked for.
    pub sample: u16,
    /// The holders that had them all. The auditor lists itself too, here or in `failed`.
    pub passed: Vec<PublicKey>,
    /// Those that did not.
    pub failed: Vec<PublicKey>,
}

signed_node!(
    "audit",
    /// A signed [`AuditResult`].
    pub StorageAudit(AuditResult) by auditor
);

impl AuditResult {
    pub fn verdict_on(&self, holder: &PublicKey) -> Option<bool> {
        let has_failed = self.failed.contains(holder);
        (has_failed || self.passed.contains(holder)).then_some(!has_failed)
    }

    /// A chain takes one audit of a root from each member for each day and number of passes.
    pub fn slot(&self) -> Vec<u8> {
        let day = self.time.0.div_euclid(DAY.as_nanos() as i64).to_be_bytes();
        let start = Self::slot_start(&self.chain, &self.subject);
        [&start[..], &self.auditor.0, &day, &[self.passed.len() as u8]].concat()
    }

    /// What the slots of all audits of one root on one chain start with.
    pub(crate) fn slot_start(chain: &Digest, subject: &Digest) -> Vec<u8> {
        [b"audit", &chain.0[..], &subject.0].concat()
    }

    pub(super) fn check_at(&self, time: Time) -> Result<()> {
        let fits = self.passed.len() + self.failed.len() <= MAX_AUDITED;
        BrokenRule.unless(fits, "an audit names too many holders")?;
        let is_timely = self.time <= time.plus(CLOCK_SKEW);
        BrokenRule.unless(is_timely, "the audit's time lies in the future; check the auditor's clock")?;
        BrokenRule.unless(time < self.time.plus(DAY), "the audit is over a day old")
    }
}
