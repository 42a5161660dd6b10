//! From some captures to every block that shows their content: other encodings of their bodies, records
//! that were derived from them, and the originals of the files that hold them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::{Capture, Container, Crawl, File};
use warchain_formats::urlkey;
use warchain_formats::warc::Fields;
use warchain_store::dag::cbor::Node;
use warchain_store::dag::pb::PbNode;
use warchain_store::dag::{Walk, unixfs};
use warchain_store::index::Order;
use warchain_store::{Cid, Codec};

use super::holders::readable;
use super::{HASHES, Prefix, for_each_capture};
use crate::catalog::Catalog;
use crate::url_index::{self, key_of};

/// No record's head is shorter.
const SHORTEST_HEAD_BYTES: u64 = 16;
/// The members of a WACZ that repeat its pages' URLs, titles and text.
const DERIVED_MEMBERS: [&str; 3] = ["pages/", "indexes/", "logs/"];

/// The empty payload and the usual ends of records, which all files share and which show nothing.
static BLANKS: LazyLock<HashSet<Digest>> = LazyLock::new(|| {
    let blanks = ["", "\n", "\n\n", "\r\n", "\r\n\r\n"];
    blanks.iter().flat_map(|blank| HASHES.map(|hash| Digest(hash.digest(blank.as_bytes())))).collect()
});

pub(super) fn is_blank(cid: &Cid) -> bool {
    is_blank_body(&Digest::in_cid(cid))
}

pub(super) fn is_blank_body(digest: &Digest) -> bool {
    BLANKS.contains(digest)
}

/// A capture that is reached.
pub struct Reached {
    pub cid: Cid,
    pub url: String,
    pub time: Option<Time>,
    /// Whether that is only because it has the body of another.
    pub is_shared: bool,
}

pub struct Reach<'a> {
    catalog: Catalog<'a>,
    /// The crawls to keep to, if not all.
    within: Option<HashSet<Cid>>,
    /// Whether a body that a capture outside the target has too is left alone.
    pub spares_shared: bool,
    /// Whether other captures of a body are left out, as from an exception.
    pub keeps_to_named: bool,
    /// Crawls that have no capture of the target, and may have other records about it.
    pub suspects: Vec<Cid>,
    pub captures: BTreeMap<Digest, Reached>,
    pub bodies: BTreeSet<Digest>,
    /// The blocks that hold bytes of the content.
    pub leaves: HashSet<Digest>,
    /// The nodes that only link those.
    pub nodes: HashSet<Digest>,
    /// The crawls and other roots that have any of it.
    pub holders: BTreeSet<Cid>,
    /// The kept originals and members of WACZ files that go with it.
    pub copies: BTreeSet<String>,
    /// The captures with a body that was spared.
    pub spared: BTreeMap<Digest, Reached>,
    /// The bodies whose other captures are still to be found, with the payloads that gave them.
    unspread: BTreeMap<Digest, Vec<Cid>>,
}

/// The page that a record such as `urn:text:URL` was made from.
pub(super) fn source_of(url: &str) -> Option<&str> {
    url.strip_prefix("urn:")?.split_once(':').map(|(_, page)| page).filter(|page| urlkey::is_absolute(page))
}

impl Reached {
    pub fn new(cid: &Cid, capture: &Capture, is_shared: bool) -> Self {
        Self { cid: *cid, url: capture.url.clone(), time: capture.time, is_shared }
    }
}

impl<'a> Reach<'a> {
    /// `catalog` reads without a screen. With `within`, what other crawls share is spared.
    pub fn new(catalog: Catalog<'a>, within: &[Cid]) -> Self {
        let within = (!within.is_empty()).then(|| within.iter().copied().collect());
        let (captures, bodies, leaves, nodes, holders, copies, spared, unspread) = Default::default();
        Self {
            catalog,
            within,
            spares_shared: false,
            keeps_to_named: false,
            suspects: Vec::new(),
            captures,
            bodies,
            leaves,
            nodes,
            holders,
            copies,
            spared,
            unspread,
        }
    }

    pub fn keeps_to(&self, holder: &Cid) -> bool {
        self.within.as_ref().is_none_or(|within| within.contains(holder))
    }

    /// The leaves, in order.
    pub fn taken_leaves(&self) -> Vec<Digest> {
        BTreeSet::from_iter(self.leaves.iter().copied()).into_iter().collect()
    }

    /// Takes the captures of the kept crawls whose URLs `prefix` covers.
    pub fn take_urls(&mut self, prefix: &Prefix) -> Result<()> {
        let catalog = self.catalog;
        let rows = |range| catalog.rows_of_each_crawl(range, Order::Ascending, None);
        let (named, derived) = (rows(prefix.range())?, rows(url_index::under("urn:"))?);
        for row in named.chain(derived) {
            let row = row?;
            if (prefix.covers(&row.key) || source_of(&row.key).is_some_and(|page| prefix.covers_url(page)))
                && let Some(capture) = readable(Capture::read(self.catalog.store, &row.cid))?
            {
                self.take(&row.crawl, &row.cid, &capture, false)?;
            }
        }
        Ok(())
    }

