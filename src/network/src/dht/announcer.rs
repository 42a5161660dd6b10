//! Announcing this node's names and content in one DHT, until some peer has each record.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use crossbeam_channel::Sender;
use libp2p::kad::{K_VALUE, KBucketKey, PeerInfo, QueryId};
use libp2p::{Multiaddr, PeerId, Swarm};

use crate::backoff::{Backoff, doubling};
use crate::dht::announcement::{Announcement, Record};
use crate::dht::backlog::{Announcing, Backlog};
use crate::dht::delivery::{Message, Outcome};
use crate::dht::eviction::Evicted;
use crate::dht::queue::Queue;
use crate::dht::survey::Survey;
use crate::dht::walk::Walk;
use crate::keyspace::{Area, Position, position_of};
use crate::swarm::behaviour::Behaviour;
use crate::swarm::dialer::Dialer;
use crate::swarm::kademlia::{Zone, table_size};
use crate::swarm::provided::{Key, Rank, RecordId, SharedProvided};

/// Records live for 48 hours, so they outlast several failed announcements.
const REPUBLISH_EVERY: Duration = Duration::from_secs(12 * 3600);
const ANNOUNCE_INTERVAL: Duration = Duration::from_millis(300);
/// Each has up to two streams to a peer, and libp2p accepts 32.
const MAX_RUNNING: usize = 12;
/// The most records in one announcement, which is how many files a new root may have to wait for.
const MAX_BATCH: usize = 4096;
/// Fewer records than this take no more walks alone than the survey of their area would.
const WORTH_A_SURVEY: usize = 3;
/// While walks fail, areas are taken to be at least this deep, so that there is one for each announcement.
const DEPTH_WITHOUT_SURVEYS: u32 = 4;
/// A warchain peer holds 65,536 records and then drops the oldest, so this many files may push out their own roots.
const CROWDING_FILES: usize = 32_768;
const RETRY: ExponentialBuilder = doubling(Duration::from_secs(1), Duration::from_secs(60));

pub(crate) struct Announcer {
    zone: Zone,
    id: PeerId,
    content: SharedProvided,
    /// The key and the IPNS record of each name.
    names: BTreeMap<RecordId, (Key, Vec<u8>)>,
    /// What provider records carry. Without any, no content is announced.
    addresses: Vec<Multiaddr>,
    /// For each rank, the records whose last announcement reached nobody.
    undelivered: [BTreeSet<Position>; 3],
    due: Queue,
    running: Vec<Announcement>,
    /// The depth of the last area that was surveyed, which the next ones will be near.
    usual_depth: u32,
    /// When names and roots were last renewed, and the least size of the routing table since then.
    renewed: (Instant, usize),
    /// When the last round that included the files began.
    round_began: Instant,
    /// Whether a peer or an address has come since the last renewal.
    has_changed: bool,
    /// While the network is small every peer should hold every record. These are yet to be given them.
    newcomers: HashSet<PeerId>,
    /// The newcomers that are being given them, and the first record that they lack.
    catching_up: Option<(Vec<PeerId>, RecordId)>,
    /// Whether the roots are to be sent once more, after the files.
    repeats_roots: bool,
    retry_at: Option<Instant>,
    backoff: Backoff,
    walks: u64,
    delivered: u64,
}

impl Announcer {
    pub fn new(zone: Zone, id: PeerId, content: SharedProvided) -> Self {
        let (names, addresses, undelivered, due, running, newcomers) = Default::default();
        Self {
            zone,
            id,
            content,
            names,
            addresses,
            undelivered,
            due,
            running,
            usual_depth: 0,
            renewed: (Instant::now(), 0),
            round_began: Instant::now(),
            has_changed: false,
            newcomers,
            catching_up: None,
            repeats_roots: false,
            retry_at: None,
            backoff: Backoff::new(RETRY),
            walks: 0,
            delivered: 0,
        }
    }

    /// Provider records carry this node's addresses, so a new one calls for announcing again.
    pub fn set_addresses(&mut self, addresses: Vec<Multiaddr>) {
        if addresses.iter().any(|address| !self.addresses.contains(address)) {
            (self.has_changed, self.renewed.1) = (true, 0);
        }
        self.addresses = addresses;
    }

    /// Notes a peer that has joined the routing table, and may hold none of the records.
    pub fn add_newcomer(&mut self, peer: PeerId) {
        self.has_changed = true;
        self.newcomers.insert(peer);
    }

    pub fn is_name(&self, key: &[u8]) -> bool {
        self.names.contains_key(&RecordId::of(Rank::Name, key))
    }

