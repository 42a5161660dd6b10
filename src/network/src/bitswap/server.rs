//! Answering peers' wants in fair turns, by priority and then in pack order.
//!
//! Peers with wants share the disk and the upload limit in turns, first come first served. While several wait, a
//! peer that has taken more than it gave gets fewer bytes in each turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use libp2p::PeerId;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;
use warchain_common::parallel;
use warchain_store::{Cid, Store};

use crate::bitswap::compression::Packer;
use crate::bitswap::message::{Entry, Message, Payload, Presence, Wantlist};
use crate::bitswap::outbound::OutboundStream;
use crate::{PeerService, PeerStore};

pub(crate) const MAX_WANTS: usize = 8192;
/// What one turn is worth to a peer without debt.
const TURN_BYTES: u64 = 512 << 10;
/// Under an upload limit, turns are this short, so that nobody waits long for one.
const TURNS_A_SECOND: u64 = 20;
/// What a block costs beyond its bytes.
const BLOCK_OVERHEAD: i64 = 16;

pub(crate) struct Server {
    /// None for a node that only fetches.
    host: Option<Arc<dyn PeerService>>,
    peer_store: Arc<PeerStore>,
    turns: Semaphore,
    busy_peers: AtomicUsize,
    upload_limit: u64,
    /// When the upload limit allows the next send.
    paid_until: Mutex<Instant>,
}

#[derive(Default)]
pub(crate) struct Wants {
    list: Mutex<List>,
    /// Set once the peer has said that it takes compressed blocks.
    packer: Mutex<Option<Packer>>,
    arrived: Notify,
    queued: Notify,
}

#[derive(Default)]
struct List {
    open: HashMap<Cid, Want>,
    /// Not yet looked up.
    new: Vec<Cid>,
    queue: Queue,
}

#[derive(Clone, Copy, PartialEq)]
struct Want {
    priority: i32,
    only_presence: bool,
    send_dont_have: bool,
}

/// Blocks to send, the highest priority first. Within a priority, later wants never overtake earlier ones.
#[derive(Default)]
struct Queue {
    blocks: BTreeMap<(Reverse<i32>, u64), Cid>,
    added: u64,
}

impl Queue {
    fn push(&mut self, priority: i32, cid: Cid) {
        self.added += 1;
        self.blocks.insert((Reverse(priority), self.added), cid);
    }

    fn pop(&mut self) -> Option<(i32, Cid)> {
        self.blocks.pop_first().map(|((Reverse(priority), _), cid)| (priority, cid))
    }
}

impl Wants {
    pub fn update(&self, wantlist: Wantlist) {
        if wantlist.accepts_zstd {
            self.packer.lock().get_or_insert_default();
        }
        let List { open, new, queue } = &mut *self.list.lock();
        for Entry { cid, priority, cancel, only_presence, send_dont_have } in wantlist.entries {
            let Ok(cid) = Cid::try_from(&cid[..]) else { continue };
            // A want for a block may get another priority, but does not turn into a question.
            let is_news = match open.get(&cid) {
                Some(old) => !only_presence && (old.only_presence || old.priority != priority),
                None => open.len() < MAX_WANTS,
            };
            if cancel {
                open.remove(&cid);
            } else if is_news {
                // Cancelled and replaced wants stay in these lists, so they are rebuilt when too long.
                if new.len() + queue.blocks.len() >= 2 * MAX_WANTS {
                    queue.blocks.clear();
                    *new = open.keys().copied().collect();
                }
                open.insert(cid, Want { priority, only_presence, send_dont_have });
                new.push(cid);
            }
        }
        self.arrived.notify_one();
    }

    fn frame_of(&self, message: &Message) -> Vec<u8> {
        let Some(mut packer) = *self.packer.lock() else { return message.to_frame() };
        let frame = packer.frame_of(message);
        *self.packer.lock() = Some(packer);
        frame
    }

    fn has_blocks_to_send(&self) -> bool {
        !self.list.lock().queue.blocks.is_empty()
    }

    /// Answers the new wants that need no block, and queues the rest.
    fn look_up(&self, store: Option<&Store>) -> Vec<Presence> {
        let new = std::mem::take(&mut self.list.lock().new);
        let place = |cid: &Cid| store?.pack_order(cid).ok()?;
        let mut found: Vec<_> = new.into_iter().map(|cid| (place(&cid), cid)).collect();
        let (List { open, queue, .. }, mut presences) = (&mut *self.list.lock(), Vec::new());
        found.sort_by_cached_key(|(place, cid)| (Reverse(open.get(cid).map(|want| want.priority)), *place));
        for (place, cid) in found {
            let Some(want) = open.get(&cid).copied() else { continue };
            if place.is_some() && !want.only_presence {
                queue.push(want.priority, cid);
                continue;
            }
            open.remove(&cid);
            if place.is_some() || want.send_dont_have {
                presences.push(Presence::new(&cid, place.is_none()));
            }
        }
        presences
    }