    /// Takes a capture, or a file, tree or block with the captures that show it.
    pub fn take_cid(&mut self, cid: &Cid) -> Result<()> {
        let store = self.catalog.store;
        if let Some(capture) = readable(Capture::read(store, cid))? {
            self.take_capture(cid, &capture, false)?;
            let (key, mut holders) = (key_of(&capture.url), Vec::new());
            for row in self.catalog.rows_of_each_crawl(url_index::exactly(&key), Order::Ascending, None)? {
                holders.extend(
                    Some(row?)
                        .filter(|row| row.cid == *cid && self.keeps_to(&row.crawl))
                        .map(|row| row.crawl),
                );
            }
            self.holders.extend(holders);
            return Ok(());
        }
        let as_file = readable(File::read(store, cid))?.map_or(*cid, |file| file.content);
        self.take_blocks(cid)?;
        for crawl in self.catalog.crawls_with_file(&as_file)? {
            for_each_capture(store, &crawl, |cid, capture| {
                match self.leaves.contains(&Digest::in_cid(&capture.head)) {
                    true => self.take(&crawl, cid, capture, false),
                    false => Ok(()),
                }
            })?;
            self.holders.insert(crawl);
        }
        let content =
            unixfs::FileReader::open(store, &as_file).ok().and_then(|file| Digest::of_reader(file).ok());
        let body = content.or((Codec::of(cid) == Some(Codec::Raw)).then(|| Digest::in_cid(cid)));
        self.unspread.extend(body.filter(|body| !BLANKS.contains(body)).map(|body| (body, Vec::new())));
        Ok(())
    }

    /// Takes bodies that are known by their SHA-256 alone.
    pub fn take_bodies(&mut self, bodies: impl IntoIterator<Item = Digest>) {
        bodies.into_iter().for_each(|body| _ = self.unspread.entry(body).or_default());
    }

    /// Takes a capture of `holder`, unless that is out of bounds.
    pub fn take(&mut self, holder: &Cid, cid: &Cid, capture: &Capture, is_shared: bool) -> Result<()> {
        if !self.keeps_to(holder) || (is_shared && self.keeps_to_named) {
            return Ok(());
        }
        self.holders.insert(*holder);
        self.take_capture(cid, capture, is_shared)
    }

    fn take_capture(&mut self, cid: &Cid, capture: &Capture, is_shared: bool) -> Result<()> {
        if !self.take_heads(cid, capture, is_shared)? {
            return Ok(());
        }
        let original = self.catalog.original_of(capture)?.map(|original| original.capture);
        let content = original.as_ref().unwrap_or(capture);
        if let Some(body) = content.body.as_ref().filter(|body| !BLANKS.contains(&body.sha256)) {
            self.unspread.entry(body.sha256).or_default().push(content.payload);
        }
        if capture.is_revisit() { self.take_blocks(&capture.payload) } else { Ok(()) }
    }

    /// Takes all of a capture but its body, and tells whether it is new.
    pub fn take_heads(&mut self, cid: &Cid, capture: &Capture, is_shared: bool) -> Result<bool> {
        if self.captures.contains_key(&Digest::in_cid(cid)) {
            return Ok(false);
        }
        self.captures.insert(Digest::in_cid(cid), Reached::new(cid, capture, is_shared));
        let request =
            capture.request.iter().flat_map(|request| [Some(request.head), request.payload]).flatten();
        request.chain([capture.head]).try_for_each(|part| self.take_blocks(&part)).map(|()| true)
    }

    pub fn take_blocks(&mut self, root: &Cid) -> Result<()> {
        let mut walk = Walk::from_root(*root);
        while let Some(cid) = walk.next_cid() {
            let is_raw = Codec::of(&cid) == Some(Codec::Raw);
            let block = if is_raw { None } else { readable(self.catalog.store.get(&cid))? };
            let has_bytes = is_raw
                || block
                    .as_ref()
                    .is_some_and(|it| PbNode::from_block(it).is_ok_and(|node| node.links.is_empty()));
            block.iter().try_for_each(|block| readable(walk.descend(block)).map(drop))?;
            if !is_blank(&cid) {
                if has_bytes { &mut self.leaves } else { &mut self.nodes }.insert(Digest::in_cid(&cid));
            }
        }
        Ok(())
    }

    /// Takes the bodies of the captures so far, and every kept capture that has one of them.
    pub fn spread(&mut self) -> Result<()> {
        while let Some((body, payloads)) = self.unspread.pop_first() {
            let twins =
                if self.bodies.contains(&body) { Vec::new() } else { self.catalog.holders_of_body(&body)? };
            let is_outside = |(crawl, cid, _): &&(Cid, Cid, Capture)| {
                !self.keeps_to(crawl)
                    || (self.spares_shared && !self.captures.contains_key(&Digest::in_cid(cid)))
            };
            let outside = Vec::from_iter(twins.iter().filter(is_outside));
            if !outside.is_empty() {
                self.spared.extend(
                    outside.iter().map(|(_, cid, it)| (Digest::in_cid(cid), Reached::new(cid, it, true))),
                );
                continue;
            }
            self.bodies.insert(body);
            // The body itself is the block that `add` makes of it.
            self.leaves.insert(body);
            payloads.iter().try_for_each(|payload| self.take_blocks(payload))?;
            twins.iter().try_for_each(|(crawl, cid, twin)| self.take(crawl, cid, twin, true))?;
        }
        Ok(())
    }

