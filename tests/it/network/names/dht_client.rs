//! Asks one node what its DHT holds, and follows no referral.

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, PeerId, StreamProtocol, SwarmBuilder, noise, tcp, yamux};
use prost::Message as _;
use tokio::sync::oneshot;

use crate::support::mock_peer::streams::{Opening, Streams};
use crate::support::server::Serving;

pub const LOCAL_DHT: StreamProtocol = StreamProtocol::new("/ipfs/lan/kad/1.0.0");
pub const PUBLIC_DHT: StreamProtocol = StreamProtocol::new("/ipfs/kad/1.0.0");
pub const PUT_VALUE: i32 = 0;
pub const ADD_PROVIDER: i32 = 2;
pub const GET_PROVIDERS: i32 = 3;
pub const FIND_NODE: i32 = 4;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Message {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(bytes, tag = "2")]
    pub key: Vec<u8>,
    #[prost(bytes, optional, tag = "3")]
    pub record: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "8")]
    pub closer: Vec<Peer>,
    #[prost(message, repeated, tag = "9")]
    pub providers: Vec<Peer>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Peer {
    #[prost(bytes, tag = "1")]
    pub id: Vec<u8>,
    #[prost(bytes, repeated, tag = "2")]
    pub addresses: Vec<Vec<u8>>,
}

/// The ids in a node's answer.
pub struct Known {
    pub providers: Vec<String>,
    /// The peers of its routing table.
    pub routes: Vec<String>,
}

pub fn key_of(cid: &str) -> Vec<u8> {
    cid.parse::<warchain_store::Cid>().unwrap().hash().to_bytes()
}

pub fn ask(server: &Serving, cid: &str) -> Known {
    let answer = ask_in(LOCAL_DHT, server.address(), cid);
    let ids =
        |peers: &[Peer]| peers.iter().map(|it| PeerId::from_bytes(&it.id).unwrap().to_base58()).collect();
    Known { providers: ids(&answer.providers), routes: ids(&answer.closer) }
}

pub fn ask_in(dht: StreamProtocol, address: &str, cid: &str) -> Message {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let question = Message { kind: GET_PROVIDERS, key: key_of(cid), ..Message::default() };
    runtime.block_on(exchange(dht, address.parse().unwrap(), question))
}

async fn exchange(protocol: StreamProtocol, address: Multiaddr, question: Message) -> Message {
    let mut swarm = SwarmBuilder::with_new_identity()
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)
        .unwrap()
        .with_behaviour(|_| Streams::accepting(Vec::new()))
        .unwrap()
        .build();
    swarm.dial(address).unwrap();
    let peer = loop {
        match swarm.select_next_some().await {
            SwarmEvent::ConnectionEstablished { peer_id, .. } => break peer_id,
            SwarmEvent::OutgoingConnectionError { error, .. } => panic!("cannot dial: {error}"),
            _ => {}
        }
    };
    let (reply, stream) = oneshot::channel();
    swarm.behaviour_mut().open(peer, Opening { protocol, reply });
    tokio::spawn(swarm.for_each(|_| async {}));
    let mut stream = stream.await.unwrap();
    stream.write_all(&question.encode_length_delimited_to_vec()).await.unwrap();
    stream.flush().await.unwrap();
    let mut bytes = vec![0; unsigned_varint::aio::read_usize(&mut stream).await.unwrap()];
    stream.read_exact(&mut bytes).await.unwrap();
    Message::decode(&bytes[..]).unwrap()
}
