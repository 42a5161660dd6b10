//! Looking for peers that have what a session's providers lack: among those connected, and in the DHT.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use libp2p::PeerId;
use warchain_store::Cid;

use crate::Network;
use crate::backoff::{Backoff, doubling};
use crate::bitswap::exchange::{Ask, BitswapPeer, Subscription};
use crate::bitswap::message::{Key, key_of};
use crate::swarm::dialer::PendingDials;

/// How many of the missing blocks each round asks about.
const SAMPLE: usize = 16;
const RETRY: ExponentialBuilder = doubling(Duration::from_millis(500), LONGEST_DELAY);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
/// A peer that has not answered by then is taken to have said no.
const ANSWER_TIME: Duration = Duration::from_secs(15);
const MAX_REFUSALS: usize = 100_000;

pub(crate) struct Search {
    /// What providers would announce. The first is the DAG's root.
    pub subjects: Vec<Cid>,
    /// Blocks that no provider has.
    pub unavailable: VecDeque<Cid>,
    pub dials: PendingDials,
    /// The link on which each peer was last asked.
    asked_on: HashMap<PeerId, u64>,
    unanswered: HashSet<(PeerId, Key)>,
    /// When each peer last failed to send each block.
    refusals: HashMap<(PeerId, Key), Instant>,
    asked_at: Instant,
    has_looked_up: bool,
    /// When the last round of requests began, and the delay until the next.
    round: Option<(Instant, Backoff)>,
}

impl Search {
    pub fn new(subjects: Vec<Cid>, dials: PendingDials) -> Self {
        let (unavailable, asked_on, unanswered, refusals) = Default::default();
        let asked_at = Instant::now();
        Self {
            subjects,
            unavailable,
            dials,
            asked_on,
            unanswered,
            refusals,
            asked_at,
            has_looked_up: false,
            round: None,
        }
    }

    pub fn answered(&mut self, peer: PeerId, key: Key) {
        self.unanswered.remove(&(peer, key));
    }

    pub fn has_silent_peers(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub fn refused(&mut self, peer: PeerId, key: Key) {
        if self.refusals.len() >= MAX_REFUSALS {
            self.refusals.clear();
        }
        self.refusals.insert((peer, key), Instant::now());
    }

    /// A peer whose copy is damaged says that it has the block, and then that it has not.
    pub fn has_just_refused(&self, peer: PeerId, key: Key) -> bool {
        self.refusals.get(&(peer, key)).is_some_and(|at| at.elapsed() < LONGEST_DELAY)
    }

    /// Takes the unavailable blocks, to ask a peer that may have them.
    pub fn take_unavailable(&mut self) -> VecDeque<Cid> {
        self.round = None;
        std::mem::take(&mut self.unavailable)
    }

    /// Asks whoever is new, and everyone again now and then while blocks are missing. Tells
    /// whether there is nobody left to hear from.
    pub fn advance(
        &mut self,
        network: &Network,
        exchange: &Subscription,
        contacts: &[BitswapPeer],
        were_done: bool,
    ) -> bool {
        let is_due = !self.unavailable.is_empty()
            && self.round.as_ref().is_none_or(|(began, backoff)| began.elapsed() >= backoff.delay);
        let is_first_round = self.round.is_none() && is_due;
        let is_over = were_done && (self.unanswered.is_empty() || self.asked_at.elapsed() > ANSWER_TIME);
        if is_due {
            match &mut self.round {
                Some((began, backoff)) => {
                    *began = Instant::now();
                    backoff.grow();
                }
                None => self.round = Some((Instant::now(), Backoff::new(RETRY))),
            }
            self.unavailable.rotate_left(if self.unavailable.len() > SAMPLE { SAMPLE } else { 0 });
        }
        let sample = Vec::from_iter(self.unavailable.iter().take(SAMPLE).copied());
        if !self.has_looked_up || is_first_round || (is_due && were_done) {
            self.has_looked_up = true;
            let missing = sample.first().filter(|cid| !self.subjects.contains(cid));
            network
                .find_providers(self.subjects.iter().chain(missing).copied().collect(), self.dials.clone());
        }
        let mut has_met_anyone = false;
        self.asked_on.retain(|peer, _| contacts.iter().any(|contact| contact.peer == *peer));
        self.unanswered.retain(|(peer, _)| self.asked_on.contains_key(peer));
        for BitswapPeer { peer, link, .. } in contacts {
            let is_new = self.asked_on.insert(*peer, *link) != Some(*link);
            if !is_new && !is_due {
                continue;
            }
            let root = self.subjects.first().filter(|root| is_new && !sample.contains(root));
            exchange.send(peer, Ask::Presence, root.into_iter().chain(&sample));
            if is_new || is_first_round {
                self.unanswered.extend(root.into_iter().chain(&sample).map(|cid| (*peer, key_of(cid))));
                (self.asked_at, has_met_anyone) = (Instant::now(), true);
            }
        }
        is_over && !is_first_round && !has_met_anyone
    }

    /// Answers are routed to one subscription, so a new one must ask again.
    pub fn resubscribed(&mut self) {
        self.unanswered.drain().for_each(|(peer, _)| _ = self.asked_on.remove(&peer));
        self.take_unavailable();
    }
}
