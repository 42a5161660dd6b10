//! Changing the repository's key: make the next, have the validators vote for it, then switch.

use std::path::PathBuf;

use warchain_common::{Error, Result, state_file};
use warchain_formats::keys::{KeyFile, PublicKey, SecretKey};
use warchain_store::durable;

use crate::socket::Route;
use crate::{Identity, Node};

pub(crate) const NEXT_KEY_FILE: &str = "next-key.json";
pub(crate) const RETIRED: &str = "retired-keys";

impl Node {
    /// The key that is to follow the present one, which is made if there is none. It has the same passphrase.
    pub fn next_key(&self) -> Result<Identity> {
        let own = self.identity()?;
        let file = match KeyFile::read(&self.next_key_path())? {
            Some(file) => file,
            None => {
                state_file::require_not_lost(&self.next_key_path())?;
                let passphrase = if own.encrypted { (self.passphrase)()? } else { None };
                KeyFile::read(&self.key_path())?.map(|it| it.unlock(passphrase.as_deref())).transpose()?;
                let file = KeyFile::new(&SecretKey::generate()?, passphrase.as_deref())?;
                file.write(&self.next_key_path()).map(|()| file)?
            }
        };
        Ok(Identity {
            peer: file.public().peer_id()?,
            key: file.public(),
            encrypted: file.is_encrypted(),
            ..own
        })
    }

    /// Starts using the next key, once the ledger here shows it as admitted. The old one is kept.
    pub fn switch_key(&self) -> Result<Identity> {
        let Route::Here(_intent) = self.route()? else {
            return Err(Error::Refused(
                "stop `warchain serve` first, since the key is also its peer id".into(),
            ));
        };
        let repository = self.writing()?;
        let missing = || Error::Refused("there is no next key; `warchain key next` makes one".into());
        let next = KeyFile::read(&self.next_key_path())?.ok_or_else(missing)?;
        let old = KeyFile::read(&self.key_path())?;
        if let Some(known) = repository.home_chain()?.map(|chain| repository.tip(&chain)).transpose()?
            && let Some(old) = old.as_ref().map(KeyFile::public)
            && known
                .roll()
                .members
                .iter()
                .any(|it| it.admitted && (it.key == old || it.former.contains(&old)))
            && known.roll().author(&next.public()).is_err()
        {
            return Err(Error::Refused(format!(
                "the chain has not admitted the next key yet; validators do so with `warchain chain vote rotate OLD {}`",
                next.public()
            )));
        }
        if let Some(old) = old {
            durable::create_dir(&self.folder.join(RETIRED))?;
            old.write(&self.folder.join(RETIRED).join(format!("{}.json", old.public())))?;
        }
        next.write(&self.key_path())?;
        state_file::remove(&self.next_key_path())?;
        drop(repository);
        self.identity()
    }

    /// The present key, and then the retired ones.
    pub(crate) fn own_keys(&self) -> Result<Vec<PublicKey>> {
        let names = durable::names_in(&self.folder.join(RETIRED))?;
        let retired = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
        Ok(KeyFile::read(&self.key_path())?.map(|file| file.public()).into_iter().chain(retired).collect())
    }

    pub(crate) fn next_public_key(&self) -> Result<Option<PublicKey>> {
        Ok(KeyFile::read(&self.next_key_path())?.map(|file| file.public()))
    }

    fn next_key_path(&self) -> PathBuf {
        self.folder.join(NEXT_KEY_FILE)
    }
}
