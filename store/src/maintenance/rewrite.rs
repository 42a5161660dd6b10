//! Replacing packs with new ones that hold their wanted blocks, for gc, repair and erasure. New packs
//! are durable and indexed before an old one goes, so an interruption costs space and nothing else.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::ops::AddAssign;

use super::copier::{Copier, Plan, SourceFrame};
use crate::index::IndexChanges;
use crate::pack::{Contents, Effort, locations};
use crate::store::IndexedPack;
use crate::store::leases::Sweep;
use crate::{Error, IoContext, Result, Store, durable};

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
    /// Disk space given back. It is negative if the new packs are larger, as they can be with other dictionaries.
    pub bytes_freed: i64,
}

impl AddAssign for Collected {
    fn add_assign(&mut self, other: Self) {
        self.packs_removed += other.packs_removed;
        self.blocks_removed += other.blocks_removed;
        self.bytes_freed += other.bytes_freed;
    }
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
pub(super) fn rewrite(
    store: &Store,
    sweep: &Sweep,
    old_packs: Vec<IndexedPack>,
    plan: &Plan,
    on_damage: OnDamage,
) -> Result<Collected> {
    let mut old_packs = in_reverse_order(store, old_packs, plan)?;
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
        let copy = |copier: &Copier, frames: &[SourceFrame]| copier.copy(frames.iter(), &|| true);
        let rewritten = rewrite_round(store, sweep, &round, (plan, Effort::Fast, on_damage), copy);
        collected += rewritten.inspect_err(|_| {
            round.iter().for_each(|pack| sweep.reinstate(pack.number));
        })?;
    }
    Ok(collected)
}

/// The oldest go first, but a base can go only after the deltas on it.
fn in_reverse_order(store: &Store, mut packs: Vec<IndexedPack>, plan: &Plan) -> Result<Vec<IndexedPack>> {
    packs.sort_by_key(|pack| Reverse(pack.number));
    if packs.iter().map(|pack| pack.bytes).sum::<u64>() <= ROUND_BYTES {
        return Ok(packs);
    }
    let (mut later, mut sooner) = (Vec::new(), Vec::new());
    for pack in packs {
        let keeps_bases =
            Contents::read(&store.packs_folder().join(&pack.name))?.bases().all(|it| plan.stays(it));
        if keeps_bases { &mut later } else { &mut sooner }.push(pack);
    }
    later.append(&mut sooner);
    Ok(later)
}

/// Replaces packs that are retired. `copy` must pass all frames to the copier.
pub(super) fn rewrite_round(
    store: &Store,
    sweep: &Sweep,
    round: &[IndexedPack],
    (plan, effort, on_damage): (&Plan, Effort, OnDamage),
    copy: impl FnOnce(&Copier, &[SourceFrame]) -> Result<()>,
) -> Result<Collected> {
    let paths = Vec::from_iter(round.iter().map(|pack| store.packs_folder().join(&pack.name)));
    let tables = paths.iter().map(|path| Contents::read(path)).collect::<Result<Vec<_>>>()?;
    let frames = round.iter().zip(&paths).zip(&tables).flat_map(|((pack, path), contents)| {
        contents.frames.iter().map(|entry| SourceFrame { pack: pack.number, path, entry })
    });
    let (mut frames, mut site_bytes) = (Vec::from_iter(frames), HashMap::new());
    frames.sort_by_key(|it| it.entry.site);
    frames.iter().for_each(|it| *site_bytes.entry(it.entry.site).or_default() += u64::from(it.entry.length));
    // Retired packs do not count as holding a block, so the writer copies exactly those
    // blocks that no surviving pack has intact.
    let writer = store.rewriter(effort, site_bytes)?;
    let copier = Copier::new(store, &writer, plan, round.iter().map(|pack| pack.number).collect());
    copy(&copier, &frames)?;
    let (damaged_packs, mut emptied) = (copier.damaged_packs.into_inner(), Vec::new());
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
    if on_damage == OnDamage::Quarantine || !damaged_packs.is_empty() {
        locations::note_loss(&mut changes);
    }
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
    Ok(Collected {
        packs_removed: emptied.len() as u64,
        blocks_removed: blocks.saturating_sub(written.new_blocks()),
        bytes_freed: bytes as i64 - written.pack_bytes() as i64,
    })
}
