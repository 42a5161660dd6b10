//! What a server does for its chain: run the replica, index its blocks, and keep the ledger whole.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Select, TryRecvError, select};
use warchain_common::{Code, Result};
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::RootKind;
use warchain_repository::handle::indexing::index_chains;
use warchain_repository::handle::kept::named_cids;
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_repository::integrity::lost_roots::lost_chain_root;
use warchain_store::Cid;

use super::handle::ChainHandle;
use super::runner::ChainRunner;
use super::sync::repair_ledger;
use super::task::CommitTask;
use crate::context::{Context, ServerState, Service};
use crate::error::NodeError;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const SCRUB_INTERVAL: Duration = Duration::from_secs(24 * 3600);
const REPAIR_INTERVAL: Duration = Duration::from_secs(5);
/// A chain that makes no block for this long has time to index.
const QUIET: Duration = Duration::from_secs(1);
/// Large batches are much cheaper to index, so while blocks keep coming the indexer pauses this many
/// times as long as it worked.
const PAUSE_FACTOR: u32 = 4;

/// Runs the consensus replica.
pub(crate) struct ChainService;

impl Service for ChainService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let handle = server.state::<ChainHandle>();
        while stopped.try_recv() == Err(TryRecvError::Empty) {
            let Err(error) = run_chain(context, server, stopped) else { continue };
            server.note(Err(&error));
            if error.is_negative_answer() {
                handle.request_ledger_check();
            }
            let failure = format!("the chain is not being followed: {error}");
            if handle.failure.lock().replace(failure.clone()).as_ref() != Some(&failure) {
                context.observer.notice(&failure);
            }
            _ = stopped.recv_timeout(RETRY_INTERVAL);
            // A failed index is opened anew by whoever has the write guard.
            if error.is_index_failure(&context.folder) {
                _ = Context { timeout: Some(RETRY_INTERVAL), ..context.for_background() }.writing();
            }
        }
        handle.commands.1.try_iter().for_each(drop);
    }
}

/// Returns when the server stops, or the repository joins another chain.
fn run_chain(context: &Context, server: &ServerState, stopped: &Receiver<()>) -> Result<()> {
    let (handle, commands) = (server.state::<ChainHandle>(), &server.state::<ChainHandle>().commands.1);
    let Some(chain) = home_chain(&server.repository())? else {
        let mut select = Select::new();
        select.recv(commands);
        select.recv(stopped);
        _ = select.ready_timeout(RETRY_INTERVAL);
        return Ok(());
    };
    if let Some(loss) = lost_chain_root(&server.repository())? {
        return Err(NodeError::ChainRefused.because(loss));
    }
    let (network, observer) = (Some(server.network.clone()), context.for_background().observer);
    let mut runner = ChainRunner::start(server.repository(), chain, server.key.clone(), network, observer)?;
    let pending = named_cids(&server.repository().store, RootKind::Pending)?;
    pending
        .into_iter()
        .filter(|root| handle.is_registered(root))
        .for_each(|root| drop(runner.order(CommitTask::Crawl(root))));
    while stopped.try_recv() == Err(TryRecvError::Empty) {
        // A repair replaces the repository, and nothing may write meanwhile.
        let writing = server.fetches.read();
        runner.replica.storage.repository = server.repository();
        for _ in 0..commands.len() {
            if home_chain(&runner.replica.storage.repository)? != Some(chain) {
                return Ok(());
            }
            commands.try_recv().into_iter().for_each(|command| command(&mut runner));
        }
        let height = runner.replica.tip().height();
        runner.step()?;
        *handle.failure.lock() = None;
        if runner.replica.tip().height() > height {
            _ = handle.grown.0.try_send(());
        }
        drop(writing);
        runner.wait(commands);
    }
    Ok(())
}

/// Indexes new blocks in batches.
pub(crate) struct LedgerIndexer;

impl Service for LedgerIndexer {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (grown, mut paused_until) = (&server.state::<ChainHandle>().grown.1, Instant::now());
        loop {
            select! {
                recv(stopped) -> _ => return,
                recv(grown) -> _ => {}
            }
            while Instant::now() < paused_until
                && stopped.try_recv() == Err(TryRecvError::Empty)
                && grown.recv_timeout(QUIET).is_ok()
            {}
            let (start, writing) = (Instant::now(), server.fetches.read());
            let repository = server.repository();
            if let Err(error) = index_chains(&repository, &()) {
                server.note(Err(&error));
                context.observer.notice(&format!("cannot index the ledger: {error}"));
            }
            merge_small_packs(&repository, &*context.observer);
            let is_pending = |root: &Cid| {
                !matches!(repository.roots().get(RootKind::Pending, &root.to_string()), Ok(None))
            };
            server.state::<ChainHandle>().registered.lock().retain(is_pending);
            drop(writing);
            paused_until = Instant::now() + (start.elapsed() * PAUSE_FACTOR).max(QUIET);
        }
    }
}

/// Checks the whole ledger at the start, once a day, and on request.
pub(crate) struct LedgerScrubber;

impl Service for LedgerScrubber {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, mut last_failure) = (context.for_background(), None);
        loop {
            let failure = repair_ledger(&background).err().map(|error| error.to_string());
            if failure != last_failure && server.network.require_running().is_ok() {
                failure.iter().for_each(|failure| context.observer.notice(failure));
            }
            if stopped.recv_timeout(if failure.is_some() { REPAIR_INTERVAL } else { RETRY_INTERVAL })
                != Err(RecvTimeoutError::Timeout)
            {
                return;
            }
            select! {
                recv(stopped) -> _ => return,
                recv(server.state::<ChainHandle>().check_requested.1) -> _ => {}
                default(if failure.is_some() { Duration::ZERO } else { SCRUB_INTERVAL }) => {}
            }
            last_failure = failure;
        }
    }
}
