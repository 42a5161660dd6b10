//! Bitswap 1.2.0. The [`Exchange`] holds each peer's streams; its server answers their wants, and a
//! [`Session`] fetches a DAG from whoever has it.

mod asked;
mod exchange;
mod frontier;
mod message;
mod provider;
mod search;
mod server;
mod session;

use libp2p::StreamProtocol;

pub(super) use self::exchange::Exchange;
pub(crate) use self::session::{Keeper, Session, Terms};
use crate::store::{self, Cid};

pub(super) const PROTOCOL: StreamProtocol = StreamProtocol::new("/ipfs/bitswap/1.2.0");

/// A CID in a fifth of the space, the same for v0 and v1.
type Key = u128;

fn key_of(cid: &Cid) -> Key {
    let digest = cid.hash().digest();
    let start = match digest.first_chunk() {
        Some(start) if digest.len() == 32 => *start,
        _ => *store::sha256(digest).first_chunk().expect("a hash has 32 bytes"),
    };
    u128::from_le_bytes(start) ^ u128::from(cid.codec()) ^ u128::from(cid.hash().code()) << 64
}
