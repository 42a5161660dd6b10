//! A sponsor's access rules hold for every copy, and for nothing else that its keeper has.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::{Error, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_repository::access::{Claims, Rule, RuleId};
use warchain_store::Cid;

use super::poll::Circle;
use crate::replicas::Demand;
use crate::repository::{COLLECTIONS, PINS, Repository, named_cids};
use crate::rules::drop_idle_exceptions;

impl Repository {
    /// Whether a rule withholds anything under one of `roots`.
    pub(super) fn is_ruled_by(&self, rule: &Rule, roots: &[Cid]) -> Result<bool> {
        if rule.is_wide() {
            return Ok(!self.roots_under(rule, roots)?.is_empty());
        }
        let mut touches = roots.iter().map(|root| Claims(self.catalog()).touches(rule, root));
        touches.find(|touches| !matches!(touches, Ok(false))).unwrap_or(Ok(false))
    }

    /// The rules in force on `roots`, without what they say of anything else.
    pub(super) fn rules_to_share(&self, roots: &[Cid]) -> Result<Vec<Rule>> {
        let (book, mut shared) = (self.access.book(), Vec::new());
        for rule in book.rules().iter().filter(|rule| !rule.has_lapsed(Time::now())) {
            if self.is_ruled_by(rule, roots)? {
                let roots = if rule.is_wide() { self.roots_under(rule, roots)? } else { Vec::new() };
                shared.push(Rule { keepers: Vec::new(), roots, ..rule.clone() });
            }
        }
        Ok(shared)
    }

    /// Those of `roots` that a wide rule covers, or in which it withholds captures: a keeper withholds all of such a one.
    fn roots_under(&self, rule: &Rule, roots: &[Cid]) -> Result<Vec<Cid>> {
        let within = HashSet::<_>::from_iter(roots);
        let mut under = Vec::from_iter(rule.roots.iter().filter(|root| within.contains(root)).copied());
        let covered = HashSet::<_>::from_iter(&rule.roots);
        for root in roots.iter().filter(|root| !covered.contains(root)) {
            under.extend(self.withholds_copies_in(rule, root)?.then_some(*root));
        }
        Ok(under)
    }

    /// The versions and crawls that this repository keeps of its own accord.
    fn own_roots(&self) -> Result<HashSet<Cid>> {
        let mut roots = HashSet::new();
        let heads = self.store.roots().list(COLLECTIONS)?.into_iter().map(|(_, head)| head);
        for pin in named_cids(&self.store, PINS)?.into_iter().chain(heads) {
            if !self.is_only_followed(&pin)? {
                roots.extend(
                    Error::if_available(self.versions_and_crawls(&pin))?.unwrap_or_else(|| vec![pin]),
                );
            }
        }
        Ok(roots)
    }
}

impl Circle<'_> {
    /// Brings the rules in line with the policies, and with who keeps copies under them.
    pub(super) fn align_rules(&self) -> Result<()> {
        let repository = &self.online.repository;
        if self.aligned_rules(repository)? != repository.access.book().rules() {
            let turn = self.online.turn()?;
            turn.set_rules(self.aligned_rules(&turn)?, self.online.node())?;
        }
        Ok(())
    }

    pub(super) fn aligned_rules(&self, repository: &Repository) -> Result<Vec<Rule>> {
        let (mut rules, kept) = (repository.access.book().rules().to_vec(), repository.kept()?);
        let (papers, roster) = (self.custody.papers.read(), self.custody.roster.read());
        // Whoever says that it keeps a copy gets the blocks, since it could not fetch or mend them otherwise.
        let keepers_of = |policy: &Demand| {
            let id = policy.id();
            BTreeSet::from_iter(
                policy
                    .circle
                    .iter()
                    .filter(|key| roster.is_keeper(key, &id))
                    .chain([&policy.sponsor])
                    .copied(),
            )
        };
        let mut own_keepers = BTreeMap::<RuleId, BTreeSet<PublicKey>>::new();
        for policy in papers.live().filter(|policy| policy.sponsor == self.custody.key) {
            policy
                .rules
                .iter()
                .for_each(|rule| own_keepers.entry(rule.id).or_default().extend(keepers_of(policy)));
        }
        for rule in rules.iter_mut().filter(|rule| rule.policy.is_none()) {
            rule.keepers = own_keepers.remove(&rule.id).into_iter().flatten().collect();
        }
        let held = Vec::from_iter(papers.policies().filter(|policy| kept.contains_key(&policy.id())));
        let own_roots =
            if held.iter().any(|it| !it.rules.is_empty()) { repository.own_roots()? } else { HashSet::new() };
        for policy in held {
            adopt(&mut rules, policy, &own_roots, &Vec::from_iter(keepers_of(policy)));
        }
        drop_idle_exceptions(&mut rules);
        Ok(rules)
    }
}

/// Replaces the rules that came with `policy`. A root that was once under them stays so, pinned by hand or not.
fn adopt(rules: &mut Vec<Rule>, policy: &Demand, own_roots: &HashSet<Cid>, keepers: &[PublicKey]) {
    let id = policy.id();
    let place = rules.iter().position(|rule| rule.policy == Some(id)).unwrap_or(rules.len());
    let old = Vec::from_iter(rules.extract_if(.., |rule| rule.policy == Some(id)));
    let covered = HashSet::<_>::from_iter(old.iter().flat_map(|rule| &rule.roots));
    let adopted = policy.rules.iter().map(|shared| {
        let rule = shared.clone().adopted(policy.sponsor, id);
        let earlier = old.iter().filter(|it| it.id == rule.id).flat_map(|it| &it.roots);
        let named = if rule.is_wide() { &shared.roots } else { &policy.roots };
        let roots =
            named.iter().filter(|root| !own_roots.contains(root) || covered.contains(root)).chain(earlier);
        Rule {
            roots: BTreeSet::from_iter(roots.copied()).into_iter().collect(),
            keepers: keepers.to_vec(),
            ..rule
        }
    });
    // Without roots, a rule by URL would hold for everything.
    rules.splice(place..place, adopted.filter(|rule| !rule.roots.is_empty()));
}
