//! The write-ahead log: what a validator has seen and signed at one height, and the rules against contradicting it.
//! It is on disk before any signature is sent, so a killed validator restarts with the same lock and votes.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_store::dag::cbor;
use warchain_store::{self, Cid};

use crate::chain::{SignedVote, VoteKind, vote_bytes};
use crate::consensus::ChainStorage;
use crate::consensus::input::{Input, KEPT_ROUNDS, is_lock};
use crate::consensus::message::{Proposal, WireDraft};

const FILE: &str = "journal";
const VERSION: u8 = 2;
/// One record, with a checksum over the whole file.
const FIRST_VERSION: u8 = 1;
const DRAFT_VERSION: u8 = 1;
/// The file is written anew, without the old rounds, once this much was appended to it.
const MAX_APPENDED_BYTES: usize = 256 << 10;

/// A file's first record holds all that is kept, and each later one what is new.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub key: PublicKey,
    pub height: u64,
    /// The votes, proposals and polkas that were seen.
    pub inputs: Vec<Input>,
    /// What the key signed in the last rounds, and the precommit that it is locked on.
    pub votes: Vec<SignedVote>,
    pub proposals: Vec<Proposal>,
}

pub(crate) struct WriteAheadLog {
    pub held: Record,
    /// What the file has, and how many bytes were appended to it.
    saved: Option<(Record, usize)>,
    has_unsaved_signature: bool,
}

impl WriteAheadLog {
    pub fn new(key: PublicKey, height: u64) -> Self {
        let (inputs, votes, proposals) = Default::default();
        Self::of(Record { key, height, inputs, votes, proposals })
    }

    fn of(held: Record) -> Self {
        Self { held, saved: None, has_unsaved_signature: false }
    }

    /// What can be read of the file, and whether that is all of it.
    pub fn read(storage: &impl ChainStorage) -> Result<(Option<Self>, bool)> {
        let Some(bytes) = storage.read_file(FILE)? else { return Ok((None, true)) };
        if let Some((content, _)) = bytes.split_last_chunk().filter(|(it, sum)| Digest::of(it).0 == **sum) {
            return Ok((unversioned(FIRST_VERSION, content)?.map(Self::of), true));
        }
        let (mut rest, mut all) = (&bytes[..], None::<Record>);
        while let Some(content) = take_record(&mut rest) {
            let Some(record) = unversioned::<Record>(VERSION, content)? else { break };
            match &mut all {
                Some(all) => {
                    all.inputs.extend(record.inputs);
                    all.votes.extend(record.votes);
                    all.proposals.extend(record.proposals);
                }
                None => all = Some(record),
            }
        }
        let is_whole = all.is_some() && rest.is_empty();
        Ok((all.map(Self::of), is_whole))
    }

    /// Stores what is new, with the `log` that led to it, if something was signed since the last time.
    pub fn save(&mut self, storage: &mut impl ChainStorage, log: &[Input]) -> Result<()> {
        if !self.has_unsaved_signature {
            return Ok(());
        }
        let Some((saved, appended)) = self.saved.take().filter(|it| it.1 < MAX_APPENDED_BYTES) else {
            return self.write(storage, log);
        };
        let bytes = framed(&Record {
            inputs: without(log, &saved.inputs),
            votes: without(&self.held.votes, &saved.votes),
            proposals: without(&self.held.proposals, &saved.proposals),
            ..saved
        })?;
        storage.append_to_file(FILE, &bytes)?;
        self.prune(log);
        (self.saved, self.has_unsaved_signature) = (Some((self.held.clone(), appended + bytes.len())), false);
        Ok(())
    }

    pub fn write(&mut self, storage: &mut impl ChainStorage, log: &[Input]) -> Result<()> {
        self.prune(log);
        storage.write_file(FILE, &framed(&self.held)?)?;
        (self.saved, self.has_unsaved_signature) = (Some((self.held.clone(), 0)), false);
        Ok(())
    }

    fn prune(&mut self, log: &[Input]) {
        let (first, lock) = (self.first_kept_round(), self.lock());
        self.held.inputs = log.to_vec();
        self.held.votes.retain(|vote| vote.round >= first || Some(*vote) == lock);
        self.held.proposals.retain(|proposal| proposal.round >= first);
    }

    /// The latest round in which the key has voted. It signs nothing new in an earlier one.
    pub fn round(&self) -> u32 {
        self.held.votes.iter().map(|vote| vote.round).max().unwrap_or_default()
    }

    fn first_kept_round(&self) -> u32 {
        self.round().saturating_sub(KEPT_ROUNDS)
    }

    /// The key's latest precommit for a header.
    pub fn lock(&self) -> Option<SignedVote> {
        self.held.votes.iter().filter(|vote| is_lock(vote)).max_by_key(|vote| vote.round).copied()
    }

