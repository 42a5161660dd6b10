//! Building the next block. Proposers, voters, followers and `check` all use this code: a block is valid only if
//! building it again from its draft gives the same header.

use std::collections::HashSet;
use std::time::Duration;

use warchain_common::{Code, Result, Time};
use warchain_formats::merkle;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Block, Cid};

use super::{
    BlockBody, CLOCK_SKEW, Chain, HASH, Header, MAX_BLOCK_ENTRIES, MAX_TRANSACTIONS, Membership,
    QuorumCertificate, SignedHeader, Submission, ValidatorChange, ValidatorHistory, ValidatorSet,
};
use crate::LedgerError::BrokenRule;

/// How far a new block's time may be from a voter's clock.
pub const CLOCK_TOLERANCE: Duration = Duration::from_secs(30);
/// A block may be earlier than its parent only by more than this. A smaller gap could as well come
/// from a clock that is slow now, and a commit that is dated too early is false evidence.
const LEAST_CORRECTION: Duration = Duration::from_secs(366 * 24 * 3600);
/// The start of 2025, before there was any chain. A clock that shows less is the one that is wrong.
const EARLIEST_CLOCK: Time = Time(1_735_689_600_000_000_000);

/// All that a proposer chooses.
#[derive(Clone, Debug)]
pub struct BlockDraft {
    pub time: Time,
    /// A certificate of the block before, unless this is the first.
    pub certificate: Option<QuorumCertificate>,
    pub submissions: Vec<Submission>,
}

impl BlockDraft {
    pub fn read(source: &impl BlockSource, header: &Header) -> Result<Self> {
        let transactions = BlockBody::read(source, &header.body)?.transactions;
        let submissions =
            transactions.iter().map(|it| Submission::decode(source.block(it.cid())?.data().clone()));
        let certificate = header.certificate.map(|cid| QuorumCertificate::read(source, &cid)).transpose()?;
        Ok(Self { time: header.time, certificate, submissions: submissions.collect::<Result<_>>()? })
    }

    /// Whether a batch whose latest capture time is `latest` may be in a block at `time`.
    pub fn admits(time: Time, latest: Option<Time>) -> Result<()> {
        BrokenRule
            .unless(latest.is_none_or(|it| it <= time.plus(CLOCK_SKEW)), "a capture time lies in the future")
    }
}

/// A chain as it stands after one block, or at its start.
#[derive(Clone, Debug)]
pub struct Tip {
    chain: Chain,
    head: Cid,
    header: Option<Header>,
    membership: Membership,
    set_changes: Option<Cid>,
    signers: ValidatorSet,
    validators: ValidatorSet,
}

/// A block that follows from a draft.
#[derive(Clone, Debug)]
pub struct BuiltBlock {
    pub tip: Tip,
    /// Its nodes, without the batches' entries.
    pub blocks: Vec<Block>,
}

impl Tip {
    /// The chain after `header`, or at its start.
    pub fn read(source: &impl BlockSource, chain: Chain, header: Option<Header>) -> Result<Self> {
        let body = header.as_ref().map(|header| BlockBody::read(source, &header.body)).transpose()?;
        let (membership, set_changes) =
            body.map_or((chain.genesis().membership, None), |body| (body.membership, body.set_changes));
        let membership = Membership::read(source, &membership)?;
        let signers = ValidatorHistory::read_validators(source, &chain, set_changes)?;
        let validators = membership.validators()?;
        let head = header.as_ref().map_or(Ok(chain.id()), Header::cid)?;
        Ok(Self { chain, head, header, validators, membership, set_changes, signers })
    }

    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The CID of the last header, or of the genesis block.
    pub fn head(&self) -> Cid {
        self.head
    }

    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    pub fn height(&self) -> u64 {
        self.header.as_ref().map_or(0, |header| header.height)
    }

    /// The time of the last block, or of the genesis block.
    pub fn time(&self) -> Time {
        self.header.as_ref().map_or(self.chain.genesis().time, |header| header.time)
    }

    /// The time for a block that is proposed `now`. It moves forward even if the clock does not,
    /// unless the last block is so far ahead that its time must be wrong.
    pub fn next_time(&self, now: Time) -> Time {
        if self.is_corrected_by(now) { now } else { now.max(Time(self.time().0.saturating_add(1))) }
    }

