//! Which rules go with a copy to a partner.

use std::collections::HashSet;

use warchain_common::{Error, Result, Time};
use warchain_store::Cid;

use super::scope::versions_and_crawls;
use super::shared_records::withholds_copies_in;
use crate::access::{Rule, RuleIndex};
use crate::handle::Repository;
use crate::handle::kept::{is_only_followed, named_cids};
use crate::handle::roots::RootKind;

/// Whether a rule withholds anything under one of `roots`.
pub fn is_ruled_by(repository: &Repository, rule: &Rule, roots: &[Cid]) -> Result<bool> {
    if rule.is_wide() {
        return Ok(!roots_under(repository, rule, roots)?.is_empty());
    }
    let mut touches = roots.iter().map(|root| RuleIndex(repository.catalog()).touches(rule, root));
    touches.find(|touches| !matches!(touches, Ok(false))).unwrap_or(Ok(false))
}

/// The rules in force on `roots`, without what they say of anything else.
pub fn rules_to_share(repository: &Repository, roots: &[Cid]) -> Result<Vec<Rule>> {
    let (rule_set, mut shared) = (repository.access.rule_set(), Vec::new());
    for rule in rule_set.rules().iter().filter(|rule| !rule.has_lapsed(Time::now())) {
        if is_ruled_by(repository, rule, roots)? {
            let roots = if rule.is_wide() { roots_under(repository, rule, roots)? } else { Vec::new() };
            shared.push(Rule { replica_holders: Vec::new(), roots, ..rule.clone() });
        }
    }
    Ok(shared)
}

/// Those of `roots` that a wide rule covers, or in which it withholds any capture. A holder withholds each entirely.
fn roots_under(repository: &Repository, rule: &Rule, roots: &[Cid]) -> Result<Vec<Cid>> {
    let within = HashSet::<_>::from_iter(roots);
    let mut under = Vec::from_iter(rule.roots.iter().filter(|root| within.contains(root)).copied());
    let covered = HashSet::<_>::from_iter(&rule.roots);
    for root in roots.iter().filter(|root| !covered.contains(root)) {
        under.extend(withholds_copies_in(repository, rule, root)?.then_some(*root));
    }
    Ok(under)
}

/// The versions and crawls that this repository keeps of its own accord.
pub fn own_roots(repository: &Repository) -> Result<HashSet<Cid>> {
    let mut roots = HashSet::new();
    let heads = repository.roots().list(RootKind::Collections)?.into_iter().map(|(_, head)| head);
    for pin in named_cids(&repository.store, RootKind::Pins)?.into_iter().chain(heads) {
        if !is_only_followed(repository, &pin)? {
            roots.extend(
                Error::if_available(versions_and_crawls(repository, &pin))?.unwrap_or_else(|| vec![pin]),
            );
        }
    }
    Ok(roots)
}
