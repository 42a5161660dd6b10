//! Removing the bytes of erased blocks from the disk.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use super::copier::Plan;
use super::rewrite::{OnDamage, rewrite};
use crate::pack::{self, Contents, locations};
use crate::{Collected, Result, Store, durable, short_key};

/// Rewrites the packs without the banned blocks, and without the deltas and dictionaries that use them. Deletes each
/// quarantined pack that may have such bytes.
pub fn purge(store: &Store) -> Result<Collected> {
    let keys: HashSet<u64> = store.erased().banned.read().iter().map(|digest| short_key(digest)).collect();
    if keys.is_empty() {
        return Ok(Collected::default());
    }
    drop(store.shared.publishing.write());
    let (sweep, plan, mut collected) =
        (store.leases().sweep(), Plan::new(store, &|_| true), Collected::default());
    loop {
        let (affected, mut old_packs) = (affected_packs(store, &keys)?, store.pack_sizes()?);
        old_packs.retain(|pack| affected.contains(&pack.number));
        collected += rewrite(store, &sweep, old_packs, &plan, OnDamage::Discard)?;
        // A pass leaves no delta on a banned block, so the next one can drop what this one had to keep.
        if !plan.has_kept_base.swap(false, Relaxed) {
            break;
        }
    }
    if collected.packs_removed > 0 {
        store.clear_cache();
    }
    purge_quarantine(store, &keys).map(|()| collected)
}

fn affected_packs(store: &Store, keys: &HashSet<u64>) -> Result<HashSet<u32>> {
    let mut affected = HashSet::new();
    for table in [locations::BLOCKS, locations::BASES, locations::SAMPLES] {
        for key in keys {
            for place in store.index().postings(table, *key)? {
                affected.insert(place?.owner);
            }
        }
    }
    Ok(affected)
}

fn purge_quarantine(store: &Store, keys: &HashSet<u64>) -> Result<()> {
    let folder = store.quarantine_folder();
    durable::remove_pending_files(&folder)?;
    for path in pack::names_in(&folder)?.iter().map(|name| folder.join(name)) {
        // Without its table, nothing says what a pack's damaged frames hold.
        let is_clean = |it: Contents| !it.keys().chain(it.samples()).any(|key| keys.contains(&key));
        if !Contents::read_stored(&path)?.is_some_and(is_clean) {
            durable::remove(&path)?;
        }
    }
    Ok(())
}
