//! Runs a consensus replica with the real network and clock.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};
use warchain_common::text::printable;
use warchain_common::{Code, Observer, Result};
use warchain_formats::keys::SecretKey;
use warchain_ledger::chain::Chain;
use warchain_ledger::consensus::{ClockReading, Replica, ReplicaAction};
use warchain_network::{ChainLinks, LinkEvent, Network, PeerId};
use warchain_repository::chain::clone_guard::{guard_height, write_clone_guard};
use warchain_repository::chain::state::last_chain_block;
use warchain_repository::handle::Repository;
use warchain_repository::handle::indexing::index_chains;
use warchain_store::Cid;

use super::storage::LedgerStorage;
use super::task::CommitJob;
use crate::error::NodeError;

pub(crate) const NO_PEER: &str =
    "no peer on this chain is connected; --peer names one, which must have joined it and be serving";
/// How long a node that has peers waits to hear where they are, before it signs alone.
const SETTLING_TIME: Duration = Duration::from_secs(1);
const LISTENING_TIME: Duration = Duration::from_secs(5);
const SEEKING_INTERVAL: Duration = Duration::from_secs(3);
/// The longest time spent reading messages before timeouts are handled.
const READING_TIME: Duration = Duration::from_millis(50);

pub(crate) struct ChainRunner {
    pub replica: Replica<LedgerStorage>,
    pub key: SecretKey,
    // Declared before the network, so that the links close first.
    links: Option<ChainLinks>,
    network: Option<Arc<Network>>,
    pub observer: Arc<dyn Observer>,
    pub jobs: Vec<CommitJob>,
    /// The height and time at which the jobs were last looked at.
    pub reviewed: Option<(u64, Instant)>,
    sought: Option<Instant>,
    last_notice: String,
    /// Whether the repository is a copy, whose validator has not yet heard what its key signed last.
    is_restored: bool,
    started: Instant,
}

impl ChainRunner {
    pub fn start(
        repository: Repository,
        chain: Cid,
        key: SecretKey,
        network: Option<Arc<Network>>,
        observer: Arc<dyn Observer>,
    ) -> Result<Self> {
        index_chains(&repository, &*observer)?;
        let (last, indexed) =
            (last_chain_block(&repository, &chain)?, repository.ledger().indexed_height(&chain)?);
        let has_peers =
            network.as_ref().map_or(Ok(false), |it| it.evidence_peers().map(|it| !it.is_empty()))?;
        let (genesis, settling) = (Chain::read(&repository.store, &chain)?, SETTLING_TIME * has_peers.into());
        let is_restored = guard_height(&repository, &chain)?.is_none();
        let mut replica = Replica::new(
            LedgerStorage::new(repository, chain)?,
            key.clone(),
            genesis,
            last,
            ClockReading::now(),
            settling,
        )?;
        if is_restored {
            replica.mark_as_restored();
        }
        let (jobs, reviewed, sought, last_notice) = Default::default();
        let mut runner = Self {
            replica,
            key,
            links: None,
            network,
            observer,
            jobs,
            reviewed,
            sought,
            last_notice,
            is_restored,
            started: Instant::now(),
        };
        // A replayed batch can only be noticed with the whole index. A node that decides alone receives none.
        if indexed < runner.replica.tip().height() && !runner.is_alone() {
            return Err(
                NodeError::NotHere.because("the ledger is damaged; `warchain chain sync` fetches it again")
            );
        }
        runner.links = runner.network.as_ref().map(|network| network.links(runner.members(|_| true)));
        Ok(runner)
    }

    pub fn chain(&self) -> Cid {
        self.replica.tip().chain().id()
    }

    pub fn network(&self) -> Option<&Network> {
        self.network.as_deref()
    }

    /// Whether this node's stake decides without anyone else.
    pub fn is_alone(&self) -> bool {
        self.replica.tip().validators().have_quorum(|key| *key == self.key.public())
    }

    /// Whether it has run long enough to know which validators are online.
    pub fn has_listened(&self) -> bool {
        self.started.elapsed() > LISTENING_TIME
    }

    /// Whether nobody is known to have more blocks.
    pub fn is_current(&self) -> bool {
        (self.is_alone() || self.replica.peer_count() > 0) && !self.replica.is_behind()
    }

    /// Handles the messages that have arrived, and the timeouts that are due.
    pub fn step(&mut self) -> Result<()> {
        let start = Instant::now();
        self.replica.storage.follow_index()?;
        while let Some(event) =
            self.links.as_ref().filter(|_| start.elapsed() < READING_TIME).and_then(ChainLinks::next)
        {
            match event {
                LinkEvent::Opened(link, key) => self.replica.open(link, key)?,
                LinkEvent::Message(link, bytes, _permit) => {
                    self.replica.receive(link, &bytes, ClockReading::now())?
                }
                LinkEvent::Closed(link) => self.replica.close(link),
            }
        }
        self.review()?;
        for action in self.replica.advance(ClockReading::now())? {
            match (action, &self.links) {
                (ReplicaAction::Send(link, bytes), Some(links)) => links.send(link, bytes),
                (ReplicaAction::Close(link), Some(links)) => links.close(link),
                (ReplicaAction::Notice(message), _) if message != self.last_notice => {
                    self.observer.notice(&printable(&message));
                    self.last_notice = message;
                }
                _ => {}
            }
        }
        // Only other members can tell a restored node what it signed. A chain's only member waits for `chain
        // resume`.
        if self.is_restored && self.replica.may_sign() && self.replica.tip().membership().members.len() > 1 {
            write_clone_guard(&self.replica.storage.repository, &self.chain(), self.replica.tip().height())?;
            self.is_restored = false;
        }
        if let Some((network, links)) = self.network.as_ref().zip(self.links.as_ref())
            && self.sought.is_none_or(|sought| sought.elapsed() > SEEKING_INTERVAL)
        {
            network.dial_peers(self.members(|stake| stake > 0).into_iter().collect());
            links.set_members(self.members(|_| true));
            self.sought = Some(start);
        }
        Ok(())
    }

    /// Waits until there may be something to do, or `other` has something.
    pub fn wait<T>(&self, other: &Receiver<T>) {
        let mut select = Select::new();
        select.recv(other);
        self.links.iter().flat_map(|links| &links.events).for_each(|events| _ = select.recv(events));
        if self.reviewed.is_some_and(|(height, _)| height == self.replica.tip().height()) {
            _ = select.ready_timeout(self.replica.poll_interval());
        }
    }

    fn members(&self, has_stake: impl Fn(u64) -> bool) -> HashSet<PeerId> {
        let members =
            self.replica.tip().membership().members.iter().filter(|it| it.admitted && has_stake(it.stake));
        members.filter_map(|member| member.key.to_peer()).collect()
    }
}
