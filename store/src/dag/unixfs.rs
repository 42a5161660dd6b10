//! UnixFS files: raw leaves under dag-pb nodes, as every IPFS implementation reads them.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use fastcdc::v2020::{FastCDC, Normalization};
use ipld_dagpb::{PbLink, PbNode};
use prost::Message;

use super::{BlockSink, BlockSource};
use crate::{Block, Cid, Codec, Error, HashKind, MAX_BLOCK_BYTES, Result};

const FAN_OUT: usize = 1024;
/// Our trees reach a petabyte in four levels; the rest is room for other writers' layouts.
pub const MAX_DEPTH: usize = 64;
// These sizes decide CIDs, so they are part of the format.
const MIN_CHUNK_BYTES: usize = 64 << 10;
const AVERAGE_CHUNK_BYTES: usize = 256 << 10;
const MAX_CHUNK_BYTES: usize = 512 << 10;

pub(crate) const TYPE_RAW: i32 = 0;
pub(crate) const TYPE_FILE: i32 = 2;

/// The `Data` message of the UnixFS specification.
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
}

/// A leaf or a whole file, as its parent lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// Its root.
    pub cid: Cid,
    /// The length of its content.
    pub size: u64,
    /// The size of its blocks, nodes included.
    pub dag_size: u64,
}

impl Part {
    /// Stores `data` as one raw leaf.
    pub fn leaf(data: Bytes, hash: HashKind, sink: &mut impl BlockSink) -> Result<Self> {
        let size = data.len() as u64;
        let block = Block::new(Codec::Raw, hash, data)?;
        sink.put(&block)?;
        Ok(Self { cid: *block.cid(), size, dag_size: size })
    }

    /// Stores `data` as [`write_file`] does, without copying it.
    pub fn of_bytes(data: Bytes, hash: HashKind, sink: &mut impl BlockSink) -> Result<Self> {
        if data.len() <= MAX_BLOCK_BYTES {
            return Self::leaf(data, hash, sink);
        }
        let mut file = FileBuilder::new(hash);
        file.push_chunks(data, true, sink)?;
        file.finish(sink)
    }
}

/// Stores a stream: as one leaf up to 1 MiB, and beyond that cut by content, so that an insertion
/// changes only the chunks around it.
pub fn write_file(mut input: impl Read, hash: HashKind, sink: &mut impl BlockSink) -> io::Result<Part> {
    const READ_BYTES: usize = 4 * MAX_BLOCK_BYTES;
    let mut file = FileBuilder::new(hash);
    let mut uncut = Bytes::new();
    loop {
        let mut buffer = uncut.to_vec();
        let at_end = input.by_ref().take(READ_BYTES as u64).read_to_end(&mut buffer)? < READ_BYTES;
        if at_end && file.levels.is_empty() {
            return Ok(Part::of_bytes(buffer.into(), hash, sink)?);
        }
        uncut = file.push_chunks(buffer.into(), at_end, sink)?;
        if at_end {
            return Ok(file.finish(sink)?);
        }
    }
}

/// Joins parts into one file, in bounded memory.
pub struct FileBuilder {
    hash: HashKind,
    /// The open node at each height, from the bottom.
    levels: Vec<Vec<Part>>,
}

impl FileBuilder {
    /// An empty file.
    pub fn new(hash: HashKind) -> Self {
        Self { hash, levels: Vec::new() }
    }

    /// Appends a part; an empty one is left out.
    pub fn push(&mut self, part: Part, sink: &mut impl BlockSink) -> Result<()> {
        if part.size == 0 { Ok(()) } else { self.push_at(0, part, sink) }
    }

    /// Writes the open nodes. A file of one part is that part.
    pub fn finish(mut self, sink: &mut impl BlockSink) -> Result<Part> {
        match &self.levels[..] {
            [] => return Part::leaf(Bytes::new(), self.hash, sink),
            [only] if only.len() == 1 => return Ok(only[0]),
            _ => {}
        }
        let mut level = 0;
        loop {
            let node = self.close(level, sink)?;
            level += 1;
            if level == self.levels.len() {
                return Ok(node);
            }
            self.push_at(level, node, sink)?;
        }
    }

    /// Appends the chunks of `data`, and returns the tail whose cut depends on what follows.
    fn push_chunks(&mut self, mut data: Bytes, at_end: bool, sink: &mut impl BlockSink) -> Result<Bytes> {
        while data.len() > if at_end { 0 } else { MAX_CHUNK_BYTES } {
            let cutter = FastCDC::with_level(
                &data,
                MIN_CHUNK_BYTES,
                AVERAGE_CHUNK_BYTES,
                MAX_CHUNK_BYTES,
                Normalization::Level1,
            );
            let (_, length) = cutter.cut(0, data.len());
            let chunk = Part::leaf(data.split_to(length), self.hash, sink)?;
            self.push(chunk, sink)?;
        }
        Ok(data)
    }

