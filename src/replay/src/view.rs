//! What one request may read: all kept crawls or a collection's, with peers to fill gaps.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use parking_lot::Mutex;
use warchain_common::{Result, Time};
use warchain_formats::archive;
use warchain_repository::catalog::Catalog;
use warchain_repository::url_index::{self, Row};
use warchain_store::Error::{Damaged, Missing};
use warchain_store::dag::BlockSource;
use warchain_store::index::Order;
use warchain_store::{self, Block, Cid, Store};

use crate::Influence;
use crate::sample::FOR_REPLAY;

const MAX_REMEMBERED_SCOPES: usize = 64;
const MAX_REMEMBERED_HOSTS: usize = 4096;
/// Starting a scan anew costs about as much as reading this many rows.
const ROWS_PER_LEAP: usize = 16;

pub struct View<'a> {
    pub catalog: Catalog<'a>,
    /// `None` for all kept crawls.
    pub crawls: Option<Arc<HashSet<Cid>>>,
    pub blocks: Blocks<'a>,
    pub memory: &'a Memory,
}

/// Fetches the blocks under the first CID, which the crawl with the second has, and tells whether it did.
type Fetch<'a> = &'a dyn Fn(&Cid, &Cid) -> bool;

/// The store's blocks, and peers' where those are missing or damaged.
pub struct Blocks<'a> {
    store: &'a Store,
    /// Given up after one failure, so that a request waits for peers only once.
    fetch: Cell<Option<Fetch<'a>>>,
    crawl: Cell<Option<Cid>>,
}

impl<'a> Blocks<'a> {
    pub fn new(store: &'a Store, fetch: Option<Fetch<'a>>) -> Self {
        Self { store, fetch: fetch.into(), crawl: None.into() }
    }

    /// Says whose blocks are read next, since peers announce crawls and not blocks.
    pub fn enter(&self, crawl: Cid) {
        self.crawl.set(Some(crawl));
    }
}

impl BlockSource for Blocks<'_> {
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

/// What is dear to work out. Each key changes with whatever its answer depends on.
#[derive(Default)]
pub struct Memory {
    scopes: Mutex<HashMap<Cid, Arc<HashSet<Cid>>>>,
    influences: Mutex<HashMap<HostState, Arc<[Influence]>>>,
}

impl Memory {
    /// The crawls under a crawl or a collection's version.
    pub fn crawls_under(&self, store: &Store, root: Cid) -> Result<Arc<HashSet<Cid>>> {
        store.refusal(&root)?.map_or(Ok(()), Err)?;
        remembered(&self.scopes, MAX_REMEMBERED_SCOPES, root, || {
            Ok(Arc::new(archive::crawls_under(&store.unscreened(), &root)?.into_iter().collect()))
        })
    }
}

fn remembered<K: Eq + Hash, V: Clone>(
    known: &Mutex<HashMap<K, V>>,
    most: usize,
    key: K,
    work_out: impl FnOnce() -> Result<V>,
) -> Result<V> {
    if let Some(value) = known.lock().get(&key) {
        return Ok(value.clone());
    }
    let (value, mut known) = (work_out()?, known.lock());
    if known.len() >= most {
        known.clear();
    }
    known.insert(key, value.clone());
    Ok(value)
}

