//! Asking partners for their status, and taking the signed records that are new.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_ledger::chain::CLOCK_SKEW;
use warchain_repository::access::{Acknowledgement, Response, Rule};
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::handle::kept::{has_all_of, keep_root};
use warchain_repository::handle::roots::RootKind;
use warchain_repository::rules::update::set_rules;
use warchain_store::dag::cbor;

use super::records::assessment::Assessment;
use super::records::message::{MAX_ASKED, PartnerAnswer, PartnerQuestion};
use super::records::policy::CopyPolicy;
use super::records::signed::SignedRecord;
use super::state::ReplicationState;
use crate::access::enforce::take_tombstone;
use crate::transfer::copier::Online;

const ANSWER_TIME: Duration = Duration::from_secs(5);
/// How long a command waits for the partners that it is dialling.
const DIALLING_TIME: Duration = Duration::from_secs(2);
const MAX_POLICIES_PER_OWNER: usize = 10_000;

/// A node with its network, among its partners.
pub(crate) struct PartnerSession<'a> {
    pub online: &'a Online<'a>,
    pub replication: &'a ReplicationState,
}

/// What spares one poll the work of the last.
#[derive(Default)]
pub(crate) struct PollCache {
    /// The hash of each partner's last answer, once all its papers were looked at.
    known: HashMap<PublicKey, Digest>,
    useless: HashSet<Digest>,
    /// Why those that refused did.
    pub refusals: BTreeMap<PublicKey, String>,
}

