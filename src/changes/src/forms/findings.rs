//! Looking through the crawls that have several forms of one address, for any that got different content.
//!
//! A site that redirects to https has both forms in every crawl, so what was found is kept in the index, and a
//! later question looks only at newer crawls. No answer depends on what is kept.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result};
use warchain_formats::url_forms::Form;
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_store::Cid;
use warchain_store::dag::cbor;
use warchain_store::index::{IndexChanges, Posting, Records};

use super::split::{Answer, Answers, Split, pairs};
use crate::Sources;
use crate::captures::url_history::BatchCache;

/// The hash of an address with https and without `www.` → [`Findings`].
const FINDINGS: Records = Records("findings on forms");

/// A form that the ledger or the catalog knows, and its URL's hash.
pub(super) type KnownForm = (Form, Digest);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings {
    /// The first numbers in the catalog and in the ledger's index that were not looked at.
    next_crawl: u32,
    next_batch: u32,
    differences: Vec<FormDifference>,
    /// How many steps were needed beyond what the index had kept.
    #[serde(skip)]
    pub work: usize,
    /// Whether a crawl was still being indexed, so that it must be looked at again.
    #[serde(skip)]
    is_provisional: bool,
}

/// Two forms from which one crawl got different content, with a capture of each.
#[derive(Serialize, Deserialize)]
struct FormDifference {
    forms: [Form; 2],
    captures: [Cid; 2],
    /// `None` if only the ledger has it.
    crawl: Option<Cid>,
}

#[derive(Clone, Copy, PartialEq)]
enum Listing {
    Catalog,
    Ledger,
}

impl Listing {
    /// The first `limit` places or more, from a crawl or batch on.
    fn places(self, sources: &Sources, url: &Digest, number: u32, limit: usize) -> Result<Vec<Posting>> {
        match self {
            Self::Catalog => sources.catalog.postings_of_url(url, (number, 0), limit),
            Self::Ledger => sources.ledger.postings_of_url(url, (number, 0), limit),
        }
    }

    fn places_in(self, sources: &Sources, url: &Digest, number: u32) -> Result<Vec<Posting>> {
        let mut limit = 4;
        loop {
            let mut places = self.places(sources, url, number, limit)?;
            places.retain(|place| place.owner == number);
            if places.len() < limit {
                return Ok(places);
            }
            limit *= 4;
        }
    }

    /// What the captures of a URL in one crawl or batch show, apart from the withheld ones.
    fn answers(self, sources: &Sources, url: &Digest, number: u32) -> Result<Vec<(Cid, Answer)>> {
        let (places, mut answers) = (self.places_in(sources, url, number)?, Vec::new());
        if self == Self::Ledger {
            for known in sources.committed_at(&[*url], &places, &mut BatchCache::default())? {
                answers.extend(Answer::of_entry(&known.entry).map(|answer| (known.cid, answer)));
            }
            return Ok(answers);
        }
        for cid in sources.catalog.captures_at(&places)? {
            sources.observer.fail_if_abandoned()?;
            if !sources.store.hides(&cid)?
                && let Some((summary, _)) = sources.summarize_one(&cid, None)?
            {
                answers.extend(Answer::of_summary(&summary).map(|answer| (cid, answer)));
            }
        }
        Ok(answers)
    }
}

impl Findings {
    /// What this reader can see of the `known` forms of the address with the hash `page`.
    pub fn of(sources: &Sources, page: &Digest, known: &[KnownForm]) -> Result<Self> {
        let kept = sources.catalog.index.record(FINDINGS, &page.0)?;
        let mut findings: Self = kept.and_then(|it| cbor::decode(&it).ok()).unwrap_or_default();
        if !findings.still_hold(sources)? {
            findings = Self::default();
        }
        for listing in [Listing::Catalog, Listing::Ledger] {
            while let Some((number, forms)) = findings.next_with_several(sources, listing, known)? {
                if pairs(forms.len()).any(|(a, b)| !findings.split().covers([forms[a].0, forms[b].0])) {
                    let examined = Error::if_available(findings.examine(sources, listing, number, &forms))?;
                    findings.is_provisional |= examined.is_none();
                }
            }
        }
        Ok(findings)
    }

