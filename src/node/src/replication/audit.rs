//! Auditing the holders of a copy, and committing the results.

use std::collections::{BTreeSet, HashMap};
use std::hash::RandomState;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::json;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys::{self, PublicKey, SecretKey};
use warchain_ledger::chain::{AuditResult, MAX_AUDITED, StorageAudit};
use warchain_repository::access::{Credentials, Erasure};
use warchain_repository::chain::state::{home_chain, may_commit};
use warchain_store::dag::Walk;
use warchain_store::dag::pb::PbNode;
use warchain_store::{Block, Cid, Codec};

use super::ledgers::keep_ledgers;
use super::partners::PartnerSession;
use super::records::message::{Challenge, PartnerAnswer, PartnerQuestion};
use super::records::policy::CopyPolicy;
use super::records::sample::Sampler;
use super::records::signed::{SignedRecord, SignedRecords};
use super::state::ReplicationState;
use crate::chain::pending::index_new_blocks;
use crate::chain::session::chain_session;
use crate::chain::task::CommitTask;
use crate::context::service::report_failure;
use crate::context::{Context, ServerState, Service};
use crate::transfer::copier::go_online;

/// How long a holder has for its proof.
pub(crate) const PROOF_TIME: Duration = Duration::from_secs(15);
const COMMIT_TIME: Duration = Duration::from_secs(5);
/// A chain refuses an audit that is a day old.
const COMMITTABLE_AGE: Duration = Duration::from_secs(23 * 3600);

/// The members that say they have all of a policy's root; none unless this node is among them.
pub(crate) fn claimed_holders(replication: &ReplicationState, policy: &CopyPolicy) -> Vec<PublicKey> {
    let (roster, id) = (replication.roster.read(), policy.id());
    let claims = |key: &PublicKey| {
        roster
            .present(key)
            .and_then(|it| it.holding(&id))
            .is_some_and(|it| it.whole == Some(policy.subject()))
    };
    let others = policy.ranked().into_iter().filter(|key| *key != replication.key && claims(key));
    if claims(&replication.key) { [replication.key].into_iter().chain(others).collect() } else { Vec::new() }
}

/// How long ago this node last audited a holder, and how long it should wait after that.
fn audit_age_and_interval(
    replication: &ReplicationState,
    policy: &CopyPolicy,
    holder: &PublicKey,
) -> (Duration, Duration) {
    let records = replication.records.read();
    let mut own = records.audits_of(policy).map(|it| &it.content).filter(|it| it.auditor == replication.key);
    own.find_map(|it| {
        Some((
            it.time.distance(Time::now()),
            if it.verdict_on(holder)? { replication.periods.audit } else { replication.periods.retry() },
        ))
    })
    .unwrap_or((Duration::MAX, Duration::ZERO))
}

