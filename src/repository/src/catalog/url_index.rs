//! The sorted part of the catalog: captures by SURT and time, and totals for each host.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_store::Cid;
use warchain_store::dag::cbor;
use warchain_store::index::{IndexChanges, Order, PackedRecords, Records};

use super::{Catalog, cid_in, index_damaged};

/// Key ‖ 0 ‖ time ‖ capture ‖ crawl number → the start of the URL's hash ‖ each [`OtherKey`] that differs.
const CAPTURES: PackedRecords = PackedRecords("captures by key");
/// Such rows under [`OtherKey::Lookup`], for one capture in [`CAPTURES_PER_BLOCK`], chosen by its hash.
const BLOCK_ENDS: PackedRecords = PackedRecords("ends of blocks of captures");
/// A key up to its `)` ‖ crawl number → [`HostSum`].
const HOSTS: Records = Records("hosts");

/// A host → nothing, if a rule has ever covered one of its captures.
const WITHHELD_HOSTS: Records = Records("withheld hosts");
/// The start of a range of rows → its end, if a rule has ever covered a capture in it.
pub(super) const WITHHELD_RANGES: Records = Records("withheld ranges");
/// More URLs than this are marked by their hosts.
const MAX_MARKED_URLS: usize = 1000;

/// A URL's hash → the head of its history's outline. Removed when one of its captures is.
pub const OUTLINES: Records = Records("history outlines");

/// On average.
pub const CAPTURES_PER_BLOCK: usize = 64;
/// A longer key is cut here, and ends in its hash.
const MAX_KEY_BYTES: usize = 1000;
const NUMBER_BYTES: usize = size_of::<u32>();

/// A range of positions in the index.
pub type KeyRange = Range<Vec<u8>>;

/// A table, a key and a value.
pub(crate) type UrlRecord = (PackedRecords, Vec<u8>, Vec<u8>);

/// One capture in the index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UrlRow {
    pub key: String,
    /// An unknown time is the start of 1970.
    pub time: Time,
    pub cid: Cid,
    /// One of the crawls that have it.
    pub crawl: Cid,
    /// Tells apart the URLs that share a key.
    pub url_mark: [u8; 4],
}

/// What one crawl, or several, has of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostSum {
    pub earliest: Time,
    pub latest: Time,
    /// A capture that two crawls share counts twice.
    pub captures: u64,
}

impl HostSum {
    pub fn include(&mut self, other: &Self) {
        self.earliest = self.earliest.min(other.earliest);
        self.latest = self.latest.max(other.latest);
        self.captures = self.captures.saturating_add(other.captures);
    }
}

/// Another key by which captures are found. Its table has only the captures whose [`key_of`] differs, in
/// rows like those of the main table, with that key at the end of the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherKey {
    /// That of other archives' indexes. It can be the same for any number of pages, so rules and searches
    /// do not go by it.
    Lookup,
    /// The same for the addresses that a page has in different sessions.
    Sessionless,
}

impl OtherKey {
    const ALL: [Self; 2] = [Self::Lookup, Self::Sessionless];

    pub fn of(self, url: &str) -> String {
        shortened(match self {
            Self::Lookup => urlkey::lookup_key(url),
            Self::Sessionless => urlkey::sessionless_key(url),
        })
    }

    fn table(self) -> PackedRecords {
        match self {
            Self::Lookup => PackedRecords("captures by differing lookup key"),
            Self::Sessionless => PackedRecords("captures with a session"),
        }
    }
}

pub fn key_of(url: &str) -> String {
    shortened(urlkey::surt(url))
}

fn shortened(key: String) -> String {
    match key.get(..MAX_KEY_BYTES) {
        Some(start) => format!("{start}#{:016x}", Digest::of(key.as_bytes()).short_key()),
        None => key,
    }
}

/// A key up to and with the `)` that ends its host.
pub fn host_in(key: &str) -> Option<&str> {
    key.find(")/").map(|end| &key[..=end])
}

pub fn url_mark(url: &str) -> [u8; 4] {
    let [a, b, c, d, ..] = urlkey::hash(url).0;
    [a, b, c, d]
}

/// The position in the index of `key` at `time`.
pub fn position(key: &str, time: Time) -> Vec<u8> {
    [key.as_bytes(), b"\0", &Time::sort_key(Some(time))].concat()
}

/// The rows whose keys start with `prefix`.
pub fn under(prefix: &str) -> KeyRange {
    prefix.into()..[prefix.as_bytes(), b"\xff"].concat()
}

/// The rows of one key.
pub fn exactly(key: &str) -> KeyRange {
    [key.as_bytes(), b"\0"].concat()..[key.as_bytes(), b"\x01"].concat()
}

