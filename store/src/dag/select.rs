//! Selects the blocks that a client needs to verify a path, and a chosen part of what it leads to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use super::extent::{FREE_REPEATED_LINKS, MAX_REPEATED_BYTES, MAX_TREE_DEPTH};
use super::node::{FileNode, UnixFsNode, quoted};
use super::shape::Shape;
use super::{BlockSource, block_key, links, path};
use crate::{Block, Cid, Codec, Error, Result};

/// How much to take of what a path leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DagScope {
    /// Its first block.
    Block,
    /// A whole file, or the blocks that list a directory. Of anything else, the first block.
    Entity,
    /// A file from one offset to another, both included. A negative offset counts from its end. Of
    /// anything else, the entity.
    Bytes(i64, i64),
    /// All that it links to.
    All,
}

/// A path that has been followed to a block that is at hand.
pub struct PathSelection {
    path_blocks: Vec<Cid>,
    roots: Vec<Cid>,
    end: Block,
    /// Where the path ends inside a dag-cbor block, the links below that point.
    inner_links: Option<Vec<Cid>>,
}

/// How far a walk goes on from one block.
#[derive(Clone, PartialEq)]
enum Descent {
    Nothing,
    Shards,
    Bytes(Range<u64>),
    Only(Vec<Cid>),
    Everything,
}

impl PathSelection {
    /// Follows `steps` through UnixFS directories, and the maps and lists of dag-cbor.
    pub fn find(source: &impl BlockSource, root: &Cid, steps: &[Vec<u8>]) -> Result<Self> {
        if steps.len() > MAX_TREE_DEPTH {
            return Err(Error::Invalid(format!("the path is over the limit of {MAX_TREE_DEPTH} steps")));
        }
        let recording = RecordingSource { source, read: RefCell::default() };
        let (mut cid, mut steps, mut inner_links, mut roots) = (*root, steps.iter(), None, vec![*root]);
        while let Some(step) = steps.next() {
            let not_found = |step: &[u8]| Error::NoSuchPath(format!("{cid} has no entry {}", quoted(step)));
            cid = if Codec::of(&cid) == Some(Codec::DagCbor) {
                let block = recording.block(&cid)?;
                let shape = Shape::of(&block)?;
                let mut value = shape.member(step).ok_or_else(|| not_found(step))?;
                while !matches!(value, Shape::Link(_))
                    && let Some(step) = steps.next()
                {
                    value = value.member(step).ok_or_else(|| not_found(step))?;
                }
                let links = value.links(&cid)?;
                let (Shape::Link(_), Some(next)) = (value, links.first()) else {
                    inner_links = Some(links);
                    break;
                };
                *next
            } else if step.contains(&b'/') {
                // An escaped slash is part of a name, and no name has one.
                return Err(not_found(step));
            } else {
                path::resolve(&recording, &cid, step)?
            };
            roots.push(cid);
        }
        let mut path_blocks = recording.read.into_inner();
        path_blocks.pop_if(|last| *last == cid);
        Ok(Self { path_blocks, roots, end: source.block(&cid)?, inner_links })
    }

    /// The root, and each CID that a step of the path led to.
    pub fn roots(&self) -> &[Cid] {
        &self.roots
    }

    /// Calls `each` with the blocks of the path and then of `scope`, depth first. With `repeats`, a block
    /// comes as often as it is linked to. Blocks that lie inside their own CID never come.
    pub fn walk<E: From<Error>>(
        &self,
        source: &impl BlockSource,
        scope: DagScope,
        repeats: bool,
        mut each: impl FnMut(&Block) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut pending = vec![(*self.end.cid(), self.descent_for(scope))];
        pending.extend(self.path_blocks.iter().rev().map(|cid| (*cid, Descent::Nothing)));
        // For each block that has come, whether all below it has too.
        let mut visited = HashMap::new();
        let (mut repeated_links, mut repeated_bytes) = (0, 0);
        while let Some((cid, descent)) = pending.pop() {
            let earlier = visited.get(&block_key(&cid)).copied();
            if earlier == Some(true) && !repeats {
                continue;
            }
            let block = match source.block(&cid) {
                Err(error) if error.is_for_credentials() => continue,
                block => block?,
            };
            if earlier.is_some() {
                repeated_links += 1;
                repeated_bytes += block.data().len() as u64;
            }
            if repeated_links > FREE_REPEATED_LINKS || repeated_bytes > MAX_REPEATED_BYTES {
                return Err(Error::Invalid(format!(
                    "{} repeats its blocks too often: the limits are {FREE_REPEATED_LINKS} links and {} GiB",
                    self.end.cid(),
                    MAX_REPEATED_BYTES >> 30
                ))
                .into());
            }
            if (repeats || earlier.is_none()) && Block::inline(&cid).is_none() {
                each(&block)?;
            }
            visited.insert(block_key(&cid), descent == Descent::Everything);
            pending.extend(below(&block, descent)?.into_iter().rev());
        }
        Ok(())
    }

    fn descent_for(&self, scope: DagScope) -> Descent {
        match (scope, UnixFsNode::decode(&self.end)) {
            (DagScope::All, _) => self.inner_links.clone().map_or(Descent::Everything, Descent::Only),
            (DagScope::Entity, Ok(UnixFsNode::File(_))) => Descent::Everything,
            (DagScope::Bytes(from, to), Ok(UnixFsNode::File(file))) => {
                let offset = |it: i64| i128::from(it) + if it < 0 { i128::from(file.size) } else { 0 };
                let within = |it: i128| it.clamp(0, file.size.into()) as u64;
                Descent::Bytes(within(offset(from))..within(offset(to) + 1))
            }
            (DagScope::Entity | DagScope::Bytes(..), Ok(UnixFsNode::Shard(_))) => Descent::Shards,
            _ => Descent::Nothing,
        }
    }
}

fn below(block: &Block, descent: Descent) -> Result<Vec<(Cid, Descent)>> {
    let wholly = |cids: Vec<Cid>| cids.into_iter().map(|cid| (cid, Descent::Everything)).collect();
    Ok(match descent {
        Descent::Nothing => Vec::new(),
        Descent::Everything => wholly(links(block)?),
        Descent::Only(cids) => wholly(cids),
        Descent::Shards => {
            let UnixFsNode::Shard(shard) = UnixFsNode::decode(block)? else { return Ok(Vec::new()) };
            let shards = shard.slots.into_iter().filter(|(_, link)| link.name.is_empty());
            shards.map(|(_, link)| (link.cid, Descent::Shards)).collect()
        }
        Descent::Bytes(wanted) => {
            let file = FileNode::decode(block)?;
            let mut end = file.data.len() as u64;
            let overlap = |(cid, size): (Cid, u64)| {
                let start = end;
                end += size;
                let part = wanted.start.saturating_sub(start)..wanted.end.saturating_sub(start).min(size);
                let descent =
                    if part == (0..size) { Descent::Everything } else { Descent::Bytes(part.clone()) };
                (!part.is_empty()).then_some((cid, descent))
            };
            file.children.into_iter().filter_map(overlap).collect()
        }
    })
}

/// Notes which blocks are read.
struct RecordingSource<'a, S> {
    source: &'a S,
    read: RefCell<Vec<Cid>>,
}

impl<S: BlockSource> BlockSource for RecordingSource<'_, S> {
    fn block(&self, cid: &Cid) -> Result<Block> {
        self.read.borrow_mut().push(*cid);
        self.source.block(cid)
    }
}
