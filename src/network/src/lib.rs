//! One libp2p swarm, and the protocols on it: Bitswap, the DHT, names, questions about evidence, and
//! the links that carry a chain.
//!
//! One task owns the swarm. Each Bitswap stream has a task of its own, so a slow peer holds up nobody
//! else, and hashing and disk work stay off the async threads. `Network` hides all of that behind
//! blocking calls. A node dials nobody until it is told to.

mod address;
mod announcer;
mod behaviour;
pub mod bitswap;
mod book;
mod config;
mod delivery;
mod dht;
mod dht_store;
mod dialling;
mod driver;
mod eviction;
mod framing;
mod hint_settings;
pub mod ipns;
mod limits;
mod links;
mod nat_probe;
mod network;
mod questions;
mod reach;
mod streams;
mod transport;

pub use libp2p::{Multiaddr, PeerId};

pub use self::address::parse_address;
pub use self::book::Book;
pub use self::book::Peer;
pub use self::config::Config;
pub use self::dialling::Errand;
pub use self::hint_settings::{Readers, check_base_url};
pub use self::links::{LinkEvent, Links};
pub use self::network::{Host, Network, Role};
pub use self::reach::Reachability;
