//! Which earlier versions of a collection have all the content of its present one.

use std::collections::HashSet;

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{self, ChangeKind, Commit, Crawl};
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Store};

use crate::replication::records::policy::CopyPolicy;

const MAX_RECENT_ROOTS: usize = 16;

/// The fields `recent` and `covering` of the policy for `root` that follows `old`.
pub(crate) fn recent_roots(store: &Store, old: &CopyPolicy, root: Cid) -> Result<(Vec<Cid>, Vec<Digest>)> {
    if old.root == root {
        return Ok((old.recent.clone(), old.covering.clone()));
    }
    // Nobody has the crawl of a put yet.
    if Commit::read(store, &root).ok().is_none_or(|commit| commit.change == ChangeKind::Put) {
        return Ok(Default::default());
    }
    let recent =
        Vec::from_iter([old.root].into_iter().chain(old.recent.iter().copied()).take(MAX_RECENT_ROOTS));
    let (crawls, mut covering) = (HashSet::from_iter(archive::crawls_under(store, &root)?), Vec::new());
    for earlier in &recent {
        let has_all = Error::if_available(has_files_of(store, earlier, &crawls))? == Some(true);
        covering.extend(has_all.then(|| Digest::in_cid(earlier)));
    }
    Ok((recent, covering))
}

fn has_files_of(store: &Store, version: &Cid, crawls: &HashSet<Cid>) -> Result<bool> {
    let own = HashSet::from_iter(archive::crawls_under(store, version)?);
    let files = |these: &HashSet<Cid>, others: &HashSet<Cid>| -> Result<HashSet<Cid>> {
        let mut files = HashSet::new();
        for crawl in these.difference(others) {
            files.extend(Crawl::read(store, crawl)?.files.iter(store).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(files)
    };
    Ok(crawls.is_subset(&own) || files(crawls, &own)?.is_subset(&files(&own, crawls)?))
}