/// Records that a host's totals may include withheld captures.
pub(crate) fn mark_withheld(host: &str, changes: &mut IndexChanges) {
    changes.set(WITHHELD_HOSTS, host, b"");
    let rows = under(host);
    changes.set(WITHHELD_RANGES, rows.start, rows.end);
}

/// As [`mark_withheld`], for the hosts of these keys. Statistics then look only at the keys themselves.
pub(crate) fn mark_withheld_keys(keys: &BTreeSet<String>, changes: &mut IndexChanges) {
    let with_hosts = keys.iter().filter_map(|key| Some((key, host_in(key)?)));
    if keys.len() > MAX_MARKED_URLS {
        let hosts = BTreeSet::from_iter(with_hosts.map(|(_, host)| host));
        return hosts.into_iter().for_each(|host| mark_withheld(host, changes));
    }
    for (key, host) in with_hosts {
        changes.set(WITHHELD_HOSTS, host, b"");
        let rows = exactly(key);
        changes.set(WITHHELD_RANGES, rows.start, rows.end);
    }
}

impl UrlRow {
    pub fn of(cid: Cid, capture: &Capture, crawl: Cid) -> Self {
        let (key, time) = (key_of(&capture.url), capture.time.unwrap_or_default());
        Self { key, time, cid, crawl, url_mark: url_mark(&capture.url) }
    }

    /// Addresses have whole seconds, so nearness is counted in those.
    pub fn seconds_from(&self, time: Time) -> u64 {
        self.time.whole_seconds().distance(time.whole_seconds()).as_secs()
    }

    /// The position of this row in the index.
    pub fn position(&self) -> Vec<u8> {
        [position(&self.key, self.time), self.cid.to_bytes()].concat()
    }

    /// The position after this capture, in all its crawls.
    pub fn end(&self) -> Vec<u8> {
        [self.position(), vec![0xff]].concat()
    }

    /// The records that this capture has in a crawl.
    pub(crate) fn records(&self, url: &str, crawl_number: u32) -> Vec<UrlRecord> {
        let place = |key: &str| {
            [&position(key, self.time)[..], &self.cid.to_bytes(), &crawl_number.to_be_bytes()].concat()
        };
        let (mut records, mut value) = (Vec::new(), self.url_mark.to_vec());
        for kind in OtherKey::ALL {
            let key = kind.of(url);
            if key != self.key {
                records.push((kind.table(), place(&key), [&self.url_mark[..], self.key.as_bytes()].concat()));
                value.push(kind as u8);
            }
        }
        if self.ends_block() {
            records.push((BLOCK_ENDS, place(&OtherKey::Lookup.of(url)), self.url_mark.to_vec()));
        }
        records.push((CAPTURES, place(&self.key), value));
        records
    }

    fn ends_block(&self) -> bool {
        usize::from(Digest::in_cid(&self.cid).0[1]).is_multiple_of(CAPTURES_PER_BLOCK)
    }
}

/// Makes or removes the rows of one crawl.
pub(crate) struct RowWriter {
    number: [u8; NUMBER_BYTES],
    hosts: BTreeMap<String, HostSum>,
}

impl RowWriter {
    pub fn of_crawl(number: u32) -> Self {
        Self { number: number.to_be_bytes(), hosts: BTreeMap::new() }
    }

    /// `records` are the row's, by [`UrlRow::records`].
    pub fn add(&mut self, row: &UrlRow, records: Vec<UrlRecord>, changes: &mut IndexChanges) {
        self.count(row);
        records.into_iter().for_each(|(table, key, value)| changes.set_packed(table, key, value));
    }

    pub fn remove(&mut self, row: &UrlRow, url: &str, changes: &mut IndexChanges) {
        self.count(row);
        let records = row.records(url, u32::from_be_bytes(self.number));
        records.into_iter().for_each(|(table, key, _)| changes.unset_packed(table, key));
        changes.unset(OUTLINES, urlkey::hash(url).0);
    }

    pub fn add_hosts(self, changes: &mut IndexChanges) -> Result<()> {
        for (host, sum) in &self.hosts {
            changes.set(HOSTS, [host.as_bytes(), &self.number].concat(), cbor::encode(sum)?);
        }
        Ok(())
    }

    pub fn remove_hosts(self, changes: &mut IndexChanges) {
        self.hosts.keys().for_each(|host| changes.unset(HOSTS, [host.as_bytes(), &self.number].concat()));
    }

    /// Counts a capture for its host.
    fn count(&mut self, row: &UrlRow) {
        if let Some(host) = host_in(&row.key) {
            let one = HostSum { earliest: row.time, latest: row.time, captures: 1 };
            self.hosts.entry(host.to_owned()).and_modify(|sum| sum.include(&one)).or_insert(one);
        }
    }
}

/// The crawls that a query includes; `None` for all.
pub type Scope<'a> = Option<&'a HashSet<Cid>>;

