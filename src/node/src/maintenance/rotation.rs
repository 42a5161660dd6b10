//! Changing the repository's key: make the next, have the validators vote for it, then switch.

use warchain_common::{Code, Result, state_file};
use warchain_formats::keys::{KeyFile, SecretKey};
use warchain_repository::chain::state::{chain_tip, home_chain};
use warchain_repository::handle::keys::RETIRED_KEYS_FOLDER;
use warchain_store::durable;

use super::identity::{Identity, identity};
use crate::context::keys::next_key_path;
use crate::context::{Context, Route, route};
use crate::error::NodeError;

/// The key that is to follow the present one, which is made if there is none. It has the same passphrase.
pub fn next_key(context: &Context) -> Result<Identity> {
    let own = identity(context)?;
    let file = match KeyFile::read(&next_key_path(&context.folder))? {
        Some(file) => file,
        None => {
            state_file::require_not_lost(&next_key_path(&context.folder))?;
            let passphrase = if own.encrypted { (context.passphrase)()? } else { None };
            KeyFile::read(&context.key_path())?.map(|it| it.unlock(passphrase.as_deref())).transpose()?;
            let file = KeyFile::new(&SecretKey::generate()?, passphrase.as_deref())?;
            file.write(&next_key_path(&context.folder)).map(|()| file)?
        }
    };
    Ok(Identity { peer: file.public().peer_id()?, key: file.public(), encrypted: file.is_encrypted(), ..own })
}

/// Starts using the next key, once the ledger here shows it as admitted. The old one is kept.
pub fn switch_key(context: &Context) -> Result<Identity> {
    let Route::Here(_intent) = route(context)? else {
        return Err(NodeError::KeyUnavailable
            .because("stop `warchain serve` first, since the key is also its peer id"));
    };
    let repository = context.writing()?;
    let missing = || NodeError::KeyUnavailable.because("there is no next key; `warchain key next` makes one");
    let next = KeyFile::read(&next_key_path(&context.folder))?.ok_or_else(missing)?;
    let old = KeyFile::read(&context.key_path())?;
    if let Some(known) = home_chain(&repository)?.map(|chain| chain_tip(&repository, &chain)).transpose()?
        && let Some(old) = old.as_ref().map(KeyFile::public)
        && known
            .membership()
            .members
            .iter()
            .any(|it| it.admitted && (it.key == old || it.former.contains(&old)))
        && known.membership().author(&next.public()).is_err()
    {
        return Err(NodeError::KeyUnavailable.because(format!(
            "the chain has not admitted the next key yet; validators do so with `warchain chain vote rotate OLD {}`",
            next.public()
        )));
    }
    if let Some(old) = old {
        durable::create_dir(&context.folder.join(RETIRED_KEYS_FOLDER))?;
        old.write(&context.folder.join(RETIRED_KEYS_FOLDER).join(format!("{}.json", old.public())))?;
    }
    next.write(&context.key_path())?;
    state_file::remove(&next_key_path(&context.folder))?;
    drop(repository);
    identity(context)
}
