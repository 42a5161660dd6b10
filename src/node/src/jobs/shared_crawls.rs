//! Carrying a shared job's messages between admitted peers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use warchain_common::{Code, Error, Result};
use warchain_crawler::{CrawlHandle, PeerTransport};
use warchain_formats::keys::PublicKey;

use crate::context::ServerState;
use crate::error::NodeError;
use crate::transfer::terms::chain_and_configured_partners;

const REPLY_TIME: Duration = Duration::from_secs(2);
/// How soon a change of the members counts, and how often those that are not connected are dialled.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// The shared jobs that run in this server, and who may write to them.
#[derive(Default)]
pub(crate) struct SharedCrawls {
    by_name: RwLock<HashMap<String, Arc<CrawlHandle>>>,
    admitted: RwLock<BTreeSet<PublicKey>>,
}

impl SharedCrawls {
    pub fn answer(&self, peer: Option<PublicKey>, message: &[u8]) -> Option<Vec<u8>> {
        let peer = peer.filter(|peer| self.admitted.read().contains(peer))?;
        self.by_name.read().values().find_map(|handle| handle.receive(peer, message))
    }
}

pub(crate) struct SwarmTransport<'a> {
    server: &'a ServerState,
    reviewed_at: Mutex<Option<Instant>>,
}

/// A job receives messages until this is dropped.
pub(crate) struct Registration<'a>(&'a SharedCrawls, &'a str);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.by_name.write().remove(self.1);
    }
}

impl<'a> SwarmTransport<'a> {
    pub fn new(server: &'a ServerState) -> Self {
        Self { server, reviewed_at: Mutex::default() }
    }

    pub fn register(&self, name: &'a str, handle: Arc<CrawlHandle>) -> Result<Registration<'a>> {
        let mut by_name = self.server.state::<SharedCrawls>().by_name.write();
        if by_name.contains_key(name) {
            return Err(NodeError::CrawlRefused
                .because(format!("another job named {name} is running on this repository")));
        }
        by_name.insert(name.into(), handle);
        Ok(Registration(self.server.state::<SharedCrawls>(), name))
    }
}

impl PeerTransport for SwarmTransport<'_> {
    fn admitted(&self) -> Result<Vec<PublicKey>> {
        let (ServerState { network, key, .. }, mut reviewed_at) = (self.server, self.reviewed_at.lock());
        let shared_crawls = self.server.state::<SharedCrawls>();
        if reviewed_at.is_none_or(|at| at.elapsed() >= REVIEW_INTERVAL) {
            // While the ledger is damaged, the last known partners stay admitted.
            if let Some(partners) = Error::if_available(chain_and_configured_partners(
                &self.server.repository(),
                &network.config,
            ))? {
                *shared_crawls.admitted.write() =
                    partners.into_keys().filter(|it| *it != key.public()).collect();
            }
            network.dial_peers(shared_crawls.admitted.read().iter().filter_map(|it| it.to_peer()).collect());
            *reviewed_at = Some(Instant::now());
        }
        Ok(shared_crawls.admitted.read().iter().copied().collect())
    }

    fn exchange(&self, messages: Vec<(PublicKey, Vec<u8>)>) -> HashMap<PublicKey, Vec<u8>> {
        let network = &self.server.network;
        // A network that is stopping has no peers.
        let connected = network.evidence_peers().unwrap_or_default();
        let deliverable = messages
            .into_iter()
            .filter_map(|(key, message)| Some((key.to_peer().filter(|it| connected.contains(it))?, message)));
        let replies = network.ask_each(deliverable.collect(), REPLY_TIME);
        replies.into_iter().filter_map(|(peer, reply)| Some((PublicKey::of_peer(&peer)?, reply))).collect()
    }
}
