//! The link from a crawl whose inner WACZ packages were stored unread to the crawl that has their captures.
//!
//! A committed crawl cannot gain captures. So they form a second crawl, which shares the rules and the pin of the first.

use warchain_common::Result;
use warchain_formats::archive;
use warchain_store::{Cid, Store};

use super::kept::{identity_cid, named_cids};
use super::{HasRoots, Repository, RootKind};
use crate::access::Rule;

/// The crawls with unread packages that nobody has tried to unpack.
pub fn crawls_to_unpack(repository: &Repository) -> Result<Vec<Cid>> {
    let mut crawls = repository.catalog().crawls_with_unread_packages()?;
    if !crawls.is_empty() {
        let tried = named_cids(&repository.store, RootKind::Unpacked)?;
        crawls.retain(|crawl| !tried.contains(crawl));
    }
    Ok(crawls)
}

/// The link keeps no block, so that `unpacked` can be removed like any crawl. `None` says that nothing was readable.
pub fn link_unpacked(repository: &Repository, crawl: &Cid, unpacked: Option<Cid>) -> Result<()> {
    let link = identity_cid(&unpacked.map(|it| it.to_bytes()).unwrap_or_default());
    Ok(repository.roots().set(RootKind::Unpacked, &crawl.to_string(), &link)?)
}

/// The pinned crawl that was made of the packages in `crawl`.
pub fn unpacked_crawl(store: &Store, crawl: &Cid) -> Result<Option<Cid>> {
    let roots = store.typed_roots();
    let link = roots.get(RootKind::Unpacked, &crawl.to_string())?;
    match link.and_then(|link| Cid::read_bytes(link.hash().digest()).ok()) {
        Some(unpacked) if roots.has(RootKind::Pins, &unpacked)? => Ok(Some(unpacked)),
        _ => Ok(None),
    }
}

/// The crawls whose captures a reader expects under `root`.
pub fn crawls_to_read(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
    let mut crawls = archive::visible_crawls_under(store, root)?;
    if let Some(unpacked) = unpacked_crawl(store, root)?
        && !store.hides(&unpacked)?
    {
        crawls.push(unpacked);
    }
    Ok(crawls)
}

/// Extends this repository's own rules on `crawl` to `unpacked`.
pub fn share_rules(rules: &mut [Rule], crawl: &Cid, unpacked: Cid) {
    for rule in rules.iter_mut().filter(|rule| rule.from.is_none() && rule.roots.contains(crawl)) {
        if !rule.roots.contains(&unpacked) {
            rule.roots.push(unpacked);
        }
    }
}

/// As [`share_rules`], for every link.
pub(crate) fn share_all_rules(store: &Store, rules: &mut [Rule]) -> Result<()> {
    for crawl in named_cids(store, RootKind::Unpacked)? {
        unpacked_crawl(store, &crawl)?.into_iter().for_each(|unpacked| share_rules(rules, &crawl, unpacked));
    }
    Ok(())
}
