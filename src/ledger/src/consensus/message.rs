//! What replicas say to each other. `docs/format.md` gives the bytes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_store::Cid;

use crate::LedgerError::BrokenRule;
use crate::chain::{
    Certificate, Draft, Entries, MAX_TRANSACTIONS, Sealed, SignedVote, Submission, Validators, Vote,
    VoteKind, vote_bytes,
};

const PROPOSAL_DOMAIN: &[u8] = b"warchain proposal 1\0";
const PULSE_DOMAIN: &[u8] = b"warchain pulse 1\0";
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
    /// Something to commit.
    Offer(Parcel),
    /// Why an offer was not taken.
    Refusal(Cid, String),
    /// Asks for the entries of a batch.
    WantEntries(Cid),
    /// Answers that, with nothing if they are not at hand.
    Entries(Cid, Option<Bytes>),
    /// Asks for the block at a height.
    WantBlock(u64),
    Block(Box<Sealed>, Bundle),
    Proposal(Proposal, Bundle),
    Vote(SignedVote),
    Polka(Polka),
    Pulse(Pulse),
}

/// A submission, and perhaps its entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parcel(pub Bytes, pub Option<Bytes>);

impl Parcel {
    pub fn new(submission: &Submission, entries: Option<&Entries>, most_entries: usize) -> Self {
        let entries = entries.filter(|_| submission.entry_count() <= most_entries);
        Self(submission.block().data().clone(), entries.map(|it| it.block().data().clone()))
    }
}

/// A [`Draft`]. The receiver makes the block from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub time: Time,
    pub certificate: Option<Certificate>,
    pub parcels: Vec<Parcel>,
}

impl Bundle {
    pub fn new(draft: &Draft, parcel: impl FnMut(&Submission) -> Result<Parcel>) -> Result<Self> {
        let parcels = draft.submissions.iter().map(parcel).collect::<Result<_>>()?;
        Ok(Self { time: draft.time, certificate: draft.certificate.clone(), parcels })
    }

    pub fn draft(&self) -> Result<Draft> {
        BrokenRule.unless(self.parcels.len() <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let submissions =
            self.parcels.iter().map(|it| Submission::decode(it.0.clone())).collect::<Result<_>>()?;
        Ok(Draft { time: self.time, certificate: self.certificate.clone(), submissions })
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

    pub fn proposer(&self, set: &Validators) -> PublicKey {
        set[proposer(set.len(), self.height, self.round)].key
    }

    pub fn check(&self, chain: &Cid, set: &Validators) -> Result<()> {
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

/// A quorum of prevotes for one header. Double votes can hide that from a node that counts singly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Polka {
    pub height: u64,
    pub round: u32,
    pub header: Digest,
    pub votes: Vec<Vote>,
}

impl Polka {
    pub fn check(&self, chain: &Cid, set: &Validators) -> Result<()> {
        let signed = vote_bytes(chain, VoteKind::Prevote, self.height, self.round, Some(self.header));
        Vote::check_quorum(&self.votes, &signed, set).map(drop)
    }
}

/// A validator's word that it is running, and how far its ledger goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pulse {
    pub key: PublicKey,
    pub height: u64,
    pub time: Time,
    /// Whether it has just started, and waits to hear from the others.
    pub is_asking: bool,
    pub signature: Signature,
}

impl Pulse {
    pub fn signed(chain: &Cid, key: &SecretKey, height: u64, time: Time, is_asking: bool) -> Self {
        let unsigned = Self { key: key.public(), height, time, is_asking, signature: Signature([0; 64]) };
        Self { signature: key.sign(&unsigned.signed_bytes(chain)), ..unsigned }
    }

    pub fn check(&self, chain: &Cid) -> Result<()> {
        BrokenRule.unless(
            self.key.verifies(&self.signed_bytes(chain), &self.signature),
            "a pulse's signature is invalid",
        )
    }

    fn signed_bytes(&self, chain: &Cid) -> Vec<u8> {
        let numbers = [self.height.to_be_bytes(), self.time.0.to_be_bytes()].concat();
        [PULSE_DOMAIN, &Digest::in_cid(chain).0, &numbers, &[self.is_asking.into()]].concat()
    }
}

/// The place of the validator who proposes. All take turns alike: stake weighs only votes.
pub fn proposer(validators: usize, height: u64, round: u32) -> usize {
    (height.wrapping_add(round.into()) % validators as u64) as usize
}
