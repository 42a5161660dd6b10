//! The latest known state of a chain, from the ledger or from a peer.

use warchain_common::{Code, Digest, Result};
use warchain_formats::merkle;
use warchain_ledger::chain::HASH;
use warchain_ledger::proof::Checkpoint;
use warchain_store::{Block, Cid, Codec};

use super::state::last_chain_block;
use crate::handle::{Repository, RootKind, StateError, WriteRepository};

/// The latest state of `chain` that is known here, from its ledger or from a peer.
pub fn latest_checkpoint(repository: &Repository, chain: &Cid) -> Result<Option<Checkpoint>> {
    let own = last_chain_block(repository, chain)?
        .map(|block| Checkpoint::read(&repository.store, chain, block, None))
        .transpose()?;
    let told = repository.roots().get(RootKind::PeerCheckpoints, &chain.to_string())?;
    let told = told.map(|cid| Checkpoint::from_bytes(repository.store.get(&cid)?.data())).transpose()?;
    Ok(told.into_iter().chain(own).max_by_key(Checkpoint::height))
}

/// Keeps a peer's checkpoint, if it is valid and goes on from what is known of its chain.
pub fn keep_peer_checkpoint(repository: &WriteRepository, bytes: &[u8]) -> Result<()> {
    let told = Checkpoint::from_bytes(bytes)?;
    let chain = told.chain()?;
    if let Some(known) = latest_checkpoint(repository, &chain)? {
        known.final_blocks()?.compare(&told.final_blocks()?)?;
        if told.height() <= known.height() {
            return Ok(());
        }
        known.check_block(&told.set_changes, &told.block)?;
    }
    let block = Block::new(Codec::Raw, HASH, bytes.to_vec())?;
    let _held = repository.store.put([&block])?;
    Ok(repository.roots().set(RootKind::PeerCheckpoints, &chain.to_string(), block.cid())?)
}

/// A leaf for each header up to `height`.
pub fn header_leaves(repository: &Repository, chain: &Cid, height: u64) -> Result<Vec<Digest>> {
    let missing = || {
        StateError::DataMissing.because(format!("the ledger of {chain} is not here up to height {height}"))
    };
    let leaf = |at| {
        Ok(merkle::leaf(&Digest::in_cid(&repository.ledger().block_at(chain, at)?.ok_or_else(missing)?.0).0))
    };
    (1..=height).map(leaf).collect()
}
