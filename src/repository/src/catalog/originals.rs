//! Finding the capture that a revisit repeats, or that a new one may refer to.

use std::cmp::Reverse;

use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::{Capture, MatchBasis, Original};
use warchain_formats::urlkey;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::index::{Order, Posting};

use super::url_index::{key_of, position, url_mark};
use super::{Catalog, ORIGINALS_BY_DIGEST, ORIGINALS_BY_URL, digest_key, seconds, wrong_digest_key};

/// Reading a capture costs about as much as reading this many postings.
const POSTINGS_PER_CAPTURE: usize = 256;

/// Ranks the candidates of one second. Lower is better.
fn rank(original: &Original) -> impl Ord + use<> {
    (original.is_doubtful(), original.basis, Reverse(original.capture.time), original.cid)
}

impl Catalog<'_> {
    /// A URL's latest capture that is not a revisit and that `fits` accepts, in a crawl that is `in_scope`.
    pub fn latest_original(
        &self,
        url: &str,
        in_scope: &dyn Fn(&Cid) -> Result<bool>,
        fits: &dyn Fn(&Capture) -> Result<bool>,
    ) -> Result<Option<(Cid, Capture)>> {
        let hash = urlkey::hash(url);
        let mut found_postings: Vec<Posting> =
            self.index.postings(ORIGINALS_BY_URL, hash.short_key())?.collect::<Result<_, _>>()?;
        found_postings.sort_by_key(|posting| Reverse(posting.value));
        let read = |posting: &Posting| -> Result<_> {
            let is_admitted =
                self.crawl_numbered(posting.owner)?.map_or(Ok(false), |crawl| in_scope(&crawl))?;
            let Some(cid) = (if is_admitted { self.capture_at(posting)? } else { None }) else {
                return Ok(None);
            };
            let capture = Capture::read(self.store, &cid)?;
            Ok((urlkey::hash(&capture.url) == hash && fits(&capture)?).then_some((cid, capture)))
        };
        for same_second in found_postings.chunk_by(|a, b| a.value == b.value) {
            let found = same_second.iter().map(|posting| Error::if_available(read(posting)));
            let found = found.collect::<Result<Vec<_>>>()?;
            if let Some(latest) =
                found.into_iter().flatten().flatten().max_by_key(|(cid, capture)| (capture.time, *cid))
            {
                return Ok(Some(latest));
            }
        }
        Ok(None)
    }

    /// The original of a revisit: a capture of the URL that it names, or else any with its digest. A
    /// truncated or mismatching one is the last choice.
    pub fn original_of(&self, revisit: &Capture) -> Result<Option<Original>> {
        self.original_among(revisit, &|_| true)
    }

    /// As [`Catalog::original_of`], for a revisit that no earlier capture of the URLs `searched` fits. Their
    /// captures are not read again unless one with its digest has come.
    pub fn late_original_of(&self, revisit: &Capture, searched: &[Digest]) -> Result<Option<Original>> {
        let url = urlkey::hash(revisit.original_url());
        let is_searched = searched.contains(&url) && revisit.original_time() <= revisit.time;
        let Some(digest) = revisit.repeated_digest().filter(|_| is_searched) else {
            return self.original_of(revisit);
        };
        for key in [digest_key(&digest), wrong_digest_key(&digest, &url)] {
            if self.index.postings(ORIGINALS_BY_DIGEST, key)?.next().is_some() {
                return self.original_of(revisit);
            }
        }
        Ok(None)
    }

    /// As [`Catalog::original_of`], but only in the crawls that are `in_scope`.
    pub fn original_among(
        &self,
        revisit: &Capture,
        in_scope: &dyn Fn(&Cid) -> bool,
    ) -> Result<Option<Original>> {
        if revisit.refers_to.is_none() {
            return Ok(None);
        }
        let by_url = (ORIGINALS_BY_URL, urlkey::hash(revisit.original_url()).short_key());
        let by_digest = revisit.repeated_digest().map(|digest| (ORIGINALS_BY_DIGEST, digest_key(&digest)));
        let (wanted, mut fallback) = (seconds(revisit.original_time()), None);
        for (table, key) in [by_url].into_iter().chain(by_digest) {
            let (mut postings, mut found_postings) = (self.index.postings(table, key)?, Vec::new());
            // Postings are not sorted by time. If there are many, a search by time runs alongside, and the
            // first to finish decides.
            let mut has_more = || -> Result<bool> {
                let before = found_postings.len();
                for posting in postings.by_ref().take(POSTINGS_PER_CAPTURE) {
                    found_postings.push(posting?);
                }
                Ok(found_postings.len() - before == POSTINGS_PER_CAPTURE)
            };
            if table == ORIGINALS_BY_URL
                && has_more()?
                && let Some(original) = self.original_by_time(revisit, in_scope, &mut has_more)?
            {
                return Ok(Some(original));
            }
            while has_more()? {}
            // Without a digest, only the time can fit, and a posting has that.
            if by_digest.is_none() {
                let is_exact = revisit.refers_to.as_ref().is_some_and(|it| it.time.is_some());
                found_postings.retain(|it| it.value == wanted || (!is_exact && it.value < wanted));
            }
            // The latest up to the time named, or else the next.
            found_postings.sort_by_key(|posting| (posting.value > wanted, posting.value.abs_diff(wanted)));
            for same_second in found_postings.chunk_by(|a, b| a.value == b.value) {
                let mut fitting = Vec::new();
                for posting in same_second {
                    if self.crawl_numbered(posting.owner)?.is_some_and(|crawl| in_scope(&crawl)) {
                        fitting.extend(Error::if_available(self.candidate(revisit, posting))?.flatten());
                    }
                }
                match fitting.into_iter().min_by_key(rank) {
                    Some(best) if !best.is_doubtful() => return Ok(Some(best)),
                    doubtful => fallback = fallback.or(doubtful),
                }
            }
        }
        Ok(fallback)
    }

    /// The latest intact original up to the revisit's time. Gives up when `should_continue` says no.
    fn original_by_time(
        &self,
        revisit: &Capture,
        in_scope: &dyn Fn(&Cid) -> bool,
        should_continue: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<Option<Original>> {
        let (key, mark) = (key_of(revisit.original_url()), url_mark(revisit.original_url()));
        let after = |second: u32| position(&key, Time((i64::from(second) + 1) * 1_000_000_000));
        let (range, mut best) = (after(0)..after(seconds(revisit.original_time())), None::<Original>);
        for row in self.rows_of_each_crawl(range, Order::Descending, None)? {
            let row = row?;
            if best.as_ref().is_some_and(|best| seconds(best.capture.time) != seconds(Some(row.time))) {
                break;
            }
            if !should_continue()? {
                return Ok(None);
            }
            if row.url_mark == mark && in_scope(&row.crawl) {
                let found = Error::if_available(self.as_original(revisit, row.cid))?.flatten();
                best = best.into_iter().chain(found.filter(|it| !it.is_doubtful())).min_by_key(rank);
            }
        }
        Ok(best)
    }

    fn candidate(&self, revisit: &Capture, posting: &Posting) -> Result<Option<Original>> {
        self.capture_at(posting)?.map_or(Ok(None), |cid| self.as_original(revisit, cid))
    }

    fn as_original(&self, revisit: &Capture, cid: Cid) -> Result<Option<Original>> {
        let capture = Capture::read(self.store, &cid)?;
        let Some(basis) = revisit.basis_for(&capture) else { return Ok(None) };
        let fits = basis != MatchBasis::EarlierCapture || self.confirms(revisit, &capture)?;
        Ok(fits.then_some(Original { cid, capture, basis }))
    }

    /// Checks a match by URL against the revisit's digest or, failing that, the record id that it names.
    fn confirms(&self, revisit: &Capture, guess: &Capture) -> Result<bool> {
        if let Some(digest) = revisit.repeated_digest() {
            return guess.has_digest(&digest, self.store);
        }
        let Some(named) = revisit.read_head(self.store)?.and_then(|it| it.uri("WARC-Refers-To")) else {
            return Ok(true);
        };
        let id = guess.read_head(self.store)?.and_then(|it| it.uri("WARC-Record-ID"));
        Ok(id.is_none_or(|id| id.eq_ignore_ascii_case(&named)))
    }
}
