//! Signing a policy, and keeping it in step with its collection.

use std::collections::BTreeSet;

use warchain_common::{Code, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_formats::keys::SecretKey;
use warchain_repository::access::Action;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::{check_collection_name, crawls_in_pin, has_all_of, keep_root};
use warchain_repository::handle::{HasRoots, Repository, RootKind};
use warchain_repository::pins::follows::{descends_from, follow_of};
use warchain_repository::rules::scope::versions_and_crawls;
use warchain_repository::rules::sharing::rules_to_share;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, MAX_BLOCK_BYTES, Store};

use super::problems::note_policy;
use super::versions::recent_roots;
use crate::error::NodeError;
use crate::names::local::resolve_local;
use crate::pinning::size::crawl_bytes;
use crate::replication::partners::PartnerSession;
use crate::replication::records::policy::{CopyPolicy, SignedPolicy};
use crate::replication::records::signed::SignedRecord;
use crate::replication::state::ReplicationState;

/// What this node would ask for now. `bytes` is the size of `root`, if that is known.
pub(crate) fn current_policy(
    replication: &ReplicationState,
    repository: &Repository,
    name: String,
    root: Cid,
    copies: u8,
    bytes: Option<u64>,
) -> Result<CopyPolicy> {
    let has_rules = !repository.access.rule_set().rules().is_empty();
    let mut roots = if has_rules { versions_and_crawls(repository, &root)? } else { Vec::new() };
    let (rules, mut partners) = (rules_to_share(repository, &roots)?, replication.partners(repository)?);
    for closure in rules.iter().filter(|rule| rule.action == Action::Close) {
        partners.retain(|key| closure.peers.contains(key));
    }
    roots.retain(|_| !rules.is_empty());
    let records = replication.records.read();
    let old = records.policy_named(&replication.key, &name).cloned();
    // A collection that was renamed may still have the id that this name gives.
    let is_id_taken = records.policy(&CopyPolicy::id_of(&replication.key, &name)).is_some();
    let id_name = old
        .as_ref()
        .map_or_else(|| is_id_taken.then(|| format!("{name} {}", Time::now())), |old| old.id_name.clone());
    drop(records);
    let (recent, covering) =
        old.as_ref().map(|old| recent_roots(&repository.store, old, root)).transpose()?.unwrap_or_default();
    let earlier =
        BTreeSet::from_iter(old.iter().flat_map(|old| old.partners.iter().chain(&old.former)).copied());
    Ok(CopyPolicy {
        owner: replication.key,
        name,
        id_name,
        root,
        copies,
        bytes: bytes.map_or_else(|| bytes_under(&repository.store, &root), Ok)?,
        former: earlier.difference(&partners).copied().collect(),
        partners: partners.into_iter().collect(),
        issued: old.map(|old| old.issued).unwrap_or_default(),
        rules,
        roots,
        recent,
        covering,
    })
}

pub(crate) fn issue_policy(
    replication: &ReplicationState,
    repository: &Repository,
    draft: CopyPolicy,
    key: &SecretKey,
) -> Result<()> {
    let policy =
        SignedPolicy::sign(CopyPolicy { issued: Time::now().max(Time(draft.issued.0 + 1)), ..draft }, key)?;
    if policy.to_bytes()?.len() > MAX_BLOCK_BYTES {
        let name = &policy.content.name;
        return Err(NodeError::TooLarge.because(format!(
            "the policy for {name} is over 1 MiB with its rules and crawls; split the collection"
        )));
    }
    let (name, is_live) = (policy.content.name.clone(), policy.content.is_live());
    replication.records.write().add(SignedRecord::Policy(policy))?;
    note_policy(replication, repository, &name, is_live)?;
    replication.news.notify();
    Ok(())
}

/// Signs anew each own policy whose collection, rules or partners have changed.
pub(crate) fn renew_policies(session: &PartnerSession, key: &SecretKey) -> Result<()> {
    let (replication, repository) = (session.replication, &session.online.repository);
    for old in replication.own_policies() {
        if !has_all_of(repository, &old.root)? {
            continue;
        }
        restore_collection(session, &old)?;
        // A repository that was restored from an old backup must not roll the copies back.
        let head = resolve_local(repository, &old.name)
            .ok()
            .filter(|head| descends_from(&repository.store, *head, &old.root));
        let root = head.unwrap_or(old.root);
        let bytes = (root == old.root).then_some(old.bytes);
        let new = current_policy(replication, repository, old.name.clone(), root, old.copies, bytes)?;
        if new != old {
            let _writable = session.online.writing()?;
            if replication.records.read().policy(&old.id()) == Some(&old) {
                issue_policy(replication, repository, new, key)?;
            }
        }
    }
    Ok(())
}

/// Moves a collection on to the version that its policy names, once that has come back.
pub(crate) fn restore_collection(session: &PartnerSession, policy: &CopyPolicy) -> Result<()> {
    let (store, CopyPolicy { name, root, .. }) = (&session.online.repository.store, policy);
    let is_behind = || -> Result<bool> {
        // A domain that is followed looks like the name of a collection.
        let is_collection =
            check_collection_name(name).is_ok() && follow_of(&session.online.repository, name)?.is_none();
        let is_live = session.replication.records.read().policy(&policy.id()) == Some(policy);
        Ok(is_collection
            && is_live
            && store
                .typed_roots()
                .get(RootKind::Collections, name)?
                .is_none_or(|head| head != *root && descends_from(store, *root, &head)))
    };
    if is_behind()?
        && let writable = session.online.writing()?
        && is_behind()?
    {
        crawls_in_pin(store, root)?
            .iter()
            .try_for_each(|crawl| keep_root(&writable, RootKind::Pins, crawl))?;
        store.typed_roots().set(RootKind::Collections, name, root)?;
        if session.replication.own_policies().iter().all(|it| it.name != root.to_string()) {
            store.typed_roots().remove(RootKind::Pins, &root.to_string())?;
        }
        index_roots(&writable, session.online.observer())?;
    }
    Ok(())
}

/// The size of the files of the crawls under `root`, or else of its blocks.
fn bytes_under(store: &Store, root: &Cid) -> Result<u64> {
    let crawls = BTreeSet::from_iter(crawls_in_pin(store, root)?);
    let (mut bytes, mut walk) =
        (0u64, if crawls.is_empty() { Walk::from_root(*root) } else { Walk::default() });
    for crawl in &crawls {
        bytes = bytes.saturating_add(crawl_bytes(store, &Crawl::read(store, crawl)?)?);
    }
    while let Some(cid) = walk.next_cid() {
        if !store.is_erased(&cid)? {
            let block = store.get(&cid)?;
            bytes += block.data().len() as u64;
            walk.descend(&block)?;
        }
    }
    Ok(bytes)
}
