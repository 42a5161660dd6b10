//! Changing the set of rules.

use std::collections::{BTreeSet, HashSet};

use warchain_common::text::{counted, excerpt};
use warchain_common::{Code, Digest, Observer, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_formats::keys::{self, PublicKey};
use warchain_ledger::chain::HashScheme;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, short_key};

use super::request::{MAX_NAMED, NamedCapture, NewToken, RuleChange, RuleRequest};
use super::scope::versions_and_crawls;
use super::scope::{crawls_among, reach_of};
use super::shared_records::warnings_of_reach;
use crate::access::{Action, Coverage, ReaderToken, RetainedHashes, Rule, RuleIndex, TargetKind};
use crate::handle::codes::StateError;
use crate::handle::held_copies::held_copies;
use crate::handle::indexing::index_roots;
use crate::handle::kept::collection_head;
use crate::handle::rule_scope::roots_in_scope;
use crate::handle::unpacked::share_all_rules;
use crate::handle::{Repository, WriteRepository};

const MAX_RULES: usize = 10_000;

/// Adds `rule`, which was made from `request`, in place of any like it for the same target.
pub fn apply_rule(
    repository: &WriteRepository,
    mut rule: Rule,
    request: &RuleRequest,
    observer: &dyn Observer,
) -> Result<RuleChange> {
    let (mut rules, mut change) = (repository.access.rule_set().rules().to_vec(), RuleChange::default());
    // An embargo and a closure are separate rules, so that ending one does not end the other.
    let family = |rule: &Rule| if rule.action == Action::Exclude { Action::Block } else { rule.action };
    let is_replaced = |old: &Rule| {
        !old.action.is_for_credentials()
            && (rule.action == Action::Allow || old.action == Action::Allow || family(old) == family(&rule))
    };
    change.lifted.extend(
        rules.extract_if(.., |old| old.from.is_none() && old.has_target_of(&rule) && is_replaced(old)),
    );
    if rule.action == Action::Allow && rule.is_wide() && change.lifted.is_empty() {
        change.warnings = release_former_members(repository, &mut rules, &rule.roots)?;
        set_rules(repository, rules.clone(), observer)?;
    }
    if let Some(old) = change.lifted.pop_if(|_| rule.action == Action::Close) {
        rule = Rule { roots: rule.roots, ..old };
    }
    // The holders of copies go on repairing each other.
    rule.replica_holders
        .extend(change.lifted.iter().flat_map(|old| old.replica_holders.clone()).collect::<BTreeSet<_>>());

    let mut reach = None;
    if rule.is_wide() {
        for crawl in crawls_among(repository, &rule.roots)? {
            change.captures += Crawl::read(&repository.store, &crawl)?.captures.count;
        }
    } else {
        if rule.withholds() {
            RetainedHashes::inherit(&repository.store, &rule, &repository.access.rule_set())?;
        }
        let reach = reach.insert(reach_of(repository, &rule)?);
        reach.finish(rule.prefix().as_ref())?;
        let shared = reach.captures.values().filter(|it| it.is_shared);
        change.shared = shared.clone().take(MAX_NAMED).map(NamedCapture::from).collect();
        change.shared_captures = shared.count() as u64;
        change.captures = reach.captures.len() as u64 - change.shared_captures;
        change.copies.extend(reach.copies.iter().filter(|_| rule.action != Action::Allow).cloned());
    }
    match rule.action {
        Action::Allow => add_exceptions(repository, &mut rule, &rules, reach.as_ref(), &mut change)?,
        Action::Close => set_readers(repository, &mut rule, request, &mut change)?,
        _ if rule.is_wide() && rule.roots.is_empty() => change
            .warnings
            .push(format!("there is no collection {} yet; the rule holds from its first put", rule.target)),
        _ if change.captures == 0 && reach.is_some_and(|it| it.leaves.is_empty()) => {
            change.warnings.push("nothing here matches it yet; the rule holds for what comes later".into())
        }
        _ => {}
    }
    if rule.action != Action::Allow || !rule.excepts.is_empty() {
        rules.push(rule.clone());
        change.rule = Some(rule);
    }
    set_rules(repository, rules, observer)?;
    if let Some(rule) = change.rule.as_ref().filter(|rule| rule.is_wide() && rule.withholds()) {
        change.warnings.extend(warnings_of_reach(repository, rule, &crawls_among(repository, &rule.roots)?)?);
    }
    Ok(change)
}

