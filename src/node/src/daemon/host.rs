//! Answering peers, each through its own access filter.

use std::sync::Arc;

use parking_lot::RwLock;
use warchain_common::Result;
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_network::{Config, PeerId, PeerService};
use warchain_repository::access::Viewer;
use warchain_repository::handle::Repository;
use warchain_store::Store;

use crate::jobs::shared_crawls::SharedCrawls;
use crate::lookup::gossip::HintState;
use crate::replication::answer::answer_partner;
use crate::replication::state::ReplicationState;
use crate::transfer::{evidence, left_out};

/// What peers are answered from.
pub(crate) struct PeerHost {
    pub repository: Arc<RwLock<Repository>>,
    pub hints: Arc<HintState>,
    pub replication: Arc<ReplicationState>,
    pub shared_crawls: Arc<SharedCrawls>,
}

impl PeerHost {
    pub fn new(repository: Repository, config: &Config, key: &SecretKey) -> Result<Arc<Self>> {
        let hints = HintState::open(repository.store.folder())?.into();
        let replication = ReplicationState::open(&repository, config, key.public())?.into();
        repository.store.set_cache_bytes(config.cache as usize);
        Ok(Arc::new(Self {
            repository: Arc::new(repository.into()),
            hints,
            replication,
            shared_crawls: Arc::default(),
        }))
    }

    fn seen_by(&self, peer: &PeerId) -> Repository {
        self.repository
            .read()
            .share()
            .seen_by(PublicKey::of_peer(peer).map_or(Viewer::Stranger, Viewer::Peer))
    }
}

impl PeerService for PeerHost {
    fn store(&self, peer: &PeerId) -> Store {
        self.seen_by(peer).store
    }

    fn answer(&self, peer: &PeerId, question: &[u8]) -> Option<Vec<u8>> {
        let repository = self.seen_by(peer);
        self.shared_crawls
            .answer(PublicKey::of_peer(peer), question)
            .or_else(|| answer_partner(&self.replication, &repository, question))
            .or_else(|| self.hints.answer(question))
            .or_else(|| left_out::answer(&repository, question).ok())
            .or_else(|| evidence::answer(&repository, question).ok())
    }
}
