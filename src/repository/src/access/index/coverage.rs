//! Finding every block that reveals a capture: other encodings of its body, derived records, and original
//! files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::{Capture, Crawl, File, FileKind};
use warchain_formats::urlkey;
use warchain_formats::warc::Fields;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::pb::PbNode;
use warchain_store::dag::{Walk, unixfs};
use warchain_store::index::Order;
use warchain_store::{Cid, Codec};

use crate::access::content::roots::{BLANKS, is_blank, readable};
use crate::access::{UrlPrefix, for_each_capture};
use crate::catalog::url_index::{self, key_of};
use crate::catalog::{Catalog, segments};

const SHORTEST_HEAD_BYTES: u64 = 16;
/// The members of a WACZ that repeat its pages' URLs, titles and text.
const DERIVED_MEMBERS: [&str; 3] = ["pages/", "indexes/", "logs/"];

pub struct CoveredCapture {
    pub cid: Cid,
    pub url: String,
    pub time: Option<Time>,
    /// Whether it is covered only because it shares a body with another.
    pub is_shared: bool,
}

pub struct Coverage<'a> {
    catalog: Catalog<'a>,
    /// The crawls that it is limited to; `None` for all.
    within: Option<HashSet<Cid>>,
    /// Whether a body that a capture outside the target has too is left alone.
    pub spares_shared: bool,
    /// Whether other captures of the same body are excluded, as for an `allow` rule.
    pub only_named: bool,
    /// Crawls without captures, which may still have records about the target.
    pub derived_roots: Vec<Cid>,
    pub captures: BTreeMap<Digest, CoveredCapture>,
    pub bodies: BTreeSet<Digest>,
    /// The blocks that hold bytes of the content.
    pub leaves: HashSet<Digest>,
    /// The nodes that only link to those leaves.
    pub nodes: HashSet<Digest>,
    /// The crawls and other roots that have any of it.
    pub roots: BTreeSet<Cid>,
    /// The kept originals and members of WACZ files that go with it.
    pub copies: BTreeSet<String>,
    /// The files that go whole because of a record in them. One from `put --url` is named by its capture.
    pub whole_files: BTreeSet<Cid>,
    /// The captures with a body that was spared.
    pub spared: BTreeMap<Digest, CoveredCapture>,
    /// The bodies whose other captures are still to be found, with the payloads that gave them.
    pending_bodies: BTreeMap<Digest, Vec<Cid>>,
}

/// The page that a record such as `urn:text:URL` was made from.
pub(crate) fn source_of(url: &str) -> Option<&str> {
    url.strip_prefix("urn:")?.split_once(':').map(|(_, page)| page).filter(|page| urlkey::is_absolute(page))
}

impl CoveredCapture {
    pub fn new(cid: &Cid, capture: &Capture, is_shared: bool) -> Self {
        Self { cid: *cid, url: capture.url.clone(), time: capture.time, is_shared }
    }
}

impl<'a> Coverage<'a> {
    /// `catalog` must have no access filter. With `within`, bodies that other crawls share are spared.
    pub fn new(catalog: Catalog<'a>, within: &[Cid]) -> Self {
        let within = (!within.is_empty()).then(|| within.iter().copied().collect());
        let (captures, bodies, leaves, nodes, roots, copies, spared, pending_bodies) = Default::default();
        Self {
            catalog,
            within,
            spares_shared: false,
            only_named: false,
            derived_roots: Vec::new(),
            captures,
            bodies,
            leaves,
            nodes,
            roots,
            copies,
            whole_files: BTreeSet::new(),
            spared,
            pending_bodies,
        }
    }

    pub fn is_within(&self, root: &Cid) -> bool {
        self.within.as_ref().is_none_or(|within| within.contains(root))
    }

    pub fn sorted_leaves(&self) -> Vec<Digest> {
        BTreeSet::from_iter(self.leaves.iter().copied()).into_iter().collect()
    }

