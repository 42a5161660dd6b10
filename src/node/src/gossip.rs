//! Publishing this archive's hints, and exchanging sheets with peers.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use parking_lot::{Mutex, RwLock};
use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_network::{Network, PeerId};
use warchain_repository::access::Viewer;
use warchain_store::Cid;

use crate::aggregate::{Sheet, Shelf, Summary};
use crate::served::Served;
use crate::{Node, Server};

const TICK: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// A server's sheets, and its reasons to look at them again.
pub(crate) struct Hints {
    pub shelf: RwLock<Shelf>,
    /// This archive's own base URL, once replay is offered.
    base: Mutex<Option<String>>,
    may_have_changed: AtomicBool,
    is_behind: AtomicBool,
}

impl Hints {
    pub fn open(repository: &Path) -> Result<Self> {
        let (base, may_have_changed, is_behind) = Default::default();
        Ok(Self { shelf: Shelf::open(repository)?.into(), base, may_have_changed, is_behind })
    }

    pub fn reconsider(&self) {
        self.may_have_changed.store(true, Relaxed);
    }

    /// A peer's question shows what it has, so asking is also how news is announced.
    pub fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let (answer, is_behind) = self.shelf.read().answer(question)?;
        self.is_behind.fetch_or(is_behind, Relaxed);
        Some(answer)
    }
}

impl Server {
    /// Publishes hints that lead to replay at this base URL.
    pub fn offer_replay_at(&self, url: &str) -> Result<()> {
        *self.served.hints.base.lock() = Some(format!("{url}/web"));
        self.node().renew_own_sheet(&self.served, &mut None).map(drop)
    }
}

/// What a sheet was made from: the crawls, the rules, how many of those had not lapsed, and the state
/// of the index, which learns of a rule or an erasure a moment later.
type Summed = (Vec<Cid>, Digest, usize, Option<Vec<u8>>);

/// What the thread that keeps the hints knows between its rounds.
struct Rounds<'a> {
    node: &'a Node,
    served: &'a Served,
    usual_gap: Duration,
    last_full_round: Instant,
    rest: Duration,
    summed: Option<Summed>,
    looked_at: Time,
    asked: HashSet<PeerId>,
    last_exchange: Instant,
    /// How long after that a peer's claim of news must wait. It grows while such claims bring
    /// nothing, as between two nodes that have no room for each other's sheets.
    doubt: Duration,
}

impl Rounds<'_> {
    fn step(&mut self) -> Result<()> {
        let (hints, start) = (&self.served.hints, Instant::now());
        let is_full = self.last_full_round.elapsed() > self.usual_gap;
        if is_full {
            (self.last_full_round, self.summed) = (start, None);
            hints.shelf.write().prune()?;
        }
        let book = self.served.repository().access.book();
        let has_lapsed =
            book.rules().iter().any(|rule| rule.has_lapsed(Time::now()) && !rule.has_lapsed(self.looked_at));
        let may_have_changed = hints.may_have_changed.swap(false, Relaxed) || is_full || has_lapsed;
        self.looked_at = Time::now();
        let is_renewed = may_have_changed && self.node.renew_own_sheet(self.served, &mut self.summed)?;
        // Summing many hosts must not take up the node while crawls pour in.
        self.rest = TICK.max(4 * start.elapsed());

        let peers = HashSet::from_iter(self.served.network.witnesses()?);
        let is_behind = self.last_exchange.elapsed() >= self.doubt && hints.is_behind.swap(false, Relaxed);
        if is_behind || is_renewed || is_full || !peers.is_subset(&self.asked) {
            if exchange(&self.served.network, &hints.shelf)? {
                self.doubt = Duration::ZERO;
                hints.is_behind.store(true, Relaxed);
            } else if is_behind {
                self.doubt = (2 * self.doubt).clamp(TICK / 8, self.usual_gap);
            }
            self.last_exchange = Instant::now();
        }
        self.asked = peers;
        Ok(())
    }
}

