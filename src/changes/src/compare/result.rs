//! The verdict on each URL, and the totals of a comparison.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time, text};
use warchain_formats::url_forms::{FORMS, Form};
use warchain_formats::urlkey;
use warchain_store::Cid;

use crate::Verdict;
use crate::captures::summary::Summary;
use crate::verdict::Judgement;

const LARGEST_EDITS: usize = 10;

/// Receives the verdict on each URL.
pub type EachVerdict<'a> = dyn FnMut(UrlVerdict) -> Result<()> + 'a;

/// How many URLs got each verdict.
pub type Counts = BTreeMap<Verdict, u64>;

/// The verdict on one URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct UrlVerdict {
    /// The URL of `after`, or else of `before`. The ledger alone does not have it.
    pub url: Option<String>,
    /// The URL of `before`, which may be another form of the address.
    pub before_url: Option<String>,
    /// The SHA-256 of its canonical form.
    pub url_hash: Digest,
    /// The verdict.
    pub verdict: Verdict,
    /// The capture that represents it in the first crawl.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub before: Option<Cid>,
    /// The capture that represents it in the second crawl.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub after: Option<Cid>,
    /// The time of `before`.
    pub before_time: Option<Time>,
    /// The time of `after`.
    pub after_time: Option<Time>,
    /// An explanation, if the verdict needs one.
    pub reason: Option<String>,
    /// For an edit of text, how many words left the article.
    pub removed_words: Option<u64>,
    /// For an edit of text, how many words were added to the article.
    pub added_words: Option<u64>,
}

impl UrlVerdict {
    /// How many words an edit touches.
    pub fn size(&self) -> u64 {
        self.removed_words.unwrap_or(0) + self.added_words.unwrap_or(0)
    }

    /// The earlier capture's address, if the page has since moved to another form of it.
    pub fn former_url(&self) -> Option<&str> {
        self.before_url.as_deref().filter(|url| urlkey::hash(url) != self.url_hash)
    }

    pub(crate) fn new(
        url_hash: Digest,
        judgement: Judgement,
        sides: [Option<(Cid, Option<Time>)>; 2],
    ) -> Self {
        let [before, after] = sides.map(|side| side.map(|(cid, _)| cid));
        let [before_time, after_time] = sides.map(|side| side?.1);
        let (removed_words, added_words) = judgement.words.unzip();
        Self {
            url: None,
            before_url: None,
            url_hash,
            verdict: judgement.verdict,
            before,
            after,
            before_time,
            after_time,
            reason: judgement.reason,
            removed_words,
            added_words,
        }
    }

    pub(crate) fn of(judgement: Judgement, sides: [Option<&Summary>; 2]) -> Self {
        let url = sides[1].or(sides[0]).map(|summary| summary.url.clone());
        let url_hash = urlkey::hash(url.as_deref().unwrap_or_default());
        let before_url = sides[0].map(|summary| summary.url.clone());
        Self {
            url,
            before_url,
            ..Self::new(url_hash, judgement, sides.map(|side| side.map(|it| (it.cid, it.time))))
        }
    }
}

/// The totals of a comparison.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Compared {
    /// The first crawl or collection.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub before: Cid,
    /// The second.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub after: Cid,
    /// How many URLs either has.
    pub urls: u64,
    /// How many got each verdict.
    pub counts: Counts,
    /// Whether only the ledger's hashes were used.
    pub ledger_only: bool,
    /// The ten edits that touch the most words.
    pub largest_edits: Vec<UrlVerdict>,
}

impl Compared {
    pub fn new(before: Cid, after: Cid, ledger_only: bool) -> Self {
        let possible = Verdict::all().iter().filter(|verdict| ledger_only || **verdict != Verdict::Unchanged);
        let counts = possible.map(|verdict| (*verdict, 0)).collect();
        Self { before, after, urls: 0, counts, ledger_only, largest_edits: Vec::new() }
    }

    pub fn count(&mut self, result: &UrlVerdict) {
        self.urls += 1;
        *self.counts.entry(result.verdict).or_default() += 1;
        if result.verdict == Verdict::Edited {
            let place = self.largest_edits.partition_point(|larger| larger.size() >= result.size());
            self.largest_edits.insert(place, result.clone());
            self.largest_edits.truncate(LARGEST_EDITS);
        }
    }
}

/// Which page a verdict is on: a hash that all forms of its address share, and the part that [`Split`] gives it.
///
/// [`Split`]: crate::forms::split::Split
pub(crate) type PageId = (Digest, Form);

/// Merges the verdicts on all requests to one page. Those on the forms of one address must arrive together.
#[derive(Default)]
pub(crate) struct WorstPerPage {
    address: Option<Digest>,
    parts: [Option<UrlVerdict>; FORMS],
}

impl WorstPerPage {
    pub fn push(&mut self, (address, part): PageId, next: UrlVerdict, each: &mut EachVerdict) -> Result<()> {
        if self.address.replace(address) != Some(address) {
            self.flush(each)?;
        }
        let slot = &mut self.parts[usize::from(part)];
        *slot = Some(match slot.take() {
            Some(held) => worse(held, next),
            None => next,
        });
        Ok(())
    }

    pub fn flush(&mut self, each: &mut EachVerdict) -> Result<()> {
        self.parts.iter_mut().filter_map(Option::take).try_for_each(each)
    }
}

fn worse(held: UrlVerdict, next: UrlVerdict) -> UrlVerdict {
    let is_paired = |result: &UrlVerdict| result.before.is_some() && result.after.is_some();
    let rank = |result: &UrlVerdict| (result.verdict, std::cmp::Reverse(result.size()));
    match (is_paired(&held), is_paired(&next)) {
        (true, true) => std::cmp::min_by_key(held, next, rank),
        (true, false) => held,
        (false, true) => next,
        (false, false) if held.verdict == next.verdict => held,
        (false, false) => {
            let (old, new) = if held.before.is_some() { (held, next) } else { (next, held) };
            UrlVerdict {
                verdict: Verdict::Variant,
                reason: Some("it was asked for with another method or body".into()),
                before: old.before,
                before_time: old.before_time,
                before_url: old.before_url,
                ..new
            }
        }
    }
}