impl PartnerSession<'_> {
    /// Asks those of `keys` that are connected, and gives each answer with its bytes.
    pub fn ask(
        &self,
        keys: impl IntoIterator<Item = PublicKey>,
        question: impl Fn(&PublicKey) -> PartnerQuestion,
        timeout: Duration,
    ) -> Result<BTreeMap<PublicKey, (PartnerAnswer, Vec<u8>)>> {
        let (network, mut questions) = (&self.online.network, Vec::new());
        let connected = network.witnesses()?;
        for (key, peer) in
            keys.into_iter().filter_map(|key| Some((key, key.to_peer().filter(|it| connected.contains(it))?)))
        {
            questions.push((peer, cbor::encode(&question(&key))?));
        }
        let answers = network.ask_each(questions, timeout).into_iter();
        Ok(answers
            .filter_map(|(peer, bytes)| {
                Some((PublicKey::of_peer(&peer)?, (cbor::decode(&bytes).ok()?, bytes)))
            })
            .collect())
    }

    /// Dials those of `keys` whose addresses are known. A command waits a moment for them.
    pub fn connect(&self, keys: &BTreeSet<PublicKey>) -> Result<()> {
        let (network, peers, start) = (
            &self.online.network,
            Vec::from_iter(keys.iter().filter_map(|key| key.to_peer())),
            Instant::now(),
        );
        network.seek(peers.clone());
        while self.online.context().server.is_none() && start.elapsed() < DIALLING_TIME {
            let connected = network.witnesses()?;
            if peers.iter().all(|peer| connected.contains(peer)) {
                break;
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Brings the roster and the papers up to date with what `keys` say.
    pub fn poll(&self, keys: &BTreeSet<PublicKey>, memory: &mut PollCache, has_news: bool) -> Result<()> {
        self.connect(keys)?;
        let question =
            |key: &PublicKey| PartnerQuestion::Status { known: memory.known.get(key).copied(), has_news };
        let answers = self.ask(keys.iter().copied(), question, ANSWER_TIME)?;
        let (mut statuses, replication) = (Vec::new(), self.replication);
        memory.refusals.clear();
        for (key, (answer, bytes)) in answers {
            match answer {
                PartnerAnswer::Status(status) => {
                    if self.fetch_records(key, &status.papers, memory)? {
                        memory.known.insert(key, Digest::of(&bytes));
                    }
                    statuses.push((key, Some(status)));
                }
                PartnerAnswer::Unchanged {} => statuses.push((key, None)),
                PartnerAnswer::Refused(cause) => {
                    _ = memory.refusals.insert(key, warchain_common::text::excerpt(&cause).into())
                }
                _ => {}
            }
        }
        statuses.push((
            replication.key,
            Some(replication.status_for(&self.online.repository, &replication.key)?),
        ));
        let mut roster = replication.roster.write();
        roster.polled = Time::now();
        statuses.into_iter().for_each(|(key, status)| roster.hear(key, status));
        Ok(())
    }

    /// Tallies every policy as of the last poll, and keeps the roster.
    pub fn review(&self) -> Result<BTreeMap<Digest, Assessment>> {
        let ReplicationState { papers, roster, key, periods, .. } = self.replication;
        let (papers, mut roster) = (papers.read(), roster.write());
        let assessments = roster.review(&papers, key, *periods, Time::now());
        for policy in papers.policies().filter(|it| it.sponsor == *key) {
            match policy.is_live() {
                true => roster.sponsored.insert(policy.name.clone()),
                false => roster.sponsored.remove(&policy.name),
            };
        }
        let has_policies = papers.policies().next().is_some() || !roster.sponsored.is_empty();
        if has_policies || !held_copies(&self.online.repository)?.is_empty() {
            roster.write(self.online.repository.store.folder())?;
        }
        Ok(assessments)
    }

    /// Tells whether all that were lacking came.
    fn fetch_records(&self, from: PublicKey, offered: &[Digest], memory: &mut PollCache) -> Result<bool> {
        let book = self.online.repository.access.book();
        let held = HashSet::<_>::from_iter(
            self.replication.papers.read().hashes(|_| true, book.tombstones().map(|(id, _)| *id)),
        );
        let mut lacking = Vec::from_iter(
            offered.iter().copied().filter(|hash| !held.contains(hash) && !memory.useless.contains(hash)),
        );
        let start = Instant::now();
        while !lacking.is_empty() && start.elapsed() < ANSWER_TIME {
            let question =
                |_: &PublicKey| PartnerQuestion::Papers(lacking.iter().take(MAX_ASKED).copied().collect());
            let Some((PartnerAnswer::Papers(papers), _)) =
                self.ask([from], question, ANSWER_TIME)?.remove(&from)
            else {
                break;
            };
            let count = lacking.len();
            for (hash, bytes) in papers.iter().map(|bytes| (Digest::of(bytes), bytes)) {
                let Some(place) = lacking.iter().take(MAX_ASKED).position(|it| *it == hash) else { continue };
                lacking.remove(place);
                match SignedRecord::open(bytes)
                    .map_or(Ok((false, false)), |record| self.take_record(record))?
                {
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
    fn take_record(&self, record: SignedRecord) -> Result<(bool, bool)> {
        let (replication, repository) = (self.replication, &self.online.repository);
        let (own, papers) = (&replication.key, || replication.papers.read());
        let has_a_say = match &record {
            SignedRecord::Policy(it) => {
                let (new, sponsor) = (&it.content, &it.content.sponsor);
                let is_known = papers().policy(&new.id()).is_some();
                let has_room = || {
                    papers().policies().filter(|it| it.sponsor == *sponsor).count() < MAX_POLICIES_PER_OWNER
                };
                let is_for_this_node = new.includes(own) || new.former.contains(own);
                sponsor == own
                    || (is_for_this_node
                        && (is_known || (replication.partners(repository)?.contains(sponsor) && has_room())))
            }
            SignedRecord::Audit(it) => {
                let is_by_member = papers().live().any(|policy| {
                    policy.subject() == it.content.subject && policy.includes(&it.content.auditor)
                });
                is_by_member && it.content.time <= Time::now().plus(CLOCK_SKEW)
            }
            SignedRecord::Acknowledgement(it) => {
                let is_known = it.content.keeper == *own
                    || replication.known_keys(repository)?.contains(&it.content.keeper);
                is_known && repository.access.book().tombstone(&it.content.tombstone).is_some()
            }
            SignedRecord::Tombstone(it) => {
                let authority = &it.content.authority;
                authority == own
                    || replication.config.authorities.contains(authority)
                    || papers().policies().any(|it| it.sponsor == *authority)
            }
        };
        match record {
            _ if !has_a_say => Ok((false, false)),
            SignedRecord::Tombstone(tombstone) => {
                take_tombstone(
                    self.online.context(),
                    &self.online.writing()?,
                    &tombstone,
                    &replication.config,
                )?;
                Ok((repository.access.book().tombstone(&tombstone.id()?).is_some(), true))
            }
            SignedRecord::Policy(policy) => {
                if policy.content.sponsor == *own {
                    self.recover_own_policy(&policy.content)?;
                }
                Ok((replication.papers.write().add(SignedRecord::Policy(policy))?, true))
            }
            record => Ok((replication.papers.write().add(record)?, false)),
        }
    }

    /// Obeys the orders of an authority that is accepted only now, and signs what became of each order.
    pub fn acknowledge(&self, key: &SecretKey) -> Result<()> {
        let (replication, access) = (self.replication, &self.online.repository.access);
        for tombstone in access.book().noted.values() {
            if tombstone.content.is_order
                && replication.config.authorities.contains(&tombstone.content.authority)
            {
                take_tombstone(
                    self.online.context(),
                    &self.online.writing()?,
                    tombstone,
                    &replication.config,
                )?;
            }
        }
        let book = access.book();
        for (id, _) in
            book.tombstones().filter(|(_, it)| it.content.is_order && it.content.authority != replication.key)
        {
            let erased = book.obeyed.contains_key(id);
            if replication
                .papers
                .read()
                .acknowledgement(*id, replication.key)
                .is_none_or(|it| erased && !it.content.erased)
            {
                // Taking the turn finishes any erasure that was cut short.
                drop(self.online.writing()?);
                let response =
                    Response { keeper: replication.key, tombstone: *id, time: Time::now(), erased };
                replication
                    .papers
                    .write()
                    .add(SignedRecord::Acknowledgement(Acknowledgement::sign(response, key)?))?;
            }
        }
        Ok(())
    }

    /// Has this node catch up with a policy of its own that it has lost, as with its disk.
    pub(crate) fn recover_own_policy(&self, policy: &CopyPolicy) -> Result<()> {
        if !policy.is_live()
            || self
                .replication
                .papers
                .read()
                .policy(&policy.id())
                .is_some_and(|old| old.issued >= policy.issued)
        {
            return Ok(());
        }
        let writable = self.online.writing()?;
        let mut rules = writable.access.book().rules().to_vec();
        for shared in &policy.rules {
            match rules.iter_mut().find(|rule| rule.id == shared.id) {
                Some(rule) => {
                    rule.roots =
                        BTreeSet::from_iter([&rule.roots[..], &shared.roots].concat()).into_iter().collect()
                }
                None if shared.from.is_some() && !shared.is_wide() => {
                    rules.push(Rule { roots: policy.roots.clone(), ..shared.clone() })
                }
                None => rules.push(shared.clone()),
            }
        }
        set_rules(&writable, rules, &*self.online.context().observer)?;
        if has_all_of(&writable, &policy.root)? {
            Ok(())
        } else {
            keep_root(&writable, RootKind::Wanted, &policy.root)
        }
    }
}