impl<'a> Catalog<'a> {
    /// The crawls that hold a capture.
    pub fn crawls_with_capture(&self, cid: &Cid, capture: &Capture) -> Result<Vec<Cid>> {
        let row = UrlRow::of(*cid, capture, *cid);
        let rows = self.rows_of_each_crawl(row.position()..row.end(), Order::Ascending, None)?;
        Ok(rows.map(|row| row.map(|row| row.crawl)).collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    }

    /// The captures in a range of positions that the access filter lets through, each once.
    pub fn rows(
        self,
        range: KeyRange,
        order: Order,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<UrlRow>> + use<'a>> {
        Ok(self.shown(self.rows_of_each_crawl(range, order, scope)?))
    }

    /// As [`Catalog::rows`], for a range of positions under another key. Each row has its own key.
    pub fn rows_by(
        self,
        kind: OtherKey,
        range: KeyRange,
        order: Order,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<UrlRow>> + use<'a>> {
        let with_own_key = |(row, own): (UrlRow, Option<String>)| match own {
            Some(key) => UrlRow { key, ..row },
            None => row,
        };
        Ok(self.shown(self.scan_by(kind, range, order, scope)?.map(move |row| row.map(with_own_key))))
    }

    /// As [`Catalog::rows`], as if the index had lookup keys.
    pub fn rows_with_lookup_keys(
        self,
        range: KeyRange,
        order: Order,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<UrlRow>> + use<'a>> {
        Ok(self.shown(self.scan_by(OtherKey::Lookup, range, order, scope)?.map(|row| row.map(|it| it.0))))
    }

    /// The positions that cut [`Catalog::rows_with_lookup_keys`] into blocks. Each follows a capture that is
    /// shown, so they say nothing of the others.
    pub fn block_ends(
        self,
        range: KeyRange,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'a>> {
        let rows = self.scan(BLOCK_ENDS, range, Order::Ascending, scope)?.map(|row| row.map(|it| it.0));
        Ok(self.shown(rows).map(|row| row.map(|row| row.end())))
    }

    /// All captures in a range of positions, once for each crawl that has them.
    pub fn rows_of_each_crawl(
        self,
        range: KeyRange,
        order: Order,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<UrlRow>> + use<'a>> {
        Ok(self.scan(CAPTURES, range, order, scope)?.map(|row| row.map(|it| it.0)))
    }

    /// The rows in a range under another key. Each has that key, and comes with its own if that differs.
    fn scan_by(
        self,
        kind: OtherKey,
        range: KeyRange,
        order: Order,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<(UrlRow, Option<String>)>> + use<'a>> {
        let mut main = self.scan(CAPTURES, range.clone(), order, scope)?.peekable();
        let mut moved = self.scan(kind.table(), range, order, scope)?.peekable();
        // Rows that have moved are dropped only when their turn comes, as there may be very many in a row.
        Ok(std::iter::from_fn(move || {
            loop {
                let is_moved_next = match (main.peek(), moved.peek()) {
                    (Some(Ok((row, _))), Some(Ok((other, _)))) => {
                        (other.position() < row.position()) == (order == Order::Ascending)
                    }
                    (None, _) | (_, Some(Err(_))) => true,
                    _ => false,
                };
                if is_moved_next {
                    let own = |key: Vec<u8>| Some(String::from_utf8_lossy(&key).into_owned());
                    return Some(moved.next()?.map(|(row, key)| (row, own(key))));
                }
                match main.next()? {
                    Ok((_, differing)) if differing.contains(&(kind as u8)) => {}
                    row => return Some(row.map(|(row, _)| (row, None))),
                }
            }
        }))
    }

    /// The rows of a table, each with what follows the URL's mark in its value.
    fn scan(
        self,
        table: PackedRecords,
        range: KeyRange,
        order: Order,
        scope: Scope<'a>,
    ) -> Result<impl Iterator<Item = Result<(UrlRow, Vec<u8>)>> + use<'a>> {
        let mut crawl_of = self.crawl_finder(scope);
        let mut read = move |(row, value): (Vec<u8>, Vec<u8>)| {
            let Some((row, crawl)) = crawl_of(row)? else { return Ok(None) };
            let (key, rest) = row.split_at(memchr::memchr(0, &row).ok_or_else(index_damaged)?);
            let (time, cid) = rest[1..].split_first_chunk().ok_or_else(index_damaged)?;
            let (key, time, cid) =
                (String::from_utf8_lossy(key).into(), Time::from_sort_key(*time), cid_in(cid)?);
            let (mark, more) = value.split_first_chunk().ok_or_else(index_damaged)?;
            Ok(Some((UrlRow { key, time, cid, crawl, url_mark: *mark }, more.to_vec())))
        };
        let rows = self.index.scan_packed(table, range, order)?;
        Ok(rows.filter_map(move |row| row.map_err(Error::from).and_then(&mut read).transpose()))
    }

