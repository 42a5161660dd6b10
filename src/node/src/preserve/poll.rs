//! Asking partners how they stand, taking the papers that are new, and acting on both.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::json;
use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_ledger::chain::CLOCK_SKEW;
use warchain_repository::access::{Acknowledgement, Response};
use warchain_store::dag::cbor;

use super::Custody;
use crate::Node;
use crate::copy::Online;
use crate::replicas::{Answer, MAX_ASKED, Paper, Question, Tally};
use crate::served::Served;

const ANSWER_TIME: Duration = Duration::from_secs(5);
/// How long a command waits for the partners that it is dialling.
const DIALLING_TIME: Duration = Duration::from_secs(2);
const LEAST_REST: Duration = Duration::from_millis(100);
/// A paper that was of no use is asked for again after this long, since the partners may have changed.
const FORGETTING_TIME: Duration = Duration::from_secs(600);
const MAX_POLICIES_OF_ONE_SPONSOR: usize = 10_000;

/// A node with its network, among its partners.
pub(super) struct Circle<'a> {
    pub online: &'a Online<'a>,
    pub custody: &'a Custody,
}

/// What spares one poll the work of the last.
#[derive(Default)]
pub(super) struct Memory {
    /// The hash of each partner's last answer, once all its papers were looked at.
    known: HashMap<PublicKey, Digest>,
    useless: HashSet<Digest>,
    /// Why those that refused did.
    pub refusals: BTreeMap<PublicKey, String>,
}

