//! The home chain, its last block, and the commits that are pending on it.

use warchain_common::{Code, Result};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{Chain, SignedHeader, Tip};
use warchain_ledger::index::CommittedBatch;
use warchain_store::{Cid, typed_node};

use crate::handle::keys::own_public_key;
use crate::handle::{Repository, RootKind, StateError};

typed_node!(
    "pending",
    1,
    /// A crawl that is stored, and all that is needed to finish its put.
    pub struct Pending {
        pub root: Cid,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub collection: Option<String>,
        pub chain: Cid,
        pub batches: Vec<Cid>,
    }
);

/// The id of the chain that puts are committed on.
pub fn home_chain(repository: &Repository) -> Result<Option<Cid>> {
    Ok(repository.roots().get(RootKind::Home, "chain")?)
}

pub fn require_home_chain(repository: &Repository) -> Result<Cid> {
    let none =
        "this repository has no chain yet: its first put starts one, or `warchain join` takes another's";
    home_chain(repository)?.ok_or_else(|| StateError::ChainUnusable.because(none))
}

/// The certificate of a chain's last block, or else its genesis block.
pub fn chain_end(repository: &Repository, chain: &Cid) -> Result<Cid> {
    Ok(repository.roots().get(RootKind::Chains, &chain.to_string())?.unwrap_or(*chain))
}

pub fn last_chain_block(repository: &Repository, chain: &Cid) -> Result<Option<SignedHeader>> {
    repository.ledger().last_block(chain, &chain_end(repository, chain)?)
}

pub fn chain_tip(repository: &Repository, chain: &Cid) -> Result<Tip> {
    let genesis = Chain::read(&repository.store, chain)?;
    Tip::read(&repository.store, genesis, last_chain_block(repository, chain)?.map(|block| block.header))
}

/// Whether the chain, as far as it is known here, admits this repository's key.
pub fn may_commit(repository: &Repository) -> Result<bool> {
    let (key, tip) = (own_public_key(repository)?, chain_tip(repository, &require_home_chain(repository)?)?);
    Ok(key.is_none_or(|key| tip.membership().author(&key).is_ok()))
}

/// Whether `key` is the only member of this repository's chain. Another member could have later blocks.
pub fn is_only_member(repository: &Repository, key: &PublicKey) -> Result<bool> {
    let tip = chain_tip(repository, &require_home_chain(repository)?)?;
    Ok(matches!(&tip.membership().members[..], [only] if only.key == *key))
}

/// All batches of `root` by `key`, in order, on the first chain that `counts` and has them all.
pub fn own_commit(
    repository: &Repository,
    root: &Cid,
    key: &PublicKey,
    counts: impl Fn(&Cid) -> bool,
) -> Result<Vec<CommittedBatch>> {
    let mut batches = repository.ledger().batches_of(root)?;
    batches.retain(|it| it.commitment.batch.statement.crawler == *key && counts(&it.chain));
    Ok(CommittedBatch::first_whole_commit(&batches).unwrap_or_default())
}

pub fn has_unindexed_blocks(repository: &Repository) -> Result<bool> {
    let Some(chain) = home_chain(repository)? else { return Ok(false) };
    Ok(last_chain_block(repository, &chain)?.map(|it| it.header.height)
        > Some(repository.ledger().indexed_height(&chain)?))
}

/// Whether this repository's member of the chain committed `crawl`, with its present key or an earlier one.
pub fn is_committed_by_this_member(repository: &Repository, crawl: &Cid) -> Result<bool> {
    let Some((key, chain)) = own_public_key(repository)?.zip(home_chain(repository)?) else {
        return Ok(false);
    };
    let Ok(author) = chain_tip(repository, &chain)?.membership().author(&key) else { return Ok(false) };
    let is_own = |it: &CommittedBatch| {
        it.commitment.batch.statement.crawler == key
            || (it.chain == chain && it.commitment.author.0 == author.0)
    };
    Ok(repository.ledger().batches_of(crawl)?.iter().any(is_own))
}