    /// Drops the rows that the access filter hides, and a capture's rows after its first.
    fn shown<I: Iterator<Item = Result<UrlRow>>>(
        self,
        rows: I,
    ) -> impl Iterator<Item = Result<UrlRow>> + use<'a, I> {
        let mut last = None;
        let mut shown = move |row: UrlRow| {
            Ok((last.replace(row.cid) != Some(row.cid) && !self.store.hides(&row.cid)?).then_some(row))
        };
        rows.filter_map(move |row| row.and_then(&mut shown).transpose())
    }

    /// Whether single captures of `key` may be withheld. What has no host is never marked, so it may be.
    pub(crate) fn is_on_withheld_host(self, key: &str) -> Result<bool> {
        host_in(key)
            .map_or(Ok(true), |host| Ok(self.index.record(WITHHELD_HOSTS, host.as_bytes())?.is_some()))
    }

    /// Whether the access filter may hide any capture of the host of `url`. Only a rule hides a whole crawl.
    pub fn may_hide_on_host_of(self, url: &str, has_rules: bool) -> Result<bool> {
        let (key, mut crawl_of) = (key_of(url), self.crawl_finder(None));
        let is_withheld = self.is_on_withheld_host(&key)?;
        let Some(host) = host_in(&key).filter(|_| has_rules && !is_withheld) else { return Ok(is_withheld) };
        for row in self.index.scan(HOSTS, under(host), Order::Ascending)? {
            if let Some((_, crawl)) = crawl_of(row?.0)?
                && self.store.hides(&crawl)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As [`Catalog::for_each_host`], without the captures that the access filter hides.
    pub fn for_each_shown_host(
        self,
        scope: Scope<'a>,
        mut each: impl FnMut(String, HostSum) -> Result<()>,
    ) -> Result<()> {
        if !self.store.is_filtered() {
            return self.for_each_host("", scope, each);
        }
        let (mut crawl_of, mut doubtful) = (self.crawl_finder(scope), HashSet::new());
        for row in self.index.scan(HOSTS, under(""), Order::Ascending)? {
            if let Some((host, crawl)) = crawl_of(row?.0)?
                && (self.store.hides(&crawl)? || self.index.record(WITHHELD_HOSTS, &host)?.is_some())
            {
                doubtful.insert(host);
            }
        }
        self.for_each_host("", scope, |host, sum| {
            if !doubtful.contains(host.as_bytes()) {
                return each(host, sum);
            }
            let mut shown = None::<HostSum>;
            for row in self.rows(under(&host), Order::Ascending, scope)? {
                let time = row?.time;
                let none = HostSum { earliest: time, latest: time, captures: 0 };
                shown.get_or_insert(none).include(&HostSum { captures: 1, ..none });
            }
            shown.map_or(Ok(()), |sum| each(host, sum))
        })
    }

    /// Calls `each` with the hosts that start with `prefix`, in order, summed over their crawls.
    pub fn for_each_host(
        self,
        prefix: &str,
        scope: Scope<'a>,
        mut each: impl FnMut(String, HostSum) -> Result<()>,
    ) -> Result<()> {
        let (mut crawl_of, mut open) = (self.crawl_finder(scope), None::<(String, HostSum)>);
        for row in self.index.scan(HOSTS, under(prefix), Order::Ascending)? {
            let (row, sum) = row?;
            let Some((host, _)) = crawl_of(row)? else { continue };
            let (host, sum) = (String::from_utf8_lossy(&host).into_owned(), cbor::decode(&sum)?);
            match &mut open {
                Some((same, total)) if *same == host => total.include(&sum),
                _ => open.replace((host, sum)).map_or(Ok(()), |(host, sum)| each(host, sum))?,
            }
        }
        open.map_or(Ok(()), |(host, sum)| each(host, sum))
    }

    /// Splits the crawl off a row's key. Gives `None` if that crawl is gone or out of scope.
    fn crawl_finder(
        self,
        scope: Scope<'a>,
    ) -> impl FnMut(Vec<u8>) -> Result<Option<(Vec<u8>, Cid)>> + use<'a> {
        let mut known = HashMap::new();
        move |mut row| {
            let number = u32::from_be_bytes(*row.last_chunk().ok_or_else(index_damaged)?);
            row.truncate(row.len() - NUMBER_BYTES);
            let crawl = match known.entry(number) {
                Entry::Occupied(crawl) => *crawl.get(),
                Entry::Vacant(slot) => *slot.insert(self.crawl_numbered(number)?),
            };
            Ok(crawl
                .filter(|crawl| scope.is_none_or(|scope| scope.contains(crawl)))
                .map(|crawl| (row, crawl)))
        }
    }
}