    fn next_block(&self) -> Option<(Cid, Want)> {
        let List { open, queue, .. } = &mut *self.list.lock();
        let is_wanted = |(priority, cid): &(i32, Cid)| {
            open.get(cid).is_some_and(|want| want.priority == *priority && !want.only_presence)
        };
        let (_, cid) = std::iter::from_fn(|| queue.pop()).find(is_wanted)?;
        open.remove_entry(&cid)
    }

    /// Reads blocks while there is credit. The last may overdraw it, and later turns repay that.
    fn answer(&self, store: Option<&Store>, credit: &mut i64) -> Message {
        let mut message = Message::default();
        while *credit > 0
            && let Some((cid, want)) = self.next_block()
        {
            match store.and_then(|store| store.get_for_peer(&cid).ok()) {
                Some(data) => {
                    *credit -= data.len() as i64 + BLOCK_OVERHEAD;
                    message.payload.push(Payload::new(&cid, data));
                }
                None => message.presences.extend(want.send_dont_have.then(|| Presence::new(&cid, true))),
            }
        }
        *credit = (*credit).min(0);
        message
    }
}

impl Server {
    pub fn new(host: Option<Arc<dyn PeerService>>, peer_store: Arc<PeerStore>, upload_limit: u64) -> Self {
        let turns = Semaphore::new(if upload_limit > 0 { 1 } else { (parallel::cores() / 2).max(1) });
        Self {
            host,
            peer_store,
            turns,
            busy_peers: 0.into(),
            upload_limit,
            paid_until: Instant::now().into(),
        }
    }

    /// Tells one peer what is here, until this task is aborted. That takes no turn, or a busy node
    /// would seem to have nothing.
    pub async fn answer_wants(
        self: Arc<Self>,
        peer: PeerId,
        wants: Arc<Wants>,
        mut outbound: OutboundStream,
    ) {
        loop {
            wants.arrived.notified().await;
            let (store, new) = (self.host.as_ref().map(|host| host.store(&peer)), wants.clone());
            let Ok(presences) = tokio::task::spawn_blocking(move || new.look_up(store.as_ref())).await else {
                return;
            };
            wants.queued.notify_one();
            if !presences.is_empty() {
                outbound.send(&Message { presences, ..Message::default() }.to_frame()).await;
            }
        }
    }

    /// Sends one peer its blocks, until this task is aborted.
    pub async fn send_blocks(self: Arc<Self>, peer: PeerId, wants: Arc<Wants>, mut outbound: OutboundStream) {
        let mut credit = 0;
        loop {
            wants.queued.notified().await;
            let _busy = Busy::new(&self.busy_peers);
            while wants.has_blocks_to_send() {
                let Ok(turn) = self.turns.acquire().await else { return };
                let Some((frame, bytes)) = self.read_turn(&peer, &wants, &mut credit).await else { return };
                // Sent within its turn, so that the peer is back in the queue before others go twice.
                let pace = async {
                    if self.upload_limit > 0 {
                        tokio::time::sleep_until(self.pay_for(bytes)).await;
                    }
                    drop(turn);
                };
                let send = async {
                    if frame.len() <= 1 || outbound.send(&frame).await {
                        self.peer_store.update(&peer, |peer| peer.sent_bytes += bytes);
                    } else {
                        *wants.list.lock() = List::default();
                    }
                };
                tokio::join!(biased; pace, send);
            }
        }
    }

    /// The next message for a peer, and the bytes of its blocks.
    async fn read_turn(&self, peer: &PeerId, wants: &Arc<Wants>, credit: &mut i64) -> Option<(Vec<u8>, u64)> {
        let whole = match self.upload_limit {
            0 => TURN_BYTES,
            limit => (limit / TURNS_A_SECOND).clamp(1024, TURN_BYTES),
        };
        let is_contended = self.busy_peers.load(Relaxed) > 1;
        let share = self.peer_store.inspect(peer, |peer| peer.share).filter(|_| is_contended).unwrap_or(1.0);
        let (mut left, wants) = (*credit + (whole as f64 * share) as i64, wants.clone());
        let store = self.host.as_ref().map(|host| host.store(peer));
        let read = tokio::task::spawn_blocking(move || {
            let message = wants.answer(store.as_ref(), &mut left);
            (
                wants.frame_of(&message),
                message.payload.iter().map(|block| block.data.len() as u64).sum(),
                left,
            )
        });
        let (frame, bytes, left) = read.await.ok()?;
        *credit = left;
        Some((frame, bytes))
    }

