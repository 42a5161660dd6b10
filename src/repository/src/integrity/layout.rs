//! What makes a folder a repository, and starting its inventory. `state_file::kinds` lists its files.

use std::path::Path;

use warchain_common::state_file::kinds::{FORMAT, StateClass};
use warchain_common::state_file::{restriction_marks, truncation};
use warchain_common::{Code, Error, Result};
use warchain_store::{Inventory, Loss, LossKind, PackFile, durable};

use super::backup_marker::refuse_unfinished;
use super::backup_update::{finish_update, has_unfinished_update};
use super::{earlier_losses, lost_inventory};
use crate::access::RuleSet;
use crate::handle::{RootKind, StateError};

const TAG: &str = "warchain-repository";
/// Format 2 only adds to what a pack may hold. So a repository of format 1 is read as it is, and its first writer
/// changes just the number, which keeps earlier releases away from packs that they cannot read.
const VERSION: u64 = 2;

/// Whether a repository was made in `folder`, whatever it has lost since.
pub fn is_repository(folder: &Path) -> Result<bool> {
    if has_layout(folder)? || has_unfinished_update(folder) {
        return Ok(true);
    }
    refuse_unfinished(folder)?;
    Ok(!PackFile::names_in(folder)?.is_empty()
        || !durable::names_in(&folder.join("roots").join(RootKind::Pins.name()))?.is_empty())
}

/// Whether the file `format`, or else its record, says that this is a repository.
pub(crate) fn has_layout(folder: &Path) -> Result<bool> {
    let path = folder.join(FORMAT);
    let text = durable::read(&path)?;
    match text.as_deref().and_then(version_in) {
        Some(1 | VERSION) => Ok(true),
        Some(version) => {
            Err(warchain_store::Error::Version { what: folder.display().to_string(), version }.into())
        }
        None if has_inventory(folder)? => Ok(true),
        None if text.is_none() || !PackFile::names_in(folder)?.is_empty() => Ok(false),
        None => Err(StateError::NotARepository.because(format!(
            "{} does not say \"{TAG} {VERSION}\", so it is damaged or this folder is no repository",
            path.display()
        ))),
    }
}

fn version_in(format_file: &[u8]) -> Option<u64> {
    String::from_utf8_lossy(format_file).trim().strip_prefix(TAG)?.trim().parse().ok()
}

pub fn has_inventory(folder: &Path) -> Result<bool> {
    Ok(Inventory::new(folder).has(FORMAT)?)
}

/// For the holder of the lock, before the store is opened. Makes the folder a repository if it is none.
pub fn prepare(folder: &Path) -> Result<()> {
    finish_update(folder)?;
    let (inventory, line) = (Inventory::new(folder), format!("{TAG} {VERSION}\n"));
    let is_older = durable::read(&folder.join(FORMAT))?.as_deref().and_then(version_in) == Some(1);
    if !is_repository(folder)? {
        return Ok(inventory.write(FORMAT, line.as_bytes())?);
    }
    let is_recorded = has_inventory(folder)?;
    if !is_recorded {
        lost_inventory::mark_if_vanished(&inventory)?;
        earlier_losses::record(&inventory)?;
    }
    if is_older && inventory.loss_of(FORMAT)?.is_none() {
        inventory.write(FORMAT, line.as_bytes())?;
    } else if !is_recorded {
        inventory.record_content(FORMAT, line.as_bytes())?;
    }
    Ok(())
}

/// Records the state files that have no record, in a repository of an earlier release or after a crash.
pub(crate) fn take_inventory(inventory: &Inventory) -> Result<()> {
    inventory.adopt(StateClass::Recorded.names())?;
    expect_keys_and_settings(inventory)?;
    restriction_marks::mark_all(inventory)
}

pub fn expect_keys_and_settings(inventory: &Inventory) -> Result<()> {
    for kind in StateClass::Expected.names() {
        durable::files_at(inventory.store(), kind)?
            .iter()
            .try_for_each(|name| inventory.record_existence(name))?;
    }
    truncation::remember_all(inventory.store());
    Ok(())
}

/// The rules and tombstones, unless any of them is lost for good.
pub(crate) fn read_rules(folder: &Path) -> Result<RuleSet> {
    let inventory = Inventory::new(folder);
    restriction_marks::require_latest(&inventory)?;
    // Where no inventory could be started, as on a read-only disk.
    if !has_inventory(folder)?
        && let Some(name) = earlier_losses::lost_restrictions(&inventory)?.first()
    {
        return Err(Error::Store(Loss::without_copy(name, LossKind::Missing).into()));
    }
    RuleSet::read(folder)
}
