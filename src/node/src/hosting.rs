//! What a front end in the server's own process needs beside requests.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tempfile::TempDir;
use warchain_common::{Observer, Result};
use warchain_repository::access::{Action, Rule, Viewer};
use warchain_store::dag::BlockSource;
use warchain_store::{Cid, IoContext};

use crate::repository::Repository;
use crate::{Node, socket};

impl Node {
    /// The blocks that are held here. Reading them asks no peer.
    pub fn blocks(&self) -> Result<impl BlockSource + use<>> {
        Ok(self.reading()?.store)
    }

    /// Whether the viewer has a token that opens something here.
    pub fn is_named_reader(&self) -> bool {
        let opens = |rule: &Rule| rule.tokens.iter().any(|token| self.viewer == Viewer::Token(token.sha256));
        self.served.as_ref().is_some_and(|served| served.repository().access.book().rules().iter().any(opens))
    }

    /// The crawls of the closed collection that the viewer's token opens.
    pub fn crawls_opened_by_token(&self) -> Result<HashSet<Cid>> {
        let book = self.inspecting()?.access.book();
        let opens = |rule: &&Rule| {
            rule.action == Action::Close
                && rule.tokens.iter().any(|it| self.viewer == Viewer::Token(it.sha256))
        };
        Ok(book.rules().iter().filter(opens).flat_map(|rule| rule.roots.iter().copied()).collect())
    }

    /// Whether the viewer needs their token to see a capture.
    pub fn is_opened_by_token(&self, capture: &Cid) -> Result<bool> {
        Ok(self.is_named_reader()
            && self.clone().seen_by(Viewer::Stranger).reading()?.store.hides(capture)?)
    }

    /// Has reads fail once `flag` is set. Writes and indexing are never cut short by it.
    pub fn cancelled_by(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    /// The handle through which the caller reads.
    pub(crate) fn for_viewer(&self, repository: Repository) -> Repository {
        let mut repository = repository.seen_by(self.viewer);
        if let Some(flag) = &self.cancelled {
            repository.store = repository.store.cancelled_by(flag.clone());
        }
        repository
    }

    /// A private folder on the repository's disk. If the server is killed, the next one removes it.
    pub fn spool_folder(&self) -> Result<TempDir> {
        self.served.iter().try_for_each(|served| served.disk.finish_postponed())?;
        let run = socket::run_folder(&self.folder);
        Ok(TempDir::new_in(&run).context("write in", &run)?)
    }

    pub fn observer(&self) -> Arc<dyn Observer> {
        self.observer.clone()
    }
}
