//! The records of stored files, read by their heads alone.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use warchain_common::{Digest, Result, Time};
use warchain_formats::archive::{File, FileKind};
use warchain_formats::urlkey;
use warchain_formats::warc::{Fields, Span, head_length};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::unixfs::{self, FileReader};
use warchain_store::{Cid, Codec, HashKind, IoContext, Store};

use super::archives::for_each_piece;
use super::roots::{has_erased_leaf, readable};

/// Every leaf of a payload but the last is at least this long.
const SHORTEST_CHUNK_BYTES: u64 = 64 << 10;
const UNCUT_CHUNK_BYTES: u64 = 1 << 20;
const TRAILER_BYTES: u64 = 4;
/// The fewest words in an ARC record's first line.
const ARC_WORDS: usize = 5;

/// The first block of a record.
pub(crate) struct RecordHead {
    pub cid: Cid,
    /// The record's type, in lower case.
    pub kind: String,
    pub url: String,
    /// The WARC fields; none for ARC.
    pub fields: Fields,
    /// The HTTP head, which may be empty.
    pub http: Bytes,
    bytes: Bytes,
    pub declared_payload_bytes: u64,
}

impl RecordHead {
    pub fn parse(cid: &Cid, bytes: &Bytes) -> Option<Self> {
        let (kind, url, fields, length, block_bytes) = if bytes.starts_with(b"WARC/") {
            let length = head_length(bytes).unwrap_or(bytes.len());
            let fields = Fields::parse(bytes.slice(..length));
            let kind = fields.get("WARC-Type").unwrap_or_default().to_ascii_lowercase();
            let url = urlkey::unwrapped(&fields.get("WARC-Target-URI").unwrap_or_default()).to_owned();
            let block_bytes = fields.get("Content-Length").and_then(|it| it.parse::<u64>().ok());
            (kind, url, fields, length, block_bytes.unwrap_or_default())
        } else {
            let length = memchr::memchr(b'\n', bytes)? + 1;
            let line = String::from_utf8_lossy(&bytes[..length]);
            let words = Vec::from_iter(line.split_ascii_whitespace());
            let url = words.first().filter(|url| words.len() >= ARC_WORDS && url.contains(':'))?;
            let kind = if url.starts_with("filedesc:") { "filedesc" } else { "response" };
            (kind.to_owned(), (*url).to_owned(), Fields::default(), length, words.last()?.parse().ok()?)
        };
        let http = bytes.slice(length..);
        let declared_payload_bytes = block_bytes.saturating_sub(http.len() as u64);
        Some(Self { cid: *cid, kind, url, fields, http, bytes: bytes.clone(), declared_payload_bytes })
    }

    pub fn is_capture(&self) -> bool {
        matches!(&*self.kind, "response" | "resource" | "revisit")
    }

    pub fn http_fields(&self) -> Fields {
        let start = self.http.len() - self.http.trim_ascii_start().len();
        Fields::parse(self.http.slice(start..))
    }

    pub fn time(&self) -> Time {
        self.fields.get("WARC-Date").and_then(|date| Time::parse(&date)).unwrap_or_default()
    }

    /// Equal for all copies of a record that keep its id, under any hash function.
    pub fn identity(&self) -> u64 {
        let Some(id) = self.fields.get("WARC-Record-ID") else { return Digest::of(&self.bytes).short_key() };
        let (id, time) = (urlkey::unwrapped(&id), self.time().whole_seconds().0);
        Digest::of(format!("{id}\0{}\0{}\0{time}", self.kind, self.url).as_bytes()).short_key()
    }
}

/// A record, or bytes that lie between records.
pub(crate) struct StoredRecord {
    pub head: Option<RecordHead>,
    pub payload: Vec<Cid>,
}

/// What one input was stored as.
#[derive(Default)]
pub(crate) struct StoredInput {
    /// The UnixFS files that hold its records.
    pub streams: Vec<Cid>,
    /// Its kept originals, which hold all of those again.
    pub originals: Vec<Cid>,
    /// The other members of a WACZ, which repeat URLs, requests and text.
    pub members: Vec<Cid>,
    /// Those members that are WACZ files themselves, and were stored unread.
    pub packages: Vec<Cid>,
    /// The file itself, if a record was made of it.
    pub document: Option<Cid>,
    /// The hashes of the input and its members, as they were given.
    pub sha256s: Vec<Digest>,
}

/// Reads what is here of a DAG, and remembers whether that was all.
pub(crate) struct RecordReader<'a> {
    pub store: &'a Store,
    /// Blocks that are absent on purpose do not count against this.
    pub is_whole: bool,
    /// Whether the streams are files that were stored as they are. Their records' CIDs then name no stored block.
    pub is_uncut: bool,
    /// The payload of the current record of such a file.
    uncut_payload: HashMap<Cid, Span>,
}

