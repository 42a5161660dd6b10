//! One page of a history, from its outline.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use warchain_common::{Digest, Result, Time};

use super::rows::{Row, Totals, load_row, rows_of};
use super::{LONG_HISTORY, Rows, is_current, read_head};
use crate::captures::url_history::{BatchCache, UrlCapture};
use crate::history::{find_disagreements, judge_next};
use crate::{History, HistoryCapture, PageForms, Sources};

pub struct PageRequest<'a> {
    pub forms: &'a PageForms,
    pub within: Duration,
    pub positions: Range<u64>,
}

pub enum PageOutcome {
    Found(History),
    /// The row at this position no longer matches its capture.
    Stale(u64),
    /// There is no outline, or the page needs the whole history.
    Unavailable,
}

/// An outline with versions numbered over the captures that one reader may see.
pub struct Renumbered {
    rows: Vec<Row>,
    totals: Totals,
}

/// An outline after access filtering; `None` if the filter removes nothing.
type Shown = Option<Renumbered>;

impl Renumbered {
    fn of(mut rows: Vec<Row>) -> Result<Self> {
        let mut totals = Totals::default();
        totals.append(&mut rows, |_| Ok(None))?;
        Ok(Self { rows, totals })
    }
}

struct Reader<'a> {
    sources: &'a Sources<'a>,
    forms: &'a PageForms,
    rows: Rows<'a>,
    totals: Totals,
    batches: BatchCache,
    /// The first position whose capture is not as its row says.
    stale: Option<u64>,
}

/// A page from the stored outline. `cached` may return an earlier result for the same key.
pub fn kept_page(
    sources: &Sources,
    page: &PageRequest,
    has_rules: bool,
    cached: impl FnOnce(String, &dyn Fn() -> Result<Shown>) -> Result<Arc<Shown>>,
) -> Result<PageOutcome> {
    let urls = &page.forms.hashes;
    let Some(head) = read_head(sources, urls)? else { return Ok(PageOutcome::Unavailable) };
    if !is_current(sources, &head)? {
        return Ok(PageOutcome::Unavailable);
    }
    let kept = Rows::Kept(sources.catalog.index, urls[0]);

    let name = format!("outline {urls:?} {:?}", (head.next_entry, head.next_capture));
    let paged = if ((has_rules && head.totals.lacks_some)
        || sources.catalog.may_hide_on_host_of(&page.forms.url, has_rules)?)
        && let Some(shown) = &*cached(name, &|| filter_rows(sources, urls, kept.read(0..head.totals.rows)?))?
    {
        page_of(sources, page, shown)?
    } else {
        Reader::new(sources, page.forms, kept, head.totals.clone()).page(page)?
    };
    // A writer may have moved rows meanwhile.
    Ok(if read_head(sources, urls)? == Some(head) { paged } else { PageOutcome::Unavailable })
}

/// A page from a temporary outline. This reads every capture, but compares only those on the page.
pub fn fresh_page(sources: &Sources, page: &PageRequest) -> Result<PageOutcome> {
    page_of(sources, page, &Renumbered::of(rows_of(sources, &sources.list_history(&page.forms.hashes)?)?)?)
}

fn page_of(sources: &Sources, page: &PageRequest, outline: &Renumbered) -> Result<PageOutcome> {
    let Renumbered { rows, totals } = outline;
    Reader::new(sources, page.forms, Rows::InMemory(rows), totals.clone()).page(page)
}

fn filter_rows(sources: &Sources, urls: &[Digest], rows: Vec<Row>) -> Result<Shown> {
    let (mut shown, mut batches, mut differs) = (Vec::new(), BatchCache::default(), false);
    for row in rows {
        if sources.store.hides(&row.cid)? {
            differs = true;
        } else if row.original.map_or(Ok(false), |original| sources.store.hides(&original))? {
            differs = true;
            shown.extend(load_row(sources, urls, &row, &mut batches)?.as_ref().map(Row::of));
        } else {
            shown.push(row);
        }
    }
    differs.then(|| Renumbered::of(shown)).transpose()
}

