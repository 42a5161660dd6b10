//! Copying the wanted blocks of old packs into new ones, while every delta keeps a base.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::block::key_of;
use crate::pack::locations::{self, BASES, BLOCKS};
use crate::pack::{Effort, FrameEntry, SealedFrame, Section, StoredFrame, delta};
use crate::store::frame_writer::LEAST_DELTA_BLOCK_BYTES;
use crate::store::read::{Form, sections_at};
use crate::{Block, Cid, Codec, Error, FrameWriter, HashKind, Result, Store, Writer, short_key};

/// A smaller frame is compressed again, together with others.
const LARGE_FRAME_BYTES: usize = 64 << 10;

/// Gives an earlier version of a block, if it has one.
pub type EarlierVersion<'a> = &'a (dyn Fn(&Cid) -> Option<Cid> + Sync);

/// What a rewrite keeps, and what it has decided in its earlier rounds.
pub(super) struct Plan<'a> {
    wanted: &'a (dyn Fn(u64) -> bool + Sync),
    banned: HashSet<u64>,
    /// If given, whole blocks are turned into deltas.
    pub earlier_version: Option<EarlierVersion<'a>>,
    /// For a base that goes, the one of its deltas that has become whole in its place.
    successors: Mutex<HashMap<u64, (HashKind, [u8; 32])>>,
    /// Whether an unwanted block was kept, because a delta in a pack that was not yet rewritten needs it.
    pub has_kept_base: AtomicBool,
}

impl<'a> Plan<'a> {
    pub fn new(store: &Store, wanted: &'a (dyn Fn(u64) -> bool + Sync)) -> Self {
        let banned = store.erased().banned.read().iter().map(|digest| short_key(digest)).collect();
        Self {
            wanted,
            banned,
            earlier_version: None,
            successors: Mutex::default(),
            has_kept_base: false.into(),
        }
    }

    /// Whether a delta or a dictionary may go on using this block.
    pub fn stays(&self, key: u64) -> bool {
        (self.wanted)(key) && !self.banned.contains(&key)
    }
}

/// A frame of a pack that is rewritten.
pub(super) struct SourceFrame<'a> {
    pub pack: u32,
    pub path: &'a Path,
    pub entry: &'a FrameEntry,
}

/// One round of a rewrite. Several threads may copy at once.
pub(super) struct Copier<'a> {
    store: &'a Store,
    writer: &'a Writer,
    plan: &'a Plan<'a>,
    old_packs: HashSet<u32>,
    /// The blocks that this round has made deltas, with their bases, and those that it has made bases.
    new_forms: Mutex<HashMap<u64, Option<Box<Cid>>>>,
    /// The packs in which a wanted block cannot be read.
    pub damaged_packs: Mutex<HashSet<u32>>,
}

struct Lanes<'a> {
    content: FrameWriter<'a>,
    nodes: FrameWriter<'a>,
}

impl<'a> Copier<'a> {
    pub fn new(store: &'a Store, writer: &'a Writer, plan: &'a Plan, old_packs: HashSet<u32>) -> Self {
        Self { store, writer, plan, old_packs, new_forms: Mutex::default(), damaged_packs: Mutex::default() }
    }

