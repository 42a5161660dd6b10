//! Taking submissions into the pool, and passing them on. Only the signed node is pushed, so nobody
//! is sent entries before it has seen that their crawler is admitted.

use std::collections::HashSet;
use std::time::Duration;

use warchain_common::Result;
use warchain_common::text::excerpt;
use warchain_store::Cid;

use crate::chain::{Entries, Submission};
use crate::consensus::message::{INLINE_ENTRIES, Message, Parcel};
use crate::consensus::replica::{ALLOWANCE, as_fault};
use crate::consensus::{Disk, Link, Replica};

/// How often all that still waits is offered again, since a peer may have had no room for it.
const OFFER_GAP: Duration = Duration::from_secs(3);

pub fn on_offer(replica: &mut Replica<impl Disk>, link: Link, Parcel(node, entries): Parcel) -> Result<()> {
    let submission = Submission::decode(node).map_err(as_fault)?;
    let cid = submission.cid();
    if !replica.pool.contains(&cid) {
        let slot = submission.slot();
        if !replica.pool.has_room_for(&submission)
            || slot.map_or(Ok(None), |it| replica.disk.height_of(&it))?.is_some()
        {
            return replica.charge(link);
        }
        if let Some(objection) = replica.objection(&submission) {
            replica.peers.send(link, &Message::Refusal(cid, objection.to_string()))?;
            return replica.charge(link);
        }
        submission.check(&replica.tip.chain().id())?;
        replica.pool.insert(submission.clone());
    }
    replica.peers.links.entry(link).and_modify(|peer| _ = peer.offered.insert(cid));
    replica.supply.add(&submission, entries, Some(link), false).map_err(as_fault)
}

pub fn on_refusal(replica: &mut Replica<impl Disk>, link: Link, cid: Cid, reason: &str) -> Result<()> {
    replica.offers.own.entry(cid).and_modify(|it| *it = Some(excerpt(reason).into_owned()));
    replica.charge(link)
}

/// Only a batch's entries are given, so this is no way to ask for content.
pub fn give_entries(replica: &mut Replica<impl Disk>, link: Link, cid: Cid) -> Result<()> {
    let stored = || {
        let submission = Submission::decode(replica.disk.block(&cid).ok()?.data().clone()).ok()?;
        Entries::read(&replica.disk, &submission.batch()?.statement).ok()
    };
    let entries = replica.supply.get(&cid).map(|held| held.0.clone()).or_else(stored);
    replica.peers.send(link, &Message::Entries(cid, entries.as_ref().map(|it| it.block().data().clone())))?;
    if entries.is_some() { Ok(()) } else { replica.charge(link) }
}

/// A peer that is behind could not judge an offer, and gets it once it has caught up.
pub fn spread_offers(replica: &mut Replica<impl Disk>) -> Result<()> {
    if replica.offers.renewed.is_none_or(|renewed| replica.now.instant > renewed + OFFER_GAP) {
        replica.offers.renewed = Some(replica.now.instant);
        prune_pool(replica, &[], &[]);
        for peer in replica.peers.links.values_mut() {
            peer.offered.clear();
            peer.allowance = ALLOWANCE;
        }
    }
    let height = Some(replica.tip.height());
    for submission in replica.pool.iter().filter(|it| replica.supply.is_complete(it)) {
        let level = replica.peers.links.iter_mut().filter(|(_, peer)| peer.height() >= height);
        let links = Vec::from_iter(
            level.filter_map(|(link, peer)| peer.offered.insert(submission.cid()).then_some(*link)),
        );
        if !links.is_empty() {
            let offer =
                Message::Offer(Parcel::new(submission, replica.supply.entries(submission), INLINE_ENTRIES));
            replica.peers.send_where(&offer, |link, _| links.contains(&link))?;
        }
    }
    Ok(())
}

/// Drops what a block has committed, and others' that can no longer be.
pub fn prune_pool(replica: &mut Replica<impl Disk>, committed: &[Submission], slots: &[Vec<u8>]) {
    let mut gone = HashSet::new();
    for submission in replica.pool.iter() {
        let (cid, is_own) = (submission.cid(), replica.offers.own.contains_key(&submission.cid()));
        let is_committed = committed.iter().any(|it| it.cid() == cid)
            || submission.slot().is_some_and(|slot| slots.contains(&slot));
        if is_committed && is_own && submission.slot().is_none() {
            replica.offers.committed.insert(cid, replica.tip.height());
        }
        let is_to_be_had = replica.supply.is_complete(submission) || replica.supply.is_coming(&cid);
        gone.extend(
            (is_committed || (!is_own && (!is_to_be_had || replica.objection(submission).is_some())))
                .then_some(cid),
        );
    }
    replica.pool.retain(|submission| !gone.contains(&submission.cid()));
    replica.offers.own.retain(|cid, _| replica.pool.contains(cid));
}
