//! A Bitswap peer on loopback that misbehaves as it is told to.

use std::sync::mpsc;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::swarm::{NetworkBehaviour, SwarmEvent};
use libp2p::{Multiaddr, Stream, StreamProtocol, SwarmBuilder, identify, noise, tcp, yamux};
use prost::Message as _;
use tokio::sync::oneshot;

use self::streams::{Accepted, Opening, Streams};
use super::server::LOOPBACK;

#[allow(dead_code, reason = "the product uses all of it")]
#[path = "../../../src/network/src/swarm/streams.rs"]
pub mod streams;

const BITSWAP: StreamProtocol = StreamProtocol::new("/ipfs/bitswap/1.2.0");

#[derive(Clone)]
pub enum Manner {
    /// Says that it has everything, and sends other bytes.
    Lying,
    /// Says that it has everything, and sends nothing.
    Silent,
    /// Says that it has everything, and then that it lacks each block that is asked for.
    Lacking,
    /// Sends each of these on a stream of its own to whoever connects.
    Sending(Vec<Vec<u8>>),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Message {
    #[prost(message, optional, tag = "1")]
    pub wantlist: Option<Wantlist>,
    #[prost(message, repeated, tag = "3")]
    pub payload: Vec<Payload>,
    #[prost(message, repeated, tag = "4")]
    pub presences: Vec<Presence>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Wantlist {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Want>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Want {
    #[prost(bytes, tag = "1")]
    pub cid: Vec<u8>,
    #[prost(int32, tag = "2")]
    pub priority: i32,
    #[prost(bool, tag = "3")]
    pub cancel: bool,
    #[prost(int32, tag = "4")]
    pub kind: i32,
    #[prost(bool, tag = "5")]
    pub send_dont_have: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Payload {
    #[prost(bytes, tag = "1")]
    pub prefix: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub data: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Presence {
    #[prost(bytes, tag = "1")]
    pub cid: Vec<u8>,
    #[prost(int32, tag = "2")]
    pub kind: i32,
}

#[derive(NetworkBehaviour)]
struct Behaviour {
    streams: Streams,
    identify: identify::Behaviour,
}

pub struct MockPeer {
    pub address: String,
    pub peer: String,
    /// Every message that it has received.
    pub heard: mpsc::Receiver<Message>,
    _runtime: tokio::runtime::Runtime,
}

impl MockPeer {
    pub fn start(manner: Manner) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let ((listening, address), (hear, heard)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn(run(manner, listening, hear));
        let address = address.recv().unwrap().to_string();
        Self { peer: address.rsplit('/').next().unwrap().into(), address, heard, _runtime: runtime }
    }
}

async fn run(manner: Manner, listening: mpsc::Sender<Multiaddr>, hear: mpsc::Sender<Message>) {
    let mut swarm = SwarmBuilder::with_new_identity()
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)
        .unwrap()
        .with_behaviour(|key| Behaviour {
            streams: Streams::accepting(vec![BITSWAP]),
            identify: identify::Behaviour::new(identify::Config::new("ipfs/0.1.0".into(), key.public())),
        })
        .unwrap()
        .with_swarm_config(|config| config.with_idle_connection_timeout(Duration::from_secs(300)))
        .build();
    swarm.listen_on(LOOPBACK.parse().unwrap()).unwrap();
    let id = *swarm.local_peer_id();
    loop {
        let event = swarm.select_next_some().await;
        let mut open = |peer| {
            let (reply, stream) = oneshot::channel();
            swarm.behaviour_mut().streams.open(peer, Opening { protocol: BITSWAP, reply });
            stream
        };
        match (event, &manner) {
            (SwarmEvent::NewListenAddr { address, .. }, _) => {
                listening.send(address.with_p2p(id).unwrap()).unwrap()
            }
            (SwarmEvent::ConnectionEstablished { peer_id, .. }, Manner::Sending(inputs)) => {
                for input in inputs.clone() {
                    let stream = open(peer_id);
                    tokio::spawn(async move {
                        let mut stream = stream.await.ok()?;
                        stream.write_all(&input).await.and(stream.close().await).ok()
                    });
                }
            }
            (SwarmEvent::Behaviour(BehaviourEvent::Streams(Accepted { peer, stream, .. })), _) => {
                tokio::spawn(answer(stream, open(peer), manner.clone(), hear.clone()));
            }
            _ => {}
        }
    }
}

async fn answer(
    mut input: Stream,
    output: oneshot::Receiver<Stream>,
    manner: Manner,
    hear: mpsc::Sender<Message>,
) -> Option<()> {
    let mut output = output.await.ok()?;
    loop {
        let mut bytes = vec![0; unsigned_varint::aio::read_usize(&mut input).await.ok()?];
        input.read_exact(&mut bytes).await.ok()?;
        let (message, mut reply) = (Message::decode(&bytes[..]).unwrap(), Message::default());
        for want in message.wantlist.iter().flat_map(|list| &list.entries).filter(|want| !want.cancel) {
            match (&manner, want.kind) {
                (Manner::Lying | Manner::Silent | Manner::Lacking, 1) => {
                    reply.presences.push(Presence { cid: want.cid.clone(), kind: 0 })
                }
                (Manner::Lacking, _) => reply.presences.push(Presence { cid: want.cid.clone(), kind: 1 }),
                (Manner::Lying, _) => {
                    reply.payload.push(Payload { prefix: want.cid[..4].into(), data: want.cid.clone() })
                }
                _ => {}
            }
        }
        _ = hear.send(message);
        output.write_all(&reply.encode_length_delimited_to_vec()).await.and(output.flush().await).ok()?;
    }
}
