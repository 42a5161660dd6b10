//! Finding every peer in one area of the DHT, so that all records there can share the same few walks.
//!
//! An area that has 20 peers also has the 20 nearest to any key in it. A walk finds all the peers of a smaller area
//! around its target. Further walks explore the area beside that, and so on, until the whole has enough peers.

use std::collections::HashMap;

use libp2p::PeerId;
use libp2p::kad::K_VALUE;

use crate::dht::walk::Walk;
use crate::keyspace::{Area, Position, position_of};

/// A target in a smaller area takes too long to find. A DHT needs about a million peers to have such areas.
const MAX_DEPTH: u32 = 16;
/// An area takes two to four, or several times as many if a large share of the peers is dead.
const MAX_WALKS: u32 = 32;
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
    /// `None` if the walk accounts for no area.
    pub fn new(walk: &Walk) -> Option<Self> {
        let area = Area::around(walk.target, walk.explored_depth()?);
        Self { area, peers: HashMap::new(), unexplored: vec![area], walks: 0 }.after(walk)
    }

    /// Takes the result of a walk to the key that `next_target` gave.
    pub fn after(mut self, walk: &Walk) -> Option<Self> {
        self.walks += 1;
        self.peers.extend(walk.closest.iter().map(|peer| (*peer, position_of(&peer.to_bytes()))));
        let depths = self.unexplored.pop()?.depth..walk.explored_depth()?;
        self.unexplored.extend(depths.map(|depth| Area::beside(walk.target, depth)));
        let found = self.peers.values().filter(|position| self.area.contains(**position)).count();
        if self.unexplored.is_empty()
            && found < K_VALUE.get()
            && let Some(depth) = self.area.depth.checked_sub(1)
        {
            self.unexplored.push(Area::beside(walk.target, depth));
            self.area = Area::around(walk.target, depth);
        }
        Some(self)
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn peers(count: u32) -> Vec<(Position, PeerId)> {
        let id =
            |number: u32| [&MULTIHASH_PREFIX[..], &warchain_store::sha256(&number.to_be_bytes())].concat();
        (0..count).map(id).map(|id| (position_of(&id), PeerId::from_bytes(&id).unwrap())).collect()
    }

    fn nearest(peers: &mut [(Position, PeerId)], target: Position) -> Vec<(Position, PeerId)> {
        let count = peers.len().min(K_VALUE.get());
        peers.select_nth_unstable_by_key(count - 1, |(at, _)| at ^ target);
        peers[..count].sort_unstable_by_key(|(at, _)| at ^ target);
        peers[..count].to_vec()
    }

    /// Surveys the areas of 2,000 keys, and returns how many walks that took.
    fn walks_for(peer_count: u32, dead_percent: u128) -> u32 {
        let is_alive = |(position, _): &(Position, PeerId)| position % 100 >= dead_percent;
        let ids = |peers: Vec<(Position, PeerId)>| Vec::from_iter(peers.into_iter().map(|(_, id)| id));
        let mut listed = peers(peer_count);
        let mut alive = Vec::from_iter(listed.iter().copied().filter(is_alive));
        let on_the_way = Vec::from_iter(alive.iter().copied().take(10));
        let mut walk = |target: Position| {
            let (mut answered, dead): (Vec<_>, Vec<_>) =
                nearest(&mut listed, target).into_iter().partition(is_alive);
            answered.extend(Vec::from_iter(on_the_way.iter().filter(|it| !answered.contains(it))));
            Walk { target, closest: ids(nearest(&mut answered, target)), silent: dead.len() }
        };
        let (mut keys, mut walks) =
            (BTreeSet::from_iter((0..2000u32).map(|it| position_of(&it.to_le_bytes()))), 0);
        while let Some(first) = keys.first().copied() {
            let mut survey = Survey::new(&walk(first)).unwrap();
            while let Some(key) = survey.next_target() {
                survey = survey.after(&walk(position_of(&key))).unwrap();
            }
            assert!(survey.is_complete() && survey.area.contains(first));
            for key in keys.extract_if(survey.area.range(), |_| true) {
                assert_eq!(survey.closest(key), ids(nearest(&mut alive, key)));
            }
            walks += survey.walks;
        }
        walks
    }

    #[test]
    fn each_key_gets_the_peers_that_its_own_walk_would_find_and_the_walks_follow_the_number_of_peers() {
        assert_eq!([1, 19, 20].map(|peers| walks_for(peers, 0)), [1, 1, 2]);
        for peers in [45, 300, 2000] {
            let walks = walks_for(peers, 0);
            println!("{walks} walks among {peers} peers");
            assert!(walks <= peers / 8, "{walks} walks among {peers} peers");
        }
    }

    #[test]
    fn dead_peers_cost_more_walks_and_send_no_record_astray() {
        for peers in [45, 300, 2000] {
            let walks = walks_for(peers, 30);
            println!("{walks} walks among {peers} peers, some dead");
            assert!(walks <= peers / 5, "{walks} walks among {peers} peers");
        }
    }

    #[test]
    fn a_walk_that_few_have_answered_stands_for_no_other_key() {
        let closest = Vec::from_iter(peers(3).into_iter().map(|(_, id)| id));
        assert!(Survey::new(&Walk { target: 0, closest, silent: 30 }).is_none());
    }
}
