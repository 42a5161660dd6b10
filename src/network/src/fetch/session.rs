//! Fetching DAGs: spreading wants over the peers that have them, and leaving one that is slow or lies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use libp2p::PeerId;
use warchain_common::text::counted;
use warchain_common::{Code, Result};
use warchain_store::{Block, Cid};

use crate::Network;
use crate::NetworkError::{BlocksNotFound, FetchTooLarge, NoPeerConnected};
use crate::bitswap::exchange::{Ask, BitswapPeer, PeerResponse, Subscription};
use crate::bitswap::message::key_of;
use crate::fetch::frontier::Frontier;
use crate::fetch::provider::{Provider, Want};
use crate::fetch::search::Search;
use crate::swarm::dialer::PendingDials;

const TICK: Duration = Duration::from_millis(20);
/// Past this many blocks that nobody has, no more are tried until someone is found.
const MAX_UNAVAILABLE: usize = 100_000;

/// Without a deadline, a fetch ends after this long without a block.
const STALL: Duration = Duration::from_secs(60);
/// How long a provider may keep wants that an idle one could meet.
const GRACE: Duration = Duration::from_secs(1);
const MAX_NAMED_BLOCKS: usize = 3;

/// The local storage that a session reads blocks from and writes them to.
pub trait FetchTarget {
    /// The block, if it is already here and intact.
    fn get(&mut self, cid: &Cid) -> Result<Option<Block>>;

    /// Whether the block was erased, so that a DAG is whole without it.
    fn is_erased(&self, cid: &Cid) -> Result<bool>;
    fn put(&mut self, block: &Block) -> Result<()>;

    /// Called many times a second with the blocks done and known of. An error ends the fetch.
    fn advance(&mut self, done: u64, known: u64) -> Result<()>;
}

pub struct FetchOptions {
    /// What its providers would announce, starting with its root.
    pub subjects: Vec<Cid>,
    /// With a deadline it keeps trying until then. Without, it ends once everyone has said no.
    pub deadline: Option<Instant>,
    pub max_bytes: u64,
    pub max_blocks: u64,
}

/// Says which of a block's links are wanted.
type Follow<'a> = &'a mut dyn FnMut(&Block) -> Result<Vec<Cid>>;

pub struct FetchSession<'a> {
    network: &'a Network,
    options: FetchOptions,
    search: Search,
    frontier: Frontier,
    /// Known not to be here, and not yet asked for.
    missing: VecDeque<Cid>,
    providers: BTreeMap<PeerId, Provider>,
    /// One that was lost may come back, so the session then waits instead of giving up.
    has_lost_provider: bool,
    bad_peers: BTreeSet<PeerId>,
    keeps_waiting: bool,
    progress_at: Instant,
    wants_sent: u64,
    walked_bytes: u64,
    done: u64,
    pub blocks: u64,
    pub bytes_from: BTreeMap<PeerId, u64>,
    /// Bytes that came after they were no longer needed.
    pub duplicate_bytes: u64,
}

impl<'a> FetchSession<'a> {
    /// `dials` are those that are still under way.
    pub fn new(network: &'a Network, mut options: FetchOptions, dials: PendingDials) -> Self {
        Self {
            network,
            search: Search::new(std::mem::take(&mut options.subjects), dials),
            options,
            frontier: Frontier::default(),
            missing: VecDeque::new(),
            providers: BTreeMap::new(),
            has_lost_provider: false,
            keeps_waiting: true,
            bad_peers: BTreeSet::new(),
            progress_at: Instant::now(),
            wants_sent: 0,
            walked_bytes: 0,
            done: 0,
            blocks: 0,
            bytes_from: BTreeMap::new(),
            duplicate_bytes: 0,
        }
    }

    pub fn hint(&mut self, subject: Cid) {
        if !self.search.subjects.contains(&subject) {
            self.search.subjects.push(subject);
        }
    }

    pub fn limit_to(&mut self, bytes: u64) {
        self.options.max_bytes = self.options.max_bytes.min(bytes);
    }

    /// From now on gives up as soon as everyone has said no, since the rest is not essential.
    pub fn stop_waiting(&mut self) {
        self.keeps_waiting = false;
    }

