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

use super::hash_ring::Ring;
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
pub(crate) struct Status {
    /// Random at each start. A peer that has restarted must get the whole log again.
    pub life: u64,
    pub view: u64,
    pub phase: Phase,
    /// The length of its log. While that stays the same, it has had no new work.
    pub fact_count: u64,
}

pub(crate) struct Member {
    pub status: Status,
    heard: Instant,
    /// It has received the log entries that it needs up to this position.
    pub cursor: u64,
    /// The ring and its cursor in the previous view, so that those entries are not sent again.
    pub earlier: Option<(Arc<Ring>, u64)>,
}

pub(crate) enum Handover {
    Storing,
    /// Until the log is delivered up to this position.
    Telling(u64),
    Done,
}

pub(crate) struct Sharing {
    pub own: PublicKey,
    pub name: String,
    pub terms: Digest,
    pub life: u64,
    pub members: BTreeMap<PublicKey, Member>,
    pub view: u64,
    pub handover: Handover,
    pub has_begun: bool,
    /// Set for the last message.
    pub farewell: Option<Phase>,
    pub is_finished: bool,
    /// The peers that run a different job under this name, and have been reported.
    pub strangers: Vec<PublicKey>,
    witnesses: usize,
    grace: Duration,
    division: Arc<Ring>,
    view_since: Instant,
    /// The last view that all peers agreed on, and its ring.
    settled: Option<(u64, Arc<Ring>)>,
}

impl Sharing {
    pub fn new(job: &Job, name: &str, own: PublicKey) -> Result<Self> {
        let (members, view, has_begun, farewell, is_finished, strangers, settled) = Default::default();
        let mut sharing = Self {
            own,
            name: name.into(),
            terms: job.terms()?,
            life: u64::from_be_bytes(keys::random()?),
            members,
            view,
            handover: Handover::Storing,
            has_begun,
            farewell,
            is_finished,
            strangers,
            witnesses: job.witnesses,
            grace: job.grace,
            division: Arc::new(Ring::of(&[own])),
            view_since: Instant::now(),
            settled,
        };
        sharing.change_view();
        Ok(sharing)
    }

    pub fn is_ours(&self, host: &str) -> bool {
        let owns = |division: &Ring| division.peers_for(host, self.witnesses).contains(&self.own);
        owns(&self.division) && self.settled.as_ref().is_some_and(|(_, division)| owns(division))
    }

    pub fn is_settled(&self) -> bool {
        self.settled.as_ref().is_some_and(|(view, _)| *view == self.view)
    }

    /// Whether a peer still needs the log entry at `position`. A host's entries go to its owners, and to the peer that
    /// would replace one of them.
    pub fn concerns(&self, peer: &PublicKey, host: Option<&str>, position: u64) -> bool {
        let needs =
            |division: &Ring| host.is_none_or(|it| division.peers_for(it, self.witnesses + 1).contains(peer));
        let earlier = self.members.get(peer).and_then(|member| member.earlier.as_ref());
        needs(&self.division)
            && !earlier.is_some_and(|(division, cursor)| position < *cursor && needs(division))
    }

    /// The position up to which every member has received the log.
    pub fn delivered(&self) -> u64 {
        self.members.values().map(|member| member.cursor).min().unwrap_or(u64::MAX)
    }

    /// Records a peer's status. Returns whether the view has changed.
    pub fn hear(&mut self, peer: PublicKey, status: Status) -> bool {
        let fresh = Member { status, heard: Instant::now(), cursor: 0, earlier: None };
        let has_changed = match (status.phase, self.members.get_mut(&peer)) {
            (Phase::Leaving | Phase::Finished, _) => self.members.remove(&peer).is_some(),
            (_, Some(member)) if member.status.life == status.life => {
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
    pub fn drop_the_lost(&mut self) -> Vec<PublicKey> {
        let lost = Vec::from_iter(
            self.members.extract_if(.., |_, it| it.heard.elapsed() > self.grace).map(|it| it.0),
        );
        if !lost.is_empty() {
            self.change_view();
        }
        lost
    }

    fn change_view(&mut self) {
        let mut lives = Vec::from_iter(
            self.members.iter().map(|(key, it)| (*key, it.status.life)).chain([(self.own, self.life)]),
        );
        lives.sort();
        let division = Arc::new(Ring::of(&Vec::from_iter(lives.iter().map(|it| it.0))));
        let before = std::mem::replace(&mut self.division, division);
        for member in self.members.values_mut().filter(|it| it.cursor > 0) {
            member.earlier = Some((before.clone(), std::mem::take(&mut member.cursor)));
        }
        let bytes =
            Vec::from_iter(lives.iter().flat_map(|(key, life)| key.0.into_iter().chain(life.to_be_bytes())));
        (self.view, self.view_since, self.handover) =
            (Digest::of(&bytes).short_key(), Instant::now(), Handover::Storing);
    }

    /// Returns whether the view has just become settled. Peers that cannot all reach each other never agree, so the
    /// wait ends after the grace period.
    pub fn try_to_settle(&mut self) -> bool {
        let is_ready = |Member { status, .. }: &Member| {
            if status.view == self.view {
                status.phase != Phase::HandingOver
            } else {
                self.view_since.elapsed() > self.grace
            }
        };
        let settles = self.has_begun && !self.is_settled() && self.members.values().all(is_ready);
        if settles {
            self.settled = Some((self.view, self.division.clone()));
        }
        settles
    }
}
