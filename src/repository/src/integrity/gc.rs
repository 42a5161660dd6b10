//! Giving back disk space.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Observer, Result};
use warchain_store::gc;

use super::lost_files::lost_files;
use super::lost_roots::lost_roots;
use crate::handle::indexing::index_chains;
use crate::handle::rule_scope::remember_withheld;
use crate::handle::{Repository, RootKind, StateError, StateFiles, WriteRepository};
use crate::pins::originals::release_spare_originals;
use crate::pins::undo::{crawls_held_for_undo, drop_expired_holds};

/// What `gc` did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freed {
    /// Packs that were removed, rewritten or merged.
    pub packs_removed: u64,
    /// Blocks that nothing needed.
    pub blocks_removed: u64,
    /// Disk space given back.
    pub bytes_freed: i64,
}

/// Removes every block that no root needs. Refuses if any root is lost.
pub fn collect_garbage(state_files: &StateFiles, repository: &WriteRepository) -> Result<Freed> {
    let refuse = |loss: String| Err(StateError::DataMissing.because(format!("nothing is removed: {loss}")));
    lost_files(state_files)?.iter().map(ToString::to_string).try_for_each(refuse)?;
    lost_roots(repository)?.into_iter().try_for_each(refuse)?;
    repository.store.inventory().remove_pending_files()?;
    drop_expired_holds(repository)?;
    remember_withheld(repository)?;
    release_spare_originals(repository, state_files.observer)?;
    crate::access::LeftOut::forget_unused(&repository.store)?;
    let roots = repository.roots();
    let (mut loose, held) = (roots.names(RootKind::Loose)?, crawls_held_for_undo(repository)?);
    loose.retain(|name| !name.parse().is_ok_and(|root| held.contains(&root)));
    let collected = gc::collect(&repository.store, |marker| {
        let mut kept = Vec::new();
        for kind in roots.complete_kinds()? {
            kept.extend(repository.store.roots().list(&kind)?);
        }
        // The index must not be left naming a certificate that a later block has replaced.
        index_chains(repository, state_files.observer)?;
        roots.list(RootKind::Wanted)?.iter().try_for_each(|(_, root)| marker.keep_present(root))?;
        for (done, (_, root)) in (0..).zip(&kept) {
            state_files.observer.advance("marking", done, kept.len() as u64);
            marker.keep(root)?;
        }
        Ok::<_, Error>(())
    });
    let collected = collected.map_err(|error| match error.is_negative_answer() {
        true => StateError::DataMissing
            .because(format!("nothing is removed while something that is kept is not whole: {error}")),
        false => error,
    })?;
    loose.iter().try_for_each(|name| roots.remove(RootKind::Loose, name))?;
    Ok(Freed {
        packs_removed: collected.packs_removed,
        blocks_removed: collected.blocks_removed,
        bytes_freed: collected.bytes_freed,
    })
}

/// Merges small packs. A failure is only reported, since nothing depends on it.
pub fn merge_small_packs(repository: &Repository, observer: &dyn Observer) {
    if let Err(error) = gc::merge_small_packs(&repository.store) {
        observer.notice(&format!("small packs were not merged: {error}"));
    }
}
