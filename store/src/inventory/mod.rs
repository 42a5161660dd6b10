//! A record of each small file that must exist, so that the loss of one is noticed and can be repaired.
//!
//! A change removes the file's record, changes the file, and then writes the new record. So a record
//! never disagrees with its file because of a crash. A file without a record is taken as it is and
//! recorded by the next writer, which also covers stores that had no inventory.
//!
//! While a file is lost, readers get the copy in its record, and the file is not written.

mod adopt;
mod loss;
mod record;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use self::record::{FOLDER, Record};
use crate::durable::{self, PendingFile};
use crate::{IoContext, Result};

pub use self::loss::{Loss, LossKind};

const SUFFIX: &str = ".record";
/// How often a reader retries a file that a writer may be changing, before it reports a loss.
const READ_ATTEMPTS: usize = 3;

/// The inventory of a store. Files are named by their paths in the store.
#[derive(Clone, Debug)]
pub struct Inventory {
    store: PathBuf,
}

/// What comparing all files with their records found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct InventoryAudit {
    /// The files that are not as recorded.
    pub losses: Vec<Loss>,
    /// The files that are there, and whose records are damaged.
    pub damaged_records: Vec<String>,
}

/// A file and its record at one moment.
struct FileState {
    file: Option<Vec<u8>>,
    has_record: bool,
    /// `None` also if it is damaged.
    record: Option<Record>,
    loss: Option<Loss>,
}

impl Inventory {
    /// The inventory of the store in `store`.
    pub fn new(store: &Path) -> Self {
        Self { store: store.to_owned() }
    }

    /// The store's folder.
    pub fn store(&self) -> &Path {
        &self.store
    }

    /// Whether a writer has started the inventory.
    pub fn exists(&self) -> bool {
        self.folder().is_dir()
    }

    /// Whether the file has a record.
    pub fn has(&self, name: &str) -> Result<bool> {
        let path = self.record_path(name);
        path.try_exists().context("open", &path)
    }

