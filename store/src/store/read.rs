//! Finding a block in the packs, and applying its delta if it has one.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::Caches;
use crate::block::key_of;
use crate::index::{Index, Posting};
use crate::pack::{self, Frame, PackReader, Section, delta, locations};
use crate::{Block, Cid, Error, Result};

/// Which copies of a block count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Any,
    /// Those that are not deltas. A base is always whole, so a read never needs a third frame.
    Whole,
}

impl Form {
    pub fn admits(self, place: &Posting) -> bool {
        self == Self::Any || !locations::is_delta(place)
    }
}

/// Reads an open store's packs, past any access filter.
#[derive(Clone, Copy)]
pub(crate) struct BlockReader<'a> {
    pub(super) packs_folder: &'a Path,
    pub(super) index: &'a Index,
    pub(super) caches: &'a Caches,
    pub(super) damaged_packs: &'a Mutex<HashSet<u32>>,
}

impl<'a> BlockReader<'a> {
    /// The block, and the number of the pack that it was read from.
    pub fn read(&self, cid: &Cid, form: Form) -> Result<(Block, u32)> {
        let mut is_damaged = false;
        for place in self.places(cid)? {
            let place = place?;
            let Some(frame) = form.admits(&place).then(|| self.frame(place)).transpose()?.flatten() else {
                continue;
            };
            let mut is_frame_at_fault = true;
            for section in sections_at(&frame, place) {
                match self.resolve(&section) {
                    Ok(Some(block)) => match block.renamed(cid) {
                        Some(block) => return Ok((block, place.owner)),
                        // An intact block with the same short key is a key collision, not damage.
                        None => is_frame_at_fault = false,
                    },
                    Ok(None) => {}
                    Err(of_base) if of_base.is_unavailable() => {
                        is_frame_at_fault &= !frame.has_valid_checksum;
                        is_damaged |= matches!(of_base, Error::Damaged(_));
                    }
                    Err(error) => return Err(error),
                }
            }
            if is_frame_at_fault {
                self.damaged_packs.lock().insert(place.owner);
                is_damaged = true;
            }
        }
        Err(if is_damaged { Error::Damaged((*cid).into()) } else { Error::Missing((*cid).into()) })
    }

    /// The block that `section` stands for; `None` if it fails its hash. An error is about its base.
    pub fn resolve(&self, section: &Section) -> Result<Option<Block>> {
        let Some(base) = &section.base else { return Ok(section.whole_block()) };
        let (base, _) = self.read(base, Form::Whole)?;
        Ok(delta::apply(base.data(), &section.data).and_then(|data| section.verified(data.into())))
    }

    /// Where the index lists the block. A delta counts only while its base is listed too.
    pub fn first_place(&self, cid: &Cid) -> Result<Option<Posting>> {
        for place in locations::current(self.index, locations::BLOCKS, key_of(cid))? {
            let place = place?;
            if !locations::is_delta(&place) || !locations::may_lack_bases(self.index)? {
                return Ok(Some(place));
            }
            if let Some(base) = self.base_at(place)?
                && locations::has_whole(self.index, key_of(&base))?
            {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    pub fn base_at(&self, place: Posting) -> Result<Option<Cid>> {
        Ok(self.frame(place)?.and_then(|frame| sections_at(&frame, place).find_map(|it| it.base)))
    }

    pub fn places(&self, cid: &Cid) -> Result<impl Iterator<Item = Result<Posting>> + use<'a>> {
        self.index.postings(locations::BLOCKS, key_of(cid))
    }

    /// The frame at `place`, unless its pack is gone.
    pub fn frame(&self, place: Posting) -> Result<Option<Arc<Frame>>> {
        let (frames, offset) = (&self.caches.frames, locations::frame_offset(&place));
        if let Some(frame) = frames.get(&(place.owner, offset)) {
            return Ok(Some(frame));
        }
        let Some(name) = locations::pack_name(self.index, place.owner)? else { return Ok(None) };
        let path = self.packs_folder.join(name);
        let stored = pack::unless_gone(self.pack_reader(&path, place.owner).frame(offset, place.value))?;
        let frame = stored.map(|it| Arc::new(it.frame));
        frame.iter().for_each(|frame| frames.insert((place.owner, offset), frame.clone()));
        Ok(frame)
    }

    pub fn pack_reader(self, path: &'a Path, number: u32) -> PackReader<'a> {
        PackReader { path, number, dictionaries: &self.caches.dictionaries }
    }

    /// Takes all that a read of the block needs out of the caches.
    pub(super) fn evict(&self, cid: &Cid, form: Form) -> Result<()> {
        let caches = self.caches;
        caches.nodes.remove(&key_of(cid));
        for place in self.places(cid)? {
            let place = place?;
            if form == Form::Any && locations::is_delta(&place) {
                self.base_at(place)?.iter().try_for_each(|base| self.evict(base, Form::Whole))?;
            }
            caches.frames.remove(&(place.owner, locations::frame_offset(&place)));
            caches.dictionaries.retain(|(pack, _), _| *pack != place.owner);
        }
        Ok(())
    }
}

/// The sections that `place` may mean.
pub fn sections_at(frame: &Frame, place: Posting) -> impl Iterator<Item = Section> {
    frame.with_key(place.key).filter(move |section| section.base.is_some() == locations::is_delta(&place))
}
