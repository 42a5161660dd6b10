//! Which chains and keys a verification trusts.

use warchain_common::{Error, Result};
use warchain_ledger::index::TrustedChains;
use warchain_store::Cid;

use super::checkpoints::latest_checkpoint;
use super::state::home_chain;
use crate::handle::kept::named_cids;
use crate::handle::{Repository, RootKind};

/// The named chain, or else those that are this repository's own.
pub fn trust(repository: &Repository, named: Option<Cid>) -> Result<TrustedChains> {
    let chains =
        named.map_or_else(|| named_cids(&repository.store, RootKind::Chains), |chain| Ok(vec![chain]))?;
    trust_in(repository, chains, named.is_some())
}

pub fn trust_in(repository: &Repository, chains: Vec<Cid>, is_named: bool) -> Result<TrustedChains> {
    let mut revoked = Vec::new();
    for chain in &chains {
        let latest = Error::if_available(latest_checkpoint(repository, chain))?.flatten();
        revoked.extend(latest.iter().flat_map(|it| &it.membership.revocations).map(|it| (*chain, it.key)));
    }
    let home = match home_chain(repository) {
        Err(error) if error.is_io_failure() => return Err(error),
        home => home.unwrap_or_default(),
    };
    Ok(TrustedChains {
        chains,
        home,
        revoked,
        is_named,
        has_pending: !repository.roots().names(RootKind::Pending)?.is_empty(),
    })
}
