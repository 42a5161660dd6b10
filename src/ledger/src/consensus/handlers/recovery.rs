//! Coming back to what this key signed earlier: from its journal, or as peers show it.

use warchain_common::{Digest, Result};

use super::gossip;
use crate::chain::SignedVote;
use crate::consensus::input::{Input, KEPT_ROUNDS};
use crate::consensus::message::Message;
use crate::consensus::wal::{self, Journal};
use crate::consensus::{Disk, Link, Replica};

/// Brings back what is known to be signed at the next height.
pub fn recall(replica: &mut Replica<impl Disk>) -> Result<()> {
    let height = replica.tip.height() + 1;
    if let Some(mut journal) = replica.voter.journal.take_if(|it| it.held.height == height) {
        let outcome = replay(replica, &mut journal);
        replica.voter.journal = Some(journal);
        outcome?;
    }
    let due = Vec::from_iter(replica.voter.later_votes.extract_if(.., |vote| vote.height <= height));
    let Some(place) = replica.place() else { return Ok(()) };
    for vote in due.into_iter().filter(|vote| vote.height == height) {
        replica.contest.come_near(vote.round);
        gossip::record(replica, Input::Vote(SignedVote { place, ..vote }), None)?;
    }
    Ok(())
}

fn replay(replica: &mut Replica<impl Disk>, journal: &mut Journal) -> Result<()> {
    let held = &journal.held;
    let own_votes = held.votes.iter().copied().map(Input::Vote);
    let own_proposals = held.proposals.iter().map(|proposal| Input::Proposal(*proposal, true));
    let (proposals, mut votes): (Vec<_>, Vec<_>) = (held.inputs.iter().cloned())
        .chain(own_votes)
        .chain(own_proposals)
        .partition(|input| matches!(input, Input::Proposal(..)));
    votes.sort_by_key(Input::round);
    for input in votes {
        replica.contest.come_near(input.round());
        gossip::record(replica, input, None)?;
    }
    let first = journal.round().saturating_sub(KEPT_ROUNDS);
    for input in proposals.into_iter().filter(|input| input.round() >= first) {
        if let Input::Proposal(proposal, _) = &input {
            load_draft(replica, &proposal.header)?;
        }
        gossip::record(replica, input, None)?;
    }
    let lock = journal.lock().and_then(|vote| vote.header);
    let with_polka = Vec::from_iter(replica.contest.polkas().map(|polka| polka.header));
    with_polka.iter().chain(&lock).try_for_each(|header| load_draft(replica, header))?;
    replica.prune_contest(lock);
    replica.voter.has_old_drafts = true;
    // It may have been written and not yet synced, and its votes are about to be sent.
    journal.write(&mut replica.disk, &replica.contest.log)
}

fn load_draft(replica: &mut Replica<impl Disk>, header: &Digest) -> Result<()> {
    if !replica.contest.candidates.contains_key(header)
        && let Some(bundle) = wal::read_draft(&replica.disk, header)?
        && replica.consider(*header, &bundle, None).is_ok()
    {
        replica.contest.candidates.entry(*header).and_modify(|candidate| candidate.is_saved = true);
    }
    Ok(())
}

/// Shows a validator its own votes, the latest first, since it may have been restored without them.
pub fn show_own_votes(replica: &mut Replica<impl Disk>, link: Link) -> Result<()> {
    let key = replica.peers.links.get(&link).and_then(|peer| peer.key);
    let place = key.and_then(|key| replica.tip.validators().place_of(&key));
    let votes = Vec::from_iter(replica.contest.votes().filter(|vote| Some(vote.place) == place));
    votes.into_iter().rev().try_for_each(|vote| replica.peers.send(link, &Message::Vote(vote)))
}

/// Comes before each chance to sign.
pub fn adopt_own_votes(replica: &mut Replica<impl Disk>, journal: &mut Journal, place: u16) {
    if journal.adopt(replica.contest.votes().filter(|vote| vote.place == place)) {
        replica.peers.notice(format!(
            "this key has signed at height {} without this repository's knowledge, as after a restore; \
                 if another node runs with the key, stop it",
            journal.held.height
        ));
    }
}
