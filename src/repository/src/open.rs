//! Opening a repository for reading or for writing.

use std::path::Path;

use warchain_common::{Error, Result};
use warchain_store::index::Index;
use warchain_store::{Lock, Store, durable};

use crate::handle::indexing::{fingerprint, index_store, indexed_state};
use crate::handle::rule_scope::hide_unfinished_pins;
use crate::handle::{Extension, Repository, RootKind, StateFiles, WriteRepository};
use crate::integrity::backup_update::has_unfinished_update;
use crate::integrity::layout::{self, has_layout, read_rules};
use crate::integrity::lost_inventory::mark_inventory_begun;
use crate::rules::tombstones::are_erasures_done;

const CATALOG_VERSION: u32 = 8;

pub fn is_settled(repository: &Repository) -> Result<bool> {
    Ok(repository.store.is_index_current()?
        && repository.roots().names(RootKind::Pending)?.is_empty()
        && repository.roots().names(RootKind::Changing)?.is_empty()
        && indexed_state(repository)?
            == Some(fingerprint(&repository.store, &repository.access.rule_set())?.0.to_vec())
        && are_erasures_done(repository)?)
}

/// Builds the indexes in memory, for a repository whose own indexes cannot be used.
pub fn open_in_memory(files: &StateFiles) -> Result<Repository> {
    let store = Store::open_without_index(files.folder)?;
    let index = Index::in_memory(&Repository::catalog_path(files.folder))?;
    let rule_set = read_rules(files.folder)?;
    rule_set.apply_to(&store);
    index_store(&store, &index, &rule_set, files.observer)?;
    Ok(Repository::new(index, store, rule_set, files.extension))
}

/// `None` if the indexes must be built first.
pub fn open_for_reading(folder: &Path, extension: &'static dyn Extension) -> Result<Option<Repository>> {
    if !has_layout(folder)? || has_unfinished_update(folder) {
        return Ok(None);
    }
    // Each is read before what it rests on: the rules, the catalog, and the block index.
    let rule_set = read_rules(folder)?;
    let Some(index) = Index::open_for_reading(&Repository::catalog_path(folder), CATALOG_VERSION)? else {
        return Ok(None);
    };
    Ok(Store::open_for_reading(folder)?.map(|store| Repository::new(index, store, rule_set, extension)))
}

pub fn open_for_writing(lock: Lock, files: &StateFiles) -> Result<WriteRepository> {
    let folder = lock.folder().to_owned();
    durable::remove_pending_files(&folder)?;
    layout::prepare(&folder)?;
    let store = Store::open_for_writing(lock)?;
    let rule_set = read_rules(&folder)?;
    layout::take_inventory(&store.inventory())?;
    rule_set.apply_to(&store);
    let fill = |index: &Index| index_store(&store, index, &rule_set, files.observer);
    let index = Index::open_for_writing(&Repository::catalog_path(&folder), CATALOG_VERSION, fill)?;
    let index = match fill(&index) {
        Err(Error::Store(warchain_store::Error::Index { .. })) => {
            drop(index);
            Index::discard(&Repository::catalog_path(&folder))?;
            Index::open_for_writing(&Repository::catalog_path(&folder), CATALOG_VERSION, fill)?
        }
        filled => filled.map(|()| index)?,
    };
    let repository = Repository::new(index, store, rule_set, files.extension);
    mark_inventory_begun(&repository)?;
    hide_unfinished_pins(&repository).map(|()| WriteRepository::new(repository, None))
}

/// Opens the repository with indexes that are built afresh.
pub fn open_rebuilt(lock: Lock, files: &StateFiles) -> Result<WriteRepository> {
    Index::discard(&Repository::catalog_path(lock.folder()))?;
    Index::discard(&Store::index_path(lock.folder()))?;
    open_for_writing(lock, files)
}