impl Node {
    pub(crate) fn keep_hints(&self, served: &Served, stopped: &Receiver<()>) {
        let mut rounds = Rounds {
            node: self,
            served,
            usual_gap: Duration::from_secs(served.network.config.follow_seconds.max(1).into()),
            last_full_round: Instant::now(),
            rest: TICK,
            summed: None,
            looked_at: Time::now(),
            asked: HashSet::new(),
            last_exchange: Instant::now(),
            doubt: Duration::ZERO,
        };
        let mut last_failure = None;
        while stopped.recv_timeout(rounds.rest) == Err(RecvTimeoutError::Timeout) {
            let failure = rounds
                .step()
                .err()
                .filter(|_| served.network.require_running().is_ok())
                .map(|it| it.to_string());
            if let Some(failure) = failure.as_ref().filter(|it| last_failure.as_ref() != Some(*it)) {
                self.observer.notice(&format!("cannot keep the hints: {failure}"));
            }
            last_failure = failure;
        }
    }

    /// Signs a new sheet if the old one no longer holds.
    fn renew_own_sheet(&self, served: &Served, summed: &mut Option<Summed>) -> Result<bool> {
        let Some(base) = served.hints.base.lock().clone() else { return Ok(false) };
        let (repository, config, mut summary) =
            (self.inspecting()?.seen_by(Viewer::Stranger), &served.network.config, Summary::default());
        let book = repository.access.book();
        let in_force = book.rules().iter().filter(|rule| !rule.has_lapsed(Time::now())).count();
        let indexed = repository.indexed_state()?;
        let crawls = Some((repository.catalog().whole_crawls()?, book.fingerprint(), in_force, indexed));
        if crawls == *summed {
            return Ok(false);
        }
        if config.hints {
            repository.catalog().for_each_shown_host(None, |host, sum| {
                summary.add(host, sum);
                Ok(())
            })?;
        }
        let (key, now, hints) = (served.key.public(), Time::now(), summary.finish(config.readers));
        let name = Some(config.name.clone()).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| base.split('/').nth(2).unwrap_or_default().to_owned());
        let old = served.hints.shelf.read().sheet(&key).cloned();
        let issued = old.as_ref().map_or(now, |old| now.max(Time(old.issued.0 + 1)));
        let sheet = Sheet { key, issued, name, base, hints };
        let is_needless = old.map_or(sheet.hints.is_empty(), |old| {
            let is_withdrawn = old.hints.is_empty() && sheet.hints.is_empty();
            is_withdrawn || (!old.is_due_for_renewal(now) && Sheet { issued, ..old } == sheet)
        });
        let is_renewed = !is_needless && {
            let signed = sheet.sign(&served.key)?;
            served.hints.shelf.write().offer(signed, true, &|other| *other == key)?
        };
        *summed = crawls;
        Ok(is_renewed)
    }
}

/// Asks every connected peer for the sheets that are lacking, and tells whether any came.
pub(crate) fn exchange(network: &Network, shelf: &RwLock<Shelf>) -> Result<bool> {
    let named = HashSet::<String>::from_iter(
        network.book.peers().into_iter().filter(|it| it.named).map(|it| it.peer),
    );
    let is_known = |key: &PublicKey| {
        key.peer_id().is_ok_and(|peer| named.contains(&peer) || peer == network.id().to_base58())
    };
    let (near, mut is_news) = (network.near_peers()?, false);
    let groups: (Vec<_>, _) = network.witnesses()?.into_iter().partition(|peer| near.contains(peer));
    for (peers, is_near) in [(groups.0, true), (groups.1, false)] {
        let question = shelf.read().question()?;
        let (answers, deadline) = (network.ask(&peers, question), Instant::now() + ANSWER_TIME);
        while let Ok(answer) = answers.recv_deadline(deadline) {
            is_news |= shelf.write().learn(&answer, is_near, &is_known)?;
        }
    }
    Ok(is_news)
}
