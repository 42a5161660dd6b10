//! Catching double votes, also where the two halves meet only after their height is decided.

use warchain_common::{Code, Result};
use warchain_formats::keys::PublicKey;

use crate::LedgerError::BrokenRule;
use crate::chain::{DoubleVote, SignedVote, Submission};
use crate::consensus::message::Message;
use crate::consensus::{Disk, Link, Replica};

/// Offers the evidence of two checked votes.
pub fn accuse(replica: &mut Replica<impl Disk>, key: PublicKey, votes: [SignedVote; 2]) -> Result<()> {
    let evidence = Submission::of(&DoubleVote::new(key, votes))?;
    if replica.pool.has_room_for(&evidence) && replica.objection(&evidence).is_none() {
        replica.pool.insert(evidence);
    }
    Ok(())
}

/// A vote for a decided height matters only if it contradicts another.
pub fn on_past_vote(replica: &mut Replica<impl Disk>, link: Link, vote: SignedVote) -> Result<()> {
    let Some((key, earlier)) = replica.past_votes.contradicted_by(&vote) else { return Ok(()) };
    BrokenRule.unless(vote.is_by(&key, &replica.tip.chain().id()), "a vote's signature is invalid")?;
    accuse(replica, key, [earlier, vote])?;
    replica.charge(link)
}

/// For a peer that has decided this height out of this node's hearing.
pub fn show_votes(replica: &mut Replica<impl Disk>, link: Link) -> Result<()> {
    Vec::from_iter(replica.contest.votes())
        .into_iter()
        .try_for_each(|vote| replica.peers.send(link, &Message::Vote(vote)))
}
