//! Making Kubo ask this node for blocks.
//!
//! Since 0.36, Kubo asks for a block that has no known provider only among its local and peered peers, and those that
//! have sent it a block or a HAVE on the present connection. So it is sent a HAVE for the empty block, which every
//! node has.

use futures::AsyncWriteExt;
use libp2p::{PeerId, StreamProtocol};

use crate::bitswap::message::{Message, Presence};
use crate::swarm::handle::SwarmHandle;
use crate::swarm::{BITSWAP_PROTOCOL, framing};

/// The identity CID of no bytes.
const EMPTY_BLOCK: &[u8] = &[1, 0x55, 0, 0];
/// Kubo's library speaks this too. Trying it is quicker than waiting for the peer to say what it is, and a want that
/// Kubo makes before the greeting is never sent here.
const OLDER_BITSWAP: StreamProtocol = StreamProtocol::new("/ipfs/bitswap/1.1.0");

pub(crate) async fn greet(swarm: SwarmHandle, peer: PeerId) -> Option<()> {
    let (older, stream) = tokio::join!(swarm.open(peer, OLDER_BITSWAP), swarm.open(peer, BITSWAP_PROTOCOL));
    let (mut older, mut stream) = older.zip(stream)?;
    let presences = vec![Presence { cid: EMPTY_BLOCK.into(), lacks: false }];
    framing::write(&mut stream, &Message { presences, ..Message::default() }.to_frame()).await.ok()?;
    stream.close().await.and(older.close().await).ok()
}
