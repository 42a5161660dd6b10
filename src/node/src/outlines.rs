//! When the outlines of long histories are written: as batches are indexed, and when a server is asked for one.

use std::ops::Range;
use std::time::Duration;

use warchain_changes::{History, Holdings, Page, Paged, Screening};
use warchain_common::{Error, Result};
use warchain_formats::urlkey;
use warchain_store::Cid;

use crate::Node;
use crate::repository::Repository;

/// An index takes no more work once a write has failed, and a mere reader must not bring that about.
const MIN_FREE_BYTES: u64 = 256 << 20;

impl Node {
    /// `None` if the page takes the whole history.
    pub(crate) fn outlined_page(
        &self,
        repository: &Repository,
        url: &str,
        within: Duration,
        chains: &[Cid],
        positions: Range<u64>,
    ) -> Result<Option<History>> {
        let (holdings, hash) = (self.holdings(repository, chains)?, urlkey::hash(url));
        let screening =
            if repository.access.book().is_empty() { Screening::Nothing } else { Screening::Something };
        let (page, whole) = (Page { url, within, positions }, repository.unscreened());
        let keeper = self.holdings(&whole, &[])?;
        // The second try follows an outline that was given up, or that a writer changed meanwhile.
        for _ in 0..2 {
            if keeper.needs_outline(&hash)? {
                self.as_keeper(&whole, || keeper.outline(&hash))?;
            }
            match holdings.kept_page(&page, screening, |name, work| self.remembering(name, work))? {
                Paged::Given(history) => return Ok(Some(history)),
                Paged::Doubted(position) => {
                    self.as_keeper(&whole, || keeper.check_outline(&hash, position))?
                }
                Paged::Unavailable => {}
            }
        }
        Ok(if let Paged::Given(history) = holdings.fresh_page(&page)? { Some(history) } else { None })
    }

    /// Does `work` if this is a server that can write to its index. No answer depends on it.
    fn as_keeper(&self, repository: &Repository, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let has_room =
            |disk: rustix::fs::StatVfs| disk.f_bavail.saturating_mul(disk.f_frsize) >= MIN_FREE_BYTES;
        let Some(served) = &self.served else { return Ok(()) };
        if !repository.store.is_writable() || !rustix::fs::statvfs(&self.folder).is_ok_and(has_room) {
            return Ok(());
        }
        let _indexing = repository.indexing.lock();
        let outcome = Error::if_available(work()).map(drop);
        served.note(outcome.as_ref().copied());
        outcome
    }
}

impl Repository {
    /// Runs `index`, and outlines the batches that it adds. For the holder of the `indexing` lock.
    pub(crate) fn outlining(&self, index: impl FnOnce() -> Result<()>) -> Result<()> {
        let first = self.ledger().batch_count()?;
        index()?;
        let (numbers, whole) = (first..self.ledger().batch_count()?, self.unscreened());
        if numbers.is_empty() {
            return Ok(());
        }
        let (store, catalog, ledger) = (&whole.store, whole.catalog(), whole.ledger());
        let (trusted, scratch) = (whole.trust(None)?, store.folder());
        Holdings { store, catalog, ledger, trusted, scratch, observer: &() }.outline_batches(numbers)
    }
}
