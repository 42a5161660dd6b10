//! Pages of long histories, which are read from outlines in the index.

use std::ops::Range;
use std::time::Duration;

use warchain_changes::{History, PageForms, PageOutcome, PageRequest};
use warchain_common::{Error, Result};
use warchain_repository::handle::Repository;
use warchain_store::Cid;

use super::sources::sources_in;
use crate::context::Context;
use crate::context::cache::cached;

/// An index stops working after a failed write, and a reader must not cause that by filling the disk.
const MIN_FREE_BYTES: u64 = 256 << 20;

/// `None` if the whole history must be read for this page.
pub(crate) fn outlined_page(
    context: &Context,
    repository: &Repository,
    url: &str,
    within: Duration,
    chains: &[Cid],
    positions: Range<u64>,
) -> Result<Option<History>> {
    let (sources, whole) = (sources_in(context, repository, chains)?, repository.unfiltered());
    let (outliner, has_rules) = (sources_in(context, &whole, &[])?, !repository.access.rule_set().is_empty());
    let outlined = PageForms::of(&outliner, url)?;
    if outlined.was_costly {
        write_outline(context, &whole, || warchain_changes::keep_findings(&outliner, url))?;
    }
    // The forms differ from the outline's for a reader who may not see the captures that keep them apart.
    let (forms, hashes) = (PageForms::of(&sources, url)?, &outlined.hashes);
    let page = PageRequest { forms: &forms, within, positions };
    // The second try follows an outline that was given up, or that a writer changed meanwhile.
    for _ in 0..2 {
        if warchain_changes::needs_outline(&outliner, hashes)? {
            write_outline(context, &whole, || warchain_changes::update_outline(&outliner, hashes))?;
        }
        match warchain_changes::kept_page(&sources, &page, has_rules, |name, work| {
            cached(context, name, work)
        })? {
            PageOutcome::Found(history) => return Ok(Some(history)),
            PageOutcome::Stale(position) => write_outline(context, &whole, || {
                warchain_changes::check_outline(&outliner, hashes, position)
            })?,
            PageOutcome::Unavailable => {}
        }
    }
    let PageOutcome::Found(history) = warchain_changes::fresh_page(&sources, &page)? else { return Ok(None) };
    Ok(Some(history))
}

/// Does `work` if this is a server that can write to its index. No answer depends on it.
fn write_outline(
    context: &Context,
    repository: &Repository,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let has_room = |disk: rustix::fs::StatVfs| disk.f_bavail.saturating_mul(disk.f_frsize) >= MIN_FREE_BYTES;
    let Some(server) = &context.server else { return Ok(()) };
    if !repository.store.is_writable() || !rustix::fs::statvfs(&context.folder).is_ok_and(has_room) {
        return Ok(());
    }
    let _indexing = repository.indexing.lock();
    let outcome = Error::if_available(work()).map(drop);
    server.note(outcome.as_ref().copied());
    outcome
}