    /// For findings that were made without an access filter.
    pub fn keep(&self, page: &Digest, changes: &mut IndexChanges) -> Result<()> {
        if !self.is_provisional {
            changes.set(FINDINGS, page.0, cbor::encode(self)?);
        }
        Ok(())
    }

    pub fn split(&self) -> Split {
        let mut split = Split::default();
        self.differences.iter().for_each(|difference| split.add(difference.forms));
        split
    }

    /// Whether a crawl got something from this form that it did not get from another.
    pub fn has_differed(&self, form: Form) -> bool {
        self.differences.iter().any(|difference| difference.forms.contains(&form))
    }

    fn still_hold(&self, sources: &Sources) -> Result<bool> {
        for FormDifference { captures: [one, other], crawl, .. } in &self.differences {
            let is_kept = crawl.as_ref().map_or(Ok(true), |crawl| sources.catalog.has(crawl))?;
            if !is_kept || sources.store.hides(one)? || sources.store.hides(other)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next crawl or batch that has two forms or more, and those forms.
    fn next_with_several(
        &mut self,
        sources: &Sources,
        listing: Listing,
        known: &[KnownForm],
    ) -> Result<Option<(u32, Vec<KnownForm>)>> {
        let next = if listing == Listing::Catalog { &mut self.next_crawl } else { &mut self.next_batch };
        loop {
            sources.observer.fail_if_abandoned()?;
            let mut firsts = Vec::new();
            // The forms with http and www come first. They most often redirect, which spares reading the others.
            for form in known.iter().rev() {
                firsts
                    .extend(listing.places(sources, &form.1, *next, 1)?.first().map(|it| (it.owner, *form)));
            }
            firsts.sort_by_key(|(number, _)| *number);
            let [(first, _), (second, _), ..] = firsts[..] else { return Ok(None) };
            self.work += 1;
            if first == second {
                *next = first + 1;
                let forms = firsts.into_iter().filter(|(number, _)| *number == first).map(|(_, form)| form);
                return Ok(Some((first, forms.collect())));
            }
            *next = second;
        }
    }

    fn examine(
        &mut self,
        sources: &Sources,
        listing: Listing,
        number: u32,
        forms: &[KnownForm],
    ) -> Result<()> {
        let crawl = match listing {
            Listing::Catalog => sources.catalog.crawl_numbered(number)?,
            Listing::Ledger => None,
        };
        if let Some(crawl) = &crawl {
            self.is_provisional |= !sources.catalog.has(crawl)?;
        }
        // The content says more than its entries.
        if listing == Listing::Ledger
            && sources.catalog.has(&sources.ledger.batch(number)?.commitment.batch.statement.root()?)?
        {
            return Ok(());
        }
        let mut shown = Vec::new();
        for (at, (form, url)) in forms.iter().enumerate() {
            if shown.is_empty() && at + 1 == forms.len() {
                break;
            }
            let (found, mut answers) = (listing.answers(sources, url, number)?, Answers::default());
            let example = found.first().map(|(cid, _)| *cid);
            self.work += found.len();
            found.into_iter().for_each(|(_, answer)| answers.add(answer));
            shown.extend(example.filter(|_| !answers.forwards).map(|cid| (*form, cid, answers)));
        }
        for (one, other) in pairs(shown.len()).map(|(a, b)| (&shown[a], &shown[b])) {
            let (forms, captures) = ([one.0, other.0], [one.1, other.1]);
            if !self.split().covers(forms) && one.2.differ_from(&other.2) && !is_of_originals(sources, crawl)?
            {
                self.differences.push(FormDifference { forms, captures, crawl });
            }
        }
        Ok(())
    }
}

/// Whether a crawl only gathers the originals of a pin's revisits, which come from any number of real crawls.
fn is_of_originals(sources: &Sources, crawl: Option<Cid>) -> Result<bool> {
    let gathered = sources.store.typed_roots().list(RootKind::Originals)?;
    Ok(gathered.iter().any(|(_, originals)| Some(*originals) == crawl))
}
