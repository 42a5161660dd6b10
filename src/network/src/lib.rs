//! One libp2p swarm and its protocols: Bitswap, the DHT, IPNS names, questions to peers, and chain links.
//!
//! Start with [`Network`], which offers all of it as blocking calls. One task, the driver, owns the swarm. Each
//! Bitswap stream has its own task, so a slow peer delays no other, and hashing and disk work stay off the async
//! threads. A node dials nobody until it is told to. A new setting goes in `config/`. A new protocol is named in
//! `swarm/mod.rs`, accepted in `swarm/behaviour.rs` and routed in `driver.rs`.

mod address;
mod backoff;
pub mod bitswap;
mod config;
mod dht;
mod driver;
mod error;
pub mod fetch;
pub mod ipns;
mod keyspace;
mod links;
mod network;
mod peer_store;
mod questions;
mod swarm;

pub use libp2p::{Multiaddr, PeerId};

pub use self::address::parse_address;
pub use self::config::Config;
pub use self::config::hints::{Readers, check_base_url};
pub use self::dht::backlog::{Announcing, Backlog};
pub use self::error::NetworkError;
pub use self::links::{ChainLinks, LinkEvent};
pub use self::network::Network;
pub use self::peer_store::{KnownPeer, PeerStore};
pub use self::swarm::dialer::PendingDials;
pub use self::swarm::host::PeerService;
pub use self::swarm::listeners::Reachability;
pub use self::swarm::provided::{ProvidedChanges, Rank, RecordId};
