//! Taking peers that fail out of a routing table, and finding them again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use backon::ExponentialBuilder;
use libp2p::kad::{self, K_VALUE, KBucketKey, QueryId};
use libp2p::{Multiaddr, PeerId};

use crate::backoff::{Backoff, doubling};
use crate::swarm::dht_store::DhtStore;
use crate::swarm::kademlia::table_size;

const MAX_REMEMBERED: usize = 256;
const RETRY: ExponentialBuilder = doubling(Duration::from_secs(2), Duration::from_secs(300));

/// The peers that were evicted. They are remembered, since this node's own connection may be at fault.
#[derive(Default)]
pub(crate) struct Evicted {
    peers: HashMap<PeerId, Entry>,
    /// The key of each running lookup, and the peers that it started from.
    lookups: HashMap<QueryId, (KBucketKey<Vec<u8>>, Vec<PeerId>)>,
}

struct Entry {
    /// Empty once it is back in the table. Its backoff is kept, in case it answers pings and nothing else.
    addresses: Vec<Multiaddr>,
    since: Instant,
    backoff: Backoff,
}

impl Evicted {
    pub fn evict(&mut self, kad: &mut kad::Behaviour<DhtStore>, peer: &PeerId) {
        let Some(removed) = kad.remove_peer(peer) else { return };
        let mut earlier = self.peers.remove(peer).map(|it| it.backoff);
        earlier.iter_mut().for_each(Backoff::grow);
        let backoff = earlier.unwrap_or_else(|| Backoff::new(RETRY));
        if self.peers.len() >= MAX_REMEMBERED
            && let Some(worst) =
                self.peers.iter().max_by_key(|(_, it)| it.backoff.delay).map(|(peer, _)| *peer)
        {
            self.peers.remove(&worst);
        }
        let addresses = removed.node.value.into_vec();
        self.peers.insert(*peer, Entry { addresses, since: Instant::now(), backoff });
    }

    pub fn lookup_started(&mut self, kad: &mut kad::Behaviour<DhtStore>, id: QueryId, key: Vec<u8>) {
        let target = KBucketKey::new(key);
        let first =
            kad.get_closest_local_peers(&target).take(K_VALUE.get()).map(KBucketKey::into_preimage).collect();
        self.lookups.insert(id, (target, first));
    }

    /// libp2p reports who answered a lookup, but not who failed. A starting peer that is missing has failed, unless
    /// enough closer ones answered. With `None`, nobody is evicted.
    pub fn lookup_ended(
        &mut self,
        kad: &mut kad::Behaviour<DhtStore>,
        id: QueryId,
        answered: Option<Vec<PeerId>>,
    ) {
        let Some(((target, first), answered)) = self.lookups.remove(&id).zip(answered) else { return };
        let distance = |peer: &PeerId| target.distance(&KBucketKey::from(*peer));
        let bound = answered.get(K_VALUE.get() - 1).map(distance);
        for peer in first.iter().filter(|peer| !answered.contains(peer)) {
            if bound.is_none_or(|bound| distance(peer) < bound) {
                self.evict(kad, peer);
            }
        }
    }

    pub fn forget(&mut self, peer: &PeerId) {
        self.peers.remove(peer);
    }

    pub fn is_empty(&self) -> bool {
        self.peers.is_empty()
    }

    /// The addresses of an evicted peer that has shown life, if it has been out for long enough.
    pub fn readmit(&mut self, peer: &PeerId) -> Vec<Multiaddr> {
        let due = self.peers.get_mut(peer).filter(|it| it.since.elapsed() >= it.backoff.delay);
        due.map(|it| std::mem::take(&mut it.addresses)).unwrap_or_default()
    }

    /// Puts those that have failed least back into an empty table, for a lookup that someone waits for.
    pub fn recall(&mut self, kad: &mut kad::Behaviour<DhtStore>) {
        if table_size(kad) > 0 {
            return;
        }
        let mut out = Vec::from_iter(self.peers.iter_mut().filter(|(_, it)| !it.addresses.is_empty()));
        out.sort_by_key(|(_, it)| it.backoff.delay);
        for (peer, it) in out.into_iter().take(K_VALUE.get()) {
            it.addresses.drain(..).for_each(|address| _ = kad.add_address(peer, address));
        }
    }

    pub fn take_due(&mut self, is_connected: impl Fn(&PeerId) -> bool) -> Vec<(PeerId, Vec<Multiaddr>)> {
        let mut due = Vec::new();
        for (peer, it) in &mut self.peers {
            if !it.addresses.is_empty() && it.since.elapsed() >= it.backoff.delay && !is_connected(peer) {
                it.since = Instant::now();
                it.backoff.grow();
                due.push((*peer, it.addresses.clone()));
            }
        }
        due
    }
}