impl Circle<'_> {
    /// Asks those of `keys` that are connected, and gives each answer with its bytes.
    pub fn ask(
        &self,
        keys: impl IntoIterator<Item = PublicKey>,
        question: impl Fn(&PublicKey) -> Question,
        patience: Duration,
    ) -> Result<BTreeMap<PublicKey, (Answer, Vec<u8>)>> {
        let (network, mut questions) = (&self.online.network, Vec::new());
        let connected = network.witnesses()?;
        for (key, peer) in
            keys.into_iter().filter_map(|key| Some((key, key.to_peer().filter(|it| connected.contains(it))?)))
        {
            questions.push((peer, cbor::encode(&question(&key))?));
        }
        let answers = network.ask_each(questions, patience).into_iter();
        Ok(answers
            .filter_map(|(peer, bytes)| {
                Some((PublicKey::of_peer(&peer)?, (cbor::decode(&bytes).ok()?, bytes)))
            })
            .collect())
    }

    /// Dials those of `keys` whose addresses are known. A command waits a moment for them.
    pub fn gather(&self, keys: &BTreeSet<PublicKey>) -> Result<()> {
        let (network, peers, start) = (
            &self.online.network,
            Vec::from_iter(keys.iter().filter_map(|key| key.to_peer())),
            Instant::now(),
        );
        network.seek(peers.clone());
        while self.online.node().served.is_none() && start.elapsed() < DIALLING_TIME {
            let connected = network.witnesses()?;
            if peers.iter().all(|peer| connected.contains(peer)) {
                break;
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Brings the roster and the papers up to date with what `keys` say.
    pub fn poll(&self, keys: &BTreeSet<PublicKey>, memory: &mut Memory, has_news: bool) -> Result<()> {
        self.gather(keys)?;
        let question = |key: &PublicKey| Question::Status { known: memory.known.get(key).copied(), has_news };
        let answers = self.ask(keys.iter().copied(), question, ANSWER_TIME)?;
        let (mut statuses, custody) = (Vec::new(), self.custody);
        memory.refusals.clear();
        for (key, (answer, bytes)) in answers {
            match answer {
                Answer::Status(status) => {
                    if self.fetch_papers(key, &status.papers, memory)? {
                        memory.known.insert(key, Digest::of(&bytes));
                    }
                    statuses.push((key, Some(status)));
                }
                Answer::Unchanged {} => statuses.push((key, None)),
                Answer::Refused(cause) => {
                    _ = memory.refusals.insert(key, warchain_common::text::excerpt(&cause).into())
                }
                _ => {}
            }
        }
        statuses.push((custody.key, Some(custody.status_for(&self.online.repository, &custody.key)?)));
        let mut roster = custody.roster.write();
        roster.polled = Time::now();
        statuses.into_iter().for_each(|(key, status)| roster.hear(key, status));
        Ok(())
    }

    /// Tallies every policy as of the last poll, and keeps the roster.
    pub fn review(&self) -> Result<BTreeMap<Digest, Tally>> {
        let Custody { papers, roster, key, periods, .. } = self.custody;
        let (papers, mut roster) = (papers.read(), roster.write());
        let tallies = roster.review(&papers, key, *periods, Time::now());
        for policy in papers.policies().filter(|it| it.sponsor == *key) {
            match policy.is_live() {
                true => roster.sponsored.insert(policy.name.clone()),
                false => roster.sponsored.remove(&policy.name),
            };
        }
        let has_policies = papers.policies().next().is_some() || !roster.sponsored.is_empty();
        if has_policies || !self.online.repository.kept()?.is_empty() {
            roster.write(self.online.repository.store.folder())?;
        }
        Ok(tallies)
    }

    /// Tells whether all that were lacking came.
    fn fetch_papers(&self, from: PublicKey, offered: &[Digest], memory: &mut Memory) -> Result<bool> {
        let book = self.online.repository.access.book();
        let held = HashSet::<_>::from_iter(
            self.custody.papers.read().hashes(|_| true, book.tombstones().map(|(id, _)| *id)),
        );
        let mut lacking = Vec::from_iter(
            offered.iter().copied().filter(|hash| !held.contains(hash) && !memory.useless.contains(hash)),
        );
        let start = Instant::now();
        while !lacking.is_empty() && start.elapsed() < ANSWER_TIME {
            let question =
                |_: &PublicKey| Question::Papers(lacking.iter().take(MAX_ASKED).copied().collect());
            let Some((Answer::Papers(papers), _)) = self.ask([from], question, ANSWER_TIME)?.remove(&from)
            else {
                break;
            };
            let count = lacking.len();
            for (hash, bytes) in papers.iter().map(|bytes| (Digest::of(bytes), bytes)) {
                let Some(place) = lacking.iter().take(MAX_ASKED).position(|it| *it == hash) else { continue };
                lacking.remove(place);
                match Paper::open(bytes).map_or(Ok((false, false)), |paper| self.take_paper(paper))? {
                    (false, _) => _ = memory.useless.insert(hash),
                    (true, true) => (memory.useless, memory.known) = Default::default(),
                    (true, false) => {}
                }
            }
            if lacking.len() == count {
                break;
            }
        }
        Ok(lacking.is_empty())
    }

    /// Keeps a paper if its signer has a say here. Tells whether it did, and whether others may rest on it.
    fn take_paper(&self, paper: Paper) -> Result<(bool, bool)> {
        let (custody, repository) = (self.custody, &self.online.repository);
        let (own, papers) = (&custody.key, || custody.papers.read());
        let has_a_say = match &paper {
            Paper::Policy(it) => {
                let (new, sponsor) = (&it.content, &it.content.sponsor);
                let is_known = papers().policy(&new.id()).is_some();
                let has_room = || {
                    papers().policies().filter(|it| it.sponsor == *sponsor).count()
                        < MAX_POLICIES_OF_ONE_SPONSOR
                };
                let is_for_this_node = new.includes(own) || new.former.contains(own);
                sponsor == own
                    || (is_for_this_node
                        && (is_known || (custody.partners(repository)?.contains(sponsor) && has_room())))
            }
            Paper::Audit(it) => {
                let is_by_member = papers().live().any(|policy| {
                    policy.subject() == it.content.subject && policy.includes(&it.content.auditor)
                });
                is_by_member && it.content.time <= Time::now().plus(CLOCK_SKEW)
            }
            Paper::Acknowledgement(it) => {
                let is_known = it.content.keeper == *own
                    || custody.acquaintances(repository)?.contains(&it.content.keeper);
                is_known && repository.access.book().tombstone(&it.content.tombstone).is_some()
            }
            Paper::Tombstone(it) => {
                let authority = &it.content.authority;
                authority == own
                    || custody.config.authorities.contains(authority)
                    || papers().policies().any(|it| it.sponsor == *authority)
            }
        };
        match paper {
            _ if !has_a_say => Ok((false, false)),
            Paper::Tombstone(tombstone) => {
                self.online.node().take_tombstone(&self.online.turn()?, &tombstone, &custody.config)?;
                Ok((repository.access.book().tombstone(&tombstone.id()?).is_some(), true))
            }
            Paper::Policy(policy) => {
                if policy.content.sponsor == *own {
                    self.take_back(&policy.content)?;
                }
                Ok((custody.papers.write().add(Paper::Policy(policy))?, true))
            }
            paper => Ok((custody.papers.write().add(paper)?, false)),
        }
    }

    /// Obeys the orders of an authority that is accepted only now, and signs what became of each order.
    fn acknowledge(&self, key: &SecretKey) -> Result<()> {
        let (custody, access) = (self.custody, &self.online.repository.access);
        for tombstone in access.book().noted.values() {
            if tombstone.content.is_order && custody.config.authorities.contains(&tombstone.content.authority)
            {
                self.online.node().take_tombstone(&self.online.turn()?, tombstone, &custody.config)?;
            }
        }
        let book = access.book();
        for (id, _) in
            book.tombstones().filter(|(_, it)| it.content.is_order && it.content.authority != custody.key)
        {
            let erased = book.obeyed.contains_key(id);
            if custody
                .papers
                .read()
                .acknowledgement(*id, custody.key)
                .is_none_or(|it| erased && !it.content.erased)
            {
                // Taking the turn finishes any erasure that was cut short.
                drop(self.online.turn()?);
                let response = Response { keeper: custody.key, tombstone: *id, time: Time::now(), erased };
                custody.papers.write().add(Paper::Acknowledgement(Acknowledgement::sign(response, key)?))?;
            }
        }
        Ok(())
    }
}

/// What a server knows between its rounds.
struct Rounds<'a> {
    node: &'a Node,
    served: &'a Served,
    started: Instant,
    memory: Memory,
    remembered_since: Instant,
    /// Stands for what partners were last told.
    told: Digest,
    /// The proven copies of each policy in the last round.
    proven: BTreeMap<Digest, u64>,
}

impl Rounds<'_> {
    fn step(&mut self) -> Result<()> {
        let (custody, key) = (&*self.served.custody, &self.served.key);
        let (keys, before) = (custody.acquaintances(&self.served.repository())?, self.news()?);
        if keys.is_empty() && custody.papers.read().policies().next().is_none() {
            return Ok(());
        }
        if self.remembered_since.elapsed() > FORGETTING_TIME {
            (self.memory, self.remembered_since) = (Memory::default(), Instant::now());
        }
        let online = self.node.online()?;
        let circle = Circle { online: &online, custody };
        circle.poll(&keys, &mut self.memory, before != self.told)?;
        self.told = before;
        let tallies = circle.review()?;
        // Just after the start, a keeper's silence may only mean that it has not been dialled yet.
        let has_heard_all = keys.iter().all(|key| custody.roster.read().present(key).is_some());
        let may_decide = has_heard_all || self.started.elapsed() > 5 * custody.periods.poll();
        // One that fails must not keep the others from being done.
        let outcomes = [
            circle.acknowledge(key),
            circle.renew_policies(key),
            circle.keep_share(&tallies, may_decide),
            circle.align_rules(),
        ];
        self.mention_changes(&tallies);
        custody.polled.ring();
        if self.news()? != self.told {
            custody.news.ring();
        }
        outcomes.into_iter().collect()
    }

    /// Changes with whatever partners should hear of at once. Audits can wait for their next poll.
    fn news(&self) -> Result<Digest> {
        let (custody, repository) = (&self.served.custody, self.served.repository());
        let (holdings, papers) =
            (custody.status_for(&repository, &custody.key)?.holdings, custody.papers.read());
        let issued =
            Vec::from_iter(papers.policies().filter(|it| it.sponsor == custody.key).map(|it| it.issued));
        let answered =
            Vec::from_iter(papers.acknowledgements().filter(|it| it.content.keeper == custody.key));
        Ok(Digest::of(&cbor::encode(&(holdings, issued, answered, repository.access.book().obeyed.len()))?))
    }

    fn mention_changes(&mut self, tallies: &BTreeMap<Digest, Tally>) {
        let custody = &self.served.custody;
        for (id, tally) in tallies.iter().filter(|(_, tally)| tally.keepers.iter().any(|it| it.own)) {
            let (papers, proven) = (custody.papers.read(), tally.proven());
            if let Some(policy) =
                papers.policy(id).filter(|_| self.proven.insert(*id, proven).unwrap_or_default() != proven)
            {
                let fields = json!({"name": policy.name, "sponsor": policy.sponsor, "proven": proven, "target": policy.copies});
                self.node.observer.record(
                    "copies",
                    &format!("{}: {proven} of {} copies are proven", policy.name, policy.copies),
                    &fields,
                );
            }
        }
    }
}

impl Node {
    pub(crate) fn keep_copies(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, now, (memory, proven)) = (&self.unattended(), Instant::now(), Default::default());
        let mut rounds = Rounds {
            node,
            served,
            started: now,
            memory,
            remembered_since: now,
            told: Digest::of(b""),
            proven,
        };
        let (mut rest, mut failure) = (LEAST_REST, None);
        served.custody.news.ring();
        while served.custody.news.wait(rest, served.custody.periods.poll(), stopped).is_some() {
            let start = Instant::now();
            self.mention_failure("look after the copies", rounds.step(), &mut failure);
            // Neither a stream of puts nor a partner's claims of news may take up the node.
            rest = (4 * start.elapsed()).clamp(LEAST_REST, served.custody.periods.poll());
        }
    }
}
