//! Files that were stored as they are, by `add` or `put --url`, and may repeat what is withheld.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::warc::{Fields, head_length};
use warchain_ledger::proof::is_supplied_in;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::directory::{self, EntryKind};
use warchain_store::dag::unixfs::{self, FileReader};
use warchain_store::index::{IndexChanges, Records};
use warchain_store::{Cid, Codec, Store};

use super::decoding::decoded;
use super::records::RecordHead;
use super::roots::readable;
use crate::access::for_each_capture;
use crate::catalog::Catalog;

/// A file → its SHA-256, and a byte that is 1 if it is a WARC. So no new rule reads every file again.
const SUMMARIES: Records = Records("plain files");
const MAX_HEAD_BYTES: u64 = 1 << 20;
/// A larger body in a WARC is known only by its bytes as they were sent.
const MAX_DECODED_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub(crate) struct PlainFile {
    pub cid: Cid,
    pub sha256: Digest,
    pub is_warc: bool,
}

impl PlainFile {
    /// The files in a UnixFS tree, and whether all were here. Any other root has none.
    pub fn all_under(catalog: Catalog, root: &Cid) -> Result<(Vec<Self>, bool)> {
        let (store, mut files, mut is_whole) = (catalog.store, Vec::new(), true);
        let (mut pending, mut seen, mut changes) = (vec![*root], HashSet::new(), IndexChanges::default());
        while let Some(cid) = pending.pop() {
            if !matches!(Codec::of(&cid), Some(Codec::Raw | Codec::DagPb)) || !seen.insert(cid) {
                continue;
            }
            let known = catalog.index.record(SUMMARIES, &cid.to_bytes())?;
            if let Some((sha256, flag)) = known.as_ref().and_then(|it| it.split_first_chunk()) {
                files.push(Self { cid, sha256: Digest(*sha256), is_warc: flag == [1] });
                continue;
            }
            let mut read = || -> Result<()> {
                match EntryKind::of(&store.get(&cid)?)? {
                    EntryKind::Directory => {
                        pending.extend(directory::entries(store, &cid)?.iter().map(|it| it.cid));
                    }
                    EntryKind::File(_) => {
                        let file = Self::read(store, cid)?;
                        let summary = [&file.sha256.0[..], &[u8::from(file.is_warc)]].concat();
                        changes.set(SUMMARIES, cid.to_bytes(), summary);
                        files.push(file);
                    }
                    EntryKind::Symlink(_) => {}
                }
                Ok(())
            };
            if readable(Error::if_available(read()))? == Some(None) {
                is_whole &= has_erased_leaf(store, &cid)?;
            }
            catalog.apply_if_full(&mut changes)?;
        }
        catalog.index.apply(changes)?;
        Ok((files, is_whole))
    }

    fn read(store: &Store, cid: Cid) -> Result<Self> {
        let sha256 = Digest::of_reader(FileReader::open(store, &cid)?).map_err(Error::from_stream)?;
        Ok(Self { cid, sha256, is_warc: any_record(store, &cid, |_, _| Ok(Ok(true)))? })
    }

    /// Calls `each` with the head of every record, if this is a WARC, and the hashes that its body may have.
    pub fn for_each_record(
        &self,
        store: &Store,
        mut each: impl FnMut(&RecordHead, &[Digest]) -> Result<()>,
    ) -> Result<()> {
        if self.is_warc {
            any_record(store, &self.cid, |head, block| {
                let bodies = if head.is_capture() { body_hashes(block)? } else { Vec::new() };
                Ok(each(head, &bodies).map(|()| false))
            })?;
        }
        Ok(())
    }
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
fn body_hashes(block: &mut dyn Read) -> io::Result<Vec<Digest>> {
    let mut start = Vec::new();
    (&mut *block).take(MAX_DECODED_BYTES).read_to_end(&mut start)?;
    let length = if start.starts_with(b"HTTP/") { head_length(&start).unwrap_or(0) } else { 0 };
    let http = Fields::parse(Vec::from_iter(start.drain(..length)).into());
    let as_sent = Digest::of_reader((&start[..]).chain(block))?;
    Ok(vec![as_sent, Digest::of(&decoded(start, &http, MAX_DECODED_BYTES))])
}

fn has_erased_leaf(store: &Store, file: &Cid) -> Result<bool> {
    let mut is_erased = false;
    unixfs::for_each_leaf(store, file, |leaf, _| store.is_erased(leaf).map(|is| is_erased |= is))?;
    Ok(is_erased)
}

/// Whether a file is a WARC, plain or gzipped, with a record whose head and block `matches` accepts.
pub(crate) fn any_record(
    store: &Store,
    file: &Cid,
    mut matches: impl FnMut(&RecordHead, &mut dyn Read) -> io::Result<Result<bool>>,
) -> Result<bool> {
    let Some(mut reader) = readable(FileReader::open(store, file))? else { return Ok(false) };
    let mut search = || -> io::Result<Result<bool>> {
        let mut input: Box<dyn BufRead> = match reader.fill_buf()?.starts_with(GZIP_MAGIC) {
            true => Box::new(BufReader::new(MultiGzDecoder::new(&mut reader))),
            false => Box::new(&mut reader),
        };
        while let Some(head) = next_head(&mut input, file)? {
            let mut block = (&mut input).take(head.declared_payload_bytes);
            match matches(&head, &mut block)? {
                Ok(false) => io::copy(&mut block, &mut io::sink())?,
                outcome => return Ok(outcome),
            };
        }
        Ok(Ok(false))
    };
    // Records before a damaged part still count.
    search()
        .map_err(Error::from_stream)
        .unwrap_or_else(|it| if it.is_io_failure() { Err(it) } else { Ok(false) })
}

fn next_head(input: &mut impl BufRead, file: &Cid) -> io::Result<Option<RecordHead>> {
    let (mut input, mut head, mut line) = (input.take(MAX_HEAD_BYTES), Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        match (head.is_empty(), line.trim_ascii().is_empty()) {
            (true, true) => line.clear(),
            (true, false) if !line.starts_with(b"WARC/") => break,
            (_, false) => head.append(&mut line),
            (false, true) => return Ok(RecordHead::parse(file, &[head, line].concat().into())),
        }
    }
    Ok(None)
}
