//! UnixFS directories and symbolic links, laid out as the profile `unixfs-v1-2025` has them.

use bytes::Bytes;

use super::node::{Data, TYPE_DIRECTORY, TYPE_SYMLINK, UnixFsNode, quoted};
use super::pb::Link;
use super::{BlockSink, BlockSource, hamt};
use crate::{Block, Cid, Error, HashKind, Result};

/// A directory whose one block would be larger is sharded.
pub const MAX_PLAIN_DIRECTORY_BYTES: usize = 256 << 10;

/// What a name in a directory can stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A file of this many bytes.
    File(u64),
    /// A directory, plain or sharded.
    Directory,
    /// A symbolic link to this path.
    Symlink(Bytes),
}

impl EntryKind {
    /// What `block` is the root of.
    pub fn of(block: &Block) -> Result<Self> {
        Ok(match UnixFsNode::decode(block)? {
            UnixFsNode::File(file) => Self::File(file.size),
            UnixFsNode::Directory(_) | UnixFsNode::Shard(_) => Self::Directory,
            UnixFsNode::Symlink(target) => Self::Symlink(target),
        })
    }
}

/// Stores a directory of `entries`, given in any order, and returns a link that has no name yet.
pub fn write_directory(mut entries: Vec<Link>, hash: HashKind, sink: &mut impl BlockSink) -> Result<Link> {
    sort_and_check(&mut entries)
        .map_err(|cause| Error::Invalid(format!("a directory cannot hold {cause}")))?;
    let plain = Data { kind: TYPE_DIRECTORY, ..Data::default() }.with_links(entries);
    if plain.encode().len() > MAX_PLAIN_DIRECTORY_BYTES {
        return hamt::write(plain.links, hash, sink);
    }
    plain.write(hash, sink)
}

/// Stores a symbolic link, and returns a link to it that has no name yet.
pub fn write_symlink(target: &[u8], hash: HashKind, sink: &mut impl BlockSink) -> Result<Link> {
    let data = Data { kind: TYPE_SYMLINK, data: Some(Bytes::copy_from_slice(target)), ..Data::default() };
    data.with_links(Vec::new()).write(hash, sink)
}

/// The entries of a directory, sorted by name. Each name is one step down, and none comes twice, so
/// they are safe to join to a folder's path.
pub fn entries(source: &(impl BlockSource + ?Sized), directory: &Cid) -> Result<Vec<Link>> {
    let mut entries = match UnixFsNode::decode(&source.block(directory)?)? {
        UnixFsNode::Directory(entries) => entries,
        UnixFsNode::Shard(shard) => shard.entries(source)?,
        _ => return Err(Error::Invalid(format!("{directory} is not a directory"))),
    };
    sort_and_check(&mut entries)
        .map_err(|cause| Error::Invalid(format!("the directory {directory} is refused: it holds {cause}")))?;
    Ok(entries)
}

fn sort_and_check(entries: &mut [Link]) -> Result<(), String> {
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    if let Some(entry) = entries.iter().find(|entry| !is_file_name(&entry.name)) {
        return Err(format!("the name {}, which is no file name", quoted(&entry.name)));
    }
    match entries.array_windows().find(|[a, b]| a.name == b.name) {
        Some([entry, _]) => Err(format!("the name {} twice", quoted(&entry.name))),
        None => Ok(()),
    }
}

fn is_file_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}
