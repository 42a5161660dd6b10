//! The order in which a DAG is fetched.
//!
//! Leaves go in the order of their links, which is the order of the source's packs. Nodes go ahead
//! of them, as far as is needed to keep leaves in supply, so that no round trip is waited for.

use std::collections::{HashSet, VecDeque};

use warchain_common::{Code, Result};
use warchain_store::{Block, Cid, Codec, HashKind};

use crate::NetworkError::FetchTooLarge;
use crate::bitswap::message::{Key, key_of};

const READ_AHEAD: usize = 32_768;
/// A walk of any real DAG stays far below this, since it goes deep before it goes wide.
const MAX_WAITING: usize = 2_000_000;

#[derive(Default)]
pub(crate) struct Frontier {
    nodes: Vec<Cid>,
    leaves: VecDeque<Cid>,
    seen: HashSet<Key>,
    /// Nodes that were handed out and have not come back.
    nodes_out: usize,
    /// A recent estimate of the new links in each node.
    links_per_node: usize,
}

impl Frontier {
    pub fn add(&mut self, links: &[Cid]) -> Result<usize> {
        let (first_node, before) = (self.nodes.len(), self.seen.len());
        for cid in links.iter().filter(|cid| self.seen.insert(key_of(cid))) {
            let cid = Cid::new_v1(cid.codec(), *cid.hash());
            // A block with an unknown hash function would look like wrong bytes from the peer.
            if Block::inline(&cid).is_none() {
                HashKind::of(&cid)?;
            }
            if is_leaf(&cid) { self.leaves.push_back(cid) } else { self.nodes.push(cid) }
        }
        self.nodes[first_node..].reverse();
        if self.len() > MAX_WAITING {
            return Err(FetchTooLarge.because(format!("the DAG widens to over {MAX_WAITING} links at once")));
        }
        Ok(self.seen.len() - before)
    }

    /// Takes back a block that was handed out, with the links to follow from it.
    pub fn arrived(&mut self, cid: &Cid, links: &[Cid]) -> Result<()> {
        let new = self.add(links)?;
        if !is_leaf(cid) {
            self.nodes_out = self.nodes_out.saturating_sub(1);
            self.links_per_node = new.max(self.links_per_node * 7 / 8);
        }
        Ok(())
    }

    pub fn next(&mut self) -> Option<Cid> {
        if self.leaves.len() + self.nodes_out * self.links_per_node < READ_AHEAD
            && let Some(node) = self.nodes.pop()
        {
            self.nodes_out += 1;
            return Some(node);
        }
        self.leaves.pop_front().or_else(|| self.nodes.pop().inspect(|_| self.nodes_out += 1))
    }

    pub fn len(&self) -> usize {
        self.nodes.len() + self.leaves.len()
    }

    /// How many blocks have been met in all.
    pub fn seen(&self) -> u64 {
        self.seen.len() as u64
    }
}

fn is_leaf(cid: &Cid) -> bool {
    Codec::of(cid) == Some(Codec::Raw)
}

#[cfg(test)]
mod tests {
    use super::*;
    use warchain_store::sha256;

    fn cids(codec: Codec, numbers: impl IntoIterator<Item = usize>) -> Vec<Cid> {
        numbers.into_iter().map(|it| HashKind::Sha2_256.cid(codec, &sha256(&it.to_le_bytes()))).collect()
    }

    #[test]
    fn leaves_keep_their_order_and_a_repeated_link_is_fetched_once() {
        let mut frontier = Frontier::default();
        frontier.add(&[cids(Codec::Raw, [1, 2, 1, 3]), cids(Codec::DagPb, [4, 5])].concat()).unwrap();
        let order: Vec<_> = std::iter::from_fn(|| frontier.next()).collect();
        assert_eq!(order, [cids(Codec::DagPb, [4, 5]), cids(Codec::Raw, [1, 2, 3])].concat());
    }

    #[test]
    fn nodes_are_read_only_so_far_ahead() {
        let (mut frontier, mut most, mut leaves) = (Frontier::default(), 0, 0);
        frontier.add(&cids(Codec::DagPb, 0..100)).unwrap();
        while let Some(cid) = frontier.next() {
            let count = if is_leaf(&cid) { 0 } else { 1000 };
            frontier.arrived(&cid, &cids(Codec::Raw, leaves..leaves + count)).unwrap();
            (leaves, most) = (leaves + count, most.max(frontier.len()));
        }
        assert_eq!(leaves, 100_000);
        assert!((READ_AHEAD..READ_AHEAD + 1100).contains(&most), "{most}");
    }
}