/// Takes each of `crawls` from under the rules of the collections that it has left, and says so.
fn release_former_members(
    repository: &Repository,
    rules: &mut [Rule],
    crawls: &[Cid],
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for rule in rules.iter_mut().filter(|it| it.withholds() && it.is_for_own_collection(&it.target)) {
        let mut left = HashSet::<_>::from_iter(crawls.iter().filter(|it| rule.roots.contains(it)));
        if !left.is_empty() {
            if let Some(head) = collection_head(repository, &rule.target)? {
                versions_and_crawls(repository, &head)?.iter().for_each(|it| _ = left.remove(it));
            }
            rule.roots.retain(|root| !left.contains(root));
            let (id, target, crawls) = (rule.id, &rule.target, counted(left.len() as u64, "crawl"));
            notes.extend(
                (!left.is_empty())
                    .then(|| format!("the rule {id} no longer reaches {crawls} that left {target}")),
            );
        }
    }
    Ok(notes)
}

/// Replaces the rules. The index is prepared before the file is written, so no rule is ever half in force.
pub fn set_rules(repository: &WriteRepository, mut rules: Vec<Rule>, observer: &dyn Observer) -> Result<()> {
    drop_idle_exceptions(&mut rules);
    share_all_rules(&repository.store, &mut rules)?;
    let old = repository.access.rule_set();
    if rules == old.rules() {
        return Ok(());
    }
    if rules.len() > MAX_RULES.max(old.rules().len()) {
        return Err(StateError::RulesRefused
            .because(format!("a repository has at most {MAX_RULES} rules; name a shorter prefix")));
    }
    let (rule_set, indexing) = (old.with_rules(rules), repository.indexing.lock());
    RuleIndex(repository.catalog()).prepare(&rule_set, &roots_in_scope(&repository.store)?)?;
    rule_set.write_rules(repository.store.folder())?;
    repository.access.replace(rule_set);
    drop(indexing);
    index_roots(repository, observer)
}

/// Brings a collection's new crawl and version under the rules for that collection.
pub fn extend_rules(
    repository: &WriteRepository,
    collection: &str,
    roots: &[Cid],
    observer: &dyn Observer,
) -> Result<()> {
    let mut rules = repository.access.rule_set().rules().to_vec();
    for rule in
        rules.iter_mut().filter(|rule| rule.is_for_own_collection(collection) && rule.follows_collection())
    {
        rule.roots.extend(Vec::from_iter(roots.iter().filter(|root| !rule.roots.contains(root))));
    }
    set_rules(repository, rules, observer)
}

/// Makes `allow` an exception to each rule that reaches its target, except for narrower rules.
fn add_exceptions(
    repository: &WriteRepository,
    allow: &mut Rule,
    rules: &[Rule],
    reach: Option<&Coverage>,
    change: &mut RuleChange,
) -> Result<()> {
    let (claims, rule_set, mut reaching) =
        (RuleIndex(repository.catalog()), repository.access.rule_set(), HashSet::new());
    let named = reach
        .iter()
        .flat_map(|it| it.captures.iter().filter(|(_, it)| !it.is_shared).map(|(digest, _)| digest));
    for digest in
        named.chain(reach.iter().flat_map(|it| &it.bodies)).chain(&allow.cid().as_ref().map(Digest::in_cid))
    {
        reaching.extend(claims.rules_on(digest)?);
    }
    for holder in reach.iter().flat_map(|it| &it.roots).chain(&allow.roots) {
        reaching.extend(rule_set.rules_over(short_key(holder.hash().digest())).map(|rule| rule.id));
    }
    let kept = held_copies(repository)?;
    // Lifting a collection's own rule must not also open what another collection withholds in it.
    let is_lifting = change.lifted.iter().any(Rule::withholds);
    for rule in rules.iter().filter(|rule| rule.withholds() && !rule.has_lapsed(Time::now())) {
        if allow.is_wide() && rule.is_wide() && has_copies_among(repository, rule, &allow.roots)? {
            match is_lifting {
                true => _ = reaching.insert(rule.id),
                false => allow.excepts.push(rule.id),
            }
        }
        if rule.is_wide() && has_copies_among(repository, rule, allow.cid().as_slice())? {
            reaching.insert(rule.id);
        }
        if allow.excepts.contains(&rule.id) && !reaching.contains(&rule.id) {
            continue;
        }
        let prefixes = rule.prefix().zip(allow.prefix());
        let is_around = prefixes.as_ref().is_some_and(|(outer, inner)| inner.is_inside(outer));
        let is_narrower = prefixes.is_some_and(|(inner, outer)| inner.is_inside(&outer))
            || (rule.cid().is_some() && allow.prefix().is_some() && allow.kind != TargetKind::Url);
        if !is_around && !reaching.contains(&rule.id) {
            continue;
        }
        if let Some(owner) = rule.policy.and_then(|id| kept.get(&id)).map(|copy| copy.owner) {
            change.warnings.push(format!(
                "the rule {} on {} still holds, and only {owner} can lift it",
                rule.id, rule.target
            ));
            continue;
        }
        match is_narrower || allow.is_wide() || rule.action == Action::Close {
            true => change.warnings.push(format!(
                "the rule {} on {} still holds; `warchain access rm` lifts it",
                rule.id, rule.target
            )),
            false => allow.excepts.push(rule.id),
        }
    }
    if reach.is_some_and(|it| it.captures.values().any(|it| rule_set.is_erased_capture(&it.cid))) {
        change.warnings.push("what was erased stays erased".into());
    }
    if change.lifted.is_empty() && allow.excepts.is_empty() && change.warnings.is_empty() {
        change.warnings.push("no rule withholds it, so nothing changes".into());
    }
    Ok(())
}

