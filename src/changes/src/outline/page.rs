//! One page of a history, from its outline.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use warchain_common::{Digest, Result, Time};
use warchain_formats::urlkey;

use super::rows::{Row, Totals};
use super::{LONG, Rows};
use crate::known::{Batches, Known};
use crate::{History, Holdings, Visit};

/// Which captures of a history to give.
pub struct Page<'a> {
    pub url: &'a str,
    pub within: Duration,
    pub positions: Range<u64>,
}

/// Whether there is any rule or erasure.
#[derive(Clone, Copy, PartialEq)]
pub enum Screening {
    Nothing,
    Something,
}

pub enum Paged {
    Given(History),
    /// The row at this position is not what the reader finds there.
    Doubted(u64),
    /// No outline will do: there is none, or the page needs the whole history.
    Unavailable,
}

/// An outline that is numbered for one reader.
pub struct Renumbered {
    rows: Vec<Row>,
    totals: Totals,
}

/// An outline as a screen leaves it; `None` if that changes nothing.
type Shown = Option<Renumbered>;

impl Renumbered {
    fn of(mut rows: Vec<Row>) -> Result<Self> {
        let mut totals = Totals::default();
        totals.append(&mut rows, |_| Ok(None))?;
        Ok(Self { rows, totals })
    }
}

struct Reader<'a> {
    holdings: &'a Holdings<'a>,
    url: Digest,
    rows: Rows<'a>,
    totals: Totals,
    batches: Batches,
    /// The first position whose capture is not as its row says.
    doubted: Option<u64>,
}

impl Holdings<'_> {
    /// A page from the outline in the index. `remembering` may give what some work gave under that name before.
    pub fn kept_page(
        &self,
        page: &Page,
        screening: Screening,
        remembering: impl FnOnce(String, &dyn Fn() -> Result<Shown>) -> Result<Arc<Shown>>,
    ) -> Result<Paged> {
        let url = urlkey::hash(page.url);
        let Some(head) = self.head(&url)? else { return Ok(Paged::Unavailable) };
        if !self.is_current(&url, &head)? {
            return Ok(Paged::Unavailable);
        }
        let kept = Rows::Kept(self.catalog.index, url);
        let has_rules = screening == Screening::Something;
        let name = format!("outline {url} {:?}", (head.next_entry, head.next_capture));
        let paged = if ((has_rules && head.totals.lacks_some)
            || self.catalog.may_hide_on_host_of(page.url, has_rules)?)
            && let Some(shown) = &*remembering(name, &|| self.shown(&url, kept.read(0..head.totals.rows)?))?
        {
            self.page_of(page, shown)?
        } else {
            Reader::new(self, url, kept, head.totals.clone()).page(page)?
        };
        // A writer may have moved rows meanwhile.
        Ok(if self.head(&url)? == Some(head) { paged } else { Paged::Unavailable })
    }

    /// A page from an outline that is made for it. That reads every capture, and compares only the page's.
    pub fn fresh_page(&self, page: &Page) -> Result<Paged> {
        let url = urlkey::hash(page.url);
        self.page_of(page, &Renumbered::of(self.rows_of(&self.listed_of(&url)?)?)?)
    }

    fn page_of(&self, page: &Page, Renumbered { rows, totals }: &Renumbered) -> Result<Paged> {
        Reader::new(self, urlkey::hash(page.url), Rows::InMemory(rows), totals.clone()).page(page)
    }

    fn shown(&self, url: &Digest, rows: Vec<Row>) -> Result<Shown> {
        let (mut shown, mut batches, mut differs) = (Vec::new(), Batches::default(), false);
        for row in rows {
            if self.store.hides(&row.cid)? {
                differs = true;
            } else if row.original.map_or(Ok(false), |original| self.store.hides(&original))? {
                differs = true;
                shown.extend(self.known_in(url, &row, &mut batches)?.as_ref().map(Row::of));
            } else {
                shown.push(row);
            }
        }
        differs.then(|| Renumbered::of(shown)).transpose()
    }
}

impl<'a> Reader<'a> {
    fn new(holdings: &'a Holdings<'a>, url: Digest, rows: Rows<'a>, totals: Totals) -> Self {
        Self { holdings, url, rows, totals, batches: Batches::default(), doubted: None }
    }

    fn page(mut self, page: &Page) -> Result<Paged> {
        let (count, may_disagree) = (self.totals.rows, self.totals.crawlers.len() > 1);
        if count == 0 || (may_disagree && count <= LONG as u64) {
            return Ok(Paged::Unavailable);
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
        let mut visits = HashMap::new();
        for places in by_request.into_values() {
            let alike = Vec::from_iter(places.iter().map(|at| &listed[*at]));
            visits.extend(places.into_iter().zip(self.visits(&alike)?));
        }
        let captures = Vec::from_iter((0..listed.len()).filter_map(|at| visits.remove(&at)));
        let mut disagreements = Vec::new();
        if let Some((first, _)) = listed.first().filter(|_| may_disagree) {
            let within = i64::try_from(page.within.as_nanos()).unwrap_or(i64::MAX);
            let since = first.moment.map(|moment| Time(moment.0.saturating_sub(within)));
            let earlier = self.read(self.rows.first_from(since, positions.start)?..positions.start)?;
            let skipped = earlier.len();
            let known = Vec::from_iter(earlier.into_iter().chain(listed).map(|(_, known)| known));
            disagreements = self.holdings.disagreements(&known, skipped, page.within)?;
        }
        let (url, versions) = (urlkey::canonical(page.url), self.totals.versions);
        Ok(self
            .doubted
            .map_or(Paged::Given(History { url, versions, captures, disagreements }), Paged::Doubted))
    }

    /// Judges captures of one request. It goes back over earlier ones only until each has met its like.
    fn visits(&mut self, listed: &[&(Row, Known)]) -> Result<Vec<Visit>> {
        let (mut earlier, mut prior) = (Vec::new(), listed.first().and_then(|(row, _)| row.prior));
        loop {
            for _ in 0..=2 * earlier.len() {
                let Some(position) = prior else { break };
                let found = self.read(position..position + 1)?.pop();
                prior = found.as_ref().and_then(|(row, _)| row.prior).filter(|it| *it < position);
                earlier.extend(found.map(|(_, known)| known));
            }
            let (mut forms, mut visits) = (Vec::new(), Vec::new());
            for known in earlier.iter().rev() {
                self.holdings.follow(&mut forms, known)?;
            }
            for (row, known) in listed {
                let step = self.holdings.follow(&mut forms, known)?;
                if !step.is_settled && prior.is_some() {
                    break;
                }
                visits.push(Visit::new(known, row.version, step, &self.holdings.trusted));
            }
            if visits.len() == listed.len() {
                return Ok(visits);
            }
        }
    }

    fn read(&mut self, positions: Range<u64>) -> Result<Vec<(Row, Known)>> {
        let mut found = Vec::new();
        for (position, row) in positions.clone().zip(self.rows.read(positions)?) {
            match self.holdings.known_in(&self.url, &row, &mut self.batches)? {
                Some(known) if known.version_key() == row.key => found.push((row, known)),
                _ => self.doubted = self.doubted.or(Some(position)),
            }
        }
        Ok(found)
    }
}
