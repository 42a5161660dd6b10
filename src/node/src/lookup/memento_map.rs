//! One archive's hints, and their signed form.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::json;
use warchain_common::{Code, Error, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_network::{Readers, check_base_url};
use warchain_repository::catalog::url_index::HostSum;
use warchain_store;
use warchain_store::dag::cbor;

use crate::error::NodeError;

const VERSION: u64 = 1;
const DOMAIN: &[u8] = b"warchain hints 1\0";
/// An archive with more hosts gives shorter prefixes.
pub(crate) const MAX_HINTS: usize = 50_000;
pub(crate) const MAX_PREFIX_BYTES: usize = 256;
const MAX_MAP_BYTES: usize = 1 << 20;
const MAX_TABLE_BYTES: usize = 2 << 20;
const MAX_LABEL_BYTES: usize = 256;
const LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const DAY_NANOS: i64 = 24 * 3600 * 1_000_000_000;
const READERS: [Readers; 3] = [Readers::Anyone, Readers::Registered, Readers::OnSite];

/// What is held under one SURT prefix. Its times are widened to whole days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    pub held: HostSum,
    pub readers: Readers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MementoMap {
    pub key: PublicKey,
    pub issued: Time,
    pub name: String,
    /// A URL's TimeGate is this, a slash and the URL.
    pub base: String,
    pub hints: BTreeMap<String, Hint>,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    v: u64,
    content: ByteBuf,
    signature: Signature,
}

#[derive(Serialize, Deserialize)]
struct Content {
    key: PublicKey,
    issued: Time,
    name: String,
    base: String,
    /// A zstd frame of five lines, one for each column.
    table: ByteBuf,
}

/// Makes hints of hosts, in bounded memory, by cutting all prefixes as short as need be.
pub struct HintBuilder {
    held: BTreeMap<String, HostSum>,
    prefix_bytes: usize,
    /// The sum of the prefixes' lengths.
    bytes: usize,
}

impl Default for HintBuilder {
    fn default() -> Self {
        Self { held: BTreeMap::new(), prefix_bytes: MAX_PREFIX_BYTES, bytes: 0 }
    }
}

impl HintBuilder {
    /// `host` is a SURT up to its `)`.
    pub fn add(&mut self, host: String, sum: HostSum) {
        self.insert(host + "/", sum);
        // Even uncompressed, the table then fits in a map.
        while self.held.len() > MAX_HINTS || self.bytes + 24 * self.held.len() > MAX_MAP_BYTES - 4096 {
            self.prefix_bytes = self.held.keys().map(String::len).max().unwrap_or(1) - 1;
            self.bytes = 0;
            std::mem::take(&mut self.held).into_iter().for_each(|(prefix, sum)| self.insert(prefix, sum));
        }
    }

    fn insert(&mut self, mut prefix: String, sum: HostSum) {
        prefix.truncate(prefix.floor_char_boundary(self.prefix_bytes));
        self.bytes += if self.held.contains_key(&prefix) { 0 } else { prefix.len() };
        self.held.entry(prefix).and_modify(|held| held.include(&sum)).or_insert(sum);
    }

    pub fn finish(self, readers: Readers) -> BTreeMap<String, Hint> {
        let widen = |sum: HostSum| over_days(day_of(sum.earliest), day_of(sum.latest), sum.captures);
        self.held.into_iter().map(|(prefix, sum)| (prefix, Hint { held: widen(sum), readers })).collect()
    }
}

fn day_of(time: Time) -> i64 {
    time.0.div_euclid(DAY_NANOS)
}

fn over_days(first: i64, last: i64, captures: u64) -> HostSum {
    let start = |day: i64| day.saturating_mul(DAY_NANOS);
    let latest = Time(start(last.saturating_add(1)).saturating_sub(1)).whole_seconds();
    HostSum { earliest: Time(start(first)), latest, captures }
}

impl MementoMap {
    pub fn sign(&self, key: &SecretKey) -> Result<Vec<u8>> {
        let column = |cell: &dyn Fn(&String, &Hint) -> String| {
            Vec::from_iter(self.hints.iter().map(|(prefix, hint)| cell(prefix, hint))).join(" ")
        };
        let table = [
            column(&|prefix, _| prefix.clone()),
            column(&|_, hint| day_of(hint.held.earliest).to_string()),
            column(&|_, hint| (day_of(hint.held.latest) - day_of(hint.held.earliest)).to_string()),
            column(&|_, hint| hint.held.captures.to_string()),
            column(&|_, hint| (hint.readers as u8).to_string()),
        ];
        let table = zstd::bulk::compress(table.join("\n").as_bytes(), 19).map_err(Error::Output)?.into();
        let Self { issued, name, base, .. } = self.clone();
        let content = cbor::encode(&Content { key: key.public(), issued, name, base, table })?;
        let signature = key.sign(&[DOMAIN, &content].concat());
        Ok(cbor::encode(&Signed { v: VERSION, content: content.into(), signature })?)
    }

    /// Checks the signature and every limit, but not the time.
    pub fn open(bytes: &[u8]) -> Result<Self> {
        NodeError::NotProven.unless(bytes.len() <= MAX_MAP_BYTES, "the hints are too large")?;
        let Signed { v, content, signature } = cbor::decode(bytes)?;
        if v != VERSION {
            return Err(warchain_store::Error::Version { what: "a map of hints".into(), version: v }.into());
        }
        let Content { key, issued, name, base, table } = cbor::decode(&content)?;
        NodeError::NotProven.unless(
            key.verifies(&[DOMAIN, &content].concat(), &signature),
            "the hints' signature does not hold",
        )?;
        NodeError::NotProven.unless(
            name.len() <= MAX_LABEL_BYTES && base.len() <= MAX_LABEL_BYTES,
            "the archive's name or URL is too long",
        )?;
        check_base_url(&base)?;
        let hints =
            read_table(&table).ok_or_else(|| NodeError::NotProven.because("the hints are malformed"))?;
        Ok(Self { key, issued, name, base, hints })
    }

    pub fn is_current(&self, now: Time) -> bool {
        self.issued <= now.plus(CLOCK_SKEW) && now < self.issued.plus(LIFE)
    }

    pub fn is_due_for_renewal(&self, now: Time) -> bool {
        self.issued.plus(LIFE / 4) < now
    }

    /// In the Unified Key Value Store format, sorted as its tools expect.
    pub fn to_mementomap(&self) -> String {
        let meta = json!({"type": "MementoMap", "name": self.name, "key": self.key, "updated_at": self.issued.whole_seconds()});
        let mut text = format!(
            "!context [\"http://oduwsdl.github.io/contexts/ukvs\"]\n!fields {}\n!id {}\n!meta {meta}\n",
            json!({"keys": ["surt"], "values": ["frequency"]}),
            json!({"uri": format!("{}/", self.base)}),
        );
        for (prefix, Hint { held, readers }) in &self.hints {
            let more = json!({"earliest": held.earliest, "latest": held.latest, "readers": readers});
            _ = writeln!(text, "{prefix}* {} {more}", held.captures);
        }
        text
    }
}

fn read_table(compressed: &[u8]) -> Option<BTreeMap<String, Hint>> {
    let table = String::from_utf8(zstd::bulk::decompress(compressed, MAX_TABLE_BYTES).ok()?).ok()?;
    let columns = Vec::from_iter(table.split('\n').take(6).map(str::split_ascii_whitespace));
    let [prefixes, mut firsts, mut spans, mut counts, mut readers] = columns.try_into().ok()?;
    let mut hints = BTreeMap::new();
    for prefix in prefixes {
        let (first, span): (i64, u32) = (firsts.next()?.parse().ok()?, spans.next()?.parse().ok()?);
        let held = over_days(first, first.checked_add(span.into())?, counts.next()?.parse().ok()?);
        // A kind of reader from a later release counts as restricted.
        let readers = *READERS.get(readers.next()?.parse::<usize>().ok()?).unwrap_or(&Readers::Registered);
        let is_key = prefix.len() <= MAX_PREFIX_BYTES && prefix.bytes().all(|byte| byte.is_ascii_graphic());
        (is_key && hints.len() < MAX_HINTS)
            .then(|| hints.insert(prefix.to_owned(), Hint { held, readers }))?;
    }
    Some(hints)
}
