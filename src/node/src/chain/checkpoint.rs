//! Making checkpoints, starting proofs from them, and looking for forks.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time, text};
use warchain_formats::merkle;
use warchain_ledger::chain::SignedHeader;
use warchain_ledger::proof::{Checkpoint, FinalBlocks};
use warchain_repository::chain::checkpoints::header_leaves;
use warchain_repository::chain::forks::require_no_fork;
use warchain_repository::chain::state::require_home_chain;
use warchain_repository::chain::trust::trust;
use warchain_store::Cid;

use crate::context::Context;
use crate::error::NodeError;

/// What a checkpoint stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointSummary {
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// The height of its block.
    pub height: u64,
    /// That block's header.
    #[serde(with = "text")]
    pub head: Cid,
    /// Its time.
    pub time: Time,
    /// The root over all headers up to it, which is the same on every honest node.
    pub history: Option<Digest>,
}

impl CheckpointSummary {
    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let (header, history) = (&checkpoint.block.header, checkpoint.history);
        Ok(Self {
            chain: checkpoint.chain()?,
            height: header.height,
            head: header.cid()?,
            time: header.time,
            history,
        })
    }
}

/// The result of a comparison that found no fork. A fork is reported as an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreement {
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// How many blocks both sides have at one height. With none, nothing is shown.
    pub compared: u64,
}

impl Agreement {
    /// Compares two proofs or checkpoints.
    pub fn between(one: &FinalBlocks, other: &FinalBlocks) -> Result<Self> {
        Ok(Self { chain: one.chain(), compared: one.compare(other)? })
    }
}

/// A checkpoint of this repository's chain at `height`, or at its last block.
pub fn checkpoint(context: &Context, height: Option<u64>) -> Result<Checkpoint> {
    let repository = context.reading_ledger()?;
    let (chain, ledger) = (require_home_chain(&repository)?, repository.ledger());
    let last = ledger.indexed_height(&chain)?;
    let height = height.unwrap_or(last);
    let missing = || NodeError::NotHere.because(format!("there is no block {height}: the ledger has {last}"));
    let (_, certificate) = ledger.block_at(&chain, height)?.ok_or_else(missing)?;
    let history = Some(merkle::root(&header_leaves(&repository, &chain, height)?));
    let block = SignedHeader::read(&repository.store, &certificate)?;
    Checkpoint::read(&repository.store, &chain, block, history)
}

/// Compares a proof or a checkpoint with the ledger.
pub fn compare_with_ledger(context: &Context, claimed: &FinalBlocks) -> Result<Agreement> {
    let (repository, chain, mut compared) = (context.reading_ledger()?, claimed.chain(), 0);
    if !trust(&repository, None)?.contains(&chain) {
        return Err(NodeError::ChainRefused.because(format!(
            "this repository has not joined the chain {chain}, so it has no ledger to compare with"
        )));
    }
    for (block, set) in claimed.blocks() {
        require_no_fork(&repository, &chain, block, set)?;
        compared += u64::from(repository.ledger().block_at(&chain, block.header.height)?.is_some());
    }
    Ok(Agreement { chain, compared })
}