    /// Whether the clock disagrees with every time that the next block could have. Block time goes back only to undo
    /// one large jump: if blocks fill the gap, this clock is the wrong one. `time_at` reads a block's time.
    pub fn waits_for_clock(&self, now: Time, time_at: impl Fn(u64) -> Option<Time>) -> bool {
        if !self.is_corrected_by(now) {
            return self.next_time(now).distance(now) > CLOCK_TOLERANCE;
        }
        let (mut low, mut high, mut first_ahead) = (0, self.height(), self.time());
        while low < high {
            let middle = low.midpoint(high);
            match if middle == 0 { Some(self.chain.genesis().time) } else { time_at(middle) } {
                Some(time) if time <= now => low = middle + 1,
                time => (high, first_ahead) = (middle, time.unwrap_or(first_ahead)),
            }
        }
        first_ahead <= now.plus(LEAST_CORRECTION)
    }

    fn is_corrected_by(&self, time: Time) -> bool {
        time >= EARLIEST_CLOCK && time.plus(LEAST_CORRECTION) < self.time()
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    /// The last validator change before the last block.
    pub fn set_changes(&self) -> Option<Cid> {
        self.set_changes
    }

    /// Who voted on the last block.
    pub fn signers(&self) -> &ValidatorSet {
        &self.signers
    }

    /// Who votes on the next.
    pub fn validators(&self) -> &ValidatorSet {
        &self.validators
    }

    /// Makes the next block. This only hashes, so it comes before [`Tip::check`].
    pub fn next(&self, draft: &BlockDraft) -> Result<BuiltBlock> {
        let BlockDraft { time, certificate, submissions } = draft;
        BrokenRule.unless(submissions.len() <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let entries: usize = submissions.iter().map(Submission::entry_count).sum();
        BrokenRule.unless(entries <= MAX_BLOCK_ENTRIES, "a block has too many entries")?;
        let is_later = *time > self.time() || self.is_corrected_by(*time);
        BrokenRule.unless(is_later, "a block's time is not after its parent's")?;
        let follows = certificate.as_ref().map(|it| it.header) == self.header.as_ref().map(|_| self.head);
        BrokenRule.unless(follows, "a block does not follow its parent")?;

        let mut blocks = Vec::from_iter(submissions.iter().map(|it| it.block().clone()));
        let mut keep = |block: Block| (*block.cid(), blocks.push(block)).0;
        let (height, mut membership, mut transactions) =
            (self.height() + 1, self.membership.clone(), Vec::new());
        for submission in submissions {
            let (transaction, changed) = submission.apply(&membership, height, *time)?;
            transactions.push(transaction);
            membership = changed.unwrap_or(membership);
        }
        let set_changes = match self.header.clone().zip(certificate.clone()) {
            Some((header, QuorumCertificate { round, votes, .. })) if self.signers != self.validators => {
                let change = ValidatorChange {
                    block: SignedHeader { header, round, votes },
                    validators: self.validators.clone(),
                };
                Some(keep(change.to_block(self.set_changes)?))
            }
            _ => self.set_changes,
        };
        let ((kind, v), validators) = (Default::default(), membership.validators()?);
        let body =
            BlockBody { kind, v, transactions, membership: keep(membership.to_block(HASH)?), set_changes };
        let (kind, v) = Default::default();
        let header = Header {
            kind,
            v,
            height,
            time: *time,
            parent: self.head,
            certificate: certificate.as_ref().map(|it| it.to_block(HASH)).transpose()?.map(&mut keep),
            validators: self.validators.hash()?,
            next: validators.hash()?,
            count: submissions.len() as u32,
            merkle: merkle::root(&body.leaves()?),
            body: keep(body.to_block(HASH)?),
        };
        let (head, chain, signers) =
            (keep(header.to_block(HASH)?), self.chain.clone(), self.validators.clone());
        let tip = Self { chain, head, header: Some(header), membership, set_changes, signers, validators };
        Ok(BuiltBlock { tip, blocks })
    }

    /// Checks the signatures in a draft, and that no batch is a replay. With [`Tip::next`],
    /// [`Entries::check`](super::Entries::check) and [`BlockDraft::admits`], that is every rule.
    pub fn check(&self, draft: &BlockDraft, is_committed: impl Fn(&[u8]) -> Result<bool>) -> Result<()> {
        let (chain, mut slots) = (self.chain.id(), HashSet::new());
        if let Some(certificate) = &draft.certificate {
            certificate.check(&chain, self.height(), &self.signers)?;
        }
        for submission in &draft.submissions {
            submission.check(&chain)?;
            if let Some(slot) = submission.slot() {
                BrokenRule.unless(
                    !is_committed(&slot)? && slots.insert(slot),
                    if submission.batch().is_some() { "a batch is a replay" } else { "an audit is a replay" },
                )?;
            }
        }
        Ok(())
    }
}
