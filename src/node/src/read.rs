//! Listing captures, and getting their content.

use std::io::{BufRead, Write};

use serde::{Deserialize, Serialize};
use warchain_common::digest::Hasher;
use warchain_common::text::{self, counted, excerpt, printable};
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::{self, Capture, Commit, Crawl, File, document};
use warchain_network::ipns::Name;
use warchain_repository::access::Viewer;
use warchain_sites::Snapshot;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::dag::directory::Kind;
use warchain_store::dag::path;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{self, Block, Cid, Codec, Store};

use crate::Node;
use crate::repository::Repository;

/// One capture in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    /// Its CID.
    #[serde(with = "text")]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// When its record says that it was captured.
    pub time: Option<Time>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// Its declared media type.
    pub media_type: Option<String>,
    /// The method of its request, if that was recorded.
    pub method: Option<String>,
    /// The size of its body. A revisit has no body of its own.
    pub size: Option<u64>,
    /// The SHA-256 of its body.
    pub body_sha256: Option<Digest>,
    /// Its document hash.
    pub document_hash: Option<Digest>,
    /// Whether its body, or its original's, is known to be cut short.
    pub truncated: bool,
    /// Whether its content is another capture's.
    pub revisit: bool,
    /// That other capture, if it is here.
    #[serde(with = "text::optional")]
    pub original: Option<Cid>,
}

/// What `get` wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Got {
    /// What was asked for.
    #[serde(with = "text")]
    pub cid: Cid,
    /// How many bytes were written.
    pub size: u64,
    /// Their SHA-256.
    pub sha256: Digest,
}

impl Node {
    /// The CID that `name` stands for here: a CID in any spelling, the latest version of a
    /// collection or of a pinned IPNS name, or a path below a directory.
    pub fn resolve(&self, name: &str) -> Result<Cid> {
        if let (Ok((cid, "")), None) = (path::parse_path(name), Name::parse(name)) {
            return Ok(cid);
        }
        let repository = self.reading()?;
        let (root, inside) = repository.locate(name)?;
        let cid = path::resolve(&repository.store, &root, inside)?;
        Ok(Cid::new_v1(cid.codec(), *cid.hash()))
    }

    /// Hands `each` the captures of a crawl by URL and time, or those of a collection crawl by crawl.
    pub fn list(&self, root: &Cid, mut each: impl FnMut(Listed) -> Result<()>) -> Result<()> {
        let repository = self.reading()?;
        let (store, mut withheld) = (&repository.store, 0);
        for root in archive::shown_crawls_under(store, root)? {
            let mut hashes = self.holdings(&repository, &[])?.document_hashes(&root)?;
            let crawl = Crawl::read(store, &root)?;
            if crawl.captures.count == 0
                && Error::if_available(Snapshot::open(store, &root))?.flatten().is_some()
            {
                self.observer.notice(&format!(
                    "{root} is the snapshot of a site; `warchain site ls` lists its files and rows"
                ));
            }
            withheld += crawl.captures.count;
            for capture in crawl.shown_captures(store) {
                let (position, cid, capture) = capture?;
                withheld -= 1;
                let capture = capture.corrected(store)?;
                let original = repository.catalog().original_of(&capture)?;
                let truncated = match &original {
                    Some(original) => original.capture.corrected(store)?.truncated,
                    None => capture.is_marked_truncated(),
                };
                each(Listed {
                    cid,
                    time: capture.time,
                    status: capture.status,
                    method: capture.request.as_ref().map(|_| capture.method().to_owned()),
                    size: capture.body.as_ref().map(|body| body.size),
                    body_sha256: capture.body.as_ref().map(|body| body.sha256),
                    document_hash: match hashes.at(position, &cid, &capture) {
                        Err(error) if error.is_withheld() => None,
                        hash => hash?,
                    },
                    truncated,
                    revisit: capture.is_revisit(),
                    original: original.map(|original| original.cid),
                    media_type: capture.media_type,
                    url: capture.url,
                })?;
            }
        }
        if withheld > 0 && self.viewer == Viewer::Owner {
            self.observer.notice(&format!(
                "this leaves out {} that a rule withholds; see `warchain access ls`",
                counted(withheld, "capture")
            ));
        }
        Ok(())
    }

    /// Writes a capture's body or a file's bytes. Every block is checked before any of it is written.
    pub fn get(&self, cid: &Cid, output: &mut dyn Write) -> Result<Got> {
        self.write_content(cid, output, |capture, store| {
            let capture = capture.corrected(store)?;
            if capture.truncated {
                self.observer.notice("this body was cut short when it was captured");
            }
            if capture.correction.has_other_body {
                self.observer
                    .notice("a proof of this capture covers the bytes that `get --committed` writes");
            }
            Ok(capture)
        })
    }

    /// As [`Node::get`], but writes the very bytes whose hash is committed. They differ where a body
    /// broke off while compressed or in chunks, or follows a status line with no version.
    pub fn get_committed(&self, cid: &Cid, output: &mut dyn Write) -> Result<Got> {
        self.write_content(cid, output, |capture, _| Ok(capture))
    }

