//! The verdict on two ledger entries, when their content is not here.

use warchain_ledger::chain::Entry;

use super::by_status;
use crate::Verdict;
use crate::captures::state::PageState;
use crate::verdict::Judgement;

pub(crate) fn are_variants(a: &Entry, b: &Entry) -> bool {
    a.variant != b.variant
        && [a, b]
            .iter()
            .all(|entry| entry.variant != [0; 3] && PageState::of(entry.status) == PageState::Served)
}

/// Whether any of the `earlier` entries was served in the same variant as `entry`.
pub(crate) fn has_counterpart<'a>(entry: &Entry, mut earlier: impl Iterator<Item = &'a Entry>) -> bool {
    earlier.any(|other| PageState::of(other.status) == PageState::Served && !are_variants(other, entry))
}

/// Labels may change with an edit, so `after` is a variant only if it [`has_counterpart`] elsewhere.
pub(crate) fn judge_entries(before: &Entry, after: &Entry, has_counterpart: bool) -> Judgement {
    if before.capture == after.capture {
        return Verdict::Identical.into();
    }
    let says_nothing =
        |entry: &Entry| entry.status == Some(304) || (entry.is_revisit() && entry.status.is_none());
    if let Some(judgement) =
        by_status(before.status, after.status).filter(|_| !says_nothing(before) && !says_nothing(after))
    {
        return judgement;
    }
    if [before, after].iter().any(|entry| entry.is_revisit() || says_nothing(entry)) {
        Verdict::Unknown.because("the ledger has no document hash for a revisit or \"not modified\"")
    } else if before.document == after.document || PageState::of(after.status) != PageState::Served {
        Verdict::Unchanged.into()
    } else if [before, after].iter().any(|entry| entry.truncated || entry.status == Some(206)) {
        Verdict::Unknown.because("one is cut short")
    } else if !are_variants(before, after) {
        Verdict::Edited.into()
    } else if has_counterpart {
        Verdict::Variant.because("their languages or negotiating headers differ")
    } else {
        Verdict::Edited.because("its language or negotiating headers differ too, so it may be a variant")
    }
}
