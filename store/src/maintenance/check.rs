//! Reading every byte of every pack, and setting damaged packs aside.

use std::collections::HashSet;
use std::num::NonZero;
use std::path::Path;
use std::{fs, thread};

use parking_lot::Mutex;

use super::bases;
use super::copier::Plan;
use super::rewrite::{OnDamage, rewrite};
use crate::block::key_of;
use crate::index::IndexChanges;
use crate::pack::{self, Contents, locations};
use crate::{Block, Cid, Collected, Error, IoContext, Result, Store};

/// A pack whose bytes are not those that were written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct PackDamage {
    /// The pack's file name.
    pub pack: String,
    /// The offsets of the frames that have lost blocks.
    pub frames: Vec<u32>,
    /// How many blocks fail their hash. None do if only framing or the table of contents is hit.
    pub lost_blocks: u64,
    /// The size of those frames in the pack.
    pub frame_bytes: u64,
}

/// What reading all packs found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PackScan {
    /// Packs read.
    pub packs: u64,
    /// Blocks that match their hashes.
    pub blocks: u64,
    /// Bytes read.
    pub bytes: u64,
    /// The damaged packs, by name.
    pub damage: Vec<PackDamage>,
    /// Why the block index is wrong, if it is.
    pub index_fault: Option<String>,
    suspect_keys: HashSet<u64>,
}

impl PackScan {
    /// Whether `store` has an intact copy of the block. Only doubtful blocks are read again.
    pub fn is_intact(&self, store: &Store, cid: &Cid) -> Result<bool> {
        if !self.suspect_keys.contains(&key_of(cid)) && store.has(cid)? {
            return Ok(true);
        }
        match store.get(cid) {
            Err(error) if error.is_unavailable() => Ok(false),
            read => read.map(|_: Block| true),
        }
    }
}