    fn write_content(
        &self,
        cid: &Cid,
        output: &mut dyn Write,
        read_as: impl FnOnce(Capture, &Store) -> Result<Capture>,
    ) -> Result<Got> {
        let repository = self.reading()?;
        let store = &repository.store;
        let block = store.get(cid)?;
        refuse_tree(&block)?;
        let content = match (Codec::of(cid), cbor::type_of(&block).as_deref()) {
            (Some(Codec::Raw | Codec::DagPb), _) => *cid,
            (_, Some(File::TYPE)) => File::read(store, cid)?.content,
            _ => {
                let capture = read_as(repository.capture_with_body(cid)?, store)?;
                let declared = capture.body.as_ref().map(|body| (body.size, body.sha256));
                let got = self.copy(cid, capture.open_body(store)?, declared.map_or(0, |it| it.0), output)?;
                let is_right = declared == Some((got.size, got.sha256));
                return is_right
                    .then_some(got)
                    .ok_or_else(|| Error::Unproven(format!("{cid} misstates its body")));
            }
        };
        let file = FileReader::open(store, &content)?;
        let size = file.size();
        self.copy(cid, file, size, output)
    }

    /// Writes a page's headline and article, or the whole of a text file, in UTF-8.
    pub fn get_text(&self, cid: &Cid, output: &mut dyn Write) -> Result<Got> {
        let repository = self.reading()?;
        let capture = repository.capture_with_body(cid)?.corrected(&repository.store)?;
        let Some(mut text) = document::text(&capture, &repository.store)? else {
            let kind = printable(capture.media_type.as_deref().unwrap_or("of no declared type"));
            return Err(Error::NotFound(format!(
                "{cid} has no text: it is {kind}, over 32 MiB or cannot be decoded; leave out --text"
            )));
        };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        self.copy(cid, text.as_bytes(), text.len() as u64, output)
    }

    fn copy(&self, cid: &Cid, mut input: impl BufRead, total: u64, output: &mut dyn Write) -> Result<Got> {
        let (mut hasher, mut size) = (Hasher::default(), 0);
        loop {
            let chunk = input.fill_buf().map_err(Error::from_stream)?;
            let length = chunk.len();
            if length == 0 {
                return Ok(Got { cid: *cid, size, sha256: hasher.finish() });
            }
            hasher.update(chunk);
            output.write_all(chunk).map_err(Error::from_stream)?;
            input.consume(length);
            size += length as u64;
            self.observer.advance("reading", size, total);
        }
    }
}

fn refuse_tree(block: &Block) -> Result<()> {
    let cause = match Kind::of(block) {
        Ok(Kind::Directory) => {
            "a directory; name a new folder for it with -o, or list it with `warchain ls`".into()
        }
        Ok(Kind::Symlink(target)) => {
            format!(
                "a symbolic link to {}; name a new path for it with -o",
                excerpt(&String::from_utf8_lossy(&target))
            )
        }
        _ => return Ok(()),
    };
    Err(Error::Refused(format!("{} is {cause}", block.cid())))
}

impl Repository {
    /// The capture at `cid`, with a hint if it is something else.
    pub fn capture(&self, cid: &Cid) -> Result<Capture> {
        self.require_shown(cid).and_then(|()| self.capture_node(cid))
    }

    /// Fails for what is withheld, and for a capture that was erased.
    pub fn require_shown(&self, cid: &Cid) -> Result<()> {
        let erased = self.store.hides(cid)?.then(|| warchain_store::Error::erased(cid));
        self.store.refusal(cid)?.or(erased).map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// As [`Repository::capture`], also for one that was erased.
    pub fn capture_node(&self, cid: &Cid) -> Result<Capture> {
        let block = self.store.get(cid)?;
        match cbor::type_of(&block).as_deref() {
            Some(Crawl::TYPE | Commit::TYPE) => Err(Error::Refused(format!(
                "{cid} is a whole crawl or collection; `warchain ls` lists its captures, and `warchain export` writes it"
            ))),
            _ => Ok(Capture::from_block(&block)?),
        }
    }

    /// The capture at `cid` or, for a revisit, its original.
    pub fn capture_with_body(&self, cid: &Cid) -> Result<Capture> {
        let capture = self.capture(cid)?;
        if !capture.is_revisit() {
            return Ok(capture);
        }
        let original = self.catalog().original_of(&capture)?;
        if original.is_none()
            && let Some(withheld) = self.unscreened().catalog().original_of(&capture)?
        {
            self.store.refusal(&withheld.cid)?.filter(|it| !it.is_hidden()).map_or(Ok(()), Err)?;
        }
        let original = original.ok_or_else(|| {
            Error::NotFound(format!(
                "{cid} is a revisit, and its original is not here; put the crawl that holds it"
            ))
        })?;
        original.require_repeated_by(cid, &capture, &self.store)?;
        Ok(original.capture)
    }
}
