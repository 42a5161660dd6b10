//! Getting this repository's crawls, ballots and audits committed.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use warchain_common::text::printable;
use warchain_common::{Code, Result};
use warchain_ledger::chain::{Batch, Entries, Submission};
use warchain_ledger::consensus::ChainStorage;
use warchain_repository::chain::clock::clock_obstacle;
use warchain_repository::chain::clone_guard::require_original;
use warchain_repository::chain::state::{Pending, own_commit};
use warchain_repository::handle::indexing::index_chains;
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_store::dag::cbor::TypedNode as _;

use super::runner::{ChainRunner, NO_PEER};
use super::task::{CommitJob, CommitTask};
use crate::error::NodeError;

/// A task fails only if an objection lasts this long, since the block that ends it may be on its way.
const OBJECTION_TIME: Duration = Duration::from_millis(1500);
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);

impl ChainRunner {
    /// Starts on `task` unless that is done. A crawl's batches are signed anew, since the chain or
    /// the key may have changed since it was put.
    pub fn order(&mut self, task: CommitTask) -> Receiver<Result<u64>> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.reviewed = None;
        if let Some(job) = self.jobs.iter_mut().find(|job| job.task == task) {
            job.replies.push(reply);
            return outcome;
        }
        match self.submissions_of(&task).and_then(|found| self.require_original_for(&found.0).map(|()| found))
        {
            Ok((waiting, height)) => self.jobs.push(CommitJob {
                task,
                waiting,
                height,
                objected_since: None,
                replies: vec![reply],
            }),
            Err(error) => _ = reply.send(Err(error)),
        }
        outcome
    }

    /// Why a task has not been committed yet.
    pub fn obstacle(&self, task: &CommitTask) -> String {
        let (replica, set) = (&self.replica, self.replica.tip().validators());
        let waiting = self.jobs.iter().filter(|job| job.task == *task).flat_map(|job| &job.waiting);
        let (present, quorum) = (replica.present(), set.quorum());
        let stake = set.stake_of(|key| present.contains(key));
        match waiting.filter_map(|it| replica.refusal(&it.cid())).next() {
            Some(reason) => format!("a peer refuses it: {}", printable(reason)),
            None if replica.peer_count() == 0 && !self.is_alone() => NO_PEER.into(),
            None if replica.is_behind() => {
                format!("the ledger is still catching up, at height {}", replica.tip().height())
            }
            None if stake < quorum => {
                format!(
                    "there is no quorum: the validators that answer have a stake of {stake}, and {quorum} is needed"
                )
            }
            None => (clock_obstacle(&replica.storage.repository, replica.tip()))
                .unwrap_or_else(|| "it was not decided in time".into()),
        }
    }

    /// Fails in a cloned repository with a single-member chain, unless all of `submissions` is committed already.
    fn require_original_for(&mut self, submissions: &[Submission]) -> Result<()> {
        for submission in submissions {
            if submission.slot().map_or(Ok(None), |slot| self.replica.storage.height_of(&slot))?.is_none() {
                require_original(&self.replica.storage.repository, &self.key.public())?;
                self.replica.storage.has_clone_guard = self.replica.tip().membership().members.len() == 1;
                break;
            }
        }
        Ok(())
    }

    fn submissions_of(&self, task: &CommitTask) -> Result<(Vec<Submission>, u64)> {
        let (repository, root) = match task {
            CommitTask::Audit(audit) => return Ok((vec![Submission::of(&**audit)?], 0)),
            CommitTask::Ballot(ballot) => return Ok((vec![Submission::of(&**ballot)?], 0)),
            CommitTask::Crawl(root) => (&self.replica.storage.repository, root),
        };
        let Some(pending) = repository.roots().get(RootKind::Pending, &root.to_string())? else {
            // It was committed while another caller waited for it.
            index_chains(repository, &*self.observer)?;
            let own = own_commit(repository, root, &self.key.public(), |chain| *chain == self.chain())?;
            return Ok((
                Vec::new(),
                own.iter().map(|it| it.commitment.block.header.height).max().unwrap_or_default(),
            ));
        };
        let sign = |cid| {
            Submission::of(&Batch::sign(
                Batch::read(&repository.store, cid)?.statement,
                &self.chain(),
                &self.key,
            )?)
        };
        Ok((Pending::read(&repository.store, &pending)?.batches.iter().map(sign).collect::<Result<_>>()?, 0))
    }

    /// Answers the jobs that have succeeded or failed, and submits as much of the rest as fits.
    pub fn review(&mut self) -> Result<()> {
        let height = self.replica.tip().height();
        if self.reviewed.is_some_and(|(at, when)| at == height && when.elapsed() < REVIEW_INTERVAL) {
            return Ok(());
        }
        self.reviewed = Some((height, Instant::now()));
        let mut has_room = true;
        for mut job in std::mem::take(&mut self.jobs) {
            match self.advance_job(&mut job, &mut has_room) {
                Ok(()) if job.waiting.is_empty() => {
                    job.replies.iter().for_each(|it| _ = it.send(Ok(job.height)))
                }
                Ok(()) => self.jobs.push(job),
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => {
                    job.replies
                        .drain(..)
                        .for_each(|it| _ = it.send(Err(NodeError::ChainRefused.because(error.to_string()))));
                    job.waiting.iter().for_each(|submission| self.replica.withdraw(&submission.cid()));
                    // A crawl may yet be admitted or repaired, unless it was unpinned.
                    let roots = self.replica.storage.repository.roots();
                    let stays =
                        matches!(&job.task, CommitTask::Crawl(root) if roots.has(RootKind::Pending, root)?);
                    self.jobs.extend(stays.then_some(job));
                }
            }
        }
        Ok(())
    }

    fn advance_job(&mut self, job: &mut CommitJob, has_room: &mut bool) -> Result<()> {
        for submission in std::mem::take(&mut job.waiting) {
            let height = match submission.slot() {
                Some(slot) => self.replica.storage.height_of(&slot)?,
                None => self.replica.take_height_of(&submission.cid()),
            };
            job.height = job.height.max(height.unwrap_or_default());
            job.waiting.extend(height.is_none().then_some(submission));
        }
        let store = self.replica.storage.repository.store.clone();
        if let (CommitTask::Crawl(root), []) = (&job.task, &job.waiting[..]) {
            store.typed_roots().remove(RootKind::Pending, &root.to_string())?;
        }
        if !job.waiting.is_empty()
            && self.is_alone()
            && let Some(obstacle) = clock_obstacle(&self.replica.storage.repository, self.replica.tip())
        {
            return Err(NodeError::ChainRefused.because(obstacle));
        }
        let objection =
            job.waiting.first().filter(|_| self.is_current()).and_then(|it| self.replica.rejection(it));
        job.objected_since = objection.as_ref().map(|_| job.objected_since.unwrap_or_else(Instant::now));
        if let Some(objection) = objection
            && (self.is_alone() || job.objected_since.is_some_and(|since| since.elapsed() > OBJECTION_TIME))
        {
            return Err(objection);
        }
        for submission in &job.waiting {
            let batch = submission.batch();
            // Ballots do not count against the limit for batches.
            if self.replica.is_offering(&submission.cid()) || (batch.is_some() && !*has_room) {
                continue;
            }
            if !self.replica.has_room_for(submission) {
                *has_room = false;
                continue;
            }
            let entries = batch.map(|batch| Entries::read(&store, &batch.statement)).transpose()?;
            self.replica.submit(submission.clone(), entries.map(|it| it.block().data().clone()))?;
        }
        Ok(())
    }
}
