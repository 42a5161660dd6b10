//! Making a sled database durable.
//!
//! On Linux sled's `flush` calls only `sync_file_range`, which writes no metadata and leaves the
//! disk's cache alone. It never syncs the files of large values, or its folders.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

/// Makes all that was written to the database in `folder` survive a power cut.
pub fn flush(database: &sled::Db, folder: &Path) -> sled::Result<()> {
    database.flush()?;
    let blobs = folder.join("blobs");
    fs::read_dir(&blobs)?.try_for_each(|blob| sync(&blob?.path()))?;
    let files = [blobs, folder.join("conf"), folder.join("db"), folder.into(), folder.join("..")];
    Ok(files.iter().try_for_each(|path| sync(path))?)
}

fn sync(path: &Path) -> io::Result<()> {
    match File::open(path) {
        // sled removes the blobs that it has replaced at any time.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        file => file?.sync_all(),
    }
}
