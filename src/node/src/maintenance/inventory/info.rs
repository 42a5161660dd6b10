//! All that is known of one CID.

use std::collections::BTreeSet;

use serde::Serialize;
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_formats::archive::{self, Capture, Commit, Crawl, File};
use warchain_formats::keys::PublicKey;
use warchain_ledger::index::CommittedBatch;
use warchain_repository::chain::trust::trust;
use warchain_repository::handle::{Repository, RootKind, captures};
use warchain_repository::pins::undo::crawls_held_for_undo;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::dag::directory::EntryKind;
use warchain_store::dag::unixfs::offset_of_leaf;

use super::files::may_have_excluded;
use super::files::{InputFile, arrival_of};
use crate::collections::listing::{CollectionDetails, collection, crawls_by_collection, tally_of};
use crate::context::Context;
use crate::reading::describe::{Described, describe};
use crate::reading::withheld::grounds_in_file;

/// What a CID stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum InfoKind {
    /// One capture.
    Capture,
    /// Files that were put together.
    Crawl,
    /// A version of a collection.
    Collection,
    /// An input of a crawl, or any other file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// Any other block.
    Block,
}

/// All that is known of one CID. A field that does not apply to its kind is null or empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Info {
    /// The CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// What it is.
    pub kind: InfoKind,
    /// For a block, its `type` if it has one.
    pub node_type: Option<String>,
    /// The size of a capture's body, of a file, of a block, or of the bodies in a crawl or collection.
    pub bytes: Option<u64>,
    /// How many captures a crawl or collection has.
    pub captures: Option<u64>,
    /// More about a capture.
    #[serde(flatten)]
    pub capture: Option<CaptureInfo>,
    /// More about a collection.
    pub collection: Option<CollectionDetails>,
    /// The input that it is or that it came in; the first to arrive, if there are several.
    pub file: Option<RecordPlace>,
    /// All such inputs; for a crawl, its files.
    pub files: Vec<RecordPlace>,
    /// The crawls that it is in, or that a collection has.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub crawls: Vec<Cid>,
    /// The collections that it is in.
    pub collections: Vec<String>,
    /// Every commit of it on every chain that is known here, earliest first.
    pub commits: Vec<CommitInfo>,
    /// Whether a pin or a collection keeps it, as itself or through a crawl.
    pub pinned: bool,
    /// Whether it is a crawl that is kept so that its removal from a collection can be undone.
    pub held_for_undo: bool,
}

/// What a capture's records say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct CaptureInfo {
    /// Its URL.
    pub url: String,
    /// When its record says that it was captured.
    pub time: Option<Time>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// Its declared media type.
    pub media_type: Option<String>,
    /// A page's title.
    pub title: Option<String>,
    /// The SHA-256 of its body.
    pub body_sha256: Option<Digest>,
    /// For a revisit, the capture that has its content.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub original: Option<Cid>,
    /// The IP address of the server that sent it, if the crawler noted that.
    pub ip_address: Option<String>,
    /// The response's HTTP headers, in order.
    pub headers: Vec<(String, String)>,
    /// The request's.
    pub request_headers: Vec<(String, String)>,
    /// The fields of its WARC record.
    pub warc_headers: Vec<(String, String)>,
}

/// An input, and where in it a capture's record starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct RecordPlace {
    /// The input.
    #[serde(flatten)]
    pub file: InputFile,
    /// In a WACZ, the name of the WARC that has the record.
    pub member: Option<String>,
    /// How many bytes come before the record, once that WARC is decompressed.
    pub offset: Option<u64>,
}

/// One commit on one chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct CommitInfo {
    /// The chain's id.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub chain: Cid,
    /// Whether that is one of this repository's chains. Anyone can start another.
    pub trusted: bool,
    /// The height of the block.
    pub height: u64,
    /// The time of the block.
    pub committed_at: Time,
    /// The crawl that was committed.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub crawl: Cid,
    /// Who signed for it.
    pub crawler: PublicKey,
    /// What the chain calls that crawler; may be empty.
    pub crawler_name: String,
    /// How many validators signed the block.
    pub signers: u64,
}

