//! Keeping the originals of revisits when the crawls that hold them are not kept.
//!
//! They are listed in a crawl without files, so that the catalog and gc treat them like any other.

use std::collections::{BTreeSet, HashMap, HashSet};

use warchain_common::text::counted;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::{Capture, Crawl, Original};
use warchain_ledger::chain::HASH;
use warchain_store::dag::cbor::Node as _;
use warchain_store::dag::list::List;
use warchain_store::{Cid, Store};

use crate::Node;
use crate::copy::Copier;
use crate::evidence::MAX_SUBJECTS;
use crate::repository::{ORIGINALS, Repository, pins_and_crawls};
use crate::whole::{count_captures, is_whole};

/// A revisit whose original is not here, or perhaps not the true one.
struct Lacking {
    cid: Cid,
    revisit: Capture,
    stand_in: Option<Cid>,
}

struct Offer {
    revisit: Cid,
    original: Cid,
    /// Whether the original's bytes have the revisit's digest.
    is_checked: bool,
}

/// The revisits under `owner`, which is a crawl or one capture.
pub(crate) fn revisits_in(store: &Store, owner: &Cid) -> Result<Vec<(Cid, Capture)>> {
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
            let here = repository.catalog().original_of(&revisit)?;
            if here.as_ref().is_none_or(Original::may_be_bettered) {
                lacking.push(Lacking { cid, revisit, stand_in: here.map(|it| it.cid) });
            }
        }
        let (mut originals, mut unmet, mut unchecked) = (BTreeSet::new(), 0, 0);
        for some in lacking.chunks(MAX_SUBJECTS) {
            let offers = self.offers_for(some)?;
            for lacking in some {
                let best = offers
                    .iter()
                    .filter(|offer| offer.revisit == lacking.cid)
                    .max_by_key(|offer| offer.is_checked);
                unmet += u64::from(best.is_none() && lacking.stand_in.is_none());
                unchecked += u64::from(best.is_some_and(|offer| !offer.is_checked));
                originals.extend(best.map(|offer| offer.original));
            }
        }
        if unmet > 0 {
            let revisits = counted(unmet, "revisit");
            self.warnings.push(format!("no peer gave an original that bears out {revisits} under {owner}"));
        }
        if unchecked > 0 {
            let revisits = counted(unchecked, "revisit");
            self.warnings.push(format!(
                "no digest ties {revisits} under {owner} to the original that a peer gave; only a chain that commits both does"
            ));
        }
        if originals.is_empty() {
            return Ok(());
        }
        self.online.node().keep_originals(&self.online.turn()?, owner, originals)
    }

    /// Fetches what peers offer as originals, and returns those that can be believed: by the digest
    /// of their bytes, or else by a commit on every chain that commits the revisit.
    fn offers_for(&mut self, lacking: &[Lacking]) -> Result<Vec<Offer>> {
        let (store, ledger) = (&self.online.repository.store, self.online.repository.ledger());
        let by_cid: HashMap<Cid, &Lacking> = lacking.iter().map(|it| (it.cid, it)).collect();
        let mut answer = self.ask_about(&Vec::from_iter(by_cid.keys().copied()))?;
        answer.originals.retain(|(revisit, original)| {
            by_cid.get(revisit).is_some_and(|it| it.stand_in != Some(*original))
        });
        let offered = Vec::from_iter(answer.originals.iter().map(|it| it.1));
        self.minding_credentials(&offered, |copier| {
            copier.fetch_extras(&offered, "the original of a revisit")
        })?;
        let mut offers = Vec::new();
        for (revisit, original) in BTreeSet::from_iter(answer.originals.iter().copied()) {
            let repeating = &by_cid[&revisit].revisit;
            let fitting = Capture::read(store, &original).ok().filter(|it| repeating.basis_for(it).is_some());
            let Some(capture) = fitting.filter(|_| is_whole(store, &original, false).unwrap_or(false)) else {
                continue;
            };
            let is_checked = matches!(repeating.is_repeat_of(&capture, store), Ok(Some(true)));
            offers.push(Offer { revisit, original, is_checked });
        }
        let subjects = offers
            .iter()
            .flat_map(|it| [it.original].into_iter().chain((!it.is_checked).then_some(it.revisit)));
        self.take_receipts(&answer, &subjects.collect(), true)?;
        let chains =
            ledger.chains_of(&Vec::from_iter(offers.iter().flat_map(|it| [it.revisit, it.original])))?;
        let mut vouched = chains.chunks(2).map(|pair| !pair[0].is_empty() && pair[0].is_subset(&pair[1]));
        offers.retain(|offer| vouched.next().unwrap_or(false) || offer.is_checked);
        Ok(offers)
    }
}

impl Node {
    /// Adds to the originals that are kept for `owner`.
    pub(crate) fn keep_originals(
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
    pub(crate) fn index_for_now(&self, repository: &Repository, file: &Cid, crawl: &Cid) -> Result<()> {
        count_captures(&repository.store, &[*crawl])?;
        repository.mark_released(repository.store.roots().get(ORIGINALS, &file.to_string())?)?;
        repository.store.roots().set(ORIGINALS, &file.to_string(), crawl)?;
        repository.index_roots(&*self.observer)
    }

    /// Lets go of originals whose revisits are no longer kept.
    pub(crate) fn release_spare_originals(&self, repository: &Repository) -> Result<()> {
        let roots = repository.store.roots();
        let mut spare = roots.list(ORIGINALS)?;
        if spare.is_empty() {
            return Ok(());
        }
        let kept: HashSet<_> = pins_and_crawls(&repository.store)?.iter().map(Cid::to_string).collect();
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
    pub(crate) fn rescue_originals(&self, repository: &Repository, leaving: &[Cid]) -> Result<()> {
        if leaving.is_empty() {
            return Ok(());
        }
        let (mut owners, catalog) = (pins_and_crawls(&repository.store)?, repository.catalog());
        let unaffected = catalog.crawls_without_revisits()?;
        owners.retain(|owner| !leaving.contains(owner) && !unaffected.contains(owner));
        for owner in owners {
            let mut needed = BTreeSet::new();
            for (_, revisit) in
                Error::if_available(revisits_in(&repository.store, &owner))?.unwrap_or_default()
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
