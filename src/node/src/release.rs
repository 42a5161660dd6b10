//! Unpinning. A crawl is marked as released first, which tells it from one whose pin was lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result};
use warchain_formats::archive;
use warchain_ledger::chain::{HASH, Ledger};
use warchain_network::ipns::Name;
use warchain_repository::access::Viewer;
use warchain_repository::catalog::Catalog;
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, Store};

use crate::commit::Pending;
use crate::follow::Follow;
use crate::repository::{
    COLLECTIONS, FOLLOWED, FOLLOWS, NAMES, ORIGINALS, PENDING, PINS, RELEASED, Repository, WANTED,
    crawls_in_pin, named_cids, pins_and_crawls,
};
use crate::socket::forward;
use crate::{Node, Request};

/// What `pin rm` did. Blocks stay until the next gc, and commits stay for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unpinned {
    /// The roots that are no longer pinned.
    #[serde(with = "text::list")]
    pub roots: Vec<Cid>,
    /// The crawls that nothing keeps any more.
    #[serde(with = "text::list")]
    pub released: Vec<Cid>,
    /// The collection whose name and history were dropped, if it was one.
    #[serde(default)]
    pub collection: Option<String>,
    /// What was under it and is still kept.
    #[serde(default)]
    pub left: Vec<StillKept>,
    /// What stays, and how to remove that.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// A crawl or file that `pin rm` has left, or a crawl of the captures that other crawls' revisits need.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StillKept {
    /// Its root.
    #[serde(with = "text")]
    pub cid: Cid,
    /// Whether `serve` gives it to anyone. Rules on single URLs or captures in it hold all the same.
    pub public: bool,
    /// The collections and other pins that include it, and have to go before it can.
    pub kept_by: Vec<String>,
}

impl Node {
    /// Removes the pin of a CID, stops following a name, or drops an own collection's history. It
    /// refuses what has copies at partners, until [`Node::replicate`] has given them up.
    pub fn unpin(&self, name: &str) -> Result<Unpinned> {
        forward!(self, |_| Request::Unpin { name: name.to_owned() });
        let repository = self.writing()?;
        let roots = repository.store.roots();
        if let Some((name, head)) = repository.collection_meant_by(name)? {
            return self.drop_collection(&repository, name, head);
        }
        let mut follows = repository.follows()?;
        let mut versions = Vec::new();
        let cids = match Name::parse(name) {
            Some((ipns, path)) => {
                let others =
                    Vec::from_iter(follows.extract_if(.., |follow| follow.name != format!("{ipns}{path}")));
                let is_shared = |cid: &Cid| others.iter().flat_map(Follow::versions).any(|it| it == *cid);
                let is_its_own =
                    |cid: &Cid| !is_shared(cid) && repository.is_only_followed(cid).unwrap_or(false);
                versions.extend(follows.iter().flat_map(Follow::versions));
                versions.iter().copied().filter(is_its_own).collect()
            }
            None => {
                let cid = repository.resolve(name)?;
                follows.retain(|follow| follow.versions().any(|version| version == cid));
                versions.push(cid);
                vec![cid]
            }
        };
        let is_kept = |cid: &Cid| {
            [PINS, WANTED].iter().any(|kind| !matches!(roots.get(kind, &cid.to_string()), Ok(None)))
        };
        let cids = Vec::from_iter(cids.into_iter().filter(is_kept));
        if cids.is_empty() && follows.is_empty() {
            return Err(Error::NotFound(format!(
                "{} is not pinned; `warchain pin ls` lists what is",
                name.trim()
            )));
        }
        let names = follows.iter().map(|follow| follow.name.clone()).chain(cids.iter().map(Cid::to_string));
        self.require_no_copies(&repository, &Vec::from_iter(names))?;
        cids.iter().try_for_each(|cid| repository.require_unneeded(cid))?;
        for cid in &cids {
            // A copy goes only when it is named itself.
            let is_given_up = Name::parse(name).is_none() && self.give_up_copy(&repository, cid)?;
            if let Some(sponsor) = repository.sponsor_of(cid)?.filter(|_| !is_given_up) {
                return Err(Error::Refused(format!(
                    "{cid} is a copy that is kept for {sponsor}; to give it up, lower the quota in config.toml, or take that key from its partners and try again"
                )));
            }
        }
        follows.iter().try_for_each(|follow| roots.remove(FOLLOWS, &Follow::root_name(&follow.name)))?;
        let (mut released, originals) = (Vec::new(), BTreeSet::from_iter(roots.list(ORIGINALS)?));
        for cid in &cids {
            roots.remove(PENDING, &cid.to_string())?;
            released.extend(self.release(&repository, cid)?);
            roots.remove(FOLLOWED, &cid.to_string())?;
        }
        let mut rescued = roots.list(ORIGINALS)?;
        rescued.retain(|entry| !originals.contains(entry));
        let (left, warnings) = repository.still_kept(&versions, rescued)?;
        Ok(Unpinned { roots: cids, released, collection: None, left, warnings })
    }

