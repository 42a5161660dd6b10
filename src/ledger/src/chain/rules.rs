//! The step from one block to the next. A proposer, a voter, a follower and `check` all take it:
//! a block is valid only if its draft gives the same header again.

use std::collections::HashSet;
use std::time::Duration;

use warchain_common::{Code, Result, Time};
use warchain_formats::merkle;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::Node;
use warchain_store::{Block, Cid};

use super::{
    Body, CLOCK_SKEW, Certificate, Chain, HASH, Handover, Header, Lineage, MAX_BLOCK_ENTRIES,
    MAX_TRANSACTIONS, Roll, Sealed, Submission, Validators,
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
pub struct Draft {
    /// The block's time.
    pub time: Time,
    /// A certificate of the block before, unless this is the first.
    pub certificate: Option<Certificate>,
    /// What becomes its transactions.
    pub submissions: Vec<Submission>,
}

impl Draft {
    /// The draft that a stored block was made from.
    pub fn read(source: &impl BlockSource, header: &Header) -> Result<Self> {
        let transactions = Body::read(source, &header.body)?.transactions;
        let submissions =
            transactions.iter().map(|it| Submission::decode(source.block(it.cid())?.data().clone()));
        let certificate = header.certificate.map(|cid| Certificate::read(source, &cid)).transpose()?;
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
    roll: Roll,
    lineage: Option<Cid>,
    signers: Validators,
    validators: Validators,
}

/// A block that follows from a draft.
#[derive(Clone, Debug)]
pub struct Step {
    /// The chain after it.
    pub tip: Tip,
    /// Its nodes, without the batches' entries.
    pub blocks: Vec<Block>,
}

impl Tip {
    /// The chain after `header`, or at its start.
    pub fn read(source: &impl BlockSource, chain: Chain, header: Option<Header>) -> Result<Self> {
        let body = header.as_ref().map(|header| Body::read(source, &header.body)).transpose()?;
        let (roll, lineage) = body.map_or((chain.genesis().roll, None), |body| (body.roll, body.lineage));
        let (roll, signers) =
            (Roll::read(source, &roll)?, Lineage::read_validators(source, &chain, lineage)?);
        let head = header.as_ref().map_or(Ok(chain.id()), Header::cid)?;
        Ok(Self { chain, head, header, validators: roll.validators()?, roll, lineage, signers })
    }

    /// The chain.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The CID of the last header, or of the genesis block.
    pub fn head(&self) -> Cid {
        self.head
    }

    /// The last header.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// How many blocks there are.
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

    /// Whether the clock contradicts every time that the next block could have. Time goes back only to
    /// undo a leap: if blocks fill the gap, it is this clock that is wrong. `time_at` reads a block's time.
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

    /// Who belongs to the chain.
    pub fn roll(&self) -> &Roll {
        &self.roll
    }

    /// The last handover before the last block.
    pub fn lineage(&self) -> Option<Cid> {
        self.lineage
    }

    /// Who voted on the last block.
    pub fn signers(&self) -> &Validators {
        &self.signers
    }

    /// Who votes on the next.
    pub fn validators(&self) -> &Validators {
        &self.validators
    }

    /// Makes the next block. This only hashes, so it comes before [`Tip::check`].
    pub fn next(&self, draft: &Draft) -> Result<Step> {
        let Draft { time, certificate, submissions } = draft;
        BrokenRule.unless(submissions.len() <= MAX_TRANSACTIONS, "a block has too many transactions")?;
        let entries: usize = submissions.iter().map(Submission::entry_count).sum();
        BrokenRule.unless(entries <= MAX_BLOCK_ENTRIES, "a block has too many entries")?;
        BrokenRule.unless(
            *time > self.time() || self.is_corrected_by(*time),
            "a block's time is not after its parent's",
        )?;
        let follows = certificate.as_ref().map(|it| it.header) == self.header.as_ref().map(|_| self.head);
        BrokenRule.unless(follows, "a block does not follow its parent")?;

        let mut blocks = Vec::from_iter(submissions.iter().map(|it| it.block().clone()));
        let mut keep = |block: Block| (*block.cid(), blocks.push(block)).0;
        let (height, mut roll, mut transactions) = (self.height() + 1, self.roll.clone(), Vec::new());
        for submission in submissions {
            let (transaction, changed) = submission.apply(&roll, height, *time)?;
            transactions.push(transaction);
            roll = changed.unwrap_or(roll);
        }
        let lineage = match self.header.clone().zip(certificate.clone()) {
            Some((header, Certificate { round, votes, .. })) if self.signers != self.validators => {
                let handover =
                    Handover { block: Sealed { header, round, votes }, validators: self.validators.clone() };
                Some(keep(handover.to_block(self.lineage)?))
            }
            _ => self.lineage,
        };
        let ((kind, v), validators) = (Default::default(), roll.validators()?);
        let body = Body { kind, v, transactions, roll: keep(roll.to_block(HASH)?), lineage };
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
        Ok(Step {
            tip: Self { chain, head, header: Some(header), roll, lineage, signers, validators },
            blocks,
        })
    }

    /// Checks the signatures in a draft, and that no batch is a replay. With [`Tip::next`],
    /// [`Entries::check`](super::Entries::check) and [`Draft::admits`], that is every rule.
    pub fn check(&self, draft: &Draft, is_committed: impl Fn(&[u8]) -> Result<bool>) -> Result<()> {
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
