//! Choosing which captures of a URL are compared, when a side has several.
//!
//! Captures with the same time have no known order, so all of them count as current.

use std::cmp::Reverse;

use warchain_common::Result;
use warchain_store::Cid;

use crate::captures::state::Candidate;
use crate::{UrlVerdict, Verdict};

/// How many different versions of one URL and request are kept on each side.
const MAX_CANDIDATES: usize = 16;

/// The captures of one URL and request on each side, by rank.
pub(crate) type Case<T> = [Vec<T>; 2];

/// Every crawl, with its side: 0 for the earlier one.
pub(crate) fn each_crawl(sides: [&[Cid]; 2]) -> impl Iterator<Item = (u8, &Cid)> {
    (0..).zip(sides).flat_map(|(side, roots)| roots.iter().map(move |root| (side, root)))
}

/// Keeps `next` if it may need to be compared. Candidates must arrive in order of rank.
pub(crate) fn admit<T: Candidate>(held: &mut Vec<T>, next: T) {
    let is_last_served = next.is_served() && !held.iter().any(T::is_served);
    let may_be_current = held.first().is_none_or(|best| best.rank() == next.rank())
        || (next.is_served() && !next.is_unreliable());
    let has_room = held.len() < MAX_CANDIDATES && !held.iter().any(|earlier| earlier.repeats(&next));
    held.extend((is_last_served || (may_be_current && has_room)).then_some(next));
}

/// The most severe verdict on any current capture and its counterpart; `None` if a side is empty.
pub(crate) fn worst<T: Candidate>(
    [before, after]: &Case<T>,
    are_variants: impl Fn(&T, &T) -> Result<bool>,
    judge: impl Fn(&T, &T) -> Result<UrlVerdict>,
) -> Result<Option<UrlVerdict>> {
    // A page that is served again is compared with what was last served, past any error or redirect.
    let was_served = before.iter().any(T::is_served);
    let (served, others): (Vec<_>, Vec<_>) =
        current(after.iter(), &are_variants)?.into_iter().partition(|new| was_served && new.is_served());
    let mut judged = Vec::new();
    for (news, is_served) in [(served, true), (others, false)].into_iter().filter(|it| !it.0.is_empty()) {
        let olds = current(before.iter().filter(|old| !is_served || old.is_served()), &are_variants)?;
        for (&old, &new) in olds.iter().flat_map(|old| news.iter().map(move |new| (old, new))) {
            let is_tied = olds.iter().filter(|other| other.rank() == old.rank()).count() > 1;
            judged.push(Judged { old, new, is_tied, result: judge(old, new)? });
        }
    }
    let of_new = after.iter().filter_map(|new| closest(&judged, |it| std::ptr::eq(it.new, new)));
    let tied = before.iter().filter(|old| judged.iter().any(|it| it.is_tied && std::ptr::eq(it.old, *old)));
    let of_tied = tied.filter_map(|old| closest(&judged, |it| std::ptr::eq(it.old, old)));
    let worst = of_new.chain(of_tied).min_by_key(|it| (it.verdict, Reverse(it.size())));
    Ok(worst.or(judged.first().map(|it| &it.result)).cloned())
}

struct Judged<'a, T> {
    old: &'a T,
    new: &'a T,
    /// Whether `old` shares its time with another, and so may have been the later one.
    is_tied: bool,
    result: UrlVerdict,
}

/// A capture's counterpart is the most similar one that is not another variant.
fn closest<'a, T>(judged: &'a [Judged<T>], is_its: impl Fn(&Judged<T>) -> bool) -> Option<&'a UrlVerdict> {
    let its = judged.iter().filter(|it| is_its(it) && it.result.verdict != Verdict::Variant);
    its.map(|it| &it.result).min_by_key(|it| (Reverse(it.verdict), it.size()))
}

/// The candidates that no better capture of the same variant replaces.
fn current<'a, T: Candidate>(
    candidates: impl Iterator<Item = &'a T>,
    are_variants: impl Fn(&T, &T) -> Result<bool>,
) -> Result<Vec<&'a T>> {
    let mut current: Vec<&T> = Vec::new();
    for candidate in candidates {
        // A redirect beside a served page does not replace that page's other variants.
        let has_served = current.iter().any(|better| better.is_served());
        let mut is_current = true;
        for better in current.iter().filter(|better| better.is_served() == has_served) {
            is_current =
                is_current && (better.rank() == candidate.rank() || are_variants(better, candidate)?);
        }
        current.extend(is_current.then_some(candidate));
    }
    Ok(current)
}
