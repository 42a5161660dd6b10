//! Recovering what this key signed earlier, from its write-ahead log or from peers.

use warchain_common::{Digest, Result};

use super::gossip;
use crate::chain::SignedVote;
use crate::consensus::input::{Input, KEPT_ROUNDS};
use crate::consensus::message::Message;
use crate::consensus::wal::{self, WriteAheadLog};
use crate::consensus::{ChainStorage, LinkId, Replica};

/// Brings back what is known to be signed at the next height.
pub fn recover(replica: &mut Replica<impl ChainStorage>) -> Result<()> {
    let height = replica.tip.height() + 1;
    if let Some(mut wal) = replica.voter.wal.take_if(|it| it.held.height == height) {
        let outcome = replay(replica, &mut wal);
        replica.voter.wal = Some(wal);
        outcome?;
    }
    let due = Vec::from_iter(replica.voter.later_votes.extract_if(.., |vote| vote.height <= height));
    let Some(index) = replica.own_index() else { return Ok(()) };
    for vote in due.into_iter().filter(|vote| vote.height == height) {
        replica.current.expect_round(vote.round);
        gossip::record(replica, Input::Vote(SignedVote { index, ..vote }), None)?;
    }
    Ok(())
}

fn replay(replica: &mut Replica<impl ChainStorage>, wal: &mut WriteAheadLog) -> Result<()> {
    let held = &wal.held;
    let own_votes = held.votes.iter().copied().map(Input::Vote);
    let own_proposals = held.proposals.iter().map(|proposal| Input::Proposal(*proposal, true));
    let (proposals, mut votes): (Vec<_>, Vec<_>) = (held.inputs.iter().cloned())
        .chain(own_votes)
        .chain(own_proposals)
        .partition(|input| matches!(input, Input::Proposal(..)));
    votes.sort_by_key(Input::round);
    for input in votes {
        replica.current.expect_round(input.round());
        gossip::record(replica, input, None)?;
    }
    let first = wal.round().saturating_sub(KEPT_ROUNDS);
    for input in proposals.into_iter().filter(|input| input.round() >= first) {
        if let Input::Proposal(proposal, _) = &input {
            load_draft(replica, &proposal.header)?;
        }
        gossip::record(replica, input, None)?;
    }
    let lock = wal.lock().and_then(|vote| vote.header);
    let with_polka = Vec::from_iter(replica.current.polkas().map(|polka| polka.header));
    with_polka.iter().chain(&lock).try_for_each(|header| load_draft(replica, header))?;
    replica.prune_rounds(lock);
    replica.voter.has_old_drafts = true;
    // It may have been written and not yet synced, and its votes are about to be sent.
    wal.write(&mut replica.storage, &replica.current.log)
}

fn load_draft(replica: &mut Replica<impl ChainStorage>, header: &Digest) -> Result<()> {
    if !replica.current.candidates.contains_key(header)
        && let Some(wire) = wal::read_draft(&replica.storage, header)?
        && replica.add_candidate(*header, &wire, None).is_ok()
    {
        replica.current.candidates.entry(*header).and_modify(|candidate| candidate.is_saved = true);
    }
    Ok(())
}

/// Shows a validator its own votes, the latest first, since it may have been restored without them.
pub(crate) fn send_own_votes(replica: &mut Replica<impl ChainStorage>, link: LinkId) -> Result<()> {
    let key = replica.peers.links.get(&link).and_then(|peer| peer.key);
    let index = key.and_then(|key| replica.tip.validators().index_of(&key));
    let votes = Vec::from_iter(replica.current.votes().filter(|vote| Some(vote.index) == index));
    votes.into_iter().rev().try_for_each(|vote| replica.peers.send(link, &Message::Vote(vote)))
}

/// Must run before each chance to sign, so that no vote known to peers is contradicted.
pub(crate) fn adopt_own_votes(replica: &mut Replica<impl ChainStorage>, wal: &mut WriteAheadLog, index: u16) {
    if wal.adopt(replica.current.votes().filter(|vote| vote.index == index)) {
        replica.peers.notice(format!(
            "this key has signed at height {} without this repository's knowledge, as after a restore; \
                 if another node runs with the key, stop it",
            wal.held.height
        ));
    }
}
