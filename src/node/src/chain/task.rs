//! What a repository asks its chain to commit.

use std::time::Instant;

use crossbeam_channel::Sender;
use warchain_common::Result;
use warchain_ledger::chain::{Ballot, StorageAudit, Submission};
use warchain_store::Cid;

/// Something of this repository's to commit.
#[derive(Clone, PartialEq)]
pub(crate) enum CommitTask {
    Crawl(Cid),
    Ballot(Box<Ballot>),
    Audit(Box<StorageAudit>),
}

pub(crate) struct CommitJob {
    pub task: CommitTask,
    /// What is not on the chain yet.
    pub waiting: Vec<Submission>,
    pub height: u64,
    pub objected_since: Option<Instant>,
    /// Each gets the height of the last block that the task needed.
    pub replies: Vec<Sender<Result<u64>>>,
}
