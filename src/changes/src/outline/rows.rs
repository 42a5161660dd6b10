//! An outline's rows, and their numbering.

use std::collections::{HashMap, VecDeque};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::Entry;
use warchain_repository::catalog::index_damaged;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode;

use crate::Sources;
use crate::captures::url_history::{BatchCache, UrlCapture};

const RUN: usize = 512;
/// How many different revisits each thread caches.
const MAX_REVISITS: usize = 16;
const MAX_PROBES: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Row {
    pub cid: Cid,
    entry: ByteBuf,
    pub batch: Option<u32>,
    pub crawler: Option<PublicKey>,
    pub moment: Option<Time>,
    pub is_held: bool,
    seems_to_forward: bool,
    /// A revisit's original, if that is here.
    pub original: Option<Cid>,
    /// Its version's key. An unreliable capture has none.
    pub key: Option<Digest>,
    pub version: Option<u64>,
    /// How many versions there are before it.
    pub versions_before: u64,
    /// The last position before it that has a version and the same request.
    pub prior: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Totals {
    pub rows: u64,
    pub versions: u64,
    /// The first two distinct crawlers.
    pub crawlers: Vec<PublicKey>,
    pub lacks_some: bool,
    /// Positions of a few revisits whose original is missing. Readers check them, as it may arrive later.
    pub probes: Vec<u64>,
    /// For each request in order, the last position that has a version.
    latest: Vec<([u8; 2], u64)>,
}

impl Row {
    pub fn of(known: &UrlCapture) -> Self {
        let content = known.summary.as_ref().and_then(|it| it.content.as_ref());
        Self {
            cid: known.cid,
            entry: known.entry.to_bytes().to_vec().into(),
            batch: known.batch,
            crawler: known.crawler(),
            moment: known.moment(),
            is_held: known.summary.is_some(),
            seems_to_forward: known.seems_to_forward,
            original: content.map(|it| it.body_cid).filter(|body_cid| *body_cid != known.cid),
            key: known.version_key(),
            version: None,
            versions_before: 0,
            prior: None,
        }
    }

    pub fn entry(&self) -> Result<Entry> {
        Entry::from_bytes(&self.entry).ok_or_else(index_damaged)
    }
}

impl Totals {
    /// Numbers appended rows. Returns the versions that `earlier` does not know.
    pub fn append(
        &mut self,
        rows: &mut [Row],
        earlier: impl Fn(&Digest) -> Result<Option<u64>>,
    ) -> Result<HashMap<Digest, u64>> {
        let (mut new, versions_at_start) = (HashMap::new(), self.versions);
        for row in rows {
            let entry = row.entry()?;
            let place = self.latest.binary_search_by_key(&entry.request, |(request, _)| *request);
            (row.version, row.versions_before) = (None, self.versions);
            row.prior = place.ok().map(|at| self.latest[at].1);
            if let Some(key) = row.key {
                row.version = match new.get(&key) {
                    None if versions_at_start > 0 => earlier(&key)?.filter(|it| *it <= versions_at_start),
                    number => number.copied(),
                };
                if row.version.is_none() {
                    self.versions += 1;
                    row.version = Some(self.versions);
                    new.insert(key, self.versions);
                }
                match place {
                    Ok(at) => self.latest[at].1 = self.rows,
                    Err(at) => self.latest.insert(at, (entry.request, self.rows)),
                }
            }
            if row.is_held && entry.is_revisit() && row.original.is_none() && self.probes.len() < MAX_PROBES {
                self.probes.push(self.rows);
            }
            let is_new = |crawler: &PublicKey| self.crawlers.len() < 2 && !self.crawlers.contains(crawler);
            let crawler = row.crawler.filter(is_new);
            self.crawlers.extend(crawler);
            self.lacks_some |= !row.is_held;
            self.rows += 1;
        }
        Ok(new)
    }

    /// Undoes [`Totals::append`] for the last rows.
    pub fn cut(&mut self, rows: &[Row]) -> Result<()> {
        for row in rows.iter().rev() {
            let request = row.entry()?.request;
            match (self.latest.binary_search_by_key(&request, |(request, _)| *request), row.prior) {
                (Ok(at), Some(prior)) => self.latest[at].1 = prior,
                (Ok(at), None) => _ = self.latest.remove(at),
                (Err(_), _) => {}
            }
            (self.rows, self.versions) = (self.rows.saturating_sub(1), row.versions_before);
        }
        self.probes.retain(|position| *position < self.rows);
        Ok(())
    }
}

/// The rows of captures that are in order, not yet numbered.
pub(super) fn rows_of(sources: &Sources, known: &[UrlCapture]) -> Result<Vec<Row>> {
    let (runs, mut rows) = (Vec::from_iter(known.chunks(RUN)), Vec::with_capacity(known.len()));
    for run in runs.par_iter().map(|run| rows_of_run(sources, run)).collect::<Vec<_>>() {
        rows.extend(run?);
    }
    Ok(rows)
}

/// Summarizing a revisit reads its original, so neighbouring revisits of one original share the result.
fn rows_of_run(sources: &Sources, run: &[UrlCapture]) -> Result<Vec<Row>> {
    sources.observer.fail_if_abandoned()?;
    let (mut rows, mut revisits) = (Vec::<Row>::new(), VecDeque::<(_, usize)>::new());
    for known in run {
        if known.batch.is_none() {
            revisits.clear();
            rows.push(Row::of(known));
            continue;
        }
        let node = known.entry.is_revisit().then(|| Capture::read(sources.store, &known.cid)).transpose();
        let reference = Error::if_available(node)?.flatten().and_then(|it| {
            let names_original = it.repeated_digest().is_some() || it.refers_to.as_ref()?.time.is_some();
            let is_reusable = names_original && matches!(it.status, Some(200 | 304));
            is_reusable.then_some((known.entry.url, it.status, it.refers_to, it.payload_digest))
        });
        if let Some((_, at)) = revisits.iter().find(|(earlier, _)| Some(earlier) == reference.as_ref()) {
            let Row { is_held, original, key, .. } = rows[*at];
            rows.push(Row { is_held, original, key, ..Row::of(known) });
            continue;
        }
        match reference {
            Some(reference) => revisits.push_front((reference, rows.len())),
            None => revisits.clear(),
        }
        revisits.truncate(MAX_REVISITS);
        let summary = sources.summary_of(known)?;
        rows.push(Row::of(&UrlCapture { summary, commit: known.commit.clone(), ..*known }));
    }
    Ok(rows)
}

/// A row's capture as it now is, unless it is hidden or gone.
pub(super) fn load_row(
    sources: &Sources,
    urls: &[Digest],
    row: &Row,
    batches: &mut BatchCache,
) -> Result<Option<UrlCapture>> {
    sources.observer.fail_if_abandoned()?;
    match committed_row(sources, row, batches)? {
        None => sources.unlisted(urls, row.cid),
        Some(_) if sources.store.hides(&row.cid)? => Ok(None),
        Some(known) if row.is_held && known.entry.is_revisit() && row.original.is_none() => {
            Ok(Some(UrlCapture {
                summary: Error::if_available(sources.summarize_orphan(row.cid, urls))?,
                ..known
            }))
        }
        Some(known) => Ok(Some(UrlCapture { summary: sources.summary_of(&known)?, ..known })),
    }
}

/// Without its summary; `None` if no batch lists it under its URL.
pub(super) fn committed_row(
    sources: &Sources,
    row: &Row,
    batches: &mut BatchCache,
) -> Result<Option<UrlCapture>> {
    let Some(number) = row.batch else { return Ok(None) };
    let commit = Some(batches.commit(sources, number)?);
    let Row { cid, batch, seems_to_forward, .. } = *row;
    Ok(Some(UrlCapture { cid, entry: row.entry()?, batch, commit, seems_to_forward, summary: None }))
}
