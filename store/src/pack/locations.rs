//! The block index: which frame of which pack may hold a block.

use std::collections::BTreeMap;
use std::path::Path;

use super::Contents;
use crate::Result;
use crate::index::{Index, IndexChanges, Posting, Postings, Records};

pub(crate) const VERSION: u32 = 1;
/// A block's short key, to the pack's number and the frame's offset and length.
pub(crate) const BLOCKS: Postings = Postings("blocks");
/// A pack's number, to its name. A posting whose pack is not here is stale, and ignored.
const PACKS: Records = Records("packs");
/// Numbers are never reused, since readers cache frames by them.
const COUNTERS: Records = Records("counters");
const NEXT_PACK: &[u8] = b"next-pack";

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

pub(crate) fn postings(pack: u32, contents: &Contents) -> impl Iterator<Item = Posting> {
    contents.frames.iter().flat_map(move |frame| {
        (frame.keys.iter()).map(move |&key| Posting {
            key,
            owner: pack,
            position: frame.offset,
            value: frame.length,
        })
    })
}

pub(crate) fn add(changes: &mut IndexChanges, pack: u32, name: &str, contents: &Contents) {
    postings(pack, contents).for_each(|posting| changes.add_posting(BLOCKS, posting));
    changes.set(PACKS, pack.to_be_bytes(), name);
    changes.set(COUNTERS, NEXT_PACK, (pack + 1).to_be_bytes());
}

pub(crate) fn remove(changes: &mut IndexChanges, pack: u32, contents: &Contents) {
    postings(pack, contents).for_each(|posting| changes.remove_posting(BLOCKS, posting));
    changes.unset(PACKS, pack.to_be_bytes());
}

/// Makes the index list exactly the packs in `folder`.
pub(crate) fn reconcile(index: &Index, folder: &Path) -> Result<()> {
    let mut indexed = packs(index)?;
    let mut next = next_pack(index)?;
    let mut changes = IndexChanges::default();
    for name in super::names_in(folder)? {
        if indexed.remove(&name).is_none() {
            add(&mut changes, next, &name, &Contents::read(&folder.join(&name))?);
            next += 1;
        }
        if changes.is_full() {
            index.apply(std::mem::take(&mut changes))?;
        }
    }
    for vanished in indexed.into_values() {
        remove(&mut changes, vanished, &Contents::default());
    }
    index.apply(changes)
}
