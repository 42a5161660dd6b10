//! One verdict for each page of two crawls or collections, in bounded memory.
//!
//! Both sides are sorted on disk by page, so the forms of one address meet. POSTs are paired by their bodies, and the most severe verdict wins.

pub(crate) mod ledger_only;
pub(crate) mod result;
pub(crate) mod selection;

use rayon::prelude::*;
use warchain_common::external_sort::{Sorted, Sorter};
use warchain_common::{Digest, Result};
use warchain_formats::url_forms::{FORMS, PageUrl};
use warchain_formats::urlkey;
use warchain_store::Cid;
use warchain_store::dag::cbor;

use self::result::{EachVerdict, PageId, UrlVerdict, WorstPerPage};
use self::selection::{Case, each_crawl};
use crate::captures::state::{Candidate, RANK_BYTES};
use crate::captures::summary::{CHUNK, Summary};
use crate::forms::split::{Answer, SplitSearch, Splits};
use crate::judge::catch_all::{CatchAllSearch, CatchAlls};
use crate::judge::{are_variants, judge_captures};
use crate::{Sources, Verdict};

/// Once a URL has this many captures on one side, those that cannot be compared are dropped.
const MAX_GATHERED: usize = 64;

/// The captures of both sides, and what only all of them together can show.
struct Summaries {
    sorted: Sorted,
    total: u64,
    catch_alls: CatchAlls,
    splits: Splits,
}

/// Calls `each` with the verdict on every page of two lists of crawls, in URL order.
pub fn compare(sources: &Sources, sides: [&[Cid]; 2], each: &mut EachVerdict) -> Result<()> {
    let Summaries { mut sorted, total, catch_alls, splits } = sort_summaries(sources, sides)?;
    let (mut worst, mut done) = (WorstPerPage::default(), 0);
    loop {
        let mut cases = Vec::new();
        while cases.len() < CHUNK && sorted.peek_key().is_some() {
            cases.extend(next_cases(sources, &mut sorted, &splits, &mut done)?);
        }
        if cases.is_empty() {
            return worst.flush(each);
        }
        let results: Vec<_> = cases.par_iter().map(|(_, case)| decide(sources, case, &catch_alls)).collect();
        for ((page, _), result) in cases.iter().zip(results) {
            worst.push(*page, result?, each)?;
        }
        sources.observer.advance("comparing", done, total);
    }
}

fn sort_summaries(sources: &Sources, sides: [&[Cid]; 2]) -> Result<Summaries> {
    let (mut summaries, mut total) = (Sorter::new(sources.scratch), 0);
    let (mut catch_alls, mut splits) =
        (CatchAllSearch::new(sources.scratch), SplitSearch::new(sources.scratch));
    for (crawl, (side, root)) in (0..).zip(each_crawl(sides)) {
        sources.for_each_summary(root, |summary| {
            let PageUrl { page, form } = PageUrl::of(&summary.url);
            let order = [urlkey::surt(&page).as_bytes(), b"\0", page.as_bytes(), b"\0"].concat();
            total += 1;
            catch_alls.push(side, &order, &summary)?;
            splits.push(&Digest::of(&order), crawl, form, Answer::of_summary(&summary))?;
            let request = summary.request.map_or([0; 32], |digest| digest.0);
            summaries.push(
                &[&order[..], &request].concat(),
                &[&[side][..], &summary.rank(), &[form], &cbor::encode(&summary)?].concat(),
            )
        })?;
    }
    let (splits, catch_alls) = (splits.finish()?, catch_alls.finish()?);
    Ok(Summaries { sorted: summaries.finish()?, total, catch_alls, splits })
}

/// The captures of the next address and request, for each page that the address has. Most are not yet checked for
/// truncation.
fn next_cases(
    sources: &Sources,
    summaries: &mut Sorted,
    splits: &Splits,
    done: &mut u64,
) -> Result<Vec<(PageId, Case<Summary>)>> {
    let key = summaries.peek_key().unwrap_or_default().to_vec();
    let address = Digest::of(&key[..key.len() - size_of::<Digest>()]);
    let (split, mut cases) = (splits.of(&address), <[Case<Summary>; FORMS]>::default());
    while let Some((_, value)) = summaries.next_under(&key)? {
        *done += 1;
        let side = &mut cases[usize::from(split.part_of(value[1 + RANK_BYTES]))][usize::from(value[0])];
        side.push(cbor::decode(&value[2 + RANK_BYTES..])?);
        if side.len() == MAX_GATHERED {
            *side = select_candidates(sources, side, true)?;
        }
    }
    let filled = (0..).zip(cases).filter(|(_, case)| case.iter().any(|side| !side.is_empty()));
    Ok(filled.map(|(part, case)| ((address, part), case)).collect())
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
    let judge = |old: &Summary, new: &Summary| {
        // The page has not moved again: the crawler got only as far as the redirect to it.
        let is_unfollowed = new.forwards_to().is_some()
            && old.forwards_to().is_none()
            && PageUrl::of(&old.url).form != PageUrl::of(&new.url).form;
        let judgement = match is_unfollowed {
            true => Verdict::Absent.because("it has only a redirect from another form of the address"),
            false => judge_captures(sources, old, new, catch_alls)?,
        };
        Ok(UrlVerdict::of(judgement, [Some(old), Some(new)]))
    };
    Ok(selection::worst(case, |a, b| are_variants(sources, a, b), judge)?.unwrap_or_else(|| {
        let verdict = if case[1].is_empty() { Verdict::Absent } else { Verdict::New };
        UrlVerdict::of(verdict.into(), [case[0].first(), case[1].first()])
    }))
}
