//! What members send to a chain, before a block makes it a transaction.

use bytes::Bytes;
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Block, Cid, Codec};

use super::{Ballot, Batch, Equivocation, HASH, Membership, StorageAudit, Transaction};
use crate::LedgerError::BrokenRule;

const MAX_NODE_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub enum SubmissionKind {
    Batch(Batch),
    Ballot(Ballot),
    Evidence(Equivocation),
    Audit(StorageAudit),
}

/// A well-formed dag-cbor node. Nothing else about it is checked yet.
#[derive(Clone, Debug)]
pub struct Submission {
    block: Block,
    content: SubmissionKind,
}

impl Submission {
    /// Reads the one encoding of a batch, ballot, audit or piece of evidence.
    pub fn decode(bytes: Bytes) -> Result<Self> {
        BrokenRule.unless(bytes.len() <= MAX_NODE_BYTES, "a transaction is over the limit of 1 KiB")?;
        let block = Block::new(Codec::DagCbor, HASH, bytes)?;
        let content = match cbor::type_of(&block).as_deref() {
            Some(Batch::TYPE) => SubmissionKind::Batch(cbor::decode_canonical(block.data())?),
            Some(Ballot::TYPE) => SubmissionKind::Ballot(cbor::decode_canonical(block.data())?),
            Some(Equivocation::TYPE) => SubmissionKind::Evidence(cbor::decode_canonical(block.data())?),
            Some(StorageAudit::TYPE) => SubmissionKind::Audit(cbor::decode_canonical(block.data())?),
            _ => return Err(BrokenRule.because("a transaction is of no known kind")),
        };
        Ok(Self { block, content })
    }

    pub fn of(node: &impl TypedNode) -> Result<Self> {
        Self::decode(cbor::encode(node)?.into())
    }

    pub fn cid(&self) -> Cid {
        *self.block.cid()
    }

    pub fn block(&self) -> &Block {
        &self.block
    }

    pub fn content(&self) -> &SubmissionKind {
        &self.content
    }

    pub fn batch(&self) -> Option<&Batch> {
        if let SubmissionKind::Batch(batch) = &self.content { Some(batch) } else { None }
    }

    /// The key under which a chain commits a batch or an audit only once.
    pub fn slot(&self) -> Option<Vec<u8>> {
        match &self.content {
            SubmissionKind::Batch(batch) => Some(batch.statement.slot()),
            SubmissionKind::Audit(audit) => Some(audit.content.slot()),
            _ => None,
        }
    }

    pub fn entry_count(&self) -> usize {
        self.batch().map_or(0, |batch| batch.statement.count as usize)
    }

    pub fn signer(&self) -> PublicKey {
        match &self.content {
            SubmissionKind::Batch(batch) => batch.statement.crawler,
            SubmissionKind::Ballot(ballot) => ballot.choice.voter,
            SubmissionKind::Evidence(evidence) => evidence.key,
            SubmissionKind::Audit(audit) => audit.content.auditor,
        }
    }

    /// Checks all that needs neither the chain's state nor the entries.
    pub fn check(&self, chain: &Cid) -> Result<()> {
        let for_chain =
            |named| BrokenRule.unless(named == Digest::in_cid(chain), "the transaction is for another chain");
        match &self.content {
            SubmissionKind::Batch(batch) => for_chain(batch.statement.chain).and_then(|()| batch.check()),
            SubmissionKind::Ballot(ballot) => for_chain(ballot.choice.chain).and_then(|()| ballot.check()),
            SubmissionKind::Evidence(evidence) => evidence.check(chain),
            SubmissionKind::Audit(audit) => {
                for_chain(audit.content.chain).and_then(|()| audit.check_signature())
            }
        }
    }

    /// Its transaction in a block at `height` and `time`, and the membership after it if that differs.
    pub fn apply(
        &self,
        membership: &Membership,
        height: u64,
        time: Time,
    ) -> Result<(Transaction, Option<Membership>)> {
        let (transaction, membership) = match &self.content {
            SubmissionKind::Batch(batch) => {
                let author = membership.author(&batch.statement.crawler)?;
                return Ok((Transaction::Batch(self.cid(), author), None));
            }
            SubmissionKind::Audit(audit) => {
                membership.author(&audit.content.auditor)?;
                return audit.content.check_at(time).map(|()| (Transaction::Audit(self.cid()), None));
            }
            SubmissionKind::Ballot(it) => {
                (Transaction::Ballot(self.cid()), membership.count(&it.choice, height, time)?)
            }
            SubmissionKind::Evidence(it) => {
                (Transaction::Evidence(self.cid()), membership.slash(&it.key, height)?)
            }
        };
        // A membership that outgrows its block must fail this transaction, and not every block with it.
        membership.to_block(HASH)?;
        Ok((transaction, Some(membership)))
    }
}
