//! Assigns hosts to peers.

use warchain_common::Digest;
use warchain_formats::keys::PublicKey;

use crate::link::without_www;

/// With this many points on the ring, a peer's share is within about a tenth of the mean.
const POINTS_PER_PEER: u16 = 256;

/// Consistent hashing: a host belongs to the peers whose points follow its own on the ring. So a new peer takes hosts
/// from all the others, and no host moves between those.
pub(crate) struct HashRing {
    points: Vec<(u64, PublicKey)>,
    peers: usize,
}

impl HashRing {
    pub fn of(peers: &[PublicKey]) -> Self {
        let point = |peer: &PublicKey, number: u16| {
            Digest::of(&[&peer.0[..], &number.to_be_bytes()].concat()).short_key()
        };
        let mut points = Vec::from_iter(
            peers.iter().flat_map(|peer| (0..POINTS_PER_PEER).map(move |it| (point(peer, it), *peer))),
        );
        points.sort();
        Self { points, peers: peers.len() }
    }

    /// Up to `count` different peers for a host, in order of preference.
    pub fn peers_for(&self, host: &str, count: usize) -> Vec<PublicKey> {
        // With or without `www.` it is one server, so one peer must keep its politeness delay.
        let point = Digest::of(without_www(host).as_bytes()).short_key();
        let (before, after) = self.points.split_at(self.points.partition_point(|it| it.0 < point));
        let mut chosen = Vec::new();
        for (_, peer) in after.iter().chain(before) {
            if chosen.len() == count.min(self.peers) {
                break;
            }
            chosen.extend(Some(*peer).filter(|peer| !chosen.contains(peer)));
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fourth_peer_takes_a_quarter_of_the_hosts_and_no_other_host_moves() {
        for seed in 0..8 {
            let peers = [0, 1, 2, 3].map(|number| PublicKey(Digest::of(&[seed, number]).0));
            let (three, four, mut moved) = (HashRing::of(&peers[..3]), HashRing::of(&peers), 0);
            for host in (0..3000).map(|number| format!("site{number}.example")) {
                let (before, after) = (three.peers_for(&host, 9), four.peers_for(&host, 9));
                moved += usize::from(before[0] != after[0]);
                assert_eq!(before, Vec::from_iter(after.into_iter().filter(|it| *it != peers[3])));
            }
            println!("{moved} of 3000 hosts moved");
            assert!((600..900).contains(&moved), "{moved}");
        }
    }
}
