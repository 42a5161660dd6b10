//! Casting this validator's vote on a change to the roll.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_ledger::chain::{Ballot, Change, Submission};

use super::jobs::Task;
use super::runner::Runner;
use super::session::Session;
use crate::commit::DEFAULT_TIMEOUT;
use crate::socket::forward;
use crate::{Node, Request};

/// A vote to cast.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cast {
    /// What it is for.
    pub change: Change,
    /// Takes an earlier vote for it back.
    pub withdraw: bool,
    /// Votes even if the validators that would be left are not known to be running.
    pub force: bool,
}

impl Cast {
    /// A vote for `change`.
    pub fn new(change: Change) -> Self {
        Self { change, withdraw: false, force: false }
    }
}

/// Where a change stands after a vote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voted {
    /// The change.
    pub change: Change,
    /// Whether it is in effect.
    pub passed: bool,
    /// The stake that has voted for it, while it is open.
    pub stake: Option<u64>,
    /// The stake that a change needs.
    pub quorum: u64,
    /// The height of the block with this vote; none if the vote was not needed.
    pub height: Option<u64>,
    /// Other open votes on the same key, which may be this one spelled differently.
    pub warnings: Vec<String>,
}

impl Node {
    /// Signs a vote, and waits until it is on the chain.
    pub fn vote(&self, cast: &Cast) -> Result<Voted> {
        forward!(self, |_| Request::Vote(cast.clone()));
        let repository = self.writing()?.without_turn();
        let key = self.unlock(&repository)?;
        let mut session = self.session(&repository, &key)?;
        session
            .catch_up(self.patience)
            .map_err(|cause| Error::Refused(format!("the vote is not cast: {cause}")))?;
        let (asked, change, own) = (cast.clone(), cast.change.clone(), key.public());
        let ballot = session.ask(move |runner| runner.ballot_for(&asked, &key))?;
        let task =
            ballot.map_err(|cause| Error::Refused(cause.to_string()))?.map(|it| Task::Ballot(it.into()));
        // These come second, since they suggest --force, which cannot help a ballot that is refused.
        if !cast.force && !cast.withdraw {
            self.require_own_next_key(&change, &own)?;
            require_quorum_after(&mut session, &change)?;
        }
        let outcome =
            task.map(|task| session.commit(&task, self.patience.unwrap_or(DEFAULT_TIMEOUT))).transpose();
        let voted = session.ask(move |runner| runner.standing_of(change))?;
        repository.index_new_blocks(self)?;
        match outcome {
            Ok(height) => Ok(Voted { height, ..voted }),
            // Others' votes came first.
            Err(_) if voted.passed && !cast.withdraw => Ok(voted),
            Err(cause) => Err(Error::Refused(format!("the vote is not on the chain yet: {cause}"))),
        }
    }

    /// The others can outvote a typing error only if they have a quorum without this validator.
    fn require_own_next_key(&self, change: &Change, own: &PublicKey) -> Result<()> {
        match change {
            Change::Rotate { key, to } if key == own && self.next_public_key()? != Some(*to) => {
                Err(Error::Refused(format!(
                    "{to} is not the key that `warchain key next` shows here; --force votes for it all the same"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// A chain whose validators are not running cannot vote its way back.
fn require_quorum_after(session: &mut Session, change: &Change) -> Result<()> {
    loop {
        let change = change.clone();
        let look = move |it: &mut Runner| {
            (it.has_quorum_after(&change), it.has_listened() || it.replica.peer_count() == 0)
        };
        match session.ask(look)? {
            (true, _) => return Ok(()),
            (false, false) => session.pass_time(&crossbeam_channel::never::<()>())?,
            (false, true) => {
                return Err(Error::Refused(
                    "the validators that are running would then have no quorum, and the chain would stop; a newcomer must \
                     first join and serve, connected to this node. --force votes all the same"
                        .into(),
                ));
            }
        }
    }
}

impl Runner {
    /// `None` if the change is in effect.
    fn ballot_for(&self, cast: &Cast, key: &SecretKey) -> Result<Option<Ballot>> {
        let (tip, Cast { change, withdraw, .. }) = (self.replica.tip(), cast);
        let (roll, now) = (tip.roll(), tip.next_time(Time::now()));
        if !withdraw && roll.is_in_effect(change) {
            return Ok(None);
        }
        let voted =
            roll.members.iter().find(|member| member.key == key.public()).map(|member| member.voted_by(now));
        let time = now.max(Time(voted.unwrap_or_default().0.saturating_add(1)));
        let ballot = Ballot::new(&self.chain(), key, time, change.clone(), *withdraw)?;
        self.replica.objection(&Submission::of(&ballot)?).map_or(Ok(()), Err)?;
        Ok(Some(ballot))
    }

    /// Also true of a change that cannot be made, which stops nothing.
    fn has_quorum_after(&self, change: &Change) -> bool {
        let (roll, mut present) = (self.replica.tip().roll(), self.replica.present());
        if let Change::Rotate { key, to } = change
            && present.contains(key)
        {
            present.insert(*to);
        }
        let Ok(after) = roll.changed(change, 0, Time(0)).and_then(|changed| changed.validators()) else {
            return true;
        };
        after == *self.replica.tip().validators() || after.have_quorum(|key| present.contains(key))
    }

    fn standing_of(&self, change: Change) -> Voted {
        let (roll, quorum) = (self.replica.tip().roll(), self.replica.tip().validators().quorum());
        let (passed, motion) =
            (roll.is_in_effect(&change), roll.motions.iter().find(|it| it.change == change));
        let stake = (!passed).then(|| motion.map_or(0, |motion| roll.stake_for(motion)));
        let rivals = roll.motions.iter().filter(|it| it.change != change && it.change.key() == change.key());
        let warnings = rivals
            .map(|it| format!("another vote on this key is open, and counts apart: {}", it.change))
            .collect();
        Voted { change, passed, stake, quorum, height: None, warnings }
    }
}
