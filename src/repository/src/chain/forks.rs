//! Blocks that contradict the ledger.

use serde_bytes::ByteBuf;
use warchain_common::{Code, Result};
use warchain_ledger::chain::{BlockBody, Chain, Fork, SignedHeader, ValidatorHistory, ValidatorSet};
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Store, typed_node};

use crate::handle::{Repository, RootKind, StateError};

typed_node!(
    "fork",
    1,
    /// A final block that contradicts the ledger.
    pub struct ForkBlock {
        pub chain: Cid,
        /// A `SignedHeader` in dag-cbor. As bytes, its links are not taken for missing blocks.
        pub block: ByteBuf,
    }
);

/// The forks of `chain` that are on record.
pub fn forks(repository: &Repository, chain: &Cid) -> Result<Vec<Fork>> {
    let mut forks = Vec::new();
    for (_, fork_block) in repository.roots().list(RootKind::Forks)? {
        let fork_block = ForkBlock::read(&repository.store, &fork_block)?;
        if fork_block.chain == *chain {
            let block: SignedHeader = cbor::decode(&fork_block.block)?;
            forks.extend(fork_with(repository, chain, &block, None)?);
        }
    }
    Ok(forks)
}

/// Fails if `block`, which `set` signed, contradicts the ledger.
pub fn require_no_fork(
    repository: &Repository,
    chain: &Cid,
    block: &SignedHeader,
    set: &ValidatorSet,
) -> Result<()> {
    fork_with(repository, chain, block, Some(set))?
        .map_or(Ok(()), |fork| Err(StateError::CommitInvalid.because(fork.to_string())))
}

/// The fork that `block` makes with the ledger. Its validators are the ledger's, unless given.
fn fork_with(
    repository: &Repository,
    chain: &Cid,
    block: &SignedHeader,
    set: Option<&ValidatorSet>,
) -> Result<Option<Fork>> {
    let Some((_, certificate)) = repository.ledger().block_at(chain, block.header.height)? else {
        return Ok(None);
    };
    let own = SignedHeader::read(&repository.store, &certificate)?;
    let own_set = validators_of(&repository.store, &Chain::read(&repository.store, chain)?, &own)?;
    Fork::between(chain, [(&own, &own_set), (block, set.unwrap_or(&own_set))])
}

pub fn validators_of(store: &Store, chain: &Chain, block: &SignedHeader) -> Result<ValidatorSet> {
    ValidatorHistory::read_validators(store, chain, BlockBody::read(store, &block.header.body)?.set_changes)
}
