//! Which pins, crawls and collections a repository keeps.

use std::collections::BTreeSet;

use cid::multihash::Multihash;
use warchain_common::{Code, Error, Result, Time};
use warchain_formats::archive::{self, Commit, Crawl};
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Codec, Store};

use super::codes::StateError;
use super::roots::{HasRoots, RootKind};
use super::{Repository, WriteRepository};
use crate::access::Viewer;

/// The identity CID of no bytes, for a root that keeps nothing.
pub(crate) const NOTHING: &str = "bafkqaaa";
const IDENTITY_HASH: u64 = 0;

/// A CID that contains a key or another CID, for a root that keeps no block.
pub(crate) fn identity_cid(bytes: &[u8]) -> Cid {
    Cid::new_v1(
        Codec::Raw as u64,
        Multihash::wrap(IDENTITY_HASH, bytes).expect("a key or a CID fits a multihash"),
    )
}

pub fn is_only_followed(repository: &Repository, pin: &Cid) -> Result<bool> {
    Ok(repository.roots().has(RootKind::Followed, pin)?)
}

/// Whether a root of this node's own is here, and no longer being fetched.
pub fn has_all_of(repository: &Repository, root: &Cid) -> Result<bool> {
    Ok(repository.store.has(root)? && !repository.roots().has(RootKind::Wanted, root)?)
}

pub fn check_collection_name(name: &str) -> Result<()> {
    warchain_store::check_root_name(name)?;
    match warchain_store::parse_cid(name) {
        Ok(_) => {
            Err(StateError::InvalidName
                .because(format!("{name} cannot name a collection, since it is a CID")))
        }
        Err(_) => Ok(()),
    }
}

pub fn mark_released(repository: &Repository, crawls: impl IntoIterator<Item = Cid>) -> Result<()> {
    crawls.into_iter().try_for_each(|crawl| mark_root(repository, RootKind::Released, &crawl))
}

/// All that belongs in the catalog, and every pin.
pub(crate) fn kept_crawls(store: &Store) -> Result<BTreeSet<Cid>> {
    let originals = store.typed_roots().list(RootKind::Originals)?.into_iter().map(|(_, crawl)| crawl);
    Ok(pins_and_crawls(store)?.into_iter().chain(originals).collect())
}

/// Keeps `cid` under its own name. Such a pin stays even if a followed name moves on from it.
pub fn keep_root(repository: &WriteRepository, kind: RootKind, cid: &Cid) -> Result<()> {
    let (roots, name) = (repository.store.typed_roots(), cid.to_string());
    if [RootKind::Pins, RootKind::Wanted].contains(&kind) && is_only_followed(repository, cid)? {
        roots.remove(RootKind::Followed, &name)?;
    }
    if !matches!(roots.get(kind, &name), Ok(Some(kept)) if kept == *cid) {
        roots.set(kind, &name, cid)?;
    }
    Ok(())
}

/// Sets a root that is named by `cid`, and keeps nothing.
pub fn mark_root(repository: &Repository, kind: RootKind, cid: &Cid) -> Result<()> {
    Ok(repository.store.typed_roots().set(kind, &cid.to_string(), &warchain_store::parse_cid(NOTHING)?)?)
}

/// Every kept crawl once, in the order of their CIDs.
pub fn all_crawls(repository: &Repository) -> Result<Vec<Cid>> {
    crawls_in_store(&repository.store)
}

/// The roots of a kind that are named by their own CID, without opening each file.
pub fn named_cids(store: &Store, kind: RootKind) -> Result<Vec<Cid>> {
    Ok(store.typed_roots().names(kind)?.iter().filter_map(|name| name.parse().ok()).collect())
}

fn crawls_in_store(store: &Store) -> Result<Vec<Cid>> {
    let mut crawls = Vec::new();
    for pin in named_cids(store, RootKind::Pins)? {
        crawls.extend(Error::if_available(crawls_in_pin(store, &pin))?.unwrap_or_default());
    }
    crawls.sort();
    crawls.dedup();
    Ok(crawls)
}

/// Every pin, and every crawl under one.
pub(crate) fn pins_and_crawls(store: &Store) -> Result<BTreeSet<Cid>> {
    Ok(named_cids(store, RootKind::Pins)?.into_iter().chain(crawls_in_store(store)?).collect())
}

/// None if the pin is a plain file.
pub fn crawls_in_pin(store: &Store, pin: &Cid) -> Result<Vec<Cid>> {
    if store.is_erased(pin)? {
        return Ok(Vec::new());
    }
    match cbor::type_of(&store.get_cached(pin)?).as_deref() {
        Some(Crawl::TYPE | Commit::TYPE) => archive::crawls_under(store, pin),
        _ => Ok(Vec::new()),
    }
}

/// The latest version of this repository's own collection of that name, if there is one.
pub fn collection_head(repository: &Repository, name: &str) -> Result<Option<Cid>> {
    let is_name = warchain_store::check_root_name(name).is_ok();
    let head = if is_name { repository.roots().get(RootKind::Collections, name)? } else { None };
    let refusal = head
        .filter(|_| repository.viewer != Some(Viewer::Owner))
        .map(|head| repository.store.refusal(&head))
        .transpose()?;
    Ok(head.filter(|_| !refusal.flatten().is_some_and(|it| it.is_hidden())))
}

/// The present name of the collection that was called `name` at `since` or later, if no collection has that name now.
pub fn renamed_to(repository: &Repository, name: &str, since: Time) -> Result<Option<String>> {
    if repository.roots().get(RootKind::Collections, name)?.is_some() {
        return Ok(None);
    }
    for (present, head) in repository.roots().list(RootKind::Collections)? {
        if was_called(&repository.store, head, name, since)? {
            return Ok(Some(present));
        }
    }
    Ok(None)
}

/// Whether the collection at `head` had this name at `since` or later.
pub fn was_called(store: &Store, head: Cid, name: &str, since: Time) -> Result<bool> {
    for version in archive::history(store, head) {
        match Error::if_available(version)? {
            Some((_, commit)) if commit.collection == name => return Ok(true),
            Some((_, commit)) if commit.time >= since.whole_seconds() => {}
            _ => break,
        }
    }
    Ok(false)
}

/// Notes that `derived` has some of the files of `source`. The note keeps no block.
pub fn link_derived(repository: &WriteRepository, derived: &Cid, source: &Cid) -> Result<()> {
    Ok(repository.roots().set(RootKind::Derived, &derived.to_string(), &identity_cid(&source.to_bytes()))?)
}

/// The crawl that `derived` was made from.
pub fn source_of_derived(repository: &Repository, derived: &Cid) -> Result<Option<Cid>> {
    let link = repository.roots().get(RootKind::Derived, &derived.to_string())?;
    Ok(link.and_then(|link| Cid::read_bytes(link.hash().digest()).ok()))
}