    pub fn vote_in(&self, round: u32, kind: VoteKind) -> Option<SignedVote> {
        self.held.votes.iter().find(|it| (it.round, it.kind) == (round, kind)).copied()
    }

    /// Signs `vote`, whose own signature is ignored, or gives the vote that its round and kind have
    /// already. `None` if the key has voted at a later step. `polka` is the latest round with a polka
    /// for the vote's header: only that frees a prevote from a lock on another.
    pub fn sign_vote(
        &mut self,
        chain: &Cid,
        key: &SecretKey,
        mut vote: SignedVote,
        polka: Option<u32>,
    ) -> Option<SignedVote> {
        if self.held.votes.iter().any(|it| (it.round, it.kind) >= (vote.round, vote.kind)) {
            return self.vote_in(vote.round, vote.kind);
        }
        let forbids = |lock: SignedVote| lock.header != vote.header && polka < Some(lock.round);
        if vote.kind == VoteKind::Prevote && self.lock().is_some_and(forbids) {
            vote.header = None;
        }
        vote.signature = key.sign(&vote_bytes(chain, vote.kind, self.held.height, vote.round, vote.header));
        self.held.votes.push(vote);
        self.has_unsaved_signature = true;
        Some(vote)
    }

    /// Signs a proposal, unless its round has one already or is past.
    pub fn sign_proposal(
        &mut self,
        chain: &Cid,
        key: &SecretKey,
        round: u32,
        locked: Option<u32>,
        header: Digest,
    ) -> Option<Proposal> {
        if round < self.round() || self.held.proposals.iter().any(|it| it.round == round) {
            return None;
        }
        let proposal = Proposal::signed(chain, key, self.held.height, round, locked, header);
        self.held.proposals.push(proposal);
        self.has_unsaved_signature = true;
        Some(proposal)
    }

    /// Adds this key's votes as peers have sent them. Returns whether any was new.
    pub fn adopt(&mut self, votes: impl Iterator<Item = SignedVote>) -> bool {
        let known = self.held.votes.len();
        for vote in votes {
            let is_later_lock = is_lock(&vote) && self.lock().is_none_or(|lock| lock.round < vote.round);
            if (is_later_lock || vote.round >= self.first_kept_round())
                && self.vote_in(vote.round, vote.kind).is_none()
            {
                self.held.votes.push(vote);
                self.has_unsaved_signature = true;
            }
        }
        known != self.held.votes.len()
    }
}

/// Saves a block that gets a vote. If all its voters were killed, nobody else might have it.
pub(crate) fn save_draft(storage: &mut impl ChainStorage, header: &Digest, wire: &WireDraft) -> Result<()> {
    storage.write_file(&header.to_string(), &versioned(DRAFT_VERSION, wire)?)
}

/// A damaged file counts as missing, since it will not give the header's digest.
pub(crate) fn read_draft(storage: &impl ChainStorage, header: &Digest) -> Result<Option<WireDraft>> {
    let bytes = storage.read_file(&header.to_string())?;
    Ok(bytes.and_then(|bytes| unversioned(DRAFT_VERSION, &bytes).ok().flatten()))
}

pub(crate) fn remove_drafts_except<'a>(
    storage: &mut impl ChainStorage,
    kept: impl IntoIterator<Item = &'a Digest>,
) -> Result<()> {
    storage.remove_files_except(&Vec::from_iter(kept.into_iter().map(Digest::to_string).chain([FILE.into()])))
}

fn without<T: Clone + PartialEq>(all: &[T], known: &[T]) -> Vec<T> {
    all.iter().filter(|it| !known.contains(it)).cloned().collect()
}

fn framed(record: &Record) -> Result<Vec<u8>> {
    let content = versioned(VERSION, record)?;
    Ok([&(content.len() as u32).to_be_bytes()[..], &content, &Digest::of(&content).0].concat())
}

/// `None` at the end, and at a record that is cut short or damaged.
fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (content, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    (_, *bytes) = rest.split_first_chunk().filter(|(sum, _)| Digest::of(content).0 == **sum)?;
    Some(content)
}

fn versioned(version: u8, value: &impl Serialize) -> Result<Vec<u8>> {
    Ok([vec![version], cbor::encode(value)?].concat())
}

fn unversioned<T: serde::de::DeserializeOwned>(expected: u8, bytes: &[u8]) -> Result<Option<T>> {
    match bytes.split_first() {
        Some((&version, rest)) if version == expected => Ok(Some(cbor::decode(rest)?)),
        Some((&version, _)) => Err(Error::from(warchain_store::Error::Version {
            what: "the journal".into(),
            version: version.into(),
        })),
        None => Ok(None),
    }
}
