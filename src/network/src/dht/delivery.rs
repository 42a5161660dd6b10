//! Giving DHT records to one peer, and learning whether they arrived.
//!
//! libp2p's own put sends nothing if its lookup times out, and counts a provider record as delivered before
//! it has left. Neither Kubo nor libp2p replies to a provider record, but a peer reads a stream in order, so
//! its answer to a question that follows the records stands for a reply.

use std::sync::Arc;
use std::time::Duration;

use futures::AsyncWriteExt;
use libp2p::{Multiaddr, PeerId, Stream};
use prost::Message as _;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use crate::swarm::framing;
use crate::swarm::kademlia::MAX_MESSAGE_BYTES;

/// How long a peer has for one request, as in Kubo and in libp2p's lookups.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How many provider records one answer confirms.
const RECORDS_PER_QUESTION: usize = 128;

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

    pub fn add_provider(key: Vec<u8>, id: &PeerId, addresses: &[Multiaddr]) -> Self {
        let addresses = addresses.iter().map(Multiaddr::to_vec).collect();
        let provider = Provider { id: id.to_bytes(), addresses };
        Self { kind: ADD_PROVIDER, key, providers: vec![provider], ..Self::default() }
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.record.as_ref().map(|record| &record.value[..])
    }
}

/// Sends records on a stream that is being opened. Returns how many of them, from the first on, the peer took.
pub(crate) async fn deliver(
    opening: oneshot::Receiver<Stream>,
    messages: &[Arc<Message>],
) -> (usize, Outcome) {
    let (mut taken, mut start) = (0, Instant::now());
    let exchange = async {
        let mut stream = timeout(REQUEST_TIMEOUT, opening).await.ok()?.ok()?;
        while taken < messages.len() {
            let rest = &messages[taken..];
            let providers = rest.iter().take(RECORDS_PER_QUESTION).position(|it| it.record.is_some());
            let run = &rest[..providers.unwrap_or(rest.len().min(RECORDS_PER_QUESTION)).max(1)];
            timeout_at(start + REQUEST_TIMEOUT, confirm(&mut stream, run)).await.ok()??;
            (taken, start) = (taken + run.len(), Instant::now());
        }
        _ = timeout(REQUEST_TIMEOUT, stream.close()).await;
        Some(())
    };
    let outcome = match exchange.await {
        Some(()) => Outcome::Delivered,
        // The swarm gives up on opening a stream after the same time.
        None if start.elapsed() >= REQUEST_TIMEOUT.mul_f32(0.9) => Outcome::TimedOut,
        None => Outcome::Refused,
    };
    (taken, outcome)
}

/// Sends one name's record or several provider records, and makes sure that they arrived.
async fn confirm(stream: &mut Stream, messages: &[Arc<Message>]) -> Option<()> {
    let last = messages.last()?;
    let question = |kind| Message { kind, key: last.key.clone(), ..Message::default() };
    let mut frames = Vec::new();
    messages.iter().for_each(|message| frames.extend(message.encode_length_delimited_to_vec()));
    framing::write(stream, &frames).await.ok()?;
    // A peer may acknowledge a name's record that it drops, so that is read back.
    if let Some(record) = &last.record {
        receive(stream).await?;
        send(stream, &question(GET_VALUE)).await?;
        return receive(stream).await?.record.filter(|held| held.value == record.value).map(drop);
    }
    send(stream, &question(FIND_NODE)).await?;
    // The specification lets a peer echo each provider record.
    while receive(stream).await?.kind == ADD_PROVIDER {}
    Some(())
}

async fn send(stream: &mut Stream, message: &Message) -> Option<()> {
    framing::write(stream, &message.encode_length_delimited_to_vec()).await.ok()
}

async fn receive(stream: &mut Stream) -> Option<Message> {
    let length = framing::read_length(stream).await.ok().filter(|it| *it <= MAX_MESSAGE_BYTES)?;
    Message::decode(&framing::read_body(stream, length).await.ok()?[..]).ok()
}