pub fn info(context: &Context, cid: &Cid) -> Result<Info> {
    let (repository, listing) = (context.reading_ledger()?, context.reading_for_listing()?);
    let (whole, block) = (repository.unfiltered(), listing.store.get(cid)?);
    let (node_type, mut batches) = (cbor::type_of(&block), Vec::new());
    let mut info = Info::new(*cid);
    match (node_type.as_deref(), EntryKind::of(&block)) {
        (Some(Capture::TYPE), _) => {
            add_capture(context, &repository, &mut info)?;
            batches
                .extend(whole.ledger().entries_of_capture(&Digest::in_cid(cid))?.into_iter().map(|it| it.0));
        }
        (Some(Commit::TYPE), _) => {
            let details = collection(context, &cid.to_string())?;
            (info.kind, info.crawls) = (InfoKind::Collection, details.crawls.clone());
            (info.captures, info.bytes) = (Some(details.summary.captures), Some(details.summary.bytes));
            info.collection = Some(details);
        }
        (Some(Crawl::TYPE), _) => {
            let tally = tally_of(&listing, &[*cid])?;
            let is_listed = whole.catalog().has(cid)?;
            info.captures = Some(if is_listed { tally.0 } else { Crawl::from_block(&block)?.captures.count });
            (info.kind, info.bytes, info.crawls) =
                (InfoKind::Crawl, is_listed.then_some(tally.1), vec![*cid]);
            info.files = mentioned_files(context, &listing, &whole, cid, |_| true)?;
            info.held_for_undo = !is_listed && crawls_held_for_undo(&whole)?.contains(cid);
        }
        (Some(File::TYPE), _) => return self::info(context, &File::from_block(&block)?.content),
        (_, Ok(EntryKind::File(size))) => {
            (info.kind, info.bytes) = (InfoKind::File, Some(size));
            info.crawls = shown_crawls(&listing, whole.catalog().crawls_with_file(cid)?)?;
            for crawl in &info.crawls {
                let is_it = |file: &File| file.content == *cid || file.original == Some(*cid);
                info.files.extend(mentioned_files(context, &listing, &whole, crawl, is_it)?);
            }
        }
        (_, Ok(EntryKind::Directory)) => info.kind = InfoKind::Directory,
        (_, Ok(EntryKind::Symlink(_))) => info.kind = InfoKind::Symlink,
        _ => (info.node_type, info.bytes) = (node_type, Some(block.data().len() as u64)),
    }
    if matches!(info.kind, InfoKind::Capture | InfoKind::File) {
        info.files.sort_by_key(|it| (it.file.arrived.is_none(), it.file.arrived));
        info.file = info.files.first().cloned();
    }
    for crawl in info.crawls.iter().filter(|_| info.kind != InfoKind::Capture) {
        batches.extend(whole.ledger().batches_of(crawl)?);
    }
    info.commits = commits_of(&listing, &whole, batches)?;
    if info.kind != InfoKind::Collection {
        let own = BTreeSet::from_iter(&info.crawls);
        let holders = crawls_by_collection(context, &whole)?.into_iter();
        info.collections =
            holders.filter(|(_, all)| all.iter().any(|it| own.contains(it))).map(|it| it.0).collect();
    }
    let is_kept = |crawl| matches!(whole.catalog().has(crawl), Ok(true));
    info.pinned = whole.roots().has(RootKind::Pins, cid)?
        || (!info.crawls.is_empty() && info.crawls.iter().all(is_kept));
    Ok(info)
}

impl Info {
    fn new(cid: Cid) -> Self {
        let (node_type, bytes, captures, capture, collection, file, files) = Default::default();
        let (crawls, collections, commits, pinned, held_for_undo) = Default::default();
        let kind = InfoKind::Block;
        Self {
            cid,
            kind,
            node_type,
            bytes,
            captures,
            capture,
            collection,
            file,
            files,
            crawls,
            collections,
            commits,
            pinned,
            held_for_undo,
        }
    }
}

