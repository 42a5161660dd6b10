//! Copying a repository as it was at one moment, while it goes on working.
//!
//! Packs never change, so they are copied first, while writers go on. Writers then pause while the small files are
//! read and the last packs are opened. The copy takes those files in one step, and loses its old packs last, so it
//! is a whole repository wherever the work is interrupted.

use std::path::Path;

use warchain_common::state_file::kinds::{BACKUP_MARKER, StateClass};
use warchain_common::state_file::truncation;
use warchain_common::text::counted;
use warchain_common::{Code, Error, Result};
use warchain_store::{BackupStore, Inventory, PackFile, durable};

use super::destination::claim_backup_folder;
use super::other_files;
use super::report::{BackedUp, Backup};
use super::soundness::{self, require_no_loss};
use crate::handle::{HasRoots, Repository, RootKind, StateError, StateFiles};
use crate::integrity::backup_marker::BackupMarker;
use crate::integrity::backup_update::{BackupUpdate, SmallFiles};
use crate::integrity::layout::read_rules;
use crate::integrity::lost_files::report_harmless_losses;

/// How many packs are held open, to be copied once writers go on. Any more are copied while they wait.
const MAX_OPEN_PACKS: usize = 128;

/// A repository at one moment.
struct BackupState {
    files: SmallFiles,
    /// The names of all packs, sorted.
    packs: Vec<String>,
    /// Those that the backup lacks.
    missing: Vec<PackFile>,
}

/// Makes or updates a backup. `open` opens the repository for reading, with no access filter.
pub fn copy_repository(
    state_files: &StateFiles,
    request: &Backup,
    open: &dyn Fn() -> Result<Repository>,
) -> Result<BackedUp> {
    // This finishes a killed writer's work, and starts the inventory of an older repository.
    let marker = BackupMarker::of(&open()?);
    require_no_loss(state_files, open)?;
    report_harmless_losses(state_files)?;
    truncation::remember_all(state_files.folder);
    let mut marker = marker?;
    let (folder, (lock, earlier)) =
        (&request.folder, claim_backup_folder(state_files, &request.folder, &marker)?);
    let mirror = BackupStore::open(lock)?;
    let mut report = BackedUp { folder: folder.clone(), ..BackedUp::default() };

    replace_damaged_packs(state_files, &mirror, &mut report)?;
    copy_new_packs(state_files, &mirror, &mut report)?;
    let BackupState { mut files, packs, missing } = capture_state(state_files.folder, &mirror, &mut report)?;
    missing.into_iter().try_for_each(|pack| report.copy(&mirror, pack))?;
    let mut present = small_files(folder)?;
    soundness::require_no_root_dropped(&present, &files)?;
    marker.others = other_files::mirror(state_files.folder, &mirror, &earlier.others, &mut report)?;
    marker.add_to(&mut files)?;

    present.extend(durable::read(&folder.join(BACKUP_MARKER))?.map(|it| (BACKUP_MARKER.to_owned(), it)));
    let update = BackupUpdate::between(&present, &files);
    update.commit(folder)?;
    let (written, removed) = update.counts();
    report.copied_files += written;
    report.removed_files += removed;
    report.copied_bytes += update.bytes();

    let pruned = mirror.prune(&packs, |store| {
        read_rules(folder)?.apply_to(store);
        Ok::<_, Error>(store.typed_roots().complete_kinds()?)
    })?;
    if !pruned.kept.is_empty() {
        report.warnings.push(format!(
            "the repository has lost blocks that the backup still has in {}; copy the backup's packs into the repository's packs/, and run `warchain check --repair`",
            counted(pruned.kept.len() as u64, "pack")
        ));
    }
    report.warnings.extend(soundness::missing_blocks(folder)?);
    Ok(BackedUp {
        packs: packs.len() as u64,
        removed_packs: pruned.removed,
        kept_packs: pruned.kept,
        ..report
    })
}

/// Reads the packs that the backup has already, since its disk can spoil them too.
fn replace_damaged_packs(
    state_files: &StateFiles,
    mirror: &BackupStore,
    report: &mut BackedUp,
) -> Result<()> {
    let names = PackFile::names_in(state_files.folder)?;
    for (done, name) in (0..).zip(&names) {
        state_files.observer.advance("checking the backup", done, names.len() as u64);
        state_files.observer.fail_if_abandoned()?;
        if mirror.has_damaged(name)?
            && let Some(pack) = PackFile::open(state_files.folder, name)?
        {
            report.copy(mirror, pack)?;
            state_files
                .observer
                .notice(&format!("the backup's pack {name} was damaged, and is copied again"));
        }
    }
    Ok(())
}

/// Copies packs while writers go on, until few are left or they come faster than they are copied.
fn copy_new_packs(state_files: &StateFiles, mirror: &BackupStore, report: &mut BackedUp) -> Result<()> {
    let mut before = None;
    loop {
        let mut names = PackFile::names_in(state_files.folder)?;
        names.retain(|name| !mirror.has(state_files.folder, name));
        if before.is_some_and(|before| names.len() <= MAX_OPEN_PACKS || names.len() >= before) {
            return Ok(());
        }
        before = Some(names.len());
        for (done, name) in (0..).zip(&names) {
            state_files.observer.advance("copying packs", done, names.len() as u64);
            state_files.observer.fail_if_abandoned()?;
            PackFile::open(state_files.folder, name)?.map(|pack| report.copy(mirror, pack)).transpose()?;
        }
    }
}

fn capture_state(folder: &Path, mirror: &BackupStore, report: &mut BackedUp) -> Result<BackupState> {
    let _paused = Inventory::new(folder).freeze()?;
    // A pack is there before any root that needs it, so the roots are read first.
    let (mut files, packs) = (small_files(folder)?, PackFile::names_in(folder)?);
    if !files.contains_key(&RootKind::Home.path("chain")) {
        // Whoever opened the backup would finish this first put, and so fork its chain.
        let pending = RootKind::Pending.path("");
        files.retain(|name, _| !name.contains(&pending));
    }
    let mut missing = Vec::new();
    for name in packs.iter().filter(|name| !mirror.has(folder, name)) {
        let gone =
            || StateError::BackupRefused.because(format!("pack {name} vanished; run the backup again"));
        let pack = PackFile::open(folder, name)?.ok_or_else(gone)?;
        if missing.len() < MAX_OPEN_PACKS {
            missing.push(pack);
        } else {
            report.copy(mirror, pack)?;
        }
    }
    Ok(BackupState { files, packs, missing })
}

/// The files beside the packs that must all be of one moment.
fn small_files(folder: &Path) -> Result<SmallFiles> {
    let kinds = [StateClass::Recorded, StateClass::Expected, StateClass::Stored]
        .into_iter()
        .flat_map(StateClass::names);
    let mut files = SmallFiles::new();
    for kind in kinds.filter(|kind| *kind != "packs") {
        for name in durable::files_at(folder, kind)? {
            files.extend(durable::read(&folder.join(&name))?.map(|content| (name, content)));
        }
    }
    Ok(files)
}
