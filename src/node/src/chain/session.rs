//! One command's use of the chain: through the server's replica, or else through one of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, TryRecvError};
use warchain_common::{Code, Result};
use warchain_formats::keys::SecretKey;
use warchain_network::{Config, Network};
use warchain_repository::chain::state::{is_only_member, require_home_chain};
use warchain_repository::handle::kept::named_cids;
use warchain_repository::handle::{Repository, RootKind};

use super::handle::ChainHandle;
use super::runner::{ChainRunner, NO_PEER};
use super::task::CommitTask;
use crate::context::{Context, ServerState};
use crate::error::NodeError;

const POLL: Duration = Duration::from_millis(50);
/// How long a server's replica may take to get to a question.
const COMMAND_TIME: Duration = Duration::from_secs(15);
/// How long peers get to open their links, and to hear of the last block before a command ends.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct ChainSession<'a> {
    context: &'a Context,
    backend: Backend<'a>,
    started: Instant,
}

enum Backend<'a> {
    Served(&'a ServerState),
    Own(Box<ChainRunner>),
}

/// For a writer. A chain's only member dials nobody, unless the caller names peers.
pub(crate) fn chain_session<'a>(
    context: &'a Context,
    repository: &Repository,
    key: &SecretKey,
) -> Result<ChainSession<'a>> {
    let is_alone = is_only_member(repository, &key.public())?;
    start_chain_session(context, repository, key, !is_alone || !context.peers.is_empty())
}

pub(crate) fn start_chain_session<'a>(
    context: &'a Context,
    repository: &Repository,
    key: &SecretKey,
    is_online: bool,
) -> Result<ChainSession<'a>> {
    let chain = require_home_chain(repository)?;
    let network = match &context.server {
        Some(server) => Some(server.network.clone()),
        None if is_online => {
            Some(Arc::new(Network::start(&context.folder, Config::read(&context.folder)?, key, None)?))
        }
        None => None,
    };
    if let Some(network) = network.as_ref().filter(|_| context.server.is_none() || !context.peers.is_empty())
    {
        let deadline = context.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        network
            .connect(&context.peers, deadline)?
            .failures()
            .iter()
            .for_each(|it| context.observer.notice(it));
    }
    let backend = match &context.server {
        Some(server) => Backend::Served(server),
        None => {
            let observer = context.observer();
            let mut runner = ChainRunner::start(repository.share(), chain, key.clone(), network, observer)?;
            let pending =
                if is_online { named_cids(&repository.store, RootKind::Pending)? } else { Vec::new() };
            pending.into_iter().for_each(|root| drop(runner.order(CommitTask::Crawl(root))));
            Backend::Own(runner.into())
        }
    };
    Ok(ChainSession { context, backend, started: Instant::now() })
}

pub(crate) fn server_chain_session<'a>(context: &'a Context, server: &'a ServerState) -> ChainSession<'a> {
    ChainSession { context, backend: Backend::Served(server), started: Instant::now() }
}