fn add_capture(context: &Context, repository: &Repository, info: &mut Info) -> Result<()> {
    let (store, whole, capture) =
        (&repository.store, repository.unfiltered(), captures::capture(repository, &info.cid)?);
    let Described { url, time, status, media_type, title, size, body_sha256, original, headers, .. } =
        describe(context, &info.cid)?;
    let record = Error::if_available(capture.read_head(store))?.flatten();
    let pairs = |fields: Option<&warchain_formats::warc::Fields>| {
        let as_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Vec::from_iter(
            fields.into_iter().flat_map(|it| it.raw()).map(|(name, value)| (as_text(name), as_text(value))),
        )
    };
    let ip_address = record.as_ref().and_then(|it| Some(it.field("WARC-IP-Address")?.into_owned()));
    let request_headers = pairs(Error::if_available(capture.request_fields(store))?.flatten().as_ref());
    let warc_headers = pairs(record.as_ref().and_then(|it| it.warc_fields()));
    (info.kind, info.bytes) = (InfoKind::Capture, size);
    info.capture = Some(CaptureInfo {
        url,
        time,
        status,
        media_type,
        title,
        body_sha256,
        original,
        ip_address,
        headers,
        request_headers,
        warc_headers,
    });
    info.crawls = shown_crawls(repository, whole.catalog().crawls_with_capture(&info.cid, &capture)?)?;
    for crawl in &info.crawls {
        info.files.extend(files_in(repository, &whole, crawl, |file| place_in(&whole, file, &capture.head))?);
    }
    Ok(())
}

type Place = (Option<String>, Option<u64>);

/// The member of a WACZ that has a record, and the record's offset. A single document has neither.
fn place_in(whole: &Repository, file: &File, head: &Cid) -> Result<Option<Place>> {
    for stream in file.record_streams(&whole.store)? {
        if let Some(offset) = offset_of_leaf(&whole.store, &stream, head)? {
            let member =
                file.all_members(&whole.store).filter_map(Result::ok).find(|it| it.content == stream);
            return Ok(Some((member.map(|it| it.name), file.record.is_none().then_some(offset))));
        }
    }
    Ok(None)
}

/// Those of a crawl's files that `ls --files` would list, and that `is_wanted` takes.
fn mentioned_files(
    context: &Context,
    visible: &Repository,
    whole: &Repository,
    crawl: &Cid,
    is_wanted: impl Fn(&File) -> bool,
) -> Result<Vec<RecordPlace>> {
    let may_hide = may_have_excluded(context, visible, crawl)?;
    files_in(visible, whole, crawl, |file| {
        let is_shown =
            is_wanted(file) && !(may_hide && grounds_in_file(visible, crawl, &file.content)?.is_none());
        Ok(is_shown.then_some((None, None)))
    })
}

/// The files of a crawl that the viewer may know of, and for which `place` gives a place.
fn files_in(
    visible: &Repository,
    whole: &Repository,
    crawl: &Cid,
    place: impl Fn(&File) -> Result<Option<Place>>,
) -> Result<Vec<RecordPlace>> {
    let (arrived, mut found) = (arrival_of(whole, crawl)?, Vec::new());
    for file in Crawl::read(&visible.store, crawl)?.read_files(&visible.store) {
        if let Some(file) = Error::if_available(file)?
            && !visible.store.hides(&file.content)?
            && let Some((member, offset)) = place(&file)?
        {
            found.push(RecordPlace { file: InputFile::new(file, *crawl, arrived), member, offset });
        }
    }
    Ok(found)
}

fn shown_crawls(repository: &Repository, crawls: Vec<Cid>) -> Result<Vec<Cid>> {
    let is_shown =
        |crawl: &Cid| matches!(archive::visible_crawls_under(&repository.store, crawl).as_deref(), Ok([_]));
    Ok(crawls.into_iter().filter(is_shown).collect())
}

/// A crawl of many batches is named once for each chain and crawler, with the last of its blocks.
fn commits_of(
    visible: &Repository,
    whole: &Repository,
    mut batches: Vec<CommittedBatch>,
) -> Result<Vec<CommitInfo>> {
    let (own, mut seen, mut commits) = (trust(whole, None)?, BTreeSet::new(), Vec::new());
    batches.sort_by_key(|it| std::cmp::Reverse(it.commitment.block.header.time));
    for batch in batches {
        let statement = &batch.commitment.batch.statement;
        let crawl = statement.root()?;
        if !seen.insert((batch.chain, crawl, statement.crawler)) || visible.store.hides(&crawl)? {
            continue;
        }
        commits.extend(Error::if_available(batch.attestation(&whole.store))?.map(|it| CommitInfo {
            chain: it.chain,
            trusted: own.contains(&it.chain),
            height: it.height,
            committed_at: it.committed_at,
            crawl,
            crawler: it.crawler,
            crawler_name: it.crawler_name,
            signers: it.signers.len() as u64,
        }));
    }
    commits.reverse();
    Ok(commits)
}
