//! One verdict for each URL of two crawls or collections, in bounded memory.
//!
//! Both sides are sorted on disk by URL. Each POST with its own body is compared with its like, and the
//! gravest verdict wins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warchain_common::spill::{Sorted, Sorter};
use warchain_common::{Digest, Result, Time, parallel, text};
use warchain_formats::urlkey;
use warchain_store::Cid;
use warchain_store::dag::cbor;

use crate::catch_all::{CatchAllSearch, CatchAlls};
use crate::judge::Judgement;
use crate::sighting::{CHUNK, Sighting};
use crate::standing::{self, Candidate, Case, RANK_BYTES};
use crate::{Holdings, Verdict};

const LARGEST_EDITS: usize = 10;
/// How many captures of one URL and side are gathered before those that cannot stand are dropped.
const MAX_GATHERED: usize = 64;

/// How many URLs got each verdict.
pub type Counts = BTreeMap<Verdict, u64>;

/// The verdict on one URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pairing {
    /// The URL. The ledger alone does not have it.
    pub url: Option<String>,
    /// The SHA-256 of its canonical form.
    pub url_hash: Digest,
    /// What became of it.
    pub verdict: Verdict,
    /// The capture that stands for it in the first crawl.
    #[serde(with = "text::optional")]
    pub before: Option<Cid>,
    /// And in the second.
    #[serde(with = "text::optional")]
    pub after: Option<Cid>,
    /// The time of `before`.
    pub before_time: Option<Time>,
    /// The time of `after`.
    pub after_time: Option<Time>,
    /// Why, where the verdict does not say it all.
    pub reason: Option<String>,
    /// For an edit of text, how many words left the article.
    pub removed_words: Option<u64>,
    /// And how many came into it.
    pub added_words: Option<u64>,
}

impl Pairing {
    /// How many words an edit touches.
    pub fn size(&self) -> u64 {
        self.removed_words.unwrap_or(0) + self.added_words.unwrap_or(0)
    }

    pub(crate) fn new(
        url_hash: Digest,
        judgement: Judgement,
        sides: [Option<(Cid, Option<Time>)>; 2],
    ) -> Self {
        let [(before, before_time), (after, after_time)] = sides.map(Option::unzip);
        let (Judgement { verdict, reason, words }, url) = (judgement, None);
        let (removed_words, added_words) = words.unzip();
        let (before_time, after_time) = (before_time.flatten(), after_time.flatten());
        Self {
            url,
            url_hash,
            verdict,
            before,
            after,
            before_time,
            after_time,
            reason,
            removed_words,
            added_words,
        }
    }

    fn of(judgement: Judgement, sides: [Option<&Sighting>; 2]) -> Self {
        let url = sides[1].or(sides[0]).map(|sighting| sighting.url.clone());
        let url_hash = urlkey::hash(url.as_deref().unwrap_or_default());
        Self { url, ..Self::new(url_hash, judgement, sides.map(|side| side.map(|it| (it.cid, it.time)))) }
    }
}

/// The sum of a comparison.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compared {
    /// The first crawl or collection.
    #[serde(with = "text")]
    pub before: Cid,
    /// The second.
    #[serde(with = "text")]
    pub after: Cid,
    /// How many URLs either has.
    pub urls: u64,
    /// How many got each verdict.
    pub counts: Counts,
    /// Whether only the ledger's hashes were used.
    pub ledger_only: bool,
    /// The ten edits that touch the most words.
    pub largest_edits: Vec<Pairing>,
}

impl Compared {
    pub fn new(before: Cid, after: Cid, ledger_only: bool) -> Self {
        let possible = Verdict::all().iter().filter(|verdict| ledger_only || **verdict != Verdict::Unchanged);
        let counts = possible.map(|verdict| (*verdict, 0)).collect();
        Self { before, after, urls: 0, counts, ledger_only, largest_edits: Vec::new() }
    }

    pub fn count(&mut self, pairing: &Pairing) {
        self.urls += 1;
        *self.counts.entry(pairing.verdict).or_default() += 1;
        if pairing.verdict == Verdict::Edited {
            let place = self.largest_edits.partition_point(|larger| larger.size() >= pairing.size());
            self.largest_edits.insert(place, pairing.clone());
            self.largest_edits.truncate(LARGEST_EDITS);
        }
    }
}

/// Joins the verdicts on the requests to one URL, which arrive together.
#[derive(Default)]
pub(crate) struct Gravest(Option<Pairing>);

