//! An owner's access rules hold for every copy, and for nothing else that its holder has.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::Result;
use warchain_formats::keys::PublicKey;
use warchain_repository::access::{Rule, RuleId};
use warchain_repository::handle::Repository;
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::rules::sharing;
use warchain_repository::rules::update::{drop_idle_exceptions, set_rules};
use warchain_store::Cid;

use super::partners::PartnerSession;
use super::records::policy::CopyPolicy;

/// Brings the rules in line with the policies, and with who keeps copies under them.
pub(crate) fn align_rules(session: &PartnerSession) -> Result<()> {
    let repository = &session.online.repository;
    if aligned_rules(session, repository)? != repository.access.rule_set().rules() {
        let writable = session.online.writing()?;
        set_rules(&writable, aligned_rules(session, &writable)?, session.online.observer())?;
    }
    Ok(())
}

pub(crate) fn aligned_rules(session: &PartnerSession, repository: &Repository) -> Result<Vec<Rule>> {
    let (mut rules, kept) = (repository.access.rule_set().rules().to_vec(), held_copies(repository)?);
    let (records, roster) = (session.replication.records.read(), session.replication.roster.read());
    // Whoever says that it keeps a copy gets the blocks, since it could not fetch or repair them otherwise.
    let holders_of = |policy: &CopyPolicy| {
        let id = policy.id();
        BTreeSet::from_iter(
            policy.partners.iter().filter(|key| roster.is_holder(key, &id)).chain([&policy.owner]).copied(),
        )
    };
    let mut own_holders = BTreeMap::<RuleId, BTreeSet<PublicKey>>::new();
    for policy in records.live().filter(|policy| policy.owner == session.replication.key) {
        policy
            .rules
            .iter()
            .for_each(|rule| own_holders.entry(rule.id).or_default().extend(holders_of(policy)));
    }
    for rule in rules.iter_mut().filter(|rule| rule.policy.is_none()) {
        rule.replica_holders = own_holders.remove(&rule.id).into_iter().flatten().collect();
    }
    let held = Vec::from_iter(records.policies().filter(|policy| kept.contains_key(&policy.id())));
    let own_roots = if held.iter().any(|it| !it.rules.is_empty()) {
        sharing::own_roots(repository)?
    } else {
        HashSet::new()
    };
    for policy in held {
        adopt(&mut rules, policy, &own_roots, &Vec::from_iter(holders_of(policy)));
    }
    drop_idle_exceptions(&mut rules);
    Ok(rules)
}

/// Replaces the rules that came with `policy`. A root that was once under them stays so, pinned by hand or not.
fn adopt(rules: &mut Vec<Rule>, policy: &CopyPolicy, own_roots: &HashSet<Cid>, holders: &[PublicKey]) {
    let id = policy.id();
    let place = rules.iter().position(|rule| rule.policy == Some(id)).unwrap_or(rules.len());
    let old = Vec::from_iter(rules.extract_if(.., |rule| rule.policy == Some(id)));
    let covered = HashSet::<_>::from_iter(old.iter().flat_map(|rule| &rule.roots));
    let adopted = policy.rules.iter().map(|shared| {
        let rule = shared.clone().adopted(policy.owner, id);
        let earlier = old.iter().filter(|it| it.id == rule.id).flat_map(|it| &it.roots);
        let named = if rule.is_wide() { &shared.roots } else { &policy.roots };
        let roots =
            named.iter().filter(|root| !own_roots.contains(root) || covered.contains(root)).chain(earlier);
        Rule {
            roots: BTreeSet::from_iter(roots.copied()).into_iter().collect(),
            replica_holders: holders.to_vec(),
            ..rule
        }
    });
    // Without roots, a rule by URL would hold for everything.
    rules.splice(place..place, adopted.filter(|rule| !rule.roots.is_empty()));
}
