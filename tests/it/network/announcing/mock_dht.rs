//! DHT servers that all know each other, and note what they are sent.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::swarm::{NetworkBehaviour, SwarmEvent};
use libp2p::{Multiaddr, PeerId, StreamProtocol, SwarmBuilder, identify, noise, tcp, yamux};
use prost::Message as _;
use warchain_store::sha256;

use crate::network::names::dht_client::{ADD_PROVIDER, Message, PUT_VALUE, Peer};
use crate::support::mock_peer::streams::{Accepted, Streams};

#[derive(NetworkBehaviour)]
struct Behaviour {
    streams: Streams,
    identify: identify::Behaviour,
}

#[derive(Default)]
struct State {
    /// Each server's place in the DHT, its id and its address.
    servers: Vec<([u8; 32], PeerId, Multiaddr)>,
    heard: Vec<(PeerId, Message)>,
    /// The servers that will hang up on their next provider record, and not take it.
    hanging_up: BTreeSet<PeerId>,
    names: HashMap<Vec<u8>, Option<Vec<u8>>>,
}

impl State {
    fn closest(&self, key: &[u8]) -> Vec<(PeerId, Multiaddr)> {
        let (target, mut servers) = (sha256(key), Vec::from_iter(&self.servers));
        servers
            .sort_by_cached_key(|(place, ..)| std::array::from_fn::<_, 32, _>(|at| place[at] ^ target[at]));
        servers.into_iter().take(20).map(|(_, id, address)| (*id, address.clone())).collect()
    }

    /// It echoes provider records, as the specification says. Kubo and warchain answer them with nothing.
    fn answer(&mut self, server: PeerId, message: Message) -> Message {
        self.heard.push((server, message.clone()));
        if message.kind == PUT_VALUE {
            self.names.insert(message.key.clone(), message.record.clone());
        }
        if [PUT_VALUE, ADD_PROVIDER].contains(&message.kind) {
            return message;
        }
        let peer = |(id, address): (PeerId, Multiaddr)| Peer {
            id: id.to_bytes(),
            addresses: vec![address.to_vec()],
        };
        let closer = self.closest(&message.key).into_iter().map(peer).collect();
        Message { closer, record: self.names.get(&message.key).cloned().flatten(), ..message }
    }
}

pub struct MockDht {
    state: Arc<Mutex<State>>,
    _runtime: tokio::runtime::Runtime,
}

impl MockDht {
    pub fn start(protocol: StreamProtocol, ip: &str, count: usize) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (state, (listening, ready)) = (Arc::<Mutex<State>>::default(), mpsc::channel());
        for _ in 0..count {
            let address = format!("/ip4/{ip}/tcp/0").parse().unwrap();
            runtime.spawn(serve(protocol.clone(), address, state.clone(), listening.clone()));
        }
        let servers = ready.iter().take(count).map(|(id, address)| (sha256(&id.to_bytes()), id, address));
        let servers = servers.collect();
        state.lock().unwrap().servers = servers;
        Self { state, _runtime: runtime }
    }

    /// Has the servers list peers that cannot be dialled, and returns those.
    pub fn list_dead_peers(&self, count: usize) -> BTreeSet<PeerId> {
        let dead = BTreeSet::from_iter((0..count).map(|_| PeerId::random()));
        let listed = dead.iter().map(|id| (sha256(&id.to_bytes()), *id, "/memory/1".parse().unwrap()));
        self.state.lock().unwrap().servers.extend(listed);
        dead
    }

    pub fn hang_up_once(&self, servers: BTreeSet<PeerId>) {
        self.state.lock().unwrap().hanging_up = servers;
    }

    /// The address of the first server.
    pub fn address(&self) -> String {
        self.addresses().swap_remove(0)
    }

    pub fn addresses(&self) -> Vec<String> {
        let state = self.state.lock().unwrap();
        state.servers.iter().map(|(_, id, address)| format!("{address}/p2p/{id}")).collect()
    }

    /// The servers at which a record belongs.
    pub fn closest(&self, key: &[u8]) -> BTreeSet<PeerId> {
        self.state.lock().unwrap().closest(key).into_iter().map(|(id, _)| id).collect()
    }

    /// Every request so far, in order, with the server that got it.
    pub fn heard(&self) -> Vec<(PeerId, Message)> {
        self.state.lock().unwrap().heard.clone()
    }

    /// The servers that were sent each provider record.
    pub fn holders(&self) -> HashMap<Vec<u8>, BTreeSet<PeerId>> {
        let mut holders = HashMap::<_, BTreeSet<_>>::new();
        for (server, message) in
            self.state.lock().unwrap().heard.iter().filter(|it| it.1.kind == ADD_PROVIDER)
        {
            holders.entry(message.key.clone()).or_default().insert(*server);
        }
        holders
    }
}

async fn serve(
    protocol: StreamProtocol,
    address: Multiaddr,
    state: Arc<Mutex<State>>,
    listening: mpsc::Sender<(PeerId, Multiaddr)>,
) {
    let mut swarm = SwarmBuilder::with_new_identity()
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)
        .unwrap()
        .with_behaviour(|key| Behaviour {
            streams: Streams::accepting(vec![protocol]),
            identify: identify::Behaviour::new(identify::Config::new("ipfs/0.1.0".into(), key.public())),
        })
        .unwrap()
        .with_swarm_config(|config| config.with_idle_connection_timeout(Duration::from_secs(300)))
        .build();
    swarm.listen_on(address).unwrap();
    let (id, (hang_up, mut unwelcome)) = (*swarm.local_peer_id(), unbounded());
    loop {
        let event = tokio::select! {
            event = swarm.select_next_some() => event,
            peer = unwelcome.select_next_some() => {
                _ = swarm.disconnect_peer_id(peer);
                continue;
            }
        };
        match event {
            SwarmEvent::NewListenAddr { address, .. } => listening.send((id, address)).unwrap(),
            SwarmEvent::Behaviour(BehaviourEvent::Streams(accepted)) => {
                tokio::spawn(answer(id, accepted, state.clone(), hang_up.clone()));
            }
            _ => {}
        }
    }
}

async fn answer(
    id: PeerId,
    Accepted { peer, mut stream, .. }: Accepted,
    state: Arc<Mutex<State>>,
    hang_up: UnboundedSender<PeerId>,
) -> Option<()> {
    loop {
        let mut bytes = vec![0; unsigned_varint::aio::read_usize(&mut stream).await.ok()?];
        stream.read_exact(&mut bytes).await.ok()?;
        let message = Message::decode(&bytes[..]).unwrap();
        if message.kind == ADD_PROVIDER && state.lock().unwrap().hanging_up.remove(&id) {
            hang_up.unbounded_send(peer).ok()?;
            return stream.read_to_end(&mut bytes).await.ok().map(drop);
        }
        let reply = state.lock().unwrap().answer(id, message);
        stream.write_all(&reply.encode_length_delimited_to_vec()).await.and(stream.flush().await).ok()?;
    }
}
