//! Getting final blocks from peers that are ahead, and sending them to peers that are behind.

use std::time::Duration;

use warchain_common::{Code, Digest, Error, Result};
use warchain_store::dag::cbor::TypedNode;

use super::commit;
use crate::LedgerError::BrokenRule;
use crate::chain::{BlockBody, BlockDraft, Entries, Fork, SignedHeader, ValidatorHistory};
use crate::consensus::message::{INLINE_ENTRIES, Message, WireDraft, WireSubmission};
use crate::consensus::{ChainStorage, LinkId, Replica};

/// How many blocks are asked for at once.
const WINDOW: u64 = 32;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A validator that is one block behind is most likely about to decide it too.
const VOTERS_DELAY: Duration = Duration::from_millis(100);

pub(crate) fn ask_for_blocks(replica: &mut Replica<impl ChainStorage>) -> Result<()> {
    let (height, now) = (replica.tip.height(), replica.now.instant);
    if let Some((link, asked, helped)) = replica.sync.source
        && (asked <= height || now > helped + ANSWER_TIMEOUT)
    {
        replica.sync.give_up_on(link);
        replica.peers.links.entry(link).and_modify(|peer| peer.is_unreliable = asked > height);
    }
    // A doubted peer is asked again once there is no other.
    let claims = replica.peers.links.iter().filter(|(_, peer)| peer.height() > Some(height));
    let is_member = |key: &_| replica.tip.validators().index_of(key).is_some();
    let best = claims.max_by_key(|(link, peer)| {
        let is_source = replica.sync.source.is_some_and(|source| source.0 == **link);
        (!peer.is_unreliable, peer.key.as_ref().is_some_and(is_member), is_source, peer.height())
    });
    let Some((link, claimed)) = best.and_then(|(link, peer)| Some((*link, peer.height()?))) else {
        return Ok(());
    };
    replica.sync.behind_since.take_if(|(at, _)| *at != height);
    let (_, since) = *replica.sync.behind_since.get_or_insert((height, now));
    if replica.voter.is_voting() && claimed == height + 1 && now < since + VOTERS_DELAY {
        return Ok(());
    }
    if let Some((other, ..)) = replica.sync.source.filter(|source| source.0 != link) {
        replica.sync.give_up_on(other);
    }
    let (_, asked, _) = replica.sync.source.get_or_insert((link, height, now));
    while *asked < claimed.min(height + WINDOW) {
        *asked += 1;
        replica.peers.send(link, &Message::WantBlock(*asked))?;
    }
    Ok(())
}

/// A block that is damaged here goes unanswered, and the peer asks another.
pub fn send_block(replica: &mut Replica<impl ChainStorage>, link: LinkId, height: u64) -> Result<()> {
    let is_claimed = (1..=replica.tip.height()).contains(&height);
    BrokenRule.unless(is_claimed, "the peer asks for a block that was never claimed")?;
    let read = || -> Result<_> {
        let Some(block) = replica.header_at(height)? else { return Ok(None) };
        let wire = WireDraft::new(&BlockDraft::read(&replica.storage, &block.header)?, |submission| {
            let small = submission.batch().filter(|_| submission.entry_count() <= INLINE_ENTRIES);
            let entries = small.map(|batch| Entries::read(&replica.storage, &batch.statement)).transpose()?;
            Ok(WireSubmission::new(submission, entries.as_ref(), INLINE_ENTRIES))
        })?;
        Ok(Some(Message::Block(block.into(), wire)))
    };
    Error::if_available(read())?.flatten().map_or(Ok(()), |message| replica.peers.send(link, &message))
}

pub(crate) fn on_block(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    block: SignedHeader,
    wire: WireDraft,
) -> Result<()> {
    let height = block.header.height;
    if replica.peers.links.get(&link).is_some_and(|peer| peer.forked_at == Some(height)) {
        return examine_fork(replica, &block).and_then(|()| replica.spend_allowance(link));
    }
    match replica.sync.source {
        Some((source, asked, _))
            if source == link && (replica.tip.height() + 1..=asked).contains(&height) =>
        {
            replica.sync.waiting.insert(height, (block, wire));
            Ok(())
        }
        _ => replica.spend_allowance(link),
    }
}

