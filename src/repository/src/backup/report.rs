//! What a backup is asked, and what it reports.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, text};
use warchain_store::{BackupStore, PackFile};

/// Where to keep a backup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    /// A folder that is new or empty, or holds an earlier backup of the same repository.
    pub folder: PathBuf,
}

impl Backup {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }
}

/// What a backup did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackedUp {
    /// Where it is.
    #[serde(with = "text::path")]
    pub folder: PathBuf,
    /// The packs that the repository has.
    pub packs: u64,
    /// Those that were new to the backup.
    pub copied_packs: u64,
    /// The other files that were new or had changed.
    pub copied_files: u64,
    /// The size of all that was copied.
    pub copied_bytes: u64,
    /// The packs that left the backup, since they were merged, collected or erased.
    pub removed_packs: u64,
    /// The other files that left it.
    pub removed_files: u64,
    /// Packs that stay in the backup because the repository has lost blocks that they hold.
    pub kept_packs: Vec<String>,
    /// What needs a person.
    pub warnings: Vec<String>,
}

impl BackedUp {
    pub fn copy(&mut self, mirror: &BackupStore, pack: PackFile) -> Result<()> {
        self.copied_bytes += mirror.copy(pack)?;
        self.copied_packs += 1;
        Ok(())
    }
}
