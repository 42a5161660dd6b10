//! Announcing this node's names and content in one DHT, until some peer has each record.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use crossbeam_channel::Sender;
use libp2p::kad::{K_VALUE, KBucketKey, QueryId};
use libp2p::{PeerId, Swarm};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::backoff::{Backoff, doubling};
use crate::dht::delivery::{self, Message, Outcome};
use crate::dht::eviction::Evicted;
use crate::swarm::behaviour::Behaviour;
use crate::swarm::dht_store::{Key, Provided};
use crate::swarm::kademlia::{Zone, table_size};
use crate::swarm::streams::Opening;

/// Records live for 48 hours, so they outlast several failed announcements.
const REPUBLISH_EVERY: Duration = Duration::from_secs(12 * 3600);
const ANNOUNCE_INTERVAL: Duration = Duration::from_millis(300);
/// Each has up to two streams to a peer, and libp2p accepts 32.
const MAX_RUNNING: usize = 12;
const RETRY: ExponentialBuilder = doubling(Duration::from_secs(1), Duration::from_secs(60));

/// Records that are yet to be sent. Names go first, since they are few and go stale.
#[derive(Default)]
struct Queue {
    names: HashSet<Key>,
    content: VecDeque<Key>,
}

struct Announcement {
    key: Key,
    message: Message,
    /// `None` once it has ended, and for a record that goes only to newcomers.
    lookup: Option<QueryId>,
    sent_to: HashSet<PeerId>,
    deliveries: JoinSet<(PeerId, Outcome)>,
    /// Whether no peer has accepted the record yet, so that ending now is a failure.
    is_undelivered: bool,
    /// The size of the routing table at the start.
    table_size: usize,
    /// Receives each peer that accepts the record.
    listener: Option<Sender<PeerId>>,
}

pub(crate) struct Announcer {
    zone: Zone,
    content: Provided,
    /// The IPNS record under each key.
    names: HashMap<Key, Vec<u8>>,
    /// The records whose last announcement reached nobody.
    undelivered: HashSet<Key>,
    due: Queue,
    running: Vec<Announcement>,
    /// When all was last announced, and the least size of the routing table since then.
    announced: (Instant, usize),
    /// Whether a peer or an address has come since then.
    has_changed: bool,
    /// While the network is small every peer should hold every record. These are yet to be given them.
    newcomers: HashSet<PeerId>,
    /// The newcomers that are being given them, and what they still lack.
    catching_up: (Vec<PeerId>, Queue),
    retry_at: Option<Instant>,
    backoff: Backoff,
}

impl Announcer {
    pub fn new(zone: Zone) -> Self {
        let (content, names, undelivered, due, running, newcomers, catching_up) = Default::default();
        Self {
            zone,
            content,
            names,
            undelivered,
            due,
            running,
            announced: (Instant::now(), 0),
            has_changed: false,
            newcomers,
            catching_up,
            retry_at: None,
            backoff: Backoff::new(RETRY),
        }
    }

    /// Provider records carry this node's addresses, so a new one calls for announcing again.
    pub fn address_changed(&mut self) {
        (self.has_changed, self.announced.1) = (true, 0);
    }

    /// Notes a peer that has joined the routing table, and may hold none of the records.
    pub fn add_newcomer(&mut self, peer: PeerId) {
        self.has_changed = true;
        self.newcomers.insert(peer);
    }

    pub fn has(&self, key: &[u8]) -> bool {
        self.is_name(key) || self.content.contains(key)
    }

    pub fn is_name(&self, key: &[u8]) -> bool {
        self.names.contains_key(key)
    }

    pub fn undelivered(&self) -> &HashSet<Key> {
        &self.undelivered
    }

    /// Announces exactly `content` from now on, and first those of its keys that are `new`.
    pub fn provide(&mut self, content: Provided, new: &[Key]) {
        new.iter().rev().for_each(|key| self.due.content.push_front(key.clone()));
        // Pins may come and go faster than they are announced.
        if self.due.content.len() > 2 * content.len() {
            let mut seen = HashSet::new();
            self.due.content.retain(|key| content.get(key).is_some_and(|key| seen.insert(key)));
        }
        self.undelivered.retain(|key| self.names.contains_key(key) || content.contains(key));
        self.content = content;
    }

