//! Finding every peer in one area of the DHT, so that all records there can share the same few walks.
//!
//! A walk finds the 20 peers nearest to its target. The smallest area that holds those also holds the 20 nearest to
//! any other key in it. The walk has found all the peers of the half that the target is in, and further walks find
//! those of the other half.

use std::collections::HashMap;

use libp2p::PeerId;
use libp2p::kad::K_VALUE;

use crate::keyspace::{Area, Position, position_of};

/// A target in a smaller area takes too long to find. A DHT needs about a million peers to have such areas.
const MAX_DEPTH: u32 = 16;
/// An area usually takes two to four.
const MAX_WALKS: u32 = 16;
/// The start of a SHA2-256 multihash, so that a target looks like any other key.
const MULTIHASH_PREFIX: [u8; 2] = [0x12, 0x20];

pub(crate) struct Survey {
    pub area: Area,
    peers: HashMap<PeerId, Position>,
    /// The parts of the area that may have further peers.
    unexplored: Vec<Area>,
    walks: u32,
}

impl Survey {
    /// Starts from the peers that a walk to `target` found.
    pub fn new(target: Position, closest: &[PeerId]) -> Self {
        let area = Area::around(target, explored_depth(target, closest).saturating_sub(1));
        let mut survey = Self { area, peers: HashMap::new(), unexplored: vec![area], walks: 0 };
        survey.walked(target, closest);
        survey
    }

    /// Takes the result of a walk to the key that `next_target` gave.
    pub fn walked(&mut self, target: Position, closest: &[PeerId]) {
        self.walks += 1;
        self.peers.extend(closest.iter().map(|peer| (*peer, position_of(&peer.to_bytes()))));
        if let Some(part) = self.unexplored.pop() {
            let depths = part.depth..explored_depth(target, closest);
            self.unexplored.extend(depths.map(|depth| Area::beside(target, depth)));
        }
    }

    pub fn is_complete(&self) -> bool {
        self.unexplored.is_empty()
    }

    /// A key in a part that is not explored yet. `None` if there is none, or if the survey is not worth going on with.
    pub fn next_target(&self) -> Option<Vec<u8>> {
        let part = self.unexplored.last().filter(|it| it.depth <= MAX_DEPTH && self.walks < MAX_WALKS)?;
        // Peers are sent a key, and hash it themselves, so one is found by trial.
        let key = |number: u64| [&MULTIHASH_PREFIX[..], &[0; 24], &number.to_be_bytes()].concat();
        (0..u64::MAX).map(key).find(|key| part.contains(position_of(key)))
    }

    /// The peers at which a record at this position in the area belongs.
    pub fn closest(&self, position: Position) -> Vec<PeerId> {
        let mut peers = Vec::from_iter(self.peers.iter().map(|(peer, at)| (at ^ position, peer)));
        peers.sort_unstable_by_key(|(distance, _)| *distance);
        peers.into_iter().take(K_VALUE.get()).map(|(_, peer)| *peer).collect()
    }
}

/// The depth of the largest area around `target` in which a walk has found every peer. A walk that ends with fewer
/// peers than it looked for has asked all that there are.
fn explored_depth(target: Position, closest: &[PeerId]) -> u32 {
    let distances = closest.iter().map(|peer| position_of(&peer.to_bytes()) ^ target);
    distances.max().filter(|_| closest.len() >= K_VALUE.get()).map_or(0, |radius| radius.leading_zeros() + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn peers(count: u32) -> Vec<(Position, PeerId)> {
        let id =
            |number: u32| [&MULTIHASH_PREFIX[..], &warchain_store::sha256(&number.to_be_bytes())].concat();
        (0..count).map(id).map(|id| (position_of(&id), PeerId::from_bytes(&id).unwrap())).collect()
    }

    fn walk(peers: &mut [(Position, PeerId)], target: Position) -> Vec<PeerId> {
        let count = peers.len().min(K_VALUE.get());
        peers.select_nth_unstable_by_key(count - 1, |(at, _)| at ^ target);
        peers[..count].sort_unstable_by_key(|(at, _)| at ^ target);
        peers[..count].iter().map(|(_, peer)| *peer).collect()
    }

    /// Surveys the areas of all the keys, and returns how many walks that took.
    fn walks_for(peer_count: u32, key_count: u32) -> u32 {
        let (mut peers, mut walks) = (peers(peer_count), 0);
        let mut keys = BTreeSet::from_iter((0..key_count).map(|it| position_of(&it.to_le_bytes())));
        while let Some(first) = keys.first().copied() {
            let mut survey = Survey::new(first, &walk(&mut peers, first));
            while let Some(target) = survey.next_target().map(|key| position_of(&key)) {
                survey.walked(target, &walk(&mut peers, target));
            }
            assert!(survey.is_complete() && survey.area.contains(first));
            for key in keys.extract_if(survey.area.range(), |_| true) {
                assert_eq!(survey.closest(key), walk(&mut peers, key));
            }
            walks += survey.walks;
        }
        walks
    }

    #[test]
    fn each_key_gets_the_peers_that_its_own_walk_would_find_and_the_walks_follow_the_number_of_peers() {
        assert_eq!(walks_for(1, 100), 1);
        assert_eq!(walks_for(19, 100), 1);
        assert_eq!(walks_for(20, 100), 2);
        for peers in [45, 300, 2000] {
            let walks = walks_for(peers, 2000);
            assert!(walks <= peers / 8, "{walks} walks among {peers} peers");
        }
    }
}
