//! The task that owns the swarm. Everything else reaches it by sending it a job.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use libp2p::autonat::{self, NatStatus};
use libp2p::core::ConnectedPoint;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError, SwarmEvent};
use libp2p::{Multiaddr, PeerId, StreamProtocol, Swarm, identify, kad, mdns, ping, relay};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use warchain_common::text::excerpt;
use warchain_common::{Time, parallel};

use crate::address::{has_domain, is_circuit, peer_in, without_peer};
use crate::bitswap::Exchange;
use crate::dht::Dht;
use crate::links::LinkManager;
use crate::peer_store::MAX_ADDRESSES;
use crate::questions::{self, MAX_OPEN_QUESTIONS};
use crate::swarm::behaviour::{Behaviour, BehaviourEvent};
use crate::swarm::dialer::{Dialer, PendingDials};
use crate::swarm::handle::Command;
use crate::swarm::kademlia::Zone;
use crate::swarm::listeners::{Listeners, Reachability};
use crate::swarm::provided::{Key, RecordId, SharedProvided};
use crate::swarm::streams::Accepted;
use crate::swarm::{BITSWAP_PROTOCOL, CHAIN_PROTOCOL};
use crate::{KnownPeer, PeerService, PeerStore};

const TICK: Duration = Duration::from_millis(100);
const SAVE_EVERY: Duration = Duration::from_secs(2);

const MAX_MISSED_PINGS: u32 = 2;
/// With more peers than this, one that was only dialled in passing is not greeted, since it would then never fall idle.
const MAX_GREETED_IN_PASSING: usize = 128;

pub(crate) type Job = Box<dyn FnOnce(&mut Driver) + Send>;

/// Sends jobs to the driver. Once it has stopped, they are dropped.
#[derive(Clone)]
pub(crate) struct DriverHandle(pub mpsc::Sender<Job>);

impl DriverHandle {
    /// Blocks while the queue is full.
    pub fn run(&self, job: impl FnOnce(&mut Driver) + Send + 'static) {
        _ = futures::executor::block_on(self.0.send(Box::new(job)));
    }

    pub fn try_run(&self, job: impl FnOnce(&mut Driver) + Send + 'static) {
        _ = self.0.try_send(Box::new(job));
    }

    /// Blocks until the job is done.
    pub fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut Driver) -> T + Send + 'static) -> Option<T> {
        let (reply, result) = crossbeam_channel::bounded(1);
        self.run(move |driver| _ = reply.send(job(driver)));
        result.recv().ok()
    }
}

#[derive(Default)]
pub(crate) struct Connected {
    /// What it speaks, once it has said.
    pub protocols: Option<Vec<StreamProtocol>>,
    answers: JoinSet<()>,
    missed_pings: HashMap<ConnectionId, u32>,
}

impl Connected {
    fn speaks(&self, protocol: &StreamProtocol) -> bool {
        self.protocols.as_ref().is_some_and(|it| it.contains(protocol))
    }
}

pub(crate) struct Driver {
    pub swarm: Swarm<Behaviour>,
    pub dialer: Dialer,
    pub dhts: [Dht; 2],
    pub listeners: Listeners,
    pub connected: HashMap<PeerId, Connected>,
    provided: SharedProvided,
    peer_store: Arc<PeerStore>,
    exchange: Arc<Exchange>,
    links: Arc<LinkManager>,
    host: Option<Arc<dyn PeerService>>,
    answer_turns: Arc<Semaphore>,
}

impl Driver {
    pub fn new(
        mut swarm: Swarm<Behaviour>,
        peer_store: Arc<PeerStore>,
        exchange: Arc<Exchange>,
        links: Arc<LinkManager>,
        host: Option<Arc<dyn PeerService>>,
    ) -> Self {
        let (dialer, listeners, connected, provided) = Default::default();
        let dhts = [Zone::Public, Zone::Local].map(|zone| Dht::new(&mut swarm, zone, &provided));
        let answer_turns = Semaphore::new(parallel::cores()).into();
        Self {
            swarm,
            dialer,
            dhts,
            listeners,
            connected,
            provided,
            peer_store,
            exchange,
            links,
            host,
            answer_turns,
        }
    }