    fn push_at(&mut self, level: usize, part: Part, sink: &mut impl BlockSink) -> Result<()> {
        if level == self.levels.len() {
            self.levels.push(Vec::new());
        }
        if self.levels[level].len() == FAN_OUT {
            let node = self.close(level, sink)?;
            self.push_at(level + 1, node, sink)?;
        }
        self.levels[level].push(part);
        Ok(())
    }

    fn close(&mut self, level: usize, sink: &mut impl BlockSink) -> Result<Part> {
        let parts = std::mem::take(&mut self.levels[level]);
        let block_sizes: Vec<u64> = parts.iter().map(|part| part.size).collect();
        let size = block_sizes.iter().sum();
        let data = Data { kind: TYPE_FILE, data: None, file_size: Some(size), block_sizes };
        let links = (parts.iter())
            .map(|part| PbLink { cid: part.cid, name: Some(String::new()), size: Some(part.dag_size) })
            .collect();
        let node = PbNode { links, data: Some(data.encode_to_vec().into()) }.into_bytes();
        let dag_size = node.len() as u64 + parts.iter().map(|part| part.dag_size).sum::<u64>();
        let block = Block::new(Codec::DagPb, self.hash, node)?;
        sink.put(&block)?;
        Ok(Part { cid: *block.cid(), size, dag_size })
    }
}

pub(crate) fn decode_pb(block: &Block) -> Result<PbNode> {
    PbNode::from_bytes(block.data().clone())
        .map_err(|cause| Error::Invalid(format!("block {} is not dag-pb: {cause}", block.cid())))
}

/// One block of a file: its own bytes, then its children with their lengths.
struct FileNode {
    data: Bytes,
    children: Vec<(Cid, u64)>,
    size: u64,
}

impl FileNode {
    fn decode(block: &Block) -> Result<Self> {
        let not_a_file = || Error::Invalid(format!("{} is not a UnixFS file", block.cid()));
        let (data, children) = match Codec::of(block.cid()) {
            Some(Codec::Raw) => (block.data().clone(), Vec::new()),
            Some(Codec::DagPb) => {
                let node = decode_pb(block)?;
                let data = Data::decode(node.data.ok_or_else(not_a_file)?).map_err(|_| not_a_file())?;
                if ![TYPE_RAW, TYPE_FILE].contains(&data.kind) || data.block_sizes.len() != node.links.len() {
                    return Err(not_a_file());
                }
                let children = node.links.iter().map(|link| link.cid).zip(data.block_sizes);
                (data.data.unwrap_or_default(), children.filter(|(_, size)| *size > 0).collect())
            }
            _ => return Err(not_a_file()),
        };
        let size = children.iter().try_fold(data.len() as u64, |sum, (_, size)| sum.checked_add(*size));
        Ok(Self { size: size.ok_or_else(not_a_file)?, data, children })
    }
}

/// Streams a file, checking every block's hash and that each child is as long as its parent says.
/// A file therefore never yields more than its declared size, however its DAG is folded.
pub struct FileReader<'a, S: ?Sized> {
    source: &'a S,
    size: u64,
    current: Bytes,
    /// The unread children of each open node.
    path: Vec<std::vec::IntoIter<(Cid, u64)>>,
}

impl<'a, S: BlockSource + ?Sized> FileReader<'a, S> {
    /// Opens the file at `root`.
    pub fn open(source: &'a S, root: &Cid) -> Result<Self> {
        let node = FileNode::decode(&source.block(root)?)?;
        Ok(Self { source, size: node.size, current: node.data, path: vec![node.children.into_iter()] })
    }

    /// The file's length.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The next run of bytes, or `None` at the end.
    pub fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        self.advance()?;
        Ok(Some(std::mem::take(&mut self.current)).filter(|chunk| !chunk.is_empty()))
    }

    fn advance(&mut self) -> Result<()> {
        while self.current.is_empty() {
            let Some(siblings) = self.path.last_mut() else { break };
            // The child stays unread until it has been fetched, so that a failure is not skipped.
            let Some(&(cid, size)) = siblings.as_slice().first() else {
                self.path.pop();
                continue;
            };
            let node = FileNode::decode(&self.source.block(&cid)?)?;
            if node.size != size {
                return Err(Error::Invalid(format!(
                    "{cid} has {} bytes, but its parent declares {size}",
                    node.size
                )));
            }
            siblings.next();
            if self.path.len() >= MAX_DEPTH {
                self.path.clear();
                return Err(Error::Invalid(format!(
                    "the file is nested deeper than the limit of {MAX_DEPTH}"
                )));
            }
            self.current = node.data;
            self.path.push(node.children.into_iter());
        }
        Ok(())
    }
}

impl<S: BlockSource + ?Sized> BufRead for FileReader<'_, S> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.advance()?;
        Ok(&self.current)
    }

    fn consume(&mut self, amount: usize) {
        self.current.advance(amount);
    }
}

impl<S: BlockSource + ?Sized> Read for FileReader<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
