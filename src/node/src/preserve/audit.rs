//! Challenging the keepers of a copy, answering their challenges, and putting the results on the chain.

use std::collections::{BTreeSet, HashMap};
use std::hash::RandomState;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::json;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys::{self, PublicKey, SecretKey};
use warchain_ledger::chain::{Audit, Finding, MAX_AUDITED};
use warchain_repository::access::{Credentials, Viewer};
use warchain_store::dag::Walk;
use warchain_store::dag::pb::PbNode;
use warchain_store::{Block, Cid, Codec};

use super::Custody;
use super::poll::Circle;
use crate::Node;
use crate::chain::Task;
use crate::replicas::{Answer, Challenge, Demand, MAX_SAMPLE, Paper, Question, Sampler};
use crate::repository::Repository;
use crate::served::Served;

/// How long a keeper has for its proof.
pub(super) const PROOF_TIME: Duration = Duration::from_secs(15);
/// How many challenges of one policy an auditor may make at once. It earns another with each poll's time.
const BURST: u32 = 4;
const COMMIT_TIME: Duration = Duration::from_secs(5);
/// A chain refuses an audit that is a day old.
const COMMITTABLE_AGE: Duration = Duration::from_secs(23 * 3600);

impl Custody {
    /// Hashes the blocks as they are on this disk. Nothing here can reach the network.
    pub(super) fn prove(
        &self,
        repository: &Repository,
        auditor: PublicKey,
        challenge: &Challenge,
    ) -> Result<Answer> {
        let policy = self.papers.read().policy(&challenge.policy).filter(|it| it.includes(&auditor)).cloned();
        let Some(policy) = policy.filter(|_| challenge.blocks.len() <= MAX_SAMPLE) else {
            return Ok(Answer::Refused("it knows of no such policy".into()));
        };
        let (mut allowances, now, gap) = (self.allowances.lock(), Instant::now(), self.periods.poll());
        allowances.retain(|_, full_at| *full_at > now);
        let full_at = allowances.entry((auditor, challenge.policy)).or_insert(now);
        if *full_at > now + gap * (BURST - 1) {
            self.counters.challenges_refused.fetch_add(1, Relaxed);
            return Ok(Answer::Refused(format!(
                "it was audited {BURST} times just now; try again in {} s",
                gap.as_secs().max(1)
            )));
        }
        *full_at += gap;
        let (gate, book, nonce) =
            (repository.gate(Viewer::Peer(auditor)), repository.access.book(), Digest(keys::random()?));
        let (mut hashes, mut roots) = (Vec::new(), None);
        for cid in &challenge.blocks {
            // A proof would show that a block is here, so one that is withheld apart from this copy gets none.
            let mut is_open = true;
            for rule in gate.rules_against(&book, cid)? {
                let roots = match &roots {
                    Some(roots) => roots,
                    None => roots.insert(repository.versions_and_crawls(&policy.root)?),
                };
                is_open &= repository.is_ruled_by(rule, roots)?;
            }
            let block = if is_open { self.read_from_disk(repository, cid)? } else { None };
            hashes.push(block.map(|block| challenge.hash(&nonce, &self.key, &block)));
        }
        self.counters.challenges_answered.fetch_add(1, Relaxed);
        Ok(Answer::Proof { nonce, hashes })
    }

    fn read_from_disk(&self, repository: &Repository, cid: &Cid) -> Result<Option<Block>> {
        let block = Error::if_available(repository.store.get_from_disk(cid))?;
        if block.is_none() {
            self.doubt.ring();
        }
        Ok(block)
    }

    /// The members that say they have all of a policy's root; none unless this node is among them.
    pub(super) fn claimants(&self, policy: &Demand) -> Vec<PublicKey> {
        let (roster, id) = (self.roster.read(), policy.id());
        let claims = |key: &PublicKey| {
            roster
                .present(key)
                .and_then(|it| it.holding(&id))
                .is_some_and(|it| it.whole == Some(policy.subject()))
        };
        let others = policy.ranked().into_iter().filter(|key| *key != self.key && claims(key));
        if claims(&self.key) { [self.key].into_iter().chain(others).collect() } else { Vec::new() }
    }

    /// How long ago this node last audited a keeper, and how long it should wait after that.
    fn age_and_gap(&self, policy: &Demand, keeper: &PublicKey) -> (Duration, Duration) {
        let papers = self.papers.read();
        let mut own = papers.audits_of(policy).map(|it| &it.content).filter(|it| it.auditor == self.key);
        own.find_map(|it| {
            Some((
                it.time.distance(Time::now()),
                if it.verdict_on(keeper)? { self.periods.audit } else { self.periods.retry() },
            ))
        })
        .unwrap_or((Duration::MAX, Duration::ZERO))
    }
}

