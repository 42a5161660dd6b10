//! Keeping a loss out of a backup, and telling whether the backup is whole.

use std::path::Path;

use warchain_common::text::{counted, printable};
use warchain_common::{Code, Error, Result};
use warchain_store::dag::Walk;
use warchain_store::{Roots, Store};

use crate::handle::completeness::require_whole;
use crate::handle::{HasRoots, Repository, RootKind, StateError, StateFiles};
use crate::integrity::backup_update::SmallFiles;
use crate::integrity::layout::read_rules;
use crate::integrity::lost_files::lost_files;
use crate::integrity::lost_roots;

fn refusal(loss: impl std::fmt::Display) -> Error {
    StateError::DataMissing.because(format!("the backup is left as it was: {loss}"))
}

/// A backup must not lose the only copy of what the repository has lost.
pub(crate) fn require_no_loss(state_files: &StateFiles, open: &dyn Fn() -> Result<Repository>) -> Result<()> {
    Store::require_roots(state_files.folder)?;
    if let Some(loss) = lost_files(state_files)?.first() {
        return Err(refusal(loss));
    }
    let lost_roots =
        || Ok::<_, Error>(Error::if_available(lost_roots::lost_roots(&open()?))?.unwrap_or_default());
    let first = lost_roots()?;
    // A put that runs meanwhile can look like a loss for a moment.
    let second = if first.is_empty() { Vec::new() } else { lost_roots()? };
    second.into_iter().find(|loss| first.contains(loss)).map_or(Ok(()), |loss| Err(refusal(loss)))
}

/// Fails if going from the files `old` to `new` drops a root of which `new` shows no removal.
pub(crate) fn require_no_root_dropped(old: &SmallFiles, new: &SmallFiles) -> Result<()> {
    for file in old.keys().filter(|file| !new.contains_key(*file)) {
        let Some((kind, name)) = file.strip_prefix("roots/").and_then(|it| it.split_once('/')) else {
            continue;
        };
        let Some(mark) = Roots::removal_mark(kind, name) else { continue };
        // Opening a backup can finish a pin that is still unfinished in the repository.
        let is_unfinished =
            [RootKind::Pending, RootKind::Wanted].iter().any(|it| new.contains_key(&it.path(name)));
        if !new.contains_key(&mark) && !is_unfinished {
            return Err(refusal(format_args!(
                "it has {}, which the repository lacks and never removed; copy that file and the backup's packs into the repository, or name another folder",
                printable(file)
            )));
        }
    }
    Ok(())
}

/// A warning, if the backup in `folder` lacks blocks that its roots need.
pub(crate) fn missing_blocks(folder: &Path) -> Result<Option<String>> {
    let store = Store::open_without_index(folder)?;
    read_rules(folder)?.apply_to(&store);
    let (roots, mut walk, mut broken) = (store.roots(), Walk::default(), Vec::new());
    for kind in &store.typed_roots().complete_kinds()? {
        for (name, root) in roots.list(kind)? {
            walk.push(root);
            if Error::if_available(require_whole(&store, &mut walk, false))?.is_none() {
                broken.push(format!("roots/{kind}/{name}"));
                // What is left of this root must not count against the next.
                while walk.next_cid().is_some() {}
            }
        }
    }
    Ok(broken.first().map(|first| {
        format!(
            "the backup is not whole: like the repository, it lacks blocks of at least {}, such as {first}; run `warchain check --repair`, and then the backup again",
            counted(broken.len() as u64, "root")
        )
    }))
}
