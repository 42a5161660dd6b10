//! Files that were stored as they are, by `add` or `put --url`, and may repeat what is withheld.

use std::collections::HashSet;
use std::io::{self, Read};

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::warc::Span;
use warchain_ledger::proof::is_supplied_in;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::directory::{self, EntryKind};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::index::{IndexChanges, Records};
use warchain_store::{Cid, Codec, IoContext, Store};

use super::archives::{for_each_piece, may_be_archive};
use super::decoding::decoded;
use super::records::RecordHead;
use super::roots::{has_erased_leaf, readable};
use crate::access::for_each_capture;
use crate::catalog::Catalog;

/// A file → its SHA-256, and a byte that is 1 if it has records. So no new rule reads every file again.
const SUMMARIES: Records = Records("plain files");
/// A larger body in a WARC is known only by its bytes as they were sent.
const MAX_DECODED_BYTES: u64 = 64 << 20;

pub(crate) struct PlainFile {
    pub cid: Cid,
    pub sha256: Digest,
    pub has_records: bool,
}

impl PlainFile {
    /// The files in a UnixFS tree, and whether all were here. Any other root has none.
    pub fn all_under(catalog: Catalog, root: &Cid) -> Result<(Vec<Self>, bool)> {
        let (mut files, mut changes) = (Vec::new(), IndexChanges::default());
        let is_whole = for_each_file(catalog.store, root, |cid| {
            let known = catalog.index.record(SUMMARIES, &cid.to_bytes())?;
            if let Some((sha256, flag)) = known.as_ref().and_then(|it| it.split_first_chunk()) {
                files.push(Self { cid, sha256: Digest(*sha256), has_records: flag == [1] });
                return Ok(());
            }
            let file = Self::read(catalog.store, cid)?;
            changes.set(
                SUMMARIES,
                cid.to_bytes(),
                [&file.sha256.0[..], &[u8::from(file.has_records)]].concat(),
            );
            files.push(file);
            catalog.apply_if_full(&mut changes)?;
            Ok(())
        })?;
        catalog.index.apply(changes)?;
        Ok((files, is_whole))
    }

    fn read(store: &Store, cid: Cid) -> Result<Self> {
        let sha256 = Digest::of_reader(FileReader::open(store, &cid)?).map_err(Error::from_stream)?;
        Ok(Self { cid, sha256, has_records: any_record(store, &cid, |_, _| Ok(true))? })
    }

    /// Calls `each` with the head of every record, if it has any, and the hashes that its body may have.
    pub fn for_each_record(
        &self,
        store: &Store,
        mut each: impl FnMut(&RecordHead, &[Digest]) -> Result<()>,
    ) -> Result<()> {
        if self.has_records {
            any_record(store, &self.cid, |head, payload| {
                let bodies = if head.is_capture() { body_hashes(head, payload) } else { Ok(Vec::new()) };
                each(head, &bodies.context("read in", store.folder())?).map(|()| false)
            })?;
        }
        Ok(())
    }
}

/// The files in a UnixFS tree that may have records, and whether all files were here.
pub(crate) fn archives_under(store: &Store, root: &Cid) -> Result<(Vec<Cid>, bool)> {
    let mut archives = Vec::new();
    let is_whole = for_each_file(store, root, |cid| {
        may_be_archive(store, &cid).map(|is| archives.extend(is.then_some(cid)))
    })?;
    Ok((archives, is_whole))
}

/// Returns whether every folder could be read, and `each` could read every file that is not erased.
fn for_each_file(store: &Store, root: &Cid, mut each: impl FnMut(Cid) -> Result<()>) -> Result<bool> {
    let (mut pending, mut seen, mut is_whole) = (vec![*root], HashSet::new(), true);
    while let Some(cid) = pending.pop() {
        if !matches!(Codec::of(&cid), Some(Codec::Raw | Codec::DagPb)) || !seen.insert(cid) {
            continue;
        }
        let mut read = || -> Result<()> {
            if Codec::of(&cid) == Some(Codec::Raw) {
                return each(cid);
            }
            match EntryKind::of(&store.get(&cid)?)? {
                EntryKind::Directory => {
                    pending.extend(directory::entries(store, &cid)?.iter().map(|it| it.cid))
                }
                EntryKind::File(_) => each(cid)?,
                EntryKind::Symlink(_) => {}
            }
            Ok(())
        };
        if readable(Error::if_available(read()))? == Some(None) {
            is_whole &= has_erased_leaf(store, &cid)?;
        }
    }
    Ok(is_whole)
}

/// The capture that `put --url` made, if `root` is that or its crawl.
pub(crate) fn supplied_document(store: &Store, root: &Cid) -> Result<Option<(Cid, Capture)>> {
    let mut document = None;
    if Codec::of(root) == Some(Codec::DagCbor)
        && readable(Crawl::read(store, root))?.is_none_or(|it| it.captures.count == 1)
    {
        for_each_capture(store, root, |cid, capture| {
            document = is_supplied_in(store, capture)?.then(|| (*cid, capture.clone()));
            Ok(())
        })?;
    }
    Ok(document)
}

/// The SHA-256 of a record's payload, as it was sent and decoded.
fn body_hashes(head: &RecordHead, payload: &Span) -> io::Result<Vec<Digest>> {
    let mut start = Vec::new();
    payload.reader().take(MAX_DECODED_BYTES).read_to_end(&mut start)?;
    let body = decoded(start, &head.http_fields(), MAX_DECODED_BYTES);
    Ok(vec![Digest::of_reader(payload.reader())?, Digest::of(&body)])
}

/// Whether a file has a record whose head and payload `matches` accepts.
pub(crate) fn any_record(
    store: &Store,
    file: &Cid,
    mut matches: impl FnMut(&RecordHead, &Span) -> Result<bool>,
) -> Result<bool> {
    let mut is_found = false;
    for_each_piece(store, file, &mut |head, payload| {
        if let Some(head) = head.and_then(|bytes| RecordHead::parse(file, bytes)) {
            is_found = matches(&head, payload)?;
        }
        Ok(is_found)
    })?;
    Ok(is_found)
}
