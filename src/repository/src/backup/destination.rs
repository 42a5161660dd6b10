//! Making sure that a backup overwrites nothing but an earlier backup of the same repository.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use warchain_common::state_file::kinds::BACKUP_MARKER;
use warchain_common::{Code, Result, state_file};
use warchain_formats::keys::KeyFile;
use warchain_store::{Inventory, IoContext, Lock, durable};

use crate::handle::keys::{KEY_FILE, own_keys};
use crate::handle::{HasRoots, StateError, StateFiles};
use crate::integrity::backup_marker::{BackupMarker, KEPT, digest_of};
use crate::integrity::backup_update::finish_update;
use crate::integrity::layout::has_layout;

fn kept_in(folder: &Path) -> Result<BTreeSet<String>> {
    let names = KEPT.iter().map(|kind| Inventory::new(folder).typed_roots().names(*kind));
    Ok(names.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// `path` without links or dots, as far as it exists.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).context("find", path)?;
    let real =
        path.ancestors().find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    Ok(real.unwrap_or(path))
}

/// Locks the folder of a backup, making it if need be, and gives its marker. `own` is the repository's.
pub(crate) fn claim_backup_folder(
    state_files: &StateFiles,
    folder: &Path,
    own: &BackupMarker,
) -> Result<(Lock, BackupMarker)> {
    let refuse = |why: &str| StateError::BackupRefused.because(format!("{} {why}", folder.display()));
    let (source, target) = (resolved(state_files.folder)?, resolved(folder)?);
    if source.starts_with(&target) || target.starts_with(&source) {
        return Err(refuse("overlaps the repository; name a folder elsewhere"));
    }
    if folder.exists() && !folder.is_dir() {
        return Err(refuse("is a file; name a folder"));
    }
    let is_nothing =
        |name: &String| ["lost+found", "lock"].contains(&name.as_str()) || name.starts_with(".draft-");
    let is_new = durable::names_in(folder)?.iter().all(is_nothing);
    if !is_new && BackupMarker::read(folder)?.is_none() && !has_layout(folder)? {
        return Err(refuse("holds other files; name a new or empty folder, or an earlier backup"));
    }
    let lock = Lock::try_acquire(folder)?.ok_or_else(|| refuse("is in use by another command"))?;
    finish_update(folder)?;
    let earlier = BackupMarker::read(folder)?;
    if let Some(why) = reason_not_to_overwrite(state_files.folder, folder, earlier.as_ref(), own)? {
        return Err(refuse(&format!("{why}; name another folder")));
    }
    // Errors are ignored: every file is private too, and some disks have no permissions.
    _ = fs::set_permissions(folder, PermissionsExt::from_mode(0o700));
    durable::remove_pending_files(folder)?;
    if earlier.is_none() {
        let path = folder.join(BACKUP_MARKER);
        durable::replace_secret(&path, &state_file::encode(&path, &BackupMarker::default())?)?;
    }
    Ok((lock, earlier.unwrap_or_default()))
}

/// Why what is in `folder` must not be overwritten.
fn reason_not_to_overwrite(
    source: &Path,
    folder: &Path,
    marker: Option<&BackupMarker>,
    own: &BackupMarker,
) -> Result<Option<&'static str>> {
    let (kept, own_kept) = (kept_in(folder)?, kept_in(source)?);
    let key = match KeyFile::read(&folder.join(KEY_FILE)) {
        Err(error) if error.is_io_failure() => return Err(error),
        file => file.ok().flatten().map(|file| file.public()),
    };
    let is_same_repository = match key {
        Some(key) => own_keys(source)?.contains(&key),
        None => kept.is_empty() || !kept.is_disjoint(&own_kept),
    };
    let is_as_left = marker.is_some_and(|marker| marker.kept == Some(digest_of(&kept)));
    let has_signed = !durable::files_under(folder, "signing")?.is_empty();
    Ok(if !is_same_repository {
        Some("holds another repository, or a key that this one has lost")
    } else if has_signed || !(is_as_left || kept.is_subset(&own_kept)) {
        Some("has been used as a repository, and has data of its own that a backup would remove")
    } else if marker.is_some_and(|it| it.chain == own.chain && it.height > own.height) {
        Some("has later commits than this repository, which a backup would remove")
    } else {
        None
    })
}
