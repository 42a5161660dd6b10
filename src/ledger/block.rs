//! A chain's blocks, and the votes that make one final.

use serde::{Deserialize, Serialize};

use super::{Chain, HASH, Validator};
use crate::error::require;
use crate::keys::Signature;
use crate::store::dag::cbor::{self, Node};
use crate::store::{Cid, typed_node};
use crate::{Digest, Error, Result, Time, merkle};

/// The most transactions in one block.
pub const MAX_TRANSACTIONS: usize = 1024;
const VOTE_DOMAIN: &[u8] = b"warchain vote 1\0";

/// One change to the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transaction {
    /// Commits a [`Batch`](super::Batch).
    Batch(Cid),
}

impl Transaction {
    pub(crate) fn leaf(&self) -> Result<Digest> {
        Ok(merkle::leaf(&cbor::encode(self)?))
    }
}

typed_node!(
    "body",
    1,
    /// The transactions of one block.
    #[non_exhaustive]
    pub struct Body {
        /// In order.
        pub transactions: Vec<Transaction>,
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
    #[non_exhaustive]
    pub struct Header {
        /// The block's number, from 1.
        pub height: u64,
        /// When it was proposed; always after its parent.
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

/// A block that nobody has voted on yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// Its header.
    pub header: Header,
    /// Its transactions.
    pub body: Body,
}

impl Proposal {
    /// The block after `tip`, which is a certificate's CID and its header; `None` starts the chain.
    pub fn new(
        chain: &Chain,
        tip: Option<(Cid, &Header)>,
        transactions: Vec<Transaction>,
        now: Time,
    ) -> Result<Self> {
        require(transactions.len() <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let (height, earlier, parent) = match tip {
            None => (1, chain.genesis().time, chain.id()),
            Some((_, header)) => (header.height + 1, header.time, *header.to_block(HASH)?.cid()),
        };
        let (kind, v) = Default::default();
        let body = Body { kind, v, transactions };
        let validators = chain.validators_hash()?;
        let (kind, v) = Default::default();
        let header = Header {
            kind,
            v,
            height,
            time: now.max(Time(earlier.0.saturating_add(1))),
            parent,
            certificate: tip.map(|(certificate, _)| certificate),
            validators,
            next: validators,
            count: body.transactions.len() as u32,
            merkle: merkle::root(&body.leaves()?),
            body: *body.to_block(HASH)?.cid(),
        };
        Ok(Self { header, body })
    }
}

/// The two votes of a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VoteKind {
    /// The first.
    Prevote = 1,
    /// The second, which certificates hold.
    Precommit = 2,
}

/// What a validator signs to vote for a header's digest, or for none.
pub fn vote_bytes(chain: &Cid, kind: VoteKind, height: u64, round: u32, header: Option<Digest>) -> Vec<u8> {
    let header = header.as_ref().map_or(&[][..], |digest| &digest.0);
    [
        VOTE_DOMAIN,
        &Digest::in_cid(chain).0,
        &[kind as u8],
        &height.to_be_bytes(),
        &round.to_be_bytes(),
        header,
    ]
    .concat()
}

/// A validator's place in the set, and its signature on a precommit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote(pub u16, pub Signature);

typed_node!(
    "certificate",
    1,
    /// The votes that make a header final.
    #[non_exhaustive]
    pub struct Certificate {
        /// The header.
        pub header: Cid,
        /// The round in which it was decided.
        pub round: u32,
        /// The precommits, by validator.
        pub votes: Vec<Vote>,
    }
);

impl Certificate {
    /// Holds `votes` for `header`, unchecked.
    pub fn new(header: Cid, round: u32, votes: Vec<Vote>) -> Self {
        let (kind, v) = Default::default();
        Self { kind, v, header, round, votes }
    }

    /// Checks that more than two thirds of the stake signed `header`, and returns the signers.
    pub fn check<'a>(&self, chain: &'a Chain, header: &Header) -> Result<Vec<&'a Validator>> {
        require(*header.to_block(HASH)?.cid() == self.header, "the certificate is for another header")?;
        require(
            header.validators == chain.validators_hash()?,
            "the header names other validators than the chain has",
        )?;
        require(
            self.votes.is_sorted_by(|a, b| a.0 < b.0),
            "the certificate's votes repeat or are out of order",
        )?;
        let digest = Digest::in_cid(&self.header);
        let signed = vote_bytes(&chain.id(), VoteKind::Precommit, header.height, self.round, Some(digest));
        let signer = |Vote(place, signature): &Vote| {
            let validator = chain.validators().get(usize::from(*place));
            let valid = validator.filter(|validator| validator.key.verifies(&signed, signature));
            valid.ok_or_else(|| Error::Unproven(format!("a signature on block {} is invalid", header.height)))
        };
        let signers = self.votes.iter().map(signer).collect::<Result<Vec<_>>>()?;
        let stake: u64 = signers.iter().map(|signer| signer.stake).sum();
        require(
            3 * stake > 2 * chain.total_stake(),
            "no more than two thirds of the stake signed the block",
        )?;
        Ok(signers)
    }
}
