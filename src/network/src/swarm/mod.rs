//! The libp2p swarm: its transports and behaviours, dialling and listening.

pub mod behaviour;
pub mod dht_store;
pub mod dialer;
pub mod framing;
pub mod handle;
pub mod host;
pub mod kademlia;
pub mod limits;
pub mod listeners;
pub mod nat_probe;
pub mod provided;
pub mod security;
pub mod streams;
pub mod transport;

use libp2p::StreamProtocol;

pub(crate) const BITSWAP_PROTOCOL: StreamProtocol = StreamProtocol::new("/ipfs/bitswap/1.2.0");
pub(crate) const CHAIN_PROTOCOL: StreamProtocol = StreamProtocol::new("/warchain/chain/1.0.0");
pub(crate) const EVIDENCE_PROTOCOL: StreamProtocol = StreamProtocol::new("/warchain/evidence/1.0.0");
