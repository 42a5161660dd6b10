//! Sorting one thread's blocks into frames: by site, and apart from what does not compress.

use std::collections::BTreeMap;

use super::read::Form;
use crate::dag::BlockSink;
use crate::pack::compression::is_incompressible;
use crate::pack::{ANY_SITE, Effort, FrameBuilder, NO_SITE, Section};
use crate::{Block, Cid, Result, Writer, short_key};

/// How much may wait in unfinished frames.
const MAX_WAITING_BYTES: usize = 4 << 20;
const MAX_WAITING_SITES: usize = 1024;
/// A smaller block gains less from a delta than the name of its base costs.
pub(crate) const LEAST_DELTA_BLOCK_BYTES: usize = 1024;

/// Compresses one thread's blocks into frames. It must be finished, or its [`Writer`] fails.
pub struct FrameWriter<'a> {
    writer: &'a Writer,
    pub(crate) site: u32,
    frames: BTreeMap<u32, FrameBuilder>,
    waiting_bytes: usize,
    incompressible: FrameBuilder,
}

impl Writer {
    /// Opens a writer of blocks that are compressed together. Use one for each thread, and one for each kind
    /// of block, since similar blocks compress best together.
    pub fn frame_writer(&self) -> FrameWriter<'_> {
        let incompressible = FrameBuilder::new(Effort::Least, NO_SITE);
        FrameWriter { writer: self, site: NO_SITE, frames: BTreeMap::new(), waiting_bytes: 0, incompressible }
    }
}

impl FrameWriter<'_> {
    /// Says that the blocks to come are content, which may get a dictionary, from sites that are not known.
    pub fn for_content(mut self) -> Self {
        self.site = ANY_SITE;
        self
    }

    /// Names the site of the blocks to come. A site's blocks are compressed together, and may get a dictionary.
    pub fn set_site(&mut self, name: &str) {
        self.site = (short_key(blake3::hash(name.as_bytes()).as_bytes()) as u32).max(ANY_SITE);
    }

    /// Stores a block unless the store already has it, or bans it.
    pub fn put(&mut self, block: &Block) -> Result<()> {
        if self.writer.is_new(block, Form::Any)? { self.push(&Section::whole(block)) } else { Ok(()) }
    }

    /// As [`FrameWriter::put`], but as a delta where that pays. `find_base` is asked only if the block is new, and
    /// should answer by [`Store::base_for`](crate::Store::base_for). Returns the base for the next version, if known.
    pub fn put_version(
        &mut self,
        block: &Block,
        find_base: impl FnOnce() -> Option<Cid>,
    ) -> Result<Option<Cid>> {
        if !self.writer.is_new(block, Form::Any)? {
            return Ok(None);
        }
        if block.data().len() < LEAST_DELTA_BLOCK_BYTES {
            return self.push(&Section::whole(block)).map(|()| None);
        }
        let base = find_base();
        let delta = base.map(|base| self.writer.new_delta(block, &base)).transpose()?.flatten();
        let section = delta.unwrap_or_else(|| Section::whole(block));
        self.push(&section).map(|()| section.base.or(Some(*block.cid())))
    }

    pub(crate) fn push(&mut self, section: &Section) -> Result<()> {
        if section.base.is_none() && is_incompressible(&section.data) {
            self.incompressible.push(section);
            return if self.incompressible.is_full() {
                self.writer.seal(&mut self.incompressible)
            } else {
                Ok(())
            };
        }
        let (writer, is_only_site) = (self.writer, self.frames.len() == 1);
        let frame =
            self.frames.entry(self.site).or_insert_with(|| FrameBuilder::new(writer.effort, self.site));
        self.waiting_bytes -= frame.bytes().len();
        frame.push(section);
        if !frame.is_full() {
            self.waiting_bytes += frame.bytes().len();
            let is_crowded = self.waiting_bytes > MAX_WAITING_BYTES || self.frames.len() > MAX_WAITING_SITES;
            return if is_crowded { self.end_site_frames() } else { Ok(()) };
        }
        writer.seal(frame)?;
        // An empty builder keeps its buffer, which is worth having only once.
        if !is_only_site {
            self.frames.remove(&self.site);
        }
        Ok(())
    }

    /// Hands the last blocks to the writer.
    pub fn finish(mut self) -> Result<()> {
        self.end_frame()
    }

    /// Ends the current frames early.
    pub fn end_frame(&mut self) -> Result<()> {
        self.end_site_frames()?;
        self.writer.seal(&mut self.incompressible)
    }

    /// Sites with a few pages each share frames.
    fn end_site_frames(&mut self) -> Result<()> {
        let (writer, is_only_site) = (self.writer, self.frames.len() == 1);
        let mut shared = FrameBuilder::new(writer.effort, ANY_SITE);
        self.waiting_bytes = 0;
        for (site, mut frame) in std::mem::take(&mut self.frames) {
            if is_only_site || site == NO_SITE || writer.dictionaries.of(site).is_some() {
                writer.seal(&mut frame)?;
                continue;
            }
            if shared.is_full() || !shared.has_room_for(&frame) {
                writer.seal(&mut shared)?;
            }
            shared.append(frame);
        }
        writer.seal(&mut shared)
    }
}

impl Drop for FrameWriter<'_> {
    fn drop(&mut self) {
        if !self.frames.values().chain([&self.incompressible]).all(FrameBuilder::is_empty) {
            self.writer.stop("a frame writer was dropped with unwritten blocks".into());
        }
    }
}

impl BlockSink for FrameWriter<'_> {
    fn put(&mut self, block: &Block) -> Result<()> {
        FrameWriter::put(self, block)
    }
}