/// Audits this node's copy, and those of `holders` against it. Returns why any gave no proof.
pub(crate) fn audit_policy(
    session: &PartnerSession,
    policy: &CopyPolicy,
    holders: &[PublicKey],
    key: &SecretKey,
) -> Result<Vec<String>> {
    let (replication, repository) = (session.replication, &session.online.repository);
    let _one_at_a_time = replication.auditing.lock();
    let (blocks, mut is_own_whole) = self::sample(session, policy)?;
    let challenge = Challenge { policy: policy.id(), nonce: Digest(keys::random()?), blocks };
    let others =
        Vec::from_iter(holders.iter().copied().filter(|it| *it != replication.key).take(MAX_AUDITED - 1));
    let sampled = &repository.access.temporary.sampled;
    sampled.write().extend(
        others
            .iter()
            .map(|key| (*key, challenge.blocks.iter().map(|cid| Digest::in_cid(cid).short_key()).collect())),
    );
    let answers =
        session.ask(others.iter().copied(), |_| PartnerQuestion::Challenge(challenge.clone()), PROOF_TIME);
    sampled.write().clear();
    let (mut answers, mut proofs, mut reasons) = (answers?, Vec::new(), Vec::new());
    for holder in others {
        match answers.remove(&holder) {
            Some((PartnerAnswer::Proof { nonce, hashes }, _)) => proofs.push((holder, nonce, hashes, true)),
            Some((PartnerAnswer::Refused(cause), _)) => reasons.push(format!(
                "{holder} gave no proof of {}: {}",
                policy.name,
                warchain_common::text::excerpt(&cause)
            )),
            _ => reasons.push(format!("{holder} gave no proof of {} in time", policy.name)),
        }
    }
    for (place, cid) in challenge.blocks.iter().enumerate() {
        let Some(block) = replication.read_from_disk(repository, cid)? else {
            is_own_whole = false;
            continue;
        };
        for (holder, nonce, hashes, has_passed) in &mut proofs {
            *has_passed &= hashes.get(place) == Some(&Some(challenge.hash(nonce, holder, &block)));
        }
    }
    // With a damaged copy here, a holder can fail the audit but cannot pass it.
    let verdicts = proofs.iter().map(|it| (it.0, it.3)).filter(|(_, has_passed)| is_own_whole || !has_passed);
    let (passed, failed): (Vec<_>, _) =
        [(replication.key, is_own_whole)].into_iter().chain(verdicts).partition(|it| it.1);
    let [passed, failed] = [passed, failed].map(|holders| Vec::from_iter(holders.into_iter().map(|it| it.0)));
    replication.counters.audits_passed.fetch_add(passed.len() as u64, Relaxed);
    replication.counters.audits_failed.fetch_add(failed.len() as u64, Relaxed);
    for holder in &failed {
        let fields = json!({"name": policy.name, "sponsor": policy.owner, "keeper": holder});
        session.online.observer().record(
            "audit-failed",
            &format!("{holder} failed an audit of {}", policy.name),
            &fields,
        );
    }
    let chain = home_chain(repository)?.map_or(Digest([0; 32]), |chain| Digest::in_cid(&chain));
    let (time, subject, sample) = (Time::now(), policy.subject(), challenge.blocks.len() as u16);
    let finding = AuditResult { chain, auditor: replication.key, time, subject, sample, passed, failed };
    replication.records.write().add(SignedRecord::Audit(StorageAudit::sign(finding, key)?))?;
    Ok(reasons)
}

/// Draws from the blocks under a policy's root, and tells whether all of them are listed here.
fn sample(session: &PartnerSession, policy: &CopyPolicy) -> Result<(Vec<Cid>, bool)> {
    let (store, rule_set) = (&session.online.repository.store, session.online.repository.access.rule_set());
    // Nobody need have what the owner has erased, even if it is still here.
    let by_owner = rule_set.noted.values().filter(|it| it.content.authority == policy.owner);
    let erased = BTreeSet::from_iter(by_owner.flat_map(|it| &it.content.blocks));
    // Blocks that a holder has erased on its own count as missing from its copy.
    let ReplicationState { key, records, .. } = session.replication;
    let is_own = |id: &Digest, it: &Erasure| {
        it.is_order
            && it.authority == *key
            && policy.owner != *key
            && records.read().acknowledgement(*id, policy.owner).is_none_or(|answer| !answer.content.erased)
    };
    let own = rule_set.obeyed.iter().filter(|(id, it)| is_own(id, &it.content));
    let dropped = BTreeSet::from_iter(own.flat_map(|(_, it)| &it.content.blocks));
    let is_due = |cid: &Cid| {
        Ok::<_, Error>(
            Block::inline(cid).is_none()
                    && !erased.contains(&Digest::in_cid(cid))
                    && !store.is_erased(cid)?
                    // A holder gets credentials only if the copy's owner names it.
                    && !Credentials(session.online.repository.catalog()).may_be_left_out(cid)?,
        )
    };
    let (mut sampler, mut walk, mut is_whole) =
        (Sampler::new(RandomState::new()), Walk::from_root(policy.root), true);
    while let Some(cid) = walk.next_cid() {
        session.online.network.require_running()?;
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
        let links = PbNode::from_block(&block).map(|it| it.links).unwrap_or_default();
        for leaf in links.iter().filter(|link| Codec::of(&link.cid) == Some(Codec::Raw)) {
            if is_due(&leaf.cid)? {
                sampler.offer_sized(&leaf.cid, leaf.dag_size);
            }
        }
        walk.descend(&block)?;
    }
    if !is_whole {
        session.replication.suspicion.notify();
    }
    let mut blocks = sampler.finish();
    blocks.sort_by_cached_key(|cid| store.pack_order(cid).unwrap_or_default());
    Ok((blocks, is_whole))
}

