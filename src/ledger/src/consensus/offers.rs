//! Taking submissions into the pool, and passing them on. Only the signed node is pushed, so nobody
//! is sent entries before it has seen that their crawler is admitted.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use warchain_common::text::excerpt;
use warchain_common::{Error, Result};
use warchain_store::Cid;

use super::message::{INLINE_ENTRIES, Message, Parcel};
use super::replica::{ALLOWANCE, as_fault};
use super::{Disk, Link, Replica};
use crate::chain::{Draft, Entries, Submission};

/// How often all that still waits is offered again, since a peer may have had no room for it.
const OFFER_GAP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Offers {
    /// This node's own, each with the reason for which a peer last refused it.
    own: HashMap<Cid, Option<String>>,
    /// The heights at which its own were committed, until the caller asks.
    committed: HashMap<Cid, u64>,
    renewed: Option<Instant>,
}

impl<D: Disk> Replica<D> {
    pub fn is_offering(&self, cid: &Cid) -> bool {
        self.offers.own.contains_key(cid)
    }

    pub fn has_room_for(&self, submission: &Submission) -> bool {
        self.pool.contains(&submission.cid()) || self.pool.has_room_for(submission)
    }

    /// Offers one of this node's own until it is committed or withdrawn. The roll is not asked,
    /// since the ledger here may be behind.
    pub fn submit(&mut self, submission: Submission, entries: Option<Bytes>) -> Result<()> {
        self.supply.add(&submission, entries, None, false)?;
        self.offers.own.insert(submission.cid(), None);
        if !self.pool.contains(&submission.cid()) {
            self.pool.insert(submission);
        }
        Ok(())
    }

    pub fn withdraw(&mut self, cid: &Cid) {
        self.offers.own.remove(cid);
        self.pool.retain(|it| it.cid() != *cid);
    }

    /// The height of one of this node's own ballots, once.
    pub fn take_height_of(&mut self, ballot: &Cid) -> Option<u64> {
        self.offers.committed.remove(ballot)
    }

    /// Why a peer did not take one of this node's own.
    pub fn refusal(&self, cid: &Cid) -> Option<&str> {
        self.offers.own.get(cid)?.as_deref()
    }

    /// Why the next block could not hold `submission`, as far as is known here.
    pub fn objection(&self, submission: &Submission) -> Option<Error> {
        let (time, latest) =
            (self.tip.next_time(self.now.time), self.supply.get(&submission.cid()).and_then(|it| it.1));
        submission.apply(self.tip.roll(), self.tip.height() + 1, time).and(Draft::admits(time, latest)).err()
    }

    pub(super) fn on_offer(&mut self, link: Link, Parcel(node, entries): Parcel) -> Result<()> {
        let submission = Submission::decode(node).map_err(as_fault)?;
        let cid = submission.cid();
        if !self.pool.contains(&cid) {
            let slot = submission.slot();
            if !self.pool.has_room_for(&submission)
                || slot.map_or(Ok(None), |it| self.disk.height_of(&it))?.is_some()
            {
                return self.charge(link);
            }
            if let Some(objection) = self.objection(&submission) {
                self.peers.send(link, &Message::Refusal(cid, objection.to_string()))?;
                return self.charge(link);
            }
            submission.check(&self.tip.chain().id())?;
            self.pool.insert(submission.clone());
        }
        self.peers.links.entry(link).and_modify(|peer| _ = peer.offered.insert(cid));
        self.supply.add(&submission, entries, Some(link), false).map_err(as_fault)
    }

    pub(super) fn on_refusal(&mut self, link: Link, cid: Cid, reason: &str) -> Result<()> {
        self.offers.own.entry(cid).and_modify(|it| *it = Some(excerpt(reason).into_owned()));
        self.charge(link)
    }

    /// Only a batch's entries are given, so this is no way to ask for content.
    pub(super) fn give_entries(&mut self, link: Link, cid: Cid) -> Result<()> {
        let stored = || {
            let submission = Submission::decode(self.disk.block(&cid).ok()?.data().clone()).ok()?;
            Entries::read(&self.disk, &submission.batch()?.statement).ok()
        };
        let entries = self.supply.get(&cid).map(|held| held.0.clone()).or_else(stored);
        self.peers
            .send(link, &Message::Entries(cid, entries.as_ref().map(|it| it.block().data().clone())))?;
        if entries.is_some() { Ok(()) } else { self.charge(link) }
    }

    /// A peer that is behind could not judge an offer, and gets it once it has caught up.
    pub(super) fn spread_offers(&mut self) -> Result<()> {
        if self.offers.renewed.is_none_or(|renewed| self.now.instant > renewed + OFFER_GAP) {
            self.offers.renewed = Some(self.now.instant);
            self.prune_pool(&[], &[]);
            for peer in self.peers.links.values_mut() {
                peer.offered.clear();
                peer.allowance = ALLOWANCE;
            }
        }
        let height = Some(self.tip.height());
        for submission in self.pool.iter().filter(|it| self.supply.is_complete(it)) {
            let level = self.peers.links.iter_mut().filter(|(_, peer)| peer.height() >= height);
            let links = Vec::from_iter(
                level.filter_map(|(link, peer)| peer.offered.insert(submission.cid()).then_some(*link)),
            );
            if !links.is_empty() {
                let offer =
                    Message::Offer(Parcel::new(submission, self.supply.entries(submission), INLINE_ENTRIES));
                self.peers.send_where(&offer, |link, _| links.contains(&link))?;
            }
        }
        Ok(())
    }

    /// Drops what a block has committed, and others' that can no longer be.
    pub(super) fn prune_pool(&mut self, committed: &[Submission], slots: &[Vec<u8>]) {
        let mut gone = HashSet::new();
        for submission in self.pool.iter() {
            let (cid, is_own) = (submission.cid(), self.offers.own.contains_key(&submission.cid()));
            let is_committed = committed.iter().any(|it| it.cid() == cid)
                || submission.slot().is_some_and(|slot| slots.contains(&slot));
            if is_committed && is_own && submission.slot().is_none() {
                self.offers.committed.insert(cid, self.tip.height());
            }
            let is_to_be_had = self.supply.is_complete(submission) || self.supply.is_coming(&cid);
            gone.extend(
                (is_committed || (!is_own && (!is_to_be_had || self.objection(submission).is_some())))
                    .then_some(cid),
            );
        }
        self.pool.retain(|submission| !gone.contains(&submission.cid()));
        self.offers.own.retain(|cid, _| self.pool.contains(cid));
    }
}
