//! What a server does for its chain: run the replica, index its blocks, and keep the ledger whole.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Select, Sender, TryRecvError, select};
use parking_lot::Mutex;
use warchain_common::{Error, Result};
use warchain_store::Cid;

use super::jobs::Task;
use super::runner::Runner;
use crate::Node;
use crate::repository::{PENDING, named_cids};
use crate::served::Served;

const MAX_ERRANDS: usize = 1024;
const RETRY_GAP: Duration = Duration::from_secs(1);
const SCRUB_GAP: Duration = Duration::from_secs(24 * 3600);
const MENDING_GAP: Duration = Duration::from_secs(5);
/// A chain that makes no block for this long has time to index.
const QUIET: Duration = Duration::from_secs(1);
/// Large batches are much cheaper to index, so while blocks keep coming the indexer rests this many
/// times as long as it worked.
const INDEXING_REST: u32 = 4;

pub(super) type Errand = Box<dyn FnOnce(&mut Runner) + Send>;

/// How a server's other threads reach its replica.
pub(crate) struct Desk {
    pub(super) errands: (Sender<Errand>, Receiver<Errand>),
    /// The pending crawls that are pinned and filed, and so ready to be committed.
    filed: Mutex<HashSet<Cid>>,
    /// Why the replica is not running.
    pub(super) failure: Mutex<Option<String>>,
    grown: (Sender<()>, Receiver<()>),
    doubted: (Sender<()>, Receiver<()>),
}

impl Desk {
    pub fn new() -> Self {
        let (errands, [grown, doubted]) =
            (crossbeam_channel::bounded(MAX_ERRANDS), [1; 2].map(crossbeam_channel::bounded));
        Self { errands, filed: Default::default(), failure: None.into(), grown, doubted }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.lock().is_some()
    }

    pub fn is_filed(&self, root: &Cid) -> bool {
        self.filed.lock().contains(root)
    }

    /// Has a pending crawl committed, however long that takes.
    pub fn hand_over(&self, root: Cid) {
        self.filed.lock().insert(root);
        _ = self.errands.0.try_send(Box::new(move |runner| drop(runner.order(Task::Crawl(root)))));
    }

    /// Has the ledger read through, and mended if need be.
    pub fn doubt_ledger(&self) {
        _ = self.doubted.0.try_send(());
    }
}

impl Node {
    pub(crate) fn keep_chain(&self, served: &Served, stopped: &Receiver<()>) {
        let desk = &served.desk;
        while stopped.try_recv() == Err(TryRecvError::Empty) {
            let Err(error) = self.run_chain(served, stopped) else { continue };
            served.note(Err(&error));
            if error.is_negative_answer() {
                desk.doubt_ledger();
            }
            let failure = format!("the chain is not being followed: {error}");
            if desk.failure.lock().replace(failure.clone()).as_ref() != Some(&failure) {
                self.observer.notice(&failure);
            }
            _ = stopped.recv_timeout(RETRY_GAP);
            // A failed index is opened anew by whoever has the turn.
            if error.is_about_index(&self.folder) {
                _ = Node { patience: Some(RETRY_GAP), ..self.unattended() }.writing();
            }
        }
        desk.errands.1.try_iter().for_each(drop);
    }

    /// Returns when the server stops, or the repository's chain is another.
    fn run_chain(&self, served: &Served, stopped: &Receiver<()>) -> Result<()> {
        let (desk, errands) = (&served.desk, &served.desk.errands.1);
        let Some(chain) = served.repository().home_chain()? else {
            let mut select = Select::new();
            select.recv(errands);
            select.recv(stopped);
            _ = select.ready_timeout(RETRY_GAP);
            return Ok(());
        };
        if let Some(loss) = served.repository().lost_chain_root()? {
            return Err(Error::Refused(loss));
        }
        let network = Some(served.network.clone());
        let mut runner = Runner::start(
            served.repository(),
            chain,
            served.key.clone(),
            network,
            self.unattended().observer,
        )?;
        let pending = named_cids(&served.repository().store, PENDING)?;
        pending
            .into_iter()
            .filter(|root| desk.is_filed(root))
            .for_each(|root| drop(runner.order(Task::Crawl(root))));
        while stopped.try_recv() == Err(TryRecvError::Empty) {
            // A repair replaces the repository, and nothing may write meanwhile.
            let writing = served.fetches.read();
            runner.replica.disk.repository = served.repository();
            for _ in 0..errands.len() {
                if runner.replica.disk.repository.home_chain()? != Some(chain) {
                    return Ok(());
                }
                errands.try_recv().into_iter().for_each(|errand| errand(&mut runner));
            }
            let height = runner.replica.tip().height();
            runner.step()?;
            *desk.failure.lock() = None;
            if runner.replica.tip().height() > height {
                _ = desk.grown.0.try_send(());
            }
            drop(writing);
            runner.rest(errands);
        }
        Ok(())
    }

    pub(crate) fn keep_indexing(&self, served: &Served, stopped: &Receiver<()>) {
        let (grown, mut rested_at) = (&served.desk.grown.1, Instant::now());
        loop {
            select! {
                recv(stopped) -> _ => return,
                recv(grown) -> _ => {}
            }
            while Instant::now() < rested_at
                && stopped.try_recv() == Err(TryRecvError::Empty)
                && grown.recv_timeout(QUIET).is_ok()
            {}
            let (start, writing) = (Instant::now(), served.fetches.read());
            let repository = served.repository();
            if let Err(error) = repository.index_chains(&()) {
                served.note(Err(&error));
                self.observer.notice(&format!("cannot index the ledger: {error}"));
            }
            self.merge_small_packs(&repository);
            let is_pending =
                |root: &Cid| !matches!(repository.store.roots().get(PENDING, &root.to_string()), Ok(None));
            served.desk.filed.lock().retain(is_pending);
            drop(writing);
            rested_at = Instant::now() + (start.elapsed() * INDEXING_REST).max(QUIET);
        }
    }

    /// Reads the whole ledger at the start, once a day, and whenever it is doubted.
    pub(crate) fn keep_ledger_whole(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, mut last_failure) = (self.unattended(), None);
        loop {
            let failure = node.mend_ledger().err().map(|error| error.to_string());
            if failure != last_failure && served.network.require_running().is_ok() {
                failure.iter().for_each(|failure| self.observer.notice(failure));
            }
            if stopped.recv_timeout(if failure.is_some() { MENDING_GAP } else { RETRY_GAP })
                != Err(RecvTimeoutError::Timeout)
            {
                return;
            }
            select! {
                recv(stopped) -> _ => return,
                recv(served.desk.doubted.1) -> _ => {}
                default(if failure.is_some() { Duration::ZERO } else { SCRUB_GAP }) => {}
            }
            last_failure = failure;
        }
    }
}