    /// Runs until the runtime stops. Our own jobs come before what peers send.
    pub async fn run(mut self, mut jobs: mpsc::Receiver<Job>, mut commands: mpsc::Receiver<Command>) {
        let [mut tick, mut save] = [TICK, SAVE_EVERY].map(tokio::time::interval);
        loop {
            tokio::select! {
                biased;
                Some(job) = jobs.recv() => job(&mut self),
                Some(command) = commands.recv() => match command {
                    Command::OpenStream(peer, opening) => self.swarm.behaviour_mut().streams.open(peer, opening),
                    Command::EnforceBan(peer) => self.enforce_ban(peer),
                },
                _ = tick.tick() => self.advance(),
                _ = save.tick() => {
                    self.lift_bans();
                    let peer_store = self.peer_store.clone();
                    tokio::task::spawn_blocking(move || peer_store.save());
                }
                event = self.swarm.select_next_some() => self.handle(event),
            }
        }
    }

    pub fn advance(&mut self) {
        let is_identified = |peer: &PeerId| self.connected.get(peer).is_some_and(|it| it.protocols.is_some());
        self.dialer.advance(&mut self.swarm, is_identified);
        self.listeners.advance(&mut self.swarm);
        self.dhts.iter_mut().for_each(|dht| dht.advance(&mut self.swarm, &mut self.dialer));
        self.open_links();
    }

    pub fn provide(&mut self, keys: Vec<(RecordId, Key)>) {
        for (id, key) in keys {
            if self.provided.write().add(id, key) {
                self.dhts.iter_mut().for_each(|dht| dht.announcer.add(id));
            }
        }
    }

    pub fn withdraw(&mut self, ids: Vec<RecordId>) {
        for id in ids.into_iter().filter(|id| self.provided.write().remove(*id)) {
            self.dhts.iter_mut().for_each(|dht| dht.announcer.remove(id));
        }
    }

    /// Dials those of `peers` that are not connected, wherever they were last known to be.
    pub fn dial_peers(&mut self, peers: &[PeerId]) {
        for peer in peers.iter().filter(|peer| !self.connected.contains_key(peer)) {
            let addresses =
                self.peer_store.inspect(peer, |entry| entry.addresses.clone()).unwrap_or_default();
            self.dialer.dial_once(&mut self.swarm, *peer, addresses, PendingDials::default());
        }
    }

    /// Dials once each peer that is not connected, at all the addresses that are given for it.
    pub fn dial_addresses(&mut self, places: impl IntoIterator<Item = (PeerId, Multiaddr)>) {
        let mut by_peer = HashMap::<_, Vec<_>>::new();
        for (peer, address) in places.into_iter().filter(|(peer, _)| !self.connected.contains_key(peer)) {
            by_peer.entry(peer).or_default().push(address);
        }
        for (peer, addresses) in by_peer {
            self.dialer.dial_once(&mut self.swarm, peer, addresses, PendingDials::default());
        }
    }

    pub fn peers_with(&self, protocol: StreamProtocol) -> impl Iterator<Item = PeerId> {
        self.connected.iter().filter(move |(_, it)| it.speaks(&protocol)).map(|(peer, _)| *peer)
    }

    fn open_links(&self) {
        self.links.advance(self.peers_with(CHAIN_PROTOCOL));
    }

    /// Stays connected to the peer at `address` from now on, and remembers it once it has answered.
    pub fn name_peer(&mut self, address: Multiaddr, dials: PendingDials) {
        let peer = peer_in(&address);
        self.dialer.add_target(peer, vec![address], dials);
        peer.into_iter().filter(|peer| self.connected.contains_key(peer)).for_each(|peer| {
            self.peer_store.update(&peer, |entry| entry.named = true);
            self.exchange.keep_open(&peer);
            self.greet(&peer);
        });
    }