    /// The content of a file, or the recorded copy while the file is lost. It fails if neither can be
    /// trusted. A file of which only the existence is recorded is given as it is.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let FileState { file, record, loss, .. } = self.inspect(name)?;
        match (loss, record) {
            (None, _) | (_, Some(Record { copy: None, .. })) => Ok(file),
            (Some(loss), Some(record)) if loss.can_restore => Ok(record.copy),
            (Some(loss), _) => Err(loss.into()),
        }
    }

    /// The sorted names in a folder, with those that are lost and without hidden ones.
    pub fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = durable::names_in(&self.store.join(folder))?;
        for mut name in durable::names_in(&self.folder().join(folder))? {
            name.truncate(name.strip_suffix(SUFFIX).map_or(name.len(), str::len));
            names.push(name);
        }
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// What is wrong with a file, if anything.
    pub fn loss_of(&self, name: &str) -> Result<Option<Loss>> {
        Ok(self.inspect(name)?.loss)
    }

    /// Fails if a file is not as recorded.
    pub fn require_intact(&self, name: &str) -> Result<()> {
        self.loss_of(name)?.map_or(Ok(()), |loss| Err(loss.into()))
    }

    /// Replaces a file and its record. A lost file is written only with the content that it had.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let _lock = self.lock()?;
        let (state, path) = (self.inspect(name)?, self.store.join(name));
        let record = state.record.unwrap_or_default();
        let is_recorded = record.copy.as_deref() == Some(content);
        if let Some(loss) = state.loss.filter(|_| !is_recorded) {
            return Err(loss.into());
        }
        let file = pending_file(&path, content)?;
        if is_recorded {
            return file.publish(&path);
        }
        let record_path = self.record_path(name);
        if !durable::parent(&record_path).is_dir() {
            self.sync_folders_above([name])?;
            durable::create_dir(durable::parent(&record_path))?;
        }
        // Both are written first, so that a full disk does not cost the file its record.
        let next = PendingFile::in_folder(&self.folder())?;
        next.write(&record.followed_by(content).to_bytes())?;
        if state.has_record || state.file.is_some() {
            self.remove_record(name)?;
        }
        file.publish(&path)?;
        next.publish_without_folder_sync(&record_path)
    }

    /// Removes a file and its record.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.store.join(name);
        if !path.try_exists().context("open", &path)? && !self.has(name)? {
            return Ok(());
        }
        let _lock = self.lock()?;
        self.remove_record(name)?;
        durable::remove(&self.store.join(name))
    }

    /// Compares every file with its record.
    pub fn audit(&self) -> Result<InventoryAudit> {
        let mut audit = InventoryAudit::default();
        for name in self.recorded_under("")? {
            match self.inspect(&name)? {
                FileState { loss: Some(loss), .. } => audit.losses.push(loss),
                FileState { has_record: true, record: None, .. } => audit.damaged_records.push(name),
                _ => {}
            }
        }
        Ok(audit)
    }

    /// Writes a lost file again from its record, and tells whether it did.
    pub fn restore(&self, name: &str) -> Result<bool> {
        let (_lock, path) = (self.lock()?, self.store.join(name));
        match self.inspect(name)? {
            FileState { loss: Some(loss), record: Some(Record { copy: Some(copy), .. }), .. }
                if loss.can_restore =>
            {
                pending_file(&path, &copy)?.publish(&path).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Drops a file's record, so that the file counts as it is now.
    pub fn forget(&self, name: &str) -> Result<()> {
        let _lock = self.lock()?;
        self.remove_record(name)
    }

    /// Keeps every recorded file as it is, and every pack in place, until the result is dropped.
    /// It is `None` for a store that has no lock file and cannot be written.
    pub fn freeze(&self) -> Result<Option<File>> {
        let path = self.folder().join("lock");
        let Some(file) = durable::if_found(File::open(&path)).context("open", &path)? else {
            return Ok(self.lock().ok());
        };
        file.lock_shared().context("lock", &path)?;
        Ok(Some(file))
    }

    /// The sorted names of the recorded files under a folder.
    pub fn recorded_under(&self, folder: &str) -> Result<Vec<String>> {
        let records = durable::files_under(&self.folder(), folder)?;
        let mut names = Vec::from_iter(records.iter().filter_map(|it| it.strip_suffix(SUFFIX)));
        names.sort_unstable();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// Held for one change, by any thread or process.
    pub(crate) fn lock(&self) -> Result<File> {
        durable::create_dir(&self.folder())?;
        let path = self.folder().join("lock");
        let file = File::options().create(true).append(true).open(&path).context("open", &path)?;
        file.lock().context("lock", &path)?;
        Ok(file)
    }

    /// Syncs even if the record is gone already, since an attempt that failed may have removed it.
    fn remove_record(&self, name: &str) -> Result<()> {
        let path = self.record_path(name);
        match path.try_exists().context("open", &path)? {
            true => durable::remove(&path),
            false if durable::parent(&path).is_dir() => durable::sync_dir(durable::parent(&path)),
            false => Ok(()),
        }
    }

    /// Takes no lock. A record that is the same before and after the file was read was not being changed.
    fn inspect(&self, name: &str) -> Result<FileState> {
        let (record_path, mut attempts) = (self.record_path(name), 0);
        let mut bytes = durable::read(&record_path)?;
        loop {
            let file = durable::read(&self.store.join(name))?;
            let Some(before) = bytes else {
                return Ok(FileState { file, has_record: false, record: None, loss: None });
            };
            let record = Record::parse(&before, &record_path)?;
            let loss = Loss::find(name, record.as_ref(), file.as_deref());
            if loss.is_none() || attempts == READ_ATTEMPTS {
                return Ok(FileState { file, has_record: true, record, loss });
            }
            bytes = durable::read(&record_path)?;
            attempts = if bytes.as_ref() == Some(&before) { attempts + 1 } else { 0 };
        }
    }

    /// A killed writer leaves names that are not yet durable, and no record may outlive its file.
    fn sync_folders_above<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let folders = BTreeSet::from_iter(names.into_iter().flat_map(|it| Path::new(it).ancestors().skip(1)));
        let folders = folders.iter().map(|folder| self.store.join(folder));
        folders.filter(|folder| folder.is_dir()).try_for_each(|folder| durable::sync_dir(&folder))
    }

    fn folder(&self) -> PathBuf {
        self.store.join(FOLDER)
    }

    fn record_path(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}{SUFFIX}"))
    }

    /// Removes the pending files that killed writers left among the records.
    pub fn remove_pending_files(&self) -> Result<()> {
        let (_lock, mut folders) = (self.lock()?, vec![self.folder()]);
        while let Some(folder) = folders.pop() {
            durable::remove_pending_files(&folder)?;
            for entry in fs::read_dir(&folder).context("list", &folder)? {
                let entry = entry.context("list", &folder)?;
                folders.extend(entry.file_type().is_ok_and(|it| it.is_dir()).then(|| entry.path()));
            }
        }
        Ok(())
    }
}

fn pending_file(path: &Path, content: &[u8]) -> Result<PendingFile> {
    durable::create_dir(durable::parent(path))?;
    let pending = PendingFile::beside(path)?;
    pending.write(content).map(|()| pending)
}
