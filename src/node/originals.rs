//! Keeping the originals of revisits when the crawls that hold them are not kept.
//!
//! They are listed in a crawl without files, so that the catalog and gc treat them like any other.

use std::collections::{BTreeSet, HashSet};

use super::Node;
use super::copy::Copier;
use super::evidence::MAX_SUBJECTS;
use super::fetch::is_whole;
use super::repository::{ORIGINALS, PINS, Repository, named_cids};
use crate::archive::{Capture, Crawl};
use crate::ledger::HASH;
use crate::store::dag::cbor::Node as _;
use crate::store::dag::list::List;
use crate::store::{Cid, Store};
use crate::text::counted;
use crate::{Result, Time};

/// The revisits under `owner`, which is a crawl or one capture.
pub(super) fn revisits_in(store: &Store, owner: &Cid) -> Result<Vec<(Cid, Capture)>> {
    let block = store.get(owner)?;
    let Ok(crawl) = Crawl::from_block(&block) else {
        return Ok(Capture::from_block(&block)
            .into_iter()
            .filter(Capture::is_revisit)
            .map(|it| (*owner, it))
            .collect());
    };
    crawl
        .read_captures(store)
        .filter(|it| it.as_ref().map_or(true, |(_, capture)| capture.is_revisit()))
        .collect()
}

impl Copier<'_> {
    /// Fetches the originals that the revisits under `owner` lack here, with their receipts.
    pub fn originals_of(&mut self, owner: &Cid) -> Result<()> {
        let repository = &self.online.repository;
        let mut lacking = Vec::new();
        for (cid, revisit) in revisits_in(&repository.store, owner)? {
            lacking.extend(repository.catalog().original_of(&revisit)?.is_none().then_some((cid, revisit)));
        }
        let (mut originals, mut unmet) = (BTreeSet::new(), 0);
        for some in lacking.chunks(MAX_SUBJECTS) {
            let answer = self.ask_about(&Vec::from_iter(some.iter().map(|(cid, _)| *cid)))?;
            let offered = Vec::from_iter(answer.originals.iter().map(|(_, original)| *original));
            self.fetch_extras(&offered, "the original of a revisit")?;
            let mut found = HashSet::new();
            for (cid, revisit) in some {
                let fits = |original: &Cid| {
                    Capture::read(&repository.store, original)
                        .is_ok_and(|it| revisit.basis_for(&it).is_some())
                        && is_whole(&repository.store, original, false).unwrap_or(false)
                };
                match answer.originals.iter().find(|(of, original)| of == cid && fits(original)) {
                    Some((_, original)) => _ = found.insert(*original),
                    None => unmet += 1,
                }
            }
            self.take_receipts(&answer, &found, true)?;
            originals.extend(found);
        }
        if unmet > 0 {
            self.warnings
                .push(format!("no peer gave the original of {} under {owner}", counted(unmet, "revisit")));
        }
        if originals.is_empty() {
            return Ok(());
        }
        self.online.node().keep_originals(&self.online.turn()?, owner, originals)
    }
}

impl Node {
    /// Adds to the originals that are kept for `owner`.
    pub(super) fn keep_originals(
        &self,
        repository: &Repository,
        owner: &Cid,
        mut originals: BTreeSet<Cid>,
    ) -> Result<()> {
        let (store, roots, name) = (&repository.store, repository.store.roots(), owner.to_string());
        let earlier = roots.get(ORIGINALS, &name)?;
        for cid in earlier
            .map(|it| Crawl::read(store, &it))
            .transpose()?
            .iter()
            .flat_map(|it| it.captures.iter(store))
        {
            originals.insert(cid?);
        }
        let order =
            |cid: Cid| Capture::read(store, &cid).map(|it| (it.url_order(), Time::sort_key(it.time), cid));
        let sorted: BTreeSet<_> = originals.into_iter().map(order).collect::<Result<_, _>>()?;
        let (mut blocks, (kind, v)) = (Vec::new(), Default::default());
        let files = List::write([], HASH, &mut blocks)?;
        let captures = List::write(sorted.into_iter().map(|(.., cid)| cid), HASH, &mut blocks)?;
        let crawl = Crawl { kind, v, files, captures }.write(HASH, &mut blocks)?;
        let _held = store.put(&blocks)?;
        repository.mark_released(earlier)?;
        roots.set(ORIGINALS, &name, &crawl)?;
        repository.index_roots(&*self.observer)
    }

    /// Has the catalog list a fetched crawl until the next gc, since a file is verified through it.
    pub(super) fn index_for_now(&self, repository: &Repository, file: &Cid, crawl: &Cid) -> Result<()> {
        super::car::count_captures(&repository.store, &[*crawl])?;
        repository.mark_released(repository.store.roots().get(ORIGINALS, &file.to_string())?)?;
        repository.store.roots().set(ORIGINALS, &file.to_string(), crawl)?;
        repository.index_roots(&*self.observer)
    }

    /// Lets go of originals whose revisits are no longer kept.
    pub(super) fn release_spare_originals(&self, repository: &Repository) -> Result<()> {
        let roots = repository.store.roots();
        let mut spare = roots.list(ORIGINALS)?;
        if spare.is_empty() {
            return Ok(());
        }
        let kept = [repository.crawls()?, named_cids(&repository.store, PINS)?].concat();
        let kept: HashSet<_> = kept.iter().map(Cid::to_string).collect();
        spare.retain(|(owner, _)| !kept.contains(owner));
        for (owner, originals) in spare {
            // Another crawl may have found its originals here, and so never fetched them itself.
            self.rescue_originals(repository, &[originals])?;
            repository.mark_released([originals])?;
            roots.remove(ORIGINALS, &owner)?;
        }
        repository.index_roots(&*self.observer)
    }

    /// Keeps those captures of `leaving` that a revisit which stays would otherwise lose.
    pub(super) fn rescue_originals(&self, repository: &Repository, leaving: &[Cid]) -> Result<()> {
        let mut owners =
            BTreeSet::from_iter([repository.crawls()?, named_cids(&repository.store, PINS)?].concat());
        owners.retain(|owner| !leaving.contains(owner) && !leaving.is_empty());
        let catalog = repository.catalog();
        for owner in owners {
            let mut needed = BTreeSet::new();
            for (_, revisit) in
                crate::Error::if_available(revisits_in(&repository.store, &owner))?.unwrap_or_default()
            {
                let Some(original) = catalog.original_of(&revisit)? else { continue };
                let staying = catalog.original_among(&revisit, &|crawl| !leaving.contains(crawl))?;
                needed.extend(staying.is_none_or(|it| it.cid != original.cid).then_some(original.cid));
            }
            if !needed.is_empty() {
                self.keep_originals(repository, &owner, needed)?;
            }
        }
        Ok(())
    }
}
