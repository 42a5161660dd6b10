//! Adding submissions to the mempool, and passing them on. Large batches go without their entries, so a node first
//! sees whether their crawler is admitted.

use std::collections::HashSet;
use std::time::Duration;

use warchain_common::Result;
use warchain_common::text::excerpt;
use warchain_store::Cid;

use crate::chain::{Entries, Submission};
use crate::consensus::message::{INLINE_ENTRIES, Message, WireSubmission};
use crate::consensus::replica::{ALLOWANCE, peer_fault};
use crate::consensus::{ChainStorage, LinkId, Replica};

/// How often all that still waits is offered again, since a peer may have had no room for it.
const OFFER_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) fn on_offer(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    WireSubmission(node, entries): WireSubmission,
) -> Result<()> {
    let submission = Submission::decode(node).map_err(peer_fault)?;
    let cid = submission.cid();
    if !replica.mempool.contains(&cid) {
        let slot = submission.slot();
        if !replica.mempool.has_room_for(&submission)
            || slot.map_or(Ok(None), |it| replica.storage.height_of(&it))?.is_some()
        {
            return replica.spend_allowance(link);
        }
        if let Some(rejection) = replica.rejection(&submission) {
            replica.peers.send(link, &Message::Refusal(cid, rejection.to_string()))?;
            return replica.spend_allowance(link);
        }
        submission.check(&replica.tip.chain().id())?;
        replica.mempool.insert(submission.clone());
    }
    replica.peers.links.entry(link).and_modify(|peer| _ = peer.offered.insert(cid));
    replica.entry_pool.add(&submission, entries, Some(link), false).map_err(peer_fault)
}

pub(crate) fn on_refusal(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    cid: Cid,
    reason: &str,
) -> Result<()> {
    replica.offers.own.entry(cid).and_modify(|it| *it = Some(excerpt(reason).into_owned()));
    replica.spend_allowance(link)
}

/// Only a batch's entries are given, so this is no way to ask for content.
pub(crate) fn send_entries(replica: &mut Replica<impl ChainStorage>, link: LinkId, cid: Cid) -> Result<()> {
    let stored = || {
        let submission = Submission::decode(replica.storage.block(&cid).ok()?.data().clone()).ok()?;
        Entries::read(&replica.storage, &submission.batch()?.statement).ok()
    };
    let entries = replica.entry_pool.get(&cid).cloned().or_else(stored);
    replica.peers.send(link, &Message::Entries(cid, entries.as_ref().map(|it| it.block().data().clone())))?;
    if entries.is_some() { Ok(()) } else { replica.spend_allowance(link) }
}

/// A peer that is behind could not judge an offer, and gets it once it has caught up.
pub(crate) fn spread_offers(replica: &mut Replica<impl ChainStorage>) -> Result<()> {
    if replica.offers.renewed.is_none_or(|renewed| replica.now.instant > renewed + OFFER_INTERVAL) {
        replica.offers.renewed = Some(replica.now.instant);
        prune_mempool(replica, &[], &[]);
        for peer in replica.peers.links.values_mut() {
            peer.offered.clear();
            peer.allowance = ALLOWANCE;
        }
    }
    let height = Some(replica.tip.height());
    for submission in replica.mempool.iter().filter(|it| replica.entry_pool.is_complete(it)) {
        let level = replica.peers.links.iter_mut().filter(|(_, peer)| peer.height() >= height);
        let links = Vec::from_iter(
            level.filter_map(|(link, peer)| peer.offered.insert(submission.cid()).then_some(*link)),
        );
        if !links.is_empty() {
            let entries = replica.entry_pool.entries(submission);
            let offer = Message::Offer(WireSubmission::new(submission, entries, INLINE_ENTRIES));
            replica.peers.send_where(&offer, |link, _| links.contains(&link))?;
        }
    }
    Ok(())
}

/// Drops what a block has committed, and other nodes' submissions that can no longer be committed.
pub(crate) fn prune_mempool(
    replica: &mut Replica<impl ChainStorage>,
    committed: &[Submission],
    slots: &[Vec<u8>],
) {
    let mut gone = HashSet::new();
    for submission in replica.mempool.iter() {
        let (cid, is_own) = (submission.cid(), replica.offers.own.contains_key(&submission.cid()));
        let is_committed = committed.iter().any(|it| it.cid() == cid)
            || submission.slot().is_some_and(|slot| slots.contains(&slot));
        if is_committed && is_own && submission.slot().is_none() {
            replica.offers.committed.insert(cid, replica.tip.height());
        }
        let is_available = replica.entry_pool.is_complete(submission) || replica.entry_pool.is_coming(&cid);
        if is_committed || (!is_own && (!is_available || replica.rejection(submission).is_some())) {
            gone.insert(cid);
        }
    }
    replica.mempool.retain(|submission| !gone.contains(&submission.cid()));
    replica.offers.own.retain(|cid, _| replica.mempool.contains(cid));
}