    fn pay_for(&self, bytes: u64) -> Instant {
        let mut paid_until = self.paid_until.lock();
        // A little slack makes up for the time between turns.
        let start = (*paid_until).max(Instant::now() - Duration::from_millis(20));
        *paid_until = start + Duration::from_secs_f64(bytes as f64 / self.upload_limit as f64);
        *paid_until
    }
}

struct Busy<'a>(&'a AtomicUsize);

impl<'a> Busy<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warchain_store::{Block, Codec, HashKind, Lock};

    fn block(number: usize) -> Block {
        Block::new(Codec::Raw, HashKind::Sha2_256, format!("{number:084}").into_bytes()).unwrap()
    }

    fn entry(number: usize) -> Entry {
        Entry { cid: block(number).cid().to_bytes().into(), send_dont_have: true, ..Entry::default() }
    }

    fn list(entries: impl IntoIterator<Item = Entry>) -> Wantlist {
        Wantlist { entries: entries.into_iter().collect(), ..Wantlist::default() }
    }

    /// Blocks 0 to 9, each in a frame of its own.
    fn store(folder: &tempfile::TempDir) -> Store {
        let store = Store::open_for_writing(Lock::acquire(folder.path()).unwrap()).unwrap();
        (0..10).for_each(|number| drop(store.put([&block(number)]).unwrap()));
        store
    }

    fn numbers(message: &Message) -> Vec<usize> {
        message.payload.iter().map(|block| str::from_utf8(&block.data).unwrap().parse().unwrap()).collect()
    }

    #[test]
    fn wants_are_answered_in_pack_order_and_by_kind() {
        let (folder, wants) = (tempfile::tempdir().unwrap(), Wants::default());
        wants.update(list([7, 2, 9, 4, 50].map(entry)));
        wants.update(list([
            Entry { cancel: true, ..entry(9) },
            Entry { only_presence: true, ..entry(1) },
            Entry { only_presence: true, ..entry(2) },
            Entry { send_dont_have: false, ..entry(51) },
        ]));
        let store = store(&folder);
        let presences = wants.look_up(Some(&store));
        assert_eq!(numbers(&wants.answer(Some(&store), &mut 10_000)), [2, 4, 7]);
        assert_eq!(presences, [Presence::new(block(50).cid(), true), Presence::new(block(1).cid(), false)]);
        assert!(wants.list.lock().open.is_empty());
    }

    #[test]
    fn a_higher_priority_is_served_first_even_if_it_comes_later() {
        let (folder, wants) = (tempfile::tempdir().unwrap(), Wants::default());
        let (store, ranked) = (store(&folder), |(number, priority)| Entry { priority, ..entry(number) });
        wants.update(list([(1, 1), (2, 5), (8, 9), (4, 5), (3, 7), (9, -1), (50, 1), (51, 2)].map(ranked)));
        let lacking = [51, 50].map(|number| Presence::new(block(number).cid(), true));
        assert_eq!(wants.look_up(Some(&store)), lacking);
        assert_eq!(numbers(&wants.answer(Some(&store), &mut 1)), [8]);
        wants.update(list([(7, 8), (0, 5), (9, 6), (3, 0)].map(ranked)));
        wants.look_up(Some(&store));
        assert_eq!(numbers(&wants.answer(Some(&store), &mut 10_000)), [7, 9, 2, 4, 0, 1, 3]);
    }

    #[test]
    fn an_overdrawn_turn_is_repaid_before_more_is_sent() {
        let (folder, wants) = (tempfile::tempdir().unwrap(), Wants::default());
        let (store, mut credit) = (store(&folder), 0);
        wants.update(list((0..10).map(entry)));
        wants.look_up(Some(&store));
        let sent = [25; 8].map(|turn| {
            credit += turn;
            wants.answer(Some(&store), &mut credit).payload.len()
        });
        assert_eq!(sent, [1, 0, 0, 0, 1, 0, 0, 0]);
    }

    #[test]
    fn a_want_list_is_bounded_however_it_is_churned() {
        let wants = Wants::default();
        wants
            .update(list((0..3 * MAX_WANTS).flat_map(|it| [entry(it), Entry { cancel: true, ..entry(it) }])));
        wants.update(list((0..3 * MAX_WANTS).map(entry)));
        let held = wants.list.lock();
        assert_eq!(held.open.len(), MAX_WANTS);
        assert!(held.new.len() <= 2 * MAX_WANTS);
    }
}
