//! Reading a crawl's records to find the blocks that hold credentials.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufRead, BufReader, Read};

use bytes::{Buf, Bytes};
use flate2::read::MultiGzDecoder;

use super::CredentialKind;
use super::cookies::{Cookie, CookieTrail, CookieVerdict, Login, Origin};
use super::signs::{has_posted_secret, has_url_password, is_secret_header, repeats_credential};
use crate::access::for_each_capture;
use crate::access::holders::readable;
use crate::access::records::{Head, Package, RecordReader, StoredRecord};
use crate::archive::url_index::{host_in, key_of};
use crate::archive::{Capture, Crawl};
use crate::store::dag::cbor::Node;
use crate::store::{Cid, Codec, Store};
use crate::warc::Fields;
use crate::{Error, Result};

const PIECE_BYTES: u64 = 1 << 20;
/// Each piece starts with this much of the one before, so that nothing hides in a cut.
const OVERLAP_BYTES: usize = 4 << 10;
/// What is compressed and unpacks to more than this is withheld unread.
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
/// The size of a body's first chunk may come before its first byte.
const CHUNK_LINE_BYTES: usize = 16;

/// What a search found.
#[derive(Default)]
pub(super) struct Findings {
    pub blocks: BTreeSet<Cid>,
    pub kinds: BTreeSet<CredentialKind>,
    /// The hosts of the captures whose nodes are among the blocks.
    pub hosts: BTreeSet<String>,
    pub cookies: CookieVerdict,
    pub is_whole: bool,
}

/// Searches a crawl, a capture, or one stream of records.
pub(super) fn search(
    store: &Store,
    root: &Cid,
    origin_of: impl Fn(u64) -> Result<Origin>,
) -> Result<Findings> {
    let (mut reader, mut search) = (RecordReader::new(store), Search::default());
    let crawl = readable(Crawl::read(store, root))?;
    let packages = match &crawl {
        Some(crawl) if crawl.files.count > 0 => reader.packages(crawl.files.iter(store))?,
        None if Codec::of(root) == Some(Codec::DagPb) && reader.is_stream(root)? => {
            vec![Package { streams: vec![*root], ..Package::default() }]
        }
        _ => Vec::new(),
    };
    let mut touched = HashSet::new();
    for_each_record(&mut reader, root, &packages, |reader, stream, record| {
        touched.extend(search.look_at(reader, stream, &record)?.then_some(*stream));
        Ok(())
    })?;
    let Search { mut found, trail, .. } = search;
    found.cookies = trail.judge(origin_of)?;
    if !found.blocks.is_empty() || !found.cookies.secret.is_empty() {
        for_each_record(&mut reader, root, &packages, |reader, stream, record| {
            touched.extend(found.look_again(reader, &record)?.then_some(*stream));
            Ok(())
        })?;
    }
    for package in packages.iter().filter(|it| it.streams.iter().any(|stream| touched.contains(stream))) {
        found.take_copies(&mut reader, package)?;
    }
    if found.kinds.contains(&CredentialKind::UrlPassword) {
        reader.is_whole &= for_each_capture(store, root, |cid, capture| {
            found.take_node(cid, capture);
            Ok(())
        })?;
    }
    Ok(Findings { is_whole: reader.is_whole, ..found })
}

/// Hands `each` every record with its stream. Captures that are kept without files are read one by one.
fn for_each_record(
    reader: &mut RecordReader,
    root: &Cid,
    packages: &[Package],
    mut each: impl FnMut(&mut RecordReader, &Cid, StoredRecord) -> Result<()>,
) -> Result<()> {
    for stream in packages.iter().flat_map(|package| &package.streams) {
        reader.for_each_record(stream, |reader, record| each(reader, stream, record))?;
    }
    if packages.is_empty() {
        let is_whole = for_each_capture(reader.store, root, |cid, capture| {
            let request = capture.request.as_ref().map(|request| (request.head, request.payload));
            for (head, payload) in request.into_iter().chain([(capture.head, None)]) {
                let payload = payload.map(|it| reader.leaves(&it)).transpose()?.unwrap_or_default();
                let head = reader.head(&head)?;
                each(reader, cid, StoredRecord { head, payload })?;
            }
            Ok(())
        })?;
        reader.is_whole &= is_whole;
    }
    Ok(())
}

