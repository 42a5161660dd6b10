//! The evidence that one batch is on a chain, apart from the rest of that chain.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Batch, Body, Certificate, Chain, HASH, Header, MAX_TRANSACTIONS, Transaction, Validator, Vote};
use crate::error::require;
use crate::store::dag::BlockSource;
use crate::store::dag::cbor::{self, Node};
use crate::store::{Cid, typed_node};
use crate::{Digest, Error, Result, merkle};

/// A batch, its place in a block, and the votes on that block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commitment {
    /// The block's header.
    pub header: Header,
    /// The round of its certificate.
    pub round: u32,
    /// The votes of its certificate.
    pub votes: Vec<Vote>,
    /// The batch.
    pub batch: Batch,
    /// Its place among the block's transactions.
    pub index: u32,
    /// The Merkle path from there to the header.
    pub path: Vec<Digest>,
}

impl Commitment {
    /// Gathers the commitment of transaction `index` of the block that `certificate` makes final.
    pub fn read(source: &impl BlockSource, certificate: &Cid, index: u32) -> Result<Self> {
        let Certificate { header, round, votes, .. } = Certificate::read(source, certificate)?;
        let header = Header::read(source, &header)?;
        let body = Body::read(source, &header.body)?;
        let Some(Transaction::Batch(batch)) = body.transactions.get(index as usize) else {
            return Err(Error::Unproven(format!("block {} has no batch at place {index}", header.height)));
        };
        let path = merkle::path(&body.leaves()?, index as usize);
        Ok(Self { header, round, votes, batch: Batch::read(source, batch)?, index, path })
    }

    /// Checks every step from the crawler's signature to `chain`, and returns the block's signers.
    pub fn check<'a>(&self, chain: &'a Chain) -> Result<Vec<&'a Validator>> {
        let Self { header, batch, .. } = self;
        require(batch.statement.chain == Digest::in_cid(&chain.id()), "the batch is for another chain")?;
        require(
            chain.crawler_name(&batch.statement.crawler).is_some(),
            "the chain has not admitted the crawler",
        )?;
        batch.check()?;
        require(header.count as usize <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let leaf = Transaction::Batch(*batch.to_block(HASH)?.cid()).leaf()?;
        let root = merkle::root_from_path(leaf, self.index.into(), header.count.into(), &self.path);
        require(root == Some(header.merkle), "the batch is not in the block")?;
        Certificate::new(*header.to_block(HASH)?.cid(), self.round, self.votes.clone()).check(chain, header)
    }
}

typed_node!(
    "receipt",
    1,
    /// A [`Commitment`] that travels with a copy of a crawl.
    #[non_exhaustive]
    pub struct Receipt {
        /// The chain's genesis block.
        pub chain: Cid,
        /// The commitment in dag-cbor. As bytes, its links do not draw in the whole chain.
        pub commitment: ByteBuf,
        /// The batch's entries.
        pub entries: Cid,
    }
);

impl Receipt {
    /// Wraps a commitment on `chain`.
    pub fn new(chain: Cid, commitment: &Commitment) -> Result<Self> {
        let (kind, v) = Default::default();
        let entries = commitment.batch.statement.entries;
        Ok(Self { kind, v, chain, commitment: cbor::encode(commitment)?.into(), entries })
    }

    /// Unwraps the commitment, without checking it.
    pub fn open(&self) -> Result<Commitment> {
        let commitment: Commitment = cbor::decode_canonical(&self.commitment)?;
        require(
            commitment.batch.statement.entries == self.entries,
            "a receipt links to another batch's entries",
        )?;
        Ok(commitment)
    }
}