    /// Adds the kept captures whose URLs `prefix` covers.
    pub fn add_urls(&mut self, prefix: &UrlPrefix) -> Result<()> {
        let catalog = self.catalog;
        let rows = |range| catalog.rows_of_each_crawl(range, Order::Ascending, None);
        let (named, derived) = (rows(prefix.range())?, rows(url_index::under("urn:"))?);
        for row in named.chain(derived) {
            let row = row?;
            if (prefix.covers(&row.key) || source_of(&row.key).is_some_and(|page| prefix.covers_url(page)))
                && let Some(capture) = readable(Capture::read(self.catalog.store, &row.cid))?
            {
                self.add_from(&row.crawl, &row.cid, &capture, false)?;
            }
        }
        Ok(())
    }

    /// Adds a capture; or a file, tree or block with the captures that contain it.
    pub fn add_cid(&mut self, cid: &Cid) -> Result<()> {
        let store = self.catalog.store;
        if let Some(capture) = readable(Capture::read(store, cid))? {
            self.add_capture(cid, &capture, false)?;
            let (key, mut roots) = (key_of(&capture.url), Vec::new());
            for row in self.catalog.rows_of_each_crawl(url_index::exactly(&key), Order::Ascending, None)? {
                let row = row?;
                roots.extend((row.cid == *cid && self.is_within(&row.crawl)).then_some(row.crawl));
            }
            self.roots.extend(roots);
            return Ok(());
        }
        let as_file = readable(File::read(store, cid))?.map_or(*cid, |file| file.content);
        self.add_blocks(cid)?;
        for crawl in self.catalog.crawls_with_file(&as_file)? {
            for_each_capture(store, &crawl, |cid, capture| {
                match self.leaves.contains(&Digest::in_cid(&capture.head)) {
                    true => self.add_from(&crawl, cid, capture, false),
                    false => Ok(()),
                }
            })?;
            self.roots.insert(crawl);
        }
        let content =
            unixfs::FileReader::open(store, &as_file).ok().and_then(|file| Digest::of_reader(file).ok());
        let body = content.or((Codec::of(cid) == Some(Codec::Raw)).then(|| Digest::in_cid(cid)));
        self.pending_bodies.extend(body.filter(|body| !BLANKS.contains(body)).map(|body| (body, Vec::new())));
        Ok(())
    }

    /// Adds bodies that are known only by their SHA-256.
    pub fn add_bodies(&mut self, bodies: impl IntoIterator<Item = Digest>) {
        bodies.into_iter().for_each(|body| _ = self.pending_bodies.entry(body).or_default());
    }

    /// Adds a capture of `root`, unless that root is outside `within`.
    pub fn add_from(&mut self, root: &Cid, cid: &Cid, capture: &Capture, is_shared: bool) -> Result<()> {
        if !self.is_within(root) || (is_shared && self.only_named) {
            return Ok(());
        }
        self.roots.insert(*root);
        self.add_capture(cid, capture, is_shared)
    }

    fn add_capture(&mut self, cid: &Cid, capture: &Capture, is_shared: bool) -> Result<()> {
        if !self.add_heads(cid, capture, is_shared)? {
            return Ok(());
        }
        self.add_later_segments(capture)?;
        let original = self.catalog.original_of(capture)?.map(|original| original.capture);
        let content = original.as_ref().unwrap_or(capture);
        if let Some(body) = content.body.as_ref().filter(|body| !BLANKS.contains(&body.sha256)) {
            self.pending_bodies.entry(body.sha256).or_default().push(content.payload);
        }
        if capture.is_revisit() { self.add_blocks(&capture.payload) } else { Ok(()) }
    }

