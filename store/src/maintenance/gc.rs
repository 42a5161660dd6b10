//! Removing what no root needs, and merging small packs.

use std::collections::{BTreeSet, HashSet};

use super::copier::Plan;
use super::rewrite::{OnDamage, rewrite};
use crate::block::key_of;
use crate::dag::{self, Walk};
use crate::pack::Contents;
use crate::store::IndexedPack;
use crate::{Cid, Codec, Collected, Error, Result, Store};

const SMALL_PACK_BYTES: u64 = 16 << 20;
/// How many small packs may gather before [`merge_small_packs`] acts.
const MAX_SMALL_PACKS: usize = 24;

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
            self.live.extend((!self.store.is_banned(&cid)).then(|| key_of(&cid)));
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

/// Removes every block that `mark` does not keep, and merges small packs. Writers may run
/// meanwhile. `mark` must read the roots itself, so that none can be missed.
pub fn collect<E: From<Error>>(
    store: &Store,
    mark: impl FnOnce(&mut Marker) -> Result<(), E>,
) -> Result<Collected, E> {
    let sweep = store.leases().sweep();
    let mut packs = store.pack_sizes()?;
    let mut marker = Marker { store, walk: Walk::default().repeating_leaves(), live: HashSet::new() };
    mark(&mut marker)?;
    let live = marker.live;
    drop(marker.walk);

    let is_small = |pack: &IndexedPack| pack.bytes < SMALL_PACK_BYTES;
    let merge = packs.iter().filter(|pack| is_small(pack)).count() > 1;
    let wasteful = wasteful_packs(store, &packs, &live)?;
    packs.retain(|pack| wasteful.contains(&pack.number) || (merge && is_small(pack)));
    Ok(rewrite(store, &sweep, packs, &Plan::new(store, &|key| live.contains(&key)), OnDamage::Fail)?)
}

/// The packs that hold a block which is not in use or which another pack has too, and those whose deltas or
/// dictionaries need a block that goes. Of two copies the whole one stays, since it may be a base.
fn wasteful_packs(store: &Store, packs: &[IndexedPack], live: &HashSet<u64>) -> Result<HashSet<u32>> {
    let read = |pack: &IndexedPack| Contents::read(&store.packs_folder().join(&pack.name));
    let (mut unseen, mut wasteful, mut with_deltas) = (live.clone(), HashSet::new(), Vec::new());
    for pack in packs {
        let contents = read(pack)?;
        let waste = contents.blocks().filter(|(key, base)| base.is_none() && !unseen.remove(key)).count();
        wasteful
            .extend((waste > 0 || contents.samples().any(|key| !live.contains(&key))).then_some(pack.number));
        with_deltas.extend(contents.bases().next().map(|_| pack));
    }
    let mut seen_deltas = HashSet::new();
    for pack in with_deltas {
        let is_whole_and_live = |key| live.contains(&key) && !unseen.contains(&key);
        let mut is_needed =
            |key, base| is_whole_and_live(base) && unseen.contains(&key) && seen_deltas.insert(key);
        let waste = read(pack)?
            .blocks()
            .filter(|(key, base)| base.is_some_and(|base| !is_needed(*key, base)))
            .count();
        wasteful.extend((waste > 0).then_some(pack.number));
    }
    Ok(wasteful)
}

/// The short keys of all that the roots of these kinds lead to, as far as it is here.
pub(crate) fn keys_under(store: &Store, kinds: &[String]) -> Result<HashSet<u64>> {
    let mut marker = Marker { store, walk: Walk::default(), live: HashSet::new() };
    for kind in kinds {
        store.roots().list(kind)?.iter().try_for_each(|(_, root)| marker.keep_present(root))?;
    }
    Ok(marker.live)
}

/// Merges small packs once there are many. A pack is merged only with others of about its own size, so each
/// block is rewritten a logarithmic number of times.
pub fn merge_small_packs(store: &Store) -> Result<Collected> {
    let Some(sweep) = store.leases().try_sweep() else { return Ok(Collected::default()) };
    let mut small = store.pack_sizes()?;
    small.retain(|pack| pack.bytes < SMALL_PACK_BYTES);
    if small.len() <= MAX_SMALL_PACKS {
        return Ok(Collected::default());
    }
    small.sort_by_key(|pack| pack.bytes);
    let (mut old_packs, mut total) = (Vec::new(), 0);
    for pack in small {
        if old_packs.len() >= MAX_SMALL_PACKS / 2 && pack.bytes > total {
            break;
        }
        total += pack.bytes;
        old_packs.push(pack);
    }
    rewrite(store, &sweep, old_packs, &Plan::new(store, &|_| true), OnDamage::Keep)
}

/// The blocks that no root leads to, and that no other such block links to.
pub fn unreached_roots(store: &Store) -> Result<Vec<Cid>> {
    let live = keys_under(store, &store.roots().kinds()?)?;
    let (mut unreached, mut linked) = (BTreeSet::new(), HashSet::new());
    for pack in store.pack_sizes()? {
        let path = store.packs_folder().join(&pack.name);
        let contents = Contents::read(&path)?;
        for entry in contents.frames.iter().filter(|it| it.keys.iter().any(|key| !live.contains(key))) {
            let frame =
                store.reader().pack_reader(&path, pack.number).frame(entry.offset, entry.length)?.frame;
            let sections = frame.sections().filter(|section| !live.contains(&section.key()));
            for block in sections.filter_map(|section| store.reader().resolve(&section).ok().flatten()) {
                linked.extend(dag::links(&block).unwrap_or_default().iter().map(key_of));
                unreached.insert(*block.cid());
            }
        }
    }
    Ok(unreached.into_iter().filter(|cid| !linked.contains(&key_of(cid))).collect())
}