impl Gravest {
    /// Returns the verdict on the URL before, once `next` shows that it is complete.
    pub fn push(&mut self, next: Pairing) -> Option<Pairing> {
        let Some(held) = self.0.take_if(|held| held.url_hash == next.url_hash) else {
            return self.0.replace(next);
        };
        let is_paired = |pairing: &Pairing| pairing.before.is_some() && pairing.after.is_some();
        let rank = |pairing: &Pairing| (pairing.verdict, std::cmp::Reverse(pairing.size()));
        self.0 = Some(match (is_paired(&held), is_paired(&next)) {
            (true, true) => std::cmp::min_by_key(held, next, rank),
            (true, false) => held,
            (false, true) => next,
            (false, false) if held.verdict == next.verdict => held,
            (false, false) => Pairing {
                verdict: Verdict::Variant,
                reason: Some("it was asked for with another method or body".into()),
                before: held.before.or(next.before),
                after: held.after.or(next.after),
                before_time: held.before_time.or(next.before_time),
                after_time: held.after_time.or(next.after_time),
                ..held
            },
        });
        None
    }

    pub fn finish(self) -> Option<Pairing> {
        self.0
    }
}

impl Holdings<'_> {
    /// Hands `each` the verdict on every URL of two lists of crawls, in URL order.
    pub fn compare(&self, sides: [&[Cid]; 2], each: &mut dyn FnMut(Pairing) -> Result<()>) -> Result<()> {
        let (mut sightings, total, catch_alls) = self.sort_sightings(sides)?;
        let (mut gravest, mut done) = (Gravest::default(), 0);
        loop {
            let mut cases = Vec::new();
            while cases.len() < CHUNK && sightings.peek_key().is_some() {
                cases.push(self.next_case(&mut sightings, &mut done)?);
            }
            if cases.is_empty() {
                return gravest.finish().map_or(Ok(()), each);
            }
            for pairing in parallel::map(&cases, |case| self.decide(case, &catch_alls)) {
                gravest.push(pairing?).map_or(Ok(()), &mut *each)?;
            }
            self.observer.advance("comparing", done, total);
        }
    }

    fn sort_sightings(&self, sides: [&[Cid]; 2]) -> Result<(Sorted, u64, CatchAlls)> {
        let (mut sightings, mut search, mut total) =
            (Sorter::new(self.scratch), CatchAllSearch::new(self.scratch), 0);
        for (side, crawls) in (0..).zip(sides) {
            for root in crawls {
                self.for_each_sighting(root, |url_order, sighting| {
                    total += 1;
                    search.push(side, &url_order, &sighting)?;
                    let request = sighting.request.map_or([0; 32], |digest| digest.0);
                    sightings.push(
                        &[&url_order[..], &request].concat(),
                        &[&[side][..], &sighting.rank(), &cbor::encode(&sighting)?].concat(),
                    )
                })?;
            }
        }
        Ok((sightings.finish()?, total, search.finish()?))
    }

    /// The captures of the next URL and request. Most are not yet looked at closely.
    fn next_case(&self, sightings: &mut Sorted, done: &mut u64) -> Result<Case<Sighting>> {
        let (key, mut case) = (sightings.peek_key().unwrap_or_default().to_vec(), Case::default());
        while let Some((_, value)) = sightings.next_under(&key)? {
            *done += 1;
            let side: &mut Vec<_> = &mut case[usize::from(value[0])];
            side.push(cbor::decode(&value[1 + RANK_BYTES..])?);
            if side.len() == MAX_GATHERED {
                *side = self.contenders(side, true)?;
            }
        }
        Ok(case)
    }

    /// Those of one side's captures that may come to be compared.
    fn contenders(&self, gathered: &[Sighting], may_differ: bool) -> Result<Vec<Sighting>> {
        let look = |it: &Sighting| if may_differ { self.look_closer(it) } else { Ok(it.clone()) };
        let (mut all, mut held) = (gathered.iter().map(look).collect::<Result<Vec<_>>>()?, Vec::new());
        all.sort_by_key(Candidate::rank);
        all.into_iter().for_each(|it| standing::admit(&mut held, it));
        Ok(held)
    }

    fn decide(&self, [before, after]: &Case<Sighting>, catch_alls: &CatchAlls) -> Result<Pairing> {
        // A cut matters only where the captures differ, and finding one costs a read of each head.
        let first = before.first().or(after.first());
        let may_differ = before.iter().chain(after).any(|it| first.is_some_and(|first| !first.repeats(it)));
        let case = &[self.contenders(before, may_differ)?, self.contenders(after, may_differ)?];
        let judge =
            |old: &_, new: &_| Ok(Pairing::of(self.judge(old, new, catch_alls)?, [Some(old), Some(new)]));
        Ok(standing::gravest(case, |a, b| self.are_variants(a, b), judge)?.unwrap_or_else(|| {
            let verdict = if case[1].is_empty() { Verdict::Absent } else { Verdict::New };
            Pairing::of(verdict.into(), [case[0].first(), case[1].first()])
        }))
    }
}
