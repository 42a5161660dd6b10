//! Each connected peer's Bitswap streams, and the routing of what arrives on them. A peer's state is dropped with
//! its last connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use libp2p::{PeerId, Stream};
use parking_lot::Mutex;
use prost::Message as _;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use warchain_common::{Code, Result, parallel};
use warchain_store::{Block, Cid};

use crate::NetworkError::TooManyFetches;
use crate::bitswap::asked::{Asked, Sessions};
use crate::bitswap::message::{Entry, Key, Message, Wantlist, key_of};
use crate::bitswap::outbound::OutboundStream;
use crate::bitswap::server::{MAX_WANTS, Server, Wants};
use crate::bitswap::{compression, greeting};
use crate::swarm::framing::{self, MAX_MESSAGE_BYTES};
use crate::swarm::handle::{Command, SwarmHandle};
use crate::{PeerService, PeerStore};

const MAX_INBOUND_STREAMS: usize = 64;
const MAX_UNSENT_MESSAGES: usize = 256;
const MAX_UNREAD_MESSAGES: usize = 16;
/// The memory for one peer's messages while they are read.
const PEER_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// A peer that owes us no block gets this much, which holds any want list.
const STRANGER_BYTES: usize = PEER_BYTES / 16;
/// The memory for all larger messages from such peers.
const ALL_STRANGERS_BYTES: usize = 64 << 20;
/// From a peer that owes us blocks, a message this large is assumed to hold blocks, and is hashed in parallel.
const HASHED_APART_BYTES: usize = 256 << 10;
/// Kubo ignores a peer's wants beyond 1,024.
const KUBO_WANTS: usize = 1000;

pub(crate) struct PeerResponse {
    pub peer: PeerId,
    pub blocks: Vec<Block>,
    pub has: Vec<Key>,
    pub lacks: Vec<Key>,
    pub sent_wrong: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ask {
    Block,
    Presence,
    Cancel,
}

#[derive(Clone, Copy)]
pub(crate) struct BitswapPeer {
    pub peer: PeerId,
    /// Changes when the peer connects anew, and so has forgotten our wants.
    pub link: u64,
    /// How many wants one session may have open with it.
    pub max_wants: usize,
}

pub(crate) struct Exchange {
    state: Mutex<State>,
    server: Arc<Server>,
    peer_store: Arc<PeerStore>,
    swarm: SwarmHandle,
    strangers: Semaphore,
    decoders: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    links: HashMap<PeerId, PeerState>,
    links_made: u64,
    sessions: HashMap<Sessions, Sender<PeerResponse>>,
}

struct PeerState {
    number: u64,
    /// Zero until the peer is known to speak Bitswap.
    max_wants: usize,
    ours: mpsc::Sender<Message>,
    /// Their wants and the tasks that answer them, once they have any.
    theirs: Option<(Arc<Wants>, JoinSet<()>)>,
    /// Counts the direct connections that have replaced relayed ones.
    upgrades: Arc<AtomicU32>,
    asked: Asked,
    owes_blocks: bool,
    is_warchain: bool,
    /// Falls with each want, since peers serve the highest first. The wants of one message to a warchain node
    /// share one, which leaves it free to read them in the order of its packs.
    priority: i32,
    inbound_bytes: Arc<Semaphore>,
    readers: JoinSet<()>,
    greeting: JoinSet<Option<()>>,
    _writer: JoinSet<()>,
}

impl Exchange {
    pub fn new(
        host: Option<Arc<dyn PeerService>>,
        peer_store: Arc<PeerStore>,
        swarm: SwarmHandle,
        upload_limit: u64,
    ) -> Self {
        Self {
            state: Mutex::default(),
            server: Arc::new(Server::new(host, peer_store.clone(), upload_limit)),
            peer_store,
            swarm,
            strangers: Semaphore::new(ALL_STRANGERS_BYTES),
            decoders: Arc::new(Semaphore::new(parallel::cores().max(4))),
        }
    }

    pub fn connected(&self, peer: PeerId) {
        let ((ours, mut unsent), upgrades) = (mpsc::channel::<Message>(MAX_UNSENT_MESSAGES), Arc::default());
        // Wants have a stream of their own, so that they never wait behind blocks.
        let (mut outbound, mut writer) = (self.outbound(peer, &upgrades), JoinSet::new());
        writer.spawn(async move {
            let mut is_first = true;
            while let Some(mut message) = unsent.recv().await {
                // The peer may still hold the wants of an earlier process with our key.
                message.wantlist.get_or_insert_default().full = std::mem::take(&mut is_first);
                outbound.send(&message.to_frame()).await;
            }
        });
        let mut state = self.state.lock();
        state.links_made += 1;
        let link = PeerState {
            number: state.links_made,
            max_wants: 0,
            ours,
            theirs: None,
            upgrades,
            asked: Asked::default(),
            owes_blocks: false,
            is_warchain: false,
            priority: i32::MAX,
            inbound_bytes: Arc::new(Semaphore::new(PEER_BYTES)),
            readers: JoinSet::new(),
            greeting: JoinSet::new(),
            _writer: writer,
        };
        state.links.insert(peer, link);
    }