impl<'a> Reader<'a> {
    fn new(sources: &'a Sources<'a>, forms: &'a PageForms, rows: Rows<'a>, totals: Totals) -> Self {
        Self { sources, forms, rows, totals, batches: BatchCache::default(), stale: None }
    }

    fn page(mut self, page: &PageRequest) -> Result<PageOutcome> {
        let (count, may_disagree) = (self.totals.rows, self.totals.crawlers.len() > 1);
        if count == 0 || (may_disagree && count <= LONG_HISTORY as u64) {
            return Ok(PageOutcome::Unavailable);
        }
        // Even a page without captures tells how many versions there are.
        for position in self.totals.probes.clone().into_iter().chain([count - 1]) {
            self.read(position..position + 1)?;
        }
        let positions = page.positions.start.min(count)..page.positions.end.min(count);
        let listed = self.read(positions.clone())?;
        let mut by_request = BTreeMap::<_, Vec<_>>::new();
        for (at, (_, known)) in listed.iter().enumerate() {
            by_request.entry(known.entry.request).or_default().push(at);
        }
        let mut judged = HashMap::new();
        for places in by_request.into_values() {
            let alike = Vec::from_iter(places.iter().map(|at| &listed[*at]));
            judged.extend(places.into_iter().zip(self.judge_page(&alike)?));
        }
        let captures = Vec::from_iter((0..listed.len()).filter_map(|at| judged.remove(&at)));
        let mut disagreements = Vec::new();
        if let Some((first, _)) = listed.first().filter(|_| may_disagree) {
            let within = i64::try_from(page.within.as_nanos()).unwrap_or(i64::MAX);
            let since = first.moment.map(|moment| Time(moment.0.saturating_sub(within)));
            let earlier = self.read(self.rows.first_from(since, positions.start)?..positions.start)?;
            let skipped = earlier.len();
            let known = Vec::from_iter(earlier.into_iter().chain(listed).map(|(_, known)| known));
            disagreements = find_disagreements(self.sources, &known, skipped, page.within)?;
        }
        let (url, separate) = (self.forms.url.clone(), self.forms.separate.clone());
        Ok(self.stale.map_or(
            PageOutcome::Found(History {
                url,
                separate,
                versions: self.totals.versions,
                captures,
                disagreements,
            }),
            PageOutcome::Stale,
        ))
    }

    /// Judges captures of one request, reading earlier ones only until each has found its counterpart.
    fn judge_page(&mut self, listed: &[&(Row, UrlCapture)]) -> Result<Vec<HistoryCapture>> {
        let (mut earlier, mut prior) = (Vec::new(), listed.first().and_then(|(row, _)| row.prior));
        loop {
            for _ in 0..=2 * earlier.len() {
                let Some(position) = prior else { break };
                let found = self.read(position..position + 1)?.pop();
                prior = found.as_ref().and_then(|(row, _)| row.prior).filter(|it| *it < position);
                earlier.extend(found.map(|(_, known)| known));
            }
            let (mut variants, mut judged) = (Vec::new(), Vec::new());
            for known in earlier.iter().rev() {
                judge_next(self.sources, &mut variants, known)?;
            }
            for (row, known) in listed {
                let step = judge_next(self.sources, &mut variants, known)?;
                if !step.is_settled && prior.is_some() {
                    break;
                }
                judged.push(HistoryCapture::new(known, self.forms, row.version, step, &self.sources.trusted));
            }
            if judged.len() == listed.len() {
                return Ok(judged);
            }
        }
    }

    fn read(&mut self, positions: Range<u64>) -> Result<Vec<(Row, UrlCapture)>> {
        let mut found = Vec::new();
        for (position, row) in positions.clone().zip(self.rows.read(positions)?) {
            match load_row(self.sources, &self.forms.hashes, &row, &mut self.batches)? {
                Some(known) if known.version_key() == row.key => found.push((row, known)),
                _ => self.stale = self.stale.or(Some(position)),
            }
        }
        Ok(found)
    }
}
