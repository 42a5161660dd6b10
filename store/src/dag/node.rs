//! Decodes one block as a UnixFS file, directory, shard or symbolic link.

use bytes::Bytes;
use prost::Message;

use super::pb::{Link, PbNode};
use crate::{Block, Cid, Codec, Error, Result};

pub(super) const MURMUR3_X64_64: u64 = 0x22;
const READABLE_FAN_OUTS: std::ops::RangeInclusive<u64> = 8..=1024;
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

pub(super) enum UnixFsNode {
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

impl UnixFsNode {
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
        let kind = match UnixFsNode::decode(block)? {
            UnixFsNode::File(file) => return Ok(file),
            UnixFsNode::Directory(_) | UnixFsNode::Shard(_) => "directory",
            UnixFsNode::Symlink(_) => "symbolic link",
        };
        Err(Error::Invalid(format!("{} is a {kind}, not a file", block.cid())))
    }

    fn new(data: Bytes, children: Vec<(Cid, u64)>) -> Option<Self> {
        let size = children.iter().try_fold(data.len() as u64, |sum, (_, size)| sum.checked_add(*size))?;
        Some(Self { data, children, size })
    }
}

/// One block of a sharded directory.
pub(super) struct Shard {
    pub cid: Cid,
    /// How much of the hash chooses a slot.
    pub bits: u32,
    /// By rising slot. A link without a name leads to a further shard.
    pub slots: Vec<(u64, Link)>,
}

impl Shard {
    fn new(cid: &Cid, data: &Data, links: Vec<Link>) -> Result<Self> {
        if data.hash_type != Some(MURMUR3_X64_64) {
            return Err(malformed(cid, "its hash function is not murmur3-x64-64"));
        }
        let fan_out = (data.fan_out.filter(|it| it.is_power_of_two() && READABLE_FAN_OUTS.contains(it)))
            .ok_or_else(|| malformed(cid, "its fan-out is not a power of two from 8 to 1024"))?;
        let bits = fan_out.ilog2();
        let unlabel = |mut link: Link| {
            let digits = bits.div_ceil(4) as usize;
            let slot = u64::from_str_radix(str::from_utf8(link.name.get(..digits)?).ok()?, 16).ok()?;
            link.name = link.name.slice(digits..);
            (slot < fan_out).then_some((slot, link))
        };
        let slots = (links.into_iter().map(unlabel).collect::<Option<Vec<_>>>())
            .filter(|slots| slots.is_sorted_by(|a, b| a.0 < b.0))
            .ok_or_else(|| malformed(cid, "its links are not labelled with rising slots"))?;
        Ok(Self { cid: *cid, bits, slots })
    }
}

pub(super) fn malformed(cid: &Cid, cause: &str) -> Error {
    Error::Invalid(format!("{cid} is not a valid shard of a directory: {cause}"))
}

/// A name or path for a message.
pub(super) fn quoted(name: &[u8]) -> String {
    const MAX_SHOWN_BYTES: usize = 300;
    let (start, more) = name.split_at(name.len().min(MAX_SHOWN_BYTES));
    format!("{:?}{}", String::from_utf8_lossy(start), if more.is_empty() { "" } else { "…" })
}