    fn outbound(&self, peer: PeerId, upgrades: &Arc<AtomicU32>) -> OutboundStream {
        OutboundStream {
            peer,
            swarm: self.swarm.clone(),
            stream: None,
            upgrades: upgrades.clone(),
            upgrades_seen: 0,
        }
    }

    /// Moves a peer's streams off its relay.
    pub fn upgraded(&self, peer: &PeerId) {
        self.state.lock().links.get(peer).iter().for_each(|link| _ = link.upgrades.fetch_add(1, Relaxed));
    }

    /// A full list replaces the wants and their streams: after a restart, the old streams may be on a dead
    /// connection.
    fn wants_of(&self, peer: PeerId, link: &mut PeerState, is_full: bool) -> Arc<Wants> {
        link.theirs.take_if(|_| is_full);
        let start = || {
            let (wants, mut tasks) = (Arc::<Wants>::default(), JoinSet::new());
            let outbound = || self.outbound(peer, &link.upgrades);
            tasks.spawn(self.server.clone().answer_wants(peer, wants.clone(), outbound()));
            tasks.spawn(self.server.clone().send_blocks(peer, wants.clone(), outbound()));
            (wants, tasks)
        };
        link.theirs.get_or_insert_with(start).0.clone()
    }

    /// Lets sessions use a peer that has said what it speaks.
    pub fn identified(&self, peer: &PeerId, is_warchain: bool) {
        if let Some(link) = self.state.lock().links.get_mut(peer) {
            link.is_warchain = is_warchain;
            link.max_wants = if is_warchain { MAX_WANTS * 3 / 4 } else { KUBO_WANTS };
        }
    }

    /// Opens a stream, which keeps both ends from closing the connection as idle.
    pub fn keep_open(&self, peer: &PeerId) {
        if let Some(link) = self.state.lock().links.get(peer) {
            _ = link.ours.try_send(Message::default());
        }
    }

    /// Replaces a greeting that is still on its way, which may be on a relayed or a dead connection.
    pub fn greet(&self, peer: &PeerId) {
        if let Some(link) = self.state.lock().links.get_mut(peer) {
            link.greeting = JoinSet::new();
            link.greeting.spawn(greeting::greet(self.swarm.clone(), *peer));
        }
    }

    pub fn disconnected(&self, peer: &PeerId) {
        self.state.lock().links.remove(peer);
    }

    pub fn accept(self: &Arc<Self>, peer: PeerId, stream: Stream) {
        let mut state = self.state.lock();
        let Some(link) = state.links.get_mut(&peer) else { return };
        while link.readers.try_join_next().is_some() {}
        if link.readers.len() < MAX_INBOUND_STREAMS {
            let reading = self.clone().read(peer, stream, link.inbound_bytes.clone());
            link.readers.spawn(async { _ = reading.await });
        }
    }

    /// Ends at the first fault, which resets the stream.
    async fn read(self: Arc<Self>, peer: PeerId, mut stream: Stream, budget: Arc<Semaphore>) -> Option<()> {
        loop {
            let length = framing::read_length(&mut stream).await.ok()?;
            let owes_blocks = self.state.lock().links.get(&peer)?.owes_blocks;
            let (own, shared) = match owes_blocks {
                true => (length, 0),
                false if length <= STRANGER_BYTES => (length * (PEER_BYTES / STRANGER_BYTES), 0),
                false => (PEER_BYTES, length),
            };
            let own = budget.clone().acquire_many_owned(own as u32).await.ok()?;
            let _shared = match shared {
                0 => None,
                bytes => Some(self.strangers.acquire_many(bytes as u32).await.ok()?),
            };
            let body = Bytes::from(framing::read_body(&mut stream, length).await.ok()?);
            let (decoder, exchange) = (self.decoders.clone().acquire_owned().await.ok()?, self.clone());
            let is_compressed = compression::is_compressed(&body);
            let handled = tokio::task::spawn_blocking(move || {
                let (_permits, message) = ((own, decoder), Message::decode(body).ok()?);
                let message = if is_compressed {
                    owes_blocks.then(|| compression::unpacked(&message.compressed))??
                } else {
                    message
                };
                exchange.receive(peer, message);
                Some(())
            });
            // Blocks are hashed while more are read. Wants and cancels must keep their order.
            if !owes_blocks || (length < HASHED_APART_BYTES && !is_compressed) {
                handled.await.ok()??;
            }
        }
    }

