//! Publishing this archive's hints, and exchanging maps with peers.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use backon::ExponentialBackoff;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use parking_lot::{Mutex, RwLock};
use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_network::{Network, PeerId};
use warchain_repository::access::Viewer;
use warchain_repository::handle::indexing::indexed_state;
use warchain_store::Cid;

use super::hint_store::HintStore;
use super::memento_map::{HintBuilder, MementoMap};
use crate::context::Context;
use crate::context::server_state::ServerState;
use crate::context::service::{Service, retry_delays};

const TICK: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// A server's maps, and the flags that ask for them to be renewed or exchanged.
pub(crate) struct HintState {
    pub hint_store: RwLock<HintStore>,
    /// This archive's own base URL, once replay is offered.
    pub base: Mutex<Option<String>>,
    may_have_changed: AtomicBool,
    is_behind: AtomicBool,
}

impl HintState {
    pub fn open(repository: &Path) -> Result<Self> {
        let (base, may_have_changed, is_behind) = Default::default();
        Ok(Self { hint_store: HintStore::open(repository)?.into(), base, may_have_changed, is_behind })
    }

    pub fn reconsider(&self) {
        self.may_have_changed.store(true, Relaxed);
    }

    /// A peer's question shows what it has, so asking is also how news is announced.
    pub fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let (answer, is_behind) = self.hint_store.read().answer(question)?;
        self.is_behind.fetch_or(is_behind, Relaxed);
        Some(answer)
    }
}

/// What a map was made from: the crawls, the rules, how many of those had not lapsed, and the state
/// of the index, which learns of a rule or an erasure a moment later.
type MapInputs = (Vec<Cid>, Digest, usize, Option<Vec<u8>>);

/// What the thread that keeps the hints knows between its rounds.
struct GossipRounds<'a> {
    context: &'a Context,
    server: &'a ServerState,
    usual_interval: Duration,
    last_full_round: Instant,
    rest: Duration,
    summed: Option<MapInputs>,
    looked_at: Time,
    asked: HashSet<PeerId>,
    last_exchange: Instant,
    /// The delay before acting on a peer's claim of newer maps. It grows while such claims bring nothing, as between
    /// two nodes that have no room for each other's maps.
    claim_delay: Duration,
    claim_delays: Option<ExponentialBackoff>,
}

impl GossipRounds<'_> {
    fn step(&mut self) -> Result<()> {
        let (hints, start) = (self.server.state::<HintState>(), Instant::now());
        let is_full = self.last_full_round.elapsed() > self.usual_interval;
        if is_full {
            (self.last_full_round, self.summed) = (start, None);
            hints.hint_store.write().prune()?;
        }
        let rule_set = self.server.repository().access.rule_set();
        let has_lapsed = rule_set
            .rules()
            .iter()
            .any(|rule| rule.has_lapsed(Time::now()) && !rule.has_lapsed(self.looked_at));
        let may_have_changed = hints.may_have_changed.swap(false, Relaxed) || is_full || has_lapsed;
        self.looked_at = Time::now();
        let is_renewed = may_have_changed && renew_own_map(self.context, self.server, &mut self.summed)?;
        // Summing many hosts is expensive, so it takes at most a fifth of the time.
        self.rest = TICK.max(4 * start.elapsed());

        let peers = HashSet::from_iter(self.server.network.evidence_peers()?);
        let is_behind =
            self.last_exchange.elapsed() >= self.claim_delay && hints.is_behind.swap(false, Relaxed);
        if is_behind || is_renewed || is_full || !peers.is_subset(&self.asked) {
            if exchange_hints(&self.server.network, &hints.hint_store)? {
                (self.claim_delay, self.claim_delays) = Default::default();
                hints.is_behind.store(true, Relaxed);
            } else if is_behind {
                let delays =
                    self.claim_delays.get_or_insert_with(|| retry_delays(TICK / 8, self.usual_interval));
                self.claim_delay = delays.next().unwrap_or(self.usual_interval);
            }
            self.last_exchange = Instant::now();
        }
        self.asked = peers;
        Ok(())
    }
}

