//! Detecting equivocation, also when the second vote arrives after the height is decided.

use warchain_common::{Code, Result};
use warchain_formats::keys::PublicKey;

use crate::LedgerError::BrokenRule;
use crate::chain::{Equivocation, SignedVote, Submission};
use crate::consensus::message::Message;
use crate::consensus::{ChainStorage, LinkId, Replica};

/// Submits two checked, conflicting votes as evidence.
pub(crate) fn report_equivocation(
    replica: &mut Replica<impl ChainStorage>,
    key: PublicKey,
    votes: [SignedVote; 2],
) -> Result<()> {
    let evidence = Submission::of(&Equivocation::new(key, votes))?;
    if replica.mempool.has_room_for(&evidence) && replica.rejection(&evidence).is_none() {
        replica.mempool.insert(evidence);
    }
    Ok(())
}

/// A vote for a decided height matters only if it contradicts another.
pub(crate) fn on_past_vote(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    vote: SignedVote,
) -> Result<()> {
    let Some((key, earlier)) = replica.past_votes.contradicted_by(&vote) else { return Ok(()) };
    BrokenRule.unless(vote.is_by(&key, &replica.tip.chain().id()), "a vote's signature is invalid")?;
    report_equivocation(replica, key, [earlier, vote])?;
    replica.spend_allowance(link)
}

/// Sends our votes to a peer that decided this height without us, so that it can detect equivocation.
pub(crate) fn send_votes(replica: &mut Replica<impl ChainStorage>, link: LinkId) -> Result<()> {
    Vec::from_iter(replica.current.votes())
        .into_iter()
        .try_for_each(|vote| replica.peers.send(link, &Message::Vote(vote)))
}
