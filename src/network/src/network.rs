//! A running swarm, behind blocking calls.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use hickory_resolver::TokioResolver;
use hickory_resolver::name_server::TokioConnectionProvider;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, Swarm, relay, swarm};
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::mpsc;
use warchain_common::{Code, Error, Result, parallel};
use warchain_formats::keys::SecretKey;
use warchain_store::{Cid, IoContext};

use crate::NetworkError::{NetworkDown, NoDnsLink};
use crate::address::{is_circuit, peer_in, without_peer};
use crate::bitswap::Exchange;
use crate::dht::backlog::Announcing;
use crate::dht::delivery::REQUEST_TIMEOUT;
use crate::driver::{Driver, DriverHandle};
use crate::links::{ChainLinks, LinkManager};
use crate::swarm::behaviour::Behaviour;
use crate::swarm::dialer::PendingDials;
use crate::swarm::handle::SwarmHandle;
use crate::swarm::host::Role;
use crate::swarm::kademlia::QUERY_TIMEOUT;
use crate::swarm::listeners::Listeners;
use crate::swarm::provided::ProvidedChanges;
use crate::swarm::{EVIDENCE_PROTOCOL, transport};
use crate::{Config, PeerService, PeerStore, Reachability, ipns, questions};

const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(2);
/// How long dials and reservations are waited for.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// Once one peer has answered, the rest are waited for only this long.
const SLOW_PEERS_WAIT: Duration = Duration::from_millis(250);
/// How many peers that were met, and not named, are dialled again at the start.
const REDIALLED_PEERS: usize = 16;
const MAX_ANSWERS: usize = 64;
const MAX_JOBS: usize = 1024;
/// Changes to what is announced go in parts, so that the swarm does not wait for a large archive.
const KEYS_PER_JOB: usize = 4096;

pub struct Network {
    pub config: Config,
    pub peer_store: Arc<PeerStore>,
    id: PeerId,
    is_private: bool,
    driver: DriverHandle,
    swarm_handle: SwarmHandle,
    exchange: Arc<Exchange>,
    links: Arc<LinkManager>,
    handle: Handle,
    runtime: Mutex<Option<Runtime>>,
    is_stopping: AtomicBool,
    /// The dials of the start, for the first caller to wait for.
    first_dials: Mutex<PendingDials>,
}

impl Network {
    /// Starts the swarm of the repository in `folder`, whose lock the caller holds, and dials the
    /// peers that it knows. Without a `host` it only fetches.
    pub fn start(
        folder: &Path,
        config: Config,
        key: &SecretKey,
        host: Option<Arc<dyn PeerService>>,
    ) -> Result<Self> {
        let (swarm_key, key) = (config.read_swarm_key(folder)?, key.to_libp2p());
        let (id, role) =
            (key.public().to_peer_id(), if host.is_some() { Role::Server } else { Role::Client });
        let peer_store = Arc::new(PeerStore::open(folder)?);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(parallel::cores().min(8))
            .enable_all()
            .build()
            .context("start the network of", folder)?;
        let ((job_sender, jobs), (command_sender, commands)) =
            (mpsc::channel(MAX_JOBS), mpsc::channel(MAX_JOBS));
        let (handle, driver) = (runtime.handle().clone(), DriverHandle(job_sender));
        let swarm_handle = SwarmHandle(command_sender);
        let exchange =
            Exchange::new(host.clone(), peer_store.clone(), swarm_handle.clone(), config.upload_limit);
        let exchange = Arc::new(exchange);
        let swarm = {
            let _context = handle.enter();
            let (circuits, circuit_behaviour) = relay::client::new(id);
            let transport = transport::build(&key, swarm_key, circuits, config.dns_server)?;
            let settings =
                swarm::Config::with_tokio_executor().with_idle_connection_timeout(IDLE_CONNECTION_LIFE);
            Swarm::new(transport, Behaviour::new(&key, circuit_behaviour, &config, role)?, id, settings)
        };
        let links = LinkManager::new(swarm_handle.clone(), (role == Role::Server).then_some(id));
        handle.spawn(
            Driver::new(swarm, peer_store.clone(), exchange.clone(), links.clone(), host).run(jobs, commands),
        );
        let (runtime, is_private) = (Some(runtime).into(), swarm_key.is_some());
        let (is_stopping, first_dials) = Default::default();
        let network = Self {
            config,
            peer_store,
            id,
            is_private,
            driver,
            swarm_handle,
            exchange,
            links,
            handle,
            runtime,
            is_stopping,
            first_dials,
        };
        if role == Role::Client {
            network.dial_known_peers();
        }
        Ok(network)
    }

