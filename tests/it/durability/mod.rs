//! Crashes, damage, lost files and backups.

pub(crate) mod backup;
pub(crate) mod crashes;
pub(crate) mod full_disk;
pub(crate) mod lost_files;
pub(crate) mod recrawls;
pub(crate) mod released;
pub(crate) mod storage;
pub(crate) mod unnoticed_losses;
