//! One command's use of the chain: through the server's replica, or else through one of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, TryRecvError};
use warchain_common::{Error, Result};
use warchain_formats::keys::SecretKey;
use warchain_network::{Config, Network};

use super::jobs::Task;
use super::runner::{NO_PEER, Runner};
use crate::Node;
use crate::repository::{PENDING, Repository, named_cids};
use crate::served::Served;

const POLL: Duration = Duration::from_millis(50);
/// How long a server's replica may take to get to a question.
const ERRAND_TIME: Duration = Duration::from_secs(15);
/// How long peers get to open their links, and to hear of the last block before a command ends.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Session<'a> {
    node: &'a Node,
    seat: Seat<'a>,
    started: Instant,
}

enum Seat<'a> {
    Served(&'a Served),
    Own(Box<Runner>),
}

impl Node {
    /// For a writer. A chain's only member dials nobody, unless the caller names peers.
    pub(crate) fn session(&self, repository: &Repository, key: &SecretKey) -> Result<Session<'_>> {
        let is_alone = repository.is_only_member(&key.public())?;
        self.session_on(repository, key, !is_alone || !self.peers.is_empty())
    }

    pub(crate) fn session_on(
        &self,
        repository: &Repository,
        key: &SecretKey,
        is_online: bool,
    ) -> Result<Session<'_>> {
        let chain = repository.require_home_chain()?;
        let network = match &self.served {
            Some(served) => Some(served.network.clone()),
            None if is_online => {
                Some(Arc::new(Network::start(&self.folder, Config::read(&self.folder)?, key, None)?))
            }
            None => None,
        };
        if let Some(network) = network.as_ref().filter(|_| self.served.is_none() || !self.peers.is_empty()) {
            let deadline = self.patience.and_then(|patience| Instant::now().checked_add(patience));
            network.connect(&self.peers, deadline)?.failures().iter().for_each(|it| self.observer.notice(it));
        }
        let seat = match &self.served {
            Some(served) => Seat::Served(served),
            None => {
                let mut runner =
                    Runner::start(repository.share(), chain, key.clone(), network, self.observer.clone())?;
                let pending = if is_online { named_cids(&repository.store, PENDING)? } else { Vec::new() };
                pending.into_iter().for_each(|root| drop(runner.order(Task::Crawl(root))));
                Seat::Own(runner.into())
            }
        };
        Ok(Session { node: self, seat, started: Instant::now() })
    }

    pub(super) fn served_session<'a>(&'a self, served: &'a Served) -> Session<'a> {
        Session { node: self, seat: Seat::Served(served), started: Instant::now() }
    }
}

impl Session<'_> {
    pub(super) fn ask<T: Send + 'static>(
        &mut self,
        question: impl FnOnce(&mut Runner) -> T + Send + 'static,
    ) -> Result<T> {
        let served = match &mut self.seat {
            Seat::Own(runner) => return Ok(question(runner)),
            Seat::Served(served) => served,
        };
        let ((reply, answer), desk, start) = (crossbeam_channel::bounded(1), &served.desk, Instant::now());
        _ = desk.errands.0.try_send(Box::new(move |runner| _ = reply.send(question(runner))));
        loop {
            match answer.recv_timeout(POLL) {
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Timeout) if start.elapsed() < ERRAND_TIME => {
                    served.network.require_running()?
                }
                Err(_) => {
                    return Err(Error::Consensus("the server is too busy to attend to its chain".into()));
                }
            }
            if let Some(failure) = desk.failure.lock().clone().filter(|_| start.elapsed() > GRACE) {
                return Err(Error::Consensus(failure));
            }
        }
    }

    /// Waits for `task` to be committed, and returns the height at which it was.
    pub fn commit(&mut self, task: &Task, timeout: Duration) -> Result<u64> {
        let order = |task: Task| move |runner: &mut Runner| runner.order(task);
        let (mut outcome, start) = (self.ask(order(task.clone()))?, Instant::now());
        while start.elapsed() < timeout && !self.is_cut_off() {
            self.node.observer.advance("committing", 0, 1);
            self.pass_time(&outcome)?;
            match outcome.try_recv() {
                Ok(height) => return height.and_then(|height| self.linger().map(|()| height)),
                // The server's replica has started anew.
                Err(TryRecvError::Disconnected) => outcome = self.ask(order(task.clone()))?,
                Err(TryRecvError::Empty) => {}
            }
        }
        let task = task.clone();
        Err(Error::Consensus(self.ask(move |runner| runner.obstacle(&task))?))
    }

    /// Waits until no peer has more blocks. Without a `timeout`, for as long as blocks keep coming.
    pub fn catch_up(&mut self, timeout: Option<Duration>) -> Result<()> {
        let (start, never) = (Instant::now(), crossbeam_channel::never::<()>());
        let mut progress = (0, start);
        loop {
            self.pass_time(&never)?;
            let look =
                |it: &mut Runner| (it.replica.tip().height(), it.replica.peer_count(), it.is_current());
            let (height, peers, is_current) = self.ask(look)?;
            if is_current && (peers > 0 || !self.has_network() || self.started.elapsed() > GRACE) {
                return Ok(());
            }
            self.node.observer.advance("syncing the ledger", height, height + 1);
            self.node.observer.require_attended()?;
            progress = if height == progress.0 { progress } else { (height, Instant::now()) };
            let is_late =
                timeout.map_or(progress.1.elapsed() > 2 * ERRAND_TIME, |timeout| start.elapsed() > timeout);
            if peers == 0 && (is_late || self.started.elapsed() > GRACE) {
                return Err(Error::NotFound(NO_PEER.into()));
            }
            if is_late {
                return Err(Error::NotFound(format!("the ledger has only come as far as height {height}")));
            }
        }
    }

    /// Lets the replica work until `news` has something, or a moment has passed.
    pub(super) fn pass_time<T>(&mut self, news: &crossbeam_channel::Receiver<T>) -> Result<()> {
        match &mut self.seat {
            Seat::Own(runner) => {
                runner.rest(news);
                runner.step()
            }
            Seat::Served(served) => {
                let mut select = crossbeam_channel::Select::new();
                select.recv(news);
                _ = select.ready_timeout(POLL);
                served.network.require_running()
            }
        }
    }

    fn has_network(&self) -> bool {
        !matches!(&self.seat, Seat::Own(runner) if runner.network().is_none())
    }

    /// A command that reaches nobody need not wait: unlike a server, it dials no one later.
    fn is_cut_off(&self) -> bool {
        let Seat::Own(runner) = &self.seat else { return false };
        let is_linking = || {
            self.started.elapsed() < GRACE
                && runner.network().is_some_and(|it| it.witnesses().is_ok_and(|it| !it.is_empty()))
        };
        !runner.is_alone() && runner.replica.peer_count() == 0 && !is_linking()
    }

    /// This process may hold the vote that its peers still lack.
    fn linger(&mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < GRACE
            && matches!(&self.seat, Seat::Own(runner) if !runner.replica.is_echoed())
        {
            self.pass_time(&crossbeam_channel::never::<()>())?;
        }
        Ok(())
    }
}
