//! Keeping blocks from a reader, and keeping erased ones out of the store.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::pack::{self, Contents, locations};
use crate::rewrite::OnDamage;
use crate::{Cid, Collected, Error, IoContext, Result, Store, durable, short_key};

/// Why a block is withheld, from the least secretive ground to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Ground {
    /// It holds credentials, and its DAG is given without it.
    Credentials,
    /// Until a date.
    Embargoed,
    /// Openly, as by a court's order.
    Blocked,
    /// Its bytes were removed for good.
    Erased,
    /// The reader is not to learn that it is here.
    Hidden,
}

/// Decides what one reader gets of a store.
pub trait Screen: Send + Sync {
    /// The error that the reader gets in place of a block, if any.
    fn refusal(&self, cid: &Cid) -> Result<Option<Error>>;

    /// Whether listings leave out what a block stands for. They do for every block that is refused.
    fn hides(&self, cid: &Cid) -> Result<bool>;
}

/// The digests of erased blocks.
#[derive(Default)]
pub(crate) struct Erased {
    /// Never read or stored.
    barred: RwLock<HashSet<[u8; 32]>>,
    /// Erased elsewhere: read if they are here, and not missed if they are not.
    excused: RwLock<HashSet<[u8; 32]>>,
    /// Likewise, but kept back elsewhere as credentials.
    left_out: RwLock<HashSet<[u8; 32]>>,
}

impl Error {
    /// The answer for a block that holds credentials.
    pub fn credentials(cid: &Cid) -> Self {
        Self::Withheld {
            ground: Ground::Credentials,
            message: format!("{cid} is withheld: it holds credentials"),
        }
    }

    /// Whether it stands for such a block.
    pub fn is_for_credentials(&self) -> bool {
        matches!(self, Self::Withheld { ground: Ground::Credentials, .. })
    }
}

fn is_among(digests: &RwLock<HashSet<[u8; 32]>>, cid: &Cid) -> bool {
    <&[u8; 32]>::try_from(cid.hash().digest()).is_ok_and(|digest| digests.read().contains(digest))
}

impl Store {
    /// A handle whose reads pass through `screen`.
    pub fn screened(&self, screen: Arc<dyn Screen>) -> Self {
        Self { screen: Some(screen), ..self.clone() }
    }

    /// A handle that reads all that is stored.
    pub fn unscreened(&self) -> Self {
        Self { screen: None, ..self.clone() }
    }

    /// Whether this handle has a screen.
    pub fn is_screened(&self) -> bool {
        self.screen.is_some()
    }

    /// Why this handle does not give a block, whether or not that is stored.
    pub fn refusal(&self, cid: &Cid) -> Result<Option<Error>> {
        self.require_not_cancelled()?;
        let refusal = self.screen.as_ref().map(|screen| screen.refusal(cid)).transpose()?.flatten();
        if refusal.is_some() || !self.is_erased(cid)? {
            return Ok(refusal);
        }
        Ok(Some(if self.is_left_out(cid)? { Error::credentials(cid) } else { Error::erased(cid) }))
    }

    /// Whether listings from this handle leave out what a block stands for.
    pub fn hides(&self, cid: &Cid) -> Result<bool> {
        self.require_not_cancelled()?;
        Ok(self.is_left_out(cid)? || self.screen.as_ref().map_or(Ok(false), |screen| screen.hides(cid))?)
    }

    /// Refuses to read or store the blocks with these digests while the store is open.
    pub fn bar(&self, digests: impl IntoIterator<Item = [u8; 32]>) {
        self.erased().barred.write().extend(digests);
    }

    /// Takes the blocks with these digests as erased, and not as missing, where they are absent.
    pub fn excuse(&self, digests: impl IntoIterator<Item = [u8; 32]>) {
        self.erased().excused.write().extend(digests);
    }

    /// Takes the blocks with these digests as kept back for their credentials, where they are absent.
    pub fn leave_out(&self, digests: impl IntoIterator<Item = [u8; 32]>) {
        self.erased().left_out.write().extend(digests);
    }

    /// Whether the block is absent, and [`Store::leave_out`] names it.
    pub fn is_left_out(&self, cid: &Cid) -> Result<bool> {
        Ok(is_among(&self.erased().left_out, cid) && !self.is_barred(cid) && self.first_place(cid)?.is_none())
    }

    /// Whether [`Store::bar`] names the block.
    pub fn is_barred(&self, cid: &Cid) -> bool {
        is_among(&self.erased().barred, cid)
    }

    /// Whether the block is absent on purpose, so that a DAG is whole without it.
    pub fn is_erased(&self, cid: &Cid) -> Result<bool> {
        let Erased { excused, left_out, .. } = self.erased();
        let may_be_absent = is_among(excused, cid) || is_among(left_out, cid);
        Ok(self.is_barred(cid) || (may_be_absent && self.first_place(cid)?.is_none()))
    }

    /// Rewrites the packs without the barred blocks, and deletes each quarantined pack that may have one.
    pub fn purge(&self) -> Result<Collected> {
        let keys: HashSet<u64> = self.erased().barred.read().iter().map(|digest| short_key(digest)).collect();
        if keys.is_empty() {
            return Ok(Collected::default());
        }
        let (sweep, mut tainted) = (self.holds().sweep(), HashSet::new());
        for key in &keys {
            for place in self.index().postings(locations::BLOCKS, *key)? {
                tainted.insert(place?.owner);
            }
        }
        let mut victims = self.pack_sizes()?;
        victims.retain(|pack| tainted.contains(&pack.number));
        let collected = self.rewrite(&sweep, victims, |_| true, OnDamage::Discard)?;
        if collected.packs_removed > 0 {
            self.clear_cache();
        }
        self.purge_quarantine(&keys).map(|()| collected)
    }

    fn purge_quarantine(&self, keys: &HashSet<u64>) -> Result<()> {
        let folder = self.quarantine_folder();
        durable::remove_drafts(&folder)?;
        for path in pack::names_in(&folder)?.iter().map(|name| folder.join(name)) {
            // Without its table, nothing says what a pack's damaged frames hold.
            let is_clean = Contents::is_stored_in(&path).context("read", &path)?
                && !Contents::read(&path)?.keys().any(|key| keys.contains(&key));
            if !is_clean {
                durable::remove(&path)?;
            }
        }
        Ok(())
    }
}