/// Keeps this archive's MementoMap current, and exchanges maps with peers.
pub(crate) struct HintGossip;

impl Service for HintGossip {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let mut rounds = GossipRounds {
            context,
            server,
            usual_interval: Duration::from_secs(server.network.config.follow_seconds.max(1).into()),
            last_full_round: Instant::now(),
            rest: TICK,
            summed: None,
            looked_at: Time::now(),
            asked: HashSet::new(),
            last_exchange: Instant::now(),
            claim_delay: Duration::ZERO,
            claim_delays: None,
        };
        let mut last_failure = None;
        while stopped.recv_timeout(rounds.rest) == Err(RecvTimeoutError::Timeout) {
            let failure = rounds
                .step()
                .err()
                .filter(|_| server.network.require_running().is_ok())
                .map(|it| it.to_string());
            if let Some(failure) = failure.as_ref().filter(|it| last_failure.as_ref() != Some(*it)) {
                context.observer.notice(&format!("cannot keep the hints: {failure}"));
            }
            last_failure = failure;
        }
    }
}

/// Signs a new map if the old one no longer holds.
pub(crate) fn renew_own_map(
    context: &Context,
    server: &ServerState,
    summed: &mut Option<MapInputs>,
) -> Result<bool> {
    let Some(base) = server.state::<HintState>().base.lock().clone() else { return Ok(false) };
    let (repository, config, mut summary) = (
        context.reading_unfiltered()?.seen_by(Viewer::Stranger),
        &server.network.config,
        HintBuilder::default(),
    );
    let rule_set = repository.access.rule_set();
    let in_force = rule_set.rules().iter().filter(|rule| !rule.has_lapsed(Time::now())).count();
    let indexed = indexed_state(&repository)?;
    let crawls = Some((repository.catalog().whole_crawls()?, rule_set.fingerprint(), in_force, indexed));
    if crawls == *summed {
        return Ok(false);
    }
    if config.hints {
        repository.catalog().for_each_shown_host(None, |host, sum| {
            summary.add(host, sum);
            Ok(())
        })?;
    }
    let (key, now, hints) = (server.key.public(), Time::now(), summary.finish(config.readers));
    let name = Some(config.name.clone()).filter(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| base.split('/').nth(2).unwrap_or_default().to_owned());
    let old = server.state::<HintState>().hint_store.read().map(&key).cloned();
    let issued = old.as_ref().map_or(now, |old| now.max(Time(old.issued.0 + 1)));
    let map = MementoMap { key, issued, name, base, hints };
    let is_needless = old.map_or(map.hints.is_empty(), |old| {
        let is_withdrawn = old.hints.is_empty() && map.hints.is_empty();
        is_withdrawn || (!old.is_due_for_renewal(now) && MementoMap { issued, ..old } == map)
    });
    let is_renewed = !is_needless && {
        let signed = map.sign(&server.key)?;
        server.state::<HintState>().hint_store.write().offer(signed, true, &|other| *other == key)?
    };
    *summed = crawls;
    Ok(is_renewed)
}

/// Asks every connected peer for the maps that are lacking, and tells whether any came.
pub(crate) fn exchange_hints(network: &Network, hint_store: &RwLock<HintStore>) -> Result<bool> {
    let named = HashSet::<String>::from_iter(
        network.peer_store.peers().into_iter().filter(|it| it.named).map(|it| it.peer),
    );
    let is_known = |key: &PublicKey| {
        key.peer_id().is_ok_and(|peer| named.contains(&peer) || peer == network.id().to_base58())
    };
    let (near, mut is_news) = (network.near_peers()?, false);
    let groups: (Vec<_>, _) = network.evidence_peers()?.into_iter().partition(|peer| near.contains(peer));
    for (peers, is_near) in [(groups.0, true), (groups.1, false)] {
        let question = hint_store.read().question()?;
        let (answers, deadline) = (network.ask(&peers, question), Instant::now() + ANSWER_TIME);
        while let Ok(answer) = answers.recv_deadline(deadline) {
            is_news |= hint_store.write().learn(&answer, is_near, &is_known)?;
        }
    }
    Ok(is_news)
}
