//! A session's view of one peer that has some of its DAG.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use libp2p::PeerId;
use warchain_store::Cid;

use crate::bitswap::exchange::BitswapPeer;
use crate::bitswap::message::Key;

/// The wants that a peer gets before anything is known of its speed.
const FIRST_WINDOW: usize = 32;
/// Enough to fill a gigabit line with a round trip of a quarter of a second.
const WINDOW_BYTES: usize = 32 << 20;
const HALF_SECOND: Duration = Duration::from_millis(500);
const FIRST_TIMEOUT: Duration = Duration::from_secs(5);
const REST: Duration = Duration::from_secs(10);

pub(crate) struct Want {
    pub cid: Cid,
    /// The peers that lack it.
    pub refused: Vec<PeerId>,
}

pub(crate) struct Provider {
    pub contact: BitswapPeer,
    /// Asked and not answered, each with its place in the order of asking.
    pub pending: HashMap<Key, (u64, Want)>,
    /// Wants that others could not meet.
    pub backlog: VecDeque<Want>,
    pub asked_at: Instant,
    pub heard_at: Instant,
    /// How long it may be silent. This doubles each time, for the sake of a very slow line.
    pub timeout: Duration,
    pub sent_wrong: bool,
    rests_until: Option<Instant>,
    /// The blocks delivered in this half second and in the one before.
    delivered: [usize; 2],
    half_began: Instant,
    block_bytes: usize,
}

impl Provider {
    pub fn new(contact: BitswapPeer) -> Self {
        let now = Instant::now();
        Self {
            contact,
            pending: HashMap::new(),
            backlog: VecDeque::new(),
            asked_at: now,
            heard_at: now,
            timeout: FIRST_TIMEOUT,
            sent_wrong: false,
            rests_until: None,
            delivered: [0; 2],
            half_began: now,
            block_bytes: 0,
        }
    }

    pub fn delivered(&mut self, bytes: usize) {
        self.delivered[0] += 1;
        self.block_bytes = if self.block_bytes == 0 { bytes } else { (self.block_bytes * 63 + bytes) / 64 };
    }

    /// How many more wants it should get now. It is given about a second's work, so a slow peer
    /// holds little, and it is topped up in runs, so that neighbouring blocks arrive together.
    pub fn room(&mut self) -> usize {
        let elapsed = self.half_began.elapsed();
        if elapsed >= HALF_SECOND {
            self.delivered = [0, if elapsed < 2 * HALF_SECOND { self.delivered[0] } else { 0 }];
            self.half_began = Instant::now();
        }
        let by_speed = FIRST_WINDOW + self.delivered[0] + self.delivered[1];
        let window = by_speed.min(WINDOW_BYTES / self.block_bytes.max(1)).min(self.contact.max_wants);
        let room = window.saturating_sub(self.pending.len());
        if room * 8 >= window { room } else { 0 }
    }

    /// Gives it no new wants for a while, as long as there is a better provider.
    pub fn rest(&mut self) {
        self.rests_until = Some(Instant::now() + REST);
    }

    /// Lower is better. Only the providers of the best rank get new wants.
    pub fn rank(&self) -> (bool, bool) {
        (self.sent_wrong, self.rests_until.is_some_and(|until| until > Instant::now()))
    }

    /// Takes back what it was asked, in the order of asking.
    pub fn take_pending(&mut self) -> Vec<Want> {
        let mut pending: Vec<_> = self.pending.drain().map(|(_, want)| want).collect();
        pending.sort_unstable_by_key(|(place, _)| *place);
        pending.into_iter().map(|(_, want)| want).collect()
    }

    pub fn load(&self) -> usize {
        self.pending.len() + self.backlog.len()
    }
}
