//! Listing captures, and getting their content.

use std::io::{BufRead, Write};

use serde::{Deserialize, Serialize};
use warchain_common::digest::Hasher;
use warchain_common::text::{self, counted, excerpt, printable};
use warchain_common::{Code, Digest, Error, Observer, Result, Time};
use warchain_formats::archive::{Capture, Crawl, File, document};
use warchain_replay::{CaptureFilter, title_of};
use warchain_repository::access::Viewer;
use warchain_repository::catalog::Catalog;
use warchain_repository::catalog::segments::joined;
use warchain_repository::handle::captures::capture_with_body;
use warchain_repository::handle::unpacked::crawls_to_read;
use warchain_sites::Snapshot;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::dag::directory::EntryKind;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Block, Cid, Codec};

use super::sources::sources_in;
use crate::context::Context;
use crate::error::NodeError;

/// One capture in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Listed {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// When its record says that it was captured.
    pub time: Option<Time>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// Its declared media type.
    pub media_type: Option<String>,
    /// Its title, if it is a page and titles were asked for.
    pub title: Option<String>,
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
    #[schema(value_type = Option<text::CidSchema>)]
    pub original: Option<Cid>,
}

/// Which captures to list, and how fully.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub filter: CaptureFilter,
    /// Leaves out the titles, for which each page must be read.
    pub without_titles: bool,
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

/// Calls `each` with the captures of a crawl by URL and time, or those of a collection crawl by crawl.
pub fn list(context: &Context, root: &Cid, each: impl FnMut(Listed) -> Result<()>) -> Result<()> {
    list_as(context, root, &Listing::default(), each)
}

/// As [`list`], with a filter or without titles.
pub fn list_as(
    context: &Context,
    root: &Cid,
    listing: &Listing,
    mut each: impl FnMut(Listed) -> Result<()>,
) -> Result<()> {
    let repository = context.reading()?;
    let (store, mut withheld) = (&repository.store, 0);
    for root in crawls_to_read(store, root)? {
        let mut hashes = sources_in(context, &repository, &[])?.document_hashes(&root)?;
        let crawl = Crawl::read(store, &root)?;
        if crawl.captures.count == 0 && Error::if_available(Snapshot::open(store, &root))?.flatten().is_some()
        {
            context.observer.notice(&format!(
                "{root} is the snapshot of a site; `warchain site ls` lists its files and rows"
            ));
        }
        withheld += crawl.captures.count;
        for capture in crawl.visible_captures(store) {
            let (position, cid, capture) = capture?;
            withheld -= 1;
            if !listing.filter.admits_time(capture.time) {
                continue;
            }
            let capture = joined(repository.catalog(), &capture)?.corrected(store)?;
            let original = repository.catalog().original_of(&capture)?;
            let content = original.as_ref().map(|original| &original.capture);
            if !listing.filter.admits(&capture, content) {
                continue;
            }
            let title = (!listing.without_titles)
                .then(|| title_of(repository.catalog(), content.unwrap_or(&capture)));
            let truncated = match &original {
                Some(original) => {
                    joined(repository.catalog(), &original.capture)?.corrected(store)?.truncated
                }
                None => capture.is_marked_truncated(),
            };
            each(Listed {
                cid,
                time: capture.time,
                status: capture.status,
                title: title.transpose()?.flatten(),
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
    if withheld > 0 && context.viewer == Viewer::Owner {
        context.observer.notice(&format!(
            "this leaves out {} that a rule withholds; see `warchain access ls`",
            counted(withheld, "capture")
        ));
    }
    Ok(())
}

/// Writes a capture's body or a file's bytes. Every block is checked before any of it is written.
pub fn get(context: &Context, cid: &Cid, output: &mut dyn Write) -> Result<Got> {
    write_content(context, cid, output, |capture, catalog| {
        let capture = joined(catalog, &capture)?.corrected(catalog.store)?;
        if let Some(fault) = &capture.correction.segment_fault {
            context.observer.notice(&format!("this record is in segments, and {fault}"));
        } else if capture.truncated {
            context.observer.notice("this body was cut short when it was captured");
        }
        if capture.correction.has_other_body {
            context.observer.notice("a proof of this capture covers the bytes that `get --committed` writes");
        }
        Ok(capture)
    })
}

/// As `get`, but writes the very bytes whose hash is committed. They differ where a body
/// broke off while compressed or in chunks, is in segments, or follows a status line with no version.
pub fn get_committed(context: &Context, cid: &Cid, output: &mut dyn Write) -> Result<Got> {
    write_content(context, cid, output, |capture, _| Ok(capture))
}

fn write_content(
    context: &Context,
    cid: &Cid,
    output: &mut dyn Write,
    read_as: impl FnOnce(Capture, Catalog) -> Result<Capture>,
) -> Result<Got> {
    let repository = context.reading()?;
    let store = &repository.store;
    let block = store.get(cid)?;
    refuse_tree(&block)?;
    let content = match (Codec::of(cid), cbor::type_of(&block).as_deref()) {
        (Some(Codec::Raw | Codec::DagPb), _) => *cid,
        (_, Some(File::TYPE)) => File::read(store, cid)?.content,
        _ => {
            let capture = read_as(capture_with_body(&repository, cid)?, repository.catalog())?;
            let declared = capture.body.as_ref().map(|body| (body.size, body.sha256));
            let total = declared.map_or(0, |it| it.0);
            let got = copy_and_hash(cid, capture.open_body(store)?, total, output, &*context.observer)?;
            let is_right = declared == Some((got.size, got.sha256));
            return is_right
                .then_some(got)
                .ok_or_else(|| NodeError::NotProven.because(format!("{cid} misstates its body")));
        }
    };
    let file = FileReader::open(store, &content)?;
    let size = file.size();
    copy_and_hash(cid, file, size, output, &*context.observer)
}

/// Writes a page's headline and article, or the whole of a text file, in UTF-8.
pub fn get_text(context: &Context, cid: &Cid, output: &mut dyn Write) -> Result<Got> {
    let repository = context.reading()?;
    let capture =
        joined(repository.catalog(), &capture_with_body(&repository, cid)?)?.corrected(&repository.store)?;
    let Some(mut text) = document::text(&capture, &repository.store)? else {
        let kind = printable(capture.media_type.as_deref().unwrap_or("of no declared type"));
        return Err(NodeError::NotHere.because(format!(
            "{cid} has no text: it is {kind}, over 32 MiB or cannot be decoded; leave out --text"
        )));
    };
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    copy_and_hash(cid, text.as_bytes(), text.len() as u64, output, &*context.observer)
}

fn copy_and_hash(
    cid: &Cid,
    mut input: impl BufRead,
    total: u64,
    output: &mut dyn Write,
    observer: &dyn Observer,
) -> Result<Got> {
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
        observer.advance("reading", size, total);
    }
}

fn refuse_tree(block: &Block) -> Result<()> {
    let cause = match EntryKind::of(block) {
        Ok(EntryKind::Directory) => {
            "a directory; name a new folder for it with -o, or list it with `warchain ls`".into()
        }
        Ok(EntryKind::Symlink(target)) => {
            format!(
                "a symbolic link to {}; name a new path for it with -o",
                excerpt(&String::from_utf8_lossy(&target))
            )
        }
        _ => return Ok(()),
    };
    Err(NodeError::InvalidRequest.because(format!("{} is {cause}", block.cid())))
}