impl View<'_> {
    pub fn takes_in(&self, crawl: &Cid) -> bool {
        self.crawls.as_ref().is_none_or(|crawls| crawls.contains(crawl))
    }

    pub(crate) fn rows(
        &self,
        range: Range<Vec<u8>>,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<Row>>> {
        self.catalog.rows(range, order, self.crawls.as_deref())
    }

    /// As [`View::rows`], within a period. It leaps over the rows of each key that lie outside.
    pub(crate) fn rows_during(
        &self,
        mut range: Range<Vec<u8>>,
        order: Order,
        period: RangeInclusive<Time>,
    ) -> Result<impl Iterator<Item = Result<Row>>> {
        let (mut rows, mut outside) = (self.rows(range.clone(), order)?, 0);
        let mut next = move || {
            while let Some(row) = rows.next().transpose()? {
                if period.contains(&row.time) {
                    outside = 0;
                    return Ok(Some(row));
                }
                outside += 1;
                if outside < ROWS_PER_LEAP {
                    continue;
                }
                let (all, at) = (url_index::exactly(&row.key), |time| url_index::position(&row.key, time));
                match (order, row.time < *period.start(), row.time > *period.end()) {
                    (Order::Ascending, _, true) => range.start = all.end,
                    (Order::Ascending, ..) => range.start = at(*period.start()),
                    (Order::Descending, true, _) => range.end = all.start,
                    (Order::Descending, ..) => range.end = [at(*period.end()), vec![0xff]].concat(),
                }
                (rows, outside) = (self.rows(range.clone(), order)?, 0);
            }
            Ok(None)
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// The captures of one key, nearest to `time` first, and of two as near the earlier.
    pub fn by_distance(&self, key: &str, time: Time) -> Result<impl Iterator<Item = Result<Row>>> {
        self.by_distance_during(key, time, Time(i64::MIN)..=Time(i64::MAX))
    }

    pub(crate) fn by_distance_during(
        &self,
        key: &str,
        time: Time,
        period: RangeInclusive<Time>,
    ) -> Result<impl Iterator<Item = Result<Row>>> {
        let at = |time| url_index::position(key, time);
        let (start, end) = (at(*period.start()), [at(*period.end()), vec![0xff]].concat());
        let split = at(time).max(start.clone()).min(end.clone());
        let mut earlier = self.rows(start..split.clone(), Order::Descending)?.peekable();
        let mut later = self.rows(split..end, Order::Ascending)?.peekable();
        Ok(std::iter::from_fn(move || {
            let distance = |row: &Result<Row>| row.as_ref().ok().map(|row| row.seconds_from(time));
            match (earlier.peek().map(distance), later.peek().map(distance)) {
                (Some(before), Some(after)) if after < before => later.next(),
                _ => earlier.next().or_else(|| later.next()),
            }
        }))
    }

    /// Why a reader is refused a URL, if the capture nearest in time is withheld openly and is either
    /// cited to the second or the only kind there is.
    pub fn refusal(&self, key: &str, time: Time, is_precise: bool) -> Result<Option<warchain_store::Error>> {
        let (screened, raw) = (self.catalog.store, self.catalog.store.unscreened());
        let all = View {
            catalog: Catalog { store: &raw, ..self.catalog },
            crawls: self.crawls.clone(),
            blocks: Blocks::new(&raw, None),
            ..*self
        };
        let nearest = |view: &View| view.by_distance(key, time)?.next().transpose();
        let Some(row) = nearest(&all)? else { return Ok(None) };
        if !screened.hides(&row.cid)? {
            return Ok(None);
        }
        let is_cited = |row: &Row| is_precise && row.seconds_from(time) == 0;
        if nearest(self)?.is_some_and(|shown| is_cited(&shown) || !is_cited(&row)) {
            return Ok(None);
        }
        let refusal = screened.refusal(&row.cid)?.unwrap_or_else(|| warchain_store::Error::erased(&row.cid));
        Ok(Some(refusal).filter(|it| !it.is_hidden()))
    }

    /// What decides a host's content, going by all that is kept of it, whatever this view takes in.
    pub fn influences(&self, host: &str) -> Result<Arc<[Influence]>> {
        let mut key = (host.to_owned(), 0, Time::default());
        self.catalog.for_each_host(host, None, |_, sum| {
            (key.1, key.2) = (sum.captures, sum.latest);
            Ok(())
        })?;
        remembered(&self.memory.influences, MAX_REMEMBERED_HOSTS, key, || {
            let whole = View { crawls: None, blocks: Blocks::new(self.catalog.store, None), ..*self };
            Ok(whole.infer(host, FOR_REPLAY)?.into())
        })
    }
}