    fn drop_collection(&self, repository: &Repository, name: &str, head: Cid) -> Result<Unpinned> {
        self.require_no_copies(repository, &[name.to_owned()])?;
        let (store, roots) = (&repository.store, repository.store.roots());
        // A put whose commit is pending would make the collection again.
        for (crawl, node) in roots.list(PENDING)? {
            let pending = Error::if_available(Pending::read(store, &node))?;
            if let Some(pending) = pending.filter(|it| it.collection.as_deref() == Some(name)) {
                let block = Pending { collection: None, ..pending }.to_block(HASH)?;
                let _held = store.put([&block])?;
                roots.set(PENDING, &crawl, block.cid())?;
            }
        }
        let mut published = repository.publications()?;
        published.retain(|(_, publication)| publication.collection.as_deref() == Some(name));
        published.iter().try_for_each(|(label, _)| roots.remove(NAMES, label))?;
        roots.remove(COLLECTIONS, name)?;
        let (left, mut warnings) = repository.still_kept(&[head], Vec::new())?;
        warnings.extend(published.iter().map(|(label, _)| {
            format!("the name under the key {label} is no longer published; peers may give its last record for 48 hours")
        }));
        Ok(Unpinned {
            roots: vec![head],
            released: Vec::new(),
            collection: Some(name.to_owned()),
            left,
            warnings,
        })
    }

    /// Removes a pin that existed only for others, unless one of them still needs it.
    pub(crate) fn let_go(&self, repository: &Repository, pin: &Cid) -> Result<()> {
        if repository.is_only_followed(pin)? && !repository.is_followed_to(pin)? {
            self.release(repository, pin)?;
            repository.store.roots().remove(FOLLOWED, &pin.to_string())?;
        }
        Ok(())
    }

    /// Removes one pin, and returns the crawls that only it kept.
    pub(crate) fn release(&self, repository: &Repository, pin: &Cid) -> Result<Vec<Cid>> {
        let (store, roots) = (&repository.store, repository.store.roots());
        repository.mark_loose(&[*pin])?;
        roots.remove(WANTED, &pin.to_string())?;
        if repository.access.veil.arriving.read().contains_key(pin) {
            // Rules reach what has come of an unfinished pin only once it is indexed.
            repository.index_roots(&*self.observer)?;
        }
        repository.access.veil.arriving.write().remove(pin);
        let pins = named_cids(store, PINS)?;
        if !pins.contains(pin) {
            return Ok(Vec::new());
        }
        let under = |pin| Error::if_available(crawls_in_pin(store, pin));
        let mut leaving = BTreeSet::from_iter(under(pin)?.unwrap_or_else(|| vec![*pin]));
        for other in pins.iter().filter(|other| *other != pin) {
            under(other)?.iter().flatten().for_each(|crawl| _ = leaving.remove(crawl));
        }
        let leaving = Vec::from_iter(leaving);
        let originals = roots.list(ORIGINALS)?;
        self.rescue_originals(repository, &leaving)?;
        self.keep_rules_on_originals(repository, &leaving, originals.into_iter().collect())?;
        repository.mark_released(leaving.iter().copied())?;
        roots.remove(PINS, &pin.to_string())?;
        repository.index_roots(&*self.observer)?;
        Ok(leaving)
    }

    /// Captures that were kept for a revisit outlast their crawl, so the rules that withheld it follow them.
    fn keep_rules_on_originals(
        &self,
        repository: &Repository,
        leaving: &[Cid],
        before: BTreeMap<String, Cid>,
    ) -> Result<()> {
        let mut rules = repository.access.book().rules().to_vec();
        for (owner, crawl) in repository.store.roots().list(ORIGINALS)? {
            let earlier = before.get(&owner);
            if earlier == Some(&crawl) {
                continue;
            }
            for rule in rules.iter_mut().filter(|rule| rule.withholds() && !rule.roots.contains(&crawl)) {
                if leaving.iter().chain(earlier).any(|root| rule.roots.contains(root)) {
                    rule.roots.push(crawl);
                }
            }
        }
        repository.set_rules(rules, self)
    }
}

