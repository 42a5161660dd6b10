//! Who takes part in a shared job, and which hosts are this peer's at the moment.
//!
//! A peer's *view* is the set of peers that it hears from. When the view changes, the peer at once stops on the hosts
//! that it loses. It starts on the hosts that it gains only when all peers have the same view and have handed over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result};
use warchain_formats::keys::{self, PublicKey};

use super::hash_ring::HashRing;
use crate::Job;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    /// It must still store or announce work on hosts that it has lost.
    HandingOver,
    Working,
    /// It has nothing to fetch, store or announce.
    Idle,
    Leaving,
    /// It saw that all were idle.
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PeerStatus {
    /// Random at each start. A peer that has restarted must get the whole log again.
    #[serde(rename = "life")]
    pub incarnation: u64,
    pub view: u64,
    pub phase: Phase,
    /// The length of its log. While that stays the same, it has had no new work.
    #[serde(rename = "facts")]
    pub log_length: u64,
}

pub(crate) struct Member {
    pub status: PeerStatus,
    heard: Instant,
    /// It has received the log entries that it needs up to this position.
    pub cursor: u64,
    /// The ring and its cursor in the previous view, so that those entries are not sent again.
    pub earlier: Option<(Arc<HashRing>, u64)>,
}

pub(crate) enum Handover {
    Storing,
    /// Until the log is delivered up to this position.
    Announcing(u64),
    Done,
}

pub(crate) struct Membership {
    pub own: PublicKey,
    pub name: String,
    pub settings_hash: Digest,
    pub incarnation: u64,
    pub members: BTreeMap<PublicKey, Member>,
    pub view: u64,
    pub handover: Handover,
    pub has_begun: bool,
    /// Set for the last message.
    pub final_phase: Option<Phase>,
    pub is_finished: bool,
    /// The peers that run a different job under this name, and have been reported.
    pub mismatched_peers: Vec<PublicKey>,
    witnesses: usize,
    grace: Duration,
    ring: Arc<HashRing>,
    view_since: Instant,
    /// The last view that all peers agreed on, and its ring.
    settled: Option<(u64, Arc<HashRing>)>,
}

impl Membership {
    pub fn new(job: &Job, name: &str, own: PublicKey) -> Result<Self> {
        let (members, view, has_begun, final_phase, is_finished, mismatched_peers, settled) =
            Default::default();
        let mut membership = Self {
            own,
            name: name.into(),
            settings_hash: job.settings_hash()?,
            incarnation: u64::from_be_bytes(keys::random()?),
            members,
            view,
            handover: Handover::Storing,
            has_begun,
            final_phase,
            is_finished,
            mismatched_peers,
            witnesses: job.witnesses,
            grace: job.grace,
            ring: Arc::new(HashRing::of(&[own])),
            view_since: Instant::now(),
            settled,
        };
        membership.change_view();
        Ok(membership)
    }

    pub fn is_ours(&self, host: &str) -> bool {
        let owns = |ring: &HashRing| ring.peers_for(host, self.witnesses).contains(&self.own);
        owns(&self.ring) && self.settled.as_ref().is_some_and(|(_, ring)| owns(ring))
    }

    pub fn is_settled(&self) -> bool {
        self.settled.as_ref().is_some_and(|(view, _)| *view == self.view)
    }

    /// Whether a peer still needs the log entry at `position`. A host's entries go to its owners, and to the peer that
    /// would replace one of them.
    pub fn needs_log_entry(&self, peer: &PublicKey, host: Option<&str>, position: u64) -> bool {
        let needs =
            |ring: &HashRing| host.is_none_or(|it| ring.peers_for(it, self.witnesses + 1).contains(peer));
        let earlier = self.members.get(peer).and_then(|member| member.earlier.as_ref());
        needs(&self.ring) && !earlier.is_some_and(|(ring, cursor)| position < *cursor && needs(ring))
    }

    /// The position up to which every member has received the log.
    pub fn delivered(&self) -> u64 {
        self.members.values().map(|member| member.cursor).min().unwrap_or(u64::MAX)
    }

    /// Records a peer's status. Returns whether the view has changed.
    pub fn record_status(&mut self, peer: PublicKey, status: PeerStatus) -> bool {
        let fresh = Member { status, heard: Instant::now(), cursor: 0, earlier: None };
        let has_changed = match (status.phase, self.members.get_mut(&peer)) {
            (Phase::Leaving | Phase::Finished, _) => self.members.remove(&peer).is_some(),
            (_, Some(member)) if member.status.incarnation == status.incarnation => {
                (member.status, member.heard) = (status, fresh.heard);
                false
            }
            _ => {
                self.members.insert(peer, fresh);
                true
            }
        };
        if has_changed {
            self.change_view();
        }
        has_changed
    }

    /// Drops and returns the members that have been silent for the grace period.
    pub fn drop_silent_peers(&mut self) -> Vec<PublicKey> {
        let lost = Vec::from_iter(
            self.members.extract_if(.., |_, it| it.heard.elapsed() > self.grace).map(|it| it.0),
        );
        if !lost.is_empty() {
            self.change_view();
        }
        lost
    }

    fn change_view(&mut self) {
        let mut incarnations = Vec::from_iter(
            self.members
                .iter()
                .map(|(key, it)| (*key, it.status.incarnation))
                .chain([(self.own, self.incarnation)]),
        );
        incarnations.sort();
        let ring = Arc::new(HashRing::of(&Vec::from_iter(incarnations.iter().map(|it| it.0))));
        let before = std::mem::replace(&mut self.ring, ring);
        for member in self.members.values_mut().filter(|it| it.cursor > 0) {
            member.earlier = Some((before.clone(), std::mem::take(&mut member.cursor)));
        }
        let bytes = Vec::from_iter(
            incarnations
                .iter()
                .flat_map(|(key, incarnation)| key.0.into_iter().chain(incarnation.to_be_bytes())),
        );
        (self.view, self.view_since, self.handover) =
            (Digest::of(&bytes).short_key(), Instant::now(), Handover::Storing);
    }

    /// Returns whether the view has just become settled. Peers that cannot all reach each other never agree, so the
    /// wait ends after the grace period.
    pub fn try_to_settle(&mut self) -> bool {
        let is_ready = |Member { status, .. }: &Member| match status.view == self.view {
            true => status.phase != Phase::HandingOver,
            false => self.view_since.elapsed() > self.grace,
        };
        let settles = self.has_begun && !self.is_settled() && self.members.values().all(is_ready);
        if settles {
            self.settled = Some((self.view, self.ring.clone()));
        }
        settles
    }
}
