//! What members send to a chain, before a block makes it a transaction.

use bytes::Bytes;
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::{Block, Cid, Codec};

use super::{Audit, Ballot, Batch, DoubleVote, HASH, Roll, Transaction};
use crate::LedgerError::BrokenRule;

const MAX_NODE_BYTES: usize = 1024;

/// The kinds of submission.
#[derive(Clone, Debug)]
pub enum Content {
    /// Captures.
    Batch(Batch),
    /// A vote on the roll.
    Ballot(Ballot),
    /// A double vote.
    Evidence(DoubleVote),
    /// What an audit of copies found.
    Audit(Audit),
}

/// A well-formed node. Nothing else about it is checked yet.
#[derive(Clone, Debug)]
pub struct Submission {
    block: Block,
    content: Content,
}

impl Submission {
    /// Reads the one encoding of a batch, ballot, audit or piece of evidence.
    pub fn decode(bytes: Bytes) -> Result<Self> {
        BrokenRule.unless(bytes.len() <= MAX_NODE_BYTES, "a transaction is over the limit of 1 KiB")?;
        let block = Block::new(Codec::DagCbor, HASH, bytes)?;
        let content = match cbor::type_of(&block).as_deref() {
            Some(Batch::TYPE) => Content::Batch(cbor::decode_canonical(block.data())?),
            Some(Ballot::TYPE) => Content::Ballot(cbor::decode_canonical(block.data())?),
            Some(DoubleVote::TYPE) => Content::Evidence(cbor::decode_canonical(block.data())?),
            Some(Audit::TYPE) => Content::Audit(cbor::decode_canonical(block.data())?),
            _ => return Err(BrokenRule.because("a transaction is of no known kind")),
        };
        Ok(Self { block, content })
    }

    /// Wraps a batch, ballot, audit or piece of evidence.
    pub fn of(node: &impl Node) -> Result<Self> {
        Self::decode(cbor::encode(node)?.into())
    }

    /// Its CID.
    pub fn cid(&self) -> Cid {
        *self.block.cid()
    }

    /// Its block.
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// What it says.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// The batch, if it is one.
    pub fn batch(&self) -> Option<&Batch> {
        if let Content::Batch(batch) = &self.content { Some(batch) } else { None }
    }

    /// What a chain commits only once, for a batch or an audit.
    pub fn slot(&self) -> Option<Vec<u8>> {
        match &self.content {
            Content::Batch(batch) => Some(batch.statement.slot()),
            Content::Audit(audit) => Some(audit.content.slot()),
            _ => None,
        }
    }

    /// How many entries it brings.
    pub fn entry_count(&self) -> usize {
        self.batch().map_or(0, |batch| batch.statement.count as usize)
    }

    /// Whose signatures it bears.
    pub fn signer(&self) -> PublicKey {
        match &self.content {
            Content::Batch(batch) => batch.statement.crawler,
            Content::Ballot(ballot) => ballot.choice.voter,
            Content::Evidence(evidence) => evidence.key,
            Content::Audit(audit) => audit.content.auditor,
        }
    }

    /// Checks all that needs neither the chain's state nor the entries.
    pub fn check(&self, chain: &Cid) -> Result<()> {
        let for_chain =
            |named| BrokenRule.unless(named == Digest::in_cid(chain), "the transaction is for another chain");
        match &self.content {
            Content::Batch(batch) => for_chain(batch.statement.chain).and_then(|()| batch.check()),
            Content::Ballot(ballot) => for_chain(ballot.choice.chain).and_then(|()| ballot.check()),
            Content::Evidence(evidence) => evidence.check(chain),
            Content::Audit(audit) => for_chain(audit.content.chain).and_then(|()| audit.check_signature()),
        }
    }

    /// Its transaction in a block at `height` and `time`, and the roll after it if that differs.
    pub fn apply(&self, roll: &Roll, height: u64, time: Time) -> Result<(Transaction, Option<Roll>)> {
        let (transaction, roll) = match &self.content {
            Content::Batch(batch) => {
                return Ok((Transaction::Batch(self.cid(), roll.author(&batch.statement.crawler)?), None));
            }
            Content::Audit(audit) => {
                roll.author(&audit.content.auditor)?;
                return audit.content.check_at(time).map(|()| (Transaction::Audit(self.cid()), None));
            }
            Content::Ballot(it) => (Transaction::Ballot(self.cid()), roll.count(&it.choice, height, time)?),
            Content::Evidence(it) => (Transaction::Evidence(self.cid()), roll.slash(&it.key, height)?),
        };
        // A roll that outgrows its block must fail this transaction, and not every block with it.
        roll.to_block(HASH)?;
        Ok((transaction, Some(roll)))
    }
}
