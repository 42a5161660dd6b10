//! The same document under several URLs, or from several crawlers.

pub(crate) mod near;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::external_sort::{Sorted, Sorter};
use warchain_common::{Digest, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_formats::{article, urlkey};
use warchain_ledger::chain::{Entries, HashScheme};
use warchain_store::dag::cbor;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, Codec};

use crate::Sources;
use crate::captures::state::{Candidate, PageState};

/// A group lists no more of its copies than this, though it counts all.
const MAX_LISTED_COPIES: usize = 1000;

/// One URL at which one crawler found a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DuplicateCopy {
    /// Its first capture.
    #[serde(with = "text")]
    pub cid: Cid,
    /// The URL. The ledger alone does not have it.
    pub url: Option<String>,
    /// The SHA-256 of its canonical form.
    pub url_hash: Digest,
    /// The time of that capture.
    pub time: Option<Time>,
    /// Who committed it, if anyone has.
    pub crawler: Option<PublicKey>,
}

/// One document and its copies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DuplicateGroup {
    /// The document hash.
    pub document_hash: Digest,
    /// How many URLs have it.
    pub urls: u64,
    /// How many crawlers committed it.
    pub crawlers: u64,
    /// How many copies there are beyond the first.
    pub duplicates: u64,
    /// The payload bytes that were not stored again, being equal to another copy's. This and the next
    /// are `None` if only the ledger knows the copies.
    pub bytes_saved: Option<u64>,
    /// The size of the bodies of all copies but the first, which a crawler need not have fetched.
    pub redundant_bytes: Option<u64>,
    /// The copies, earliest first, and at most 1,000.
    pub copies: Vec<DuplicateCopy>,
}

/// The totals of a search for duplicates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Duplicates {
    /// How many different documents were served.
    pub documents: u64,
    /// How many of them have several copies.
    pub duplicated_documents: u64,
    /// How many copies there are beyond the first of each.
    pub duplicates: u64,
    /// How many documents are under several URLs.
    pub across_urls: u64,
    /// How many documents come from several crawlers.
    pub across_crawlers: u64,
    /// The total over all groups; `None` if no crawl's content was read.
    pub bytes_saved: Option<u64>,
    /// The total over all groups; `None` if no crawl's content was read.
    pub redundant_bytes: Option<u64>,
    /// How many of the crawls are known only from the ledger, which has no URLs or sizes.
    pub ledger_only_crawls: u64,
    /// The least similarity of a near pair, if those were sought.
    pub similarity: Option<f64>,
    /// How many near pairs there are.
    pub near_pairs: Option<u64>,
    /// What was left out.
    pub warnings: Vec<String>,
}

/// One capture, under its document hash and time.
#[derive(Serialize, Deserialize)]
struct Occurrence {
    copy: DuplicateCopy,
    crawlers: Vec<PublicKey>,
    /// The capture that has the body, where that is here.
    body_cid: Option<Cid>,
    /// The payload, unless this is a revisit.
    payload: Option<Cid>,
    size: u64,
}

/// The earliest capture of a document that can be read.
type EachDocument<'a> = dyn FnMut(&DuplicateCopy, &Cid) -> Result<()> + 'a;
type PushOccurrence<'a> = dyn FnMut(Digest, Occurrence) -> Result<()> + 'a;

/// Calls `each` with the groups among `roots`, most bytes first. Errors, redirects and empty bodies
/// are no documents.
pub fn duplicates(
    sources: &Sources,
    roots: &[Cid],
    ledger_only: bool,
    each: &mut dyn FnMut(DuplicateGroup) -> Result<()>,
    each_document: &mut EachDocument,
) -> Result<Duplicates> {
    let (mut sum, mut occurrences) = (Duplicates::default(), Sorter::new(sources.scratch));
    for root in roots {
        let mut push = |document: Digest, found: Occurrence| {
            let is_empty = document == Digest::of(b"");
            let key = [&document.0[..], &Time::sort_key(found.copy.time)].concat();
            if is_empty { Ok(()) } else { occurrences.push(&key, &cbor::encode(&found)?) }
        };
        if sources.store.hides(root)? {
            continue;
        }
        if !ledger_only && sources.store.has(root)? {
            (sum.bytes_saved, sum.redundant_bytes) = (Some(0), Some(0));
            occurrences_in_crawl(sources, root, &mut push)?;
        } else {
            sum.ledger_only_crawls += 1;
            occurrences_in_ledger(sources, root, &mut push)?;
        }
    }
    let (mut occurrences, mut groups) = (occurrences.finish()?, Sorter::new(sources.scratch));
    while let Some(document) = occurrences.peek_key().and_then(<[u8]>::first_chunk).copied() {
        let group = next_group(sources, Digest(document), &mut occurrences, each_document)?;
        sum.documents += 1;
        if group.duplicates > 0 {
            sum.add(&group);
            let most_first =
                [!group.redundant_bytes.unwrap_or(0), !group.duplicates].map(u64::to_be_bytes).concat();
            groups.push(&[&most_first[..], &document].concat(), &cbor::encode(&group)?)?;
        }
    }
    groups.finish()?.try_for_each(|row| each(cbor::decode(&row?.1)?))?;
    Ok(sum)
}

