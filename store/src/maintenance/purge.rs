//! Removing the bytes of erased blocks from the disk.

use std::collections::HashSet;

use super::rewrite::{OnDamage, rewrite};
use crate::pack::{self, Contents, locations};
use crate::{Collected, IoContext, Result, Store, durable, short_key};

/// Rewrites the packs without the banned blocks, and deletes each quarantined pack that may have one.
pub fn purge(store: &Store) -> Result<Collected> {
    let keys: HashSet<u64> = store.erased().banned.read().iter().map(|digest| short_key(digest)).collect();
    if keys.is_empty() {
        return Ok(Collected::default());
    }
    let (sweep, mut affected) = (store.leases().sweep(), HashSet::new());
    for key in &keys {
        for place in store.index().postings(locations::BLOCKS, *key)? {
            affected.insert(place?.owner);
        }
    }
    let mut old_packs = store.pack_sizes()?;
    old_packs.retain(|pack| affected.contains(&pack.number));
    let collected = rewrite(store, &sweep, old_packs, |_| true, OnDamage::Discard)?;
    if collected.packs_removed > 0 {
        store.clear_cache();
    }
    purge_quarantine(store, &keys).map(|()| collected)
}

fn purge_quarantine(store: &Store, keys: &HashSet<u64>) -> Result<()> {
    let folder = store.quarantine_folder();
    durable::remove_pending_files(&folder)?;
    for path in pack::names_in(&folder)?.iter().map(|name| folder.join(name)) {
        // Without its table, nothing says what a pack's damaged frames hold.
        let is_clean = Contents::is_stored_in(&path).context("read", &path)?
            && !Contents::read(&path)?.keys().any(|key| keys.contains(&key));
        if !is_clean {
            durable::remove(&path)?;
        }
    }
    Ok(())
}