    /// Starts listening, on the configured addresses if `addresses` is empty, and then dials the
    /// known peers. Returns whether every listener and relay is ready.
    pub fn listen(&self, addresses: &[Multiaddr]) -> Result<bool> {
        let given = (!addresses.is_empty()).then(|| addresses.to_vec()).or(self.config.listen.clone());
        let given = given.unwrap_or_else(|| Listeners::default_addresses(!self.is_private));
        let (mut relays, direct): (Vec<_>, Vec<_>) = given.into_iter().partition(is_circuit);
        relays.extend(self.config.relays.iter().cloned());
        let announced = self.config.announce.clone();
        self.call(move |driver| {
            for address in announced {
                driver.swarm.add_external_address(without_peer(address));
            }
            direct.iter().try_for_each(|address| driver.listeners.listen(&mut driver.swarm, address))
        })??;
        // Dials leave from the listening port, which is the one that hole punching must learn.
        self.wait_until_reachable()?;
        self.call(move |driver| {
            relays.iter().try_for_each(|relay| {
                let address = driver.listeners.add_relay(relay, false);
                address.map(|address| driver.name_peer(address, PendingDials::default()))
            })
        })??;
        self.dial_known_peers();
        self.wait_until_reachable()
    }

    fn wait_until_reachable(&self) -> Result<bool> {
        let start = Instant::now();
        while !self.call(|driver| driver.listeners.is_ready())? {
            if start.elapsed() > SETTLING_TIME {
                return Ok(false);
            }
            thread::sleep(POLL);
        }
        Ok(true)
    }

    fn dial_known_peers(&self) {
        let (configured, dials) = (self.config.peers.clone(), self.first_dials.lock().clone());
        let known =
            self.peer_store.peers().into_iter().filter(|peer| !peer.banned && !peer.addresses.is_empty());
        let (named, met): (Vec<_>, Vec<_>) = known.partition(|peer| peer.named);
        self.driver.run(move |driver| {
            for peer in named.into_iter().chain(met.into_iter().take(REDIALLED_PEERS)) {
                let Ok(id) = peer.peer.parse() else { continue };
                match peer.named {
                    true => driver.dialer.add_target(Some(id), peer.addresses, dials.clone()),
                    false => driver.dialer.dial_once(&mut driver.swarm, id, peer.addresses, dials.clone()),
                }
            }
            configured.into_iter().for_each(|address| driver.name_peer(address, dials.clone()));
        });
    }

    /// Connects to `peers` and stays connected. Returns once a peer answers or all dials have failed, with the dials
    /// that are still running.
    pub fn connect(&self, peers: &[Multiaddr], deadline: Option<Instant>) -> Result<PendingDials> {
        let dials = std::mem::take(&mut *self.first_dials.lock());
        let (peers, waiting) = (peers.to_vec(), dials.clone());
        self.driver.run(move |driver| {
            peers.into_iter().for_each(|address| driver.name_peer(address, waiting.clone()));
            driver.advance();
        });
        let mut until = deadline.into_iter().fold(Instant::now() + SETTLING_TIME, Instant::min);
        while !dials.is_done() && Instant::now() < until {
            if self.call(|driver| driver.connected.values().any(|peer| peer.protocols.is_some()))? {
                until = until.min(Instant::now() + SLOW_PEERS_WAIT);
            }
            thread::sleep(POLL);
        }
        Ok(dials)
    }

    /// Stops dialling a peer, hangs up, and drops what is known of it.
    pub fn forget(&self, peer: PeerId) -> Result<bool> {
        let peer_store = self.peer_store.clone();
        self.call(move |driver| {
            driver.dialer.forget(&peer);
            driver.dhts.iter_mut().for_each(|dht| dht.forget(&mut driver.swarm, &peer));
            _ = driver.swarm.disconnect_peer_id(peer);
            peer_store.forget(&peer)
        })
    }

