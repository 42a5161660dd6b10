//! How the tasks of a protocol reach the swarm, which the driver owns.

use libp2p::{PeerId, Stream, StreamProtocol};
use tokio::sync::{mpsc, oneshot};

use super::streams::Opening;

pub(crate) enum Command {
    OpenStream(PeerId, Opening),
    EnforceBan(PeerId),
}

#[derive(Clone)]
pub(crate) struct SwarmHandle(pub mpsc::Sender<Command>);

impl SwarmHandle {
    pub async fn open(&self, peer: PeerId, protocol: StreamProtocol) -> Option<Stream> {
        let (reply, stream) = oneshot::channel();
        self.0.send(Command::OpenStream(peer, Opening { protocol, reply })).await.ok()?;
        stream.await.ok()
    }
}
