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
use warchain_store::{self, Cid};

pub(crate) use self::exchange::Exchange;
pub use self::session::{Keeper, Session, Terms};

pub(crate) const PROTOCOL: StreamProtocol = StreamProtocol::new("/ipfs/bitswap/1.2.0");

/// A CID in a fifth of the space, the same for v0 and v1.
type Key = u128;

fn key_of(cid: &Cid) -> Key {
    let digest = cid.hash().digest();
    let start = match digest.first_chunk() {
        Some(start) if digest.len() == 32 => *start,
        _ => *warchain_store::sha256(digest).first_chunk().expect("a hash has 32 bytes"),
    };
    u128::from_le_bytes(start) ^ u128::from(cid.codec()) ^ u128::from(cid.hash().code()) << 64
}

/// A peer's message, as far as it goes without a peer.
pub fn fuzz(data: &[u8]) {
    let Ok(message) = <message::Message as prost::Message>::decode(data) else { return };
    let blocks = message.payload.into_iter().filter_map(|payload| Some(*payload.into_block()?.cid()));
    let named = message.presences.iter().filter_map(|it| Cid::try_from(&it.cid[..]).ok());
    blocks.chain(named).for_each(|cid| _ = (key_of(&cid), message::Payload::new(&cid, Default::default())));
    message.wantlist.into_iter().for_each(|list| server::Wants::default().update(list));
}
