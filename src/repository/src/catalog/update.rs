//! Adding a crawl to the catalog, and removing one.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;
use warchain_common::{Digest, Error, Observer, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::urlkey;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::index::{IndexChanges, Posting, Postings};

use super::host_names::HostNameWriter;
use super::page_index::{add_page, may_be_page, remove_page};
use super::sections::{count_sections, drop_section, drop_sections_of};
use super::tallies::{TallyWriter, remove_tallies};
use super::url_index::{RowWriter, UrlRow};
use super::{
    BODIES, CRAWLS, Catalog, FILES, INPUTS, NUMBERS, ORIGINALS_BY_DIGEST, ORIGINALS_BY_URL, REVISITS_BY_URL,
    UNREAD, digest_key, number_in, seconds, wrong_digest_key,
};
use crate::package::unopened_packages;

/// So many captures are read, and their keys made, on all cores at a time.
const CHUNK_CAPTURES: usize = 4096;
const MAX_SEEN_DIGESTS: usize = 1 << 20;

fn postings(
    capture: &Capture,
    url: &Digest,
    (owner, position): (u32, u32),
    digests: &mut HashSet<u64>,
) -> impl Iterator<Item = (Postings, Posting)> {
    let posting = |key| Posting { key, owner, position, value: seconds(capture.time) };
    let table = if capture.is_revisit() { REVISITS_BY_URL } else { ORIGINALS_BY_URL };
    if digests.len() >= MAX_SEEN_DIGESTS {
        digests.clear();
    }
    let digest = capture.declared_digest().filter(|_| !capture.is_revisit());
    let key =
        digest.map(|it| if capture.wrong_digest { wrong_digest_key(&it, url) } else { digest_key(&it) });
    let key = key.filter(|key| digests.insert(*key));
    let by_url = (table, posting(url.short_key()));
    let body = capture.body.as_ref().filter(|body| body.size > 0).map(|body| body.sha256.short_key());
    let by_content =
        [(ORIGINALS_BY_DIGEST, key), (BODIES, body)].map(|(table, key)| Some((table, posting(key?))));
    [by_url].into_iter().chain(by_content.into_iter().flatten())
}

/// Indexes a crawl unless that is done. Damaged parts are retried by a later call.
pub fn add_crawl(catalog: &Catalog, root: &Cid, observer: &dyn Observer) -> Result<()> {
    if catalog.has(root)? {
        return Ok(());
    }
    let state = catalog.index.record(CRAWLS, &root.to_bytes())?;
    let number = number_in(state.clone().or(catalog.index.record(NUMBERS, b"")?));
    let mut changes = IndexChanges::default();
    if state.is_none() {
        changes.set(NUMBERS, b"", (number + 1).to_be_bytes());
        changes.set(NUMBERS, number.to_be_bytes(), root.to_bytes());
        changes.set(CRAWLS, root.to_bytes(), number.to_be_bytes());
    }
    let crawl = Crawl::read(catalog.store, root)?;
    let mut is_whole = true;
    for file in crawl.read_files(catalog.store) {
        let Some(file) = Error::if_available(file)? else {
            is_whole = false;
            continue;
        };
        for cid in [Some(file.content), file.original].into_iter().flatten() {
            changes.set(FILES, [cid.to_bytes(), root.to_bytes()].concat(), b"");
        }
        if !unopened_packages(&file, catalog.store)?.is_empty() {
            changes.set(UNREAD, root.to_bytes(), b"");
        }
        let key = [&file.sha256.0[..], &root.to_bytes()].concat();
        changes.set(INPUTS, key, cbor::encode(&(file.content, &file.name))?);
    }
    let (mut digests, mut urls, mut to_count) =
        (HashSet::new(), RowWriter::of_crawl(number), BTreeSet::new());
    let (mut hosts, mut tallies) = (HostNameWriter::of_crawl(number), TallyWriter::of_crawl(number));
    let (mut cids, mut position) = (crawl.captures.iter(catalog.store), 0);
    loop {
        observer.count("indexing", position.into(), crawl.captures.count);
        let mut chunk = Vec::new();
        for cid in cids.by_ref().take(CHUNK_CAPTURES) {
            // After a lost shard of the list, positions are unknown.
            let Some(cid) = Error::if_available(cid)? else {
                is_whole = false;
                break;
            };
            chunk.push(cid);
        }
        let read = |cid: &Cid| -> Result<_> {
            Ok(Error::if_available(Capture::read(catalog.store, cid))?.map(|capture| {
                let row = UrlRow::of(*cid, &capture, *root);
                (row.records(&capture.url, number), row, urlkey::hash(&capture.url), capture)
            }))
        };
        for (cid, read) in chunk.iter().zip(chunk.par_iter().with_min_len(128).map(read).collect::<Vec<_>>())
        {
            match read? {
                Some((records, row, url, capture)) => {
                    postings(&capture, &url, (number, position), &mut digests)
                        .for_each(|(table, posting)| changes.add_posting(table, posting));
                    urls.add(&row, records, &mut changes);
                    if may_be_page(&capture) {
                        add_page(&row.key, number, &mut changes);
                    }
                    hosts.add(&row.key, &capture.url, &mut changes);
                    tallies.add(&row.key, &capture);
                    to_count.extend(drop_section(*catalog, &row, &mut changes)?.then_some(row.key));
                }
                None => is_whole &= catalog.store.is_omitted(cid)?,
            }
            position += 1;
        }
        catalog.apply_if_full(&mut changes)?;
        if chunk.len() < CHUNK_CAPTURES {
            break;
        }
    }
    tracing::debug!(%root, is_whole, "indexed a crawl");
    urls.add_hosts(&mut changes)?;
    tallies.finish(&mut changes)?;
    if is_whole {
        changes.set(CRAWLS, root.to_bytes(), [&number.to_be_bytes()[..], &[1]].concat());
    }
    catalog.index.apply(changes)?;
    count_sections(*catalog, to_count)
}

/// Removes a crawl from the index. The postings of unreadable captures stay, and are ignored.
pub fn remove_crawl(catalog: &Catalog, root: &Cid) -> Result<()> {
    let Some(state) = catalog.index.record(CRAWLS, &root.to_bytes())? else { return Ok(()) };
    let (number, mut changes, mut digests) =
        (number_in(Some(state)), IndexChanges::default(), HashSet::new());
    // Marked as not whole, so that a crawl which is pinned again midway is indexed again.
    changes.set(CRAWLS, root.to_bytes(), number.to_be_bytes());
    let to_count = drop_sections_of(*catalog, number, &mut changes)?;
    let (crawl, mut urls) = (Crawl::read(catalog.store, root).ok(), RowWriter::of_crawl(number));
    let mut hosts = HostNameWriter::of_crawl(number);
    for (position, capture) in (0..).zip(crawl.iter().flat_map(|crawl| crawl.read_captures(catalog.store))) {
        let Ok((cid, capture)) = capture else { continue };
        let row = UrlRow::of(cid, &capture, *root);
        urls.remove(&row, &capture.url, &mut changes);
        if may_be_page(&capture) {
            remove_page(&row.key, number, &mut changes);
        }
        hosts.remove(&row.key, &capture.url, &mut changes);
        postings(&capture, &urlkey::hash(&capture.url), (number, position), &mut digests)
            .for_each(|(table, it)| changes.remove_posting(table, it));
        catalog.apply_if_full(&mut changes)?;
    }
    urls.remove_hosts(&mut changes);
    remove_tallies(catalog, number, &mut changes)?;
    for table in [FILES, INPUTS] {
        let files = catalog.index.records(table, b"")?.into_iter().map(|(key, _)| key);
        files.filter(|key| key.ends_with(&root.to_bytes())).for_each(|key| changes.unset(table, key));
    }
    changes.unset(UNREAD, root.to_bytes());
    changes.unset(NUMBERS, number.to_be_bytes());
    changes.unset(CRAWLS, root.to_bytes());
    catalog.index.apply(changes)?;
    count_sections(*catalog, to_count)
}
