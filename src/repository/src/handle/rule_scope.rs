//! The roots whose blocks rules and erasures must reach, pinned or not.

use std::collections::{BTreeSet, HashSet};

use warchain_common::{Error, Result};
use warchain_formats::archive::{Capture, Commit};
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Codec, Store, short_key};

use super::Repository;
use super::kept::{crawls_in_pin, mark_root, named_cids};
use super::roots::{HasRoots, RootKind};
use crate::access::{RetainedHashes, StoredRoots};

/// Whether what comes for this root must be kept from strangers until its rules are resolved.
pub fn is_under_rules(repository: &Repository, root: &Cid) -> bool {
    repository.access.rule_set().rules().iter().any(|rule| rule.withholds() && rule.roots.contains(root))
}

pub fn hide_unfinished_pins(repository: &Repository) -> Result<()> {
    for root in named_cids(&repository.store, RootKind::Wanted)?
        .into_iter()
        .filter(|root| is_under_rules(repository, root))
    {
        let (mut walk, mut keys) = (Walk::from_root(root), HashSet::new());
        while let Some(cid) = walk.next_cid() {
            keys.insert(short_key(cid.hash().digest()));
            if Codec::of(&cid) != Some(Codec::Raw) {
                Error::if_available(repository.store.get(&cid))?
                    .iter()
                    .for_each(|block| _ = walk.descend(block));
            }
        }
        repository.access.temporary.arriving.write().insert(root, keys);
    }
    Ok(())
}

/// Keeps the hashes of what rules withhold, before `gc` removes any of it.
pub(crate) fn remember_withheld(repository: &Repository) -> Result<()> {
    let _indexing = repository.indexing.lock();
    RetainedHashes::update(
        repository.catalog(),
        &repository.access.rule_set(),
        &roots_in_scope(&repository.store)?,
    )
}

/// Notes that blocks under these roots are here though no pin keeps them.
pub fn mark_loose(repository: &Repository, roots: &[Cid]) -> Result<()> {
    for root in roots {
        if !repository.roots().has(RootKind::Loose, root)? {
            mark_root(repository, RootKind::Loose, root)?;
        }
    }
    Ok(())
}

/// Every root whose blocks a rule may have to reach.
pub fn roots_in_scope(store: &Store) -> Result<StoredRoots> {
    let (mut kept, mut loose) = (BTreeSet::new(), BTreeSet::new());
    loose.extend(store.typed_roots().list(RootKind::Originals)?.into_iter().map(|(_, crawl)| crawl));
    for kind in [RootKind::Pins, RootKind::Pending, RootKind::Wanted, RootKind::Loose] {
        for root in named_cids(store, kind)? {
            let Some(block) = Error::if_available(store.get_cached(&root))? else { continue };
            let set =
                if [RootKind::Pins, RootKind::Pending].contains(&kind) { &mut kept } else { &mut loose };
            match cbor::type_of(&block).as_deref() {
                Some(Commit::TYPE) => match crawls_in_pin(store, &root) {
                    Err(error) if error.is_io_failure() => return Err(error),
                    crawls => set.extend(crawls.unwrap_or_default()),
                },
                Some(Capture::TYPE) => _ = loose.insert(root),
                _ => _ = set.insert(root),
            }
        }
    }
    Ok(StoredRoots { kept, loose })
}