    /// Forgets which blocks were met, so that they can be walked again with other links in mind.
    pub fn start_over(&mut self) {
        (self.frontier, self.done) = (Frontier::default(), 0);
        self.missing.clear();
    }

    /// The peers that have had something, best first.
    pub fn providers(&self) -> Vec<PeerId> {
        let mut peers = Vec::from_iter(self.providers.keys().copied());
        peers.sort_by_key(|peer| (self.providers[peer].rank(), std::cmp::Reverse(self.bytes_from.get(peer))));
        peers
    }

    /// Gets `roots` and all that `follow` names, passing over blocks that were met before.
    pub fn fetch(&mut self, roots: &[Cid], target: &mut dyn FetchTarget, follow: Follow) -> Result<()> {
        let exchange = self.network.exchange().subscribe()?;
        self.search.resubscribed();
        self.frontier.add(roots)?;
        self.progress_at = Instant::now();
        let outcome = self.run(&exchange, target, follow);
        if outcome.is_err() {
            for (peer, provider) in &mut self.providers {
                exchange.send(peer, Ask::Cancel, provider.take_pending().iter().map(|want| &want.cid));
                provider.backlog.clear();
            }
            self.start_over();
        }
        outcome
    }

    fn run(&mut self, exchange: &Subscription, target: &mut dyn FetchTarget, follow: Follow) -> Result<()> {
        let mut due = Instant::now();
        loop {
            self.assign(exchange, target, follow)?;
            if self.unfinished() == 0 {
                return Ok(());
            }
            // Time spent elsewhere is not a peer's silence, so what has arrived is read first.
            let first = exchange.inbox.recv_deadline(due).ok();
            let more = if Instant::now() >= due { exchange.inbox.len() } else { 0 };
            for response in first.into_iter().chain(exchange.inbox.try_iter().take(more)) {
                self.receive(response, exchange, target, follow)?;
            }
            if Instant::now() >= due && self.unfinished() > 0 {
                self.check_providers(exchange)?;
                self.report(target)?;
                due = Instant::now() + TICK;
            }
        }
    }

    fn unfinished(&self) -> usize {
        let asked: usize = self.providers.values().map(Provider::load).sum();
        asked + self.frontier.len() + self.missing.len() + self.search.unavailable.len()
    }

    fn report(&self, target: &mut dyn FetchTarget) -> Result<()> {
        self.network.require_running()?;
        target.advance(self.done, self.frontier.seen())
    }

    /// What is already here counts too, or a DAG could pass the limits a try at a time.
    fn require_within_limits(&self) -> Result<()> {
        let FetchOptions { max_bytes, max_blocks, .. } = self.options;
        let over = |limit| {
            Err(FetchTooLarge.because(format!("the DAG is over the limit of {limit} in config.toml")))
        };
        if self.frontier.seen() > max_blocks {
            return over(format!("{max_blocks} blocks; raise max_fetch_blocks"));
        }
        if self.walked_bytes > max_bytes {
            return over(format!("{max_bytes} bytes; raise max_fetch_bytes"));
        }
        Ok(())
    }

