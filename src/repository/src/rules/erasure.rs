//! Finding erased content in the packs, and removing it.

use std::collections::{BTreeSet, HashSet};

use warchain_common::text::counted;
use warchain_common::{Digest, Error, Observer, Result};
use warchain_formats::archive::Capture;
use warchain_formats::keys::SecretKey;
use warchain_store::dag::unixfs;
use warchain_store::index::IndexChanges;
use warchain_store::{Cid, purge};

use super::tombstones::{
    CLEARED, are_erasures_done, erasure_of, erasures_state, new_blocks, orders_state, sign_tombstones,
};
use crate::access::{Coverage, Erasure, RuleIndex, for_each_capture_or_continued, index_segments};
use crate::catalog::segments::later_segments;
use crate::handle::rule_scope::roots_in_scope;
use crate::handle::{Repository, WriteRepository};

pub fn needs_any(repository: &Repository, capture: &Capture, leaves: &HashSet<Digest>) -> Result<bool> {
    let original = repository.catalog().original_of(capture)?.map(|it| it.capture.payload);
    let (mut found, sent) = (false, capture.request.as_ref().and_then(|it| it.payload));
    let later =
        later_segments(repository.catalog(), capture)?.into_iter().flat_map(|it| it.parts).map(|it| it.0);
    for file in [Some(capture.payload), original, sent].into_iter().flatten().chain(later) {
        unixfs::for_each_leaf(&repository.store, &file, |cid, _| {
            found |= leaves.contains(&Digest::in_cid(cid));
            Ok::<_, Error>(())
        })?;
    }
    Ok(found)
}

pub fn has_any(repository: &Repository, root: &Cid, leaves: &HashSet<Digest>) -> Result<bool> {
    let mut pin = Coverage::new(repository.catalog(), &[]);
    pin.add_blocks(root).map(|()| !pin.leaves.is_disjoint(leaves))
}

/// Removes erased content from the packs. `key` is asked for only if a further tombstone must be signed.
pub fn purge_erased(
    repository: &WriteRepository,
    key: impl FnOnce() -> Result<SecretKey>,
    observer: &dyn Observer,
) -> Result<()> {
    if are_erasures_done(repository)? {
        return Ok(());
    }
    let (rule_set, index) = (repository.access.rule_set(), repository.catalog().index);
    let orders = || rule_set.obeyed.values().map(|it| &it.content);
    let (mut bodies, state) =
        (BTreeSet::from_iter(orders().flat_map(|it| it.bodies.clone())), orders_state(repository));
    let (mut reach, mut changes) = (Coverage::new(repository.catalog(), &[]), IndexChanges::default());

    changes.set(CLEARED, b"", erasures_state(repository)?.0);
    let holders = roots_in_scope(&repository.store)?;
    holders.kept.iter().try_for_each(|root| index_segments(repository.unfiltered().catalog(), root))?;
    for holder in holders.all() {
        if index.record(CLEARED, &holder.to_bytes())?.is_some_and(|cleared| cleared == state.0) {
            continue;
        }
        let is_whole = for_each_capture_or_continued(repository.catalog(), holder, |cid, capture| {
            if capture.body.as_ref().is_some_and(|body| bodies.contains(&body.sha256)) {
                reach.add_from(holder, cid, capture, true)?;
            } else if rule_set.is_erased_capture(cid) {
                reach.roots.insert(*holder);
                reach.add_heads(cid, capture, false)?;
            }
            Ok(())
        })?;
        if RuleIndex(repository.catalog()).add_erased_files(holder, &mut bodies, &mut reach)? && is_whole {
            changes.set(CLEARED, holder.to_bytes(), state.0);
        }
    }
    reach.finish(None)?;
    let captures = Vec::from_iter(
        reach
            .captures
            .iter()
            .filter(|(_, it)| !rule_set.is_erased_capture(&it.cid))
            .map(|(digest, _)| *digest),
    );
    let (blocks, known) =
        (new_blocks(repository, &reach), HashSet::<_>::from_iter(orders().flat_map(|it| &it.roots)));
    let has_new_root = reach.roots.iter().any(|root| !known.contains(&Digest::in_cid(root)));
    if !blocks.is_empty() || !captures.is_empty() || has_new_root {
        let key = key()?;
        // Whoever copies a new root must learn of all that it lacks.
        let lacking = if has_new_root { reach.sorted_leaves() } else { blocks };
        if !captures.is_empty() {
            observer.notice(&format!(
                "{} had erased content, which is removed again",
                counted(captures.len() as u64, "further capture")
            ));
        }
        sign_tombstones(repository, Erasure { captures, ..erasure_of(&key, &reach, lacking) }, &key)?;
    }
    purge::purge(&repository.store)?;
    Ok(index.apply(changes)?)
}

/// Makes the next purge look at every root again.
pub fn forget_purge(repository: &WriteRepository) -> Result<()> {
    if repository.access.rule_set().obeyed.is_empty() {
        return Ok(());
    }
    let mut changes = IndexChanges::default();
    changes.unset(CLEARED, b"");
    Ok(repository.catalog().index.apply(changes)?)
}
