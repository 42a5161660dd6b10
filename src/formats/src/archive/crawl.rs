//! The root that one put returns, and the files under it.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::list::List;
use warchain_store::dag::unixfs::Part;
use warchain_store::{Cid, Store, typed_node};

use super::Capture;

/// How many packages may lie one within the other, the outermost included.
pub const MAX_NESTING: usize = 4;
/// In a WACZ and all those within it.
pub const MAX_ENTRIES: usize = 100_000;

typed_node!(
    "crawl",
    1,
    /// Files that were put together, and their captures.
    pub struct Crawl {
        /// [`File`] nodes, by name.
        pub files: List,
        /// [`Capture`] nodes, by URL and then time.
        pub captures: List,
    }
);

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileKind {
    /// WARC or ARC records.
    Records,
    /// A WACZ, whose content is the records of its members, joined.
    Wacz,
    /// One document, or a member of a WACZ that holds no records.
    Plain,
    /// The description of a site's snapshot.
    Site,
}

typed_node!(
    "file",
    1,
    /// One input.
    pub struct File {
        /// Its name, without the folders that led to it.
        pub name: String,
        #[serde(rename = "holds")]
        pub file_kind: FileKind,
        /// Its decompressed bytes, as a UnixFS file.
        pub content: Cid,
        /// The length of `content`.
        pub size: u64,
        /// The SHA-256 of the input as it was given.
        pub sha256: Digest,
        /// The input as it was given, where that is kept.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub original: Option<Cid>,
        /// Whether its gzip, zstd or ZIP container is damaged, so that `content` may not be what was written.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub damaged: bool,
        /// The entries of a WACZ, as [`File`] nodes. One that is a WACZ has members of its own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub members: Option<List>,
        /// For one document, the WARC record that was made of it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub record: Option<Cid>,
        /// For a snapshot, its files and tables.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub site: Option<Cid>,
    }
);

impl Crawl {
    /// Reads the captures in order, but for those whose URL has a password that `source` withholds.
    pub fn read_captures<'a, S: BlockSource>(
        &self,
        source: &'a S,
    ) -> impl Iterator<Item = Result<(Cid, Capture)>> + use<'a, S> {
        read_nodes(self.captures, source)
            .filter(|it| !it.as_ref().is_err_and(warchain_common::Error::is_for_credentials))
    }

    /// Reads the captures that the store's access filter does not hide, with their positions.
    pub fn visible_captures<'a>(
        &self,
        store: &'a Store,
    ) -> impl Iterator<Item = Result<(u64, Cid, Capture)>> + use<'a> {
        let read = move |(position, cid): (u64, Result<Cid, _>)| {
            let cid = cid?;
            Ok(if store.hides(&cid)? { None } else { Some((position, cid, Capture::read(store, &cid)?)) })
        };
        (0..).zip(self.captures.iter(store)).map(read).filter_map(Result::transpose)
    }

    pub fn read_files<'a, S: BlockSource>(
        &self,
        source: &'a S,
    ) -> impl Iterator<Item = Result<File>> + use<'a, S> {
        read_nodes(self.files, source).map(|file| Ok(file?.1))
    }
}

impl File {
    pub fn new(name: String, file_kind: FileKind, content: Part, sha256: Digest) -> Self {
        let (kind, v, original, damaged, members, record, site) = Default::default();
        Self {
            kind,
            v,
            name,
            file_kind,
            content: content.cid,
            size: content.size,
            sha256,
            original,
            damaged,
            members,
            record,
            site,
        }
    }

    /// The UnixFS files that hold this file's records, each a stream of its own.
    pub fn record_streams(&self, source: &impl BlockSource) -> Result<Vec<Cid>> {
        match (self.file_kind, self.members) {
            (FileKind::Plain | FileKind::Site, _) => Ok(self.record.into_iter().collect()),
            (_, None) => Ok(vec![self.content]),
            (_, Some(_)) => {
                let members = self.all_members(source).collect::<Result<Vec<_>>>()?;
                let is_stream = |it: &&Self| match it.file_kind {
                    FileKind::Wacz => it.members.is_none(),
                    file_kind => file_kind == FileKind::Records,
                };
                Ok(members.iter().filter(is_stream).map(|member| member.content).collect())
            }
        }
    }

    /// The entries of a WACZ, each followed by its own.
    pub fn all_members<'a, S: BlockSource>(
        &self,
        source: &'a S,
    ) -> impl Iterator<Item = Result<Self>> + use<'a, S> {
        let read = move |members: List| read_nodes::<Self, S>(members, source);
        let (mut open, mut count) = (Vec::from_iter(self.members.map(read)), 0);
        std::iter::from_fn(move || {
            let member = loop {
                match open.last_mut()?.next() {
                    Some(member) => break member.map(|(_, member)| member),
                    None => _ = open.pop(),
                }
            };
            open.extend(member.as_ref().ok().and_then(|member| member.members).map(read));
            count += 1;
            if count > MAX_ENTRIES || open.len() > MAX_NESTING {
                open.clear();
                let cause = format!("a WACZ has over {MAX_ENTRIES} entries, or lies over {MAX_NESTING} deep");
                return Some(Err(warchain_store::Error::Invalid(cause).into()));
            }
            Some(member)
        })
    }
}

fn read_nodes<'a, N: TypedNode, S: BlockSource>(
    list: List,
    source: &'a S,
) -> impl Iterator<Item = Result<(Cid, N)>> + use<'a, N, S> {
    list.iter(source).map(|cid| {
        let cid = cid?;
        Ok((cid, N::read(source, &cid)?))
    })
}
