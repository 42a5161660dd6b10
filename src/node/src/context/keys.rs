//! Reading and unlocking the repository's key.

use std::path::{Path, PathBuf};

use warchain_common::{Code, Result, state_file};
use warchain_formats::keys::{KeyFile, PublicKey, SecretKey};
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::Repository;
use warchain_repository::handle::keys::NEXT_KEY_FILE;

use super::Context;
use crate::error::NodeError;

/// The secret key. Only a writer may ask, since the key may have to be made.
pub(crate) fn unlock_key(context: &Context, repository: &Repository) -> Result<SecretKey> {
    if let Some(server) = &context.server {
        return Ok(server.key.clone());
    }
    let (file, made) = key_file(context, repository)?;
    if let Some(key) = made {
        return Ok(key);
    }
    let path = context.key_path();
    if !file.is_encrypted() && KeyFile::is_exposed(&path)? {
        context.observer.notice(&format!("others can read the key; run chmod 600 {}", path.display()));
    }
    let passphrase = if file.is_encrypted() { (context.passphrase)()? } else { None };
    file.unlock(passphrase.as_deref())
}

/// The key to connect to peers with. Fetching asks for no passphrase, so a temporary key replaces a locked or lost
/// one.
pub(crate) fn key_for_fetching(context: &Context, repository: &Repository) -> Result<SecretKey> {
    let own =
        key_file(context, repository).and_then(|(file, made)| made.map_or_else(|| file.unlock(None), Ok));
    own.or_else(|_| SecretKey::generate())
}

/// The key file, and the key itself if it was made just now.
pub(crate) fn key_file(context: &Context, repository: &Repository) -> Result<(KeyFile, Option<SecretKey>)> {
    let path = context.key_path();
    if let Some(file) = KeyFile::read(&path)? {
        return Ok((file, None));
    }
    if home_chain(repository)?.is_some() {
        return Err(NodeError::KeyUnavailable.because(format!(
            "the key {} is missing, and no other can sign for this repository on its chain; restore it from a backup",
            path.display()
        )));
    }
    state_file::require_not_lost(&path)?;
    let key = SecretKey::generate()?;
    let file = KeyFile::new(&key, (context.passphrase)()?.as_deref())?;
    file.write(&path)?;
    Ok((file, Some(key)))
}

pub(crate) fn next_public_key(folder: &Path) -> Result<Option<PublicKey>> {
    Ok(KeyFile::read(&next_key_path(folder))?.map(|file| file.public()))
}

pub(crate) fn next_key_path(folder: &Path) -> PathBuf {
    folder.join(NEXT_KEY_FILE)
}