    /// Walks on through what is here until `count` blocks are known to be missing.
    fn find_missing(&mut self, count: usize, target: &mut dyn FetchTarget, follow: Follow) -> Result<()> {
        while self.missing.len() < count
            && let Some(cid) = self.frontier.next()
        {
            if target.is_erased(&cid)? {
                self.frontier.arrived(&cid, &[])?;
                continue;
            }
            match target.get(&cid)? {
                None => self.missing.push_back(cid),
                Some(block) => {
                    self.mark_done(&block, follow)?;
                    if self.done.is_multiple_of(256) {
                        self.report(target)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn mark_done(&mut self, block: &Block, follow: Follow) -> Result<()> {
        (self.done, self.progress_at) = (self.done + 1, Instant::now());
        self.walked_bytes += block.data().len() as u64;
        self.frontier.arrived(block.cid(), &follow(block)?)?;
        self.require_within_limits()
    }

    /// Tops up every provider that has room.
    fn assign(
        &mut self,
        exchange: &Subscription,
        target: &mut dyn FetchTarget,
        follow: Follow,
    ) -> Result<()> {
        let Some(best) = self.providers.values().map(Provider::rank).min() else {
            if self.search.unavailable.is_empty() {
                self.find_missing(16, target, follow)?;
                self.search.unavailable.extend(self.missing.drain(..));
            }
            return Ok(());
        };
        let mut turns = Vec::from_iter(self.providers.iter().map(|(peer, it)| (it.load(), *peer)));
        turns.sort_unstable();
        for (_, peer) in turns {
            let Some(provider) = self.providers.get_mut(&peer) else { continue };
            let room = provider.room();
            let mut wants = Vec::from_iter(provider.backlog.drain(..room.min(provider.backlog.len())));
            if provider.rank() <= best && self.search.unavailable.len() < MAX_UNAVAILABLE {
                self.find_missing(room - wants.len(), target, follow)?;
                let fresh = self.missing.drain(..(room - wants.len()).min(self.missing.len()));
                wants.extend(fresh.map(|cid| Want { cid, refused: Vec::new() }));
            }
            let Some(provider) = self.providers.get_mut(&peer).filter(|_| !wants.is_empty()) else {
                continue;
            };
            exchange.send(&peer, Ask::Block, wants.iter().map(|want| &want.cid));
            provider.asked_at = Instant::now();
            if provider.pending.is_empty() {
                provider.heard_at = provider.asked_at;
            }
            for want in wants {
                self.wants_sent += 1;
                provider.pending.insert(key_of(&want.cid), (self.wants_sent, want));
            }
        }
        Ok(())
    }

    fn receive(
        &mut self,
        response: PeerResponse,
        exchange: &Subscription,
        target: &mut dyn FetchTarget,
        follow: Follow,
    ) -> Result<()> {
        let PeerResponse { peer, blocks, has, lacks, sent_wrong } = response;
        let mut has_something = has.iter().any(|key| !self.search.has_just_refused(peer, *key));
        has.into_iter().for_each(|key| self.search.answered(peer, key));
        for block in blocks {
            let (key, bytes) = (key_of(block.cid()), block.data().len());
            let asked =
                self.providers.iter_mut().find_map(|(asked, it)| it.pending.remove(&key).map(|_| *asked));
            let Some(asked) = asked else {
                // Kubo answers "do you have it?" with the block, if that is small.
                self.search.answered(peer, key);
                self.duplicate_bytes += bytes as u64;
                has_something = true;
                continue;
            };
            if asked != peer {
                exchange.send(&asked, Ask::Cancel, [block.cid()]);
            }
            if let Some(provider) = self.providers.get_mut(&peer) {
                provider.heard_at = Instant::now();
                provider.delivered(bytes);
            }
            self.blocks += 1;
            *self.bytes_from.entry(peer).or_default() += bytes as u64;
            target.put(&block)?;
            self.mark_done(&block, follow)?;
        }
        let mut refused = Vec::new();
        for key in lacks {
            self.search.answered(peer, key);
            let Some(provider) = self.providers.get_mut(&peer) else { continue };
            if let Some((_, mut want)) = provider.pending.remove(&key) {
                provider.heard_at = Instant::now();
                provider.rest();
                want.refused.push(peer);
                self.search.refused(peer, key);
                refused.push(want);
            }
        }
        if has_something && let Some(contact) = exchange.contacts().into_iter().find(|it| it.peer == peer) {
            let unavailable =
                self.search.take_unavailable().into_iter().map(|cid| Want { cid, refused: Vec::new() });
            self.providers.entry(peer).or_insert_with(|| Provider::new(contact)).backlog.extend(unavailable);
        }
        self.redirect(refused);
        if sent_wrong && let Some(provider) = self.providers.get_mut(&peer) {
            provider.sent_wrong = true;
            self.bad_peers.insert(peer);
            self.reassign(&peer, exchange);
        }
        Ok(())
    }

    /// Gives each want to the best provider that has not refused it.
    fn redirect(&mut self, wants: Vec<Want>) {
        for want in wants {
            let willing = self.providers.iter_mut().filter(|(peer, _)| !want.refused.contains(peer));
            match willing.map(|(_, it)| it).min_by_key(|it| (it.rank(), it.backlog.len() / 256)) {
                Some(provider) => provider.backlog.push_back(want),
                None => self.search.unavailable.push_back(want.cid),
            }
        }
    }

    /// Moves a provider's wants to others. It gets them back only if there is no better one.
    fn reassign(&mut self, peer: &PeerId, exchange: &Subscription) {
        let Some(provider) = self.providers.get_mut(peer) else { return };
        let mut wants = provider.take_pending();
        exchange.send(peer, Ask::Cancel, wants.iter().map(|want| &want.cid));
        wants.extend(provider.backlog.drain(..));
        provider.rest();
        self.redirect(wants);
    }

    /// Deals with providers that are gone or late, looks for more, and gives up when it is time.
    fn check_providers(&mut self, exchange: &Subscription) -> Result<()> {
        // Before the contacts are read, so that a peer which has just been reached is among them.
        let dials_are_done = self.search.dials.is_done();
        let contacts = exchange.contacts();
        self.drop_lost_providers(&contacts);
        let is_one_idle = self.providers.values().any(|it| it.load() == 0 && it.rank() == (false, false));
        let mut late = Vec::new();
        for (peer, provider) in self.providers.iter_mut().filter(|(_, it)| !it.pending.is_empty()) {
            if provider.heard_at.elapsed() > provider.timeout {
                provider.timeout *= 2;
                late.push(*peer);
            } else if is_one_idle && provider.asked_at.elapsed() > GRACE && !provider.rank().1 {
                late.push(*peer);
            }
        }
        late.iter().for_each(|peer| self.reassign(peer, exchange));

        let can_go_on = self.frontier.len() + self.missing.len() > 0
            && !self.providers.is_empty()
            && self.search.unavailable.len() < MAX_UNAVAILABLE;
        let all_said_no = self.search.advance(self.network, exchange, &contacts, dials_are_done)
            && !self.search.unavailable.is_empty()
            && self.providers.values().all(|provider| provider.load() == 0)
            && !can_go_on;
        let nobody =
            if self.search.has_silent_peers() { "nobody who answers has it" } else { "nobody has it" };
        let reason = match self.options.deadline {
            Some(deadline) if Instant::now() >= deadline => "the time is up",
            None if self.progress_at.elapsed() > STALL => "nothing has arrived for a minute",
            None if all_said_no && !self.has_lost_provider => nobody,
            _ if all_said_no && !self.keeps_waiting => nobody,
            _ => return Ok(()),
        };
        let code =
            if contacts.is_empty() && self.search.dials.is_done() { NoPeerConnected } else { BlocksNotFound };
        Err(code.because(self.describe_missing(reason, contacts.len())))
    }

    fn drop_lost_providers(&mut self, contacts: &[BitswapPeer]) {
        let mut wants = Vec::new();
        self.providers.retain(|peer, provider| {
            let now = contacts.iter().find(|it| it.peer == *peer && it.link == provider.contact.link);
            match now {
                Some(contact) => provider.contact = *contact,
                None => {
                    wants.extend(provider.take_pending().into_iter().chain(provider.backlog.drain(..)));
                    self.has_lost_provider |= !provider.sent_wrong;
                }
            }
            now.is_some()
        });
        self.redirect(wants);
    }

    fn describe_missing(&self, reason: &str, contacts: usize) -> String {
        let asked = self
            .providers
            .values()
            .flat_map(|it| it.pending.values().map(|(_, want)| want).chain(&it.backlog));
        let cids = self.search.unavailable.iter().chain(asked.map(|want| &want.cid)).chain(&self.missing);
        let named = Vec::from_iter(cids.take(MAX_NAMED_BLOCKS).map(Cid::to_string));
        let missing = match self.unfinished() - named.len() {
            0 => named.join(", "),
            others => format!("{} and at least {}", named.join(", "), counted(others as u64, "more block")),
        };
        let peers = match contacts {
            0 if !self.search.dials.is_done() => {
                "a peer that was dialled has not answered; is it up, and has it the same swarm key, or none?"
                    .to_owned()
            }
            0 => "no peer is connected".to_owned(),
            count => format!("asked {}", counted(count as u64, "peer")),
        };
        let lies = self.bad_peers.iter().map(|peer| format!("{peer} sent wrong bytes"));
        let notes = Vec::from_iter([peers].into_iter().chain(lies).chain(self.search.dials.failures()));
        format!("missing {missing}: {reason} ({})", notes.join("; "))
    }
}
