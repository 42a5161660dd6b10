//! The stored form of a snapshot.
//!
//! Its root is a crawl with one file and no captures, so it is pinned, committed and replicated like any crawl. That
//! file's content is [`SnapshotInfo`], and it links to the [`Contents`].

pub(crate) mod browse;
pub(crate) mod merge;
pub(crate) mod runs;

pub(crate) use self::browse::to_json;
pub(crate) use self::merge::RowSorter;
pub(crate) use self::runs::{EntryWriter, RowWriter, flattened, split_rows};

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_formats::archive::{Crawl, File, FileKind};
use warchain_store::dag::BlockSink;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::list::List;
use warchain_store::dag::unixfs::Part;
use warchain_store::{self, Cid, HashKind, Store, typed_node};

use crate::SiteError;
use crate::sql::{Statement, Table};

pub(crate) const HASH: HashKind = HashKind::Sha2_256;
/// Definitions are all held in memory.
pub(crate) const MAX_DEFINITIONS: u64 = 200_000;

/// Where and when a snapshot was taken, and how much it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SnapshotInfo {
    /// When its reading began.
    pub taken: Time,
    /// The name and operating system of the machine that took it.
    pub system: String,
    /// The folder, if it has one.
    pub folder: Option<String>,
    /// The database, if it has one.
    pub database: Option<SourceDatabase>,
    /// Its files, directories and links.
    pub entries: u64,
    /// Its files alone.
    pub files: u64,
    /// The length of those.
    pub file_bytes: u64,
    /// Its tables.
    pub tables: u64,
    /// The rows of all tables.
    pub rows: u64,
    /// The length of those, as stored before compression.
    pub row_bytes: u64,
}

impl SnapshotInfo {
    /// `None` unless `file` is that of a snapshot.
    pub fn of(store: &Store, file: &File) -> Result<Option<Self>> {
        let malformed = |cause| {
            warchain_store::Error::Invalid(format!("the description {} is malformed: {cause}", file.content))
        };
        let read = |_| Ok(serde_json::from_slice(store.get(&file.content)?.data()).map_err(malformed)?);
        file.site.map(read).transpose()
    }
}

/// The database that a snapshot was taken of. Who connected to it, and where, is not kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SourceDatabase {
    /// `postgresql`, `mysql`, `mariadb` or `sqlite`.
    pub vendor: String,
    /// As the server gives it.
    pub version: String,
    /// The database's name, or its file's.
    pub name: String,
}

typed_node!(
    "site",
    1,
    pub(crate) struct Contents {
        /// [`Entries`] nodes.
        pub entries: List,
        /// [`TableNode`]s, by name.
        pub tables: List,
        /// [`Statement`] nodes.
        pub statements: List,
    }
);

typed_node!(
    "table",
    1,
    pub(crate) struct TableNode {
        pub definition: Table,
        pub rows: u64,
        /// The sum of the rows' hashes.
        pub sum: Digest,
        /// UnixFS files, each a run of rows.
        pub runs: List,
    }
);

typed_node!(
    "entries",
    1,
    pub(crate) struct Entries {
        pub entries: Vec<Entry>,
    }
);

/// What a path in a site's folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    /// A file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A further name of a file.
    Hardlink,
}

impl EntryKind {
    pub(crate) const ALL: [Self; 4] = [Self::File, Self::Directory, Self::Symlink, Self::Hardlink];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
            Self::Hardlink => "hardlink",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Relative to the site's folder, which itself is `.`.
    pub path: ByteBuf,
    #[serde(rename = "is")]
    pub kind: EntryKind,
    pub mode: u32,
    pub modified: Time,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Cid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// Where a link leads. For a hard link that is an earlier entry's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<ByteBuf>,
}

impl Entry {
    /// Bytes that sort a directory just before what it holds.
    pub fn order(&self) -> Vec<u8> {
        let path = if self.path.as_slice() == b"." { &[] } else { self.path.as_slice() };
        path.iter().map(|&byte| if byte == b'/' { 0 } else { byte }).collect()
    }

    pub fn display_mode(&self) -> String {
        format!("{:04o}", self.mode)
    }

    pub fn display_target(&self) -> Option<String> {
        self.target.as_ref().map(|it| String::from_utf8_lossy(it).into_owned())
    }

    pub fn display_path(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }
}

pub struct Snapshot {
    pub root: Cid,
    pub about: SnapshotInfo,
    pub(crate) store: Store,
    pub(crate) contents: Contents,
}

impl Snapshot {
    /// `None` for any other crawl.
    pub fn open(store: &Store, root: &Cid) -> Result<Option<Self>> {
        let crawl = Crawl::read(store, root)?;
        let file = crawl.read_files(store).take(usize::from(crawl.captures.count == 0)).next().transpose()?;
        let about = file.as_ref().map(|file| SnapshotInfo::of(store, file)).transpose()?.flatten();
        let Some((about, site)) = about.zip(file.and_then(|file| file.site)) else { return Ok(None) };
        Ok(Some(Self { root: *root, about, store: store.clone(), contents: Contents::read(store, &site)? }))
    }

    /// Writes the nodes above `contents`, and returns the root.
    pub(crate) fn write(about: &SnapshotInfo, contents: &Contents, sink: &mut impl BlockSink) -> Result<Cid> {
        let json = serde_json::to_vec_pretty(about).map_err(|cause| Error::Output(cause.into()))?;
        let (sha256, content) = (Digest::of(&json), Part::leaf(json.into(), HASH, sink)?);
        let file = File {
            site: Some(contents.write(HASH, sink)?),
            ..File::new("site.json".into(), FileKind::Site, content, sha256)
        };
        let (kind, v) = Default::default();
        let files = List::write([file.write(HASH, sink)?], HASH, sink)?;
        Ok(Crawl { kind, v, files, captures: List::write([], HASH, sink)? }.write(HASH, sink)?)
    }

    pub(crate) fn tables(&self) -> Result<Vec<TableNode>> {
        self.definitions(self.contents.tables)
    }

    /// A binary search, since the tables are sorted by name.
    pub(crate) fn table(&self, name: &str) -> Result<Option<TableNode>> {
        let (mut low, mut high) = (0, self.contents.tables.count);
        while low < high {
            let middle = low.midpoint(high);
            let node = TableNode::read(&self.store, &self.contents.tables.get(&self.store, middle)?)?;
            match node.definition.name.as_str().cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(Some(node)),
                Ordering::Greater => high = middle,
            }
        }
        Ok(None)
    }

    pub(crate) fn statements(&self) -> Result<Vec<Statement>> {
        self.definitions(self.contents.statements)
    }

    fn definitions<N: TypedNode>(&self, list: List) -> Result<Vec<N>> {
        check_definitions(list.count)?;
        list.iter(&self.store).map(|cid| Ok(N::read(&self.store, &cid?)?)).collect()
    }
}

pub(crate) fn check_definitions(count: u64) -> Result<()> {
    if count <= MAX_DEFINITIONS {
        return Ok(());
    }
    let message = format!("a snapshot has at most {MAX_DEFINITIONS} tables, and as many statements");
    Err(SiteError::TooLarge.because(message))
}

/// A table's definition, with the count and the hash sum that its rows must have.
pub(crate) struct RecordedTable {
    pub definition: Table,
    pub rows: u64,
    pub sum: Digest,
}

impl From<&TableNode> for RecordedTable {
    fn from(node: &TableNode) -> Self {
        Self { definition: node.definition.clone(), rows: node.rows, sum: node.sum }
    }
}