    /// Where this node can be reached, each address ending in its id.
    pub fn addresses(&self) -> Result<Vec<Multiaddr>> {
        let mut addresses = self.call(|driver| Vec::from_iter(driver.swarm.external_addresses().cloned()))?;
        addresses.sort_by_key(|it| {
            (is_circuit(it), it.iter().any(|part| part == Protocol::QuicV1), it.to_string())
        });
        Ok(addresses.into_iter().map(|it| without_peer(it).with(Protocol::P2p(self.id))).collect())
    }

    pub fn reachability(&self) -> Result<Reachability> {
        self.call(|driver| driver.listeners.reachability)
    }

    /// Changes what is announced in the DHT.
    pub fn provide(&self, ProvidedChanges { mut added, removed }: ProvidedChanges) {
        added.sort_unstable_by_key(|(id, _)| *id);
        // Additions go first, so that a key which only moves to another root is not announced again.
        for part in added.chunks(KEYS_PER_JOB).map(<[_]>::to_vec) {
            self.driver.call(move |driver| driver.provide(part));
        }
        for part in removed.chunks(KEYS_PER_JOB).map(<[_]>::to_vec) {
            self.driver.call(move |driver| driver.withdraw(part));
        }
    }

    pub(crate) fn find_providers(&self, cids: Vec<Cid>, dials: PendingDials) {
        self.driver.run(move |Driver { dhts, swarm, dialer, .. }| {
            for dht in dhts {
                cids.iter().for_each(|cid| dht.find_providers(swarm, dialer, cid, &dials));
            }
        });
    }

    pub fn publish(&self, record: &ipns::IpnsRecord) {
        self.publish_for(record, None);
    }

    fn publish_for(&self, record: &ipns::IpnsRecord, listener: Option<Sender<PeerId>>) {
        let (name, bytes) = (record.name, record.bytes.clone());
        self.driver.run(move |Driver { dhts, swarm, .. }| {
            dhts.iter_mut().for_each(|dht| dht.publish(swarm, &name, bytes.clone(), listener.clone()));
        });
    }

    /// Also waits for its first announcement, or until `deadline`, and returns how many peers took it.
    pub fn publish_and_wait(&self, record: &ipns::IpnsRecord, deadline: Option<Instant>) -> usize {
        let (listener, accepted) = crossbeam_channel::bounded(2 * MAX_ANSWERS);
        self.publish_for(record, Some(listener));
        let until = deadline.into_iter().fold(Instant::now() + QUERY_TIMEOUT + REQUEST_TIMEOUT, Instant::min);
        HashSet::<PeerId>::from_iter(std::iter::from_fn(|| accepted.recv_deadline(until).ok())).len()
    }

    pub fn unpublish(&self, name: PeerId) {
        self.driver.run(move |Driver { dhts, swarm, .. }| {
            dhts.iter_mut().for_each(|dht| dht.unpublish(swarm, &name))
        });
    }

    /// How far announcing has come, in the DHTs that have peers.
    pub fn announcing(&self) -> Result<Announcing> {
        self.call(|Driver { dhts, swarm, .. }| {
            let used = dhts.iter().filter(|it| it.is_in_use(swarm)).map(|it| it.announcer.report(true));
            used.reduce(Announcing::with).unwrap_or_else(|| dhts[0].announcer.report(false))
        })
    }

    /// The latest valid record of `name` that the DHT yields by `deadline`.
    pub fn find_record(&self, name: PeerId, deadline: Instant) -> Option<ipns::IpnsRecord> {
        let (found, records) = crossbeam_channel::bounded(MAX_ANSWERS);
        self.driver.run(move |Driver { dhts, swarm, .. }| {
            dhts.iter_mut().for_each(|dht| dht.find_records(swarm, &name, found.clone()));
        });
        let records = std::iter::from_fn(|| records.recv_deadline(deadline).ok());
        records
            .filter_map(|bytes| ipns::IpnsRecord::open(&name, &bytes).ok())
            .max_by_key(ipns::IpnsRecord::order)
    }

