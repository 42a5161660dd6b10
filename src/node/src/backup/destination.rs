//! Making sure that a backup overwrites nothing but an earlier backup of the same repository.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warchain_common::state_file::kinds::BACKUP_MARKER;
use warchain_common::{Digest, Error, Result, state_file, text};
use warchain_formats::keys::KeyFile;
use warchain_store::{Cid, Inventory, IoContext, Lock, durable};

use super::other_files::Stamps;
use super::{Files, finish_update};
use crate::Node;
use crate::identity::KEY_FILE;
use crate::layout::has_layout;
use crate::repository::{PENDING, PINS, Repository, WANTED};

/// Opening a backup can move a name from one of these to another, but adds none.
const KEPT: [&str; 3] = [PINS, PENDING, WANTED];

/// Says that a folder is a backup, and how the last run left it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Marker {
    /// A hash of what it kept, which tells whether the copy has taken data of its own.
    kept: Option<Digest>,
    #[serde(with = "text::optional")]
    chain: Option<Cid>,
    /// The backup has at least this much of the chain.
    height: u64,
    pub others: Stamps,
}

impl Marker {
    /// For a backup of `repository` that starts now.
    pub fn of(repository: &Repository) -> Result<Self> {
        let chain = repository.home_chain()?;
        let last = chain.map(|chain| repository.last_block(&chain)).transpose()?.flatten();
        Ok(Self { chain, height: last.map_or(0, |block| block.header.height), ..Self::default() })
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        match state_file::read(&folder.join(BACKUP_MARKER)) {
            // A damaged one vouches for nothing, which leaves the stricter tests.
            Err(Error::Refused(_)) => Ok(Some(Self::default())),
            marker => marker,
        }
    }

    /// Adds itself to the small files of a backup.
    pub fn add_to(self, files: &mut Files) -> Result<()> {
        let roots = files.keys().filter_map(|name| name.strip_prefix("roots/")?.split_once('/'));
        let kept = roots.filter(|(kind, _)| KEPT.contains(kind)).map(|(_, name)| name.to_owned()).collect();
        let marker = Self { kept: Some(digest_of(&kept)), ..self };
        files.insert(BACKUP_MARKER.to_owned(), state_file::encode(Path::new(BACKUP_MARKER), &marker)?);
        Ok(())
    }
}

fn digest_of(kept: &BTreeSet<String>) -> Digest {
    Digest::of(Vec::from_iter(kept.iter().map(String::as_str)).join("\n").as_bytes())
}

fn kept_in(folder: &Path) -> Result<BTreeSet<String>> {
    let names = KEPT.iter().map(|kind| Inventory::new(folder).roots().names(kind));
    Ok(names.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// `path` without links or dots, as far as it exists.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).context("find", path)?;
    let real =
        path.ancestors().find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    Ok(real.unwrap_or(path))
}

impl Node {
    /// Locks the folder of a backup, making it if need be, and gives its marker. `own` is the repository's.
    pub(super) fn claim_backup_folder(&self, folder: &Path, own: &Marker) -> Result<(Lock, Marker)> {
        let refuse = |why: &str| Error::Refused(format!("{} {why}", folder.display()));
        let (source, target) = (resolved(&self.folder)?, resolved(folder)?);
        if source.starts_with(&target) || target.starts_with(&source) {
            return Err(refuse("overlaps the repository; name a folder elsewhere"));
        }
        if folder.exists() && !folder.is_dir() {
            return Err(refuse("is a file; name a folder"));
        }
        let is_nothing =
            |name: &String| ["lost+found", "lock"].contains(&name.as_str()) || name.starts_with(".draft-");
        let is_new = durable::names_in(folder)?.iter().all(is_nothing);
        if !is_new && Marker::read(folder)?.is_none() && !has_layout(folder)? {
            return Err(refuse("holds other files; name a new or empty folder, or an earlier backup"));
        }
        let lock = Lock::try_acquire(folder)?.ok_or_else(|| refuse("is in use by another command"))?;
        finish_update(folder)?;
        let earlier = Marker::read(folder)?;
        if let Some(why) = self.fault_of_backup(folder, earlier.as_ref(), own)? {
            return Err(refuse(&format!("{why}; name another folder")));
        }
        // Every file is private too, so a disk that has no owners, or another's mount point, is no obstacle.
        _ = fs::set_permissions(folder, PermissionsExt::from_mode(0o700));
        durable::remove_drafts(folder)?;
        if earlier.is_none() {
            let path = folder.join(BACKUP_MARKER);
            durable::replace_secret(&path, &state_file::encode(&path, &Marker::default())?)?;
        }
        Ok((lock, earlier.unwrap_or_default()))
    }

    /// Why what is in `folder` must not be overwritten.
    fn fault_of_backup(&self, folder: &Path, marker: Option<&Marker>, own: &Marker) -> Result<Option<&str>> {
        let (kept, own_kept) = (kept_in(folder)?, kept_in(&self.folder)?);
        let key = match KeyFile::read(&folder.join(KEY_FILE)) {
            Err(error) if error.is_io_failure() => return Err(error),
            file => file.ok().flatten().map(|file| file.public()),
        };
        let is_same_repository = match key {
            Some(key) => self.own_keys()?.contains(&key),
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
}

/// Fails for a first backup that was cut short, which has packs and nothing that says what they are.
pub(crate) fn refuse_unfinished(folder: &Path) -> Result<()> {
    match Marker::read(folder)? {
        Some(Marker { kept: None, .. }) => Err(Error::Refused(format!(
            "{} is a first backup that was cut short; run `warchain backup` again to finish it",
            folder.display()
        ))),
        _ => Ok(()),
    }
}