    /// Fails once `may_go_on` is false.
    pub fn copy<'f>(
        &self,
        frames: impl Iterator<Item = &'f SourceFrame<'f>>,
        may_go_on: &dyn Fn() -> bool,
    ) -> Result<()> {
        let mut lanes = Lanes { content: self.writer.frame_writer(), nodes: self.writer.frame_writer() };
        for frame in frames {
            if !may_go_on() {
                return Err(Error::Stopped("the rewrite was interrupted".into()));
            }
            self.copy_frame(frame, &mut lanes)?;
        }
        lanes.content.finish()?;
        lanes.nodes.finish()
    }

    fn copy_frame(&self, source: &SourceFrame, lanes: &mut Lanes) -> Result<()> {
        let (SourceFrame { pack, path, entry }, mut needed, mut spare_bases) =
            (source, HashSet::new(), HashSet::new());
        for (key, base) in entry.blocks() {
            if base.is_none() && !self.plan.stays(key) && self.is_base_elsewhere(key)? {
                spare_bases.insert(key);
            }
            needed.extend(((self.plan.wanted)(key) || spare_bases.contains(&key)).then_some(key));
        }
        if needed.is_empty() {
            return Ok(());
        }
        let stored = self.store.reader().pack_reader(path, *pack).frame(entry.offset, entry.length)?;
        let (mut blocks, mut lost) = (Vec::new(), needed.clone());
        for section in stored.frame.sections().filter(|it| needed.contains(&it.key())) {
            let key = section.key();
            match self.store.reader().resolve(&section) {
                Ok(Some(block)) if spare_bases.contains(&key) && section.base.is_none() => {
                    self.plan.has_kept_base.store(true, Relaxed);
                    // No dictionary takes text from this lane.
                    lanes.nodes.push(&section)?;
                    self.writer.count_new(&block);
                }
                Ok(Some(block)) => blocks.extend((self.plan.wanted)(key).then_some((block, section))),
                Err(error) if !error.is_unavailable() => return Err(error),
                Err(_) if stored.frame.has_valid_checksum && self.copy_unreadable(&section, lanes)? => {}
                _ => continue,
            }
            lost.remove(&key);
        }
        self.damaged_packs.lock().extend((!lost.is_empty()).then_some(pack));
        let can_stay = blocks.len() == entry.keys.len() && self.can_stay(&stored, entry);
        let mut new = Vec::new();
        for (block, section) in blocks {
            if section.base.is_some() && self.store.reader().read(block.cid(), Form::Whole).is_ok() {
                continue;
            }
            let section = if can_stay { section } else { self.new_section(&block, section)? };
            // Deltas elsewhere may need this copy of a whole block.
            let form = if section.base.is_some() { Form::Any } else { Form::Whole };
            new.extend(self.writer.is_new(&block, form)?.then_some((Codec::of(block.cid()), section)));
        }
        if can_stay && new.len() == entry.keys.len() {
            let StoredFrame { compressed, dictionary, .. } = stored;
            return self.writer.append(SealedFrame { compressed, dictionary, entry: (*entry).clone() });
        }
        lanes.content.site = entry.site;
        new.iter().try_for_each(|(codec, section)| {
            if *codec == Some(Codec::Raw) { &mut lanes.content } else { &mut lanes.nodes }.push(section)
        })
    }

    /// Whether the frame can be copied without compressing it again.
    fn can_stay(&self, stored: &StoredFrame, entry: &FrameEntry) -> bool {
        let is_large = stored.frame.size() >= LARGE_FRAME_BYTES || stored.dictionary.is_some();
        let is_good_enough = match entry.effort {
            Effort::High => true,
            Effort::Least => is_large,
            Effort::Fast => is_large && self.writer.effort == Effort::Fast,
        };
        let samples = stored.dictionary.iter().flat_map(|it| &it.samples);
        let mut used = entry.deltas.iter().map(|(_, base)| base).chain(samples);
        is_good_enough && stored.frame.has_valid_checksum && used.all(|key| self.plan.stays(*key))
    }

    fn is_base_elsewhere(&self, key: u64) -> Result<bool> {
        let mut deltas = locations::current(self.store.index(), BASES, key)?;
        Ok(deltas
            .find(|it| !it.as_ref().is_ok_and(|it| self.old_packs.contains(&it.owner)))
            .transpose()?
            .is_some())
    }

    /// A delta whose base cannot be read is kept, since a repair may bring the base back. False if it is lost.
    fn copy_unreadable(&self, section: &Section, lanes: &mut Lanes) -> Result<bool> {
        if !self.plan.stays(section.key()) {
            return Ok(true);
        }
        for place in self.store.index().postings(BLOCKS, section.key())? {
            let (place, is_readable) =
                (place?, |it: Section| matches!(self.store.reader().resolve(&it), Ok(Some(_))));
            if self
                .store
                .reader()
                .frame(place)?
                .is_some_and(|frame| sections_at(&frame, place).any(is_readable))
            {
                return Ok(true);
            }
        }
        let may_return = section.base.is_some_and(|base| self.plan.stays(key_of(&base)));
        may_return.then(|| lanes.nodes.push(section)).transpose().map(|_| may_return)
    }

    fn new_section(&self, block: &Block, old: Section) -> Result<Section> {
        match (old.base, self.plan.earlier_version) {
            (Some(base), _) if !self.plan.stays(key_of(&base)) => self.on_successor(block, key_of(&base)),
            (Some(_), _) => Ok(old),
            (None, Some(earlier)) => {
                Ok(self.on_earlier_version(block, earlier)?.unwrap_or_else(|| Section::whole(block)))
            }
            (None, None) => Ok(Section::whole(block)),
        }
    }

    /// Without this, removing a site's first crawl would make all the later ones whole.
    fn on_successor(&self, block: &Block, old_base: u64) -> Result<Section> {
        let mut successors = self.plan.successors.lock();
        let successor = successors.get(&old_base).map(|(hash, digest)| hash.cid(Codec::Raw, digest));
        if let Some(successor) = successor.filter(|it| it.hash() != block.cid().hash())
            && let Some(delta) = self.delta_on(block, &successor)?
        {
            return Ok(Section::delta(block, &successor, delta));
        }
        if self.plan.stays(key_of(block.cid())) {
            successors.insert(old_base, block.hash_and_digest()?);
        }
        Ok(Section::whole(block))
    }

    /// Its new copy may not be readable yet, so a successor is read in any form.
    fn delta_on(&self, block: &Block, successor: &Cid) -> Result<Option<Vec<u8>>> {
        match self.store.reader().read(successor, Form::Any) {
            Ok((base, _)) => Ok(delta::encode(base.data(), block.data(), block.data().len() / 2)),
            Err(error) if error.is_unavailable() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn on_earlier_version(&self, block: &Block, earlier_version: EarlierVersion) -> Result<Option<Section>> {
        let key = key_of(block.cid());
        let is_content =
            Codec::of(block.cid()) == Some(Codec::Raw) && block.data().len() >= LEAST_DELTA_BLOCK_BYTES;
        if !is_content || locations::is_base(self.store.index(), key)? {
            return Ok(None);
        }
        let Some(earlier) = earlier_version(block.cid()) else { return Ok(None) };
        let Some(base) = self.store.base_for(&earlier)? else { return Ok(None) };
        let mut forms = self.new_forms.lock();
        let base = forms.get(&key_of(&base)).cloned().flatten().map_or(base, |its_base| *its_base);
        if forms.contains_key(&key) || key_of(&base) == key {
            return Ok(None);
        }
        let delta = self.writer.new_delta(block, &base)?;
        if delta.is_some() {
            forms.extend([(key_of(&base), None), (key, Some(base.into()))]);
        }
        Ok(delta)
    }
}
