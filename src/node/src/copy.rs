//! Copying archives from peers: what to fetch, and in which order.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLockReadGuard;
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_formats::keys::PublicKey;
use warchain_network::bitswap::{Session, Terms};
use warchain_network::{Config, Errand, Network, PeerId};
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::dag::directory::Kind;
use warchain_store::dag::{self, BlockSource};
use warchain_store::{self, Block, Cid, Codec};

use crate::evidence::Answer;
use crate::intake::Intake;
use crate::repository::Repository;
use crate::{Node, Source, Transfer};

/// A peer that is slow to give a hint must not hold up one that has the block.
const HINT_TIME: Duration = Duration::from_millis(1500);

/// A repository that may be written to, with its network.
pub(crate) struct Online<'a> {
    node: &'a Node,
    // Declared before the repository so that it stops before the lock is given up.
    pub network: Arc<Network>,
    pub repository: Repository,
    pub deadline: Option<Instant>,
    dials: RefCell<Option<Errand>>,
    _fetching: Option<RwLockReadGuard<'a, ()>>,
}

/// One fetch in progress.
pub(crate) struct Copier<'a> {
    pub online: &'a Online<'a>,
    pub session: Session<'a>,
    pub intake: Intake<'a>,
    pub warnings: Vec<String>,
}

impl Node {
    /// Uses the server's network, or else takes the lock and starts one for this command.
    pub(crate) fn online(&self) -> Result<Online<'_>> {
        let deadline = self.patience.and_then(|patience| Instant::now().checked_add(patience));
        let busy = || Error::Refused("the time is up, and `check --repair` is still running".into());
        let fetching = match (&self.served, deadline) {
            (Some(served), Some(deadline)) => Some(served.fetches.try_read_until(deadline).ok_or_else(busy)?),
            (served, _) => served.as_ref().map(|served| served.fetches.read()),
        };
        let (network, repository) = match &self.served {
            Some(served) => (served.network.clone(), served.repository()),
            None => {
                let (config, repository) = (Config::read(&self.folder)?, self.writing()?);
                (
                    Network::start(
                        &self.folder,
                        config,
                        &if self.must_be_known {
                            self.unlock(&repository)?
                        } else {
                            self.visiting_key(&repository)?
                        },
                        None,
                    )?
                    .into(),
                    repository,
                )
            }
        };
        let dials = Some(network.connect(&self.peers, deadline)?).into();
        Ok(Online { node: self, network, repository, deadline, dials, _fetching: fetching })
    }
}

impl Online<'_> {
    /// The repository, with the right to change its roots.
    pub fn turn(&self) -> Result<Repository> {
        match self.node.served {
            // What was fetched is not thrown away for want of patience.
            Some(_) => Node { patience: None, ..self.node.clone() }.writing(),
            None => Ok(self.repository.share()),
        }
    }

    pub fn node(&self) -> &Node {
        self.node
    }

    pub fn require_time_left(&self, task: &str) -> Result<()> {
        self.network.require_running()?;
        match self.deadline.filter(|deadline| Instant::now() >= *deadline) {
            Some(_) => Err(Error::NotFound(format!("the time is up while {task}"))),
            None => Ok(()),
        }
    }

    /// The keys of the peers that a person has named.
    pub fn named_keys(&self) -> impl Iterator<Item = PublicKey> + use<> {
        let named = self.network.book.peers().into_iter().filter(|it| it.named);
        named.filter_map(|it| PublicKey::of_key_or_peer(&it.peer).ok())
    }

    /// Why peers could not be reached, so far.
    pub fn dial_failures(&self) -> Vec<String> {
        self.dials.borrow().iter().flat_map(Errand::failures).collect()
    }

    /// Runs `work` in a session about `root`. What has come is kept even if it fails, and gc
    /// leaves all of it alone until `work` ends.
    pub fn copy<T>(
        &self,
        root: &Cid,
        require_wanted: &dyn Fn() -> Result<()>,
        work: impl FnOnce(&mut Copier) -> Result<T>,
    ) -> Result<(T, Transfer)> {
        let (store, config) = (&self.repository.store, &self.network.config);
        let writer = store.writer()?;
        let terms = Terms {
            subjects: vec![*root],
            deadline: self.deadline,
            max_bytes: config.max_fetch_bytes,
            max_blocks: config.max_fetch_blocks,
        };
        let mut copier = Copier {
            online: self,
            session: Session::new(&self.network, terms, self.dials.take().unwrap_or_default()),
            intake: Intake::new(store, &writer, &*self.node.observer, require_wanted),
            warnings: Vec::new(),
        };
        let (outcome, flushed) = (work(&mut copier), copier.intake.flush());
        let Copier { session, warnings, .. } = copier;
        let source = |(peer, bytes): (&PeerId, &u64)| Source { peer: peer.to_base58(), bytes: *bytes };
        let transfer = Transfer {
            blocks: session.blocks,
            bytes: session.bytes_from.values().sum(),
            duplicate_bytes: session.duplicate_bytes,
            providers: session.bytes_from.iter().map(source).collect(),
            warnings,
        };
        outcome.and_then(|value| flushed.map(|()| (value, transfer)))
    }
}

