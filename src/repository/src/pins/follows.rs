//! The names that are followed, and the versions that are pinned for them.

use std::collections::HashSet;

use warchain_common::{Digest, Result};
use warchain_formats::archive::{self, Commit};
use warchain_ledger::chain::HASH;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Store, typed_node};

use super::requests::requests_for;
use crate::handle::held_copies::owner_of_copy;
use crate::handle::kept::{is_only_followed, mark_root};
use crate::handle::{Repository, RootKind, WriteRepository};

typed_node!(
    "follow",
    1,
    /// A name that is pinned. Its CIDs are text, since pins of their own keep them.
    pub struct Follow {
        /// The name, and any path after it.
        pub name: String,
        /// The latest version that is whole.
        pub pinned: Option<String>,
        /// A later one that is not.
        pub wanted: Option<String>,
        /// The key that last signed for the name, and the sequence number of that record.
        pub signed: Option<(String, u64)>,
    }
);

impl Follow {
    pub fn root_name(name: &str) -> String {
        Digest::of(name.as_bytes()).to_string()
    }

    pub fn pinned(&self) -> Option<Cid> {
        self.pinned.as_ref()?.parse().ok()
    }

    pub fn wanted(&self) -> Option<Cid> {
        self.wanted.as_ref()?.parse().ok()
    }

    pub fn versions(&self) -> impl Iterator<Item = Cid> + use<> {
        self.pinned().into_iter().chain(self.wanted())
    }
}

pub fn followed_names(repository: &Repository) -> Result<Vec<Follow>> {
    repository
        .roots()
        .list(RootKind::Follows)?
        .iter()
        .map(|(_, cid)| Ok(Follow::read(&repository.store, cid)?))
        .collect()
}

pub fn follow_of(repository: &Repository, name: &str) -> Result<Option<Follow>> {
    let root = repository.roots().get(RootKind::Follows, &Follow::root_name(name))?;
    Ok(root.map(|cid| Follow::read(&repository.store, &cid)).transpose()?)
}

/// Marks a version as wanted, for a pin that goes when nothing needs it any more.
pub fn want_version(repository: &WriteRepository, version: &Cid) -> Result<()> {
    let (roots, name) = (repository.roots(), version.to_string());
    if roots.get(RootKind::Pins, &name)?.or(roots.get(RootKind::Wanted, &name)?).is_none() {
        mark_root(repository, RootKind::Followed, version)?;
    }
    Ok(roots.set(RootKind::Wanted, &name, version)?)
}

/// Drops a version's root of one kind, if it was there only for names that have moved on.
pub fn drop_version(repository: &WriteRepository, kind: RootKind, version: &Cid) -> Result<()> {
    let (roots, name) = (repository.roots(), version.to_string());
    if is_only_followed(repository, version)? && !is_followed_to(repository, version)? {
        roots.remove(kind, &name)?;
        if roots.get(RootKind::Pins, &name)?.is_none() {
            roots.remove(RootKind::Followed, &name)?;
        }
    }
    Ok(())
}

/// Whether a name, a partner or a request of the pinning service still needs a root.
pub(crate) fn is_followed_to(repository: &Repository, version: &Cid) -> Result<bool> {
    Ok(followed_names(repository)?.iter().flat_map(Follow::versions).any(|it| it == *version)
        || owner_of_copy(repository, version)?.is_some()
        || !requests_for(repository, version)?.is_empty())
}

pub fn set_follow(repository: &WriteRepository, follow: &Follow) -> Result<()> {
    let block = follow.to_block(HASH)?;
    let _held = repository.store.put([&block])?;
    Ok(repository.roots().set(RootKind::Follows, &Follow::root_name(&follow.name), block.cid())?)
}

/// Whether `ancestor` is in the history of `version`, or is that version.
pub fn descends_from(store: &Store, version: Cid, ancestor: &Cid) -> bool {
    std::iter::successors(Some(version), |cid| Commit::read(store, cid).ok()?.parent)
        .any(|cid| cid == *ancestor)
}

/// As [`descends_from`], and `version` still has every crawl of `ancestor`.
pub fn includes(store: &Store, version: Cid, ancestor: &Cid) -> bool {
    let crawls = |root| archive::crawls_under(store, root).map(HashSet::<Cid>::from_iter);
    version == *ancestor
        || (descends_from(store, version, ancestor)
            && matches!((crawls(&version), crawls(ancestor)), (Ok(new), Ok(old)) if new.is_superset(&old)))
}
