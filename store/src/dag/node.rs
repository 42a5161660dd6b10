//! What one block is to UnixFS.

use bytes::Bytes;
use prost::Message;

use super::hamt::Shard;
use super::pb::{Link, PbNode};
use crate::{Block, Cid, Codec, Error, Result};

const TYPE_RAW: i32 = 0;
pub(crate) const TYPE_DIRECTORY: i32 = 1;
pub(crate) const TYPE_FILE: i32 = 2;
pub(crate) const TYPE_SYMLINK: i32 = 4;
pub(crate) const TYPE_SHARD: i32 = 5;

/// The `Data` message of the UnixFS specification, without its optional mode and time.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Data {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub data: Option<Bytes>,
    #[prost(uint64, optional, tag = "3")]
    pub file_size: Option<u64>,
    #[prost(uint64, repeated, packed = "false", tag = "4")]
    pub block_sizes: Vec<u64>,
    #[prost(uint64, optional, tag = "5")]
    pub hash_type: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    pub fan_out: Option<u64>,
}

impl Data {
    pub fn with_links(&self, links: Vec<Link>) -> PbNode {
        PbNode { links, data: self.encode_to_vec().into() }
    }
}

pub(super) enum Node {
    File(FileNode),
    Directory(Vec<Link>),
    Shard(Shard),
    Symlink(Bytes),
}

/// One block of a file: its own bytes, then its children with their lengths.
pub(super) struct FileNode {
    pub data: Bytes,
    pub children: Vec<(Cid, u64)>,
    pub size: u64,
}

impl Node {
    pub fn decode(block: &Block) -> Result<Self> {
        let cid = block.cid();
        let unknown = || Error::Invalid(format!("{cid} is not a UnixFS file, directory or symbolic link"));
        let PbNode { links, data } = match Codec::of(cid) {
            Some(Codec::DagPb) => PbNode::from_block(block)?,
            Some(Codec::Raw) => {
                return FileNode::new(block.data().clone(), Vec::new()).map(Self::File).ok_or_else(unknown);
            }
            _ => return Err(unknown()),
        };
        if data.is_empty() {
            return Err(unknown());
        }
        let data = Data::decode(data).map_err(|_| unknown())?;
        match data.kind {
            TYPE_RAW | TYPE_FILE if data.block_sizes.len() == links.len() => {
                let children = links.iter().map(|link| link.cid).zip(data.block_sizes);
                let children = children.filter(|(_, size)| *size > 0).collect();
                FileNode::new(data.data.unwrap_or_default(), children).map(Self::File).ok_or_else(unknown)
            }
            TYPE_DIRECTORY => Ok(Self::Directory(links)),
            TYPE_SHARD => Shard::new(cid, &data, links).map(Self::Shard),
            TYPE_SYMLINK => Ok(Self::Symlink(data.data.unwrap_or_default())),
            _ => Err(unknown()),
        }
    }
}

impl FileNode {
    pub fn decode(block: &Block) -> Result<Self> {
        let kind = match Node::decode(block)? {
            Node::File(file) => return Ok(file),
            Node::Directory(_) | Node::Shard(_) => "directory",
            Node::Symlink(_) => "symbolic link",
        };
        Err(Error::Invalid(format!("{} is a {kind}, not a file", block.cid())))
    }

    fn new(data: Bytes, children: Vec<(Cid, u64)>) -> Option<Self> {
        let size = children.iter().try_fold(data.len() as u64, |sum, (_, size)| sum.checked_add(*size))?;
        Some(Self { data, children, size })
    }
}
