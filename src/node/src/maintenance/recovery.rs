//! What every writer finishes first, and what the repository crate needs from the crates above it.

use std::ops::Range;
use std::path::Path;

use warchain_changes::Sources;
use warchain_common::Result;
use warchain_common::state_file::kinds::{CONFIG, SWARM_KEY};
use warchain_network::Config;
use warchain_repository::chain::trust::trust;
use warchain_repository::handle::root_listing::{latest_version, record_vanished_roots};
use warchain_repository::handle::{Extension, HasRoots, Repository, RootKind, WriteRepository};
use warchain_repository::integrity::earlier_losses::unless_damaged;
use warchain_repository::integrity::layout::expect_keys_and_settings;
use warchain_store::{Cid, gc};

use crate::access::enforce::enforce_erasures;
use crate::chain::pending::finish_pending;
use crate::collections::finish::finish_change;
use crate::context::Context;
use crate::names::local::publications;
use crate::storing::unpack::unpack_stored_packages;

/// Finishes what an interrupted writer left: erasures, changes of collections and pending commits. Also what format 1 left unread.
pub(crate) fn finish_work(context: &Context, repository: &WriteRepository) -> Result<()> {
    expect_keys_and_settings(&repository.store.inventory())?;
    unless_damaged(record_vanished_roots(repository))?;
    enforce_erasures(context, repository)?;
    finish_change(context, repository)?;
    unpack_stored_packages(context, repository)?;
    finish_pending(context, repository)
}

pub(crate) struct NodeExtension;

impl Extension for NodeExtension {
    fn index_batches(&self, repository: &Repository, numbers: Range<u32>) -> Result<()> {
        let (store, catalog, ledger) = (&repository.store, repository.catalog(), repository.ledger());
        let (trusted, scratch) = (trust(repository, None)?, store.folder());
        warchain_changes::outline_batches(
            &Sources { store, catalog, ledger, trusted, scratch, observer: &() },
            numbers,
        )
    }

    /// Dropping a collection first drops the names that follow it, so such a name shows that it should exist.
    fn lost_collections(&self, repository: &Repository) -> Result<Vec<(String, Cid)>> {
        let (store, mut lost) = (&repository.store, Vec::new());
        for (_, publication) in publications(repository)? {
            if let Some(name) = &publication.collection
                && store.typed_roots().get(RootKind::Collections, name)?.is_none()
            {
                let published =
                    warchain_store::parse_cid(publication.record()?.value.trim_start_matches("/ipfs/"))?;
                lost.push((name.clone(), latest_version(store, &gc::unreached_roots(store)?, published)));
            }
        }
        Ok(lost)
    }

    fn check_settings(&self, folder: &Path) -> Vec<(Result<()>, String)> {
        vec![
            (Config::read(folder).map(drop), CONFIG.to_owned()),
            (Config::default().read_swarm_key(folder).map(drop), SWARM_KEY.to_owned()),
        ]
    }
}
