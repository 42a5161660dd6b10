//! Recording files that are there already.

use super::loss::is_well_formed;
use super::record::Record;
use super::{Inventory, Loss, LossKind};
use crate::{Result, durable, root_file};

impl Inventory {
    /// Records the files at or under `places` that have no record, unless they are damaged.
    pub fn adopt<'a>(&self, places: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let places = Vec::from_iter(places);
        let sound = || -> Result<_> {
            let mut files = self.unrecorded(&places)?;
            files.retain(|(name, content)| is_well_formed(name, content));
            Ok(files)
        };
        if sound()?.is_empty() {
            return Ok(());
        }
        // A writer may have been halfway through a change.
        let (_lock, files) = (self.lock()?, sound()?);
        self.sync_folders_above(files.iter().map(|(name, _)| name.as_str()))?;
        let record = |(name, content): &(String, Vec<u8>)| {
            (self.record_path(name), Record::default().followed_by(content).to_bytes())
        };
        durable::replace_all(files.iter().map(record), false)
    }

    /// Records that a file exists, if it does, but not its content: that is secret, or edited by hand.
    pub fn record_existence(&self, name: &str) -> Result<()> {
        let path = self.store.join(name);
        let is_there = || path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if !is_there() || self.has(name)? {
            return Ok(());
        }
        let _lock = self.lock()?;
        if is_there() { self.put_record(name, &Record::default()) } else { Ok(()) }
    }

    /// Records what a file must hold, whether or not it does.
    pub fn record_content(&self, name: &str, content: &[u8]) -> Result<()> {
        let _lock = self.lock()?;
        self.put_record(name, &Record::default().followed_by(content))
    }

    /// Records that a file must exist, where it is lost already and its content is not known.
    pub fn record_lost(&self, name: &str) -> Result<()> {
        let _lock = self.lock()?;
        self.put_record(name, &Record::default())
    }

    /// The files at or under `places` that have no record and are damaged.
    pub fn unrecorded_damage(&self, places: &[&str]) -> Result<Vec<Loss>> {
        let mut files = self.unrecorded(places)?;
        files.retain(|(name, content)| !is_well_formed(name, content));
        Ok(files.iter().map(|(name, _)| Loss::without_copy(name, LossKind::Damaged)).collect())
    }

    fn unrecorded(&self, places: &[&str]) -> Result<Vec<(String, Vec<u8>)>> {
        let mut files = Vec::new();
        for place in places {
            let mut names = durable::files_at(&self.store, place)?;
            if names.is_empty() || self.has(place)? {
                continue;
            }
            let recorded = self.recorded_under(place)?;
            // An editor's backup and swap files are not recorded.
            let is_plain = |name: &str| name.split('/').all(|part| root_file::check_file_name(part).is_ok());
            names.retain(|name| recorded.binary_search(name).is_err() && is_plain(name));
            for name in names {
                files.extend(durable::read(&self.store.join(&name))?.map(|content| (name, content)));
            }
        }
        Ok(files)
    }

    fn put_record(&self, name: &str, record: &Record) -> Result<()> {
        self.sync_folders_above([name])?;
        durable::replace_all([(self.record_path(name), record.to_bytes())], false)
    }
}
