//! The chain's blocks, newest first and a page at a time.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{Batch, BlockBody, Chain, SignedHeader, Transaction, ValidatorHistory};
use warchain_ledger::consensus;
use warchain_repository::chain::state::home_chain;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use crate::context::Context;
use crate::error::NodeError;

const MAX_BLOCKS: u64 = 100;

/// Some blocks of this repository's chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BlockPage {
    /// The chain, if there is one yet.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub chain: Option<Cid>,
    /// Newest first.
    pub blocks: Vec<BlockSummary>,
    /// What to give as `before` for the next page, if there is one.
    pub next: Option<u64>,
}

/// What one block holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BlockSummary {
    /// Its number.
    pub height: u64,
    /// Its header's CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// When it was proposed.
    pub time: Time,
    /// Who proposed it in the round that decided it.
    pub proposer: PublicKey,
    /// How many validators signed the certificate that is kept here.
    pub signers: u64,
    /// How many batches it commits.
    pub batches: u64,
    /// How many captures those have.
    pub captures: u64,
    /// How many votes, audits and pieces of evidence it has.
    pub other_transactions: u64,
}

/// Up to `limit` blocks, at most 100, below the height `before` or from the latest.
pub fn chain_blocks(context: &Context, before: Option<u64>, limit: u64) -> Result<BlockPage> {
    if !(1..=MAX_BLOCKS).contains(&limit) {
        return Err(NodeError::InvalidRequest.because(format!("a page has from 1 to {MAX_BLOCKS} blocks")));
    }
    let repository = context.reading_ledger()?;
    let Some(id) = home_chain(&repository)? else { return Ok(BlockPage::default()) };
    let (store, ledger) = (&repository.store, repository.ledger());
    let end = before.unwrap_or(u64::MAX).min(ledger.indexed_height(&id)? + 1);
    let (chain, start, mut blocks) = (Chain::read(store, &id)?, end.saturating_sub(limit).max(1), Vec::new());
    for height in (start..end).rev() {
        let Some((cid, certificate)) = ledger.block_at(&id, height)? else { continue };
        let SignedHeader { header, round, votes } = SignedHeader::read(store, &certificate)?;
        let BlockBody { transactions, set_changes, .. } = BlockBody::read(store, &header.body)?;
        let validators = ValidatorHistory::read_validators(store, &chain, set_changes)?;
        let (mut batches, mut captures) = (0, 0);
        for transaction in &transactions {
            if let Transaction::Batch(batch, _) = transaction {
                batches += 1;
                captures += u64::from(Batch::read(store, batch)?.statement.count);
            }
        }
        blocks.push(BlockSummary {
            height,
            cid,
            time: header.time,
            proposer: validators[consensus::proposer(validators.len(), height, round)].key,
            signers: votes.len() as u64,
            batches,
            captures,
            other_transactions: transactions.len() as u64 - batches,
        });
    }
    Ok(BlockPage { chain: Some(id), blocks, next: (start > 1).then_some(start) })
}
