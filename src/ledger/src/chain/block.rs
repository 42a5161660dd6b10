//! A chain's blocks.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time};
use warchain_formats::merkle;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::{Cid, typed_node};

use super::{HASH, MAX_BATCH_ENTRIES};

/// The most transactions in one block.
pub const MAX_TRANSACTIONS: usize = 128;
/// The most entries in one block's batches, which then take 7 MiB.
pub const MAX_BLOCK_ENTRIES: usize = 8 * MAX_BATCH_ENTRIES;

/// A batch's crawler as the roll knew it then: its place among the members, and its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author(pub u32, pub String);

/// One change to the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transaction {
    /// Commits a [`Batch`](super::Batch).
    Batch(Cid, Author),
    /// Counts a [`Ballot`](super::Ballot).
    Ballot(Cid),
    /// Takes the stake behind a [`DoubleVote`](super::DoubleVote).
    Evidence(Cid),
    /// Records an [`Audit`](super::Audit).
    Audit(Cid),
}

impl Transaction {
    /// The node that it links to.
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
    pub struct Body {
        /// In order.
        pub transactions: Vec<Transaction>,
        /// The [`Roll`](super::Roll) after them.
        pub roll: Cid,
        /// The [`Lineage`](super::Lineage) of this block's validators, unless they are the first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub lineage: Option<Cid>,
    }
);

impl Body {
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
        /// The certificate of the header before. Nodes may collect different ones, so it is fixed here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub certificate: Option<Cid>,
        /// The hash of the validators who vote on this block.
        pub validators: Digest,
        /// The hash of those who vote on the next.
        pub next: Digest,
        /// How many transactions there are.
        pub count: u32,
        /// Their RFC 6962 root.
        pub merkle: Digest,
        /// Their [`Body`].
        pub body: Cid,
    }
);

impl Header {
    /// Its CID.
    pub fn cid(&self) -> Result<Cid> {
        Ok(*self.to_block(HASH)?.cid())
    }
}
