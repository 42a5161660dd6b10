//! Asking partners for their status, and taking the signed records that are new.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_ledger::chain::CLOCK_SKEW;
use warchain_repository::access::{Acknowledgement, ErasureResponse, Rule, Tombstone};
use warchain_repository::handle::RootKind;
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::handle::kept::{has_all_of, keep_root};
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

/// A connection to the network, for talking to partners.
pub(crate) struct PartnerSession<'a> {
    pub online: &'a Online<'a>,
    pub replication: &'a ReplicationState,
}

/// What one poll remembers for the next.
#[derive(Default)]
pub(crate) struct PollCache {
    /// The hash of each partner's last answer, once all its records were looked at.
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
        let connected = network.evidence_peers()?;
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
        let (network, start) = (&self.online.network, Instant::now());
        let peers = Vec::from_iter(keys.iter().filter_map(|key| key.to_peer()));
        network.dial_peers(peers.clone());
        while self.online.context().server.is_none() && start.elapsed() < DIALLING_TIME {
            let connected = network.evidence_peers()?;
            if peers.iter().all(|peer| connected.contains(peer)) {
                break;
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Brings the roster and the records up to date with what `keys` say.
    pub fn poll(&self, keys: &BTreeSet<PublicKey>, cache: &mut PollCache, has_news: bool) -> Result<()> {
        self.connect(keys)?;
        let question =
            |key: &PublicKey| PartnerQuestion::Status { known: cache.known.get(key).copied(), has_news };
        let answers = self.ask(keys.iter().copied(), question, ANSWER_TIME)?;
        let (mut statuses, replication) = (Vec::new(), self.replication);
        cache.refusals.clear();
        for (key, (answer, bytes)) in answers {
            match answer {
                PartnerAnswer::Status(status) => {
                    if self.fetch_records(key, &status.records, cache)? {
                        cache.known.insert(key, Digest::of(&bytes));
                    }
                    statuses.push((key, Some(status)));
                }
                PartnerAnswer::Unchanged {} => statuses.push((key, None)),
                PartnerAnswer::Refused(cause) => {
                    _ = cache.refusals.insert(key, warchain_common::text::excerpt(&cause).into())
                }
                _ => {}
            }
        }
        let own = replication.status_for(&self.online.repository, &replication.key)?;
        statuses.push((replication.key, Some(own)));
        let mut roster = replication.roster.write();
        roster.polled = Time::now();
        statuses.into_iter().for_each(|(key, status)| roster.hear(key, status));
        Ok(())
    }

    /// Assesses every policy as of the last poll, and saves the roster.
    pub fn review(&self) -> Result<BTreeMap<Digest, Assessment>> {
        let ReplicationState { records, roster, key, periods, .. } = self.replication;
        let (records, mut roster) = (records.read(), roster.write());
        let assessments = roster.review(&records, key, *periods, Time::now());
        let (live, withdrawn): (Vec<_>, Vec<_>) =
            records.policies().filter(|it| it.owner == *key).partition(|it| it.is_live());
        withdrawn.iter().for_each(|policy| _ = roster.requested.remove(&policy.name));
        roster.requested.extend(live.iter().map(|policy| policy.name.clone()));
        let has_policies = records.policies().next().is_some() || !roster.requested.is_empty();
        if has_policies || !held_copies(&self.online.repository)?.is_empty() {
            roster.write(self.online.repository.store.folder())?;
        }
        Ok(assessments)
    }

    /// Tells whether all that were lacking came.
    fn fetch_records(&self, from: PublicKey, offered: &[Digest], cache: &mut PollCache) -> Result<bool> {
        let rule_set = self.online.repository.access.rule_set();
        let held = HashSet::<_>::from_iter(
            self.replication.records.read().hashes(|_| true, rule_set.tombstones().map(|(id, _)| *id)),
        );
        let mut lacking = Vec::from_iter(
            offered.iter().copied().filter(|hash| !held.contains(hash) && !cache.useless.contains(hash)),
        );
        let start = Instant::now();
        while !lacking.is_empty() && start.elapsed() < ANSWER_TIME {
            let question =
                |_: &PublicKey| PartnerQuestion::Records(lacking.iter().take(MAX_ASKED).copied().collect());
            let Some((PartnerAnswer::Records(records), _)) =
                self.ask([from], question, ANSWER_TIME)?.remove(&from)
            else {
                break;
            };
            let count = lacking.len();
            for (hash, bytes) in records.iter().map(|bytes| (Digest::of(bytes), bytes)) {
                let Some(place) = lacking.iter().take(MAX_ASKED).position(|it| *it == hash) else { continue };
                lacking.remove(place);
                match SignedRecord::open(bytes)
                    .map_or(Ok((false, false)), |record| self.take_record(record))?
                {
                    (false, _) => _ = cache.useless.insert(hash),
                    (true, true) => (cache.useless, cache.known) = Default::default(),
                    (true, false) => {}
                }
            }
            if lacking.len() == count {
                break;
            }
        }
        Ok(lacking.is_empty())
    }

    /// Keeps a record if its signer is authorized. Returns whether it did, and whether other records may depend on
    /// it.
    fn take_record(&self, record: SignedRecord) -> Result<(bool, bool)> {
        let (replication, repository) = (self.replication, &self.online.repository);
        let (own, records) = (&replication.key, || replication.records.read());
        let is_authorized = match &record {
            SignedRecord::Policy(it) => {
                let (new, owner) = (&it.content, &it.content.owner);
                let is_known = records().policy(&new.id()).is_some();
                let has_room =
                    || records().policies().filter(|it| it.owner == *owner).count() < MAX_POLICIES_PER_OWNER;
                let is_for_this_node = new.includes(own) || new.former.contains(own);
                owner == own
                    || (is_for_this_node
                        && (is_known || (replication.partners(repository)?.contains(owner) && has_room())))
            }
            SignedRecord::Audit(it) => {
                let is_by_member = records().live().any(|policy| {
                    policy.subject() == it.content.subject && policy.includes(&it.content.auditor)
                });
                is_by_member && it.content.time <= Time::now().plus(CLOCK_SKEW)
            }
            SignedRecord::Acknowledgement(it) => {
                let is_known = it.content.holder == *own
                    || replication.known_keys(repository)?.contains(&it.content.holder);
                is_known && repository.access.rule_set().tombstone(&it.content.tombstone).is_some()
            }
            SignedRecord::Tombstone(it) => {
                let authority = &it.content.authority;
                authority == own
                    || replication.config.authorities.contains(authority)
                    || records().policies().any(|it| it.owner == *authority)
            }
        };
        match record {
            _ if !is_authorized => Ok((false, false)),
            SignedRecord::Tombstone(tombstone) => {
                self.take_tombstone(&tombstone)?;
                Ok((repository.access.rule_set().tombstone(&tombstone.id()?).is_some(), true))
            }
            SignedRecord::Policy(policy) => {
                if policy.content.owner == *own {
                    self.recover_own_policy(&policy.content)?;
                }
                Ok((replication.records.write().add(SignedRecord::Policy(policy))?, true))
            }
            record => Ok((replication.records.write().add(record)?, false)),
        }
    }

    fn take_tombstone(&self, tombstone: &Tombstone) -> Result<()> {
        take_tombstone(self.online.context(), &self.online.writing()?, tombstone, &self.replication.config)
            .map(drop)
    }

    /// Carries out the erasures of a newly accepted authority, and signs an acknowledgement of each erasure.
    pub fn acknowledge(&self, key: &SecretKey) -> Result<()> {
        let (replication, access) = (self.replication, &self.online.repository.access);
        for tombstone in access.rule_set().noted.values() {
            if tombstone.content.is_order
                && replication.config.authorities.contains(&tombstone.content.authority)
            {
                self.take_tombstone(tombstone)?;
            }
        }
        let rule_set = access.rule_set();
        for (id, _) in rule_set
            .tombstones()
            .filter(|(_, it)| it.content.is_order && it.content.authority != replication.key)
        {
            let erased = rule_set.obeyed.contains_key(id);
            let said =
                replication.records.read().acknowledgement(*id, replication.key).map(|it| it.content.erased);
            if said.is_none_or(|said_erased| erased && !said_erased) {
                // Taking the write guard finishes any erasure that was cut short.
                drop(self.online.writing()?);
                let response =
                    ErasureResponse { holder: replication.key, tombstone: *id, time: Time::now(), erased };
                let record = SignedRecord::Acknowledgement(Acknowledgement::sign(response, key)?);
                replication.records.write().add(record)?;
            }
        }
        Ok(())
    }

    /// Restores one of this node's own policies that it has lost, for example with its disk.
    pub(crate) fn recover_own_policy(&self, policy: &CopyPolicy) -> Result<()> {
        let issued = self.replication.records.read().policy(&policy.id()).map(|old| old.issued);
        if !policy.is_live() || issued.is_some_and(|issued| issued >= policy.issued) {
            return Ok(());
        }
        let writable = self.online.writing()?;
        let mut rules = writable.access.rule_set().rules().to_vec();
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
        set_rules(&writable, rules, self.online.observer())?;
        if has_all_of(&writable, &policy.root)? {
            Ok(())
        } else {
            keep_root(&writable, RootKind::Wanted, &policy.root)
        }
    }
}
