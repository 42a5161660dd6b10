//! The store's access filter and its lists of erased blocks, applied to reads.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::RwLock;

use super::filter::{AccessFilter, Erased};
use crate::{Cid, Error, Result, Store};

fn is_listed(digests: &RwLock<HashSet<[u8; 32]>>, cid: &Cid) -> bool {
    <&[u8; 32]>::try_from(cid.hash().digest()).is_ok_and(|digest| digests.read().contains(digest))
}

impl Store {
    /// A handle whose reads pass through `filter`.
    pub fn filtered(&self, filter: Arc<dyn AccessFilter>) -> Self {
        Self { filter: Some(filter), ..self.clone() }
    }

    /// A handle that reads all that is stored.
    pub fn unfiltered(&self) -> Self {
        Self { filter: None, ..self.clone() }
    }

    /// Whether this handle has an access filter.
    pub fn is_filtered(&self) -> bool {
        self.filter.is_some()
    }

    /// Why this handle does not give a block, whether or not that is stored.
    pub fn refusal(&self, cid: &Cid) -> Result<Option<Error>> {
        self.require_not_cancelled()?;
        let refusal = self.filter.as_ref().map(|filter| filter.refusal(cid)).transpose()?.flatten();
        if refusal.is_some() || !self.is_erased(cid)? {
            return Ok(refusal);
        }
        Ok(Some(if self.is_omitted(cid)? { Error::credentials(cid) } else { Error::erased(cid) }))
    }

    /// Whether listings from this handle leave out what a block stands for.
    pub fn hides(&self, cid: &Cid) -> Result<bool> {
        self.require_not_cancelled()?;
        Ok(self.is_omitted(cid)? || self.filter.as_ref().map_or(Ok(false), |filter| filter.hides(cid))?)
    }

    /// Refuses to read or store the blocks with these digests while the store is open.
    pub fn ban(&self, digests: impl IntoIterator<Item = [u8; 32]>) {
        self.erased().banned.write().extend(digests);
    }

    /// Treats the blocks with these digests, if absent, as erased and not as missing.
    pub fn mark_erased_elsewhere(&self, digests: impl IntoIterator<Item = [u8; 32]>) {
        self.erased().erased_elsewhere.write().extend(digests);
    }

    /// Treats the blocks with these digests, if absent, as withheld for their credentials.
    pub fn mark_omitted(&self, digests: impl IntoIterator<Item = [u8; 32]>) {
        self.erased().omitted.write().extend(digests);
    }

    /// Whether the block is absent, and [`Store::mark_omitted`] names it.
    pub fn is_omitted(&self, cid: &Cid) -> Result<bool> {
        Ok(is_listed(&self.erased().omitted, cid)
            && !self.is_banned(cid)
            && self.reader().first_place(cid)?.is_none())
    }

    /// Whether [`Store::ban`] names the block.
    pub fn is_banned(&self, cid: &Cid) -> bool {
        is_listed(&self.erased().banned, cid)
    }

    /// Whether the block is absent on purpose, so that a DAG is whole without it.
    pub fn is_erased(&self, cid: &Cid) -> Result<bool> {
        let Erased { erased_elsewhere, omitted, .. } = self.erased();
        let may_be_absent = is_listed(erased_elsewhere, cid) || is_listed(omitted, cid);
        Ok(self.is_banned(cid) || (may_be_absent && self.reader().first_place(cid)?.is_none()))
    }
}
