//! Bringing all else in line with a collection's new version. Every step can be repeated.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use warchain_common::{Error, Result, Time};
use warchain_formats::archive::{self, ChangeKind, Commit, as_raw_block};
use warchain_ledger::chain::HASH;
use warchain_network::Config;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::keep_root;
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::pins::release::release_pins;
use warchain_repository::pins::undo::{UndoHold, undo_hold_of};
use warchain_repository::rules::update::{extend_rules, set_rules};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::list::List;

use crate::access::enforce::enforce_erasures_again;
use crate::access::staff::rename_in_tokens;
use crate::chain::pending::detach_pending;
use crate::context::Context;
use crate::jobs::watches::list::rename_in_watches;
use crate::names::local::publications;
use crate::names::publish::rename_in_publications;
use crate::replication::owner::changes::{copies_of, update_policy};

/// The name of the root that points at a version whose change is not finished.
pub(crate) const CHANGE_ROOT: &str = "collection";

/// Does nothing unless a change has begun.
pub(crate) fn finish_change(context: &Context, repository: &WriteRepository) -> Result<()> {
    let (store, roots, observer) = (&repository.store, repository.roots(), &*context.observer);
    let Some(version) = roots.get(RootKind::Changing, CHANGE_ROOT)? else { return Ok(()) };
    let commit = Commit::read(store, &version)?;
    let parent = commit.parent.map(|parent| Commit::read(store, &parent)).transpose()?;
    let (name, old_name) = (&commit.collection, &parent.as_ref().unwrap_or(&commit).collection);
    let before = commit.parent.map(|it| archive::crawls_under(store, &it)).transpose()?.unwrap_or_default();
    let after = archive::crawls_under(store, &version)?;
    let (joining, leaving) = (only_in(&after, &before), only_in(&before, &after));
    let is_delete = commit.change == ChangeKind::Delete;
    let undone = undone_by(repository, &commit)?.map(|(cid, _)| cid);
    let undone_hold = undone.map(|it| undo_hold_of(repository, &it)).transpose()?.flatten();

    // The rules come first, so that nothing is listed before it is withheld.
    let mut rules = repository.access.rule_set().rules().to_vec();
    rules
        .iter_mut()
        .filter(|rule| rule.is_for_own_collection(old_name))
        .for_each(|rule| rule.target = name.clone());
    set_rules(repository, rules, observer)?;
    extend_rules(repository, name, &[&joining[..], &[version]].concat(), observer)?;
    if (is_delete || !leaving.is_empty()) && undo_hold_of(repository, &version)?.is_none() {
        hold_for_undo(context, repository, version, &leaving, is_delete.then_some(name))?;
    }
    detach_pending(repository, old_name)?;
    if !joining.is_empty() {
        joining.iter().try_for_each(|crawl| keep_root(repository, RootKind::Pins, crawl))?;
        enforce_erasures_again(context, repository)?;
    }
    index_roots(repository, observer)?;

    if is_delete {
        labels_following(repository, name)?
            .iter()
            .try_for_each(|(label, _)| roots.remove(RootKind::Names, label))?;
        roots.remove(RootKind::Collections, name)?;
    } else {
        roots.set(RootKind::Collections, name, &version)?;
    }
    if name != old_name {
        rename_in_publications(repository, old_name, name)?;
        rename_in_tokens(repository, old_name, name)?;
        rename_in_watches(context, old_name, name)?;
        roots.remove(RootKind::Collections, old_name)?;
    }
    for (label, publication) in undone_hold.iter().flat_map(|hold| &hold.names) {
        if roots.get(RootKind::Names, label)?.is_none() {
            roots.set(RootKind::Names, label, publication)?;
        }
    }
    let copies = if is_delete { Some(0) } else { undone_hold.map(|hold| hold.copies).filter(|it| *it > 0) };
    update_policy(context, repository, [old_name, name], version, copies)?;

    let (in_collections, mut unneeded) = (crawls_in_collections(repository)?, Vec::new());
    for crawl in leaving.iter().filter(|crawl| !in_collections.contains_key(crawl)) {
        unneeded.extend(reason_to_stay_pinned(repository, crawl)?.is_none().then_some(*crawl));
    }
    release_pins(repository, &unneeded, observer)?;
    undone.iter().try_for_each(|it| roots.remove(RootKind::Undo, &it.to_string()))?;
    roots.remove(RootKind::Changing, CHANGE_ROOT)?;
    index_roots(repository, observer)
}

