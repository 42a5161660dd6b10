//! Getting final blocks from peers that are further on, and giving them to those that are not.

use std::time::Duration;

use warchain_common::{Code, Digest, Error, Result};
use warchain_store::dag::cbor::Node;

use super::commit;
use crate::LedgerError::BrokenRule;
use crate::chain::{Body, Draft, Entries, Fork, Lineage, Sealed};
use crate::consensus::message::{Bundle, INLINE_ENTRIES, Message, Parcel};
use crate::consensus::{Disk, Link, Replica};

/// How many blocks are asked for at once.
const WINDOW: u64 = 32;
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// A validator that is one block behind is most likely about to decide it too.
const VOTERS_DELAY: Duration = Duration::from_millis(100);

pub fn ask_for_blocks(replica: &mut Replica<impl Disk>) -> Result<()> {
    let (height, now) = (replica.tip.height(), replica.now.instant);
    if let Some((link, asked, helped)) = replica.catch_up.source
        && (asked <= height || now > helped + ANSWER_TIME)
    {
        replica.catch_up.give_up_on(link);
        replica.peers.links.entry(link).and_modify(|peer| peer.is_doubted = asked > height);
    }
    // A doubted peer is asked again once there is no other.
    let claims = replica.peers.links.iter().filter(|(_, peer)| peer.height() > Some(height));
    let is_member = |key: &_| replica.tip.validators().place_of(key).is_some();
    let best = claims.max_by_key(|(link, peer)| {
        let is_source = replica.catch_up.source.is_some_and(|source| source.0 == **link);
        (!peer.is_doubted, peer.key.as_ref().is_some_and(is_member), is_source, peer.height())
    });
    let Some((link, claimed)) = best.and_then(|(link, peer)| Some((*link, peer.height()?))) else {
        return Ok(());
    };
    replica.catch_up.behind_since.take_if(|(at, _)| *at != height);
    let (_, since) = *replica.catch_up.behind_since.get_or_insert((height, now));
    if replica.voter.is_voting() && claimed == height + 1 && now < since + VOTERS_DELAY {
        return Ok(());
    }
    if let Some((other, ..)) = replica.catch_up.source.filter(|source| source.0 != link) {
        replica.catch_up.give_up_on(other);
    }
    let (_, asked, _) = replica.catch_up.source.get_or_insert((link, height, now));
    while *asked < claimed.min(height + WINDOW) {
        *asked += 1;
        replica.peers.send(link, &Message::WantBlock(*asked))?;
    }
    Ok(())
}

/// A block that is damaged here goes unanswered, and the peer asks another.
pub fn give_block(replica: &mut Replica<impl Disk>, link: Link, height: u64) -> Result<()> {
    BrokenRule.unless(
        (1..=replica.tip.height()).contains(&height),
        "the peer asks for a block that was never claimed",
    )?;
    let read = || -> Result<_> {
        let Some(block) = replica.sealed_at(height)? else { return Ok(None) };
        let bundle = Bundle::new(&Draft::read(&replica.disk, &block.header)?, |submission| {
            let small = submission.batch().filter(|_| submission.entry_count() <= INLINE_ENTRIES);
            let entries = small.map(|batch| Entries::read(&replica.disk, &batch.statement)).transpose()?;
            Ok(Parcel::new(submission, entries.as_ref(), INLINE_ENTRIES))
        })?;
        Ok(Some(Message::Block(block.into(), bundle)))
    };
    Error::if_available(read())?.flatten().map_or(Ok(()), |message| replica.peers.send(link, &message))
}

pub fn on_block(replica: &mut Replica<impl Disk>, link: Link, block: Sealed, bundle: Bundle) -> Result<()> {
    let height = block.header.height;
    if replica.peers.links.get(&link).is_some_and(|peer| peer.forked_at == Some(height)) {
        return examine_fork(replica, &block).and_then(|()| replica.charge(link));
    }
    match replica.catch_up.source {
        Some((source, asked, _))
            if source == link && (replica.tip.height() + 1..=asked).contains(&height) =>
        {
            replica.catch_up.waiting.insert(height, (block, bundle));
            Ok(())
        }
        _ => replica.charge(link),
    }
}