impl ChainSession<'_> {
    pub(crate) fn ask<T: Send + 'static>(
        &mut self,
        question: impl FnOnce(&mut ChainRunner) -> T + Send + 'static,
    ) -> Result<T> {
        let server = match &mut self.backend {
            Backend::Own(runner) => return Ok(question(runner)),
            Backend::Served(server) => server,
        };
        let ((reply, answer), handle, start) =
            (crossbeam_channel::bounded(1), server.state::<ChainHandle>(), Instant::now());
        _ = handle.commands.0.try_send(Box::new(move |runner| _ = reply.send(question(runner))));
        loop {
            match answer.recv_timeout(POLL) {
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Timeout) if start.elapsed() < COMMAND_TIME => {
                    server.network.require_running()?
                }
                Err(_) => {
                    return Err(
                        NodeError::NotCommitted.because("the server is too busy to attend to its chain")
                    );
                }
            }
            if let Some(failure) = handle.failure.lock().clone().filter(|_| start.elapsed() > GRACE) {
                return Err(NodeError::NotCommitted.because(failure));
            }
        }
    }

    /// Waits for `task` to be committed, and returns the height at which it was.
    pub fn commit(&mut self, task: &CommitTask, timeout: Duration) -> Result<u64> {
        let order = |task: CommitTask| move |runner: &mut ChainRunner| runner.order(task);
        let (mut outcome, start) = (self.ask(order(task.clone()))?, Instant::now());
        while start.elapsed() < timeout && !self.is_disconnected() {
            self.context.observer.advance("committing", 0, 1);
            self.wait_for(&outcome)?;
            match outcome.try_recv() {
                Ok(height) => return height.and_then(|height| self.wait_for_echo().map(|()| height)),
                // The server's replica has started anew.
                Err(TryRecvError::Disconnected) => outcome = self.ask(order(task.clone()))?,
                Err(TryRecvError::Empty) => {}
            }
        }
        let task = task.clone();
        Err(NodeError::NotCommitted.because(self.ask(move |runner| runner.obstacle(&task))?))
    }

    /// Waits until no peer has more blocks. Without a `timeout`, for as long as blocks keep coming.
    pub fn catch_up(&mut self, timeout: Option<Duration>) -> Result<()> {
        let (start, never) = (Instant::now(), crossbeam_channel::never::<()>());
        let mut progress = (0, start);
        loop {
            self.wait_for(&never)?;
            let look =
                |it: &mut ChainRunner| (it.replica.tip().height(), it.replica.peer_count(), it.is_current());
            let (height, peers, is_current) = self.ask(look)?;
            if is_current && (peers > 0 || !self.has_network() || self.started.elapsed() > GRACE) {
                return Ok(());
            }
            self.context.observer.advance("syncing the ledger", height, height + 1);
            self.context.observer.fail_if_abandoned()?;
            progress = if height == progress.0 { progress } else { (height, Instant::now()) };
            let is_late =
                timeout.map_or(progress.1.elapsed() > 2 * COMMAND_TIME, |timeout| start.elapsed() > timeout);
            if peers == 0 && (is_late || self.started.elapsed() > GRACE) {
                return Err(NodeError::NoPeer.because(NO_PEER));
            }
            if is_late {
                return Err(
                    NodeError::NotHere.because(format!("the ledger has only come as far as height {height}"))
                );
            }
        }
    }

    /// Lets the replica work until `news` has something, or a moment has passed.
    pub(crate) fn wait_for<T>(&mut self, news: &crossbeam_channel::Receiver<T>) -> Result<()> {
        match &mut self.backend {
            Backend::Own(runner) => {
                runner.wait(news);
                runner.step()
            }
            Backend::Served(server) => {
                let mut select = crossbeam_channel::Select::new();
                select.recv(news);
                _ = select.ready_timeout(POLL);
                server.network.require_running()
            }
        }
    }

    fn has_network(&self) -> bool {
        !matches!(&self.backend, Backend::Own(runner) if runner.network().is_none())
    }

    /// A command that reaches nobody need not wait: unlike a server, it dials no one later.
    fn is_disconnected(&self) -> bool {
        let Backend::Own(runner) = &self.backend else { return false };
        let is_linking = || {
            self.started.elapsed() < GRACE
                && runner.network().is_some_and(|it| it.evidence_peers().is_ok_and(|it| !it.is_empty()))
        };
        !runner.is_alone() && runner.replica.peer_count() == 0 && !is_linking()
    }

    /// Waits until peers have seen this process's vote, which they may still need.
    fn wait_for_echo(&mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < GRACE
            && matches!(&self.backend, Backend::Own(runner) if !runner.replica.peers_have_tip())
        {
            self.wait_for(&crossbeam_channel::never::<()>())?;
        }
        Ok(())
    }
}