fn occurrences_in_crawl(sources: &Sources, root: &Cid, push: &mut PushOccurrence) -> Result<()> {
    let crawlers: BTreeSet<_> =
        sources.ledger.batches_of(root)?.iter().map(|it| it.commitment.batch.statement.crawler).collect();
    sources.for_each_summary(root, |summary| {
        let Some(content) = summary.content.as_ref().filter(|_| summary.state() == PageState::Served) else {
            return Ok(());
        };
        let (url_hash, time) = (urlkey::hash(&summary.url), summary.time);
        let copy =
            DuplicateCopy { cid: summary.cid, url: Some(summary.url.clone()), url_hash, time, crawler: None };
        let (crawlers, payload) =
            (Vec::from_iter(crawlers.clone()), (!summary.is_revisit).then_some(content.payload));
        push(
            content.document,
            Occurrence { copy, crawlers, body_cid: Some(content.body_cid), payload, size: content.size },
        )
    })
}

fn occurrences_in_ledger(sources: &Sources, root: &Cid, push: &mut PushOccurrence) -> Result<()> {
    for recorded in sources.ledger.batches_of(root)? {
        let statement = &recorded.commitment.batch.statement;
        if statement.extractor != article::VERSION || statement.scheme != HashScheme::Plain {
            continue;
        }
        let hash = statement.hash()?;
        for entry in Entries::read(sources.store, statement)?.iter() {
            let entry = entry?;
            let Some(document) = entry.document.filter(|_| PageState::of(entry.status) == PageState::Served)
            else {
                continue;
            };
            let cid = hash.cid(Codec::DagCbor, &entry.capture.0);
            if sources.store.hides(&cid)? {
                continue;
            }
            let copy = DuplicateCopy { cid, url: None, url_hash: entry.url, time: entry.time, crawler: None };
            let crawlers = vec![statement.crawler];
            push(document, Occurrence { copy, crawlers, body_cid: None, payload: None, size: 0 })?;
        }
    }
    Ok(())
}

fn next_group(
    sources: &Sources,
    document_hash: Digest,
    occurrences: &mut Sorted,
    each_document: &mut EachDocument,
) -> Result<DuplicateGroup> {
    let (mut urls, mut crawlers) = (HashSet::new(), HashSet::new());
    let (mut copies, mut payloads) = (HashSet::new(), HashSet::new());
    let (mut listed, mut bytes_saved, mut redundant_bytes, mut is_held) = (Vec::new(), 0, 0, false);
    while let Some((_, value)) = occurrences.next_under(&document_hash.0)? {
        let found: Occurrence = cbor::decode(&value)?;
        if let Some(body_cid) = found.body_cid.filter(|_| !std::mem::replace(&mut is_held, true)) {
            each_document(&found.copy, &body_cid)?;
        }
        let url = found.copy.url_hash.short_key();
        urls.insert(url);
        crawlers.extend(found.crawlers.iter().copied());
        let by = found.crawlers.iter().copied().map(Some).chain(found.crawlers.is_empty().then_some(None));
        for crawler in by {
            let is_stored_already =
                found.payload.is_some_and(|it| !payloads.insert(Digest::in_cid(&it).short_key()));
            if !copies.insert((url, crawler.map(|key| Digest(key.0).short_key()))) {
                continue;
            }
            if let Some(payload) = found.payload.filter(|_| is_stored_already) {
                bytes_saved += FileReader::open(sources.store, &payload)?.size();
            }
            redundant_bytes += if copies.len() > 1 { found.size } else { 0 };
            listed.extend(
                (listed.len() < MAX_LISTED_COPIES).then(|| DuplicateCopy { crawler, ..found.copy.clone() }),
            );
        }
    }
    let [urls, crawlers, duplicates] =
        [urls.len(), crawlers.len(), copies.len() - 1].map(|count| count as u64);
    let [bytes_saved, redundant_bytes] = [bytes_saved, redundant_bytes].map(|bytes| is_held.then_some(bytes));
    Ok(DuplicateGroup {
        document_hash,
        urls,
        crawlers,
        duplicates,
        bytes_saved,
        redundant_bytes,
        copies: listed,
    })
}

impl Duplicates {
    fn add(&mut self, group: &DuplicateGroup) {
        self.duplicated_documents += 1;
        self.duplicates += group.duplicates;
        self.across_urls += u64::from(group.urls > 1);
        self.across_crawlers += u64::from(group.crawlers > 1);
        self.bytes_saved = self.bytes_saved.map(|sum| sum + group.bytes_saved.unwrap_or(0));
        self.redundant_bytes = self.redundant_bytes.map(|sum| sum + group.redundant_bytes.unwrap_or(0));
    }
}