impl Copier<'_> {
    /// Fetches whole DAGs.
    pub fn dags(&mut self, roots: &[Cid]) -> Result<()> {
        self.session.fetch(roots, &mut self.intake, &mut |block| Ok(dag::links(block)?))
    }

    /// Fetches one block.
    pub fn block(&mut self, cid: &Cid) -> Result<Block> {
        let mut found = None;
        self.session.start_over();
        self.session.fetch(&[*cid], &mut self.intake, &mut |block| {
            found = Some(block.clone());
            Ok(Vec::new())
        })?;
        self.session.start_over();
        found.ok_or_else(|| warchain_store::Error::Missing((*cid).into()).into())
    }

    /// Fetches all under `root` but the crawls in `held`, and makes it durable. Files come before
    /// captures, which list the same blocks by URL and so out of the order that compresses well.
    pub fn archive(&mut self, root: &Cid, held: &HashSet<Cid>) -> Result<()> {
        let (mut subjects, mut files, mut captures, mut others) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        self.session.fetch(&[*root], &mut self.intake, &mut |block| {
            let mut links = dag::links(block)?;
            match cbor::type_of(block).as_deref() {
                Some(Commit::TYPE) => links.retain(|link| !held.contains(link)),
                Some(Crawl::TYPE) => {
                    let crawl = Crawl::from_block(block)?;
                    links.retain(|link| ![crawl.files.root, crawl.captures.root].contains(link));
                    files.push(crawl.files.root);
                    captures.push(crawl.captures.root);
                    subjects.push(*block.cid());
                }
                kind => {
                    let is_file = matches!(Kind::of(block), Ok(Kind::File(_))) && !links.is_empty();
                    subjects.extend((is_file || kind == Some(Capture::TYPE)).then_some(*block.cid()));
                    others.append(&mut links);
                }
            }
            Ok(links)
        })?;
        // Oldest first, as they were put.
        files.reverse();
        self.minding_credentials(&subjects, |copier| {
            [others, files, captures].iter().try_for_each(|roots| copier.dags(roots))
        })?;
        self.intake.flush()
    }

    /// Nobody announces a single capture, so this looks for the crawls that its entries name, and
    /// returns the first.
    pub fn hint_at_crawls_of(&mut self, cid: &Cid) -> Result<Option<Cid>> {
        let repository = &self.online.repository;
        if Codec::of(cid) != Some(Codec::DagCbor) || repository.store.has(cid)? {
            return Ok(None);
        }
        let known =
            repository.ledger().batches_with(&[Digest::in_cid(cid)])?.into_iter().map(|it| it.commitment);
        let told = self.ask_for_terms(cid)?.receipts().into_iter().map(|(_, commitment)| commitment);
        let crawls =
            Vec::from_iter(known.chain(told).take(8).filter_map(|it| it.batch.statement.root().ok()));
        crawls.iter().for_each(|crawl| self.session.hint(*crawl));
        Ok(crawls.first().copied())
    }

    /// Learns on which terms `cid` is given, before any of it is fetched.
    pub fn ask_for_terms(&mut self, cid: &Cid) -> Result<Answer> {
        let answer = self.ask_within(&[*cid], HINT_TIME)?;
        self.take_terms(&answer.terms).map(|()| answer)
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
