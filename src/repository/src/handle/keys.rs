//! The public keys of a repository.

use std::path::Path;

use warchain_common::Result;
use warchain_formats::keys::{KeyFile, PublicKey};
use warchain_store::durable;

use super::Repository;

pub const KEY_FILE: &str = "key.json";
pub const NEXT_KEY_FILE: &str = "next-key.json";
pub const RETIRED_KEYS_FOLDER: &str = "retired-keys";

/// `None` also if the key's file is damaged.
pub fn own_public_key(repository: &Repository) -> Result<Option<PublicKey>> {
    match KeyFile::read(&repository.store.folder().join(KEY_FILE)) {
        Err(error) if error.is_io_failure() => Err(error),
        file => Ok(file.ok().flatten().map(|file| file.public())),
    }
}

/// The present key, and then the retired ones.
pub fn own_keys(folder: &Path) -> Result<Vec<PublicKey>> {
    let names = durable::names_in(&folder.join(RETIRED_KEYS_FOLDER))?;
    let retired = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
    Ok(KeyFile::read(&folder.join(KEY_FILE))?.map(|file| file.public()).into_iter().chain(retired).collect())
}
