//! Request and response on one stream, for what cannot be fetched by CID: which commits prove a crawl, which capture
//! a revisit repeats, which hints are new, and who holds which copies. This crate does not read the messages.

use std::sync::Arc;
use std::time::Duration;

use futures::AsyncWriteExt;
use libp2p::{PeerId, Stream};
use tokio::time::timeout;

use crate::PeerService;
use crate::swarm::handle::SwarmHandle;
use crate::swarm::{EVIDENCE_PROTOCOL, framing};

pub(crate) const MAX_OPEN_QUESTIONS: usize = 8;
const MAX_QUESTION_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) async fn ask(swarm: SwarmHandle, peer: PeerId, question: Arc<[u8]>) -> Option<Vec<u8>> {
    let exchange = async {
        let mut stream = swarm.open(peer, EVIDENCE_PROTOCOL).await?;
        framing::write(&mut stream, &framing::framed(&question)).await.ok()?;
        let length = framing::read_length(&mut stream).await.ok()?;
        framing::read_body(&mut stream, length).await.ok()
    };
    timeout(TIMEOUT, exchange).await.ok()?
}

pub(crate) async fn answer(
    host: Arc<dyn PeerService>,
    peer: PeerId,
    turns: Arc<tokio::sync::Semaphore>,
    mut stream: Stream,
) {
    let exchange = async {
        let length = framing::read_length(&mut stream).await.ok().filter(|it| *it <= MAX_QUESTION_BYTES)?;
        let question = framing::read_body(&mut stream, length).await.ok()?;
        let turn = turns.acquire_owned().await.ok()?;
        let work = move || host.answer(&peer, &question).map(|answer| (framing::framed(&answer), turn).0);
        let answer = tokio::task::spawn_blocking(work).await.ok()??;
        framing::write(&mut stream, &answer).await.ok()?;
        stream.close().await.ok()
    };
    _ = timeout(TIMEOUT, exchange).await;
}
