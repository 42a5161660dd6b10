//! The evidence that one batch is on a chain, apart from the rest of that chain.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Digest, Result};
use warchain_formats::merkle;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::{Cid, typed_node};

use super::{Author, Batch, Body, HASH, MAX_TRANSACTIONS, Sealed, Transaction, Validator, Validators};
use crate::LedgerError::BrokenRule;

/// A batch, its place in a block, and the votes on that block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitment {
    /// The block's header and votes.
    pub block: Sealed,
    /// The batch.
    pub batch: Batch,
    /// Who its crawler was to the validators, who commit no batch of a stranger.
    pub author: Author,
    /// Its place among the block's transactions.
    pub index: u32,
    /// The Merkle path from there to the header.
    pub path: Vec<Digest>,
}

impl Commitment {
    /// Gathers the commitment of transaction `index` of `block`, whose body is `body`.
    pub fn read(source: &impl BlockSource, block: Sealed, body: &Body, index: u32) -> Result<Self> {
        let Some(Transaction::Batch(batch, author)) = body.transactions.get(index as usize) else {
            return Err(
                BrokenRule.because(format!("block {} has no batch at place {index}", block.header.height))
            );
        };
        let path = merkle::path(&body.leaves()?, index as usize);
        Ok(Self { block, batch: Batch::read(source, batch)?, author: author.clone(), index, path })
    }

    /// Checks every step from the crawler's signature to the votes of `set`, and returns the signers.
    pub fn check<'a>(&self, chain: &Cid, set: &'a Validators) -> Result<Vec<&'a Validator>> {
        let Self { block: Sealed { header, .. }, batch, .. } = self;
        BrokenRule
            .unless(batch.statement.chain == Digest::in_cid(chain), "the batch is for another chain")?;
        batch.check()?;
        BrokenRule.unless(header.count as usize <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let leaf = Transaction::Batch(*batch.to_block(HASH)?.cid(), self.author.clone()).leaf()?;
        let root = merkle::root_from_path(leaf, self.index.into(), header.count.into(), &self.path);
        BrokenRule.unless(root == Some(header.merkle), "the batch is not in the block")?;
        self.block.check(chain, set)
    }
}

typed_node!(
    "receipt",
    1,
    /// A [`Commitment`] that travels with a copy of a crawl.
    pub struct Receipt {
        /// The chain's genesis block.
        pub chain: Cid,
        /// The commitment in dag-cbor. As bytes, its links do not draw in the whole chain.
        pub commitment: ByteBuf,
        /// The batch's entries.
        pub entries: Cid,
        /// The last handover before its block.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub lineage: Option<Cid>,
    }
);

impl Receipt {
    /// Wraps a commitment on `chain`.
    pub fn new(chain: Cid, commitment: &Commitment, lineage: Option<Cid>) -> Result<Self> {
        let (kind, v) = Default::default();
        let entries = commitment.batch.statement.entries;
        Ok(Self { kind, v, chain, commitment: cbor::encode(commitment)?.into(), entries, lineage })
    }

    /// Unwraps the commitment, without checking it.
    pub fn open(&self) -> Result<Commitment> {
        let commitment: Commitment = cbor::decode_canonical(&self.commitment)?;
        BrokenRule.unless(
            commitment.batch.statement.entries == self.entries,
            "a receipt links to another batch's entries",
        )?;
        Ok(commitment)
    }
}
