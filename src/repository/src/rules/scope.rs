//! Which roots and captures a rule covers.

use std::collections::BTreeSet;

use warchain_common::Result;
use warchain_formats::archive::Commit;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use crate::access::{Action, Coverage, RetainedHashes, Rule};
use crate::handle::Repository;
use crate::handle::kept::{all_crawls, collection_head};

/// What a collection holds now, and all that its rules have covered before.
pub fn roots_of_collection(repository: &Repository, name: &str) -> Result<Vec<Cid>> {
    let rule_set = repository.access.rule_set();
    let change = rule_set.rules().iter().filter(|rule| rule.is_for_own_collection(name));
    let mut roots = BTreeSet::from_iter(change.flat_map(|rule| &rule.roots).copied());
    if let Some(head) = collection_head(repository, name)? {
        roots.extend(versions_and_crawls(repository, &head)?);
    }
    Ok(roots.into_iter().collect())
}

/// The versions of a collection from `head` back, and their crawls; or just `head`.
pub fn versions_and_crawls(repository: &Repository, head: &Cid) -> Result<Vec<Cid>> {
    let (mut roots, mut next) = (Vec::new(), Some(*head));
    while let Some(cid) = next {
        let commit = Commit::from_block(&repository.store.get(&cid)?).ok();
        roots.extend([cid].into_iter().chain(commit.as_ref().map(|it| it.adds)));
        next = commit.and_then(|it| it.parent);
    }
    Ok(roots)
}

pub fn crawls_among(repository: &Repository, roots: &[Cid]) -> Result<Vec<Cid>> {
    let kept = all_crawls(repository)?;
    Ok(roots.iter().copied().filter(|root| kept.binary_search(root).is_ok()).collect())
}

/// The captures that a rule by URL or CID names in the catalog.
pub fn reach_of<'a>(repository: &'a Repository, rule: &Rule) -> Result<Coverage<'a>> {
    let mut reach = Coverage::new(repository.catalog(), &[]);
    reach.only_named = rule.action == Action::Allow;
    rule.prefix().iter().try_for_each(|prefix| reach.add_urls(prefix))?;
    rule.cid().iter().try_for_each(|cid| reach.add_cid(cid))?;
    reach.add_bodies(RetainedHashes::read(&repository.store, &rule.id)?.bodies);
    Ok(reach)
}