#[derive(Default)]
struct Search {
    found: Findings,
    trail: CookieTrail,
    /// While the records are those of our own crawler: their stream, and the User-Agent that it declared.
    own_crawler: Option<(Cid, Option<String>)>,
}

impl Search {
    /// Takes what a record shows by itself, notes its cookies, and tells whether anything was taken.
    fn look_at(&mut self, reader: &mut RecordReader, stream: &Cid, record: &StoredRecord) -> Result<bool> {
        let Some(head) = &record.head else {
            let is_request = |text: &[u8]| {
                memchr::memmem::find(&text.to_ascii_lowercase(), b"warc-type: request").is_some()
                    && repeats_credential(text)
            };
            return self.found.take_if(reader, &record.payload, CredentialKind::Other, is_request);
        };
        let http = head.http_fields();
        let mut has_url = has_url_password(head.url.as_bytes())
            || head.fields.get("WARC-Refers-To-Target-URI").is_some_and(|it| has_url_password(it.as_bytes()));
        let mut is_taken = false;
        if head.is_answer() {
            has_url |= http.all("Location").any(|it| has_url_password(it.as_bytes()));
            self.trail.response(head, Cookie::all_in(head, &http));
        } else if head.kind == "request" {
            let has_own_url = has_url || has_url_password(http.first_line().as_bytes());
            let mut others = http.raw().filter(|(name, _)| !name.eq_ignore_ascii_case(b"Cookie"));
            has_url = has_own_url || others.any(|(_, value)| has_url_password(value));
            let has_header = http.raw().any(|(name, value)| is_secret_header(name, value));
            if has_header {
                self.found.take(&[head.cid], CredentialKind::Header);
            }
            // Where no HTTP head was recognised, the headers are in the payload.
            let test = if head.http.is_empty() { repeats_credential } else { has_posted_secret };
            let has_posted = self.found.take_if(reader, &record.payload, CredentialKind::Posted, test)?;
            let login = match (has_posted, has_header || has_own_url) {
                (true, _) => Login::Password,
                (false, true) => Login::Header,
                (false, false) => Login::None,
            };
            let is_own = self.own_crawler.as_ref().is_some_and(|(own, agent)| {
                own == stream && (agent.is_none() || agent.as_deref() == http.get("User-Agent").as_deref())
            });
            self.trail.request(head, Cookie::all_in(head, &http), login, is_own);
            is_taken = has_header || has_posted;
        } else if head.kind == "warcinfo" {
            let text = record.payload.first().map(|cid| reader.bytes(cid)).transpose()?.flatten();
            let info = Fields::parse([b"\n", &text.unwrap_or_default()[..]].concat().into());
            let is_own = info.get("software").is_some_and(|it| it.starts_with("warchain/"));
            self.own_crawler = is_own.then(|| (*stream, info.get("http-header-user-agent").map(Into::into)));
            // Wget writes its command line here.
            is_taken =
                self.found.take_if(reader, &record.payload, CredentialKind::Other, repeats_credential)?;
        }
        if has_url {
            self.found.take(&[head.cid], CredentialKind::UrlPassword);
        }
        Ok(is_taken || has_url)
    }
}

/// Whether a record is a crawler's note on its work, and no part of a site.
fn is_note(head: &Head) -> bool {
    head.kind == "metadata" || ["metadata:", "urn:pageinfo:"].iter().any(|it| head.url.starts_with(it))
}

impl Findings {
    fn take(&mut self, blocks: &[Cid], kind: CredentialKind) {
        self.blocks.extend(blocks);
        self.kinds.insert(kind);
    }

