//! One verdict for each URL of two crawls or collections, in bounded memory.
//!
//! Both sides are sorted on disk by URL. POSTs are paired by their bodies, and the most severe verdict wins.

pub(crate) mod ledger_only;
pub(crate) mod result;
pub(crate) mod selection;

use rayon::prelude::*;
use warchain_common::Result;
use warchain_common::external_sort::{Sorted, Sorter};
use warchain_store::Cid;
use warchain_store::dag::cbor;

use self::result::{EachVerdict, UrlVerdict, WorstPerUrl};
use self::selection::Case;
use crate::captures::state::{Candidate, RANK_BYTES};
use crate::captures::summary::{CHUNK, Summary};
use crate::judge::catch_all::{CatchAllSearch, CatchAlls};
use crate::judge::{are_variants, judge_captures};
use crate::{Sources, Verdict};

/// Once a URL has this many captures on one side, those that cannot be compared are dropped.
const MAX_GATHERED: usize = 64;

/// Calls `each` with the verdict on every URL of two lists of crawls, in URL order.
pub fn compare(sources: &Sources, sides: [&[Cid]; 2], each: &mut EachVerdict) -> Result<()> {
    let (mut summaries, total, catch_alls) = sort_summaries(sources, sides)?;
    let (mut worst, mut done) = (WorstPerUrl::default(), 0);
    loop {
        let mut cases = Vec::new();
        while cases.len() < CHUNK && summaries.peek_key().is_some() {
            cases.push(next_case(sources, &mut summaries, &mut done)?);
        }
        if cases.is_empty() {
            return worst.finish().map_or(Ok(()), each);
        }
        for result in cases.par_iter().map(|case| decide(sources, case, &catch_alls)).collect::<Vec<_>>() {
            worst.push(result?).map_or(Ok(()), &mut *each)?;
        }
        sources.observer.advance("comparing", done, total);
    }
}

fn sort_summaries(sources: &Sources, sides: [&[Cid]; 2]) -> Result<(Sorted, u64, CatchAlls)> {
    let (mut summaries, mut search, mut total) =
        (Sorter::new(sources.scratch), CatchAllSearch::new(sources.scratch), 0);
    for (side, crawls) in (0..).zip(sides) {
        for root in crawls {
            sources.for_each_summary(root, |url_order, summary| {
                total += 1;
                search.push(side, &url_order, &summary)?;
                let request = summary.request.map_or([0; 32], |digest| digest.0);
                summaries.push(
                    &[&url_order[..], &request].concat(),
                    &[&[side][..], &summary.rank(), &cbor::encode(&summary)?].concat(),
                )
            })?;
        }
    }
    Ok((summaries.finish()?, total, search.finish()?))
}

/// The captures of the next URL and request. Most are not yet checked for truncation.
fn next_case(sources: &Sources, summaries: &mut Sorted, done: &mut u64) -> Result<Case<Summary>> {
    let (key, mut case) = (summaries.peek_key().unwrap_or_default().to_vec(), Case::default());
    while let Some((_, value)) = summaries.next_under(&key)? {
        *done += 1;
        let side: &mut Vec<_> = &mut case[usize::from(value[0])];
        side.push(cbor::decode(&value[1 + RANK_BYTES..])?);
        if side.len() == MAX_GATHERED {
            *side = select_candidates(sources, side, true)?;
        }
    }
    Ok(case)
}

/// The captures of one side that may need to be compared.
fn select_candidates(sources: &Sources, side: &[Summary], may_differ: bool) -> Result<Vec<Summary>> {
    let look = |it: &Summary| if may_differ { sources.check_truncation(it) } else { Ok(it.clone()) };
    let (mut all, mut held) = (side.iter().map(look).collect::<Result<Vec<_>>>()?, Vec::new());
    all.sort_by_key(Candidate::rank);
    all.into_iter().for_each(|it| selection::admit(&mut held, it));
    Ok(held)
}

fn decide(sources: &Sources, case: &Case<Summary>, catch_alls: &CatchAlls) -> Result<UrlVerdict> {
    let [before, after] = case;
    // Truncation matters only if the captures differ, and checking for it reads each HTTP head.
    let first = before.first().or(after.first());
    let may_differ = before.iter().chain(after).any(|it| first.is_some_and(|first| !first.repeats(it)));
    let case =
        &[select_candidates(sources, before, may_differ)?, select_candidates(sources, after, may_differ)?];
    let judge = |old: &_, new: &_| {
        Ok(UrlVerdict::of(judge_captures(sources, old, new, catch_alls)?, [Some(old), Some(new)]))
    };
    Ok(selection::worst(case, |a, b| are_variants(sources, a, b), judge)?.unwrap_or_else(|| {
        let verdict = if case[1].is_empty() { Verdict::Absent } else { Verdict::New };
        UrlVerdict::of(verdict.into(), [case[0].first(), case[1].first()])
    }))
}