    /// Adds the records that continue a capture. Their payloads go with the body that they make.
    fn add_later_segments(&mut self, capture: &Capture) -> Result<()> {
        let mut payloads = Vec::new();
        for segment in segments::later_segments(self.catalog, capture)? {
            if self.is_within(&segment.crawl) && !self.catalog.store.is_erased(&segment.head)? {
                self.roots.insert(segment.crawl);
                self.add_blocks(&segment.head)?;
                payloads.extend(segment.parts.iter().map(|(cid, _)| *cid));
            }
        }
        if payloads.is_empty() {
            return Ok(());
        }
        let whole = segments::joined(self.catalog, capture)?;
        match whole.body.filter(|it| whole.correction.segment_fault.is_none() && !BLANKS.contains(&it.sha256))
        {
            Some(body) => self.pending_bodies.entry(body.sha256).or_default().extend(payloads),
            None => payloads.iter().try_for_each(|payload| self.add_blocks(payload))?,
        }
        Ok(())
    }

    /// Adds all of a capture but its body. Returns whether it is new.
    pub fn add_heads(&mut self, cid: &Cid, capture: &Capture, is_shared: bool) -> Result<bool> {
        if self.captures.contains_key(&Digest::in_cid(cid)) {
            return Ok(false);
        }
        self.captures.insert(Digest::in_cid(cid), CoveredCapture::new(cid, capture, is_shared));
        let request =
            capture.request.iter().flat_map(|request| [Some(request.head), request.payload]).flatten();
        request.chain([capture.head]).try_for_each(|part| self.add_blocks(&part)).map(|()| true)
    }

