//! Bitswap 1.2.0. The `Exchange` holds each peer's streams, and its server answers their wants.

mod asked;
mod compression;
pub(crate) mod exchange;
mod greeting;
pub(crate) mod message;
mod outbound;
mod server;

use warchain_store::Cid;

pub(crate) use self::exchange::Exchange;
use self::message::key_of;

/// A peer's message, as far as it goes without a peer.
pub fn fuzz(data: &[u8]) {
    let Ok(message) = <message::Message as prost::Message>::decode(data) else { return };
    _ = compression::unpacked(&message.compressed);
    let blocks = message.payload.into_iter().filter_map(|payload| Some(*payload.into_block()?.cid()));
    let named = message.presences.iter().filter_map(|it| Cid::try_from(&it.cid[..]).ok());
    blocks.chain(named).for_each(|cid| _ = (key_of(&cid), message::Payload::new(&cid, Default::default())));
    message.wantlist.into_iter().for_each(|list| server::Wants::default().update(list));
}
