//! Which roots and captures a rule covers.

use std::collections::BTreeSet;

use warchain_common::Result;
use warchain_formats::archive::{self, Commit};
use warchain_store::Cid;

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

/// The versions of a collection from `head` back, and the crawls that it has now; or just `head`.
pub fn versions_and_crawls(repository: &Repository, head: &Cid) -> Result<Vec<Cid>> {
    let store = &repository.store;
    if Commit::from_block(&store.get(head)?).is_err() {
        return Ok(vec![*head]);
    }
    let versions = archive::history(store, *head).map(|version| version.map(|(cid, _)| cid));
    versions.chain(archive::crawls_under(store, head)?.into_iter().map(Ok)).collect()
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
