//! UnixFS files: raw leaves under dag-pb nodes, as every IPFS implementation reads them.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::chunks::Chunker;
use super::extent::{Extent, MAX_REPEATED_BYTES};
use super::node::{Data, FileNode, TYPE_FILE};
use super::pb::Link;
use super::tree_builder::TreeBuilder;
use super::{BlockSink, BlockSource};
use crate::{Block, Cid, Codec, Error, HashKind, MAX_BLOCK_BYTES, Result};

/// Our trees reach a petabyte in four levels; the rest is room for other writers' layouts.
pub const MAX_DEPTH: usize = 64;
/// Measuring a file reads its nodes a second time, so a file of fewer blocks is not measured.
const BLOCKS_BEFORE_MEASURING: u64 = 16_384;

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
        let mut chunks = Chunker::ByContent.chunks_of(data);
        while let Some(chunk) = chunks.next_buffered() {
            file.push(Self::leaf(chunk, hash, sink)?, sink)?;
        }
        file.finish(sink)
    }

    /// A link to it that has no name yet.
    pub fn link(&self) -> Link {
        Link { name: Bytes::new(), cid: self.cid, dag_size: self.dag_size }
    }
}

/// Stores a stream: as one leaf up to 1 MiB, and beyond that cut by content, so that an insertion
/// changes only the chunks around it.
pub fn write_file(input: impl Read, hash: HashKind, sink: &mut impl BlockSink) -> io::Result<Part> {
    let mut file = FileBuilder::new(hash);
    for chunk in Chunker::ByContent.chunks(input) {
        file.push(Part::leaf(chunk?, hash, sink)?, sink)?;
    }
    Ok(file.finish(sink)?)
}

/// Joins parts into one file, in bounded memory.
pub struct FileBuilder {
    hash: HashKind,
    tree: TreeBuilder<Part>,
}

impl FileBuilder {
    /// An empty file.
    pub fn new(hash: HashKind) -> Self {
        Self { hash, tree: TreeBuilder(vec![Vec::new()]) }
    }

    /// Appends a part; an empty one is left out.
    pub fn push(&mut self, part: Part, sink: &mut impl BlockSink) -> Result<()> {
        if part.size == 0 {
            Ok(())
        } else {
            self.tree.push(0, part, &mut |parts| write_node(parts, self.hash, sink))
        }
    }

    /// Writes the open nodes. A file of one part is that part.
    pub fn finish(self, sink: &mut impl BlockSink) -> Result<Part> {
        match &self.tree.0[..] {
            [only] if only.is_empty() => Part::leaf(Bytes::new(), self.hash, sink),
            [only] if only.len() == 1 => Ok(only[0]),
            _ => self.tree.finish(&mut |parts| write_node(parts, self.hash, sink)),
        }
    }
}

fn write_node(parts: Vec<Part>, hash: HashKind, sink: &mut impl BlockSink) -> Result<Part> {
    let block_sizes: Vec<u64> = parts.iter().map(|part| part.size).collect();
    let size = block_sizes.iter().sum();
    let data = Data { kind: TYPE_FILE, file_size: Some(size), block_sizes, ..Data::default() };
    let node = data.with_links(parts.iter().map(Part::link).collect()).write(hash, sink)?;
    Ok(Part { cid: node.cid, size, dag_size: node.dag_size })
}

/// Calls `each` with the CIDs and sizes of a file's raw leaves in order, without reading them. A node that
/// comes again, cannot be read or has bytes of its own is given in place of what lies below it.
pub fn for_each_leaf<E: From<Error>>(
    source: &(impl BlockSource + ?Sized),
    root: &Cid,
    mut each: impl FnMut(&Cid, u64) -> Result<(), E>,
) -> Result<(), E> {
    let (mut pending, mut seen) = (vec![(*root, 0)], HashSet::new());
    while let Some((cid, size)) = pending.pop() {
        let node =
            match (Codec::of(&cid) == Some(Codec::DagPb) && seen.insert(cid)).then(|| source.block(&cid)) {
                Some(Err(error)) if !error.is_unavailable() => return Err(error.into()),
                Some(Ok(block)) => FileNode::decode(&block).ok().filter(|node| node.data.is_empty()),
                _ => None,
            };
        match node {
            Some(node) => pending.extend(node.children.into_iter().rev()),
            None => each(&cid, size)?,
        }
    }
    Ok(())
}

/// Where in a file a leaf first starts. It reads only nodes, and decodes only those on the way to the leaf.
pub fn offset_of_leaf(source: &(impl BlockSource + ?Sized), root: &Cid, leaf: &Cid) -> Result<Option<u64>> {
    let (leaf_bytes, mut pending, mut seen) = (leaf.to_bytes(), vec![(*root, 0u64)], HashSet::new());
    let find_leaf = memchr::memmem::Finder::new(&leaf_bytes);
    // How every CID of a node starts.
    let find_node = memchr::memmem::Finder::new(&root.to_bytes()[..4]).into_owned();
    while let Some((cid, mut offset)) = pending.pop() {
        if cid == *leaf {
            return Ok(Some(offset));
        }
        if Codec::of(&cid) != Some(Codec::DagPb) || !seen.insert(cid) {
            continue;
        }
        let block = match source.block(&cid) {
            Err(error) if error.is_unavailable() => continue,
            block => block?,
        };
        if find_leaf.find(block.data()).or_else(|| find_node.find(block.data())).is_none() {
            continue;
        }
        let (node, first) = (FileNode::decode(&block)?, pending.len());
        offset = offset.saturating_add(node.data.len() as u64);
        for (child, size) in node.children {
            pending.push((child, offset));
            offset = offset.saturating_add(size);
        }
        pending[first..].reverse();
    }
    Ok(None)
}

