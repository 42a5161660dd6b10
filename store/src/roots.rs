//! Small named files that say what is kept. They cannot be derived from blocks, so they live
//! outside the index, one CID a file, in text that a person can read.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::root_file::{check_file_name, check_name, line, parse};
use crate::{Cid, Error, Inventory, Result, durable, parse_cid, sha256};

const FOLDER: &str = "roots";
/// The kinds whose removal leaves a mark, so that an index or a backup can tell it from a loss.
const MARKED_KINDS: [&str; 4] = ["pins", "collections", "names", "seals"];
const REMOVED: &str = "removed";
/// The identity CID of no bytes.
const NOTHING: &str = "bafkqaaa";
/// Past this, reading all roots again costs little more than reading the changed ones.
const MAX_NOTED_CHANGES: usize = 16_384;

/// The kinds and names of the roots that were written. `None` while nobody asks, and after too many.
pub(crate) type ChangedRoots = Arc<Mutex<Option<BTreeSet<(String, String)>>>>;

/// The roots of a store, grouped by kind.
#[derive(Clone, Debug)]
pub struct Roots {
    inventory: Inventory,
    writable: bool,
    changed: ChangedRoots,
}

impl Inventory {
    /// The store's roots, for a caller that may write to the store.
    pub fn roots(&self) -> Roots {
        Roots::new(self.store(), true)
    }
}

impl Roots {
    pub(crate) fn new(store: &Path, writable: bool) -> Self {
        Self { inventory: Inventory::new(store), writable, changed: ChangedRoots::default() }
    }

    pub(crate) fn noting_changes_in(self, changed: ChangedRoots) -> Self {
        Self { changed, ..self }
    }

    /// The kinds and names of the roots that were set or removed through this open store since the last call.
    /// `None` means that any may have been, as at the first call. Only one caller may follow the changes.
    pub fn take_changed(&self) -> Option<BTreeSet<(String, String)>> {
        self.changed.lock().replace(BTreeSet::new())
    }

    /// Called after a write, and after one that failed, which may have changed the file too.
    fn note_change(&self, kind: &str, name: &str) {
        let mut changed = self.changed.lock();
        changed.take_if(|roots| roots.len() >= MAX_NOTED_CHANGES);
        changed.iter_mut().for_each(|roots| _ = roots.insert((kind.to_owned(), name.to_owned())));
    }

    /// The CID that a root points at.
    pub fn get(&self, kind: &str, name: &str) -> Result<Option<Cid>> {
        let file = Self::file_name(kind, name)?;
        let path = self.inventory.store().join(&file);
        self.inventory.read(&file)?.map(|content| parse(&content, &path)).transpose()
    }

    /// Points a root at blocks that are already durable. One whose file is lost must be restored first.
    pub fn set(&self, kind: &str, name: &str, cid: &Cid) -> Result<()> {
        let written = self.inventory.write(&self.writable_name(kind, name)?, line(cid).as_bytes());
        self.note_change(kind, name);
        written?;
        Self::removal_mark(kind, name).map_or(Ok(()), |mark| self.inventory.remove(&mark))
    }

    /// Records where a root points whose file is lost already.
    pub fn record_lost(&self, kind: &str, name: &str, cid: &Cid) -> Result<()> {
        self.inventory.record_content(&self.writable_name(kind, name)?, line(cid).as_bytes())
    }

    /// Removes a root, if it exists.
    pub fn remove(&self, kind: &str, name: &str) -> Result<()> {
        let file = self.writable_name(kind, name)?;
        if self.is_present(&file)? {
            self.mark_removed(kind, name)?;
        }
        let removed = self.inventory.remove(&file);
        self.note_change(kind, name);
        removed
    }

    /// The file that says that a root was removed on purpose, if its kind has such marks.
    pub fn removal_mark(kind: &str, name: &str) -> Option<String> {
        (MARKED_KINDS.contains(&kind) && check_file_name(name).is_ok()).then(|| {
            format!("{FOLDER}/{REMOVED}/{}", hex::encode(sha256(format!("{kind}/{name}").as_bytes())))
        })
    }

    /// Says that a root goes on purpose, until it is set again.
    pub fn mark_removed(&self, kind: &str, name: &str) -> Result<()> {
        self.writable_name(kind, name)?;
        let content = line(&parse_cid(NOTHING)?);
        Self::removal_mark(kind, name).map_or(Ok(()), |mark| self.inventory.write(&mark, content.as_bytes()))
    }

    /// Whether a root has the mark of a removal.
    pub fn was_removed(&self, kind: &str, name: &str) -> Result<bool> {
        Self::removal_mark(kind, name).map_or(Ok(false), |mark| self.is_present(&mark))
    }

    fn is_present(&self, file: &str) -> Result<bool> {
        Ok(self.inventory.store().join(file).exists() || self.inventory.has(file)?)
    }

    /// Fails if the file of a root is lost.
    pub fn require_intact(&self, kind: &str, name: &str) -> Result<()> {
        self.inventory.require_intact(&Self::file_name(kind, name)?)
    }

    /// Writes the file of a root again, if it is lost and the inventory has its copy.
    pub fn restore(&self, kind: &str, name: &str) -> Result<()> {
        self.inventory.restore(&self.writable_name(kind, name)?).map(drop)
    }

    /// The sorted names of one kind, with those whose files are lost.
    pub fn names(&self, kind: &str) -> Result<Vec<String>> {
        let mut names = self.inventory.names_in(&format!("{FOLDER}/{kind}"))?;
        names.retain(|name| check_file_name(name).is_ok());
        Ok(names)
    }

    /// The roots of one kind, sorted by name.
    pub fn list(&self, kind: &str) -> Result<Vec<(String, Cid)>> {
        let mut roots = Vec::new();
        for name in self.names(kind)? {
            roots.extend(self.get(kind, &name)?.map(|cid| (name, cid)));
        }
        Ok(roots)
    }

    /// Every kind that has had a root.
    pub fn kinds(&self) -> Result<Vec<String>> {
        self.names("")
    }

    /// Clears away a killed writer's pending files, syncs what it renamed but had not yet synced, and records
    /// the roots that the inventory lacks.
    pub(crate) fn recover(&self) -> Result<()> {
        let folder = self.inventory.store().join(FOLDER);
        durable::create_dir(&folder)?;
        for kind in self.kinds()?.iter().map(|kind| folder.join(kind)).filter(|kind| kind.is_dir()) {
            durable::remove_pending_files(&kind)?;
            durable::sync_dir(&kind)?;
        }
        durable::sync_dir(&folder)?;
        self.inventory.adopt([FOLDER])
    }

    fn file_name(kind: &str, name: &str) -> Result<String> {
        check_name(kind)?;
        check_file_name(name)?;
        Ok(format!("{FOLDER}/{kind}/{name}"))
    }

    fn writable_name(&self, kind: &str, name: &str) -> Result<String> {
        if self.writable { Self::file_name(kind, name) } else { Err(Error::ReadOnly) }
    }
}
