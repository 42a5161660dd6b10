//! A chain's blocks.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time};
use warchain_formats::merkle;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, typed_node};

use super::{HASH, MAX_BATCH_ENTRIES};

pub const MAX_TRANSACTIONS: usize = 128;
/// The most entries in one block's batches, which then take 7 MiB.
pub const MAX_BLOCK_ENTRIES: usize = 8 * MAX_BATCH_ENTRIES;

/// A batch's crawler at the time of the commit: its index among the members, and its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author(pub u32, pub String);

/// One change to the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transaction {
    Batch(Cid, Author),
    Ballot(Cid),
    /// Takes the stake behind an [`Equivocation`](super::Equivocation).
    Evidence(Cid),
    Audit(Cid),
}

impl Transaction {
    pub fn cid(&self) -> &Cid {
        let (Self::Batch(cid, _) | Self::Ballot(cid) | Self::Evidence(cid) | Self::Audit(cid)) = self;
        cid
    }

    pub fn leaf(&self) -> Result<Digest> {
        Ok(merkle::leaf(&cbor::encode(self)?))
    }
}

typed_node!(
    "body",
    1,
    /// The transactions of one block, and the state that they lead to.
    pub struct BlockBody {
        pub transactions: Vec<Transaction>,
        #[serde(rename = "roll")]
        pub membership: Cid,
        /// The [`ValidatorHistory`](super::ValidatorHistory) of this block's validators, unless they are the first.
        #[serde(rename = "lineage", default, skip_serializing_if = "Option::is_none")]
        pub set_changes: Option<Cid>,
    }
);

impl BlockBody {
    pub(super) fn leaves(&self) -> Result<Vec<Digest>> {
        self.transactions.iter().map(Transaction::leaf).collect()
    }
}

typed_node!(
    "header",
    1,
    /// What validators vote on.
    pub struct Header {
        /// The block's number, from 1.
        pub height: u64,
        /// When it was proposed; after its parent, unless that was dated over a year too late.
        pub time: Time,
        /// The header before, or the genesis block.
        pub parent: Cid,
        /// The parent's certificate. Nodes may collect different votes, so the next block settles on one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub certificate: Option<Cid>,
        /// The hash of the validators who vote on this block.
        pub validators: Digest,
        /// The hash of those who vote on the next.
        pub next: Digest,
        pub count: u32,
        /// Their RFC 6962 root.
        pub merkle: Digest,
        pub body: Cid,
    }
);

impl Header {
    pub fn cid(&self) -> Result<Cid> {
        Ok(*self.to_block(HASH)?.cid())
    }
}
