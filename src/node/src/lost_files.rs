//! Naming, restoring and giving up the small files of a repository that are lost.

use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use warchain_common::state_file::kinds::{BACKUP_MARKER, CONFIG, Care, SWARM_KEY, TOKEN};
use warchain_common::state_file::{cuts, revisions};
use warchain_common::text::counted;
use warchain_common::{Digest, Error, Result};
use warchain_formats::keys::KeyFile;
use warchain_ledger::chain::{Sealed, VoteKind, vote_bytes};
use warchain_network::Config;
use warchain_store::{self, Fault, Inventory, Loss, Store, durable};

use crate::backup::has_unfinished_update;
use crate::identity::KEY_FILE;
use crate::lost_inventory::{self, INVENTORY};
use crate::repository::{HOME, Repository};
use crate::rotation::{NEXT_KEY_FILE, RETIRED};
use crate::{Node, earlier_losses, layout};

const ROOTS: &str = "roots";

/// How many files a server last found lost, and until when that answer stands.
#[derive(Default)]
pub(crate) struct LossCount(Mutex<Option<(u64, Instant)>>);

/// Deleting the token is the way to get a new one, so that is a note and not damage.
fn is_harmless(loss: &Loss) -> bool {
    loss.name == TOKEN && loss.fault == Fault::Missing
}

fn recorded_places() -> Vec<&'static str> {
    Care::Recorded.names().chain([ROOTS]).collect()
}

/// Every file that is not as it was last written, by name.
fn all_losses(inventory: &Inventory) -> Result<Vec<Loss>> {
    let mut losses = revisions::losses(inventory)?;
    if !layout::has_inventory(inventory.store())? {
        let lost = earlier_losses::lost_restrictions(inventory)?;
        losses.extend(lost.iter().map(|name| Loss::without_copy(name, Fault::Missing)));
    }
    losses.extend(lost_inventory::is_lost(inventory)?.then(|| Loss::without_copy(INVENTORY, Fault::Missing)));
    losses.extend(inventory.audit()?.losses);
    losses.extend(cuts::losses(inventory.store()));
    losses.extend(inventory.unrecorded_damage(&recorded_places())?);
    let unreadable = unreadable_keys_and_settings(inventory.store())?;
    losses.extend(unreadable.iter().map(|(name, _)| Loss::without_copy(name, Fault::Damaged)));
    losses.sort_by(|one, other| one.name.cmp(&other.name));
    losses.dedup_by(|one, other| one.name == other.name);
    Ok(losses)
}

