//! How a server's other threads reach its consensus replica.

use std::collections::HashSet;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use warchain_store::Cid;

use super::runner::ChainRunner;
use super::task::CommitTask;

const MAX_COMMANDS: usize = 1024;

pub(crate) type ChainCommand = Box<dyn FnOnce(&mut ChainRunner) + Send>;

/// The channels to the thread that runs the replica.
pub(crate) struct ChainHandle {
    pub(crate) commands: (Sender<ChainCommand>, Receiver<ChainCommand>),
    /// The pending crawls that are pinned and filed, and so ready to be committed.
    pub registered: Mutex<HashSet<Cid>>,
    /// Why the replica is not running.
    pub(crate) failure: Mutex<Option<String>>,
    pub grown: (Sender<()>, Receiver<()>),
    pub check_requested: (Sender<()>, Receiver<()>),
}

impl ChainHandle {
    pub fn new() -> Self {
        let (commands, [grown, check_requested]) =
            (crossbeam_channel::bounded(MAX_COMMANDS), [1; 2].map(crossbeam_channel::bounded));
        Self { commands, registered: Default::default(), failure: None.into(), grown, check_requested }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.lock().is_some()
    }

    pub fn is_registered(&self, root: &Cid) -> bool {
        self.registered.lock().contains(root)
    }

    /// Asks the replica to commit a pending crawl, without waiting for that.
    pub fn submit(&self, root: Cid) {
        self.registered.lock().insert(root);
        _ = self.commands.0.try_send(Box::new(move |runner| drop(runner.order(CommitTask::Crawl(root)))));
    }

    /// Asks for the ledger to be checked, and repaired if needed.
    pub fn request_ledger_check(&self) {
        _ = self.check_requested.0.try_send(());
    }
}
