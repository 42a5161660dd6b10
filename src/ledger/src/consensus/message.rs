//! The messages between replicas. `docs/reference/formats/format.md` gives the bytes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_store::Cid;

use crate::LedgerError::BrokenRule;
use crate::chain::{
    BlockDraft, Entries, MAX_TRANSACTIONS, QuorumCertificate, SignedHeader, SignedVote, Submission,
    ValidatorSet, Vote, VoteKind, vote_bytes,
};

const PROPOSAL_DOMAIN: &[u8] = b"warchain proposal 1\0";
const HEARTBEAT_DOMAIN: &[u8] = b"warchain pulse 1\0";
/// Up to this many entries travel with their batch. More are asked for, so that they come only once.
pub(crate) const INLINE_ENTRIES: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Message {
    /// Opens a link, and follows each new block.
    Status {
        chain: Digest,
        height: u64,
        head: Digest,
    },
    Offer(WireSubmission),
    Refusal(Cid, String),
    WantEntries(Cid),
    /// Answers that, with nothing if they are not available.
    Entries(Cid, Option<Bytes>),
    WantBlock(u64),
    Block(Box<SignedHeader>, WireDraft),
    Proposal(Proposal, WireDraft),
    Vote(SignedVote),
    Polka(Polka),
    #[serde(rename = "pulse")]
    Heartbeat(Heartbeat),
}

/// A submission, and perhaps its entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WireSubmission(pub Bytes, pub Option<Bytes>);

impl WireSubmission {
    pub fn new(submission: &Submission, entries: Option<&Entries>, most_entries: usize) -> Self {
        let entries = entries.filter(|_| submission.entry_count() <= most_entries);
        Self(submission.block().data().clone(), entries.map(|it| it.block().data().clone()))
    }
}

/// A [`BlockDraft`]. The receiver makes the block from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WireDraft {
    pub time: Time,
    pub certificate: Option<QuorumCertificate>,
    #[serde(rename = "parcels")]
    pub items: Vec<WireSubmission>,
}

impl WireDraft {
    pub fn new(draft: &BlockDraft, item: impl FnMut(&Submission) -> Result<WireSubmission>) -> Result<Self> {
        let items = draft.submissions.iter().map(item).collect::<Result<_>>()?;
        Ok(Self { time: draft.time, certificate: draft.certificate.clone(), items })
    }

    pub fn draft(&self) -> Result<BlockDraft> {
        BrokenRule.unless(self.items.len() <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let submissions =
            self.items.iter().map(|it| Submission::decode(it.0.clone())).collect::<Result<_>>()?;
        Ok(BlockDraft { time: self.time, certificate: self.certificate.clone(), submissions })
    }
}

/// A header that a round's proposer puts to the vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub height: u64,
    pub round: u32,
    /// The round in which it got a quorum of prevotes, if it is proposed again.
    pub locked: Option<u32>,
    pub header: Digest,
    pub signature: Signature,
}

impl Proposal {
    pub fn signed(
        chain: &Cid,
        key: &SecretKey,
        height: u64,
        round: u32,
        locked: Option<u32>,
        header: Digest,
    ) -> Self {
        let unsigned = Self { height, round, locked, header, signature: Signature([0; 64]) };
        Self { signature: key.sign(&unsigned.signed_bytes(chain)), ..unsigned }
    }

    pub fn proposer(&self, set: &ValidatorSet) -> PublicKey {
        set[proposer(set.len(), self.height, self.round)].key
    }

    pub fn check(&self, chain: &Cid, set: &ValidatorSet) -> Result<()> {
        let is_signed = self.proposer(set).verifies(&self.signed_bytes(chain), &self.signature);
        BrokenRule
            .unless(is_signed && self.locked < Some(self.round), "a proposal is not its round's proposer's")
    }

    fn signed_bytes(&self, chain: &Cid) -> Vec<u8> {
        let rounds = [self.round.into(), self.locked.map_or(-1, i64::from)].map(i64::to_be_bytes).concat();
        [PROPOSAL_DOMAIN, &Digest::in_cid(chain).0, &self.height.to_be_bytes(), &rounds, &self.header.0]
            .concat()
    }
}

/// Tendermint's name for a quorum of prevotes for one header. It is sent whole, since equivocation can hide it from
/// a node that counts single votes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Polka {
    pub height: u64,
    pub round: u32,
    pub header: Digest,
    pub votes: Vec<Vote>,
}

impl Polka {
    pub fn check(&self, chain: &Cid, set: &ValidatorSet) -> Result<()> {
        let signed = vote_bytes(chain, VoteKind::Prevote, self.height, self.round, Some(self.header));
        Vote::check_quorum(&self.votes, &signed, set).map(drop)
    }
}

/// A validator's signed statement that it is running, and of its height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub key: PublicKey,
    pub height: u64,
    pub time: Time,
    /// Whether it has just started, and waits to hear from the others.
    pub is_asking: bool,
    pub signature: Signature,
}

impl Heartbeat {
    pub fn signed(chain: &Cid, key: &SecretKey, height: u64, time: Time, is_asking: bool) -> Self {
        let unsigned = Self { key: key.public(), height, time, is_asking, signature: Signature([0; 64]) };
        Self { signature: key.sign(&unsigned.signed_bytes(chain)), ..unsigned }
    }

    pub fn check(&self, chain: &Cid) -> Result<()> {
        let is_signed = self.key.verifies(&self.signed_bytes(chain), &self.signature);
        BrokenRule.unless(is_signed, "a heartbeat's signature is invalid")
    }

    fn signed_bytes(&self, chain: &Cid) -> Vec<u8> {
        let numbers = [self.height.to_be_bytes(), self.time.0.to_be_bytes()].concat();
        [HEARTBEAT_DOMAIN, &Digest::in_cid(chain).0, &numbers, &[self.is_asking.into()]].concat()
    }
}

/// The index of the proposer. Validators rotate equally; stake only weights votes.
pub fn proposer(validators: usize, height: u64, round: u32) -> usize {
    (height.wrapping_add(round.into()) % validators as u64) as usize
}