/// The version whose change an undo takes back.
pub(super) fn undone_by(repository: &Repository, undo: &Commit) -> Result<Option<(Cid, Commit)>> {
    let Some((head, restored)) = undo.parent.zip(undo.restores) else { return Ok(None) };
    let mut changes = archive::changes_in_force(&repository.store, head);
    changes.find(|it| !matches!(it, Ok((_, commit)) if commit.parent != Some(restored))).transpose()
}

/// Those of `these` that `others` lacks, in their order.
pub(crate) fn only_in(these: &[Cid], others: &[Cid]) -> Vec<Cid> {
    let others = HashSet::<_>::from_iter(others);
    these.iter().filter(|it| !others.contains(it)).copied().collect()
}

/// Each crawl of this repository's own collections, with their names.
pub(crate) fn crawls_in_collections(repository: &Repository) -> Result<BTreeMap<Cid, Vec<String>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (name, head) in repository.roots().list(RootKind::Collections)? {
        for crawl in Error::if_available(archive::crawls_under(&repository.store, &head))?.unwrap_or_default()
        {
            found.entry(crawl).or_default().push(name.clone());
        }
    }
    Ok(found)
}

/// Why a crawl keeps its own pin when it leaves its last collection.
pub(crate) fn reason_to_stay_pinned(repository: &Repository, crawl: &Cid) -> Result<Option<&'static str>> {
    Ok(if repository.roots().has(RootKind::Standalone, crawl)? {
        Some("it was pinned by itself before it joined a collection; `warchain pin rm` removes that pin")
    } else if repository.roots().has(RootKind::Pending, crawl)? {
        Some("its commit is pending; `warchain pin rm` removes its pin after that")
    } else {
        None
    })
}

/// The label and the publication of each IPNS name that follows a collection.
pub(crate) fn labels_following(repository: &Repository, name: &str) -> Result<Vec<(String, Cid)>> {
    let following =
        publications(repository)?.into_iter().filter(|(_, it)| it.collection.as_deref() == Some(name));
    following.map(|(label, publication)| Ok((label, *publication.to_block(HASH)?.cid()))).collect()
}

/// Until when a change that is made now can be undone.
pub(crate) fn undo_deadline(context: &Context) -> Result<Time> {
    let config = context
        .server
        .as_ref()
        .map_or_else(|| Config::read(&context.folder), |it| Ok(it.network.config.clone()))?;
    Ok(Time::now().whole_seconds().plus(Duration::from_secs(config.undo_seconds.into())))
}

fn hold_for_undo(
    context: &Context,
    repository: &WriteRepository,
    version: Cid,
    leaving: &[Cid],
    deleted: Option<&String>,
) -> Result<()> {
    let (store, mut blocks, (kind, v)) = (&repository.store, Vec::new(), Default::default());
    let versions = archive::history(store, version).map(|it| it.map(|(cid, _)| as_raw_block(&cid)));
    let hold = UndoHold {
        kind,
        v,
        version,
        until: undo_deadline(context)?,
        crawls: List::write(leaving.iter().copied(), HASH, &mut blocks)?,
        history: List::write(versions.collect::<Result<Vec<_>>>()?.into_iter().rev(), HASH, &mut blocks)?,
        copies: deleted.map(|name| copies_of(context, repository, name)).transpose()?.map_or(0, |it| it.0),
        names: deleted.map(|name| labels_following(repository, name)).transpose()?.unwrap_or_default(),
    };
    let root = hold.write(HASH, &mut blocks)?;
    let _held = store.put(&blocks)?;
    Ok(repository.roots().set(RootKind::Undo, &version.to_string(), &root)?)
}
