//! Replacing packs with new ones that hold their wanted blocks, for gc, repair and erasure. New packs
//! are durable and indexed before an old one goes, so an interruption costs space and nothing else.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use crate::block::key_of;
use crate::index::IndexChanges;
use crate::pack::{self, Contents, Effort, Frame, FrameEntry, SealedFrame, locations};
use crate::store::IndexedPack;
use crate::store::leases::Sweep;
use crate::{Codec, Error, IoContext, Result, Store, Writer, durable};

/// Packs are rewritten this much at a time, which bounds the extra disk space that gc needs.
const ROUND_BYTES: u64 = 512 << 20;

/// What a garbage collection, merge, repair or purge did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collected {
    /// Packs that were removed or replaced.
    pub packs_removed: u64,
    /// Blocks that were dropped.
    pub blocks_removed: u64,
    /// Disk space given back.
    pub bytes_freed: u64,
}

/// What becomes of a pack whose wanted blocks cannot all be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnDamage {
    Fail,
    Keep,
    Quarantine,
    /// It is deleted anyway, since it holds a block that must be erased.
    Discard,
}

/// Replaces `old_packs` with packs of their wanted blocks.
pub(crate) fn rewrite(
    store: &Store,
    sweep: &Sweep,
    mut old_packs: Vec<IndexedPack>,
    wanted: impl Fn(u64) -> bool,
    on_damage: OnDamage,
) -> Result<Collected> {
    old_packs.sort_by_key(|pack| std::cmp::Reverse(pack.number));
    let mut collected = Collected::default();
    while !old_packs.is_empty() {
        let (mut round, mut bytes) = (Vec::new(), 0);
        while let Some(pack) = old_packs.pop_if(|_| bytes < ROUND_BYTES) {
            // A repair or an erasure keeps every other block, so it need not wait for writers.
            let ignores_leases = matches!(on_damage, OnDamage::Quarantine | OnDamage::Discard);
            if ignores_leases {
                sweep.retire(pack.number);
            }
            if ignores_leases || sweep.try_retire(pack.number) {
                bytes += pack.bytes;
                round.push(pack);
            }
        }
        let copy = |writer: &Writer, frames: &[SourceFrame]| {
            copy_frames(writer, frames, &wanted, Effort::Fast, &|| true)
        };
        rewrite_round(store, sweep, &round, copy, on_damage, &mut collected).inspect_err(|_| {
            round.iter().for_each(|pack| sweep.reinstate(pack.number));
        })?;
    }
    Ok(collected)
}

/// A frame of a pack that is rewritten.
pub(super) struct SourceFrame<'a> {
    pack: u32,
    path: &'a Path,
    entry: &'a FrameEntry,
}

/// Writes the wanted blocks of `frames`, and returns the packs in which some cannot be read. It fails once
/// `may_go_on` is false.
pub(super) fn copy_frames(
    writer: &Writer,
    frames: &[SourceFrame],
    wanted: &impl Fn(u64) -> bool,
    effort: Effort,
    may_go_on: &dyn Fn() -> bool,
) -> Result<Vec<u32>> {
    let (mut content, mut nodes) = (writer.frame_writer_with(effort), writer.frame_writer_with(effort));
    let mut damaged = Vec::new();
    for SourceFrame { pack, path, entry } in
        frames.iter().filter(|it| it.entry.keys.iter().any(|key| wanted(*key)))
    {
        if !may_go_on() {
            return Err(Error::Stopped("the rewrite was interrupted".into()));
        }
        let compressed = pack::read_compressed(path, entry.offset, entry.length)
            .context("read", path)?
            .unwrap_or_default();
        let frame = Frame::decode(&compressed);
        let blocks = Vec::from_iter(frame.intact_blocks().filter(|block| wanted(key_of(block.cid()))));
        let read = HashSet::<_>::from_iter(blocks.iter().map(|block| key_of(block.cid())));
        if entry.keys.iter().any(|key| wanted(*key) && !read.contains(key)) {
            damaged.push(*pack);
        }
        // What was compressed hard stays so, unless a block must leave it.
        if entry.effort == Effort::High && frame.has_valid_checksum && blocks.len() == entry.keys.len() {
            let FrameEntry { keys, raw_block_bytes, effort, .. } = (*entry).clone();
            content.put_frame(SealedFrame { compressed, keys, raw_block_bytes, effort }, &blocks)?;
            continue;
        }
        for block in &blocks {
            if Codec::of(block.cid()) == Some(Codec::Raw) { &mut content } else { &mut nodes }.put(block)?;
        }
    }
    content.finish()?;
    nodes.finish().map(|()| damaged)
}

/// Replaces packs that are retired. `copy` is as [`copy_frames`].
pub(super) fn rewrite_round(
    store: &Store,
    sweep: &Sweep,
    round: &[IndexedPack],
    copy: impl FnOnce(&Writer, &[SourceFrame]) -> Result<Vec<u32>>,
    on_damage: OnDamage,
    collected: &mut Collected,
) -> Result<()> {
    let paths = Vec::from_iter(round.iter().map(|pack| store.packs_folder().join(&pack.name)));
    let tables = paths.iter().map(|path| Contents::read(path)).collect::<Result<Vec<_>>>()?;
    let frames = round.iter().zip(&paths).zip(&tables).flat_map(|((pack, path), contents)| {
        contents.frames.iter().map(|entry| SourceFrame { pack: pack.number, path, entry })
    });
    // Retired packs do not count as holding a block, so the writer copies exactly those
    // blocks that no surviving pack has intact.
    let writer = store.writer()?;
    let (damaged_packs, mut emptied) = (copy(&writer, &Vec::from_iter(frames))?, Vec::new());
    for (pack, contents) in round.iter().zip(tables) {
        let damaged = damaged_packs.contains(&pack.number);
        match on_damage {
            OnDamage::Fail if damaged => {
                return Err(Error::Invalid(format!(
                    "pack {} is damaged; run `warchain check --repair` first",
                    pack.name
                )));
            }
            OnDamage::Keep if damaged => sweep.reinstate(pack.number),
            _ => emptied.push((pack, contents)),
        }
    }
    let written = writer.finish()?;
    emptied.iter().for_each(|(pack, _)| sweep.transfer_leases(pack.number, &written.packs()));

    let mut changes = IndexChanges::default();
    emptied.iter().for_each(|(pack, contents)| locations::remove(&mut changes, pack.number, contents));
    store.index().apply(changes)?;
    let (mut blocks, mut bytes) = (0, 0);
    for (pack, contents) in &emptied {
        let path = store.packs_folder().join(&pack.name);
        if on_damage == OnDamage::Quarantine {
            let quarantine = store.quarantine_folder();
            durable::create_dir(&quarantine)?;
            durable::remove_pending_files(&quarantine)?;
            // A copy, since a power cut can leave a file that is moved in neither folder.
            durable::copy(&path, &quarantine.join(&pack.name))?;
        }
        // A backup that is listing the packs must not miss both this one and its replacements.
        let _lock = store.inventory().lock()?;
        fs::remove_file(&path).context("remove", &path)?;
        blocks += contents.keys().count() as u64;
        bytes += pack.bytes;
    }
    durable::sync_dir(&store.packs_folder())?;
    collected.packs_removed += emptied.len() as u64;
    collected.blocks_removed += blocks.saturating_sub(written.new_blocks());
    collected.bytes_freed += bytes.saturating_sub(written.pack_bytes());
    Ok(())
}
