//! The block index: which frame of which pack may hold a block.

use std::collections::BTreeMap;
use std::path::Path;

use super::Contents;
use crate::Result;
use crate::index::{Index, IndexChanges, Posting, Postings, Records};

pub(crate) const VERSION: u32 = 1;
/// A block's short key, to the pack's number and the frame's offset and length. See [`IS_DELTA`].
pub(crate) const BLOCKS: Postings = Postings("blocks");
/// Added to the frame's offset, where the block is a delta.
const IS_DELTA: u32 = 1 << 31;
/// A block's short key, to the pack of each delta that has it as its base.
pub(crate) const BASES: Postings = Postings("bases");
/// A block's short key, to the packs whose dictionaries have text from it.
pub(crate) const SAMPLES: Postings = Postings("samples");
/// A pack's number, to its name. A posting whose pack is not here is stale, and ignored.
const PACKS: Records = Records("packs");
/// Numbers are never reused, since readers cache frames by them.
const COUNTERS: Records = Records("counters");
const NEXT_PACK: &[u8] = b"next-pack";
/// Set if a delta's base may be gone. Until then, a delta that is listed is taken to be readable.
const MAY_LACK_BASES: &[u8] = b"may-lack-bases";

fn number(bytes: &[u8]) -> u32 {
    bytes.try_into().map_or(0, u32::from_be_bytes)
}

/// The number of each indexed pack, by name.
pub(crate) fn packs(index: &Index) -> Result<BTreeMap<String, u32>> {
    let records = index.records(PACKS, &[])?;
    Ok(records.iter().map(|(key, name)| (String::from_utf8_lossy(name).into_owned(), number(key))).collect())
}

pub(crate) fn pack_name(index: &Index, pack: u32) -> Result<Option<String>> {
    let name = index.record(PACKS, &pack.to_be_bytes())?;
    Ok(name.map(|name| String::from_utf8_lossy(&name).into_owned()))
}

pub(crate) fn next_pack(index: &Index) -> Result<u32> {
    Ok(index.record(COUNTERS, NEXT_PACK)?.map_or(0, |next| number(&next)))
}

pub(crate) fn is_delta(place: &Posting) -> bool {
    place.position & IS_DELTA != 0
}

pub(crate) fn frame_offset(place: &Posting) -> u32 {
    place.position & !IS_DELTA
}

/// The postings of `key` whose packs are still indexed.
pub(crate) fn current(
    index: &Index,
    table: Postings,
    key: u64,
) -> Result<impl Iterator<Item = Result<Posting>>> {
    let if_current = |posting: Posting| Ok(pack_name(index, posting.owner)?.map(|_| posting));
    Ok(index.postings(table, key)?.filter_map(move |posting| posting.and_then(if_current).transpose()))
}

/// Whether a block with this short key is stored whole, as a base must be.
pub(crate) fn has_whole(index: &Index, key: u64) -> Result<bool> {
    Ok(current(index, BLOCKS, key)?.find(|place| !place.as_ref().is_ok_and(is_delta)).transpose()?.is_some())
}

/// Whether a stored delta is on a block with this short key.
pub(crate) fn is_base(index: &Index, key: u64) -> Result<bool> {
    Ok(current(index, BASES, key)?.next().transpose()?.is_some())
}

pub(crate) fn may_lack_bases(index: &Index) -> Result<bool> {
    Ok(index.record(COUNTERS, MAY_LACK_BASES)?.is_some())
}

/// For when blocks are lost, and not removed in order.
pub(crate) fn note_loss(changes: &mut IndexChanges) {
    changes.set(COUNTERS, MAY_LACK_BASES, []);
}

pub(crate) fn postings(pack: u32, contents: &Contents) -> impl Iterator<Item = (Postings, Posting)> {
    let blocks = contents.frames.iter().flat_map(move |frame| {
        frame.blocks().map(move |(key, base)| {
            let position = frame.offset | base.map_or(0, |_| IS_DELTA);
            (BLOCKS, Posting { key, owner: pack, position, value: frame.length })
        })
    });
    let uses = contents.bases().map(|key| (BASES, key)).chain(contents.samples().map(|key| (SAMPLES, key)));
    blocks.chain(
        (0..)
            .zip(uses)
            .map(move |(position, (table, key))| (table, Posting { key, owner: pack, position, value: 0 })),
    )
}

pub(crate) fn add(changes: &mut IndexChanges, pack: u32, name: &str, contents: &Contents) {
    postings(pack, contents).for_each(|(table, posting)| changes.add_posting(table, posting));
    changes.set(PACKS, pack.to_be_bytes(), name);
    changes.set(COUNTERS, NEXT_PACK, (pack + 1).to_be_bytes());
}

pub(crate) fn remove(changes: &mut IndexChanges, pack: u32, contents: &Contents) {
    postings(pack, contents).for_each(|(table, posting)| changes.remove_posting(table, posting));
    changes.unset(PACKS, pack.to_be_bytes());
}

/// Makes the index list exactly the packs in `folder`.
pub(crate) fn reconcile(index: &Index, folder: &Path) -> Result<()> {
    let mut indexed = packs(index)?;
    let mut next = next_pack(index)?;
    let (mut changes, mut with_deltas) = (IndexChanges::default(), Vec::new());
    for name in super::names_in(folder)? {
        if indexed.remove(&name).is_none() {
            let contents = Contents::read(&folder.join(&name))?;
            add(&mut changes, next, &name, &contents);
            with_deltas.extend(contents.bases().next().map(|_| folder.join(name)));
            next += 1;
        }
        if changes.is_full() {
            index.apply(std::mem::take(&mut changes))?;
        }
    }
    for vanished in indexed.into_values() {
        remove(&mut changes, vanished, &Contents::default());
        note_loss(&mut changes);
    }
    index.apply(std::mem::take(&mut changes))?;
    for path in with_deltas {
        for base in Contents::read(&path)?.bases() {
            if !has_whole(index, base)? {
                note_loss(&mut changes);
                return index.apply(changes);
            }
        }
    }
    Ok(())
}