    /// Announces a record of content that has just been added.
    pub fn add(&mut self, id: RecordId) {
        self.due.add_new(id);
    }

    pub fn remove(&mut self, id: RecordId) {
        self.names.remove(&id);
        self.due.remove(id);
        self.undelivered[id.rank as usize].remove(&id.position);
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
        let (id, entry) = (RecordId::of(Rank::Name, &key), (key, record));
        let is_new = self.names.insert(id, entry.clone()) != Some(entry);
        if listener.is_some() && table_size(swarm.behaviour_mut().dht(self.zone)) > 0 {
            self.due.remove(id);
            self.start(swarm, evicted, id, listener);
        } else if is_new {
            self.due.add_new(id);
        }
    }

    /// In a DHT that has never had a peer, everything is still waiting.
    pub fn report(&self, is_in_use: bool) -> Announcing {
        let [names, roots, files] = Rank::ALL.map(|rank| {
            let total = if rank == Rank::Name { self.names.len() } else { self.content.read().count(rank) };
            let sent = self.running.iter().filter(|it| !it.is_for_newcomers).flat_map(|it| &it.records);
            let under_way = sent.filter(|it| it.id.rank == rank && !it.is_delivered).count();
            // The first peer, or a new address, is about to bring a renewal.
            let awaits_renewal = !is_in_use || (self.has_changed && self.renewed.1 == 0);
            let waiting = if awaits_renewal { total } else { (self.due.count(rank) + under_way).min(total) };
            let undelivered = self.undelivered[rank as usize].len();
            Backlog { total: total as u64, waiting: waiting as u64, undelivered: undelivered as u64 }
        });
        let is_in_round = Rank::ALL.into_iter().any(|rank| self.due.is_renewing(rank));
        let round_seconds = if is_in_round { self.round_began.elapsed().as_secs() } else { 0 };
        Announcing { names, roots, files, round_seconds, walks: self.walks, delivered: self.delivered }
    }

    /// Reads the results that have come, and starts what is due.
    pub fn advance(&mut self, swarm: &mut Swarm<Behaviour>, dialer: &mut Dialer, evicted: &mut Evicted) {
        self.running.iter_mut().for_each(|it| it.send_unsent(swarm, dialer, self.zone));
        self.read_results(swarm, evicted);
        let size = table_size(swarm.behaviour_mut().dht(self.zone));
        self.renewed.1 = self.renewed.1.min(size);
        self.newcomers.retain(|peer| size <= K_VALUE.get() && swarm.is_connected(peer));
        self.catching_up.iter_mut().for_each(|(peers, _)| peers.retain(|peer| swarm.is_connected(peer)));
        self.catching_up.take_if(|(peers, _)| peers.is_empty());
        if size > 0 {
            self.refill(size);
        }
        // The next peer or address brings a renewal. A node that never had a peer has not failed.
        for rank in Rank::ALL {
            if size == 0 || !self.can_announce(rank) {
                let dropped = self.due.take(rank, Area::WHOLE, usize::MAX).into_iter();
                dropped.filter(|_| size > 0 || !evicted.is_empty()).for_each(|id| self.fail(id));
            }
        }
        while self.running.len() < MAX_RUNNING {
            let busy = Vec::from_iter(self.running.iter().filter_map(|it| it.area));
            match self.due.pop(&busy) {
                Some(id) => self.start(swarm, evicted, id, None),
                None => return self.catch_up(swarm),
            }
        }
    }

    fn can_announce(&self, rank: Rank) -> bool {
        rank == Rank::Name || !self.addresses.is_empty()
    }

