//! Files that were stored as they are, by `add` or `put --url`, and may repeat what is withheld.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::holders::readable;
use super::records::Head;
use crate::archive::Catalog;
use crate::store::dag::directory::{self, Kind};
use crate::store::dag::unixfs::{self, FileReader};
use crate::store::index::{Changes, Records};
use crate::store::{Cid, Codec, Store};
use crate::{Digest, Error, Result};

/// A file → its SHA-256, and a byte that is 1 if it is a WARC. So no new rule reads every file again.
const SUMMARIES: Records = Records("plain files");
const MAX_HEAD_BYTES: u64 = 1 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub(super) struct PlainFile {
    pub cid: Cid,
    pub sha256: Digest,
    is_warc: bool,
}

impl PlainFile {
    /// The files in a UnixFS tree, and whether all were here. Any other root has none.
    pub fn all_under(catalog: Catalog, root: &Cid) -> Result<(Vec<Self>, bool)> {
        let (store, mut files, mut is_whole) = (catalog.store, Vec::new(), true);
        let (mut pending, mut seen, mut changes) = (vec![*root], HashSet::new(), Changes::default());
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
                match Kind::of(&store.get(&cid)?)? {
                    Kind::Directory => {
                        pending.extend(directory::entries(store, &cid)?.iter().map(|it| it.cid));
                    }
                    Kind::File(_) => {
                        let file = Self::read(store, cid)?;
                        let summary = [&file.sha256.0[..], &[u8::from(file.is_warc)]].concat();
                        changes.set(SUMMARIES, cid.to_bytes(), summary);
                        files.push(file);
                    }
                    Kind::Symlink(_) => {}
                }
                Ok(())
            };
            if readable(Error::if_available(read()))? == Some(None) {
                is_whole &= has_erased_leaf(store, &cid)?;
            }
            if changes.is_full() {
                catalog.index.apply(std::mem::take(&mut changes))?;
            }
        }
        catalog.index.apply(changes)?;
        Ok((files, is_whole))
    }

    fn read(store: &Store, cid: Cid) -> Result<Self> {
        let sha256 = Digest::of_reader(FileReader::open(store, &cid)?).map_err(Error::from_stream)?;
        Ok(Self { cid, sha256, is_warc: any_head(store, &cid, |_| Ok(true))? })
    }

    /// As [`any_head`].
    pub fn any_head(&self, store: &Store, is_it: impl FnMut(&Head) -> Result<bool>) -> Result<bool> {
        Ok(self.is_warc && any_head(store, &self.cid, is_it)?)
    }
}

fn has_erased_leaf(store: &Store, file: &Cid) -> Result<bool> {
    let mut is_erased = false;
    unixfs::for_each_leaf(store, file, |leaf, _| store.is_erased(leaf).map(|is| is_erased |= is))?;
    Ok(is_erased)
}

/// Whether a file is a WARC, plain or gzipped, with a record whose WARC head `is_it`.
pub(super) fn any_head(
    store: &Store,
    file: &Cid,
    mut is_it: impl FnMut(&Head) -> Result<bool>,
) -> Result<bool> {
    let Some(mut reader) = readable(FileReader::open(store, file))? else { return Ok(false) };
    let mut search = || -> io::Result<Result<bool>> {
        let mut input: Box<dyn BufRead> = match reader.fill_buf()?.starts_with(GZIP_MAGIC) {
            true => Box::new(BufReader::new(MultiGzDecoder::new(&mut reader))),
            false => Box::new(&mut reader),
        };
        while let Some(head) = next_head(&mut input, file)? {
            match is_it(&head) {
                Ok(false) => io::copy(&mut (&mut input).take(head.declared_payload_bytes), &mut io::sink())?,
                outcome => return Ok(outcome),
            };
        }
        Ok(Ok(false))
    };
    // What comes before a break in the file counts.
    search()
        .map_err(Error::from_stream)
        .unwrap_or_else(|it| if it.is_io_failure() { Err(it) } else { Ok(false) })
}

fn next_head(input: &mut impl BufRead, file: &Cid) -> io::Result<Option<Head>> {
    let (mut input, mut head, mut line) = (input.take(MAX_HEAD_BYTES), Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        match (head.is_empty(), line.trim_ascii().is_empty()) {
            (true, true) => line.clear(),
            (true, false) if !line.starts_with(b"WARC/") => break,
            (_, false) => head.append(&mut line),
            (false, true) => return Ok(Head::parse(file, &[head, line].concat().into())),
        }
    }
    Ok(None)
}
