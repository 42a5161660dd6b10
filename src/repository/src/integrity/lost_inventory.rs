//! Noticing that the whole inventory is gone, from a mark among the roots.
//!
//! A new inventory takes every file as it is, and so would hide what was lost with the old one. A second
//! mark therefore stays until the owner accepts the loss.

use warchain_common::Result;
use warchain_common::state_file::kinds::FORMAT;
use warchain_store::{Inventory, durable};

use super::earlier_losses;
use crate::handle::Repository;
use crate::handle::kept::NOTHING;

/// The inventory's folder, and the kind of root of its marks.
pub(crate) const INVENTORY: &str = "inventory";
const BEGUN: &str = "begun";
const LOST: &str = "lost";

fn has_mark(inventory: &Inventory, mark: &str) -> Result<bool> {
    let name = format!("roots/{INVENTORY}/{mark}");
    Ok(inventory.store().join(&name).exists() || inventory.has(&name)?)
}

fn set_mark(inventory: &Inventory, mark: &str) -> Result<()> {
    Ok(inventory.roots().set(INVENTORY, mark, &warchain_store::parse_cid(NOTHING)?)?)
}

/// Whether there was an inventory, and no other has been started. One lost record does not count.
pub fn has_vanished(inventory: &Inventory) -> Result<bool> {
    Ok(has_mark(inventory, BEGUN)?
        && !inventory.has(FORMAT)?
        && !inventory.has(&format!("roots/{INVENTORY}/{BEGUN}"))?)
}

pub(crate) fn is_lost(inventory: &Inventory) -> Result<bool> {
    Ok(has_mark(inventory, LOST)? || has_vanished(inventory)?)
}

/// Comes before a new inventory is started.
pub(crate) fn mark_if_vanished(inventory: &Inventory) -> Result<()> {
    if has_vanished(inventory)? { set_mark(inventory, LOST) } else { Ok(()) }
}

pub(crate) fn accept(inventory: &Inventory) -> Result<()> {
    Ok(inventory.roots().remove(INVENTORY, LOST)?)
}

/// For the holder of the lock. The first time, it also enters the roots that were lost before.
pub(crate) fn mark_inventory_begun(repository: &Repository) -> Result<()> {
    let inventory = repository.store.inventory();
    if has_mark(&inventory, BEGUN)? {
        return Ok(());
    }
    earlier_losses::record_roots(repository)?;
    // The mark must not outlive the record of `format` in a power cut.
    durable::sync_dir(&inventory.store().join(INVENTORY))?;
    set_mark(&inventory, BEGUN)
}
