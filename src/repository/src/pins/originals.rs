//! Keeping the originals of revisits when the crawls that hold them are not kept.
//!
//! They are listed in a crawl without files, so that the catalog and gc treat them like any other.

use std::collections::{BTreeSet, HashSet};

use warchain_common::{Error, Observer, Result, Time};
use warchain_formats::archive::{Capture, Crawl};
use warchain_ledger::chain::HASH;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::list::List;
use warchain_store::{Cid, Store};

use super::undo::crawls_held_for_undo;
use crate::handle::completeness::count_captures;
use crate::handle::indexing::index_roots;
use crate::handle::kept::{mark_released, pins_and_crawls};
use crate::handle::{Repository, RootKind, WriteRepository};

/// The revisits under `owner`, which is a crawl or one capture.
pub fn revisits_in(store: &Store, owner: &Cid) -> Result<Vec<(Cid, Capture)>> {
    let block = store.get(owner)?;
    let Ok(crawl) = Crawl::from_block(&block) else {
        return Ok(Capture::from_block(&block)
            .into_iter()
            .filter(Capture::is_revisit)
            .map(|it| (*owner, it))
            .collect());
    };
    crawl
        .read_captures(store)
        .filter(|it| it.as_ref().map_or(true, |(_, capture)| capture.is_revisit()))
        .collect()
}

/// Adds to the originals that are kept for `owner`.
pub fn keep_originals(
    repository: &WriteRepository,
    owner: &Cid,
    mut originals: BTreeSet<Cid>,
    observer: &dyn Observer,
) -> Result<()> {
    let (store, roots, name) = (&repository.store, repository.roots(), owner.to_string());
    let earlier = roots.get(RootKind::Originals, &name)?;
    for cid in
        earlier.map(|it| Crawl::read(store, &it)).transpose()?.iter().flat_map(|it| it.captures.iter(store))
    {
        originals.insert(cid?);
    }
    let order =
        |cid: Cid| Capture::read(store, &cid).map(|it| (it.url_order(), Time::sort_key(it.time), cid));
    let sorted: BTreeSet<_> = originals.into_iter().map(order).collect::<Result<_, _>>()?;
    let (mut blocks, (kind, v)) = (Vec::new(), Default::default());
    let files = List::write([], HASH, &mut blocks)?;
    let captures = List::write(sorted.into_iter().map(|(.., cid)| cid), HASH, &mut blocks)?;
    let crawl = Crawl { kind, v, files, captures }.write(HASH, &mut blocks)?;
    let _held = store.put(&blocks)?;
    mark_released(repository, earlier)?;
    roots.set(RootKind::Originals, &name, &crawl)?;
    index_roots(repository, observer)
}

/// Has the catalog list a fetched crawl until the next gc, since a file is verified through it.
pub fn index_until_gc(
    repository: &WriteRepository,
    file: &Cid,
    crawl: &Cid,
    observer: &dyn Observer,
) -> Result<()> {
    count_captures(&repository.store, &[*crawl])?;
    mark_released(repository, repository.roots().get(RootKind::Originals, &file.to_string())?)?;
    repository.roots().set(RootKind::Originals, &file.to_string(), crawl)?;
    index_roots(repository, observer)
}

/// Lets go of originals whose revisits are no longer kept.
pub(crate) fn release_spare_originals(repository: &WriteRepository, observer: &dyn Observer) -> Result<()> {
    let roots = repository.roots();
    let mut spare = roots.list(RootKind::Originals)?;
    if spare.is_empty() {
        return Ok(());
    }
    let (pinned, held) = (pins_and_crawls(&repository.store)?, crawls_held_for_undo(repository)?);
    let kept: HashSet<_> = pinned.union(&held).map(Cid::to_string).collect();
    spare.retain(|(owner, _)| !kept.contains(owner));
    for (owner, originals) in spare {
        // Another crawl may have found its originals here, and so never fetched them itself.
        rescue_originals(repository, &[originals], observer)?;
        mark_released(repository, [originals])?;
        roots.remove(RootKind::Originals, &owner)?;
    }
    index_roots(repository, observer)
}

/// Keeps those captures of `leaving` that a revisit which stays would otherwise lose.
pub(crate) fn rescue_originals(
    repository: &WriteRepository,
    leaving: &[Cid],
    observer: &dyn Observer,
) -> Result<()> {
    let needed = needed_originals(repository, leaving)?;
    needed
        .into_iter()
        .try_for_each(|(owner, originals)| keep_originals(repository, &owner, originals, observer))
}

/// Each crawl that stays and has revisits of captures in `leaving`, with those captures.
pub fn needed_originals(repository: &Repository, leaving: &[Cid]) -> Result<Vec<(Cid, BTreeSet<Cid>)>> {
    if leaving.is_empty() {
        return Ok(Vec::new());
    }
    let (mut owners, catalog) = (pins_and_crawls(&repository.store)?, repository.catalog());
    let (unaffected, leaving, mut found) =
        (catalog.crawls_without_revisits()?, HashSet::<_>::from_iter(leaving), Vec::new());
    owners.retain(|owner| !leaving.contains(owner) && !unaffected.contains(owner));
    for owner in owners {
        let mut needed = BTreeSet::new();
        for (_, revisit) in Error::if_available(revisits_in(&repository.store, &owner))?.unwrap_or_default() {
            let Some(original) = catalog.original_of(&revisit)? else { continue };
            let staying = catalog.original_among(&revisit, &|crawl| !leaving.contains(crawl))?;
            needed.extend(staying.is_none_or(|it| it.cid != original.cid).then_some(original.cid));
        }
        found.extend((!needed.is_empty()).then_some((owner, needed)));
    }
    Ok(found)
}
