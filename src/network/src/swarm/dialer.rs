//! Dialling the peers that were named to this node, and dialling them again when they are lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError};
use libp2p::{Multiaddr, PeerId, Swarm};
use parking_lot::Mutex;

use crate::backoff::{Backoff, doubling};
use crate::peer_store::MAX_ADDRESSES;
use crate::swarm::behaviour::Behaviour;

const MAX_TARGETS: usize = 256;
const RETRY: ExponentialBuilder =
    doubling(Duration::from_millis(250), Duration::from_secs(30)).with_factor(1.5);
const MAX_FAILURES_TOLD: usize = 4;

/// Dials and lookups that a caller waits for, and their failures. Each holds a clone until it ends.
#[derive(Clone, Default)]
pub struct PendingDials(Arc<Mutex<Vec<String>>>);

impl PendingDials {
    pub fn is_done(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn failures(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    fn fail(&self, message: &str) {
        let mut failures = self.0.lock();
        if failures.len() < MAX_FAILURES_TOLD && !failures.iter().any(|told| told == message) {
            failures.push(message.to_owned());
        }
    }
}

struct Target {
    /// Unknown for an address without `/p2p/ID`, until it answers.
    peer: Option<PeerId>,
    addresses: Vec<Multiaddr>,
    due: Instant,
    backoff: Backoff,
    dial: Option<ConnectionId>,
    waiters: Vec<PendingDials>,
}

#[derive(Default)]
pub(crate) struct Dialer {
    targets: Vec<Target>,
    /// Who waits for a peer to connect and say what it speaks.
    awaited: HashMap<PeerId, Vec<PendingDials>>,
}

impl Dialer {
    /// Stays connected to a peer from now on.
    pub fn add_target(&mut self, peer: Option<PeerId>, mut addresses: Vec<Multiaddr>, dials: PendingDials) {
        let is_same =
            |it: &Target| peer.map_or(it.addresses.first() == addresses.first(), |_| it.peer == peer);
        let old = self.targets.iter().position(is_same).map(|at| self.targets.remove(at));
        let mut target = Target {
            peer,
            addresses: Vec::new(),
            due: Instant::now(),
            backoff: Backoff::new(RETRY),
            dial: None,
            waiters: Vec::new(),
        };
        if let Some(mut old) = old {
            old.addresses.retain(|known| !addresses.contains(known));
            addresses.append(&mut old.addresses);
            (target.peer, target.waiters) = (old.peer, old.waiters);
        }
        addresses.truncate(MAX_ADDRESSES);
        target.addresses = addresses;
        target.waiters.push(dials);
        if self.targets.len() >= MAX_TARGETS {
            let most_failed = (0..self.targets.len()).max_by_key(|at| self.targets[*at].backoff.delay);
            most_failed.into_iter().for_each(|at| drop(self.targets.remove(at)));
        }
        self.targets.push(target);
    }

    pub fn forget(&mut self, peer: &PeerId) {
        self.targets.retain(|target| target.peer != Some(*peer));
    }

    pub fn is_named(&self, peer: &PeerId) -> bool {
        self.targets.iter().any(|target| target.peer == Some(*peer))
    }

    /// Dials a peer once, at `addresses` and wherever the DHT knows it to be.
    pub fn dial_once(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        peer: PeerId,
        addresses: Vec<Multiaddr>,
        dials: PendingDials,
    ) {
        if peer == *swarm.local_peer_id() {
            return;
        }
        let dial = DialOpts::peer_id(peer).addresses(addresses).extend_addresses_through_behaviour().build();
        if matches!(swarm.dial(dial), Ok(()) | Err(DialError::DialPeerConditionFalse(_))) {
            self.awaited.entry(peer).or_default().push(dials);
        }
    }

    pub fn advance(&mut self, swarm: &mut Swarm<Behaviour>, is_identified: impl Fn(&PeerId) -> bool) {
        for target in self.targets.iter_mut().filter(|target| target.dial.is_none()) {
            if let Some(peer) = target.peer.filter(|peer| swarm.is_connected(peer)) {
                if is_identified(&peer) {
                    target.waiters.clear();
                }
                continue;
            }
            if target.due > Instant::now() {
                continue;
            }
            let dial = match (target.peer, target.addresses.first()) {
                (None, Some(address)) => DialOpts::from(address.clone()),
                (None, None) => continue,
                (Some(peer), _) => DialOpts::peer_id(peer)
                    .condition(PeerCondition::Disconnected)
                    .addresses(target.addresses.clone())
                    .extend_addresses_through_behaviour()
                    .build(),
            };
            let id = dial.connection_id();
            match swarm.dial(dial) {
                Ok(()) => target.dial = Some(id),
                Err(error) => target.failed(&error, swarm.local_peer_id()),
            }
        }
    }

    pub fn connected(&mut self, connection: ConnectionId, peer: PeerId) {
        for target in self.targets.iter_mut().filter(|target| target.dial == Some(connection)) {
            (target.peer, target.dial) = (Some(peer), None);
            // A peer that hangs up at once is not dialled in a tight loop.
            target.postpone(&peer);
        }
    }

    pub fn identified(&mut self, peer: &PeerId) {
        self.release(peer);
        for target in self.targets.iter_mut().filter(|target| target.peer == Some(*peer)) {
            target.backoff = Backoff::new(RETRY);
            target.waiters.clear();
        }
    }

    /// Ends the wait for a peer that is known, gone, or will not say what it speaks.
    pub fn release(&mut self, peer: &PeerId) {
        self.awaited.remove(peer);
    }

    pub fn failed(&mut self, connection: ConnectionId, error: &DialError, local: &PeerId) {
        let dialled = self.targets.iter_mut().filter(|target| target.dial == Some(connection));
        dialled.for_each(|target| target.failed(error, local));
    }
}

impl Target {
    fn failed(&mut self, error: &DialError, local: &PeerId) {
        let place = self.addresses.first().map(Multiaddr::to_string).or(self.peer.map(PeerId::to_base58));
        let message = format!("cannot reach {}: {}", place.unwrap_or_default(), cause_of(error));
        tracing::debug!("{message}");
        self.waiters.drain(..).for_each(|dials| dials.fail(&message));
        self.dial = None;
        self.postpone(local);
    }

    /// Delays differ from node to node, since two nodes that dial each other at once can both fail.
    fn postpone(&mut self, salt: &PeerId) {
        let spread = f64::from(salt.to_bytes().last().copied().unwrap_or_default()) / 512.0;
        self.due = Instant::now() + self.backoff.delay.mul_f64(1.0 + spread);
        self.backoff.grow();
    }
}

fn cause_of(error: &DialError) -> String {
    match error {
        DialError::WrongPeerId { obtained, .. } => format!("another peer, {obtained}, answers there"),
        DialError::LocalPeerId { .. } => "it is this node".into(),
        DialError::Denied { .. } => "it is banned, or there are too many connections".into(),
        DialError::Transport(attempts) => {
            let Some((_, first)) = attempts.first() else { return "it has no address".into() };
            let innermost =
                std::iter::successors(Some(first as &dyn std::error::Error), |it| it.source()).last();
            let cause = innermost.map(ToString::to_string).unwrap_or_default();
            let cause = cause.rsplit("\n - ").next().unwrap_or_default().trim();
            // libp2p's DNS transport keeps only the text of the errors below it.
            match ["refused", "unreachable", "No route", "resolve", "record"]
                .iter()
                .any(|it| cause.contains(it))
            {
                true => cause.to_owned(),
                false => format!("{cause}; do both ends have the same swarm key, or none?"),
            }
        }
        other => other.to_string(),
    }
}
