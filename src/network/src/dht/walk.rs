//! What a walk has found, and how much of the DHT that accounts for.

use libp2p::PeerId;
use libp2p::kad::K_VALUE;

use crate::keyspace::{Position, position_of};

/// Of the 20 peers that are listed nearest to a key, it is very rare that fewer than this answer.
const LEAST_ALIVE: usize = 6;

pub(crate) struct Walk {
    pub target: Position,
    /// The nearest peers that answered, the nearest first.
    pub closest: Vec<PeerId>,
    /// How many peers were asked and did not answer.
    pub silent: usize,
}

impl Walk {
    /// The depth of the largest area around the target in which every peer was found. `None` if too few answered to
    /// tell.
    ///
    /// Peers name only the 20 nearest that they know. For each of those that is dead, the result has instead some peer
    /// that was met on the way, however far off. So only the nearer part of it shows how far the walk has seen.
    pub fn explored_depth(&self) -> Option<u32> {
        if self.closest.len() + self.silent < K_VALUE.get() {
            return Some(0);
        }
        let last = self.closest.get(K_VALUE.get().saturating_sub(self.silent).max(LEAST_ALIVE) - 1)?;
        Some((position_of(&last.to_bytes()) ^ self.target).leading_zeros() + 1)
    }
}
