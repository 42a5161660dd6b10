//! Naming, restoring and giving up the small files of a repository that are lost.

use std::path::{Path, PathBuf};

use warchain_common::state_file::kinds::{BACKUP_MARKER, StateClass, TOKEN};
use warchain_common::state_file::{restriction_marks, truncation};
use warchain_common::{Code, Digest, Error, Result};
use warchain_formats::keys::KeyFile;
use warchain_ledger::chain::{SignedHeader, VoteKind, vote_bytes};
use warchain_store::{Inventory, Loss, LossKind, Store, durable};

use super::lost_inventory::{self, INVENTORY};
use super::{earlier_losses, layout};
use crate::chain::state::{home_chain, is_only_member, last_chain_block};
use crate::handle::keys::{KEY_FILE, NEXT_KEY_FILE, RETIRED_KEYS_FOLDER, own_public_key};
use crate::handle::{Extension, HasRoots, Repository, RootKind, StateError, StateFiles};

const ROOTS: &str = "roots";

/// Deleting the token is the way to get a new one, so that is a note and not damage.
fn is_harmless(loss: &Loss) -> bool {
    loss.name == TOKEN && loss.fault == LossKind::Missing
}

fn recorded_places() -> Vec<&'static str> {
    StateClass::Recorded.names().chain([ROOTS]).collect()
}

/// Every file that is not as it was last written, by name.
fn all_losses(inventory: &Inventory, extension: &dyn Extension) -> Result<Vec<Loss>> {
    let mut losses = restriction_marks::losses(inventory)?;
    if !layout::has_inventory(inventory.store())? {
        let lost = earlier_losses::lost_restrictions(inventory)?;
        losses.extend(lost.iter().map(|name| Loss::without_copy(name, LossKind::Missing)));
    }
    losses.extend(
        lost_inventory::is_lost(inventory)?.then(|| Loss::without_copy(INVENTORY, LossKind::Missing)),
    );
    losses.extend(inventory.audit()?.losses);
    losses.extend(truncation::losses(inventory.store()));
    losses.extend(inventory.unrecorded_damage(&recorded_places())?);
    let unreadable = unreadable_keys_and_settings(inventory.store(), extension)?;
    losses.extend(unreadable.iter().map(|(name, _)| Loss::without_copy(name, LossKind::Damaged)));
    losses.sort_by(|one, other| one.name.cmp(&other.name));
    losses.dedup_by(|one, other| one.name == other.name);
    Ok(losses)
}

/// The inventory has no copy to compare these with, so they are parsed.
fn unreadable_keys_and_settings(folder: &Path, extension: &dyn Extension) -> Result<Vec<(String, Error)>> {
    let keys = [KEY_FILE, NEXT_KEY_FILE].map(str::to_owned).into_iter();
    let keys = keys.chain(durable::files_under(folder, RETIRED_KEYS_FOLDER)?);
    let outcomes = keys
        .map(|name| (KeyFile::read(&folder.join(&name)).map(drop), name))
        .chain(extension.check_settings(folder));
    let mut unreadable = Vec::new();
    for (outcome, name) in outcomes {
        match outcome {
            Ok(()) | Err(Error::Store(warchain_store::Error::Lost(_))) => {}
            Err(error @ Error::Store(warchain_store::Error::Version { .. })) => return Err(error),
            Err(error) if error.is_io_failure() => return Err(error),
            Err(error) => unreadable.push((name, error)),
        }
    }
    Ok(unreadable)
}

/// The files whose loss is damage.
pub fn lost_files(state_files: &StateFiles) -> Result<Vec<Loss>> {
    let mut losses = all_losses(&Inventory::new(state_files.folder), state_files.extension)?;
    losses.retain(|loss| !is_harmless(loss));
    Ok(losses)
}

/// Tells of what `lost_files` leaves out, and why a key or the settings cannot be read.
pub(crate) fn report_harmless_losses(state_files: &StateFiles) -> Result<()> {
    let inventory = Inventory::new(state_files.folder);
    if !state_files.folder.join(KEY_FILE).exists()
        && (inventory.has(KEY_FILE)? || !inventory.typed_roots().names(RootKind::Home)?.is_empty())
    {
        state_files.observer.notice(&format!("{KEY_FILE} is missing, so nothing more can be committed"));
    }
    if inventory.loss_of(TOKEN)?.is_some_and(|loss| is_harmless(&loss)) {
        state_files.observer.notice(&format!("{TOKEN} is missing; `serve` makes a new one"));
    }
    for (_, cause) in unreadable_keys_and_settings(state_files.folder, state_files.extension)? {
        state_files.observer.notice(&cause.to_string());
    }
    Ok(())
}

