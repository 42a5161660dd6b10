//! The repository's key.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, text};
use warchain_formats::keys::{KeyFile, PublicKey};
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::Repository;
use warchain_store::{Cid, durable};

use crate::context::keys::key_file;
use crate::context::{Context, Route, define_operation, operation, unlock_key};

/// A repository's key and chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Identity {
    /// The libp2p peer id of its key.
    pub peer: String,
    /// The key that signs its batches and votes.
    pub key: PublicKey,
    /// Whether that key is stored under a passphrase.
    pub encrypted: bool,
    /// The chain that it commits on, once it has one.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub chain: Option<Cid>,
}

/// Returns the repository's identity, making its key if it has none.
pub fn identity(context: &Context) -> Result<Identity> {
    let repository = context.reading_unfiltered()?;
    match KeyFile::read(&context.key_path())? {
        Some(file) => describe_key(&context.folder, &repository, &file),
        None => {
            drop(repository);
            context.execute(&MakeKey)
        }
    }
}

fn describe_key(folder: &Path, repository: &Repository, file: &KeyFile) -> Result<Identity> {
    let (key, chain) = (file.public(), home_chain(repository)?);
    if chain.is_none() {
        // The command that made the key may have failed before it synced the folder.
        durable::sync_dir(folder)?;
    }
    Ok(Identity { peer: key.peer_id()?, key, encrypted: file.is_encrypted(), chain })
}

/// Stores the key under a new passphrase, or under none.
pub fn protect_key(context: &Context, passphrase: Option<&str>) -> Result<Identity> {
    // A running server keeps every other writer away, and never writes the key.
    let route = operation::route(context)?;
    let repository = if let Route::Server(_) = route {
        context.reading_unfiltered()?
    } else {
        context.writing()?.into_reader()
    };
    KeyFile::new(&unlock_key(context, &repository)?, passphrase)?.write(&context.key_path())?;
    drop(repository);
    identity(context)
}

define_operation!("make-key", MakeKey -> Identity, |context| make_key(context));

fn make_key(context: &Context) -> Result<Identity> {
    let repository = context.writing()?;
    describe_key(&context.folder, &repository, &key_file(context, &repository)?.0)
}