impl Repository {
    pub fn mark_released(&self, crawls: impl IntoIterator<Item = Cid>) -> Result<()> {
        crawls.into_iter().try_for_each(|crawl| self.mark(RELEASED, &crawl))
    }

    /// What is under `removed` and still kept, with a warning that says how to remove it. `rescued` has
    /// the captures that stay for the revisits of each other crawl.
    fn still_kept(
        &self,
        removed: &[Cid],
        rescued: Vec<(String, Cid)>,
    ) -> Result<(Vec<StillKept>, Vec<String>)> {
        let (store, pins) = (&self.store, named_cids(&self.store, PINS)?);
        let crawls =
            |root: &Cid| Error::if_available(crawls_in_pin(store, root)).map(Option::unwrap_or_default);
        let mut kept = BTreeMap::<Cid, Vec<String>>::new();
        for root in removed {
            let whole = pins.contains(root).then_some(*root);
            kept.extend(crawls(root)?.into_iter().chain(whole).map(|cid| (cid, Vec::new())));
        }
        rescued.into_iter().for_each(|(owner, captures)| kept.entry(captures).or_default().push(owner));
        if kept.is_empty() {
            return Ok(Default::default());
        }
        let by_cid = pins.iter().map(|pin| (pin.to_string(), *pin));
        for (name, root) in store.roots().list(COLLECTIONS)?.into_iter().chain(by_cid) {
            for crawl in crawls(&root)?.into_iter().filter(|crawl| *crawl != root) {
                kept.entry(crawl).and_modify(|names| names.push(name.clone()));
            }
        }
        let (public, pins) = (self.share().seen_by(Viewer::Stranger).store, BTreeSet::from_iter(pins));
        let mut left = Vec::new();
        for (cid, kept_by) in kept.into_iter().filter(|(cid, names)| pins.contains(cid) || !names.is_empty())
        {
            left.push(StillKept { cid, public: !public.hides(&cid)?, kept_by });
        }
        let warning = (!left.is_empty()).then(|| {
            format!(
                "this leaves {} on the disk, {} of them public; to remove one, run `warchain pin rm` on what keeps it and on its own pin, then `warchain gc`; `warchain access block CID` withholds it",
                counted(left.len() as u64, "item"),
                left.iter().filter(|it| it.public).count()
            )
        });
        Ok((left, Vec::from_iter(warning)))
    }

    fn require_unneeded(&self, cid: &Cid) -> Result<()> {
        let roots = self.store.roots();
        if roots.get(PENDING, &cid.to_string())?.is_some() && self.may_commit()? {
            return Err(Error::Refused(format!(
                "{cid} stays pinned while its commit is pending; `warchain chain sync` tries that again, and says what is in the way"
            )));
        }
        for (name, head) in roots.list(COLLECTIONS)? {
            if archive::crawls_under(&self.store, &head)?.contains(cid) {
                return Err(Error::Refused(format!(
                    "{cid} is part of the collection {name}; `warchain pin rm {name}` drops that collection first"
                )));
            }
        }
        Ok(())
    }
}

/// All that belongs in the catalog, and every pin.
pub(crate) fn kept_crawls(store: &Store) -> Result<BTreeSet<Cid>> {
    let originals = store.roots().list(ORIGINALS)?.into_iter().map(|(_, crawl)| crawl);
    Ok(pins_and_crawls(store)?.into_iter().chain(originals).collect())
}

/// Takes released crawls out of the catalog. A mark stays only where the ledger still names its crawl.
pub(crate) fn forget_released(catalog: Catalog, ledger: Ledger) -> Result<()> {
    let (store, released) = (catalog.store, named_cids(catalog.store, RELEASED)?);
    let kept = if released.is_empty() { BTreeSet::new() } else { kept_crawls(store)? };
    for crawl in released {
        if !kept.contains(&crawl) {
            catalog.remove(&crawl)?;
        }
        if kept.contains(&crawl) || !ledger.has_batch_of(&crawl)? {
            store.roots().remove(RELEASED, &crawl.to_string())?;
        }
    }
    Ok(())
}
