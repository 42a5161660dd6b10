//! What makes a record, a capture or a file the same as one in another root, under any hash function.

use warchain_common::digest::Hasher;
use warchain_common::{Digest, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::urlkey;
use warchain_ledger::proof::is_supplied_in;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Cid, Store};

use super::plain_files::{PlainFile, any_record};
use super::records::{RecordHead, RecordReader, StoredRecord};
use super::roots::{BLANKS, readable};
use crate::access::for_each_capture;
use crate::catalog::Catalog;

#[derive(Clone, Copy)]
pub(crate) enum Identity {
    /// Of a record or a capture. Roots that share it have copies of one record.
    Record(u64),
    /// Of a body or an input file. Two crawls may have fetched the same bytes independently.
    Bytes(u64),
    /// Of a file that was supplied and not fetched. It counts as a copy of any equal bytes.
    Supplied(u64),
}

impl Identity {
    /// The key under which the source of a copy would be indexed.
    pub fn sought(self) -> Option<u64> {
        match self {
            Self::Record(key) | Self::Supplied(key) => Some(key),
            Self::Bytes(_) => None,
        }
    }
}

/// Calls `each` with all identities in a root, and returns whether all of it was here.
pub(crate) fn of_root(
    catalog: Catalog,
    root: &Cid,
    mut each: impl FnMut(Identity) -> Result<()>,
) -> Result<bool> {
    let (store, mut reader) = (catalog.store, RecordReader::new(catalog.store));
    let (files, is_whole) = PlainFile::all_under(catalog, root)?;
    files.iter().try_for_each(|file| of_file(store, file)?.into_iter().try_for_each(&mut each))?;
    let Some(crawl) = readable(Crawl::read(store, root))? else { return Ok(is_whole) };
    for input in reader.inputs(crawl.files.iter(store))? {
        input.sha256s.iter().filter_map(of_bytes).map(Identity::Bytes).try_for_each(&mut each)?;
        for stream in &input.streams {
            reader.for_each_record(stream, |reader, record| {
                of_record(reader, &record)?.into_iter().try_for_each(&mut each)
            })?;
        }
    }
    // A capture that cannot be read has a head that cannot either, which the reader has noted.
    for_each_capture(store, root, |_, capture| {
        of_capture(store, capture)?.into_iter().try_for_each(&mut each)
    })?;
    Ok(reader.is_whole)
}

pub(crate) fn of_record(reader: &mut RecordReader, record: &StoredRecord) -> Result<Vec<Identity>> {
    let Some(head) = &record.head else { return Ok(Vec::new()) };
    let mut identities = Vec::from_iter(of_head(head));
    // If ids were rewritten, responses and requests are matched by capture, and other records by content.
    if !identities.is_empty() && !head.is_capture() && head.kind != "request" && !head.url.is_empty() {
        let mut hasher = Hasher::default();
        hasher.update(format!("{}\0{}\0{}\0", head.kind, head.url, head.time().whole_seconds().0).as_bytes());
        hasher.update(&head.http);
        for leaf in &record.payload {
            hasher.update(&reader.bytes(leaf)?.unwrap_or_default());
        }
        identities.push(Identity::Record(hasher.finish().short_key()));
    }
    Ok(identities)
}

pub(crate) fn of_capture(store: &Store, capture: &Capture) -> Result<Vec<Identity>> {
    let (mut identities, body) = (Vec::new(), capture.body.as_ref().map(|body| body.sha256));
    let content = body.map(|it| it.to_string()).or_else(|| capture.payload_digest.clone());
    if let Some((time, content)) = capture.time.zip(content) {
        let text = format!("{}\0{}\0{content}", urlkey::unwrapped(&capture.url), time.whole_seconds().0);
        identities.push(Identity::Record(Digest::of(text.as_bytes()).short_key()));
    }
    let Some(bytes) = body.as_ref().and_then(of_bytes) else { return Ok(identities) };
    identities.push(Identity::Bytes(bytes));
    if is_supplied_in(store, capture)? {
        identities.push(Identity::Supplied(bytes));
        add_records_in(store, &capture.payload, &mut identities)?;
    }
    Ok(identities)
}

pub(crate) fn of_file(store: &Store, file: &PlainFile) -> Result<Vec<Identity>> {
    let mut identities = Vec::from_iter(of_bytes(&file.sha256).map(Identity::Supplied));
    if file.has_records {
        add_records_in(store, &file.cid, &mut identities)?;
    }
    Ok(identities)
}

fn add_records_in(store: &Store, file: &Cid, identities: &mut Vec<Identity>) -> Result<bool> {
    any_record(store, file, |head, _| {
        identities.extend(of_head(head));
        Ok(false)
    })
}

/// `None` for the record that starts a file, which tools repeat in files that share nothing else.
fn of_head(head: &RecordHead) -> Option<Identity> {
    (!matches!(&*head.kind, "warcinfo" | "filedesc")).then(|| Identity::Record(head.identity()))
}

fn of_bytes(sha256: &Digest) -> Option<u64> {
    (!BLANKS.contains(sha256)).then(|| sha256.short_key())
}
