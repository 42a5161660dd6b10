//! Kademlia on Kubo's two protocols: the routing table, lookups, and the records that are held for others.

mod announcement;
mod announcer;
pub(crate) mod backlog;
pub(crate) mod delivery;
mod eviction;
mod queue;
mod survey;
mod walk;

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use crossbeam_channel::Sender;
use libp2p::kad::store::RecordStore;
use libp2p::kad::{
    self, GetClosestPeersError, GetClosestPeersOk, GetProvidersOk, GetRecordError, GetRecordOk,
    InboundRequest, ProviderRecord, QueryId, QueryResult, RecordKey,
};
use libp2p::{Multiaddr, PeerId, Swarm, identify};
use warchain_store::Cid;

use crate::dht::announcer::Announcer;
use crate::dht::delivery::REQUEST_TIMEOUT;
use crate::dht::eviction::Evicted;
use crate::ipns::IpnsRecord;
use crate::peer_store::MAX_ADDRESSES;
use crate::swarm::behaviour::Behaviour;
use crate::swarm::dht_store::DhtStore;
use crate::swarm::dialer::{Dialer, PendingDials};
use crate::swarm::kademlia::{Zone, table_size};
use crate::swarm::provided::{self, Rank, RecordId, SharedProvided};

const MAX_OTHERS_PROVIDER_RECORDS: usize = 65_536;
const MAX_OTHERS_NAME_RECORDS: usize = 2048;
const MAX_KEY_BYTES: usize = 80;
const MAX_ADDRESS_BYTES: usize = 256;

enum Query {
    Providers(PendingDials),
    Records(Sender<Vec<u8>>),
}

/// This node's part in one zone.
pub(crate) struct Dht {
    pub zone: Zone,
    pub announcer: Announcer,
    evicted: Evicted,
    queries: HashMap<QueryId, Query>,
    others_providers: VecDeque<(RecordKey, PeerId)>,
    others_names: VecDeque<RecordKey>,
}

impl Dht {
    pub fn new(swarm: &mut Swarm<Behaviour>, zone: Zone, content: &SharedProvided) -> Self {
        swarm.behaviour_mut().dht(zone).store_mut().own = content.clone();
        let announcer = Announcer::new(zone, *swarm.local_peer_id(), content.clone());
        let (evicted, queries, others_providers, others_names) = Default::default();
        Self { zone, announcer, evicted, queries, others_providers, others_names }
    }

    /// Adds a peer to the routing table if it serves this zone. A peer that has just connected may have restarted
    /// and lost our records, so it is sent them again.
    pub fn add_peer(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        peer: &PeerId,
        info: &identify::Info,
        addresses: &[Multiaddr],
        has_just_connected: bool,
    ) {
        let kad = swarm.behaviour_mut().dht(self.zone);
        if !info.protocols.contains(&self.zone.protocol()) {
            return self.forget(swarm, peer);
        }
        let known = kad.remove_peer(peer).map(|entry| entry.node.value.into_vec()).unwrap_or_default();
        let fitting = addresses.iter().chain(&known).filter(|address| self.zone.routes_to(address));
        for address in fitting.take(MAX_ADDRESSES) {
            kad.add_address(peer, address.clone());
            if has_just_connected || known.is_empty() {
                self.announcer.add_newcomer(*peer);
            }
        }
        self.evicted.forget(peer);
    }

    /// Stops routing through a peer that has failed, until it shows life again.
    pub fn evict(&mut self, swarm: &mut Swarm<Behaviour>, peer: &PeerId) {
        self.evicted.evict(swarm.behaviour_mut().dht(self.zone), peer);
    }

    /// Routes again through a peer that answers, if it was evicted. It may have missed announcements.
    pub fn readmit(&mut self, swarm: &mut Swarm<Behaviour>, peer: &PeerId) {
        for address in self.evicted.readmit(peer) {
            swarm.behaviour_mut().dht(self.zone).add_address(peer, address);
            self.announcer.add_newcomer(*peer);
        }
    }

    pub fn forget(&mut self, swarm: &mut Swarm<Behaviour>, peer: &PeerId) {
        swarm.behaviour_mut().dht(self.zone).remove_peer(peer);
        self.evicted.forget(peer);
    }