/// Rehashes every pack and every block on all cores, and checks the index against them.
/// `progress` gets the bytes read and the total.
pub fn scan(store: &Store, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<PackScan> {
    store.clear_cache();
    store.index().refresh();
    let packs = store.pack_sizes()?;
    let total = packs.iter().map(|pack| pack.bytes).sum();
    let scan = Mutex::new(PackScan { index_fault: store.index().find_fault()?, ..PackScan::default() });
    for pack in packs {
        store.with_pack(&pack.name, |path| scan_pack(store, path, &pack.name, pack.number, &scan))?;
        progress(scan.lock().bytes, total);
    }
    let mut scan = scan.into_inner();
    scan.damage.sort();
    Ok(scan)
}

/// As [`scan`], for one pack. One that is gone gives an empty result.
pub fn scan_one(store: &Store, name: &str) -> Result<PackScan> {
    let scan = Mutex::new(PackScan::default());
    if let Some(number) = locations::packs(store.index())?.get(name) {
        store.with_pack(name, |path| scan_pack(store, path, name, *number, &scan))?;
    }
    Ok(scan.into_inner())
}

/// The packs in which reads have met damage since the last call.
pub fn take_damaged_packs(store: &Store) -> Result<Vec<String>> {
    let damaged_packs = std::mem::take(&mut *store.damaged_packs().lock());
    damaged_packs
        .into_iter()
        .filter_map(|pack| locations::pack_name(store.index(), pack).transpose())
        .collect()
}

/// Takes the packs whose files are gone out of the index, and names them.
pub fn forget_vanished_packs(store: &Store) -> Result<Vec<String>> {
    // No sweep may remove a pack meanwhile, and a new one is on disk before it is listed.
    let Some(_sweep) = store.leases().try_sweep() else { return Ok(Vec::new()) };
    let (mut vanished, mut changes) = (locations::packs(store.index())?, IndexChanges::default());
    pack::names_in(&store.packs_folder())?.iter().for_each(|name| _ = vanished.remove(name));
    vanished.values().for_each(|pack| locations::remove(&mut changes, *pack, &Contents::default()));
    if !vanished.is_empty() {
        locations::note_loss(&mut changes);
        store.index().apply(changes)?;
        store.clear_cache();
    }
    Ok(vanished.into_keys().collect())
}

fn scan_pack(store: &Store, path: &Path, name: &str, number: u32, scan: &Mutex<PackScan>) -> Result<()> {
    let mut hasher = blake3::Hasher::new();
    fs::File::open(path).and_then(|file| hasher.update_reader(file).map(drop)).context("read", path)?;
    let contents = Contents::read(path)?;
    let damage =
        Mutex::new(PackDamage { pack: name.to_owned(), frames: Vec::new(), lost_blocks: 0, frame_bytes: 0 });
    let unread = Mutex::new(contents.frames.iter());
    let next_frame = || unread.lock().next();
    let scan_frames = || -> Result<()> {
        while let Some(entry) = next_frame() {
            let frame = store.reader().pack_reader(path, number).frame(entry.offset, entry.length)?.frame;
            let (mut intact, mut without_base) = (HashSet::new(), HashSet::new());
            for section in frame.sections() {
                match store.reader().resolve(&section) {
                    Ok(block) => intact.extend(block.map(|_| section.key())),
                    Err(error) if !error.is_unavailable() => return Err(error),
                    // The damage is in the base's pack, if that is still there.
                    Err(_) => without_base.extend(frame.has_valid_checksum.then(|| section.key())),
                }
            }
            let is_lost = |key: &u64| !intact.contains(key) && !without_base.contains(key);
            let lost: Vec<u64> = entry.keys.iter().copied().filter(is_lost).collect();
            if !lost.is_empty() {
                let mut damage = damage.lock();
                damage.frames.push(entry.offset);
                damage.frame_bytes += u64::from(entry.length);
                damage.lost_blocks += lost.len() as u64;
            }
            let mut scan = scan.lock();
            scan.blocks += entry.keys.len().saturating_sub(lost.len() + without_base.len()) as u64;
            scan.suspect_keys.extend(lost.into_iter().chain(without_base));
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(contents.frames.len());
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(scan_frames)).collect();
        scan_frames()?;
        others
            .into_iter()
            .try_for_each(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;

    let (mut damage, mut scan) = (damage.into_inner(), scan.lock());
    scan.packs += 1;
    scan.bytes += hasher.count();
    if damage.lost_blocks > 0 || pack::name_of(hasher.finalize()) != name {
        damage.frames.sort_unstable();
        scan.damage.push(damage);
        // The index may list blocks that a damaged table of contents no longer does.
        scan.suspect_keys.extend(store.index().keys_of(locations::BLOCKS, number)?);
    } else if scan.index_fault.is_none() {
        scan.index_fault = match find_index_fault(store, number, &contents) {
            Err(fault @ Error::Index { .. }) => Some(fault.to_string()),
            found => found.map(|()| None)?,
        };
    }
    Ok(())
}

fn find_index_fault(store: &Store, number: u32, contents: &Contents) -> Result<()> {
    let mut expected: Vec<_> = locations::postings(number, contents).collect();
    expected.sort_unstable();
    for (table, posting) in expected {
        let listed = store.index().postings(table, posting.key)?.collect::<Result<Vec<_>>>()?;
        if !listed.contains(&posting) && locations::pack_name(store.index(), number)?.is_some() {
            let path = Store::index_path(store.folder());
            return Err(Error::Index { path, cause: "it lacks a block".into() });
        }
    }
    Ok(())
}

/// Copies what is intact out of the damaged packs, and moves those packs to `quarantine/`. Restores the
/// lost bases that other packs have as deltas.
pub fn quarantine(store: &Store, damage: &[PackDamage]) -> Result<Collected> {
    let sweep = store.leases().sweep();
    let mut old_packs = store.pack_sizes()?;
    old_packs.retain(|pack| damage.iter().any(|damaged| damaged.pack == pack.name));
    let collected = rewrite(store, &sweep, old_packs, &Plan::new(store, &|_| true), OnDamage::Quarantine);
    store.clear_cache();
    collected.and_then(|collected| bases::restore(store).map(|()| collected))
}
