//! The parts of a repository that comparisons read.

use std::path::Path;

use warchain_common::{Digest, Error, Observer, Result};
use warchain_formats::archive::{Capture, document};
use warchain_formats::article;
use warchain_ledger::chain::{Entries, Entry, HashScheme, MAX_BATCH_ENTRIES, Statement};
use warchain_ledger::index::{LedgerIndex, TrustedChains};
use warchain_repository::catalog::Catalog;
use warchain_store::{Cid, Store};

pub struct Sources<'a> {
    pub store: &'a Store,
    pub catalog: Catalog<'a>,
    pub ledger: LedgerIndex<'a>,
    pub trusted: TrustedChains,
    pub scratch: &'a Path,
    pub observer: &'a dyn Observer,
}

/// A crawl's document hashes: from the ledger where it has them, and otherwise from the bodies.
pub struct DocumentHashes<'a> {
    store: &'a Store,
    statements: Vec<Statement>,
    open: Option<(u64, Option<Entries>)>,
}

impl<'a> Sources<'a> {
    pub fn document_hashes(&self, root: &Cid) -> Result<DocumentHashes<'a>> {
        let batches = Error::if_available(self.ledger.batches_of(root))?.unwrap_or_default();
        // Anyone can start a chain, and commit any hash on it.
        let trusted = batches.into_iter().filter(|recorded| self.trusted.contains(&recorded.chain));
        let statements = trusted
            .map(|it| it.commitment.batch.statement)
            .filter(|it| it.extractor == article::VERSION && it.scheme == HashScheme::Plain);
        Ok(DocumentHashes { store: self.store, statements: statements.collect(), open: None })
    }
}

impl DocumentHashes<'_> {
    /// The document hash of the capture at `position` in the crawl. A revisit has none.
    pub fn at(&mut self, position: u64, cid: &Cid, capture: &Capture) -> Result<Option<Digest>> {
        match self.committed(position, cid)?.filter(|_| !capture.correction.has_other_body) {
            None => document::hash_stored(capture, self.store),
            committed => Ok(committed),
        }
    }

    /// As [`DocumentHashes::at`], where that needs no body to be read.
    pub fn committed(&mut self, position: u64, cid: &Cid) -> Result<Option<Digest>> {
        let entry = self.entry(position)?.filter(|entry| entry.capture == Digest::in_cid(cid));
        Ok(entry.and_then(|entry| entry.document))
    }

    fn entry(&mut self, position: u64) -> Result<Option<Entry>> {
        let (batch, place) = (position / MAX_BATCH_ENTRIES as u64, position % MAX_BATCH_ENTRIES as u64);
        if self.open.as_ref().is_none_or(|(open, _)| *open != batch) {
            let statement = self.statements.iter().find(|statement| u64::from(statement.index) == batch);
            let entries = statement.map(|statement| Entries::read(self.store, statement)).transpose();
            self.open = Some((batch, Error::if_available(entries)?.flatten()));
        }
        Ok(self.open.as_ref().and_then(|(_, entries)| entries.as_ref()?.get(place as u32).ok()))
    }
}