fn has_copies_among(repository: &Repository, rule: &Rule, roots: &[Cid]) -> Result<bool> {
    let mut touches = roots.iter().map(|root| RuleIndex(repository.catalog()).touches(rule, root));
    touches.find(|touches| !matches!(touches, Ok(false))).unwrap_or(Ok(false))
}

/// Changes who may read a closed collection.
fn set_readers(
    repository: &WriteRepository,
    rule: &mut Rule,
    request: &RuleRequest,
    change: &mut RuleChange,
) -> Result<()> {
    name_readers(rule, request, change)?;
    let mut public = 0;
    for root in &rule.roots {
        let batches = repository.ledger().batches_of(root)?;
        public +=
            u64::from(batches.iter().any(|it| it.commitment.batch.statement.scheme == HashScheme::Plain));
    }
    if public > 0 {
        change.warnings.push(format!(
                "closing cannot hide earlier commits: the chain has plain hashes for {}, by which anyone can test a guess at a URL or a text",
                counted(public, "crawl")
            ));
    }
    if rule.roots.is_empty() {
        change.warnings.push(format!(
            "{0} has no crawl yet; `warchain put --collection {0}` commits keyed hashes from now on",
            rule.target
        ));
    }
    Ok(())
}

/// Adds the peers and tokens that a request names, and removes those that it revokes.
pub fn name_readers(rule: &mut Rule, request: &RuleRequest, change: &mut RuleChange) -> Result<()> {
    for name in &request.revoke {
        let before = rule.peers.len() + rule.tokens.len();
        rule.tokens.retain(|token| token.label != *name);
        rule.peers.retain(|peer| PublicKey::of_key_or_peer(name).ok() != Some(*peer));
        if rule.peers.len() + rule.tokens.len() == before {
            return Err(StateError::RulesRefused.because(format!(
                "{:?} is no token or peer of {}; `warchain access ls` lists them",
                excerpt(name),
                rule.target
            )));
        }
    }
    rule.replica_holders.retain(|holder| {
        !request.revoke.iter().any(|name| PublicKey::of_key_or_peer(name).ok() == Some(*holder))
    });
    rule.peers = BTreeSet::from_iter([&rule.peers[..], &request.peers].concat()).into_iter().collect();
    for label in BTreeSet::from_iter(request.tokens.iter().cloned()) {
        warchain_store::check_root_name(&label)?;
        let token = hex::encode(keys::random::<32>()?);
        rule.tokens.retain(|old| old.label != label);
        rule.tokens.push(ReaderToken { label: label.clone(), sha256: Digest::of(token.as_bytes()) });
        change.tokens.push(NewToken { label, token });
    }
    Ok(())
}

/// An exception ends with the last of the rules that it was made to.
pub fn drop_idle_exceptions(rules: &mut Vec<Rule>) {
    let ids = HashSet::<_>::from_iter(rules.iter().map(|rule| rule.id));
    rules.retain(|rule| rule.action != Action::Allow || rule.excepts.iter().any(|id| ids.contains(id)));
}
