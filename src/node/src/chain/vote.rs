//! Casting this validator's vote on a change to the membership.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_ledger::chain::{Ballot, MemberChange, Submission};

use super::pending::{DEFAULT_TIMEOUT, index_new_blocks};
use super::runner::ChainRunner;
use super::session::{ChainSession, chain_session};
use super::task::CommitTask;
use crate::context::keys::next_public_key;
use crate::context::{Context, Operation, unlock_key};
use crate::error::NodeError;

/// A vote to cast.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VoteRequest {
    /// What it is for.
    pub change: MemberChange,
    /// Takes an earlier vote for it back.
    pub withdraw: bool,
    /// Votes even if the validators that would be left are not known to be running.
    pub force: bool,
}

impl VoteRequest {
    pub fn new(change: MemberChange) -> Self {
        Self { change, withdraw: false, force: false }
    }
}

/// Where a change stands after a vote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voted {
    /// The change.
    pub change: MemberChange,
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

/// Signs a vote, and waits until it is on the chain.
pub fn vote(context: &Context, request: &VoteRequest) -> Result<Voted> {
    context.execute(request)
}

impl Operation for VoteRequest {
    const NAME: &str = "vote";
    type Output = Voted;

    fn run(&self, context: &Context) -> Result<Voted> {
        let repository = context.writing()?.into_reader();
        let key = unlock_key(context, &repository)?;
        let mut session = chain_session(context, &repository, &key)?;
        session
            .catch_up(context.timeout)
            .map_err(|cause| NodeError::ChainRefused.because(format!("the vote is not cast: {cause}")))?;
        let (asked, change, own) = (self.clone(), self.change.clone(), key.public());
        let ballot = session.ask(move |runner| ballot_for(runner, &asked, &key))?;
        let task = ballot
            .map_err(|cause| NodeError::ChainRefused.because(cause.to_string()))?
            .map(|it| CommitTask::Ballot(it.into()));
        // These come second, since they suggest --force, which cannot help a ballot that is refused.
        if !self.force && !self.withdraw {
            require_own_next_key(&context.folder, &change, &own)?;
            require_quorum_after(&mut session, &change)?;
        }
        let outcome =
            task.map(|task| session.commit(&task, context.timeout.unwrap_or(DEFAULT_TIMEOUT))).transpose();
        let voted = session.ask(move |runner| vote_result(runner, change))?;
        index_new_blocks(&repository, context)?;
        match outcome {
            Ok(height) => Ok(Voted { height, ..voted }),
            // Others' votes came first.
            Err(_) if voted.passed && !self.withdraw => Ok(voted),
            Err(cause) => {
                Err(NodeError::ChainRefused.because(format!("the vote is not on the chain yet: {cause}")))
            }
        }
    }
}

/// A mistyped key cannot be corrected if the chain needs this validator for its quorum.
fn require_own_next_key(folder: &Path, change: &MemberChange, own: &PublicKey) -> Result<()> {
    match change {
        MemberChange::Rotate { key, to } if key == own && next_public_key(folder)? != Some(*to) => {
            Err(NodeError::ChainRefused.because(format!(
                "{to} is not the key that `warchain key next` shows here; --force votes for it all the same"
            )))
        }
        _ => Ok(()),
    }
}

/// Refuses a change after which too few validators would be running, since no later vote could undo it.
fn require_quorum_after(session: &mut ChainSession, change: &MemberChange) -> Result<()> {
    loop {
        let change = change.clone();
        let look = move |it: &mut ChainRunner| {
            (has_quorum_after(it, &change), it.has_listened() || it.replica.peer_count() == 0)
        };
        match session.ask(look)? {
            (true, _) => return Ok(()),
            (false, false) => session.wait_for(&crossbeam_channel::never::<()>())?,
            (false, true) => {
                return Err(NodeError::ChainRefused.because(
                    "the validators that are running would then have no quorum, and the chain would stop; a newcomer must \
                     first join and serve, connected to this node. --force votes all the same",
                ));
            }
        }
    }
}

/// `None` if the change is in effect.
fn ballot_for(runner: &ChainRunner, request: &VoteRequest, key: &SecretKey) -> Result<Option<Ballot>> {
    let (tip, VoteRequest { change, withdraw, .. }) = (runner.replica.tip(), request);
    let (membership, now) = (tip.membership(), tip.next_time(Time::now()));
    if !withdraw && membership.is_in_effect(change) {
        return Ok(None);
    }
    let voted = membership
        .members
        .iter()
        .find(|member| member.key == key.public())
        .map(|member| member.voted_by(now));
    let time = now.max(Time(voted.unwrap_or_default().0.saturating_add(1)));
    let ballot = Ballot::new(&runner.chain(), key, time, change.clone(), *withdraw)?;
    runner.replica.rejection(&Submission::of(&ballot)?).map_or(Ok(()), Err)?;
    Ok(Some(ballot))
}

/// Also true for an invalid change, which cannot stop the chain.
fn has_quorum_after(runner: &ChainRunner, change: &MemberChange) -> bool {
    let (membership, mut present) = (runner.replica.tip().membership(), runner.replica.present());
    if let MemberChange::Rotate { key, to } = change
        && present.contains(key)
    {
        present.insert(*to);
    }
    let Ok(after) = membership.changed(change, 0, Time(0)).and_then(|changed| changed.validators()) else {
        return true;
    };
    after == *runner.replica.tip().validators() || after.have_quorum(|key| present.contains(key))
}

fn vote_result(runner: &ChainRunner, change: MemberChange) -> Voted {
    let (membership, quorum) =
        (runner.replica.tip().membership(), runner.replica.tip().validators().quorum());
    let (passed, motion) =
        (membership.is_in_effect(&change), membership.pending.iter().find(|it| it.change == change));
    let stake = (!passed).then(|| motion.map_or(0, |motion| membership.stake_for(motion)));
    let competing =
        membership.pending.iter().filter(|it| it.change != change && it.change.key() == change.key());
    let warnings = competing
        .map(|it| format!("another vote on this key is open, and counts apart: {}", it.change))
        .collect();
    Voted { change, passed, stake, quorum, height: None, warnings }
}