    fn receive(&self, peer: PeerId, message: Message) {
        let blocks: Vec<_> = message.payload.into_iter().map(|payload| payload.into_block()).collect();
        let mut state = self.state.lock();
        let State { links, sessions, .. } = &mut *state;
        let Some(link) = links.get_mut(&peer) else { return };
        let empty = || PeerResponse { peer, blocks: vec![], has: vec![], lacks: vec![], sent_wrong: false };
        let mut responses: Vec<_> =
            sessions.iter().map(|(bit, inbox)| (*bit, inbox.clone(), empty())).collect();
        let mut tell = |sessions: Sessions, add: &dyn Fn(&mut PeerResponse)| {
            responses.iter_mut().filter(|(bit, ..)| bit & sessions != 0).for_each(|(.., it)| add(it));
        };
        let (mut received, mut wrong) = (0, 0);
        for block in blocks {
            match block.and_then(|block| Some((link.asked.answer(key_of(block.cid()))?, block))) {
                Some((sessions, block)) => {
                    received += block.data().len() as u64;
                    tell(sessions, &|response| response.blocks.push(block.clone()));
                }
                None => wrong += 1,
            }
        }
        // Kubo keeps a want that it could not meet, and has room for only 1,024.
        let mut cancels = Vec::new();
        for presence in message.presences.iter().take(MAX_WANTS * 2) {
            let Ok(cid) = Cid::try_from(&presence.cid[..]) else { continue };
            let (key, waiting) = (key_of(&cid), link.asked.waiting_for(key_of(&cid)));
            if presence.lacks {
                cancels.extend((waiting != 0).then(|| Entry::cancelling(cid.to_bytes().into())));
                tell(link.asked.answer(key).unwrap_or_default(), &|response| response.lacks.push(key));
            } else {
                tell(waiting, &|response| response.has.push(key));
            }
        }
        if !cancels.is_empty() {
            _ = link.ours.try_send(Message::wanting(cancels));
        }
        let theirs = message.wantlist.map(|list| (self.wants_of(peer, link, list.full), list));
        drop(state);

        theirs.into_iter().for_each(|(wants, list)| wants.update(list));
        if received > 0 {
            self.peer_store.update(&peer, |peer| peer.received_bytes += received);
        }
        if wrong > 0 {
            self.peer_store.update(&peer, |peer| peer.strike(wrong));
            _ = self.swarm.0.try_send(Command::EnforceBan(peer));
            tell(Sessions::MAX, &|response| response.sent_wrong = true);
        }
        for (_, inbox, response) in responses {
            if response.sent_wrong || response.blocks.len() + response.has.len() + response.lacks.len() > 0 {
                _ = inbox.send(response);
            }
        }
    }

    pub(crate) fn subscribe(&self) -> Result<Subscription<'_>> {
        let sessions = &mut self.state.lock().sessions;
        let free = (0..Sessions::BITS).map(|place| 1 << place).find(|bit| !sessions.contains_key(bit));
        let bit = free.ok_or_else(|| {
            TooManyFetches.because(format!(
                "{} fetches are running, which is the limit; try again when one has ended",
                Sessions::BITS
            ))
        })?;
        let (sender, inbox) = crossbeam_channel::bounded(MAX_UNREAD_MESSAGES);
        sessions.insert(bit, sender);
        Ok(Subscription { exchange: self, bit, inbox })
    }
}

/// A session's registration with the exchange.
pub(crate) struct Subscription<'a> {
    exchange: &'a Exchange,
    bit: Sessions,
    pub inbox: Receiver<PeerResponse>,
}

impl Subscription<'_> {
    pub fn contacts(&self) -> Vec<BitswapPeer> {
        let state = self.exchange.state.lock();
        let contact = |(peer, link): (&PeerId, &PeerState)| BitswapPeer {
            peer: *peer,
            link: link.number,
            max_wants: link.max_wants / state.sessions.len(),
        };
        state.links.iter().filter(|(_, link)| link.max_wants > 0).map(contact).collect()
    }

    /// A message that cannot be sent is dropped. The session asks again after its timeout.
    pub fn send<'c>(&self, peer: &PeerId, ask: Ask, cids: impl IntoIterator<Item = &'c Cid>) {
        let mut state = self.exchange.state.lock();
        let Some(link) = state.links.get_mut(peer) else { return };
        link.owes_blocks |= ask == Ask::Block;
        let mut entries = Vec::new();
        for cid in cids {
            if ask == Ask::Cancel {
                let is_unwanted = link.asked.withdraw(key_of(cid), self.bit);
                entries.extend(is_unwanted.then(|| Entry::cancelling(cid.to_bytes().into())));
                continue;
            }
            link.asked.ask(key_of(cid), self.bit);
            if entries.is_empty() || !link.is_warchain {
                link.priority = (link.priority - 1).max(1);
            }
            entries.push(Entry {
                cid: cid.to_bytes().into(),
                priority: link.priority,
                cancel: false,
                only_presence: ask == Ask::Presence,
                send_dont_have: true,
            });
        }
        if !entries.is_empty() {
            let wantlist = Some(Wantlist { entries, full: false, accepts_zstd: link.is_warchain });
            _ = link.ours.try_send(Message { wantlist, ..Message::default() });
        }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.exchange.state.lock().sessions.remove(&self.bit);
    }
}