    /// Announces a name's record from now on, and at once for a `listener`.
    pub fn publish(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        evicted: &mut Evicted,
        key: Key,
        record: Vec<u8>,
        listener: Option<Sender<PeerId>>,
    ) {
        let is_new = self.names.insert(key.clone(), record.clone()) != Some(record);
        if listener.is_some() && table_size(swarm.behaviour_mut().dht(self.zone)) > 0 {
            self.due.names.remove(&key);
            self.start(swarm, evicted, key, listener);
        } else if is_new {
            self.due.names.insert(key);
        }
    }

    pub fn unpublish(&mut self, key: &[u8]) {
        self.names.remove(key);
        self.undelivered.remove(key);
    }

    /// Reads the results that have come, and starts what is due.
    pub fn advance(&mut self, swarm: &mut Swarm<Behaviour>, evicted: &mut Evicted) {
        self.read_results(swarm, evicted);
        let size = table_size(swarm.behaviour_mut().dht(self.zone));
        self.announced.1 = self.announced.1.min(size);
        self.newcomers.retain(|peer| size <= K_VALUE.get() && swarm.is_connected(peer));
        self.catching_up.0.retain(|peer| swarm.is_connected(peer));
        if self.catching_up.0.is_empty() {
            self.catching_up.1 = Queue::default();
        }
        if size == 0 {
            // The next peer is sent everything. A node that never had one has not failed.
            while let Some(key) = self.due.pop() {
                if !evicted.is_empty() && self.has(&key) {
                    self.fail(key);
                }
            }
            return;
        }
        if self.due.is_empty() {
            self.refill(size);
        }
        while self.running.len() < MAX_RUNNING {
            if let Some(key) = self.due.pop() {
                self.start(swarm, evicted, key, None);
            } else if let Some(key) = self.catching_up.1.pop() {
                let Some(mut announcement) = self.prepare(swarm, key) else { continue };
                announcement.send(swarm, self.zone, self.catching_up.0.clone());
                self.running.push(announcement);
            } else {
                break;
            }
        }
    }