/// Reports if the journal or the clone guard of the last signed block is gone. Backups have neither.
pub(crate) fn report_lost_signing_state(state_files: &StateFiles, repository: &Repository) -> Result<()> {
    let Some((chain, key)) = home_chain(repository)?.zip(own_public_key(repository)?) else {
        return Ok(());
    };
    let Some(SignedHeader { header, round, votes }) = last_chain_block(repository, &chain)? else {
        return Ok(());
    };
    let digest = Some(Digest::in_cid(&header.cid()?));
    let signed = vote_bytes(&chain, VoteKind::Precommit, header.height, round, digest);
    if state_files.folder.join(BACKUP_MARKER).exists()
        || !votes.iter().any(|vote| key.verifies(&signed, &vote.1))
    {
        return Ok(());
    }
    let clone_guard = is_only_member(repository, &key)?.then(|| format!("seats/{chain}"));
    for name in clone_guard.into_iter().chain([format!("signing/{chain}/journal")]) {
        if !state_files.folder.join(&name).metadata().is_ok_and(|file| file.len() > 0) {
            state_files.observer.notice(&format!("{name} is missing or empty, as after a restore"));
        }
    }
    Ok(())
}

/// Writes the records that are lost or damaged again. No file depends on its record, so a disk that
/// is full or read-only is no obstacle to a check.
pub(crate) fn renew_records(state_files: &StateFiles) -> Result<()> {
    let inventory = Inventory::new(state_files.folder);
    // A mark that is written now would make a lost `roots/` again.
    if !layout::has_inventory(state_files.folder)? || Store::require_roots(state_files.folder).is_err() {
        return Ok(());
    }
    for name in inventory.audit()?.damaged_records {
        state_files
            .observer
            .notice(&format!("inventory/{name}.record is damaged, and is made anew from its file"));
        _ = inventory.forget(&name);
    }
    _ = inventory.adopt([ROOTS]);
    _ = layout::take_inventory(&inventory);
    Ok(())
}

/// For the holder of the lock. Writes each lost file again that the inventory has a copy of.
pub fn restore_lost_files(folder: &Path) -> Result<Vec<String>> {
    layout::prepare(folder)?;
    let (inventory, mut restored) = (Inventory::new(folder), Vec::new());
    for loss in inventory.audit()?.losses {
        if inventory.restore(&loss.name)? {
            restored.push(format!("restored {}", loss.name));
        }
    }
    restored.extend(truncation::restore_all(folder)?.iter().map(|name| format!("restored {name}")));
    Ok(restored)
}

/// Forgets the lost files at or under `paths`, and returns their names. The inventory must exist.
pub fn give_up_lost_files(state_files: &StateFiles, paths: &[PathBuf]) -> Result<Vec<String>> {
    let (inventory, mut accepted) = (Inventory::new(state_files.folder), Vec::new());
    let mut losses = all_losses(&inventory, state_files.extension)?;
    if Store::require_roots(state_files.folder).is_err() {
        losses.push(Loss::without_copy(ROOTS, LossKind::Missing));
    }
    let names = Vec::from_iter(paths.iter().map(|path| name_in_repository(state_files.folder, path)));
    let covers = |name: &Path, loss: &Loss| name != "" && Path::new(&loss.name).starts_with(name);
    if let Some(name) = names.iter().find(|name| !losses.iter().any(|loss| covers(name, loss))) {
        return Err(StateError::InvalidName.because(format!(
            "{name:?} names no lost file; `warchain check` lists them, by their paths in the repository"
        )));
    }
    losses.retain(|loss| names.iter().any(|name| covers(name, loss)));
    losses.retain(|loss| !loss.can_restore || loss.fault == LossKind::Older);
    for Loss { name, fault, .. } in losses {
        if fault == LossKind::Damaged {
            quarantine_file(state_files.folder, &inventory, &name)?;
        }
        if name == ROOTS {
            durable::create_dir(&state_files.folder.join(ROOTS))?;
        }
        if name == INVENTORY {
            lost_inventory::accept(&inventory)?;
        }
        if let [ROOTS, kind, root] = name.split('/').collect::<Vec<_>>()[..]
            && !state_files.folder.join(&name).exists()
        {
            inventory.roots().mark_removed(kind, root)?;
        }
        inventory.forget(&name)?;
        restriction_marks::forget(&inventory, &name)?;
        accepted.push(name);
    }
    Ok(accepted)
}

/// A damaged key or setting may still be repaired by hand.
fn quarantine_file(folder: &Path, inventory: &Inventory, name: &str) -> Result<()> {
    let content = durable::read(&folder.join(name))?.filter(|content| !content.is_empty());
    let path = folder.join("quarantine").join(name.replace('/', "-"));
    durable::replace_all(content.map(|content| (path, content)), true)?;
    Ok(inventory.remove(name)?)
}

/// Takes a path in the repository, or one that leads through it, as a shell completes it.
fn name_in_repository(folder: &Path, path: &Path) -> PathBuf {
    let whole = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let inside = whole(path).strip_prefix(whole(folder)).map(Path::to_owned);
    inside.unwrap_or_else(|_| path.strip_prefix(".").unwrap_or(path).to_owned())
}
