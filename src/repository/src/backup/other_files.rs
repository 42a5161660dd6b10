//! Copying the files that need not fit the roots: those that are safe to delete, and those of no known kind.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use warchain_common::Result;
use warchain_common::state_file::kinds::StateClass;
use warchain_store::{BackupStore, durable};

use super::report::BackedUp;
use crate::integrity::backup_marker::Stamps;
use crate::integrity::backup_update::is_inside;

fn stamps_in(folder: &Path) -> Result<Stamps> {
    let mut names = durable::names_in(folder)?;
    // A link to a folder may lead anywhere, even into the backup.
    let is_linked_folder = |name: &str| folder.join(name).is_symlink() && folder.join(name).is_dir();
    names.retain(|name| {
        !name.starts_with('.') && StateClass::of(name) == StateClass::Optional && !is_linked_folder(name)
    });
    let mut stamps = Stamps::new();
    for top in names {
        for name in durable::files_at(folder, &top)?
            .into_iter()
            .filter(|it| StateClass::of(it) == StateClass::Optional)
        {
            let file = folder.join(&name).metadata().ok().filter(|file| file.is_file());
            let stamp =
                file.map(|it| format!("{} {} {}.{:09}", it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
            stamps.extend(stamp.map(|stamp| (name, stamp)));
        }
    }
    Ok(stamps)
}

/// Removes only what an `earlier` backup copied, since the folder's owner may have added files.
pub(crate) fn mirror(
    source: &Path,
    mirror: &BackupStore,
    earlier: &Stamps,
    report: &mut BackedUp,
) -> Result<Stamps> {
    let (stamps, folder) = (stamps_in(source)?, report.folder.clone());
    let is_gone = |name: &&String| {
        !stamps.contains_key(*name) && is_inside(name) && StateClass::of(name) == StateClass::Optional
    };
    for name in earlier.keys().filter(is_gone) {
        durable::remove(&folder.join(name))?;
        report.removed_files += 1;
    }
    for (name, stamp) in &stamps {
        if (earlier.get(name) != Some(stamp) || !folder.join(name).exists())
            && let Some(bytes) = mirror.copy_file(source, name)?
        {
            report.copied_files += 1;
            report.copied_bytes += bytes;
        }
    }
    Ok(stamps)
}
