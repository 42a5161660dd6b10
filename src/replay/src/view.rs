//! What one request may read: all kept crawls or a collection's, with peers to fill gaps.

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use quick_cache::sync::Cache;
use warchain_common::{Result, Time};
use warchain_formats::archive::{self, Capture};
use warchain_repository::catalog::Catalog;
use warchain_repository::catalog::url_index::{self, KeyRange, OtherKey, UrlRow, key_of};
use warchain_repository::handle::unpacked::unpacked_crawl;
use warchain_store::Error::{Damaged, Missing};
use warchain_store::dag::BlockSource;
use warchain_store::index::Order;
use warchain_store::{self, Block, Cid, Store};

use crate::Influence;

const MAX_CACHED_SCOPES: usize = 64;
const MAX_CACHED_HOSTS: usize = 4096;
/// Restarting a scan costs about as much as reading this many rows.
const ROWS_PER_SEEK: usize = 16;
const ALL_TIME: RangeInclusive<Time> = Time(i64::MIN)..=Time(i64::MAX);

pub struct View<'a> {
    pub catalog: Catalog<'a>,
    /// `None` for all kept crawls.
    pub crawls: Option<Arc<HashSet<Cid>>>,
    pub blocks: FetchingBlocks<'a>,
    pub cache: &'a ReplayCache,
}

/// Fetches the DAG at the first CID from peers that have the crawl at the second. Returns whether it did.
type Fetch<'a> = &'a dyn Fn(&Cid, &Cid) -> bool;

/// The store's blocks, and peers' where those are missing or damaged.
pub struct FetchingBlocks<'a> {
    store: &'a Store,
    /// Cleared after one failure, so that a request waits for peers only once.
    fetch: Cell<Option<Fetch<'a>>>,
    crawl: Cell<Option<Cid>>,
}

impl<'a> FetchingBlocks<'a> {
    pub fn new(store: &'a Store, fetch: Option<Fetch<'a>>) -> Self {
        Self { store, fetch: fetch.into(), crawl: None.into() }
    }

    /// Sets the crawl whose blocks are read next, since peers announce crawls and not blocks.
    pub fn set_crawl(&self, crawl: Cid) {
        self.crawl.set(Some(crawl));
    }
}

impl BlockSource for FetchingBlocks<'_> {
    fn block(&self, cid: &Cid) -> warchain_store::Result<Block> {
        match (self.store.get(cid), self.fetch.get()) {
            (Err(Missing(_) | Damaged(_)), Some(fetch)) => {
                if !fetch(cid, &self.crawl.get().unwrap_or(*cid)) {
                    self.fetch.set(None);
                }
                self.store.get(cid)
            }
            (block, _) => block,
        }
    }
}

/// A host, how many captures it has, and the time of the latest.
type HostState = (String, u64, Time);

/// Cache of expensive replay lookups. A key changes whenever its value could, so nothing is invalidated.
pub struct ReplayCache {
    scopes: Cache<Cid, Arc<HashSet<Cid>>>,
    pub(crate) influences: Cache<HostState, Arc<[Influence]>>,
}

impl ReplayCache {
    /// The crawls under a crawl or a collection's version.
    pub fn crawls_under(&self, store: &Store, root: Cid) -> Result<Arc<HashSet<Cid>>> {
        store.refusal(&root)?.map_or(Ok(()), Err)?;
        let crawls = self.scopes.get_or_insert_with(&root, || -> Result<_> {
            Ok(Arc::new(archive::crawls_under(&store.unfiltered(), &root)?.into_iter().collect()))
        })?;
        // Not cached, since a crawl gains this link later.
        Ok(match unpacked_crawl(store, &root)? {
            Some(unpacked) => Arc::new(crawls.iter().copied().chain([unpacked]).collect()),
            None => crawls,
        })
    }
}

impl Default for ReplayCache {
    fn default() -> Self {
        Self { scopes: Cache::new(MAX_CACHED_SCOPES), influences: Cache::new(MAX_CACHED_HOSTS) }
    }
}

impl<'a> View<'a> {
    pub fn includes(&self, crawl: &Cid) -> bool {
        self.crawls.as_ref().is_none_or(|crawls| crawls.contains(crawl))
    }

