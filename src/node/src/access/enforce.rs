//! Taking tombstones from others, and removing erased content that has come back.

use serde_json::json;
use warchain_common::Result;
use warchain_common::text::counted;
use warchain_network::Config;
use warchain_repository::access::{Erasure, Tombstone};
use warchain_repository::handle::WriteRepository;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::rules::erasure::{forget_purge, purge_erased};
use warchain_repository::rules::tombstones::{keep_tombstones, would_harm_ledger};

use super::unstored::clear_unstored;
use crate::context::Context;
use crate::context::keys::key_for_fetching;

/// As `enforce_erasures`, after blocks have come for a root that was known before.
pub(crate) fn enforce_erasures_again(context: &Context, repository: &WriteRepository) -> Result<()> {
    forget_purge(repository)?;
    enforce_erasures(context, repository)
}

/// Carries out a tombstone if this repository or an accepted authority signed it. Any other is only recorded.
pub(crate) fn take_tombstone(
    context: &Context,
    repository: &WriteRepository,
    tombstone: &Tombstone,
    config: &Config,
) -> Result<bool> {
    let Erasure { authority, is_order, .. } = tombstone.content;
    let is_own = Some(authority) == own_public_key(repository)?;
    if would_harm_ledger(repository, tombstone)? {
        return Ok(false);
    }
    let obeys = is_own || (is_order && config.authorities.contains(&authority));
    keep_tombstones(repository, std::slice::from_ref(tombstone), obeys)?;
    if obeys {
        enforce_erasures(context, repository)?;
        index_roots(repository, &*context.observer)?;
        let (id, captures) = (tombstone.id()?, tombstone.content.captures.len() as u64);
        let message = format!("erased {} by the tombstone {id} of {authority}", counted(captures, "capture"));
        context.observer.record(
            "erased",
            &message,
            &json!({"tombstone": id, "authority": authority, "captures": captures}),
        );
    }
    Ok(obeys)
}

/// Removes newly arrived copies of erased content, also under other encodings and hashes.
pub(crate) fn enforce_erasures(context: &Context, repository: &WriteRepository) -> Result<()> {
    clear_unstored(repository)?;
    purge_erased(
        repository,
        || {
            context
                .server
                .as_ref()
                .map_or_else(|| key_for_fetching(context, repository), |server| Ok(server.key.clone()))
        },
        &*context.observer,
    )
}
