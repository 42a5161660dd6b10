//! What the swarm needs from the node that runs it.

use libp2p::PeerId;
use warchain_store::Store;

/// What a node has for its peers.
pub trait PeerService: Send + Sync {
    /// The store as this peer may see it.
    fn store(&self, peer: &PeerId) -> Store;

    /// The answer to a question; `None` if it cannot be read.
    fn answer(&self, peer: &PeerId, question: &[u8]) -> Option<Vec<u8>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Listens, serves blocks and takes part in the DHT.
    Server,
    /// Only fetches, for the length of one command.
    Client,
}
