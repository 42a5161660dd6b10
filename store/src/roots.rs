//! Small named files that say what is kept. They cannot be derived from blocks, so they live
//! outside the index, one CID a file, in text that a person can read.

use std::path::Path;

use cid::Cid;

use crate::{Error, Inventory, Result, durable, parse_cid, sha256};

const FOLDER: &str = "roots";
const TAG: &str = "warchain-root";
const VERSION: u64 = 1;
const MAX_NAME_BYTES: usize = 128;
/// The kinds whose removal leaves a mark, so that an index or a backup can tell it from a loss.
const MARKED_KINDS: [&str; 4] = ["pins", "collections", "names", "seals"];
const REMOVED: &str = "removed";
/// The identity CID of no bytes.
const NOTHING: &str = "bafkqaaa";

/// The roots of a store, grouped by kind.
#[derive(Clone, Debug)]
pub struct Roots {
    inventory: Inventory,
    writable: bool,
}

fn line(cid: &Cid) -> String {
    format!("{TAG} {VERSION} {cid}\n")
}

impl Roots {
    pub(crate) fn new(store: &Path, writable: bool) -> Self {
        Self { inventory: Inventory::new(store), writable }
    }

    /// Refuses a name that could not be a plain file name on every system.
    pub fn check_name(name: &str) -> Result<()> {
        let plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if name.starts_with(char::is_alphanumeric) && name.len() <= MAX_NAME_BYTES && name.chars().all(plain)
        {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{name:?} cannot be a name: use up to {MAX_NAME_BYTES} bytes of letters, digits, '-', '_' and '.', starting with a letter or digit"
        )))
    }

    /// The CID that a root points at.
    pub fn get(&self, kind: &str, name: &str) -> Result<Option<Cid>> {
        let file = Self::file_name(kind, name)?;
        let path = self.inventory.store().join(&file);
        self.inventory.read(&file)?.map(|content| Self::parse(&content, &path)).transpose()
    }

    pub(crate) fn parse(content: &[u8], path: &Path) -> Result<Cid> {
        let damaged =
            || Error::Invalid(format!("the root {} is damaged; restore it from a backup", path.display()));
        let text = String::from_utf8_lossy(content);
        let [TAG, version, cid] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(damaged());
        };
        match version.parse().map_err(|_| damaged())? {
            VERSION => cid.parse().map_err(|_| damaged()),
            version => Err(Error::Version { what: path.display().to_string(), version }),
        }
    }

    /// Points a root at blocks that are already durable. One whose file is lost must be restored first.
    pub fn set(&self, kind: &str, name: &str, cid: &Cid) -> Result<()> {
        self.inventory.write(&self.writable_name(kind, name)?, line(cid).as_bytes())?;
        Self::removal_mark(kind, name).map_or(Ok(()), |mark| self.inventory.remove(&mark))
    }

    /// Records where a root points whose file is lost already.
    pub fn require(&self, kind: &str, name: &str, cid: &Cid) -> Result<()> {
        self.inventory.require(&self.writable_name(kind, name)?, line(cid).as_bytes())
    }

    /// Removes a root, if it exists.
    pub fn remove(&self, kind: &str, name: &str) -> Result<()> {
        let file = self.writable_name(kind, name)?;
        if self.is_present(&file)? {
            self.mark_removed(kind, name)?;
        }
        self.inventory.remove(&file)
    }

    /// The file that says that a root was removed on purpose, if its kind has such marks.
    pub fn removal_mark(kind: &str, name: &str) -> Option<String> {
        (MARKED_KINDS.contains(&kind) && Self::check_name(name).is_ok()).then(|| {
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
        names.retain(|name| Self::check_name(name).is_ok());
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

    /// Clears away a killed writer's drafts, syncs what it renamed but had not yet synced, and records
    /// the roots that the inventory lacks.
    pub(crate) fn settle(&self) -> Result<()> {
        let folder = self.inventory.store().join(FOLDER);
        durable::create_dir(&folder)?;
        for kind in self.kinds()?.iter().map(|kind| folder.join(kind)).filter(|kind| kind.is_dir()) {
            durable::remove_drafts(&kind)?;
            durable::sync_dir(&kind)?;
        }
        durable::sync_dir(&folder)?;
        self.inventory.adopt([FOLDER])
    }

    fn file_name(kind: &str, name: &str) -> Result<String> {
        Self::check_name(kind)?;
        Self::check_name(name)?;
        Ok(format!("{FOLDER}/{kind}/{name}"))
    }

    fn writable_name(&self, kind: &str, name: &str) -> Result<String> {
        if self.writable { Self::file_name(kind, name) } else { Err(Error::ReadOnly) }
    }
}