impl Circle<'_> {
    /// Audits this node's copy, and those of `keepers` against it. Returns why any gave no proof.
    pub(super) fn audit(
        &self,
        policy: &Demand,
        keepers: &[PublicKey],
        key: &SecretKey,
    ) -> Result<Vec<String>> {
        let (custody, repository) = (self.custody, &self.online.repository);
        let _one_at_a_time = custody.auditing.lock();
        let (blocks, mut is_own_whole) = self.sample(policy)?;
        let challenge = Challenge { policy: policy.id(), nonce: Digest(keys::random()?), blocks };
        let others =
            Vec::from_iter(keepers.iter().copied().filter(|it| *it != custody.key).take(MAX_AUDITED - 1));
        let sampled = &repository.access.veil.sampled;
        sampled.write().extend(
            others.iter().map(|key| {
                (*key, challenge.blocks.iter().map(|cid| Digest::in_cid(cid).short_key()).collect())
            }),
        );
        let answers =
            self.ask(others.iter().copied(), |_| Question::Challenge(challenge.clone()), PROOF_TIME);
        sampled.write().clear();
        let (mut answers, mut proofs, mut excuses) = (answers?, Vec::new(), Vec::new());
        for keeper in others {
            match answers.remove(&keeper) {
                Some((Answer::Proof { nonce, hashes }, _)) => proofs.push((keeper, nonce, hashes, true)),
                Some((Answer::Refused(cause), _)) => excuses.push(format!(
                    "{keeper} gave no proof of {}: {}",
                    policy.name,
                    warchain_common::text::excerpt(&cause)
                )),
                _ => excuses.push(format!("{keeper} gave no proof of {} in time", policy.name)),
            }
        }
        for (place, cid) in challenge.blocks.iter().enumerate() {
            let Some(block) = custody.read_from_disk(repository, cid)? else {
                is_own_whole = false;
                continue;
            };
            for (keeper, nonce, hashes, has_passed) in &mut proofs {
                *has_passed &= hashes.get(place) == Some(&Some(challenge.hash(nonce, keeper, &block)));
            }
        }
        // A damaged copy still shows who lacks a block, but not that anyone has all.
        let verdicts =
            proofs.iter().map(|it| (it.0, it.3)).filter(|(_, has_passed)| is_own_whole || !has_passed);
        let (passed, failed): (Vec<_>, _) =
            [(custody.key, is_own_whole)].into_iter().chain(verdicts).partition(|it| it.1);
        let [passed, failed] =
            [passed, failed].map(|keepers| Vec::from_iter(keepers.into_iter().map(|it| it.0)));
        custody.counters.audits_passed.fetch_add(passed.len() as u64, Relaxed);
        custody.counters.audits_failed.fetch_add(failed.len() as u64, Relaxed);
        for keeper in &failed {
            let fields = json!({"name": policy.name, "sponsor": policy.sponsor, "keeper": keeper});
            self.online.node().observer.record(
                "audit-failed",
                &format!("{keeper} failed an audit of {}", policy.name),
                &fields,
            );
        }
        let chain = repository.home_chain()?.map_or(Digest([0; 32]), |chain| Digest::in_cid(&chain));
        let (time, subject, sample) = (Time::now(), policy.subject(), challenge.blocks.len() as u16);
        let finding = Finding { chain, auditor: custody.key, time, subject, sample, passed, failed };
        custody.papers.write().add(Paper::Audit(Audit::sign(finding, key)?))?;
        Ok(excuses)
    }

    /// Draws from the blocks under a policy's root, and tells whether all of them are listed here.
    fn sample(&self, policy: &Demand) -> Result<(Vec<Cid>, bool)> {
        let (store, book) = (&self.online.repository.store, self.online.repository.access.book());
        // Nobody need have what the sponsor has erased, even if it is still here.
        let by_sponsor = book.noted.values().filter(|it| it.content.authority == policy.sponsor);
        let erased = BTreeSet::from_iter(by_sponsor.flat_map(|it| &it.content.blocks));
        // What a keeper has erased of its own accord is missing from its copy.
        let is_own = |id: &Digest, it: &warchain_repository::access::Erasure| {
            it.is_order
                && it.authority == self.custody.key
                && policy.sponsor != self.custody.key
                && self
                    .custody
                    .papers
                    .read()
                    .acknowledgement(*id, policy.sponsor)
                    .is_none_or(|answer| !answer.content.erased)
        };
        let dropped = BTreeSet::from_iter(
            book.obeyed
                .iter()
                .filter(|(id, it)| is_own(id, &it.content))
                .flat_map(|(_, it)| &it.content.blocks),
        );
        let is_due = |cid: &Cid| {
            Ok::<_, Error>(
                Block::inline(cid).is_none()
                    && !erased.contains(&Digest::in_cid(cid))
                    && !store.is_erased(cid)?
                    // A keeper is given credentials only if its sponsor names it.
                    && !Credentials(self.online.repository.catalog()).may_be_left_out(cid)?,
            )
        };
        let (mut sampler, mut walk, mut is_whole) =
            (Sampler::new(RandomState::new()), Walk::from_root(policy.root), true);
        while let Some(cid) = walk.next_cid() {
            self.online.network.require_running()?;
            is_whole &= !dropped.contains(&Digest::in_cid(&cid)) || erased.contains(&Digest::in_cid(&cid));
            if !is_due(&cid)? {
                continue;
            }
            sampler.offer(&cid);
            if Codec::of(&cid) == Some(Codec::Raw) {
                is_whole &= store.has(&cid)?;
                continue;
            }
            let Some(block) = Error::if_available(store.get(&cid))? else {
                is_whole = false;
                continue;
            };
            sampler.offer_sized(&cid, block.data().len() as u64);
            let links = PbNode::from_block(&block).map(|node| node.links).unwrap_or_default();
            for leaf in links.iter().filter(|link| Codec::of(&link.cid) == Some(Codec::Raw)) {
                if is_due(&leaf.cid)? {
                    sampler.offer_sized(&leaf.cid, leaf.dag_size);
                }
            }
            walk.descend(&block)?;
        }
        if !is_whole {
            self.custody.doubt.ring();
        }
        let mut blocks = sampler.finish();
        blocks.sort_by_cached_key(|cid| store.pack_order(cid).unwrap_or_default());
        Ok((blocks, is_whole))
    }
}

