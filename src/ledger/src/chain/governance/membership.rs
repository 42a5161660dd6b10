//! Who belongs to a chain, and how votes and penalties change that.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_store::typed_node;

use crate::LedgerError::BrokenRule;
use crate::chain::{
    Author, BALLOT_LIFE, BallotContent, CLOCK_SKEW, MemberChange, PendingChange, Validator, ValidatorSet,
};

/// Counts present and former keys. It keeps the membership within one block.
const MAX_KEYS: usize = 2048;
const MAX_NAME_BYTES: usize = 64;
const MAX_OPEN_VOTES: usize = 64;

/// Someone who may submit batches without being a validator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CrawlerMember {
    /// Its key.
    pub key: PublicKey,
    /// What it is called; may be empty.
    pub name: String,
}

impl CrawlerMember {
    pub fn new(key: PublicKey, name: &str) -> Self {
        Self { key, name: name.to_owned() }
    }
}

/// An institution. Its index among the members stays the same when its key changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its key.
    pub key: PublicKey,
    /// What it is called; may be empty.
    pub name: String,
    /// Above 0 for a validator.
    pub stake: u64,
    /// Whether it may submit batches.
    pub admitted: bool,
    /// Its earlier keys.
    pub former: Vec<PublicKey>,
    /// The height at which a double vote by this key cost it its stake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slashed: Option<u64>,
    /// The time of its last ballot. A ballot must be later, so none can be replayed.
    pub voted: Time,
}

impl Member {
    /// Its next ballot, in a block at `time`, must be later than this. A last ballot dated in the future by a wrong
    /// clock is ignored, or the member could not vote until then.
    pub fn voted_by(&self, time: Time) -> Time {
        if self.voted <= time.plus(CLOCK_SKEW) { self.voted } else { Time(0) }
    }
}

/// A key that is no longer trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Revocation {
    /// The key.
    pub key: PublicKey,
    /// The height of the block that revoked it.
    pub height: u64,
    /// That block's time.
    pub time: Time,
}

typed_node!(
    "roll",
    1,
    /// All of a chain's state but its batches.
    pub struct Membership {
        /// Everyone who was ever admitted, in that order.
        pub members: Vec<Member>,
        pub revocations: Vec<Revocation>,
        /// The changes that have some votes, and not yet enough.
        #[serde(rename = "motions")]
        pub pending: Vec<PendingChange>,
    }
);

impl Membership {
    pub(crate) fn first(validators: &ValidatorSet, crawlers: &[CrawlerMember]) -> Result<Self> {
        let (kind, v, members, revocations, pending) = Default::default();
        let mut membership = Self { kind, v, members, revocations, pending };
        let crawlers = crawlers.iter().map(|it| (it.key, 0, &it.name));
        for (key, stake, name) in validators.iter().map(|it| (it.key, it.stake, &it.name)).chain(crawlers) {
            let is_listed = membership.index_of(&key).is_some();
            refuse_if(is_listed, &key, "is listed twice; a validator may also put")?;
            membership.admit(key, stake, name)?;
        }
        Ok(membership)
    }

    pub fn validators(&self) -> Result<ValidatorSet> {
        let staked = self.members.iter().filter(|member| member.stake > 0);
        Vec::from_iter(staked.map(|it| Validator::new(it.key, it.stake, &it.name))).try_into()
    }

    /// Who signs with `key`, if it may submit batches now.
    pub fn author(&self, key: &PublicKey) -> Result<Author> {
        let Some(index) = self.index_of(key) else {
            return Err(BrokenRule.because(format!(
                "the chain has not admitted the key {key}; its validators do that with `warchain chain vote crawler KEY`"
            )));
        };
        let member = &self.members[index];
        refuse_if(self.revocation(key).is_some(), key, "is revoked")?;
        refuse_if(member.key != *key, key, &format!("was replaced by {}", member.key))?;
        refuse_if(!member.admitted, key, "was removed from the chain")?;
        Ok(Author(index as u32, member.name.clone()))
    }

    pub fn revocation(&self, key: &PublicKey) -> Option<&Revocation> {
        self.revocations.iter().find(|revocation| revocation.key == *key)
    }

    /// The membership with `change` made in a block at `height` and `time`, or why it cannot be made.
    pub fn changed(&self, change: &MemberChange, height: u64, time: Time) -> Result<Self> {
        let mut membership = self.clone();
        match change {
            MemberChange::Validator { key, stake, name } => {
                BrokenRule.unless(*stake > 0, "a validator needs a stake above 0")?;
                membership.admit(*key, *stake, name)?;
            }
            MemberChange::Crawler { key, name } => {
                refuse_if(self.validator(key).is_ok(), key, "is a validator's, and may put already")?;
                membership.admit(*key, 0, name)?;
            }
            MemberChange::Stake { key, stake } => {
                self.author(key).and_then(|_| membership.admit(*key, *stake, ""))?
            }
            MemberChange::Remove { key } => {
                let member = membership.member(key)?;
                (member.admitted, member.stake) = (false, 0);
            }
            MemberChange::Rotate { key, to }
                if self.index_of(to).is_some_and(|at| self.has_rotated(at, key, to)) => {}
            MemberChange::Rotate { key, to } => {
                refuse_if(self.index_of(to).is_some(), to, "is or was in use on this chain")?;
                self.require_room_for(to)?;
                let member = membership.member(key)?;
                member.former.push(*key);
                (member.key, member.slashed) = (*to, None);
            }
            MemberChange::Revoke { key } if self.revocation(key).is_some() => {}
            MemberChange::Revoke { key } => {
                refuse_if(self.index_of(key).is_none(), key, "was never admitted")?;
                membership.revocations.push(Revocation { key: *key, height, time });
                membership.member(key).into_iter().for_each(|it| (it.admitted, it.stake) = (false, 0));
            }
        }
        membership.validators().map(|_| membership)
    }

