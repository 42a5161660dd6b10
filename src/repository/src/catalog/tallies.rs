//! How many captures each crawl has by host, year and media type, so that statistics read no capture.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result};
use warchain_formats::archive::Capture;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::index::{IndexChanges, Order, Records};

use super::url_index::{WITHHELD_RANGES, host_in, under};
use super::{CRAWLS, Catalog, number_in};

/// Crawl number ‖ facet ‖ value → [`Tally`].
const TALLIES: Records = Records("tallies");
/// In place of a facet: the start of keys that have no host, such as `urn:`.
const HOSTLESS: u8 = 0xfe;
const UNKNOWN: &str = "unknown";

/// What captures are counted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facet {
    /// All together, under the empty value.
    Total,
    Host,
    Year,
    MediaType,
}

/// A number of captures, and the size of their bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally(pub u64, pub u64);

impl Tally {
    fn of(capture: &Capture) -> Self {
        Self(1, capture.body.as_ref().map_or(0, |body| body.size))
    }

    pub fn add(&mut self, other: Self) {
        *self = Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1));
    }
}

impl Facet {
    const ALL: [Self; 4] = [Self::Total, Self::Host, Self::Year, Self::MediaType];

    fn value_of(self, capture: &Capture) -> String {
        let value = match self {
            Self::Total => Some(String::new()),
            Self::Host => host_of(&capture.url),
            Self::Year => capture.time.map(|time| time.year().to_string()),
            Self::MediaType => capture.media_type.clone(),
        };
        value.unwrap_or_else(|| UNKNOWN.to_owned())
    }
}

fn host_of(url: &str) -> Option<String> {
    url::Url::parse(url).ok()?.host_str().map(str::to_owned)
}

/// Counts the captures of one crawl.
pub(super) struct TallyWriter {
    number: u32,
    tallies: HashMap<(u8, String), Tally>,
}

impl TallyWriter {
    pub fn of_crawl(number: u32) -> Self {
        Self { number, tallies: HashMap::new() }
    }

    /// `key` is the capture's key in the index of URLs.
    pub fn add(&mut self, key: &str, capture: &Capture) {
        let start = || key.split_inclusive(':').next().unwrap_or_default().to_owned();
        let hostless = host_in(key).is_none().then(|| (HOSTLESS, start()));
        for value in
            Facet::ALL.map(|facet| (facet as u8, facet.value_of(capture))).into_iter().chain(hostless)
        {
            self.tallies.entry(value).or_default().add(Tally::of(capture));
        }
    }

    pub fn finish(self, changes: &mut IndexChanges) -> Result<()> {
        for ((facet, value), tally) in self.tallies {
            let key = [&self.number.to_be_bytes()[..], &[facet], value.as_bytes()].concat();
            changes.set(TALLIES, key, cbor::encode(&tally)?);
        }
        Ok(())
    }
}

pub(super) fn remove_tallies(catalog: &Catalog, number: u32, changes: &mut IndexChanges) -> Result<()> {
    catalog
        .index
        .records(TALLIES, &number.to_be_bytes())?
        .into_iter()
        .for_each(|(key, _)| changes.unset(TALLIES, key));
    Ok(())
}

fn tallies_of(catalog: Catalog, crawl: &Cid, facet: u8) -> Result<Vec<(String, Tally)>> {
    let Some(state) = catalog.index.record(CRAWLS, &crawl.to_bytes())? else { return Ok(Vec::new()) };
    let start = [&number_in(Some(state)).to_be_bytes()[..], &[facet]].concat();
    let read = |(key, tally): (Vec<u8>, Vec<u8>)| {
        Ok((String::from_utf8_lossy(&key[start.len()..]).into_owned(), cbor::decode(&tally)?))
    };
    catalog.index.records(TALLIES, &start)?.into_iter().map(read).collect()
}

/// Calls `each` with each crawl's tallies for one facet, without what the store's access filter hides.
pub fn for_each_tally(
    catalog: Catalog,
    crawls: &HashSet<Cid>,
    facet: Facet,
    has_rules: bool,
    mut each: impl FnMut(&Cid, String, Tally),
) -> Result<()> {
    let is_filtered = has_rules && catalog.store.is_filtered();
    let mut shown = HashSet::new();
    for crawl in crawls {
        shown.extend((!is_filtered || !catalog.store.hides(crawl)?).then_some(*crawl));
    }
    let mut hidden = if is_filtered { hidden_tallies(catalog, &shown, facet)? } else { BTreeMap::new() };
    for crawl in &shown {
        for (value, Tally(captures, bytes)) in tallies_of(catalog, crawl, facet as u8)? {
            let less = hidden.get_mut(crawl).and_then(|it| it.remove(&value)).unwrap_or_default();
            if captures > less.0 {
                each(crawl, value, Tally(captures - less.0, bytes.saturating_sub(less.1)));
            }
        }
    }
    Ok(())
}

/// Looks only in the rows that a rule has reached, and under the keys that have no host.
fn hidden_tallies(
    catalog: Catalog,
    crawls: &HashSet<Cid>,
    facet: Facet,
) -> Result<BTreeMap<Cid, HashMap<String, Tally>>> {
    let marked = catalog.index.records(WITHHELD_RANGES, b"")?.into_iter();
    let mut ranges = HashSet::<_>::from_iter(marked.map(|(start, end)| start..end));
    for crawl in crawls {
        ranges.extend(tallies_of(catalog, crawl, HOSTLESS)?.into_iter().map(|(start, _)| under(&start)));
    }
    let (whole, mut hidden, mut counted) = (catalog.store.unfiltered(), BTreeMap::new(), HashSet::new());
    for range in ranges {
        for row in catalog.rows_of_each_crawl(range, Order::Ascending, Some(crawls))? {
            let row = row?;
            if catalog.store.hides(&row.cid)?
                && counted.insert((row.crawl, row.cid))
                && let Some(capture) = Error::if_available(Capture::read(&whole, &row.cid))?
            {
                let of_crawl: &mut HashMap<_, Tally> = hidden.entry(row.crawl).or_default();
                of_crawl.entry(facet.value_of(&capture)).or_default().add(Tally::of(&capture));
            }
        }
    }
    Ok(hidden)
}
