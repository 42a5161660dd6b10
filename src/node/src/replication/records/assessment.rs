//! Where the copies of one policy stand, and who is to take or give up one.
//!
//! A holder keeps its place for as long as it is proven, and for a grace period after that. Only as many take a
//! copy as are lacking, and all agree on who, so one loss moves one copy.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Time};
use warchain_formats::keys::PublicKey;

use super::message::PartnerStatus;
use super::policy::CopyPolicy;
use super::roster::{Doubt, Periods, Roster};
use super::signed::SignedRecords;

/// A holder that is fetching has, beyond the grace period, the time that this rate needs.
const SLOWEST_BYTES_PER_SECOND: u64 = 1_000_000;

/// What is known of one copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CopyState {
    /// It passed its last audit, and its holder answers.
    Proven,
    /// Its holder says that it is whole, and no audit has shown that lately.
    Unproven,
    /// Its holder does not have all of the present version yet.
    Fetching,
    /// It failed its last audit.
    Failed,
    /// Its holder does not answer.
    Away,
    /// Its holder has not answered for longer than the grace period.
    Lost,
    /// Its holder has no room for it any more.
    Leaving,
}

impl std::fmt::Display for CopyState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One institution's copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HolderStatus {
    /// The institution's key.
    pub key: PublicKey,
    /// Its name on the chain, if it has one.
    pub name: String,
    /// Whether it is this node.
    pub own: bool,
    /// What is known of the copy.
    pub state: CopyState,
    /// When it was last audited.
    pub audited: Option<Time>,
    /// When the institution last answered.
    pub heard: Option<Time>,
    /// Whether it keeps its place. If not, another takes over.
    pub in_place: bool,
}

/// One node's view of one policy.
pub struct Assessment {
    /// In the order of their rank.
    pub holders: Vec<HolderStatus>,
    /// Those whose turn it is to take a copy.
    pub takers: Vec<PublicKey>,
    /// The holders without which enough copies are proven.
    pub surplus: Vec<PublicKey>,
    doubts: BTreeMap<PublicKey, Doubt>,
}

struct Assessor<'a> {
    policy: &'a CopyPolicy,
    records: &'a SignedRecords,
    roster: &'a Roster,
    own: &'a PublicKey,
    periods: Periods,
    now: Time,
}

impl Assessment {
    pub fn of(
        policy: &CopyPolicy,
        records: &SignedRecords,
        roster: &Roster,
        own: &PublicKey,
        periods: Periods,
        now: Time,
    ) -> Self {
        let (assessor, ranked) = (Assessor { policy, records, roster, own, periods, now }, policy.ranked());
        let (mut holders, mut doubts) = (Vec::new(), BTreeMap::new());
        for (keeping, doubt) in ranked.iter().filter_map(|key| assessor.keeping(key)) {
            doubts.extend(doubt.map(|doubt| (keeping.key, doubt)));
            holders.push(keeping);
        }
        let copies = usize::from(policy.copies);
        let (lacking, mut takers) =
            (copies.saturating_sub(holders.iter().filter(|it| it.in_place).count()), Vec::new());
        for key in ranked.iter().filter(|key| assessor.is_willing(key)) {
            if takers.len() == lacking {
                break;
            }
            // A partner that does not take its copy in time must not block the next one.
            let doubt = assessor.earlier_doubt(key).unwrap_or(Doubt { since: now, whole: None });
            takers.extend((key == own || now <= doubt.since.plus(periods.grace)).then_some(*key));
            doubts.insert(*key, doubt);
        }
        let enough = Vec::from_iter(
            holders.iter().filter(|it| it.state == CopyState::Proven).take(copies).map(|it| it.key),
        );
        let is_spare =
            |key: &PublicKey| enough.len() == copies && !enough.contains(key) && *key != policy.owner;
        Self { surplus: holders.iter().map(|it| it.key).filter(is_spare).collect(), holders, takers, doubts }
    }

    pub fn proven(&self) -> u64 {
        self.holders.iter().filter(|it| it.state == CopyState::Proven).count() as u64
    }
}

impl Roster {
    /// Assesses every live policy, and starts or ends the grace period of each copy.
    pub fn review(
        &mut self,
        records: &SignedRecords,
        own: &PublicKey,
        periods: Periods,
        now: Time,
    ) -> BTreeMap<Digest, Assessment> {
        let assessments = BTreeMap::from_iter(
            records.live().map(|it| (it.id(), Assessment::of(it, records, self, own, periods, now))),
        );
        self.doubts = assessments.iter().map(|(id, assessment)| (*id, assessment.doubts.clone())).collect();
        assessments
    }
}