    /// Whether it has a peer, or has had one.
    pub fn is_in_use(&self, swarm: &mut Swarm<Behaviour>) -> bool {
        !self.evicted.is_empty() || table_size(swarm.behaviour_mut().dht(self.zone)) > 0
    }

    /// Publishes a record from now on, and sends `listener` each peer that takes it.
    pub fn publish(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        name: &PeerId,
        record: Vec<u8>,
        listener: Option<Sender<PeerId>>,
    ) {
        let (kad, key) = (swarm.behaviour_mut().dht(self.zone), name_key(name));
        _ = kad.store_mut().put(kad::Record::new(key.clone(), record.clone()));
        if listener.is_some() {
            self.evicted.recall(kad);
        }
        self.announcer.publish(swarm, &mut self.evicted, key.as_ref().into(), record, listener);
    }

    pub fn unpublish(&mut self, swarm: &mut Swarm<Behaviour>, name: &PeerId) {
        swarm.behaviour_mut().dht(self.zone).store_mut().remove(&name_key(name));
        self.announcer.remove(RecordId::of(Rank::Name, name_key(name).as_ref()));
    }

    pub fn find_records(&mut self, swarm: &mut Swarm<Behaviour>, name: &PeerId, found: Sender<Vec<u8>>) {
        let kad = swarm.behaviour_mut().dht(self.zone);
        self.evicted.recall(kad);
        let query = kad.get_record(name_key(name));
        self.evicted.lookup_started(kad, query, name_key(name).to_vec());
        self.queries.insert(query, Query::Records(found));
    }

    /// Connects to whoever provides `cid`.
    pub fn find_providers(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        dialer: &mut Dialer,
        cid: &Cid,
        dials: &PendingDials,
    ) {
        let kad = swarm.behaviour_mut().dht(self.zone);
        self.evicted.recall(kad);
        let query = kad.get_providers(content_key(cid));
        self.evicted.lookup_started(kad, query, content_key(cid).to_vec());
        self.queries.insert(query, Query::Providers(dials.clone()));
        // The query reports these too, but without their addresses.
        for record in kad.store_mut().providers(&content_key(cid)) {
            if !record.is_expired(Instant::now()) && !swarm.is_connected(&record.provider) {
                dialer.dial_once(swarm, record.provider, record.addresses, dials.clone());
            }
        }
    }

    /// Announces what is due, and dials evicted peers while the table is short of others.
    pub fn advance(&mut self, swarm: &mut Swarm<Behaviour>, dialer: &mut Dialer) {
        let addresses = self.zone.fit_to_announce(swarm.external_addresses());
        swarm.behaviour_mut().dht(self.zone).store_mut().own_addresses.clone_from(&addresses);
        self.announcer.set_addresses(addresses);
        self.announcer.advance(swarm, dialer, &mut self.evicted);
        if !self.evicted.is_empty() && table_size(swarm.behaviour_mut().dht(self.zone)) < kad::K_VALUE.get() {
            for (peer, addresses) in self.evicted.take_due(|peer| swarm.is_connected(peer)) {
                dialer.dial_once(swarm, peer, addresses, PendingDials::default());
            }
        }
    }

    pub fn handle(&mut self, swarm: &mut Swarm<Behaviour>, dialer: &mut Dialer, event: kad::Event) {
        let store = swarm.behaviour_mut().dht(self.zone).store_mut();
        match event {
            kad::Event::InboundRequest { request: InboundRequest::AddProvider { record: Some(record) } } => {
                self.hold_provider(store, record);
            }
            kad::Event::InboundRequest {
                request: InboundRequest::PutRecord { record: Some(record), .. },
            } => {
                self.hold_name(store, record);
            }
            // libp2p adds whichever address it has dialled a peer at, and would pass that on to others.
            kad::Event::RoutingUpdated { peer, addresses, .. } if self.zone == Zone::Public => {
                for address in addresses.iter().filter(|address| !self.zone.routes_to(address)) {
                    swarm.behaviour_mut().dht(self.zone).remove_address(&peer, address);
                }
            }
            kad::Event::OutboundQueryProgressed { id, result, step, stats } => {
                let silent = stats.num_requests().saturating_sub(stats.num_successes());
                let answered = self.progress(swarm, dialer, id, result, silent as usize);
                if step.last {
                    self.queries.remove(&id);
                    // A quick failure is that of a dial, which evicts by itself, or of a peer that is busy.
                    let has_waited = stats.duration().is_some_and(|it| it >= REQUEST_TIMEOUT);
                    let kad = swarm.behaviour_mut().dht(self.zone);
                    self.evicted.lookup_ended(kad, id, answered.filter(|_| has_waited));
                }
            }
            _ => {}
        }
    }