/// Audits the copies that are due, and commits the results.
pub(crate) struct AuditService;

impl Service for AuditService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, replication) = (context.for_background(), server.state::<ReplicationState>());
        let (mut challenged, mut failure, mut ledger_failure) = (HashMap::new(), None, None);
        while replication.polled.wait(Duration::ZERO, replication.periods.poll(), stopped).is_some() {
            let outcome = audit_what_is_due(&background, server, &mut challenged)
                .and_then(|()| commit_audits(&background, replication, &server.key));
            report_failure(context, "audit the copies", outcome, &mut failure);
            let outcome = keep_ledgers(&background, replication);
            report_failure(context, "keep an owner's ledger", outcome, &mut ledger_failure);
        }
    }
}

/// `challenged` has the time of each holder's last challenge, since one that gives no proof leaves no record.
fn audit_what_is_due(
    context: &Context,
    server: &ServerState,
    challenged: &mut HashMap<(Digest, PublicKey), Instant>,
) -> Result<()> {
    let replication = server.state::<ReplicationState>();
    challenged.retain(|_, at| at.elapsed() < replication.periods.retry());
    let policies = Vec::from_iter(replication.records.read().live().cloned());
    for policy in policies {
        let mut holders = claimed_holders(replication, &policy);
        holders.retain(|holder| !challenged.contains_key(&(policy.subject(), *holder)));
        let ages = Vec::from_iter(
            holders.iter().map(|holder| (*holder, audit_age_and_interval(replication, &policy, holder))),
        );
        if ages.iter().any(|(_, (age, interval))| age >= interval) {
            // Those that are nearly due come along, so that one walk serves all.
            let due = Vec::from_iter(
                ages.iter().filter(|(_, (age, interval))| *age >= *interval / 2).map(|it| it.0),
            );
            challenged.extend(due.iter().map(|holder| ((policy.subject(), *holder), Instant::now())));
            let session = PartnerSession { online: &go_online(context)?, replication };
            audit_policy(&session, &policy, &due, &server.key)?;
        }
    }
    Ok(())
}

/// Commits this node's latest audit of each root, unless the chain already has the same result for that day.
pub(crate) fn commit_audits(
    context: &Context,
    replication: &ReplicationState,
    key: &SecretKey,
) -> Result<()> {
    let latest = |records: &SignedRecords| {
        Vec::from_iter(records.live().filter_map(|policy| {
            records.audits_of(policy).find(|it| it.content.auditor == replication.key).cloned()
        }))
    };
    let mut audits = latest(&replication.records.read());
    if audits.is_empty() {
        return Ok(());
    }
    let repository = if context.server.is_some() {
        context.reading_ledger_unfiltered()?
    } else {
        context.writing()?.into_reader()
    };
    let Some(chain) = home_chain(&repository)? else { return Ok(()) };
    audits.retain(|it| {
        it.content.chain == Digest::in_cid(&chain) && it.content.time.distance(Time::now()) < COMMITTABLE_AGE
    });
    let mut session = None;
    for audit in audits {
        if repository.ledger().height_of(&audit.content.slot())?.is_none() && may_commit(&repository)? {
            let session = match &mut session {
                Some(session) => session,
                None => session.insert(chain_session(context, &repository, key)?),
            };
            session.commit(&CommitTask::Audit(audit.into()), COMMIT_TIME)?;
            index_new_blocks(&repository, context)?;
        }
    }
    Ok(())
}