impl Node {
    pub(crate) fn keep_auditing(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, custody) = (self.unattended(), &served.custody);
        let (mut challenged, mut failure, mut ledger_failure) = (HashMap::new(), None, None);
        while custody.polled.wait(Duration::ZERO, custody.periods.poll(), stopped).is_some() {
            let outcome = node
                .audit_what_is_due(served, &mut challenged)
                .and_then(|()| node.commit_audits(custody, &served.key));
            self.mention_failure("audit the copies", outcome, &mut failure);
            self.mention_failure("keep a sponsor's ledger", node.keep_ledgers(custody), &mut ledger_failure);
        }
    }

    /// `challenged` has when each keeper of each root last was, since one that gives no proof leaves no record.
    fn audit_what_is_due(
        &self,
        served: &Served,
        challenged: &mut HashMap<(Digest, PublicKey), Instant>,
    ) -> Result<()> {
        let custody = &*served.custody;
        challenged.retain(|_, at| at.elapsed() < custody.periods.retry());
        let policies = Vec::from_iter(custody.papers.read().live().cloned());
        for policy in policies {
            let mut keepers = custody.claimants(&policy);
            keepers.retain(|keeper| !challenged.contains_key(&(policy.subject(), *keeper)));
            let ages =
                Vec::from_iter(keepers.iter().map(|keeper| (*keeper, custody.age_and_gap(&policy, keeper))));
            if ages.iter().any(|(_, (age, gap))| age >= gap) {
                // Those that are nearly due come along, so that one walk serves all.
                let due =
                    Vec::from_iter(ages.iter().filter(|(_, (age, gap))| *age >= *gap / 2).map(|it| it.0));
                challenged.extend(due.iter().map(|keeper| ((policy.subject(), *keeper), Instant::now())));
                Circle { online: &self.online()?, custody }.audit(&policy, &due, &served.key)?;
            }
        }
        Ok(())
    }

    /// Commits this node's latest audit of each root, unless the chain has its like for that day.
    pub(super) fn commit_audits(&self, custody: &Custody, key: &SecretKey) -> Result<()> {
        let latest = |papers: &crate::replicas::Papers| {
            Vec::from_iter(papers.live().filter_map(|policy| {
                papers.audits_of(policy).find(|it| it.content.auditor == custody.key).cloned()
            }))
        };
        let mut audits = latest(&custody.papers.read());
        if audits.is_empty() {
            return Ok(());
        }
        let repository = if self.served.is_some() { self.inspecting_ledger()? } else { self.writing()? };
        let Some(chain) = repository.home_chain()? else { return Ok(()) };
        audits.retain(|it| {
            it.content.chain == Digest::in_cid(&chain)
                && it.content.time.distance(Time::now()) < COMMITTABLE_AGE
        });
        let mut session = None;
        for audit in audits {
            if repository.ledger().height_of(&audit.content.slot())?.is_none() && repository.may_commit()? {
                let session = match &mut session {
                    Some(session) => session,
                    None => session.insert(self.session(&repository, key)?),
                };
                session.commit(&Task::Audit(audit.into()), COMMIT_TIME)?;
                repository.index_new_blocks(self)?;
            }
        }
        Ok(())
    }
}