/// Streams a file, checking every block's hash and that each child is as long as its parent says. So a file
/// never yields more than its declared size. One that repeats its blocks beyond the limits of [`Extent`] is
/// refused at or near its start.
pub struct FileReader<'a, S: ?Sized> {
    source: &'a S,
    root: Cid,
    size: u64,
    /// How many more blocks may be read before the file is measured; `None` once it has passed.
    blocks_until_measured: Option<u64>,
    current: Bytes,
    /// The unread children of each open node.
    path: Vec<std::vec::IntoIter<(Cid, u64)>>,
    /// Where the bytes after `current` start.
    next_offset: u64,
    hole_start: Option<fn(u64) -> Vec<u8>>,
    /// Where blocks were withheld.
    holes: Vec<Range<u64>>,
}

impl<'a, S: BlockSource + ?Sized> FileReader<'a, S> {
    /// Opens the file at `root`.
    pub fn open(source: &'a S, root: &Cid) -> Result<Self> {
        Self::from_block(source, &source.block(root)?)
    }

    /// Opens the file whose root block has been read.
    pub fn from_block(source: &'a S, root: &Block) -> Result<Self> {
        let node = FileNode::decode(root)?;
        Ok(Self {
            source,
            root: *root.cid(),
            size: node.size,
            blocks_until_measured: Some(if node.size > MAX_REPEATED_BYTES {
                0
            } else {
                BLOCKS_BEFORE_MEASURING
            }),
            next_offset: node.data.len() as u64,
            hole_start: None,
            holes: Vec::new(),
            current: node.data,
            path: vec![node.children.into_iter()],
        })
    }

    /// Lets the file repeat its blocks at will, for a caller that has measured it or trusts it.
    pub fn without_limits(self) -> Self {
        Self { blocks_until_measured: None, ..self }
    }

    /// Replaces each withheld block with what `start` returns for its size, padded with line feeds. The
    /// caller must measure the file itself, and must not use [`FileReader::skip`].
    pub fn past_holes(self, start: fn(u64) -> Vec<u8>) -> Self {
        Self { hole_start: Some(start), ..self.without_limits() }
    }

    /// Whether any byte of `range` that was read stands for a withheld one.
    pub fn has_hole_in(&self, range: Range<u64>) -> bool {
        let holes = &self.holes;
        holes
            .get(holes.partition_point(|hole| hole.end <= range.start))
            .is_some_and(|hole| hole.start < range.end)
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

    /// Passes over `count` bytes, or to the end, without reading the blocks that lie wholly in them.
    pub fn skip(&mut self, mut count: u64) -> Result<()> {
        loop {
            let passed = count.min(self.current.len() as u64);
            self.current.advance(passed as usize);
            count -= passed;
            let Some(siblings) = self.path.last_mut().filter(|_| count > 0) else { return Ok(()) };
            match siblings.as_slice().first() {
                Some(&(_, size)) if size <= count => {
                    count -= size;
                    siblings.next();
                }
                _ => self.step()?,
            }
        }
    }

    fn advance(&mut self) -> Result<()> {
        while self.current.is_empty() && !self.path.is_empty() {
            self.step()?;
        }
        Ok(())
    }

    /// Enters the next child, or leaves a node that has no more.
    fn step(&mut self) -> Result<()> {
        static FILLER: [u8; 4096] = [b'\n'; 4096];
        if let Some(hole) = self.holes.last().filter(|hole| hole.end > self.next_offset) {
            self.current = Bytes::from_static(
                &FILLER[..(hole.end - self.next_offset).min(FILLER.len() as u64) as usize],
            );
            self.next_offset += self.current.len() as u64;
            return Ok(());
        }
        let Some(siblings) = self.path.last_mut() else { return Ok(()) };
        // The child stays unread until it has been fetched, so that a failure is not skipped.
        let Some(&(cid, size)) = siblings.as_slice().first() else {
            self.path.pop();
            return Ok(());
        };
        if self.blocks_until_measured == Some(0) {
            Extent::measure(self.source, &self.root)?.check()?;
        }
        self.blocks_until_measured = self.blocks_until_measured.and_then(|blocks| blocks.checked_sub(1));
        let node = match (self.source.block(&cid), self.hole_start) {
            (Err(Error::Withheld { .. }), Some(start)) => {
                self.holes.push(self.next_offset..self.next_offset.saturating_add(size));
                self.current =
                    Some(start(size)).filter(|start| start.len() as u64 <= size).unwrap_or_default().into();
                self.next_offset += self.current.len() as u64;
                siblings.next();
                return Ok(());
            }
            (block, _) => FileNode::decode(&block?)?,
        };
        if node.size != size {
            return Err(Error::Invalid(format!(
                "{cid} has {} bytes, but its parent declares {size}",
                node.size
            )));
        }
        siblings.next();
        if self.path.len() >= MAX_DEPTH {
            self.path.clear();
            return Err(Error::Invalid(format!("the file is nested deeper than the limit of {MAX_DEPTH}")));
        }
        self.next_offset += node.data.len() as u64;
        self.current = node.data;
        self.path.push(node.children.into_iter());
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
