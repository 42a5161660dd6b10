//! The file that marks a folder as a backup.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::state_file::kinds::BACKUP_MARKER;
use warchain_common::{Code, Digest, ErrorKind, Result, state_file, text};
use warchain_store::Cid;

use super::backup_update::SmallFiles;
use crate::chain::state::{home_chain, last_chain_block};
use crate::handle::{Repository, RootKind, StateError};

/// Opening a backup can move a name from one of these to another, but adds none.
pub(crate) const KEPT: [RootKind; 3] = [RootKind::Pins, RootKind::Pending, RootKind::Wanted];

/// Says that a folder is a backup, and how the last run left it.
#[derive(Default, Serialize, Deserialize)]
pub struct BackupMarker {
    /// A hash of what it kept, which tells whether the copy has taken data of its own.
    pub kept: Option<Digest>,
    #[serde(with = "text::optional")]
    pub chain: Option<Cid>,
    /// The backup has at least this much of the chain.
    pub height: u64,
    pub others: Stamps,
}

impl BackupMarker {
    /// For a backup of `repository` that starts now.
    pub fn of(repository: &Repository) -> Result<Self> {
        let chain = home_chain(repository)?;
        let last = chain.map(|chain| last_chain_block(repository, &chain)).transpose()?.flatten();
        Ok(Self { chain, height: last.map_or(0, |block| block.header.height), ..Self::default() })
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        match state_file::read(&folder.join(BACKUP_MARKER)) {
            // A damaged marker proves nothing, so the stricter checks apply.
            Err(error) if error.kind() == Some(ErrorKind::Refused) => Ok(Some(Self::default())),
            marker => marker,
        }
    }

    /// Adds itself to the small files of a backup.
    pub fn add_to(self, files: &mut SmallFiles) -> Result<()> {
        let roots = files.keys().filter_map(|name| name.strip_prefix("roots/")?.split_once('/'));
        let kept = roots
            .filter(|(kind, _)| KEPT.iter().any(|it| it.name() == *kind))
            .map(|(_, name)| name.to_owned())
            .collect();
        let marker = Self { kept: Some(digest_of(&kept)), ..self };
        files.insert(BACKUP_MARKER.to_owned(), state_file::encode(Path::new(BACKUP_MARKER), &marker)?);
        Ok(())
    }
}

pub(crate) fn digest_of(kept: &BTreeSet<String>) -> Digest {
    Digest::of(Vec::from_iter(kept.iter().map(String::as_str)).join("\n").as_bytes())
}

/// Fails for a first backup that was cut short, which has packs and nothing that says what they are.
pub(crate) fn refuse_unfinished(folder: &Path) -> Result<()> {
    match BackupMarker::read(folder)? {
        Some(BackupMarker { kept: None, .. }) => Err(StateError::BackupRefused.because(format!(
            "{} is a first backup that was cut short; run `warchain backup` again to finish it",
            folder.display()
        ))),
        _ => Ok(()),
    }
}

/// By each file's path, a text that changes when the file does.
pub type Stamps = BTreeMap<String, String>;
