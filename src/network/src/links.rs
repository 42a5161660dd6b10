//! A lasting stream to each peer that follows a chain. The network carries its messages in order,
//! without reading them.
//!
//! Each link has its own allowance of unread bytes, and members' links are read first. So no peer
//! can fill the memory, and strangers cannot hold up the votes.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use futures::AsyncReadExt;
use futures::io::BufReader;
use libp2p::{PeerId, Stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use warchain_formats::keys::PublicKey;

use crate::backoff::{Backoff, doubling};
use crate::swarm::handle::SwarmHandle;
use crate::swarm::{CHAIN_PROTOCOL, framing};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A small message counts as this much, which bounds the number that are unread.
const LEAST_CHARGE: usize = 8 << 10;
/// A link whose peer leaves more than this unread is closed.
const MAX_UNSENT_BYTES: usize = 24 << 20;
const MAX_UNSENT_MESSAGES: usize = 16_384;
const MAX_STRANGERS_LINKS: usize = 64;
/// Both ends may open one at once, and an old one may not have been missed yet.
const MAX_LINKS_PER_PEER: usize = 4;
/// The peer with the greater id gives the other this long to open the link.
const OPEN_DELAY: Duration = Duration::from_millis(300);
const MAX_MEMBER_DELAY: Duration = Duration::from_secs(4);
const RETRY: ExponentialBuilder = doubling(Duration::from_secs(1), Duration::from_secs(300));

pub enum LinkEvent {
    /// With the peer's key, if it is an ed25519 one.
    Opened(u64, Option<PublicKey>),
    /// More is read from the link as the permits are dropped.
    Message(u64, Vec<u8>, OwnedSemaphorePermit),
    Closed(u64),
}

/// The receiving end. Dropping it closes all links.
pub struct ChainLinks {
    manager: Arc<LinkManager>,
    /// Those of members, and then those of strangers.
    pub events: [Receiver<LinkEvent>; 2],
}

/// Opens and accepts links while someone listens.
pub(crate) struct LinkManager {
    swarm: SwarmHandle,
    /// Only a server accepts streams.
    server: Option<PeerId>,
    table: Mutex<Option<Table>>,
}

struct Table {
    events: [Sender<LinkEvent>; 2],
    members: HashSet<PeerId>,
    open: HashMap<u64, Open>,
    /// When each connected peer is next tried.
    attempts: HashMap<PeerId, (Instant, Backoff)>,
    opened: u64,
}

struct Open {
    peer: PeerId,
    since: Instant,
    queue: mpsc::Sender<(Bytes, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    /// Dropped to end the link's task.
    running: Option<oneshot::Sender<()>>,
}

impl LinkManager {
    pub fn new(swarm: SwarmHandle, server: Option<PeerId>) -> Arc<Self> {
        Arc::new(Self { swarm, server, table: None.into() })
    }

    pub fn attach(self: &Arc<Self>, members: HashSet<PeerId>) -> ChainLinks {
        // The links' allowances bound these.
        let [(first, members_events), (second, others_events)] =
            [(); 2].map(|()| crossbeam_channel::unbounded());
        let (open, attempts, opened) = Default::default();
        *self.table.lock() = Some(Table { events: [first, second], members, open, attempts, opened });

        ChainLinks { manager: self.clone(), events: [members_events, others_events] }
    }

    /// Opens a link to each of `peers` that lacks one, less and less often if it does not last.
    pub fn advance(self: &Arc<Self>, peers: impl Iterator<Item = PeerId>) {
        let mut table = self.table.lock();
        let Some(Table { open, attempts, members, .. }) = table.as_mut() else { return };
        let (now, peers) = (Instant::now(), HashSet::<PeerId>::from_iter(peers));
        attempts.retain(|peer, _| peers.contains(peer));
        for peer in peers {
            let first = if self.server.is_some_and(|own| own > peer) { now + OPEN_DELAY } else { now };
            let (due, backoff) = attempts.entry(peer).or_insert_with(|| (first, Backoff::new(RETRY)));
            let delay =
                if members.contains(&peer) { backoff.delay.min(MAX_MEMBER_DELAY) } else { backoff.delay };
            match open.values().filter(|link| link.peer == peer).map(|link| link.since).min() {
                Some(since) if now > since + delay => *backoff = Backoff::new(RETRY),
                None if now >= *due => {
                    *due = now + delay;
                    backoff.grow();
                    let manager = self.clone();
                    tokio::spawn(async move {
                        manager.swarm.open(peer, CHAIN_PROTOCOL).await.map(|it| manager.accept(peer, it))
                    });
                }
                _ => {}
            }
        }
    }

    pub fn accept(&self, peer: PeerId, stream: Stream) {
        let mut table = self.table.lock();
        let Some(Table { events, members, open, opened, .. }) = table.as_mut() else { return };
        let strangers = open.values().filter(|link| !members.contains(&link.peer)).count();
        let is_stranger = !members.contains(&peer);
        if open.values().filter(|link| link.peer == peer).count() >= MAX_LINKS_PER_PEER
            || (is_stranger && strangers >= MAX_STRANGERS_LINKS)
        {
            return;
        }
        *opened += 1;
        let (link, events) = (*opened, events[usize::from(is_stranger)].clone());
        let ((queue, unsent), (running, stopped)) = (mpsc::channel(MAX_UNSENT_MESSAGES), oneshot::channel());
        let room = Semaphore::new(MAX_UNSENT_BYTES).into();
        open.insert(link, Open { peer, since: Instant::now(), queue, room, running: Some(running) });
        _ = events.send(LinkEvent::Opened(link, PublicKey::of_peer(&peer)));
        tokio::spawn(async move {
            let (reader, writer) = stream.split();
            tokio::select! {
                _ = receive(link, reader, &events) => {}
                _ = transmit(writer, unsent) => {}
                _ = stopped => {}
            }
            _ = events.send(LinkEvent::Closed(link));
        });
    }
}

impl ChainLinks {
    pub fn send(&self, link: u64, message: Bytes) {
        self.with(link, |open| {
            let permit = open.room.clone().try_acquire_many_owned(message.len() as u32).ok();
            let is_queued = permit.is_some_and(|permit| open.queue.try_send((message, permit)).is_ok());
            open.running.take_if(|_| !is_queued);
        });
    }

    /// [`LinkEvent::Closed`] follows.
    pub fn close(&self, link: u64) {
        self.with(link, |open| open.running = None);
    }

    /// The next event that has come. A link keeps its place until its end is read.
    pub fn next(&self) -> Option<LinkEvent> {
        let event = self.events.iter().find_map(|events| events.try_recv().ok())?;
        if let (LinkEvent::Closed(link), Some(table)) = (&event, self.manager.table.lock().as_mut()) {
            table.open.remove(link);
        }
        Some(event)
    }

    /// Says whose links are to be read first, from their next opening on.
    pub fn set_members(&self, members: HashSet<PeerId>) {
        self.manager.table.lock().iter_mut().for_each(|table| table.members.clone_from(&members));
    }

    fn with(&self, link: u64, work: impl FnOnce(&mut Open)) {
        if let Some(open) = self.manager.table.lock().as_mut().and_then(|table| table.open.get_mut(&link)) {
            work(open);
        }
    }
}

impl Drop for ChainLinks {
    fn drop(&mut self) {
        *self.manager.table.lock() = None;
    }
}

async fn receive(
    link: u64,
    reader: impl futures::AsyncRead + Unpin,
    events: &Sender<LinkEvent>,
) -> io::Result<()> {
    let (mut reader, allowance) = (BufReader::new(reader), Arc::new(Semaphore::new(MAX_MESSAGE_BYTES)));
    loop {
        let length = framing::read_length(&mut reader).await?;
        if length > MAX_MESSAGE_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let permit = allowance.clone().acquire_many_owned(length.max(LEAST_CHARGE) as u32).await;
        let message = framing::read_body(&mut reader, length).await?;
        _ = events.send(LinkEvent::Message(link, message, permit.map_err(io::Error::other)?));
    }
}

async fn transmit(
    mut writer: impl futures::AsyncWrite + Unpin,
    mut unsent: mpsc::Receiver<(Bytes, OwnedSemaphorePermit)>,
) -> io::Result<()> {
    let mut messages = Vec::new();
    while unsent.recv_many(&mut messages, 8).await > 0 {
        let framed = Vec::from_iter(messages.drain(..).map(|(message, _)| framing::framed(&message)));
        framing::write(&mut writer, &framed.concat()).await?;
    }
    Ok(())
}
