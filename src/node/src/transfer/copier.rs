//! A command's connection to the network, and one fetch over it.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::RwLockReadGuard;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Observer, Result};
use warchain_formats::keys::PublicKey;
use warchain_network::fetch::{FetchOptions, FetchSession};
use warchain_network::{Config, Network, PeerId, PeerStore, PendingDials};
use warchain_repository::handle::{Repository, WriteRepository};
use warchain_store::dag::{self, BlockSource};
use warchain_store::{Block, Cid};

use super::intake::BlockSink;
use crate::context::keys::key_for_fetching;
use crate::context::{Context, unlock_key};
use crate::error::NodeError;

/// A repository that may be written to, with its network.
pub(crate) struct Online<'a> {
    context: &'a Context,
    // Declared before the repository so that it stops before the lock is given up.
    pub network: Arc<Network>,
    pub repository: Repository,
    pub deadline: Option<Instant>,
    dials: RefCell<Option<PendingDials>>,
    _fetching: Option<RwLockReadGuard<'a, ()>>,
}

/// One fetch in progress.
pub(crate) struct Copier<'a> {
    pub online: &'a Online<'a>,
    pub session: FetchSession<'a>,
    pub sink: BlockSink<'a>,
    pub warnings: Vec<String>,
}

/// Uses the server's network, or else takes the lock and starts one for this command.
pub(crate) fn go_online(context: &Context) -> Result<Online<'_>> {
    let deadline = context.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let busy = || NodeError::Busy.because("the time is up, and `check --repair` is still running");
    let fetching = match (&context.server, deadline) {
        (Some(server), Some(deadline)) => Some(server.fetches.try_read_until(deadline).ok_or_else(busy)?),
        (server, _) => server.as_ref().map(|server| server.fetches.read()),
    };
    let (network, repository) = match &context.server {
        Some(server) => (server.network.clone(), server.repository()),
        None => {
            let (config, repository) = (Config::read(&context.folder)?, context.writing()?.into_reader());
            let own_key = if context.needs_own_key { unlock_key } else { key_for_fetching };
            let network = Network::start(&context.folder, config, &own_key(context, &repository)?, None)?;
            (network.into(), repository)
        }
    };
    let dials = Some(network.connect(&context.peers, deadline)?).into();
    Ok(Online { context, network, repository, deadline, dials, _fetching: fetching })
}

impl Online<'_> {
    /// The repository, with the right to change its roots.
    pub fn writing(&self) -> Result<WriteRepository> {
        match self.context.server {
            // No timeout here, since that would throw away what was fetched.
            Some(_) => Context { timeout: None, ..self.context.clone() }.writing(),
            None => Ok(WriteRepository::new(self.repository.share(), None)),
        }
    }

    pub fn context(&self) -> &Context {
        self.context
    }

    pub fn observer(&self) -> &dyn Observer {
        &*self.context.observer
    }

    pub fn require_time_left(&self, task: &str) -> Result<()> {
        self.network.require_running()?;
        match self.deadline.filter(|deadline| Instant::now() >= *deadline) {
            Some(_) => Err(NodeError::TimedOut.because(format!("the time is up while {task}"))),
            None => Ok(()),
        }
    }

    /// The keys of the peers that a person has named.
    pub fn named_keys(&self) -> impl Iterator<Item = PublicKey> + use<> {
        let named = self.network.peer_store.peers().into_iter().filter(|it| it.named);
        named.filter_map(|it| PublicKey::of_key_or_peer(&it.peer).ok())
    }

    /// Why peers could not be reached, so far.
    pub fn dial_failures(&self) -> Vec<String> {
        self.dials.borrow().iter().flat_map(PendingDials::failures).collect()
    }

    /// Runs `work` in a session about `root`. What has come is kept even if it fails, and gc
    /// leaves all of it alone until `work` ends.
    pub fn copy<T>(&self, root: &Cid, work: impl FnOnce(&mut Copier) -> Result<T>) -> Result<(T, Transfer)> {
        self.copy_while_wanted(root, &|| Ok(()), work)
    }

    /// As `copy`, and stops once `require_wanted` fails.
    pub fn copy_while_wanted<T>(
        &self,
        root: &Cid,
        require_wanted: &dyn Fn() -> Result<()>,
        work: impl FnOnce(&mut Copier) -> Result<T>,
    ) -> Result<(T, Transfer)> {
        let (store, config) = (&self.repository.store, &self.network.config);
        let writer = store.writer()?;
        let options = FetchOptions {
            subjects: vec![*root],
            deadline: self.deadline,
            max_bytes: config.max_fetch_bytes,
            max_blocks: config.max_fetch_blocks,
        };
        let mut copier = Copier {
            online: self,
            session: FetchSession::new(&self.network, options, self.dials.take().unwrap_or_default()),
            sink: BlockSink::new(store, &writer, self.observer(), require_wanted),
            warnings: Vec::new(),
        };
        let (outcome, flushed) = (work(&mut copier), copier.sink.flush());
        let Copier { session, warnings, .. } = copier;
        let source =
            |(peer, bytes): (&PeerId, &u64)| PeerContribution { peer: peer.to_base58(), bytes: *bytes };
        let transfer = Transfer {
            blocks: session.blocks,
            bytes: session.bytes_from.values().sum(),
            duplicate_bytes: session.duplicate_bytes,
            providers: session.bytes_from.iter().map(source).collect(),
            warnings,
        };
        tracing::debug!(%root, blocks = transfer.blocks, bytes = transfer.bytes, "a fetch has ended");
        outcome.and_then(|value| flushed.map(|()| (value, transfer)))
    }
}

