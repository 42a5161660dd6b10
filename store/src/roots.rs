//! Small named files that say what is kept. They cannot be derived from blocks, so they live
//! outside the index, one CID a file, in text that a person can mend.

use std::path::{Path, PathBuf};
use std::{fs, io};

use cid::Cid;

use crate::{Error, IoContext, Result, durable};

const TAG: &str = "warchain-root";
const VERSION: u64 = 1;
const MAX_NAME_BYTES: usize = 128;

/// The roots of a store, grouped by kind.
#[derive(Clone, Debug)]
pub struct Roots {
    folder: PathBuf,
    writable: bool,
}

impl Roots {
    pub(crate) fn new(store: &Path, writable: bool) -> Self {
        Self { folder: store.join("roots"), writable }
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
        let path = self.path(kind, name)?;
        let content = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            content => content.context("read", &path)?,
        };
        let damaged =
            || Error::Invalid(format!("the root {} is damaged; restore it from a backup", path.display()));
        let text = String::from_utf8_lossy(&content);
        let [TAG, version, cid] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(damaged());
        };
        match version.parse().map_err(|_| damaged())? {
            VERSION => cid.parse().map(Some).map_err(|_| damaged()),
            version => Err(Error::Version { what: path.display().to_string(), version }),
        }
    }

    /// Points a root at blocks that are already durable.
    pub fn set(&self, kind: &str, name: &str, cid: &Cid) -> Result<()> {
        let path = self.writable_path(kind, name)?;
        durable::create_dir(&self.folder.join(kind))?;
        durable::replace(&path, format!("{TAG} {VERSION} {cid}\n").as_bytes())
    }

    /// Removes a root, if it exists.
    pub fn remove(&self, kind: &str, name: &str) -> Result<()> {
        durable::remove(&self.writable_path(kind, name)?)
    }

    /// The sorted names of one kind.
    pub fn names(&self, kind: &str) -> Result<Vec<String>> {
        let mut names = durable::names_in(&self.folder.join(kind))?;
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

    /// Clears away a killed writer's drafts, and syncs what it renamed but had not yet synced.
    pub(crate) fn settle(&self) -> Result<()> {
        durable::create_dir(&self.folder)?;
        for kind in self.kinds()? {
            durable::remove_drafts(&self.folder.join(&kind))?;
            durable::sync_dir(&self.folder.join(&kind))?;
        }
        durable::sync_dir(&self.folder)
    }

    fn path(&self, kind: &str, name: &str) -> Result<PathBuf> {
        Self::check_name(kind)?;
        Self::check_name(name)?;
        Ok(self.folder.join(kind).join(name))
    }

    fn writable_path(&self, kind: &str, name: &str) -> Result<PathBuf> {
        if self.writable { self.path(kind, name) } else { Err(Error::ReadOnly) }
    }
}