    pub fn is_in_effect(&self, change: &MemberChange) -> bool {
        self.changed(change, 0, Time(0)).is_ok_and(|changed| changed == *self)
    }

    /// Counts a ballot in a block at `height` and `time`, and makes the change once it has its votes.
    pub fn count(&self, choice: &BallotContent, height: u64, time: Time) -> Result<Self> {
        let voter = self.validator(&choice.voter)?;
        let is_new = choice.time > self.members[voter as usize].voted_by(time);
        BrokenRule.unless(is_new, "the ballot is a replay, or outdated")?;
        let is_timely = choice.time <= time.plus(CLOCK_SKEW);
        BrokenRule.unless(is_timely, "the ballot's time lies in the future; check the voter's clock")?;
        BrokenRule.unless(time < choice.time.plus(BALLOT_LIFE), "the ballot has expired; vote again")?;
        let mut membership = self.clone();
        membership.members[voter as usize].voted = choice.time;
        membership.pending.retain(|proposed| time < proposed.opened.plus(BALLOT_LIFE));
        let index = membership.pending.iter().position(|proposed| proposed.change == choice.change);
        let mut proposed = index.map_or_else(
            || PendingChange { change: choice.change.clone(), opened: time, voters: Vec::new() },
            |index| membership.pending.remove(index),
        );
        let has_voted = proposed.voters.extract_if(.., |other| *other == voter).count() > 0;
        if choice.withdrawn {
            BrokenRule.unless(has_voted, "there is no such vote to withdraw")?;
        } else {
            BrokenRule.unless(!membership.is_in_effect(&choice.change), "the change is in effect already")?;
            let open = membership.pending.iter().filter(|proposed| proposed.voters.contains(&voter)).count();
            BrokenRule.unless(open < MAX_OPEN_VOTES, "a validator can have 64 open votes; withdraw one")?;
            proposed.voters.push(voter);
            let changed = membership.changed(&choice.change, height, time)?;
            if membership.stake_for(&proposed) >= membership.validators()?.quorum() {
                return Ok(changed.without_dead_votes());
            }
        }
        membership.pending.extend((!proposed.voters.is_empty()).then_some(proposed));
        Ok(membership)
    }

    /// Takes the stake of `key`. It may go on crawling, and needs a new key to be given stake again.
    pub fn slash(&self, key: &PublicKey, height: u64) -> Result<Self> {
        let mut membership = self.clone();
        let member = &mut membership.members[self.validator(key)? as usize];
        (member.stake, member.slashed) = (0, Some(height));
        membership.validators().map(|_| membership.without_dead_votes())
    }

    pub fn stake_for(&self, proposed: &PendingChange) -> u64 {
        proposed.voters.iter().filter_map(|voter| self.members.get(*voter as usize)).map(|it| it.stake).sum()
    }

    fn without_dead_votes(mut self) -> Self {
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain_mut(|proposed| {
            proposed.voters.retain(|voter| self.members[*voter as usize].stake > 0);
            !proposed.voters.is_empty() && !self.is_in_effect(&proposed.change)
        });
        Self { pending, ..self }
    }

    /// An empty name leaves a member's as it is.
    fn admit(&mut self, key: PublicKey, stake: u64, name: &str) -> Result<()> {
        let is_plain = name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control);
        BrokenRule.unless(is_plain, "a name has at most 64 bytes, and no control characters")?;
        if self.index_of(&key).is_none() {
            self.require_room_for(&key)?;
            let (name, former, slashed, voted) = Default::default();
            self.members.push(Member { key, name, stake, admitted: true, former, slashed, voted });
        }
        refuse_if(self.revocation(&key).is_some(), &key, "is revoked")?;
        let member = self.member(&key)?;
        let is_barred = stake > 0 && member.slashed.is_some();
        refuse_if(is_barred, &key, "voted twice; rotate it before it gets stake")?;
        (member.admitted, member.stake) = (true, stake);
        if !name.is_empty() {
            name.clone_into(&mut member.name);
        }
        Ok(())
    }

    fn require_room_for(&self, key: &PublicKey) -> Result<()> {
        refuse_if(!key.is_usable(), key, "is no ed25519 key; `warchain id` shows a repository's")?;
        let keys: usize = self.members.iter().map(|member| 1 + member.former.len()).sum();
        BrokenRule.unless(keys < MAX_KEYS, "a chain can have 2,048 keys, former ones included")
    }

    fn has_rotated(&self, member: usize, from: &PublicKey, to: &PublicKey) -> bool {
        self.members[member].key == *to && self.members[member].former.last() == Some(from)
    }

    /// The member that has or had `key`.
    fn index_of(&self, key: &PublicKey) -> Option<usize> {
        self.members.iter().position(|member| member.key == *key || member.former.contains(key))
    }

    fn member(&mut self, key: &PublicKey) -> Result<&mut Member> {
        let member = self.members.iter_mut().find(|member| member.key == *key);
        member.ok_or_else(|| BrokenRule.because(format!("{key} is no member's present key")))
    }

    fn validator(&self, key: &PublicKey) -> Result<u32> {
        let index = self.members.iter().position(|member| member.key == *key && member.stake > 0);
        index
            .map(|index| index as u32)
            .ok_or_else(|| BrokenRule.because(format!("{key} is no validator's key")))
    }
}

fn refuse_if(holds: bool, key: &PublicKey, fault: &str) -> Result<()> {
    if holds { Err(BrokenRule.because(format!("the key {key} {fault}"))) } else { Ok(()) }
}
