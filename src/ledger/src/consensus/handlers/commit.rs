//! Appending a final block to the chain.

use warchain_common::{Code, Digest, Result};

use super::{gossip, recovery, submissions};
use crate::LedgerError::ConsensusFailed;
use crate::chain::{QuorumCertificate, Submission, Tip};
use crate::consensus::state::height::Candidate;
use crate::consensus::{ChainStorage, Replica, wal};

/// Appends a candidate that is complete and final.
pub fn commit(replica: &mut Replica<impl ChainStorage>, certificate: QuorumCertificate) -> Result<()> {
    let mut ended = std::mem::take(&mut replica.current);
    let Some(Candidate { draft, step, .. }) = ended.candidates.remove(&Digest::in_cid(&certificate.header))
    else {
        return Err(ConsensusFailed.because("a block was decided that is not at hand"));
    };
    let entries =
        draft.submissions.iter().filter_map(|it| Some(replica.entry_pool.entries(it)?.block().clone()));
    let slots = Vec::from_iter(draft.submissions.iter().filter_map(Submission::slot));
    let blocks = entries.chain(step.blocks).collect();
    replica.storage.append(step.tip.height(), &certificate, slots.clone(), blocks)?;
    tracing::debug!(height = step.tip.height(), round = certificate.round, "committed a block");
    let before = std::mem::replace(&mut replica.tip, step.tip);
    (replica.certificate, replica.committed_at) = (Some(certificate), replica.now.instant);
    ended.votes().for_each(|vote| gossip::complete_certificate(replica, &vote));
    replica.past_votes.extend(ended.votes(), before.validators());
    if replica.voter.end_height() {
        replica.storage.sync()?;
        wal::remove_drafts_except(&mut replica.storage, [])?;
    }
    report_changes(replica, &before);
    submissions::prune_mempool(replica, &draft.submissions, &slots);
    recovery::recover(replica)
}

fn report_changes(replica: &mut Replica<impl ChainStorage>, before: &Tip) {
    let (height, members) = (replica.tip.height(), &replica.tip.membership().members);
    for member in members.iter().filter(|member| member.slashed == Some(height)) {
        let name = member.key.named(&member.name);
        replica.peers.notice(format!("{name} voted twice, and lost its stake at height {height}"));
    }
    let own = replica.key.public();
    let [old_stake, stake] = [before, &replica.tip].map(|tip| tip.validators().stake_of(|key| *key == own));
    if members.iter().any(|it| it.former.contains(&own)) && before.membership().author(&own).is_ok() {
        replica.peers.notice("this node's key is rotated; stop it, and run `warchain key switch`".into());
    } else if old_stake != stake {
        replica.peers.notice(format!("this node's stake is {stake} from height {}", height + 1));
    }
}