/// Appends the blocks that have come, as far as their entries are here.
pub(crate) fn apply_blocks(replica: &mut Replica<impl ChainStorage>) -> Result<()> {
    loop {
        let next = replica.tip.height() + 1;
        replica.sync.waiting.retain(|height, _| *height >= next);
        if let (Some((block, wire)), Some((link, ..))) =
            (replica.sync.waiting.remove(&next), replica.sync.source)
        {
            let outcome = take_block(replica, link, &block, &wire);
            replica.close_if_faulty(link, outcome)?;
        }
        let certified = replica.sync.certified.as_ref();
        let candidate = certified.and_then(|it| replica.current.candidates.get(&Digest::in_cid(&it.header)));
        let is_ready = candidate.is_some_and(|it| {
            it.is_complete(&replica.entry_pool) && !it.has_future_capture(&replica.entry_pool)
        });
        let Some(certificate) = replica.sync.certified.take_if(|_| is_ready) else { return Ok(()) };
        commit::commit(replica, certificate)?;
        replica.sync.source.iter_mut().for_each(|(.., helped)| *helped = replica.now.instant);
    }
}

fn take_block(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    block: &SignedHeader,
    wire: &WireDraft,
) -> Result<()> {
    if block.header.parent != replica.tip.head() && replica.tip.height() > 0 {
        return ask_about_fork(replica, link, replica.tip.height());
    }
    block.check(&replica.tip.chain().id(), replica.tip.validators())?;
    let certificate = block.certificate()?;
    replica.add_candidate(Digest::in_cid(&certificate.header), wire, Some(link)).inspect_err(|cause| {
        replica
            .peers
            .notice(format!("a quorum signed block {}, which is refused: {cause}", block.header.height));
    })?;
    replica.sync.certified = Some(certificate);
    Ok(())
}

/// Returns whether a peer's head contradicts the ledger.
pub(crate) fn look_for_fork(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    height: u64,
    head: Digest,
) -> Result<bool> {
    let own = match height {
        _ if height == replica.tip.height() => Some(replica.tip.head()),
        _ if height == 0 || height > replica.tip.height() => None,
        _ => {
            Error::if_available(replica.header_at(height))?.flatten().map(|it| it.header.cid()).transpose()?
        }
    };
    let differs = own.is_some_and(|own| Digest::in_cid(&own) != head);
    if differs { ask_about_fork(replica, link, height).map(|()| true) } else { Ok(false) }
}

/// Asks for the peer's block at `height`. The link stays open, so that the peer can ask for ours too.
fn ask_about_fork(replica: &mut Replica<impl ChainStorage>, link: LinkId, height: u64) -> Result<()> {
    BrokenRule.unless(height > 0, "the peer's genesis block is not its chain's")?;
    replica.sync.give_up_on(link);
    replica.peers.links.entry(link).and_modify(|peer| peer.forked_at = Some(height));
    replica.peers.send(link, &Message::WantBlock(height))
}

fn examine_fork(replica: &mut Replica<impl ChainStorage>, other: &SignedHeader) -> Result<()> {
    let (chain, height) = (replica.tip.chain(), other.header.height);
    let Some(own) = replica.header_at(height)?.filter(|_| !replica.sync.forks.contains(&height)) else {
        return Ok(());
    };
    let body = BlockBody::read(&replica.storage, &own.header.body)?;
    let set = ValidatorHistory::read_validators(&replica.storage, chain, body.set_changes)?;
    let fork = Fork::between(&chain.id(), [(&own, &set), (other, &set)])?;
    let fork = fork.ok_or_else(|| BrokenRule.because("the peer's block is not the head that it claims"))?;
    replica.storage.keep_fork(other)?;
    replica.sync.forks.insert(height);
    replica.peers.notice(fork.to_string());
    Ok(())
}