impl Assessor<'_> {
    fn earlier_doubt(&self, key: &PublicKey) -> Option<Doubt> {
        self.roster.doubts.get(&self.policy.id())?.get(key).copied()
    }

    fn is_willing(&self, key: &PublicKey) -> bool {
        let CopyPolicy { owner, bytes, .. } = self.policy;
        let has_room = |status: &PartnerStatus| status.consents_to(owner) && status.room() >= *bytes;
        key != owner
            && self
                .roster
                .present(key)
                .is_some_and(|it| has_room(it) && it.holding(&self.policy.id()).is_none())
    }

    /// `None` for a member that has no copy.
    fn keeping(&self, key: &PublicKey) -> Option<(HolderStatus, Option<Doubt>)> {
        let (heard, verdict) = (self.roster.heard.get(key), self.verdict_on(key));
        let holding = heard.and_then(|heard| heard.status.holding(&self.policy.id()));
        let (has_passed, whole) = (verdict.map(|(_, passed)| passed), holding.and_then(|it| it.whole));
        let spare = heard.iter().flat_map(|it| &it.status.spare).filter(|it| it.policy == self.policy.id());
        let mut held = whole.into_iter().chain(spare.map(|it| Digest::in_cid(&it.root)));
        // The owner made the present version out of what it has, though its last status may be from just before.
        let is_recent = |root: &Digest| self.policy.recent.iter().any(|it| Digest::in_cid(it) == *root);
        let has_content = held.any(|root| {
            root == self.policy.subject()
                || self.policy.covering.contains(&root)
                || (*key == self.policy.owner && is_recent(&root))
        });
        let state = match (heard, holding) {
            // Others may reach a holder that this node does not.
            (None, _) if has_passed == Some(true) => CopyState::Proven,
            (None, _) if *key == self.policy.owner => CopyState::Away,
            (_, None) => return None,
            (_, Some(holding)) if holding.is_leaving => CopyState::Leaving,
            _ if self.roster.present(key).is_none() => CopyState::Away,
            _ if !has_content => CopyState::Fetching,
            _ => has_passed.map_or(CopyState::Unproven, |passed| {
                if passed { CopyState::Proven } else { CopyState::Failed }
            }),
        };
        // A holder that is catching up with a growing collection starts afresh with each version.
        let earlier =
            self.earlier_doubt(key).filter(|doubt| doubt.whole == whole || has_passed == Some(false));
        let doubt = Some(Doubt { since: earlier.map_or(self.now, |it| it.since), whole })
            .filter(|_| state != CopyState::Proven);
        let in_place = doubt.is_none_or(|doubt| {
            let fetching =
                if state == CopyState::Fetching { self.policy.bytes / SLOWEST_BYTES_PER_SECOND } else { 0 };
            let since =
                verdict.filter(|(_, passed)| *passed).map_or(doubt.since, |(time, _)| time.max(doubt.since));
            state != CopyState::Leaving
                && self.now <= since.plus(self.periods.grace).plus(Duration::from_secs(fetching))
        });
        let keeping = HolderStatus {
            key: *key,
            name: String::new(),
            own: key == self.own,
            state: if state == CopyState::Away && !in_place { CopyState::Lost } else { state },
            audited: verdict.map(|(time, _)| time),
            heard: heard.map(|heard| heard.at),
            in_place,
        };
        Some((keeping, doubt))
    }

    /// This node's own finding, or else the majority of the others. A holder's report on itself counts only if it is
    /// a failure.
    fn verdict_on(&self, holder: &PublicKey) -> Option<(Time, bool)> {
        let mut latest = BTreeMap::new();
        for finding in self.records.audits_covering(self.policy).map(|audit| &audit.content) {
            if let Some(passed) =
                finding.verdict_on(holder).filter(|_| self.now <= finding.time.plus(self.periods.validity()))
            {
                latest.entry(finding.auditor).or_insert((finding.time, passed));
            }
        }
        let (own, confession) =
            (latest.get(self.own).copied(), latest.remove(holder).filter(|(_, passed)| !passed));
        let passed = 2 * latest.values().filter(|(_, passed)| *passed).count() > latest.len();
        let verdict = own.or(latest.into_values().filter(|it| it.1 == passed).max());
        verdict.max(confession)
    }
}
