//! The repository's key.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, state_file, text};
use warchain_formats::keys::{KeyFile, PublicKey, SecretKey};
use warchain_store::{Cid, durable};

use crate::repository::Repository;
use crate::socket::{Route, forward};
use crate::{Node, Request};

pub(crate) const KEY_FILE: &str = "key.json";

/// Who a repository is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The libp2p peer id of its key.
    pub peer: String,
    /// The key that signs its batches and votes.
    pub key: PublicKey,
    /// Whether that key is stored under a passphrase.
    pub encrypted: bool,
    /// The chain that it commits on, once it has one.
    #[serde(with = "text::optional")]
    pub chain: Option<Cid>,
}

impl Node {
    /// Tells who this repository is, making its key if it has none.
    pub fn identity(&self) -> Result<Identity> {
        let mut repository = self.inspecting()?;
        let file = match KeyFile::read(&self.key_path())? {
            Some(file) => file,
            None => {
                drop(repository);
                forward!(self, |_| Request::Identity);
                repository = self.writing()?;
                self.key_file(&repository)?.0
            }
        };
        let (key, chain) = (file.public(), repository.home_chain()?);
        if chain.is_none() {
            // The command that made the key may have failed before its name was safe.
            durable::sync_dir(&self.folder)?;
        }
        Ok(Identity { peer: key.peer_id()?, key, encrypted: file.is_encrypted(), chain })
    }

    /// Stores the key under a new passphrase, or under none.
    pub fn protect_key(&self, passphrase: Option<&str>) -> Result<Identity> {
        // A running server keeps every other writer away, and never writes the key.
        let route = self.route()?;
        let repository = if let Route::Server(_) = route { self.inspecting()? } else { self.writing()? };
        KeyFile::new(&self.unlock(&repository)?, passphrase)?.write(&self.key_path())?;
        drop(repository);
        self.identity()
    }

    /// The secret key. Only a writer may ask, since the key may have to be made.
    pub(crate) fn unlock(&self, repository: &Repository) -> Result<SecretKey> {
        if let Some(served) = &self.served {
            return Ok(served.key.clone());
        }
        let (file, made) = self.key_file(repository)?;
        if let Some(key) = made {
            return Ok(key);
        }
        let path = self.key_path();
        if !file.is_encrypted() && KeyFile::is_exposed(&path)? {
            self.observer.notice(&format!("others can read the key; run chmod 600 {}", path.display()));
        }
        let passphrase = if file.is_encrypted() { (self.passphrase)()? } else { None };
        file.unlock(passphrase.as_deref())
    }

    /// Asks for the passphrase once, and not for each put.
    pub(crate) fn remembering_passphrase(&self) -> Self {
        let (source, known) = (self.passphrase.clone(), OnceLock::new());
        self.clone().with_passphrase(move || match known.get() {
            Some(passphrase) => Ok(Some(String::clone(passphrase))),
            None => Ok(source()?.map(|passphrase| known.get_or_init(|| passphrase).clone())),
        })
    }

    /// The key to visit peers with. Fetching asks for no passphrase, so a locked or lost key gives
    /// way to a passing one.
    pub(crate) fn visiting_key(&self, repository: &Repository) -> Result<SecretKey> {
        let own =
            self.key_file(repository).and_then(|(file, made)| made.map_or_else(|| file.unlock(None), Ok));
        own.or_else(|_| SecretKey::generate())
    }

    /// The key file, and the key itself if it was made just now.
    pub(crate) fn key_file(&self, repository: &Repository) -> Result<(KeyFile, Option<SecretKey>)> {
        let path = self.key_path();
        if let Some(file) = KeyFile::read(&path)? {
            return Ok((file, None));
        }
        if repository.home_chain()?.is_some() {
            return Err(Error::Refused(format!(
                "the key {} is missing, and no other can sign for this repository on its chain; restore it from a backup",
                path.display()
            )));
        }
        state_file::require_not_lost(&path)?;
        let key = SecretKey::generate()?;
        let file = KeyFile::new(&key, (self.passphrase)()?.as_deref())?;
        file.write(&path)?;
        Ok((file, Some(key)))
    }

    pub fn key_path(&self) -> PathBuf {
        self.folder.join(KEY_FILE)
    }
}