    pub(crate) fn rows(&self, range: KeyRange, order: Order) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        self.catalog.rows(range, order, self.crawls.as_deref())
    }

    /// The captures in a range under their sessionless keys.
    pub(crate) fn rows_of_any_session(
        &self,
        range: KeyRange,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        self.catalog.rows_by(OtherKey::Sessionless, range, order, self.crawls.as_deref())
    }

    pub(crate) fn rows_with_lookup_keys(
        &self,
        range: KeyRange,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        self.catalog.rows_with_lookup_keys(range, order, self.crawls.as_deref())
    }

    /// As [`View::rows_with_lookup_keys`], within a period. It seeks past each key's rows outside the period.
    pub(crate) fn rows_during(
        &self,
        mut range: KeyRange,
        order: Order,
        period: RangeInclusive<Time>,
    ) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        let (mut rows, mut outside) = (self.rows_with_lookup_keys(range.clone(), order)?, 0);
        let mut next = move || {
            while let Some(row) = rows.next().transpose()? {
                if period.contains(&row.time) {
                    outside = 0;
                    return Ok(Some(row));
                }
                outside += 1;
                if outside < ROWS_PER_SEEK {
                    continue;
                }
                let (all, at) = (url_index::exactly(&row.key), |time| url_index::position(&row.key, time));
                match (order, row.time < *period.start(), row.time > *period.end()) {
                    (Order::Ascending, _, true) => range.start = all.end,
                    (Order::Ascending, ..) => range.start = at(*period.start()),
                    (Order::Descending, true, _) => range.end = all.start,
                    (Order::Descending, ..) => range.end = [at(*period.end()), vec![0xff]].concat(),
                }
                (rows, outside) = (self.rows_with_lookup_keys(range.clone(), order)?, 0);
            }
            Ok(None)
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// The captures of one key, nearest to `time` first. In a tie the earlier comes first.
    pub fn by_distance<'v>(
        &'v self,
        key: &str,
        time: Time,
    ) -> Result<impl Iterator<Item = Result<UrlRow>> + use<'v, 'a>> {
        nearest_first(key, time, ALL_TIME, move |range, order| self.rows(range, order))
    }

    /// As [`View::by_distance`], for a lookup key and within a period.
    pub(crate) fn by_distance_during(
        &self,
        key: &str,
        time: Time,
        period: RangeInclusive<Time>,
    ) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        nearest_first(key, time, period, |range, order| self.rows_with_lookup_keys(range, order))
    }

    /// As [`View::by_distance`], for the captures of `url` with any session id or none.
    pub(crate) fn by_distance_in_any_session(
        &self,
        url: &str,
        time: Time,
    ) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        let key = OtherKey::Sessionless.of(url);
        nearest_first(&key, time, ALL_TIME, |range, order| self.rows_of_any_session(range, order))
    }

    /// The captures of `url` with its own session id, or else those with any, nearest to `time` first.
    pub fn by_distance_of_url(&self, url: &str, time: Time) -> Result<impl Iterator<Item = Result<UrlRow>>> {
        let mut own = self.by_distance(&key_of(url), time)?.peekable();
        let others = own.peek().is_none().then(|| self.by_distance_in_any_session(url, time)).transpose()?;
        Ok(own.chain(others.into_iter().flatten()))
    }

    /// The error to show if the nearest capture is openly withheld, and is cited exactly or has no
    /// alternative.
    pub fn refusal_of_url(
        &self,
        url: &str,
        time: Time,
        is_precise: bool,
    ) -> Result<Option<warchain_store::Error>> {
        let (filtered, raw) = (self.catalog.store, self.catalog.store.unfiltered());
        let (catalog, blocks) = (Catalog { store: &raw, ..self.catalog }, FetchingBlocks::new(&raw, None));
        let all = View { catalog, crawls: self.crawls.clone(), blocks, ..*self };
        let Some(row) = all.by_distance_of_url(url, time)?.next().transpose()? else { return Ok(None) };
        if !filtered.hides(&row.cid)? {
            return Ok(None);
        }
        let is_cited = |row: &UrlRow| is_precise && row.seconds_from(time) == 0;
        // What looks like a session id may name a page, so no other id stands in for a withheld one.
        let shown = match row.key == key_of(url) {
            true => self.by_distance(&row.key, time)?.next(),
            false => self.by_distance_in_any_session(url, time)?.next(),
        };
        if shown.transpose()?.is_some_and(|shown| is_cited(&shown) || !is_cited(&row)) {
            return Ok(None);
        }
        let refusal = filtered.refusal(&row.cid)?.unwrap_or_else(|| warchain_store::Error::erased(&row.cid));
        Ok(Some(refusal).filter(|it| !it.is_hidden()))
    }

    /// The error to show for a revisit whose original is openly withheld.
    pub(crate) fn refusal_of_original(&self, revisit: &Capture) -> Result<Option<warchain_store::Error>> {
        let raw = self.catalog.store.unfiltered();
        let all = Catalog { store: &raw, ..self.catalog };
        let Some(original) = all.original_of(revisit)? else { return Ok(None) };
        Ok(self.catalog.store.refusal(&original.cid)?.filter(|it| !it.is_hidden()))
    }
}

fn nearest_first<I: Iterator<Item = Result<UrlRow>>, F: Fn(KeyRange, Order) -> Result<I>>(
    key: &str,
    time: Time,
    period: RangeInclusive<Time>,
    rows: F,
) -> Result<impl Iterator<Item = Result<UrlRow>> + use<I, F>> {
    let at = |time| url_index::position(key, time);
    let (start, end) = (at(*period.start()), [at(*period.end()), vec![0xff]].concat());
    let split = at(time).max(start.clone()).min(end.clone());
    let mut earlier = rows(start..split.clone(), Order::Descending)?.peekable();
    let mut later = rows(split..end, Order::Ascending)?.peekable();
    Ok(std::iter::from_fn(move || {
        let distance = |row: &Result<UrlRow>| row.as_ref().ok().map(|row| row.seconds_from(time));
        match (earlier.peek().map(distance), later.peek().map(distance)) {
            (Some(before), Some(after)) if after < before => later.next(),
            _ => earlier.next().or_else(|| later.next()),
        }
    }))
}
