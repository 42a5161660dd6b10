//! Telling where a rule on one collection or crawl withholds the same captures in another.

use warchain_common::text::counted;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::crawls_under;
use warchain_store::{Cid, short_key};

use crate::access::{CopyIndex, Rule, RuleIndex};
use crate::handle::Repository;
use crate::handle::kept::all_crawls;
use crate::handle::roots::RootKind;

/// Whether a rule on other crawls withholds some of the captures of `root`.
pub fn withholds_copies_in(repository: &Repository, rule: &Rule, root: &Cid) -> Result<bool> {
    Ok(rule.is_wide()
        && RuleIndex(repository.catalog()).touches(rule, root)?
        && !repository.access.rule_set().excepts_copies(rule, short_key(root.hash().digest())))
}

/// Whether any rule on other crawls withholds captures of `root`.
pub fn has_withheld_copies(repository: &Repository, root: &Cid) -> Result<bool> {
    let rule_set = repository.access.rule_set();
    let in_force = rule_set.rules().iter().filter(|rule| !rule.has_lapsed(Time::now()));
    let mut withholds = in_force.map(|rule| withholds_copies_in(repository, rule, root));
    withholds.find(|it| !matches!(it, Ok(false))).unwrap_or(Ok(false))
}

/// The warnings of a put whose crawl shares captures with a withheld one, or is withheld and shares them.
pub fn warnings_of_shared_captures(
    repository: &Repository,
    crawl: &Cid,
    collection: Option<&str>,
) -> Result<Vec<String>> {
    let (rule_set, mut warnings) = (repository.access.rule_set(), Vec::new());
    let in_force =
        rule_set.rules().iter().filter(|it| it.is_wide() && it.withholds() && !it.has_lapsed(Time::now()));
    let (own, others): (Vec<_>, Vec<_>) =
        in_force.partition(|rule| collection.is_some_and(|name| rule.is_for_own_collection(name)));
    for rule in others.into_iter().filter(|rule| rule.target != crawl.to_string()) {
        let Rule { id, target, .. } = rule;
        if rule.roots.contains(crawl) {
            warnings.push(format!(
                    "the rule {id} on {target} withholds this crawl wherever it is put; `warchain access rm {id}` lifts it"
                ));
        } else if withholds_copies_in(repository, rule, crawl)? {
            warnings.push(format!(
                    "the rule {id} on {target} withholds captures that this crawl has too, and they stay withheld; `warchain access allow {crawl}` opens them"
                ));
        }
    }
    if let Some(rule) = own.first() {
        warnings.extend(warnings_of_reach(repository, rule, &[*crawl])?);
    }
    Ok(warnings)
}

/// The warnings of an add whose files contain withheld content.
pub fn warnings_of_withheld_files(repository: &Repository, root: &Cid) -> Result<Vec<String>> {
    let (rule_set, mut warnings) = (repository.access.rule_set(), Vec::new());
    for rule in rule_set.rules().iter().filter(|it| it.withholds() && !it.has_lapsed(Time::now())) {
        if RuleIndex(repository.catalog()).touches(rule, root)? {
            let Rule { id, target, .. } = rule;
            warnings.push(format!(
                "the rule {id} on {target} withholds content that was added, and holds for those files too"
            ));
        }
    }
    Ok(warnings)
}

/// Names the other crawls and collections in which `rule` withholds captures of `crawls`.
pub(crate) fn warnings_of_reach(repository: &Repository, rule: &Rule, crawls: &[Cid]) -> Result<Vec<String>> {
    let (mut touched, mut warnings) = (Vec::new(), Vec::new());
    for other in all_crawls(repository)? {
        if withholds_copies_in(repository, rule, &other)? && !rule.roots.contains(&other) {
            let mut overlaps =
                crawls.iter().map(|crawl| CopyIndex(repository.catalog()).overlap(crawl, &other));
            touched.extend(overlaps.find(|it| !matches!(it, Ok(false))).transpose()?.map(|_| other));
        }
    }
    warnings.extend(touched.first().map(|first| {
        let others = counted(touched.len() as u64, "other crawl");
        format!("some of its captures are also in {others}, such as {first}, and are withheld there too")
    }));
    for (name, head) in repository
        .roots()
        .list(RootKind::Collections)?
        .into_iter()
        .filter(|_| rule.is_for_own_collection(&rule.target))
    {
        let members = Error::if_available(crawls_under(&repository.store, &head))?.unwrap_or_default();
        if let Some(crawl) = members.iter().find(|it| name != rule.target && crawls.binary_search(it).is_ok())
        {
            warnings.push(format!("{crawl} is also in the collection {name}, and is withheld there too"));
        }
    }
    Ok(warnings)
}
