//! The evidence that one batch is on a chain, apart from the rest of that chain.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Digest, Result};
use warchain_formats::merkle;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, typed_node};

use super::{
    Author, Batch, BlockBody, HASH, MAX_TRANSACTIONS, SignedHeader, Transaction, Validator, ValidatorSet,
};
use crate::LedgerError::BrokenRule;

/// A batch, its place in a block, and the votes on that block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitment {
    pub block: SignedHeader,
    pub batch: Batch,
    /// The member that signed the batch. Validators commit only members' batches.
    pub author: Author,
    pub index: u32,
    /// The Merkle path from there to the header.
    pub path: Vec<Digest>,
}

impl Commitment {
    /// Gathers the commitment of transaction `index` of `block`, whose body is `body`.
    pub fn read(
        source: &impl BlockSource,
        block: SignedHeader,
        body: &BlockBody,
        index: u32,
    ) -> Result<Self> {
        let Some(Transaction::Batch(batch, author)) = body.transactions.get(index as usize) else {
            return Err(
                BrokenRule.because(format!("block {} has no batch at place {index}", block.header.height))
            );
        };
        let path = merkle::path(&body.leaves()?, index as usize);
        Ok(Self { block, batch: Batch::read(source, batch)?, author: author.clone(), index, path })
    }

    /// Checks every step from the crawler's signature to the votes of `set`, and returns the signers.
    pub fn check<'a>(&self, chain: &Cid, set: &'a ValidatorSet) -> Result<Vec<&'a Validator>> {
        let Self { block: SignedHeader { header, .. }, batch, .. } = self;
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
        pub chain: Cid,
        /// The commitment in dag-cbor. It is kept as bytes, so that copying a receipt does not copy the whole chain.
        pub commitment: ByteBuf,
        pub entries: Cid,
        /// The last validator change before its block.
        #[serde(rename = "lineage", default, skip_serializing_if = "Option::is_none")]
        pub set_changes: Option<Cid>,
    }
);

impl Receipt {
    pub fn new(chain: Cid, commitment: &Commitment, set_changes: Option<Cid>) -> Result<Self> {
        let (kind, v) = Default::default();
        let entries = commitment.batch.statement.entries;
        Ok(Self { kind, v, chain, commitment: cbor::encode(commitment)?.into(), entries, set_changes })
    }

    /// Unwraps the commitment, without checking it.
    pub fn open(&self) -> Result<Commitment> {
        let commitment: Commitment = cbor::decode_canonical(&self.commitment)?;
        let is_linked = commitment.batch.statement.entries == self.entries;
        BrokenRule.unless(is_linked, "a receipt links to another batch's entries")?;
        Ok(commitment)
    }
}