    /// Takes all of `leaves` if `test` holds for any piece of their bytes, and tells whether it did.
    fn take_if(
        &mut self,
        reader: &mut RecordReader,
        leaves: &[Cid],
        kind: CredentialKind,
        test: impl Fn(&[u8]) -> bool,
    ) -> Result<bool> {
        let is_found = !leaves.is_empty() && holds_for_a_piece(reader, leaves, test)?;
        if is_found {
            self.take(leaves, kind);
        }
        Ok(is_found)
    }

    /// Takes what only the whole crawl could tell: a head with a secret cookie, or a note that repeats a credential.
    fn look_again(&mut self, reader: &mut RecordReader, record: &StoredRecord) -> Result<bool> {
        let Some(head) = &record.head else { return Ok(false) };
        if is_note(head) {
            return self.take_if(reader, &record.payload, CredentialKind::Other, repeats_credential);
        }
        let secret = &self.cookies.secret;
        let has_secret = !secret.is_empty()
            && Cookie::all_in(head, &head.http_fields()).iter().any(|it| secret.contains(&it.key));
        if has_secret {
            self.take(&[head.cid], CredentialKind::Cookie);
        }
        Ok(has_secret)
    }

    fn take_copies(&mut self, reader: &mut RecordReader, package: &Package) -> Result<()> {
        for original in &package.originals {
            reader.bytes(original)?;
            self.blocks.extend(reader.leaves(original)?);
        }
        // A member without credentials may be the same in another WACZ, which must stay whole.
        for member in &package.members {
            let leaves = reader.leaves(member)?;
            self.take_if(reader, &leaves, CredentialKind::Other, repeats_credential)?;
        }
        Ok(())
    }

    /// A capture's node has its URL, and that of a revisit's original.
    fn take_node(&mut self, cid: &Cid, capture: &Capture) {
        let original = capture.refers_to.as_ref().and_then(|it| it.url.as_ref());
        if original.into_iter().chain([&capture.url]).any(|url| has_url_password(url.as_bytes())) {
            self.blocks.insert(*cid);
            self.hosts.extend(host_in(&key_of(&capture.url)).map(str::to_owned));
        }
    }
}

/// Reads `leaves` in overlapping pieces, unpacked if they are gzip, until `test` holds for one.
fn holds_for_a_piece(
    reader: &mut RecordReader,
    leaves: &[Cid],
    test: impl Fn(&[u8]) -> bool,
) -> Result<bool> {
    let mut joined = Joined { reader, leaves: leaves.iter(), current: Bytes::new(), failure: None };
    let holds = {
        let mut bytes = BufReader::new(&mut joined);
        let start = bytes.fill_buf().unwrap_or_default();
        let gzip_at = memchr::memmem::find(&start[..start.len().min(CHUNK_LINE_BYTES)], GZIP_MAGIC);
        bytes.consume(gzip_at.unwrap_or(0));
        match gzip_at {
            Some(_) => {
                let mut unpacked = MultiGzDecoder::new(bytes).take(MAX_UNPACKED_BYTES);
                any_piece(&mut unpacked, test) || unpacked.limit() == 0
            }
            None => any_piece(&mut bytes, test),
        }
    };
    joined.failure.map_or(Ok(holds), Err)
}

fn any_piece(input: &mut impl Read, test: impl Fn(&[u8]) -> bool) -> bool {
    let mut piece = Vec::new();
    loop {
        // What comes before a break counts.
        let is_full =
            input.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).is_ok_and(|it| it as u64 == PIECE_BYTES);
        let holds = test(&piece);
        if holds || !is_full {
            return holds;
        }
        piece.drain(..piece.len() - OVERLAP_BYTES);
    }
}

/// The bytes of those leaves that are here.
struct Joined<'a, 'b> {
    reader: &'a mut RecordReader<'b>,
    leaves: std::slice::Iter<'a, Cid>,
    current: Bytes,
    failure: Option<Error>,
}

impl Read for Joined<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(leaf) = self.leaves.next().filter(|_| self.failure.is_none()) else { return Ok(0) };
            match self.reader.bytes(leaf) {
                Ok(bytes) => self.current = bytes.unwrap_or_default(),
                Err(error) => self.failure = Some(error),
            }
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