    /// Shuts out a peer that has sent too many wrong blocks.
    fn enforce_ban(&mut self, peer: PeerId) {
        if self.peer_store.inspect(&peer, |entry| entry.banned) == Some(true) {
            tracing::debug!(%peer, "banning a peer for wrong blocks");
            self.swarm.behaviour_mut().bans.block_peer(peer);
        }
    }

    fn lift_bans(&mut self) {
        let bans = &mut self.swarm.behaviour_mut().bans;
        for peer in Vec::from_iter(bans.blocked_peers().iter().copied()) {
            if self.peer_store.inspect(&peer, |entry| entry.banned) != Some(true) {
                bans.unblock_peer(peer);
            }
        }
    }

    fn handle(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(event) => self.handle_behaviour(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                self.on_connection(peer_id, connection_id, &endpoint);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established, .. } => {
                if num_established == 0 {
                    tracing::debug!(peer = %peer_id, "disconnected");
                    self.connected.remove(&peer_id);
                    self.exchange.disconnected(&peer_id);
                    self.dialer.release(&peer_id);
                } else if let Some(connected) = self.connected.get_mut(&peer_id) {
                    connected.missed_pings.remove(&connection_id);
                }
                if self.peer_store.inspect(&peer_id, |_| ()).is_some() {
                    self.note_connections(&peer_id);
                }
            }
            SwarmEvent::OutgoingConnectionError { peer_id, connection_id, error } => {
                self.dialer.failed(connection_id, &error, self.swarm.local_peer_id());
                let Some(peer) = peer_id.filter(|peer| !self.connected.contains_key(peer)) else { return };
                self.dialer.release(&peer);
                if matches!(error, DialError::Transport(_) | DialError::WrongPeerId { .. }) {
                    self.dhts.iter_mut().for_each(|dht| dht.evict(&mut self.swarm, &peer));
                }
            }
            // Provider records and reservations carry only external addresses, and on a private
            // network nobody would confirm one.
            SwarmEvent::NewListenAddr { listener_id, address } => {
                self.listeners.opened(listener_id);
                self.swarm.add_external_address(address);
            }
            SwarmEvent::ExpiredListenAddr { address, .. } => self.swarm.remove_external_address(&address),
            SwarmEvent::ListenerClosed { listener_id, addresses, .. } => {
                self.listeners.closed(listener_id);
                addresses.iter().for_each(|address| self.swarm.remove_external_address(address));
            }
            _ => {}
        }
    }

    fn handle_behaviour(&mut self, event: BehaviourEvent) {
        match event {
            BehaviourEvent::Streams(accepted) => self.on_stream(accepted),
            BehaviourEvent::Identify(identify::Event::Received { peer_id, info, .. }) => {
                self.on_identity(peer_id, info)
            }
            BehaviourEvent::Identify(identify::Event::Error { peer_id, .. }) => {
                self.connected.entry(peer_id).and_modify(|it| _ = it.protocols.get_or_insert_default());
                self.dialer.release(&peer_id);
            }
            BehaviourEvent::Public(event) => self.dhts[0].handle(&mut self.swarm, &mut self.dialer, event),
            BehaviourEvent::Local(event) => self.dhts[1].handle(&mut self.swarm, &mut self.dialer, event),
            BehaviourEvent::Ping(event) => self.on_ping(event),
            BehaviourEvent::Autonat(autonat::Event::StatusChanged { new, .. }) => self.on_reachability(&new),
            BehaviourEvent::Mdns(mdns::Event::Discovered(found)) => self.dial_addresses(found),
            _ => {}
        }
    }

    fn on_connection(&mut self, peer: PeerId, connection: ConnectionId, endpoint: &ConnectedPoint) {
        if let Entry::Vacant(place) = self.connected.entry(peer) {
            tracing::debug!(%peer, "connected");
            place.insert(Connected::default());
            self.exchange.connected(peer);
        }
        if !endpoint.is_relayed() && self.peer_store.inspect(&peer, |entry| entry.relayed) == Some(true) {
            self.exchange.upgraded(&peer);
        }
        self.dialer.connected(connection, peer);
        self.note_connections(&peer);
        let is_named = self.dialer.is_named(&peer);
        self.peer_store.update(&peer, |entry| {
            entry.named |= is_named;
            if let ConnectedPoint::Dialer { address, role_override: libp2p::core::Endpoint::Dialer, .. } =
                endpoint
            {
                entry.prefer(without_peer(address.clone()));
            }
        });
        if is_named {
            self.exchange.keep_open(&peer);
        }
        self.greet(&peer);
        self.enforce_ban(peer);
        self.close_surplus();
    }

    fn is_warchain(&self, peer: &PeerId) -> bool {
        self.peer_store.inspect(peer, KnownPeer::is_warchain) == Some(true)
    }

    /// Has a peer that may be Kubo send its wants to this server.
    fn greet(&self, peer: &PeerId) {
        let has_dialled =
            self.swarm.behaviour().streams.connections(peer).iter().any(|(_, it)| it.is_listener());
        let is_wanted =
            has_dialled || self.dialer.is_named(peer) || self.connected.len() <= MAX_GREETED_IN_PASSING;
        if self.host.is_some() && is_wanted && !self.is_warchain(peer) {
            self.exchange.greet(peer);
        }
    }

    fn close_surplus(&mut self) {
        let is_in_use =
            |it: &KnownPeer| it.named || it.is_warchain() || it.sent_bytes + it.received_bytes > 0;
        let is_spare = |peer: &PeerId| {
            self.peer_store.inspect(peer, is_in_use) != Some(true) && !self.listeners.uses_relay(peer)
        };
        if let Some(connection) = self.swarm.behaviour_mut().limits.take_surplus(is_spare) {
            self.swarm.close_connection(connection);
        }
    }

    /// Dials a peer that is connected only through relays, over which Kubo exchanges no blocks. Hole punching is for
    /// a peer that cannot be dialled either.
    fn dial_directly(&mut self, peer: PeerId, listening: &[Multiaddr]) {
        let connections = self.swarm.behaviour().streams.connections(&peer);
        let is_relay_near = connections.iter().any(|(_, point)| match point {
            ConnectedPoint::Dialer { address: relay, .. }
            | ConnectedPoint::Listener { local_addr: relay, .. } => Zone::of(relay) == Zone::Local,
        });
        let usable =
            listening.iter().filter(|it| !is_circuit(it) && (is_relay_near || Zone::of(it) == Zone::Public));
        let addresses = Vec::from_iter(usable.take(MAX_ADDRESSES).cloned());
        if !addresses.is_empty() && connections.iter().all(|(_, point)| point.is_relayed()) {
            // The listening port is left to hole punching.
            let dial = DialOpts::peer_id(peer).condition(PeerCondition::Always).addresses(addresses);
            _ = self.swarm.dial(dial.allocate_new_port().build());
        }
    }

    fn note_connections(&self, peer: &PeerId) {
        let connections = self.swarm.behaviour().streams.connections(peer);
        self.peer_store.update(peer, |entry| {
            entry.connected = !connections.is_empty();
            entry.relayed = entry.connected && connections.iter().all(|(_, point)| point.is_relayed());
            entry.last_seen = Some(Time::now().whole_seconds());
        });
    }

    pub fn is_near(&self, peer: &PeerId) -> bool {
        let connections = self.swarm.behaviour().streams.connections(peer);
        connections.iter().any(|(_, it)| !it.is_relayed() && Zone::of(it.get_remote_address()) == Zone::Local)
    }

    fn on_identity(&mut self, peer: PeerId, info: identify::Info) {
        let Some(connected) = self.connected.get_mut(&peer) else { return };
        let is_new = connected.protocols.replace(info.protocols.clone()).is_none();
        let connections = self.swarm.behaviour().streams.connections(&peer);
        // A distant peer's private addresses would lead to machines near us.
        // A domain hides where it leads, but a peer that sees this node at a private address is near.
        let is_by_domain =
            connections.iter().any(|(_, it)| !it.is_relayed() && has_domain(it.get_remote_address()));
        let is_near = self.is_near(&peer) || (is_by_domain && Zone::of(&info.observed_addr) == Zone::Local);
        let dialled =
            connections.iter().filter(|(_, it)| it.is_dialer()).map(|(_, it)| it.get_remote_address());
        let told =
            info.listen_addrs.iter().filter(|it| is_near || is_circuit(it) || Zone::of(it) == Zone::Public);
        let mut addresses = Vec::new();
        for address in dialled.chain(told).cloned().map(without_peer) {
            if addresses.len() < MAX_ADDRESSES && !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        self.dhts.iter_mut().for_each(|dht| dht.add_peer(&mut self.swarm, &peer, &info, &addresses, is_new));
        self.peer_store.update(&peer, |entry| {
            entry.agent = Some(excerpt(&info.agent_version).into_owned());
            let first = entry.addresses.first().filter(|_| entry.named).cloned();
            entry.addresses = addresses;
            first.into_iter().for_each(|address| entry.prefer(address));
        });
        if info.protocols.contains(&BITSWAP_PROTOCOL) {
            self.exchange.identified(&peer, self.is_warchain(&peer));
            // Peers identify themselves every few minutes, and Kubo forgets a greeting after any failure to send.
            if !is_new {
                self.greet(&peer);
            } else if !self.is_warchain(&peer) {
                self.dial_directly(peer, &info.listen_addrs);
            }
        }
        self.consider_as_relay(&peer);
        self.dialer.identified(&peer);
        self.open_links();
    }

    fn on_stream(&mut self, Accepted { peer, protocol, stream }: Accepted) {
        if protocol == BITSWAP_PROTOCOL {
            return self.exchange.accept(peer, stream);
        }
        if protocol == CHAIN_PROTOCOL {
            return self.links.accept(peer, stream);
        }
        let (Some(host), Some(Connected { answers, .. })) = (&self.host, self.connected.get_mut(&peer))
        else {
            return;
        };
        while answers.try_join_next().is_some() {}
        if answers.len() < MAX_OPEN_QUESTIONS {
            answers.spawn(questions::answer(host.clone(), peer, self.answer_turns.clone(), stream));
        }
    }

    fn on_ping(&mut self, ping::Event { peer, connection, result }: ping::Event) {
        let Some(connected) = self.connected.get_mut(&peer) else { return };
        let missed = connected.missed_pings.entry(connection).or_default();
        *missed = if matches!(result, Ok(_) | Err(ping::Failure::Unsupported)) { 0 } else { *missed + 1 };
        for dht in &mut self.dhts {
            match *missed {
                0 => dht.readmit(&mut self.swarm, &peer),
                _ => dht.evict(&mut self.swarm, &peer),
            }
        }
        if *missed >= MAX_MISSED_PINGS {
            self.swarm.close_connection(connection);
        }
    }

    fn on_reachability(&mut self, status: &NatStatus) {
        self.listeners.reachability = match status {
            NatStatus::Public(_) => Reachability::Public,
            NatStatus::Private => Reachability::Private,
            NatStatus::Unknown => Reachability::Unknown,
        };
        // A server that cannot be dialled only slows others' lookups.
        let mode = if *status == NatStatus::Private { kad::Mode::Client } else { kad::Mode::Server };
        self.swarm.behaviour_mut().public.set_mode(Some(mode));
        Vec::from_iter(self.connected.keys().copied()).iter().for_each(|peer| self.consider_as_relay(peer));
    }

    fn consider_as_relay(&mut self, peer: &PeerId) {
        let is_relay = self.connected.get(peer).is_some_and(|it| it.speaks(&relay::HOP_PROTOCOL_NAME));
        if !is_relay || !self.listeners.needs_relay(peer) {
            return;
        }
        let is_public = |address: &&Multiaddr| Zone::of(address) == Zone::Public && !is_circuit(address);
        if let Some(address) =
            self.peer_store.inspect(peer, |entry| entry.addresses.iter().find(is_public).cloned()).flatten()
        {
            _ = self.listeners.add_relay(&address.with(Protocol::P2p(*peer)), true);
        }
    }
}