impl<'a> RecordReader<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, is_whole: true, is_uncut: false, uncut_payload: HashMap::new() }
    }

    pub fn bytes(&mut self, cid: &Cid) -> Result<Option<Bytes>> {
        if let Some(span) = self.uncut_payload.get(cid) {
            return Ok(Some(span.read_at(0, span.len() as usize).context("read in", self.store.folder())?));
        }
        let bytes = readable(self.store.get_for_peer(cid))?;
        self.is_whole &= bytes.is_some() || self.store.is_erased(cid)?;
        Ok(bytes)
    }

    pub fn head(&mut self, cid: &Cid) -> Result<Option<RecordHead>> {
        Ok(self.bytes(cid)?.and_then(|bytes| RecordHead::parse(cid, &bytes)))
    }

    pub fn leaves(&self, file: &Cid) -> Result<Vec<Cid>> {
        let mut leaves = Vec::new();
        unixfs::for_each_leaf(self.store, file, |cid, _| {
            leaves.push(*cid);
            Ok::<_, warchain_common::Error>(())
        })?;
        Ok(leaves)
    }

    /// Whether a file was cut at its records, as `put` does and `add` does not.
    pub fn is_stream(&mut self, file: &Cid) -> Result<bool> {
        let first = FileReader::open(self.store, file).and_then(|mut file| file.next_chunk());
        self.is_whole &= !first.as_ref().is_err_and(|error| error.is_unavailable());
        let head = readable(first)?.flatten().and_then(|bytes| RecordHead::parse(file, &bytes));
        Ok(head.is_some_and(|it| it.http.is_empty() || head_length(&it.http) == Some(it.http.len())))
    }

    /// The inputs among `files`, each with all that is nested in it.
    pub fn inputs(
        &mut self,
        files: impl Iterator<Item = warchain_store::Result<Cid>>,
    ) -> Result<Vec<StoredInput>> {
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        for root in files {
            let (mut input, mut pending) = (StoredInput::default(), vec![(root, false)]);
            while let Some((cid, is_member)) = pending.pop() {
                if cid.as_ref().is_ok_and(|cid| !seen.insert(*cid)) {
                    continue;
                }
                let Some(file) = readable(cid.and_then(|cid| File::read(self.store, &cid)))? else {
                    self.is_whole = false;
                    continue;
                };
                input.originals.extend(file.original.filter(|original| *original != file.content));
                input.streams.extend(file.record);
                input.document = input.document.or(file.record.map(|_| file.content));
                input.sha256s.push(file.sha256);
                match (file.members, file.file_kind) {
                    (Some(members), _) => {
                        let start = pending.len();
                        pending.extend(members.iter(self.store).map(|member| (member, true)));
                        pending[start..].reverse();
                    }
                    (None, FileKind::Plain | FileKind::Site) => {
                        input.members.extend(is_member.then_some(file.content));
                        let is_package = is_member && file.name.to_ascii_lowercase().ends_with(".wacz");
                        input.packages.extend(is_package.then_some(file.content));
                    }
                    (None, _) => input.streams.push(file.content),
                }
            }
            inputs.push(input);
        }
        Ok(inputs)
    }

    /// Calls `each` with a stream's records. A declared length is trusted only while the leaves agree with
    /// it.
    pub fn for_each_record(
        &mut self,
        stream: &Cid,
        mut each: impl FnMut(&mut Self, StoredRecord) -> Result<()>,
    ) -> Result<()> {
        if self.is_uncut {
            return self.for_each_uncut_record(stream, each);
        }
        let (mut open, mut bytes_left) = (None::<StoredRecord>, 0);
        unixfs::for_each_leaf(self.store, stream, |cid, size| -> Result<()> {
            let fits = size == bytes_left || (SHORTEST_CHUNK_BYTES..bytes_left).contains(&size);
            if let Some(record) = open.as_mut().filter(|_| bytes_left > 0 && fits) {
                record.payload.push(*cid);
                bytes_left -= size;
                return Ok(());
            }
            let bytes = if (1..=TRAILER_BYTES).contains(&size) { None } else { self.bytes(cid)? };
            let bytes = bytes.filter(|bytes| !bytes.trim_ascii().is_empty());
            let head = bytes.as_ref().and_then(|bytes| RecordHead::parse(cid, bytes));
            bytes_left = head.as_ref().map_or(0, |head| head.declared_payload_bytes);
            let next = match (head, bytes) {
                (None, Some(_)) => {
                    open.get_or_insert(StoredRecord { head: None, payload: Vec::new() }).payload.push(*cid);
                    return Ok(());
                }
                (head, _) => head.map(|head| StoredRecord { head: Some(head), payload: Vec::new() }),
            };
            std::mem::replace(&mut open, next).map_or(Ok(()), |record| each(self, record))
        })?;
        open.map_or(Ok(()), |record| each(self, record))
    }

    fn for_each_uncut_record(
        &mut self,
        file: &Cid,
        mut each: impl FnMut(&mut Self, StoredRecord) -> Result<()>,
    ) -> Result<()> {
        let (store, mut count) = (self.store, 0u64);
        let mut next_cid = || {
            count += 1;
            let place = Digest::of(&[&file.to_bytes()[..], &count.to_be_bytes()].concat());
            HashKind::Sha2_256.cid(Codec::Raw, &place.0)
        };
        let is_whole = for_each_piece(store, file, &mut |head, payload| {
            let starts = (0..payload.len()).step_by(UNCUT_CHUNK_BYTES as usize);
            let chunks =
                Vec::from_iter(starts.map(|at| (next_cid(), payload.slice(at..at + UNCUT_CHUNK_BYTES))));
            let head = head.and_then(|bytes| RecordHead::parse(&next_cid(), bytes));
            let record = StoredRecord { head, payload: chunks.iter().map(|(cid, _)| *cid).collect() };
            self.uncut_payload = chunks.into_iter().collect();
            each(self, record).map(|()| false)
        })?;
        self.is_whole &= is_whole || has_erased_leaf(store, file)?;
        Ok(())
    }
}