impl Copier<'_> {
    pub fn dags(&mut self, roots: &[Cid]) -> Result<()> {
        self.session.fetch(roots, &mut self.sink, &mut |block| Ok(dag::links(block)?))
    }

    pub fn block(&mut self, cid: &Cid) -> Result<Block> {
        let mut found = None;
        self.session.start_over();
        self.session.fetch(&[*cid], &mut self.sink, &mut |block| {
            found = Some(block.clone());
            Ok(Vec::new())
        })?;
        self.session.start_over();
        found.ok_or_else(|| warchain_store::Error::Missing((*cid).into()).into())
    }

    /// Fetches the directories along `path`, and returns what it leads to.
    pub fn along(&mut self, root: &Cid, path: impl AsRef<[u8]>) -> Result<Cid> {
        self.reading(|source| dag::path::resolve(source, root, path))
            .map(|cid| Cid::new_v1(cid.codec(), *cid.hash()))
    }

    /// Fetches each block that `work` reads.
    pub fn reading<T>(
        &mut self,
        work: impl FnOnce(&dyn BlockSource) -> warchain_store::Result<T>,
    ) -> Result<T> {
        let source = Fetching { copier: RefCell::new(self), failure: RefCell::new(None) };
        let outcome = work(&source);
        source.failure.take().map_or(outcome.map_err(Error::from), Err)
    }
}

/// Lets code that reads blocks one by one fetch them.
struct Fetching<'a, 'b> {
    copier: RefCell<&'a mut Copier<'b>>,
    failure: RefCell<Option<Error>>,
}

impl BlockSource for Fetching<'_, '_> {
    fn block(&self, cid: &Cid) -> warchain_store::Result<Block> {
        self.copier.borrow_mut().block(cid).map_err(|error| {
            self.failure.replace(Some(error));
            warchain_store::Error::Missing((*cid).into())
        })
    }
}

/// What came from peers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Transfer {
    /// The blocks that were fetched. Those that were already here are not counted.
    pub blocks: u64,
    /// Their size.
    pub bytes: u64,
    /// The size of those that came twice.
    pub duplicate_bytes: u64,
    /// Who gave them.
    pub providers: Vec<PeerContribution>,
    /// What could not be had, or was refused.
    pub warnings: Vec<String>,
}

/// One peer's part in a transfer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PeerContribution {
    /// Its id.
    pub peer: String,
    /// The bytes that it gave.
    pub bytes: u64,
}

pub(crate) fn has_peers(context: &Context) -> bool {
    !context.peers.is_empty() || Config::exists(&context.folder) || PeerStore::exists(&context.folder)
}
