//! Changing a backup's small files in one step. All changes are first written to one file, and whoever
//! next holds the backup's lock carries them out.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use warchain_common::state_file::kinds::BACKUP_UPDATE;
use warchain_common::{Code, Result, state_file};
use warchain_store::durable;
use warchain_store::index::Index;

use crate::handle::{Repository, StateError};

#[derive(Serialize, Deserialize)]
pub struct BackupUpdate {
    /// Contents in Base64, by path.
    write: BTreeMap<String, String>,
    remove: Vec<String>,
}

/// Whether a path cannot lead out of the folder that it starts in.
pub(crate) fn is_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

impl BackupUpdate {
    pub fn between(old: &SmallFiles, new: &SmallFiles) -> Self {
        let changed = new.iter().filter(|(name, content)| old.get(*name) != Some(content));
        Self {
            write: changed.map(|(name, content)| (name.clone(), BASE64.encode(content))).collect(),
            remove: old.keys().filter(|name| !new.contains_key(*name)).cloned().collect(),
        }
    }

    /// How many files are written, and how many removed.
    pub fn counts(&self) -> (u64, u64) {
        (self.write.len() as u64, self.remove.len() as u64)
    }

    pub fn bytes(&self) -> u64 {
        self.write.values().map(|content| content.trim_end_matches('=').len() as u64 * 3 / 4).sum()
    }

    pub fn commit(&self, folder: &Path) -> Result<()> {
        if self.counts() == (0, 0) {
            return Ok(());
        }
        let path = folder.join(BACKUP_UPDATE);
        durable::replace_secret(&path, &state_file::encode(&path, self)?)?;
        self.carry_out(folder)
    }

    fn carry_out(&self, folder: &Path) -> Result<()> {
        let path = folder.join(BACKUP_UPDATE);
        let damaged =
            || StateError::BackupRefused.because(format!("{} is damaged; make a new backup", path.display()));
        let place = |name: &str| is_inside(name).then(|| folder.join(name)).ok_or_else(damaged);
        let mut files = Vec::new();
        for (name, content) in &self.write {
            files.push((place(name)?, BASE64.decode(content.as_bytes()).map_err(|_| damaged())?));
        }
        // If the backup was ever opened, its catalog has what has since been unpinned or erased.
        Index::discard(&Repository::catalog_path(folder))?;
        // Even if its chain was resumed there, it is a copy again.
        durable::files_under(folder, "seats")?.iter().try_for_each(|it| durable::remove(&folder.join(it)))?;
        durable::replace_all(files, true)?;
        for name in &self.remove {
            durable::remove(&place(name)?)?;
        }
        Ok(durable::remove(&path)?)
    }
}

pub fn has_unfinished_update(folder: &Path) -> bool {
    folder.join(BACKUP_UPDATE).exists()
}

/// For the holder of the lock.
pub(crate) fn finish_update(folder: &Path) -> Result<()> {
    if !has_unfinished_update(folder) {
        return Ok(());
    }
    state_file::read::<BackupUpdate>(&folder.join(BACKUP_UPDATE))?
        .map_or(Ok(()), |update| update.carry_out(folder))
}

/// Small files, by their paths in a repository.
pub(crate) type SmallFiles = BTreeMap<String, Vec<u8>>;
