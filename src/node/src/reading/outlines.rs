//! Pages of long histories, which are read from outlines in the index.

use std::ops::Range;
use std::time::Duration;

use warchain_changes::{History, Page, Paged, Screening};
use warchain_common::{Error, Result};
use warchain_formats::urlkey;
use warchain_repository::handle::Repository;
use warchain_store::Cid;

use super::holdings;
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
    let (holdings, hash) = (holdings::holdings(context, repository, chains)?, urlkey::hash(url));
    let screening =
        if repository.access.book().is_empty() { Screening::Nothing } else { Screening::Something };
    let (page, whole) = (Page { url, within, positions }, repository.unfiltered());
    let outliner = holdings::holdings(context, &whole, &[])?;
    // The second try follows an outline that was given up, or that a writer changed meanwhile.
    for _ in 0..2 {
        if outliner.needs_outline(&hash)? {
            write_outline(context, &whole, || outliner.outline(&hash))?;
        }
        match holdings.kept_page(&page, screening, |name, work| cached(context, name, work))? {
            Paged::Given(history) => return Ok(Some(history)),
            Paged::Doubted(position) => {
                write_outline(context, &whole, || outliner.check_outline(&hash, position))?
            }
            Paged::Unavailable => {}
        }
    }
    Ok(if let Paged::Given(history) = holdings.fresh_page(&page)? { Some(history) } else { None })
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