    fn refill(&mut self, size: usize) {
        let (age, old_size) = (self.renewed.0.elapsed(), self.renewed.1);
        let has_grown = self.has_changed && (old_size == 0 || (size > K_VALUE.get() && size >= 2 * old_size));
        if age > REPUBLISH_EVERY || (has_grown && age > ANNOUNCE_INTERVAL) {
            self.renew(has_grown);
            (self.renewed, self.has_changed) = ((Instant::now(), size), false);
        } else if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            for rank in Rank::ALL {
                if self.can_announce(rank) {
                    let failed = self.undelivered[rank as usize].iter();
                    self.due.renew(failed.map(|position| RecordId { rank, position: *position }));
                }
            }
            self.backoff.grow();
        } else if !has_grown && !self.newcomers.is_empty() && self.catching_up.is_none() {
            let first = RecordId { rank: Rank::Name, position: 0 };
            self.catching_up = Some((self.newcomers.drain().collect(), first));
        }
        let files_to_send = match self.catching_up {
            Some(_) => self.content.read().count(Rank::File),
            None => self.due.count(Rank::File),
        };
        if files_to_send > 0 {
            self.repeats_roots |= files_to_send > CROWDING_FILES;
        } else if std::mem::take(&mut self.repeats_roots) {
            self.due.renew(self.content.read().ids(Rank::Root, 0));
        }
        if self.undelivered.iter().all(BTreeSet::is_empty) {
            self.backoff = Backoff::new(RETRY);
        }
    }

    /// Names and roots are renewed on time, whatever the backlog. A round of files that is late goes on, since one
    /// that always started again would never reach its end.
    fn renew(&mut self, has_grown: bool) {
        let content = self.content.read();
        self.due.renew(self.names.keys().copied().chain(content.ids(Rank::Root, 0)));
        if has_grown || !self.due.is_renewing(Rank::File) {
            self.due.renew(content.ids(Rank::File, 0));
            self.round_began = Instant::now();
            (self.newcomers, self.catching_up) = Default::default();
        }
    }

    /// Sends the newcomers their next records, once they have taken the last ones.
    fn catch_up(&mut self, swarm: &mut Swarm<Behaviour>) {
        let is_sending = self.running.iter().any(|it| it.is_for_newcomers);
        let Some((peers, first)) = self.catching_up.take_if(|_| !is_sending) else { return };
        let mut ids = {
            let content = self.content.read();
            let ranks = Rank::OF_CONTENT.into_iter().filter(|it| *it >= first.rank && self.can_announce(*it));
            let rest =
                ranks.flat_map(|it| content.ids(it, if it == first.rank { first.position } else { 0 }));
            Vec::from_iter(self.names.range(first..).map(|(id, _)| *id).chain(rest).take(MAX_BATCH + 1))
        };
        let next = ids.split_off(ids.len().min(MAX_BATCH)).pop();
        let mut announcement = Announcement::default();
        announcement.is_for_newcomers = true;
        announcement.send_more(swarm, self.zone, self.records(ids), |_| peers.clone());
        self.running.push(announcement);
        self.catching_up = next.map(|next| (peers, next));
    }

    /// `None` for a record that is no longer announced.
    fn message(&self, id: RecordId) -> Option<Message> {
        match self.names.get(&id) {
            Some((key, record)) => Some(Message::put_value(key.to_vec(), record.clone())),
            None => {
                Some(Message::add_provider(self.content.read().key(id)?.to_vec(), &self.id, &self.addresses))
            }
        }
    }

    fn records(&self, ids: Vec<RecordId>) -> Vec<Record> {
        let record = |id| Some(Record { id, message: Arc::new(self.message(id)?), is_delivered: false });
        ids.into_iter().filter_map(record).collect()
    }

    fn start(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        evicted: &mut Evicted,
        id: RecordId,
        listener: Option<Sender<PeerId>>,
    ) {
        let mut it = Announcement::default();
        it.records = self.records(vec![id]);
        let Some(key) = it.records.first().map(|record| record.message.key().to_vec()) else { return };
        let kad = swarm.behaviour_mut().dht(self.zone);
        (it.table_size, it.listener) = (table_size(kad), listener);
        it.area = (id.rank != Rank::Name).then(|| Area::around(id.position, self.usual_depth));
        // These need not wait for a walk that a silent peer holds up. In a large network they are
        // seldom the closest, so only the few records of names go to them.
        let mut nearest = Vec::new();
        if id.rank == Rank::Name || it.table_size <= K_VALUE.get() {
            let target = KBucketKey::new(key.clone());
            nearest.extend(kad.get_closest_local_peers(&target).map(KBucketKey::into_preimage));
        }
        nearest.retain(|peer| swarm.is_connected(peer));
        it.walk = Some(self.walk(swarm, evicted, key));
        it.send_first(swarm, self.zone, &nearest);
        self.running.push(it);
    }

    fn walk(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        evicted: &mut Evicted,
        key: Vec<u8>,
    ) -> (QueryId, Position) {
        let (kad, target) = (swarm.behaviour_mut().dht(self.zone), position_of(&key));
        let walk = kad.get_closest_peers(key.clone());
        evicted.lookup_started(kad, walk, key);
        self.walks += 1;
        (walk, target)
    }

    /// Takes the peers that answered a walk, and how many were `silent`. That is unknown if the walk timed out, and it
    /// then serves only the record that it was for.
    pub fn walked(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        evicted: &mut Evicted,
        walk: QueryId,
        found: Vec<PeerInfo>,
        silent: Option<usize>,
    ) {
        let is_its = |it: &Announcement| it.walk.is_some_and(|(id, _)| id == walk);
        let Some(at) = self.running.iter().position(is_its) else { return };
        let mut it = self.running.swap_remove(at);
        let (target, survey) = (it.walk.take().map_or(0, |(_, target)| target), it.survey.take());
        let closest = Vec::from_iter(found.iter().map(|peer| peer.peer_id));
        it.addresses.extend(found.into_iter().map(|peer| (peer.peer_id, peer.addrs)));
        if survey.is_none() {
            it.send_first(swarm, self.zone, &closest);
        }
        if it.area.is_some() {
            // In a small network, whoever answers is to hold every record. If it grows, all are announced again.
            let is_small = closest.len() < K_VALUE.get() && it.table_size <= K_VALUE.get();
            let walk =
                silent.map(|silent| Walk { target, closest, silent: if is_small { 0 } else { silent } });
            match walk.and_then(|walk| survey.map_or_else(|| Survey::new(&walk), |it| it.after(&walk))) {
                Some(survey) => self.go_on(swarm, evicted, &mut it, survey),
                None => self.usual_depth = self.usual_depth.max(DEPTH_WITHOUT_SURVEYS),
            }
        }
        self.running.push(it);
    }

    /// Sends the other records of an area if all its peers are known, and otherwise walks again.
    fn go_on(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        evicted: &mut Evicted,
        it: &mut Announcement,
        survey: Survey,
    ) {
        // A survey may yet grow, and no other should start where it will.
        if survey.is_complete() || self.usual_depth == 0 {
            self.usual_depth = survey.area.depth;
        }
        it.area = Some(Area::around(*survey.area.range().start(), survey.area.depth.min(self.usual_depth)));
        if survey.is_complete() {
            let ids = self.due.take_in(survey.area, MAX_BATCH);
            it.send_more(swarm, self.zone, self.records(ids), |position| survey.closest(position));
        } else if self.due.has_in(survey.area, WORTH_A_SURVEY)
            && let Some(key) = survey.next_target()
        {
            (it.walk, it.survey) = (Some(self.walk(swarm, evicted, key)), Some(survey));
        }
    }

    /// What becomes of a name's earlier record, or of content that is gone, says nothing of what is announced now.
    fn is_current(&self, record: &Record) -> bool {
        match self.names.get(&record.id) {
            Some((_, value)) => record.message.value() == Some(value.as_slice()),
            None => self.content.read().key(record.id).is_some(),
        }
    }

    fn read_results(&mut self, swarm: &mut Swarm<Behaviour>, evicted: &mut Evicted) {
        let mut running = std::mem::take(&mut self.running);
        for it in &mut running {
            while let Some(delivery) = it.next_delivery() {
                for at in delivery.taken {
                    let record = &mut it.records[at];
                    it.listener.iter().for_each(|listener| _ = listener.try_send(delivery.peer));
                    if !std::mem::replace(&mut record.is_delivered, true) && self.is_current(record) {
                        self.undelivered[record.id.rank as usize].remove(&record.id.position);
                        self.delivered += 1;
                    }
                }
                if delivery.outcome == Outcome::TimedOut {
                    evicted.evict(swarm.behaviour_mut().dht(self.zone), &delivery.peer);
                    self.catching_up
                        .iter_mut()
                        .for_each(|(peers, _)| peers.retain(|it| *it != delivery.peer));
                }
            }
        }
        let ended = Vec::from_iter(running.extract_if(.., |it| it.has_ended()));
        self.running = running;
        ended.into_iter().filter(|it| !it.is_for_newcomers).for_each(|it| self.finish(swarm, evicted, it));
    }

    fn finish(&mut self, swarm: &mut Swarm<Behaviour>, evicted: &mut Evicted, mut ended: Announcement) {
        // Evictions may have made way for peers that were not asked.
        let has_others = (1..ended.table_size).contains(&table_size(swarm.behaviour_mut().dht(self.zone)));
        ended.records.retain(|record| !record.is_delivered && self.is_current(record));
        for Record { id, .. } in ended.records {
            match (has_others, id.rank) {
                (true, Rank::Name) => self.start(swarm, evicted, id, ended.listener.take()),
                (true, _) => self.due.add_new(id),
                (false, _) => self.fail(id),
            }
        }
    }

    fn fail(&mut self, id: RecordId) {
        self.undelivered[id.rank as usize].insert(id.position);
        self.retry_at.get_or_insert(Instant::now() + self.backoff.delay);
    }
}