    pub fn find_dnslink(&self, domain: &str, deadline: Instant) -> Result<String> {
        let (servers, options) = transport::resolver_settings(self.config.dns_server);
        let ((reply, answer), name) = (crossbeam_channel::bounded(1), format!("_dnslink.{domain}."));
        self.handle.spawn(async move {
            let resolver = TokioResolver::builder_with_config(servers, TokioConnectionProvider::default());
            _ = reply.send(resolver.with_options(options).build().txt_lookup(name).await);
        });
        let missing = |cause: &str| NoDnsLink.because(format!("cannot resolve {domain}: {cause}"));
        let texts = match answer.recv_deadline(deadline) {
            Ok(Ok(records)) => Vec::from_iter(records.iter().map(|record| record.to_string())),
            Ok(Err(error)) if error.is_no_records_found() => Vec::new(),
            Ok(Err(error)) => return Err(missing(&error.to_string())),
            Err(_) => return Err(missing("the DNS server did not answer in time")),
        };
        ipns::dnslink(&texts)
            .ok_or_else(|| missing(&format!("_dnslink.{domain} has no TXT record dnslink=/ipfs/CID")))
    }

    pub fn evidence_peers(&self) -> Result<Vec<PeerId>> {
        self.call(|driver| driver.peers_with(EVIDENCE_PROTOCOL).collect())
    }

    /// The peers that are connected directly, at a private address.
    pub fn near_peers(&self) -> Result<HashSet<PeerId>> {
        self.call(|driver| driver.connected.keys().copied().filter(|peer| driver.is_near(peer)).collect())
    }

    pub fn id(&self) -> PeerId {
        self.id
    }

    /// Asks several peers at once. The answers come as they arrive.
    pub fn ask(&self, peers: &[PeerId], question: Vec<u8>) -> Receiver<Vec<u8>> {
        let ((reply, answers), question) =
            (crossbeam_channel::bounded(MAX_ANSWERS), Arc::<[u8]>::from(question));
        for peer in peers.iter().take(MAX_ANSWERS) {
            let (asking, reply) =
                (questions::ask(self.swarm_handle.clone(), *peer, question.clone()), reply.clone());
            self.handle.spawn(async move { asking.await.map(|answer| reply.try_send(answer)) });
        }
        answers
    }

    /// Asks each peer its own question, and gives the answers that come in time.
    pub fn ask_each(&self, questions: Vec<(PeerId, Vec<u8>)>, timeout: Duration) -> HashMap<PeerId, Vec<u8>> {
        let (reply, answers) = crossbeam_channel::bounded(questions.len());
        for (peer, question) in questions {
            let (asking, reply) =
                (questions::ask(self.swarm_handle.clone(), peer, question.into()), reply.clone());
            self.handle.spawn(async move { asking.await.map(|answer| reply.try_send((peer, answer))) });
        }
        drop(reply);
        let deadline = Instant::now() + timeout;
        std::iter::from_fn(|| answers.recv_deadline(deadline).ok()).collect()
    }

    /// Keeps a link to each peer that follows a chain, for as long as the result lives.
    pub fn links(&self, members: HashSet<PeerId>) -> ChainLinks {
        let links = self.links.attach(members);
        self.driver.run(Driver::advance);
        links
    }

    /// Dials each of `addresses` that names a peer, once, and does not remember it as named.
    pub fn dial_addresses(&self, addresses: Vec<Multiaddr>) {
        let places = addresses.into_iter().filter_map(|it| Some((peer_in(&it)?, it)));
        self.driver.run(move |driver| driver.dial_addresses(places));
    }

    /// Dials those of `peers` that are not connected, if it is known where.
    pub fn dial_peers(&self, peers: Vec<PeerId>) {
        self.driver.try_run(move |driver| driver.dial_peers(&peers));
    }

    pub(crate) fn exchange(&self) -> &Exchange {
        &self.exchange
    }

    pub fn require_running(&self) -> Result<()> {
        if self.is_stopping.load(Relaxed) { Err(stopping()) } else { Ok(()) }
    }

    /// Ends all fetches, hangs up, and saves the peer store.
    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        let Some(runtime) = self.runtime.lock().take() else { return };
        let hang_up = |driver: &mut Driver| {
            driver.dialer = Default::default();
            driver.connected.keys().for_each(|peer| _ = driver.swarm.disconnect_peer_id(*peer));
            driver.connected.is_empty()
        };
        let start = Instant::now();
        while self.driver.call(hang_up) == Some(false) && start.elapsed() < SLOW_PEERS_WAIT {
            thread::sleep(POLL);
        }
        runtime.shutdown_timeout(SETTLING_TIME);
        _ = self.peer_store.save();
    }

    fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut Driver) -> T + Send + 'static) -> Result<T> {
        self.driver.call(job).ok_or_else(stopping)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.stop();
    }
}

fn stopping() -> Error {
    NetworkDown.because("the node is stopping")
}
