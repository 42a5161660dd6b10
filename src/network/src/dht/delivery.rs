//! Giving one DHT record to one peer, and learning whether it arrived.
//!
//! libp2p's own put sends nothing if its lookup times out, and counts a provider record as delivered before
//! it has left. Neither Kubo nor libp2p replies to a provider record, but a peer reads a stream in order, so
//! its answer to a question that follows the record stands for a reply.

use std::time::Duration;

use futures::AsyncWriteExt;
use libp2p::{Multiaddr, PeerId, Stream};
use prost::Message as _;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::swarm::framing;
use crate::swarm::kademlia::MAX_MESSAGE_BYTES;

/// How long a peer has for one request, as in Kubo and in libp2p's lookups.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

const PUT_VALUE: i32 = 0;
const GET_VALUE: i32 = 1;
const ADD_PROVIDER: i32 = 2;
const FIND_NODE: i32 = 4;

/// The fields of a Kademlia message that are needed here.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Message {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(bytes = "vec", tag = "2")]
    key: Vec<u8>,
    #[prost(message, optional, tag = "3")]
    record: Option<Record>,
    #[prost(message, repeated, tag = "9")]
    providers: Vec<Provider>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Record {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Provider {
    #[prost(bytes = "vec", tag = "1")]
    id: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    addresses: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Delivered,
    /// The peer hung up, or holds a later record.
    Refused,
    TimedOut,
}

impl Message {
    pub fn put_value(key: Vec<u8>, value: Vec<u8>) -> Self {
        Self { kind: PUT_VALUE, key: key.clone(), record: Some(Record { key, value }), ..Self::default() }
    }

    pub fn add_provider<'a>(
        key: Vec<u8>,
        id: &PeerId,
        addresses: impl Iterator<Item = &'a Multiaddr>,
    ) -> Self {
        let provider = Provider { id: id.to_bytes(), addresses: addresses.map(Multiaddr::to_vec).collect() };
        Self { kind: ADD_PROVIDER, key, providers: vec![provider], ..Self::default() }
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.record.as_ref().map(|record| &record.value[..])
    }
}

/// Sends a record on a stream that is being opened.
pub(crate) async fn deliver(opening: oneshot::Receiver<Stream>, message: Message) -> Outcome {
    let exchange = async {
        let mut stream = opening.await.ok()?;
        let question = |kind| Message { kind, key: message.key.clone(), ..Message::default() };
        send(&mut stream, &message).await?;
        match &message.record {
            // A peer may acknowledge a record that it drops, so it is read back.
            Some(record) => {
                receive(&mut stream).await?;
                send(&mut stream, &question(GET_VALUE)).await?;
                receive(&mut stream).await?.record.filter(|held| held.value == record.value)?;
            }
            None => {
                send(&mut stream, &question(FIND_NODE)).await?;
                receive(&mut stream).await?;
            }
        }
        _ = stream.close().await;
        Some(())
    };
    let start = tokio::time::Instant::now();
    match timeout(REQUEST_TIMEOUT, exchange).await {
        Ok(Some(())) => Outcome::Delivered,
        // The swarm gives up on opening a stream after the same time.
        _ if start.elapsed() >= REQUEST_TIMEOUT.mul_f32(0.9) => Outcome::TimedOut,
        _ => Outcome::Refused,
    }
}

async fn send(stream: &mut Stream, message: &Message) -> Option<()> {
    framing::write(stream, &message.encode_length_delimited_to_vec()).await.ok()
}

async fn receive(stream: &mut Stream) -> Option<Message> {
    let length = framing::read_length(stream).await.ok().filter(|it| *it <= MAX_MESSAGE_BYTES)?;
    Message::decode(&framing::read_body(stream, length).await.ok()?[..]).ok()
}
