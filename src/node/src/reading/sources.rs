//! The view of a repository that comparisons and histories work on.

use warchain_changes::Sources;
use warchain_common::Result;
use warchain_repository::chain::trust::trust;
use warchain_repository::handle::Repository;
use warchain_store::Cid;

use crate::context::Context;

pub(crate) fn sources_in<'a>(
    context: &'a Context,
    repository: &'a Repository,
    chains: &[Cid],
) -> Result<Sources<'a>> {
    let mut trusted = trust(repository, None)?;
    trusted.chains.extend(chains);
    let (store, catalog, ledger) = (&repository.store, repository.catalog(), repository.ledger());
    Ok(Sources { store, catalog, ledger, trusted, scratch: &context.scratch, observer: &*context.observer })
}
