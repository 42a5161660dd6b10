//! The background service that polls partners and acts on their answers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::json;
use warchain_common::{Digest, Result};
use warchain_store::dag::cbor;

use super::holder::update_held_copies;
use super::owner::policies::renew_policies;
use super::partners::{PartnerSession, PollCache};
use super::records::assessment::Assessment;
use super::shared_rules::align_rules;
use super::state::ReplicationState;
use crate::context::service::report_failure;
use crate::context::{Context, ServerState, Service};
use crate::transfer::copier::go_online;

const MIN_PAUSE: Duration = Duration::from_millis(100);
/// A record that was of no use is asked for again after this long, since the partners may have changed.
const CACHE_LIFETIME: Duration = Duration::from_secs(600);

/// What a server knows between its rounds.
struct PollRounds<'a> {
    context: &'a Context,
    server: &'a ServerState,
    started: Instant,
    cache: PollCache,
    cached_since: Instant,
    /// A hash of what partners were last told.
    told: Digest,
    /// The proven copies of each policy in the last round.
    proven: BTreeMap<Digest, u64>,
}

impl PollRounds<'_> {
    fn step(&mut self) -> Result<()> {
        let (replication, key) = (self.server.state::<ReplicationState>(), &self.server.key);
        let (keys, before) = (replication.known_keys(&self.server.repository())?, self.news()?);
        if keys.is_empty() && replication.records.read().policies().next().is_none() {
            return Ok(());
        }
        if self.cached_since.elapsed() > CACHE_LIFETIME {
            (self.cache, self.cached_since) = (PollCache::default(), Instant::now());
        }
        let online = go_online(self.context)?;
        let session = PartnerSession { online: &online, replication };
        session.poll(&keys, &mut self.cache, before != self.told)?;
        self.told = before;
        let assessments = session.review()?;
        // Just after the start, a holder's silence may only mean that it has not been dialled yet.
        let has_heard_all = keys.iter().all(|key| replication.roster.read().present(key).is_some());
        let may_decide = has_heard_all || self.started.elapsed() > 5 * replication.periods.poll();
        // One that fails must not keep the others from being done.
        let outcomes = [
            session.acknowledge(key),
            renew_policies(&session, key),
            update_held_copies(&session, &assessments, may_decide),
            align_rules(&session),
        ];
        self.report_changes(&assessments);
        replication.polled.notify();
        if self.news()? != self.told {
            replication.news.notify();
        }
        outcomes.into_iter().collect()
    }

    /// A hash of all that partners should hear of at once. Audits can wait for their next poll.
    fn news(&self) -> Result<Digest> {
        let (replication, repository) = (self.server.state::<ReplicationState>(), self.server.repository());
        let (holdings, records) =
            (replication.status_for(&repository, &replication.key)?.holdings, replication.records.read());
        let issued =
            Vec::from_iter(records.policies().filter(|it| it.owner == replication.key).map(|it| it.issued));
        let answered =
            Vec::from_iter(records.acknowledgements().filter(|it| it.content.holder == replication.key));
        Ok(Digest::of(&cbor::encode(&(
            holdings,
            issued,
            answered,
            repository.access.rule_set().obeyed.len(),
        ))?))
    }

    fn report_changes(&mut self, assessments: &BTreeMap<Digest, Assessment>) {
        let replication = self.server.state::<ReplicationState>();
        for (id, assessment) in
            assessments.iter().filter(|(_, assessment)| assessment.holders.iter().any(|it| it.own))
        {
            let (records, proven) = (replication.records.read(), assessment.proven());
            if let Some(policy) =
                records.policy(id).filter(|_| self.proven.insert(*id, proven).unwrap_or_default() != proven)
            {
                let fields = json!({"name": policy.name, "sponsor": policy.owner, "proven": proven, "target": policy.copies});
                self.context.observer.record(
                    "copies",
                    &format!("{}: {proven} of {} copies are proven", policy.name, policy.copies),
                    &fields,
                );
            }
        }
    }
}

/// Polls partners, and takes or gives up copies.
pub(crate) struct ReplicationService;

impl Service for ReplicationService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, now, (cache, proven)) =
            (&context.for_background(), Instant::now(), Default::default());
        let mut rounds = PollRounds {
            context: background,
            server,
            started: now,
            cache,
            cached_since: now,
            told: Digest::of(b""),
            proven,
        };
        let (mut pause, mut failure) = (MIN_PAUSE, None);
        let replication = server.state::<ReplicationState>();
        replication.news.notify();
        while replication.news.wait(pause, replication.periods.poll(), stopped).is_some() {
            let start = Instant::now();
            report_failure(context, "look after the copies", rounds.step(), &mut failure);
            // Polling takes at most a fifth of the time, however often puts or partners ask for it.
            pause = (4 * start.elapsed()).clamp(MIN_PAUSE, replication.periods.poll());
        }
    }
}
