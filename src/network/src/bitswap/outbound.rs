//! The stream on which messages go to one peer.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use libp2p::{PeerId, Stream};

use crate::swarm::handle::SwarmHandle;
use crate::swarm::{BITSWAP_PROTOCOL, framing};

/// A stream to a peer, opened when it is needed.
pub(crate) struct OutboundStream {
    pub peer: PeerId,
    pub swarm: SwarmHandle,
    pub stream: Option<Stream>,
    pub upgrades: Arc<AtomicU32>,
    pub upgrades_seen: u32,
}

impl OutboundStream {
    /// A stream that has been idle may be dead, so a new one gets a second try.
    pub async fn send(&mut self, frame: &[u8]) -> bool {
        let upgrades = self.upgrades.load(Relaxed);
        if std::mem::replace(&mut self.upgrades_seen, upgrades) == upgrades
            && let Some(stream) = &mut self.stream
            && framing::write(stream, frame).await.is_ok()
        {
            return true;
        }
        self.stream = self.swarm.open(self.peer, BITSWAP_PROTOCOL).await;
        let Some(stream) = &mut self.stream else { return false };
        framing::write(stream, frame).await.is_ok()
    }
}