    /// Takes what the holders' files have beside captures: records about the same URLs, and whole copies.
    pub fn finish(&mut self, prefix: Option<&Prefix>) -> Result<()> {
        let (store, mut done) = (self.catalog.store, HashSet::new());
        self.spread()?;
        while let Some(holder) = self
            .holders
            .iter()
            .chain(&self.suspects)
            .copied()
            .find(|holder| self.keeps_to(holder) && done.insert(*holder))
        {
            let Some(crawl) = readable(Crawl::read(store, &holder))? else { continue };
            let (mut derived, mut files) = (HashSet::new(), Vec::new());
            let urls = HashSet::from_iter(self.captures.values().map(|it| urlkey::hash(&it.url)));
            for file in crawl.read_files(store) {
                let Some(file) = readable(file)? else { continue };
                let mut is_touched = false;
                for stream in readable(file.record_streams(store))?.unwrap_or_default() {
                    is_touched |= self.take_records(&stream, prefix, &urls, &mut derived)?;
                }
                files.extend(is_touched.then_some(file));
            }
            self.holders.extend((!files.is_empty()).then_some(holder));
            files.iter().try_for_each(|file| self.take_copies(file))?;
            if !derived.is_empty() {
                for_each_capture(store, &holder, |cid, capture| match derived.contains(&capture.head) {
                    true => self.take(&holder, cid, capture, false),
                    false => Ok(()),
                })?;
                self.spread()?;
            }
        }
        Ok(())
    }

    /// Reads the heads of a stream, and tells whether it has anything that is reached. The heads of
    /// captures that were made from a reached page go to `derived`.
    fn take_records(
        &mut self,
        stream: &Cid,
        prefix: Option<&Prefix>,
        urls: &HashSet<Digest>,
        derived: &mut HashSet<Cid>,
    ) -> Result<bool> {
        let (store, mut is_touched) = (self.catalog.store, false);
        let (mut bytes_left, mut is_taken) = (0u64, false);
        let is_named = |url: &str| prefix.is_some_and(|prefix| prefix.covers_url(url));
        unixfs::for_each_leaf(store, stream, |cid, size| {
            if bytes_left == 0 {
                let head = if size < SHORTEST_HEAD_BYTES { None } else { readable(store.get(cid))? };
                let head = head.as_ref().and_then(|block| RecordHead::parse(block.data()));
                (bytes_left, is_taken) = (head.as_ref().map_or(0, |head| head.record_bytes), false);
                if let Some(RecordHead { kind, url, .. }) = head {
                    let is_reached = |url: &str| is_named(url) || urls.contains(&urlkey::hash(url));
                    match &*kind {
                        "response" | "resource" | "revisit" => {
                            derived.extend(source_of(&url).filter(|it| is_reached(it)).map(|_| *cid))
                        }
                        // It may belong to a capture of another time.
                        "request" => is_taken = is_named(&url),
                        _ => is_taken = is_reached(&url),
                    }
                }
            }
            bytes_left = bytes_left.saturating_sub(size);
            if is_taken {
                self.take_blocks(cid)?;
            }
            is_touched |= derived.contains(cid)
                || [&self.leaves, &self.nodes].iter().any(|it| it.contains(&Digest::in_cid(cid)));
            Ok::<_, Error>(())
        })?;
        Ok(is_touched)
    }

    fn take_copies(&mut self, file: &File) -> Result<()> {
        let store = self.catalog.store;
        if let Some(original) = file.original.filter(|original| *original != file.content) {
            self.copies.insert(format!("the kept original of {}", file.name));
            self.take_blocks(&original)?;
        }
        for member in file.all_members(store) {
            let Some(member) = readable(member)? else { continue };
            if member.holds == Container::Plain
                && DERIVED_MEMBERS.iter().any(|it| member.name.starts_with(it))
            {
                self.copies.insert(format!("{} in {}", member.name, file.name));
                self.take_blocks(&member.content)?;
            }
        }
        Ok(())
    }
}

struct RecordHead {
    kind: String,
    url: String,
    record_bytes: u64,
}

impl RecordHead {
    fn parse(block: &bytes::Bytes) -> Option<Self> {
        let length = warchain_formats::warc::head_length(block).filter(|_| block.starts_with(b"WARC/"))?;
        let fields = Fields::parse(block.slice(..length));
        Some(Self {
            kind: fields.get("WARC-Type")?.to_ascii_lowercase(),
            url: urlkey::unwrapped(&fields.get("WARC-Target-URI").unwrap_or_default()).to_owned(),
            record_bytes: fields.get("Content-Length")?.parse::<u64>().ok()?.saturating_add(length as u64),
        })
    }
}