    /// Passes on what a lookup has found. If it has run to its end, returns who answered.
    fn progress(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        dialer: &mut Dialer,
        id: QueryId,
        result: QueryResult,
        silent: usize,
    ) -> Option<Vec<PeerId>> {
        match (self.queries.get(&id), result) {
            (_, QueryResult::GetClosestPeers(Ok(GetClosestPeersOk { peers, .. }))) => {
                let closest = peers.iter().map(|it| it.peer_id).collect();
                self.announcer.walked(swarm, &mut self.evicted, id, peers, Some(silent));
                return Some(closest);
            }
            (_, QueryResult::GetClosestPeers(Err(GetClosestPeersError::Timeout { peers, .. }))) => {
                self.announcer.walked(swarm, &mut self.evicted, id, peers, None);
            }
            (
                Some(Query::Providers(dials)),
                QueryResult::GetProviders(Ok(GetProvidersOk::FoundProviders { providers, .. })),
            ) => {
                for peer in providers.into_iter().take(kad::K_VALUE.get()) {
                    if !swarm.is_connected(&peer) {
                        dialer.dial_once(swarm, peer, Vec::new(), dials.clone());
                    }
                }
            }
            (Some(Query::Records(found)), QueryResult::GetRecord(Ok(GetRecordOk::FoundRecord(it)))) => {
                _ = found.try_send(it.record.value);
            }
            (
                _,
                QueryResult::GetRecord(Err(GetRecordError::NotFound { closest_peers, .. }))
                | QueryResult::GetProviders(Ok(GetProvidersOk::FinishedWithNoAdditionalRecord {
                    closest_peers,
                })),
            ) => return Some(closest_peers),
            _ => {}
        }
        None
    }

    fn hold_provider(&mut self, store: &mut DhtStore, mut record: ProviderRecord) {
        if record.key.as_ref().len() > MAX_KEY_BYTES {
            return;
        }
        record.addresses.retain(|address| address.len() <= MAX_ADDRESS_BYTES && self.zone.admits(address));
        record.addresses.truncate(MAX_ADDRESSES);
        if !store.providers(&record.key).iter().any(|held| held.provider == record.provider) {
            self.others_providers.push_back((record.key.clone(), record.provider));
        }
        _ = store.add_provider(record);
        if self.others_providers.len() > MAX_OTHERS_PROVIDER_RECORDS
            && let Some((key, provider)) = self.others_providers.pop_front()
        {
            store.remove_provider(&key, &provider);
        }
    }

    /// Holds a valid IPNS record, unless a later one is held.
    fn hold_name(&mut self, store: &mut DhtStore, offered: kad::Record) {
        let name = offered.key.as_ref().strip_prefix(b"/ipns/").and_then(|id| PeerId::from_bytes(id).ok());
        let order = |bytes: &[u8]| {
            IpnsRecord::open(name.as_ref()?, bytes).ok().filter(IpnsRecord::is_current).map(|it| it.order())
        };
        let held = store.get(&offered.key).map(|held| order(&held.value));
        if order(&offered.value).is_none_or(|offered| Some(offered) < held.flatten()) {
            return;
        }
        self.others_names.extend(held.is_none().then(|| offered.key.clone()));
        _ = store.put(offered);
        if self.others_names.len() > MAX_OTHERS_NAME_RECORDS
            && let Some(key) =
                self.others_names.pop_front().filter(|key| !self.announcer.is_name(key.as_ref()))
        {
            store.remove(&key);
        }
    }
}

fn content_key(cid: &Cid) -> RecordKey {
    provided::content_key(cid).into_vec().into()
}

fn name_key(name: &PeerId) -> RecordKey {
    [b"/ipns/".to_vec(), name.to_bytes()].concat().into()
}
