//! What a front end in the server's own process needs beside requests.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tempfile::TempDir;

use super::repository::Repository;
use super::{Node, socket};
use crate::access::{Action, Rule, Viewer};
use crate::store::IoContext;
use crate::store::dag::BlockSource;
use crate::{Cid, Observer, Result};

impl Node {
    /// The blocks that are held here. Reading them asks no peer.
    pub(crate) fn blocks(&self) -> Result<impl BlockSource + use<>> {
        Ok(self.reading()?.store)
    }

    /// Whether the viewer has a token that opens something here.
    pub(crate) fn is_named_reader(&self) -> bool {
        let opens = |rule: &Rule| rule.tokens.iter().any(|token| self.viewer == Viewer::Token(token.sha256));
        self.served.as_ref().is_some_and(|served| served.repository().access.book().rules().iter().any(opens))
    }

    /// The crawls of the closed collection that the viewer's token opens.
    pub(crate) fn crawls_opened_by_token(&self) -> Result<HashSet<Cid>> {
        let book = self.inspecting()?.access.book();
        let opens = |rule: &&Rule| {
            rule.action == Action::Close
                && rule.tokens.iter().any(|it| self.viewer == Viewer::Token(it.sha256))
        };
        Ok(book.rules().iter().filter(opens).flat_map(|rule| rule.roots.iter().copied()).collect())
    }

    /// Whether the viewer needs their token to see a capture.
    pub(crate) fn is_opened_by_token(&self, capture: &Cid) -> Result<bool> {
        Ok(self.is_named_reader()
            && self.clone().seen_by(Viewer::Stranger).reading()?.store.hides(capture)?)
    }

    /// Has reads fail once `flag` is set. Writes and indexing are never cut short by it.
    pub(crate) fn cancelled_by(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    /// The handle through which the caller reads.
    pub(super) fn for_viewer(&self, repository: Repository) -> Repository {
        let mut repository = repository.seen_by(self.viewer);
        if let Some(flag) = &self.cancelled {
            repository.store = repository.store.cancelled_by(flag.clone());
        }
        repository
    }

    /// A private folder on the repository's disk. If the server is killed, the next one removes it.
    pub(crate) fn spool_folder(&self) -> Result<TempDir> {
        self.served.iter().try_for_each(|served| served.disk.finish_postponed())?;
        let run = socket::run_folder(&self.folder);
        Ok(TempDir::new_in(&run).context("write in", &run)?)
    }

    pub(crate) fn observer(&self) -> Arc<dyn Observer> {
        self.observer.clone()
    }
}
