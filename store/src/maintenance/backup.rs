//! The store of a backup: copying packs into it, and removing the outdated ones.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{check, gc, purge};
use crate::durable::{self, PendingFile};
use crate::pack::{self, Contents};
use crate::{Error, IoContext, Lock, Result, Store};

const BUFFER_BYTES: usize = 1 << 20;

/// A pack that stays readable even if its store removes it.
pub struct PackFile {
    name: String,
    path: PathBuf,
    file: File,
}

/// The packs of a backup. Its lock allows one writer at a time.
pub struct BackupStore {
    lock: Lock,
    packs: PathBuf,
}

/// What became of the packs that the source no longer has.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many were removed.
    pub removed: u64,
    /// Those that hold the only copy of a block that a root needs.
    pub kept: Vec<String>,
}

impl PackFile {
    /// The sorted names of the packs of the store in `folder`.
    pub fn names_in(folder: &Path) -> Result<Vec<String>> {
        pack::names_in(&folder.join("packs"))
    }

    /// `None` if the pack is gone.
    pub fn open(folder: &Path, name: &str) -> Result<Option<Self>> {
        let path = folder.join("packs").join(name);
        let file = durable::if_found(File::open(&path)).context("read", &path)?;
        Ok(file.map(|file| Self { name: name.to_owned(), file, path }))
    }
}

impl BackupStore {
    /// Clears away what an interrupted copy left.
    pub fn open(lock: Lock) -> Result<Self> {
        let packs = lock.folder().join("packs");
        durable::sync_ancestors(lock.folder())?;
        durable::create_dir(&lock.folder().join("roots"))?;
        durable::create_dir(&packs)?;
        durable::remove_pending_files(&packs)?;
        durable::sync_dir(&packs)?;
        Ok(Self { lock, packs })
    }

    /// Whether the backup has this pack of the store in `source`, at its full length.
    pub fn has(&self, source: &Path, name: &str) -> bool {
        let length = |packs: &Path| packs.join(name).metadata().map(|it| it.len()).ok();
        length(&self.packs).is_some_and(|own| length(&source.join("packs")).is_none_or(|other| other == own))
    }

    /// Whether the backup has this pack, and its bytes do not match the hash in its name.
    pub fn has_damaged(&self, name: &str) -> Result<bool> {
        let Some(pack) = PackFile::open(self.lock.folder(), name)? else { return Ok(false) };
        let mut hasher = blake3::Hasher::new();
        // A sector that cannot be read is damage too, which a new copy repairs.
        Ok(hasher.update_reader(pack.file).is_err() || pack::name_of(hasher.finalize()) != name)
    }

    /// Copies a pack, checking it against its name, and returns its size.
    pub fn copy(&self, mut pack: PackFile) -> Result<u64> {
        let (pending, mut hasher) = (PendingFile::secret_in(&self.packs)?, blake3::Hasher::new());
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let length = pack.file.read(&mut buffer).context("read", &pack.path)?;
            if length == 0 {
                break;
            }
            hasher.update(&buffer[..length]);
            pending.write(&buffer[..length])?;
        }
        if pack::name_of(hasher.finalize()) != pack.name {
            let name = pack.name;
            return Err(Error::Invalid(format!(
                "pack {name} is damaged; run `warchain check --repair` first"
            )));
        }
        pending.publish(&self.packs.join(&pack.name)).map(|()| hasher.count())
    }

    /// Copies any other file of the store in `source`, unless it is gone, and returns its size.
    pub fn copy_file(&self, source: &Path, name: &str) -> Result<Option<u64>> {
        let (from, to) = (source.join(name), self.lock.folder().join(name));
        let Some(mut file) = durable::if_found(File::open(&from)).context("read", &from)? else {
            return Ok(None);
        };
        durable::create_dir(durable::parent(&to))?;
        let pending = PendingFile::secret_in(self.lock.folder())?;
        let bytes = io::copy(&mut file, &mut pending.file()).context("copy", &from)?;
        pending.publish(&to).map(|()| Some(bytes))
    }

    /// Removes the packs that are not among the sorted `current`. One that holds the last copy of a block
    /// that a root needs stays, since the source has then lost that block. `needs` bans the erased blocks,
    /// and gives the kinds of root that must be whole.
    pub fn prune<E: From<Error>>(
        &self,
        current: &[String],
        needs: impl FnOnce(&Store) -> Result<Vec<String>, E>,
    ) -> Result<Pruned, E> {
        let mut old = pack::names_in(&self.packs)?;
        old.retain(|name| current.binary_search(name).is_err());
        let mut orphans = self.blocks_only_in(&old, current)?;
        let mut needed = self.bases_only_in(&old, current, &HashMap::new())?;
        // A merge drops no block, and so needs no walk.
        let store = (!orphans.is_empty() || !needed.is_empty())
            .then(|| Store::open_for_writing(self.lock.clone()))
            .transpose()?;
        if let Some(store) = &store {
            let live = gc::keys_under(store, &needs(store)?)?;
            orphans.retain(|key, _| live.contains(key));
        }
        if !orphans.is_empty() {
            needed = self.bases_only_in(&old, current, &orphans)?;
            needed.extend(orphans.into_values());
        }
        let mut pruned = Pruned::default();
        for (number, name) in old.into_iter().enumerate() {
            if needed.contains(&number) {
                pruned.kept.push(name);
            } else {
                durable::remove(&self.packs.join(name))?;
                pruned.removed += 1;
            }
        }
        if let Some(store) = store.filter(|_| !pruned.kept.is_empty()) {
            check::forget_vanished_packs(&store)?;
            purge::purge(&store)?;
        }
        Ok(pruned)
    }

    /// The places in `old` of the packs with the last whole copy of a block that is the base of a current
    /// delta, or of one of the `orphans`.
    fn bases_only_in(
        &self,
        old: &[String],
        current: &[String],
        orphans: &HashMap<u64, usize>,
    ) -> Result<HashSet<usize>> {
        let read = |name: &String| Contents::read(&self.packs.join(name));
        let whole = |contents: &Contents| {
            Vec::from_iter(contents.blocks().filter(|it| it.1.is_none()).map(|it| it.0))
        };
        let (mut holders, mut bases) = (HashMap::new(), HashSet::new());
        for (number, name) in old.iter().enumerate() {
            let contents = read(name)?;
            holders.extend(whole(&contents).into_iter().map(|key| (key, number)));
            bases
                .extend(contents.blocks().filter(|(key, _)| orphans.contains_key(key)).filter_map(|it| it.1));
        }
        for name in current {
            if holders.is_empty() {
                break;
            }
            let contents = read(name)?;
            whole(&contents).iter().for_each(|key| _ = holders.remove(key));
            bases.extend(contents.bases().filter(|key| holders.contains_key(key)));
        }
        Ok(bases.iter().filter_map(|key| holders.get(key).copied()).collect())
    }

    /// The short key of each block that only `old` packs hold, with the place of one of those in `old`.
    fn blocks_only_in(&self, old: &[String], current: &[String]) -> Result<HashMap<u64, usize>> {
        let mut orphans = HashMap::new();
        for (number, name) in old.iter().enumerate() {
            orphans.extend(Contents::read(&self.packs.join(name))?.keys().map(|key| (key, number)));
        }
        for name in current {
            if orphans.is_empty() {
                break;
            }
            Contents::read(&self.packs.join(name))?.keys().for_each(|key| _ = orphans.remove(&key));
        }
        Ok(orphans)
    }
}
