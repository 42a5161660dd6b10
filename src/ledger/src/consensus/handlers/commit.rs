//! Appending a final block to the chain.

use warchain_common::{Code, Digest, Result};

use super::{gossip, recovery, submissions};
use crate::LedgerError::ConsensusFailed;
use crate::chain::{Certificate, Submission, Tip};
use crate::consensus::state::height::Candidate;
use crate::consensus::{Disk, Replica, wal};

/// Appends a candidate that is complete and final.
pub fn commit(replica: &mut Replica<impl Disk>, certificate: Certificate) -> Result<()> {
    let mut ended = std::mem::take(&mut replica.contest);
    let Some(Candidate { draft, step, .. }) = ended.candidates.remove(&Digest::in_cid(&certificate.header))
    else {
        return Err(ConsensusFailed.because("a block was decided that is not at hand"));
    };
    let entries = draft.submissions.iter().filter_map(|it| Some(replica.supply.entries(it)?.block().clone()));
    let slots = Vec::from_iter(draft.submissions.iter().filter_map(Submission::slot));
    replica.disk.append(
        step.tip.height(),
        &certificate,
        slots.clone(),
        entries.chain(step.blocks).collect(),
    )?;
    tracing::debug!(height = step.tip.height(), round = certificate.round, "committed a block");
    let before = std::mem::replace(&mut replica.tip, step.tip);
    (replica.certificate, replica.committed_at) = (Some(certificate), replica.now.instant);
    ended.votes().for_each(|vote| gossip::complete_certificate(replica, &vote));
    replica.past_votes.extend(ended.votes(), before.validators());
    if replica.voter.end_height() {
        replica.disk.sync()?;
        wal::remove_drafts_except(&mut replica.disk, [])?;
    }
    tell_changes(replica, &before);
    submissions::prune_pool(replica, &draft.submissions, &slots);
    recovery::recall(replica)
}

fn tell_changes(replica: &mut Replica<impl Disk>, before: &Tip) {
    let (height, members) = (replica.tip.height(), &replica.tip.roll().members);
    for member in members.iter().filter(|member| member.slashed == Some(height)) {
        replica.peers.notice(format!(
            "{} voted twice, and lost its stake at height {height}",
            member.key.named(&member.name)
        ));
    }
    let stake = |tip: &Tip| tip.validators().stake_of(|key| *key == replica.key.public());
    let own = replica.key.public();
    if members.iter().any(|it| it.former.contains(&own)) && before.roll().author(&own).is_ok() {
        replica.peers.notice("this node's key is rotated; stop it, and run `warchain key switch`".into());
    } else if stake(before) != stake(&replica.tip) {
        replica.peers.notice(format!(
            "this node's stake is {} from height {}",
            stake(&replica.tip),
            height + 1
        ));
    }
}