/// The inventory has no copy to compare these with, so they are parsed.
fn unreadable_keys_and_settings(folder: &Path) -> Result<Vec<(String, Error)>> {
    let keys = [KEY_FILE, NEXT_KEY_FILE].map(str::to_owned).into_iter();
    let keys = keys.chain(durable::files_under(folder, RETIRED)?);
    let outcomes = keys.map(|name| (KeyFile::read(&folder.join(&name)).map(drop), name)).chain([
        (Config::read(folder).map(drop), CONFIG.to_owned()),
        (Config::default().read_swarm_key(folder).map(drop), SWARM_KEY.to_owned()),
    ]);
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

impl Node {
    /// The files whose loss is damage.
    pub(crate) fn lost_files(&self) -> Result<Vec<Loss>> {
        let mut losses = all_losses(&Inventory::new(&self.folder))?;
        losses.retain(|loss| !is_harmless(loss));
        Ok(losses)
    }

    /// For [`Node::health`]. It names no path, since anyone may ask.
    pub(crate) fn losses_and_stuck_commits(&self) -> Vec<String> {
        let lost = match self.count_losses() {
            Ok(0) => None,
            Ok(files) => Some(format!("`warchain check` names {}", counted(files, "lost file"))),
            Err(_) => Some("the small files cannot be read; `warchain check` says why".to_owned()),
        };
        let is_stuck = matches!(self.inspecting().and_then(|it| it.has_stuck_commits()), Ok(true));
        let stuck = "commits stay pending; `warchain chain status` says why";
        lost.into_iter().chain(is_stuck.then(|| stuck.to_owned())).collect()
    }

    /// This reads every small file, so a server spends at most a fifth of its time on it.
    fn count_losses(&self) -> Result<u64> {
        let unshared = LossCount::default();
        let mut last = self.served.as_ref().map_or(&unshared, |served| &served.losses).0.lock();
        let start = Instant::now();
        if let Some((count, _)) = last.filter(|(_, until)| start < *until) {
            return Ok(count);
        }
        let count = (self.lost_files()?.len() + self.inspecting()?.vanished_roots()?.len()) as u64;
        *last = Some((count, start + 5 * start.elapsed()));
        Ok(count)
    }

    /// Tells of what [`Node::lost_files`] leaves out, and why a key or the settings cannot be read.
    pub(crate) fn mention_harmless_losses(&self) -> Result<()> {
        let inventory = Inventory::new(&self.folder);
        if !self.key_path().exists()
            && (inventory.has(KEY_FILE)? || !inventory.roots().names(HOME)?.is_empty())
        {
            self.observer.notice(&format!("{KEY_FILE} is missing, so nothing more can be committed"));
        }
        if inventory.loss_of(TOKEN)?.is_some_and(|loss| is_harmless(&loss)) {
            self.observer.notice(&format!("{TOKEN} is missing; `serve` makes a new one"));
        }
        for (_, cause) in unreadable_keys_and_settings(&self.folder)? {
            self.observer.notice(&cause.to_string());
        }
        Ok(())
    }

    /// Tells if the journal or the seat is gone that signing the last block left. No backup has either.
    pub(crate) fn mention_lost_signing_state(&self, repository: &Repository) -> Result<()> {
        let Some((chain, key)) = repository.home_chain()?.zip(repository.public_key()?) else {
            return Ok(());
        };
        let Some(Sealed { header, round, votes }) = repository.last_block(&chain)? else { return Ok(()) };
        let digest = Some(Digest::in_cid(&header.cid()?));
        let signed = vote_bytes(&chain, VoteKind::Precommit, header.height, round, digest);
        if self.folder.join(BACKUP_MARKER).exists()
            || !votes.iter().any(|vote| key.verifies(&signed, &vote.1))
        {
            return Ok(());
        }
        let seat = repository.is_only_member(&key)?.then(|| format!("seats/{chain}"));
        for name in seat.into_iter().chain([format!("signing/{chain}/journal")]) {
            if !self.folder.join(&name).metadata().is_ok_and(|file| file.len() > 0) {
                self.observer.notice(&format!("{name} is missing or empty, as after a restore"));
            }
        }
        Ok(())
    }

    /// Writes the records that are lost or damaged again. No file depends on its record, so a disk that
    /// is full or read-only is no obstacle to a check.
    pub(crate) fn renew_records(&self) -> Result<()> {
        let inventory = Inventory::new(&self.folder);
        // A mark that is written now would make a lost `roots/` again.
        if !layout::has_inventory(&self.folder)? || Store::require_roots(&self.folder).is_err() {
            return Ok(());
        }
        for name in inventory.audit()?.damaged_records {
            self.observer
                .notice(&format!("inventory/{name}.record is damaged, and is made anew from its file"));
            _ = inventory.forget(&name);
        }
        _ = inventory.adopt([ROOTS]);
        _ = layout::take_inventory(&inventory);
        Ok(())
    }

    /// For the holder of the lock. Writes each lost file again that the inventory has a copy of.
    pub(crate) fn restore_lost_files(&self) -> Result<Vec<String>> {
        layout::prepare(&self.folder)?;
        let (inventory, mut restored) = (Inventory::new(&self.folder), Vec::new());
        for loss in inventory.audit()?.losses {
            if inventory.restore(&loss.name)? {
                restored.push(format!("restored {}", loss.name));
            }
        }
        restored.extend(cuts::restore_all(&self.folder)?.iter().map(|name| format!("restored {name}")));
        Ok(restored)
    }

    /// Gives up the lost files at or under `paths`, and returns their names. A file that is older or was
    /// changed counts as it is now, and a damaged one is moved to `quarantine/`. Content that lost rules
    /// withheld is then open. [`Node::repair`] should follow, and restores the files that need not be given up.
    pub fn accept_losses(&self, paths: &[PathBuf]) -> Result<Vec<String>> {
        self.require_repository()?;
        if lost_inventory::has_vanished(&Inventory::new(&self.folder))?
            && !has_unfinished_update(&self.folder)
        {
            // A server may hold the lock. Only the inventory is written, which has a lock of its own.
            layout::prepare(&self.folder)?;
        } else if !layout::has_inventory(&self.folder)? {
            layout::prepare(self.wait_for_lock()?.folder())?;
        }
        let (inventory, mut accepted) = (Inventory::new(&self.folder), Vec::new());
        let mut losses = all_losses(&inventory)?;
        if Store::require_roots(&self.folder).is_err() {
            losses.push(Loss::without_copy(ROOTS, Fault::Missing));
        }
        let names = Vec::from_iter(paths.iter().map(|path| self.name_in_repository(path)));
        let covers = |name: &Path, loss: &Loss| name != "" && Path::new(&loss.name).starts_with(name);
        if let Some(name) = names.iter().find(|name| !losses.iter().any(|loss| covers(name, loss))) {
            return Err(Error::Refused(format!(
                "{name:?} names no lost file; `warchain check` lists them, by their paths in the repository"
            )));
        }
        losses.retain(|loss| names.iter().any(|name| covers(name, loss)));
        losses.retain(|loss| !loss.can_restore || loss.fault == Fault::Older);
        for Loss { name, fault, .. } in losses {
            if fault == Fault::Damaged {
                self.set_aside(&inventory, &name)?;
            }
            if name == ROOTS {
                durable::create_dir(&self.folder.join(ROOTS))?;
            }
            if name == INVENTORY {
                lost_inventory::accept(&inventory)?;
            }
            if let [ROOTS, kind, root] = name.split('/').collect::<Vec<_>>()[..]
                && !self.folder.join(&name).exists()
            {
                inventory.roots().mark_removed(kind, root)?;
            }
            inventory.forget(&name)?;
            revisions::forget(&inventory, &name)?;
            accepted.push(name);
        }
        Ok(accepted)
    }

    /// A damaged key or setting may still be mended by hand.
    fn set_aside(&self, inventory: &Inventory, name: &str) -> Result<()> {
        let content = durable::read(&self.folder.join(name))?.filter(|content| !content.is_empty());
        let path = self.folder.join("quarantine").join(name.replace('/', "-"));
        durable::replace_all(content.map(|content| (path, content)), true)?;
        Ok(inventory.remove(name)?)
    }

    /// Takes a path in the repository, or one that leads through it, as a shell completes it.
    fn name_in_repository(&self, path: &Path) -> PathBuf {
        let whole = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let inside = whole(path).strip_prefix(whole(&self.folder)).map(Path::to_owned);
        inside.unwrap_or_else(|_| path.strip_prefix(".").unwrap_or(path).to_owned())
    }
}