/// Appends the blocks that have come, as far as their entries are here.
pub fn apply_blocks(replica: &mut Replica<impl Disk>) -> Result<()> {
    loop {
        let next = replica.tip.height() + 1;
        replica.catch_up.waiting.retain(|height, _| *height >= next);
        if let (Some((block, bundle)), Some((link, ..))) =
            (replica.catch_up.waiting.remove(&next), replica.catch_up.source)
        {
            let outcome = take_block(replica, link, &block, &bundle);
            replica.blame(link, outcome)?;
        }
        let certified = replica.catch_up.certified.as_ref();
        let candidate = certified.and_then(|it| replica.contest.candidates.get(&Digest::in_cid(&it.header)));
        let is_ready = candidate
            .is_some_and(|it| it.is_complete(&replica.supply) && !it.has_future_capture(&replica.supply));
        let Some(certificate) = replica.catch_up.certified.take_if(|_| is_ready) else { return Ok(()) };
        commit::commit(replica, certificate)?;
        replica.catch_up.source.iter_mut().for_each(|(.., helped)| *helped = replica.now.instant);
    }
}

fn take_block(replica: &mut Replica<impl Disk>, link: Link, block: &Sealed, bundle: &Bundle) -> Result<()> {
    if block.header.parent != replica.tip.head() && replica.tip.height() > 0 {
        return suspect(replica, link, replica.tip.height());
    }
    block.check(&replica.tip.chain().id(), replica.tip.validators())?;
    let certificate = block.certificate()?;
    replica.consider(Digest::in_cid(&certificate.header), bundle, Some(link)).inspect_err(|cause| {
        replica
            .peers
            .notice(format!("a quorum signed block {}, which is refused: {cause}", block.header.height));
    })?;
    replica.catch_up.certified = Some(certificate);
    Ok(())
}

/// Tells whether a peer's head contradicts the ledger.
pub fn look_for_fork(
    replica: &mut Replica<impl Disk>,
    link: Link,
    height: u64,
    head: Digest,
) -> Result<bool> {
    let own = match height {
        _ if height == replica.tip.height() => Some(replica.tip.head()),
        _ if height == 0 || height > replica.tip.height() => None,
        _ => {
            Error::if_available(replica.sealed_at(height))?.flatten().map(|it| it.header.cid()).transpose()?
        }
    };
    let differs = own.is_some_and(|own| Digest::in_cid(&own) != head);
    if differs { suspect(replica, link, height).map(|()| true) } else { Ok(false) }
}

/// The link stays open, so that the peer can ask for this side's block too.
fn suspect(replica: &mut Replica<impl Disk>, link: Link, height: u64) -> Result<()> {
    BrokenRule.unless(height > 0, "the peer's genesis block is not its chain's")?;
    replica.catch_up.give_up_on(link);
    replica.peers.links.entry(link).and_modify(|peer| peer.forked_at = Some(height));
    replica.peers.send(link, &Message::WantBlock(height))
}

fn examine_fork(replica: &mut Replica<impl Disk>, other: &Sealed) -> Result<()> {
    let (chain, height) = (replica.tip.chain(), other.header.height);
    let Some(own) = replica.sealed_at(height)?.filter(|_| !replica.catch_up.forks.contains(&height)) else {
        return Ok(());
    };
    let set =
        Lineage::read_validators(&replica.disk, chain, Body::read(&replica.disk, &own.header.body)?.lineage)?;
    let fork = Fork::between(&chain.id(), [(&own, &set), (other, &set)])?;
    let fork = fork.ok_or_else(|| BrokenRule.because("the peer's block is not the head that it claims"))?;
    replica.disk.keep_fork(other)?;
    replica.catch_up.forks.insert(height);
    replica.peers.notice(fork.to_string());
    Ok(())
}