    pub fn add_blocks(&mut self, root: &Cid) -> Result<()> {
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

    /// Adds the bodies of the captures so far, and every kept capture that has one of them.
    pub fn expand_bodies(&mut self) -> Result<()> {
        while let Some((body, payloads)) = self.pending_bodies.pop_first() {
            let same_body = if self.bodies.contains(&body) {
                Vec::new()
            } else {
                self.catalog.crawls_with_body(&body)?
            };
            let may_spare =
                self.spares_shared && !same_body.iter().any(|(_, cid, _)| self.whole_files.contains(cid));
            let is_outside = |(crawl, cid, _): &&(Cid, Cid, Capture)| {
                !self.is_within(crawl) || (may_spare && !self.captures.contains_key(&Digest::in_cid(cid)))
            };
            let outside = Vec::from_iter(same_body.iter().filter(is_outside));
            if !outside.is_empty() {
                self.spared.extend(
                    outside
                        .iter()
                        .map(|(_, cid, it)| (Digest::in_cid(cid), CoveredCapture::new(cid, it, true))),
                );
                continue;
            }
            self.bodies.insert(body);
            // The body itself is the block that `add` makes of it.
            self.leaves.insert(body);
            payloads.iter().try_for_each(|payload| self.add_blocks(payload))?;
            same_body.iter().try_for_each(|(crawl, cid, other)| self.add_from(crawl, cid, other, true))?;
        }
        Ok(())
    }

    /// Adds what the roots' files hold besides captures: records about the same URLs, and original files.
    pub fn finish(&mut self, prefix: Option<&UrlPrefix>) -> Result<()> {
        let (store, mut done) = (self.catalog.store, HashSet::new());
        self.expand_bodies()?;
        while let Some(&root) =
            self.roots.iter().chain(&self.derived_roots).find(|it| self.is_within(it) && done.insert(**it))
        {
            let Some(crawl) = readable(Crawl::read(store, &root))? else { continue };
            let (mut derived, mut files) = (HashSet::new(), Vec::new());
            let urls = HashSet::from_iter(self.captures.values().map(|it| urlkey::hash(&it.url)));
            for file in crawl.read_files(store) {
                let Some(file) = readable(file)? else { continue };
                let mut is_touched = false;
                for stream in readable(file.record_streams(store))?.unwrap_or_default() {
                    is_touched |= self.add_records(&stream, prefix, &urls, &mut derived)?;
                }
                files.extend(is_touched.then_some(file));
            }
            self.roots.extend((!files.is_empty()).then_some(root));
            files.iter().try_for_each(|file| self.add_copies(file))?;
            if !derived.is_empty() {
                for_each_capture(store, &root, |cid, capture| match derived.contains(&capture.head) {
                    true => self.add_from(&root, cid, capture, false),
                    false => Ok(()),
                })?;
                self.expand_bodies()?;
            }
        }
        Ok(())
    }

    /// Returns whether a stream has anything covered. Captures derived from a covered page go to `derived`.
    fn add_records(
        &mut self,
        stream: &Cid,
        prefix: Option<&UrlPrefix>,
        urls: &HashSet<Digest>,
        derived: &mut HashSet<Cid>,
    ) -> Result<bool> {
        let (store, mut is_touched) = (self.catalog.store, false);
        let (mut bytes_left, mut is_taken) = (0u64, false);
        let is_named = |url: &str| prefix.is_some_and(|prefix| prefix.covers_url(url));
        unixfs::for_each_leaf(store, stream, |cid, size| {
            if bytes_left == 0 {
                let head = if size < SHORTEST_HEAD_BYTES { None } else { readable(store.get(cid))? };
                let head = head.as_ref().and_then(|block| parse_head(block.data()));
                (bytes_left, is_taken) = (head.as_ref().map_or(0, |(.., size)| *size), false);
                if let Some((kind, url, fields, _)) = head {
                    let is_covered = |url: &str| is_named(url) || urls.contains(&urlkey::hash(url));
                    match &*kind {
                        "response" | "resource" | "revisit" => {
                            derived.extend(source_of(&url).filter(|it| is_covered(it)).map(|_| *cid))
                        }
                        // It may belong to a capture of another time.
                        "request" => is_taken = is_named(&url),
                        // One whose first segment is here goes with that capture.
                        "continuation" => {
                            let origin = fields.get("WARC-Segment-Origin-ID").unwrap_or_default();
                            is_taken = is_covered(&url)
                                && !segments::continues_a_capture(
                                    self.catalog,
                                    &segments::origin_of(&origin),
                                    cid,
                                )?
                        }
                        _ => is_taken = is_covered(&url),
                    }
                }
            }
            bytes_left = bytes_left.saturating_sub(size);
            if is_taken {
                self.add_blocks(cid)?;
            }
            is_touched |= derived.contains(cid)
                || [&self.leaves, &self.nodes].iter().any(|it| it.contains(&Digest::in_cid(cid)));
            Ok::<_, Error>(())
        })?;
        Ok(is_touched)
    }

    fn add_copies(&mut self, file: &File) -> Result<()> {
        let store = self.catalog.store;
        if let Some(original) = file.original.filter(|original| *original != file.content) {
            self.copies.insert(format!("the kept original of {}", file.name));
            self.add_blocks(&original)?;
        }
        for member in file.all_members(store) {
            let Some(member) = readable(member)? else { continue };
            if member.file_kind == FileKind::Plain
                && DERIVED_MEMBERS.iter().any(|it| member.name.starts_with(it))
            {
                self.copies.insert(format!("{} in {}", member.name, file.name));
                self.add_blocks(&member.content)?;
            }
        }
        Ok(())
    }
}

/// A WARC record's type, its URL, its fields, and its size with the head.
fn parse_head(block: &bytes::Bytes) -> Option<(String, String, Fields, u64)> {
    let length = warchain_formats::warc::head_length(block).filter(|_| block.starts_with(b"WARC/"))?;
    let fields = Fields::parse(block.slice(..length));
    let url = urlkey::unwrapped(&fields.get("WARC-Target-URI").unwrap_or_default()).to_owned();
    let size = fields.get("Content-Length")?.parse::<u64>().ok()?.saturating_add(length as u64);
    let kind = fields.get("WARC-Type")?.to_ascii_lowercase();
    Some((kind, url, fields, size))
}