    fn refill(&mut self, size: usize) {
        let (age, old_size) = (self.announced.0.elapsed(), self.announced.1);
        let has_grown = self.has_changed && (old_size == 0 || (size > K_VALUE.get() && size >= 2 * old_size));
        if age > REPUBLISH_EVERY || (has_grown && age > ANNOUNCE_INTERVAL) {
            self.due = self.queue_of(self.names.keys().chain(self.content.iter()));
            (self.announced, self.has_changed) = ((Instant::now(), size), false);
            (self.newcomers, self.catching_up) = Default::default();
        } else if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            self.due = self.queue_of(self.undelivered.iter());
            self.backoff.grow();
        } else if !has_grown && !self.newcomers.is_empty() && self.catching_up.1.is_empty() {
            let all = self.queue_of(self.names.keys().chain(self.content.iter()));
            self.catching_up = (self.newcomers.drain().collect(), all);
        }
        if self.undelivered.is_empty() {
            self.backoff = Backoff::new(RETRY);
        }
    }

    fn queue_of<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Queue {
        let (names, content): (Vec<_>, Vec<_>) = keys.cloned().partition(|key| self.is_name(key));
        Queue { names: names.into_iter().collect(), content: content.into() }
    }

    /// `None` for a key that is no longer announced.
    fn prepare(&self, swarm: &mut Swarm<Behaviour>, key: Key) -> Option<Announcement> {
        let message = match self.names.get(&key) {
            Some(record) => Message::put_value(key.to_vec(), record.clone()),
            None if self.has(&key) => {
                let addresses = self.zone.fit_to_announce(swarm.external_addresses());
                Message::add_provider(key.to_vec(), swarm.local_peer_id(), addresses.into_iter())
            }
            None => return None,
        };
        let table_size = table_size(swarm.behaviour_mut().dht(self.zone));
        let (lookup, sent_to, deliveries, is_undelivered, listener) = Default::default();
        Some(Announcement { key, message, lookup, sent_to, deliveries, is_undelivered, table_size, listener })
    }

    fn start(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        evicted: &mut Evicted,
        key: Key,
        listener: Option<Sender<PeerId>>,
    ) {
        let Some(mut it) = self.prepare(swarm, key) else { return };
        let (kad, target) = (swarm.behaviour_mut().dht(self.zone), KBucketKey::new(it.key.to_vec()));
        // These need not wait for a lookup that a silent peer holds up. In a large network they are
        // seldom the closest, so only the few records of names go to them.
        let mut nearest = Vec::new();
        if self.is_name(&it.key) || it.table_size <= K_VALUE.get() {
            nearest.extend(kad.get_closest_local_peers(&target).map(KBucketKey::into_preimage));
        }
        let lookup = kad.get_closest_peers(it.key.to_vec());
        evicted.lookup_started(kad, lookup, it.key.to_vec());
        (it.lookup, it.is_undelivered, it.listener) = (Some(lookup), true, listener);
        it.send(swarm, self.zone, nearest);
        self.running.push(it);
    }

    /// Sends a record to the peers that answered its lookup, whether that ended or timed out.
    pub fn looked_up(&mut self, swarm: &mut Swarm<Behaviour>, lookup: QueryId, closest: Vec<PeerId>) {
        if let Some(announcement) = self.running.iter_mut().find(|it| it.lookup == Some(lookup)) {
            announcement.lookup = None;
            announcement.send(swarm, self.zone, closest);
        }
    }

    fn read_results(&mut self, swarm: &mut Swarm<Behaviour>, evicted: &mut Evicted) {
        let kad = swarm.behaviour_mut().dht(self.zone);
        for it in &mut self.running {
            // What becomes of a name's earlier record says nothing of its present one.
            let is_current = it.message.value() == self.names.get(&it.key).map(Vec::as_slice);
            it.is_undelivered &= is_current;
            while let Some(result) = it.deliveries.try_join_next() {
                match result {
                    Ok((peer, Outcome::Delivered)) => {
                        it.is_undelivered = false;
                        it.listener.iter().for_each(|listener| _ = listener.try_send(peer));
                        if is_current {
                            self.undelivered.remove(&it.key);
                        }
                    }
                    Ok((peer, Outcome::TimedOut)) => {
                        evicted.evict(kad, &peer);
                        self.catching_up.0.retain(|other| *other != peer);
                    }
                    _ => {}
                }
            }
        }
        let size = table_size(kad);
        let ended = self.running.extract_if(.., |it| it.lookup.is_none() && it.deliveries.is_empty());
        for failed in Vec::from_iter(ended.filter(|it| it.is_undelivered)) {
            if (1..failed.table_size).contains(&size) {
                // Evictions have made way for peers that were not asked.
                self.start(swarm, evicted, failed.key, failed.listener);
            } else if self.has(&failed.key) {
                self.fail(failed.key);
            }
        }
    }

    fn fail(&mut self, key: Key) {
        self.undelivered.insert(key);
        self.retry_at.get_or_insert(Instant::now() + self.backoff.delay);
    }
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.names.is_empty() && self.content.is_empty()
    }

    fn pop(&mut self) -> Option<Key> {
        let name = self.names.extract_if(|_| true).next();
        let key = name.or_else(|| self.content.pop_front());
        if self.content.is_empty() {
            self.content.shrink_to_fit();
        }
        key
    }
}

impl Announcement {
    /// Sends the record to the first of `peers` that are connected.
    fn send(&mut self, swarm: &mut Swarm<Behaviour>, zone: Zone, mut peers: Vec<PeerId>) {
        peers.retain(|peer| swarm.is_connected(peer));
        for peer in peers.into_iter().take(K_VALUE.get()).filter(|peer| self.sent_to.insert(*peer)) {
            let ((reply, opening), message) = (oneshot::channel(), self.message.clone());
            swarm.behaviour_mut().streams.open(peer, Opening { protocol: zone.protocol(), reply });
            self.deliveries.spawn(async move { (peer, delivery::deliver(opening, message).await) });
        }
    }
}
