//! Removing what no root needs, and merging small packs.

use std::collections::HashSet;

use crate::block::key_of;
use crate::dag::Walk;
use crate::pack::Contents;
use crate::rewrite::{OnDamage, Victim};
use crate::{Cid, Codec, Error, Result, Store};

const SMALL_PACK_BYTES: u64 = 16 << 20;
/// How many small packs may gather before [`Store::merge_small_packs`] acts.
const MAX_SMALL_PACKS: usize = 24;

/// What a collection or merge did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collected {
    /// Packs that were removed or replaced.
    pub packs_removed: u64,
    /// Blocks that were dropped.
    pub blocks_removed: u64,
    /// Disk space given back.
    pub bytes_freed: u64,
}

/// Records which blocks are in use.
pub struct Marker<'a> {
    store: &'a Store,
    walk: Walk,
    /// Short keys suffice: a collision only keeps a block too many.
    live: HashSet<u64>,
}

impl Marker<'_> {
    /// Keeps `root` and all below it. A missing or unreadable block fails the collection, since
    /// what it linked to could not be told from garbage.
    pub fn keep(&mut self, root: &Cid) -> Result<()> {
        self.walk.push(*root);
        while let Some(cid) = self.walk.next_cid() {
            self.live.insert(key_of(&cid));
            if self.store.is_erased(&cid)? {
                continue;
            }
            if Codec::of(&cid) != Some(Codec::Raw) {
                self.walk.descend(&self.store.get(&cid)?)?;
            } else if !self.store.has(&cid)? {
                return Err(Error::Missing(cid.into()));
            }
        }
        Ok(())
    }

    /// Keeps as much of a DAG as is here, for one that is still being fetched.
    pub fn keep_present(&mut self, root: &Cid) -> Result<()> {
        // A walk of its own, or `keep` would pass over a block that is missing.
        let mut walk = Walk::from_root(*root);
        while let Some(cid) = walk.next_cid() {
            self.live.extend((!self.store.is_barred(&cid)).then(|| key_of(&cid)));
            if Codec::of(&cid) != Some(Codec::Raw) {
                match self.store.get(&cid) {
                    Err(error) if !error.is_unavailable() => return Err(error),
                    block => block.iter().for_each(|block| _ = walk.descend(block)),
                }
            }
        }
        Ok(())
    }
}

impl Store {
    /// Removes every block that `mark` does not keep, and merges small packs. Writers may run
    /// meanwhile. `mark` must read the roots itself, so that none can be missed.
    pub fn collect<E: From<Error>>(
        &self,
        mark: impl FnOnce(&mut Marker) -> Result<(), E>,
    ) -> Result<Collected, E> {
        let sweep = self.holds().sweep();
        let packs = self.pack_sizes()?;
        let mut marker =
            Marker { store: self, walk: Walk::default().repeating_leaves(), live: HashSet::new() };
        mark(&mut marker)?;
        let live = marker.live;
        drop(marker.walk);

        let is_small = |pack: &Victim| pack.bytes < SMALL_PACK_BYTES;
        let merge = packs.iter().filter(|pack| is_small(pack)).count() > 1;
        let mut unseen = live.clone();
        let mut victims = Vec::new();
        for pack in packs {
            // A key that is dead, or was met in an earlier pack, is waste here.
            let contents = Contents::read(&self.packs_folder().join(&pack.name))?;
            let waste = contents.keys().filter(|key| !unseen.remove(key)).count();
            if waste > 0 || (merge && is_small(&pack)) {
                victims.push(pack);
            }
        }
        Ok(self.rewrite(&sweep, victims, |key| live.contains(&key), OnDamage::Fail)?)
    }

    /// The short keys of all that the roots of these kinds lead to, as far as it is here.
    pub(crate) fn keys_under(&self, kinds: &[String]) -> Result<HashSet<u64>> {
        let mut marker = Marker { store: self, walk: Walk::default(), live: HashSet::new() };
        for kind in kinds {
            self.roots().list(kind)?.iter().try_for_each(|(_, root)| marker.keep_present(root))?;
        }
        Ok(marker.live)
    }

    /// Merges small packs once many have gathered. A pack is merged only with others of about its
    /// own weight, so each block is rewritten a logarithmic number of times.
    pub fn merge_small_packs(&self) -> Result<Collected> {
        let Some(sweep) = self.holds().try_sweep() else { return Ok(Collected::default()) };
        let mut small = self.pack_sizes()?;
        small.retain(|pack| pack.bytes < SMALL_PACK_BYTES);
        if small.len() <= MAX_SMALL_PACKS {
            return Ok(Collected::default());
        }
        small.sort_by_key(|pack| pack.bytes);
        let (mut victims, mut total) = (Vec::new(), 0);
        for pack in small {
            if victims.len() >= MAX_SMALL_PACKS / 2 && pack.bytes > total {
                break;
            }
            total += pack.bytes;
            victims.push(pack);
        }
        self.rewrite(&sweep, victims, |_| true, OnDamage::Keep)
    }
}
