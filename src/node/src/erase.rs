//! Planning an erasure, and carrying it out.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::digest::Hasher;
use warchain_common::{Digest, Error, Result, text};
use warchain_formats::archive::{Capture, Crawl};
use warchain_repository::access::{Action, Claims, Erasure, Reach, Reached, for_each_capture};
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::dag::unixfs;

use crate::crawl::Unstored;
use crate::holders::holders;
use crate::repository::Repository;
use crate::rules::{Decree, Named};
use crate::socket::forward;
use crate::tombstones::{as_raw, erasure_of, new_blocks};
use crate::{Node, Request};

/// What to erase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Erase {
    /// As for a [`Decree`].
    pub target: String,
    /// Takes a URL for itself alone.
    pub exact: bool,
    /// For the tombstone, which partners get.
    pub reason: Option<String>,
    /// Leaves each body that a capture outside the target has too.
    pub spare_shared: bool,
    /// Only tells what would go.
    pub dry_run: bool,
    /// Refuses unless what would go is still what a dry run gave this `plan` for.
    pub plan: Option<Digest>,
}

impl Erase {
    /// Erases `target`, with no options.
    pub fn new(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }
}

/// What an erasure removed, or would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erased {
    /// Whether it is done. A dry run removes nothing.
    pub erased: bool,
    /// Stands for all that goes.
    pub plan: Digest,
    /// The captures of the target.
    pub captures: Vec<Named>,
    /// Other captures that lose their content, since they share a payload or a block with those.
    pub shared: Vec<Named>,
    /// Other captures whose bodies were spared, and so still show what those of the target did.
    pub spared: Vec<Named>,
    /// The kept originals and the like that go too.
    pub copies: Vec<String>,
    /// How many blocks go.
    pub blocks: u64,
    /// The URLs that stay in the captures' nodes, without which their crawls could not be verified.
    pub remaining_urls: Vec<String>,
    /// The ids of the signed tombstones.
    pub tombstones: Vec<Digest>,
    /// What the erasure does not reach.
    pub warnings: Vec<String>,
}

impl Node {
    /// Rewrites the packs without some content, and signs a tombstone that keeps it out.
    pub fn erase(&self, request: &Erase) -> Result<Erased> {
        forward!(self, |_| Request::Erase(request.clone()));
        if request.plan.is_none() {
            self.wait_for_running_crawls()?;
        }
        let repository = self.writing()?;
        let (reach, dependents, unstored) = repository.plan_erasure(request, self)?;
        let book = repository.access.book();
        let blocks = new_blocks(&repository, &reach);
        let captures =
            Vec::from_iter(reach.captures.iter().filter(|(_, it)| !book.is_erased_capture(&it.cid)));
        if captures.is_empty()
            && unstored.is_empty()
            && !reach.leaves.iter().any(|it| repository.store.has(&as_raw(it)).unwrap_or(true))
        {
            let already = if reach.captures.is_empty() { "" } else { " that is not erased already" };
            return Err(Error::NotFound(format!(
                "{} names nothing here{already}",
                text::excerpt(&request.target)
            )));
        }
        let mut hasher = Hasher::default();
        blocks
            .iter()
            .chain(dependents.iter().map(|it| Digest::in_cid(&it.cid)).collect::<Vec<_>>().iter())
            .for_each(|it| hasher.update(&it.0));
        let named = |is_shared| {
            sorted(captures.iter().map(|(_, it)| *it).filter(move |it| it.is_shared == is_shared))
        };
        let mut report = Erased {
            erased: !request.dry_run,
            plan: hasher.finish(),
            captures: named(false),
            shared: [named(true), sorted(dependents.iter())].concat(),
            spared: sorted(reach.spared.values()),
            copies: reach.copies.iter().cloned().collect(),
            blocks: blocks.len() as u64,
            remaining_urls: BTreeSet::from_iter(captures.iter().map(|(_, it)| it.url.clone()))
                .into_iter()
                .collect(),
            tombstones: Vec::new(),
            warnings: Vec::new(),
        };
        if request.dry_run {
            return Ok(report);
        }
        if request.plan.is_some_and(|plan| plan != report.plan) {
            return Err(Error::Refused(
                "the repository has changed since the erasure was shown; nothing is removed, so run the command again".into(),
            ));
        }
        let key = self.unlock(&repository)?;
        let erasure = Erasure {
            reason: request.reason.clone(),
            is_order: true,
            captures: captures.iter().map(|(digest, _)| **digest).collect(),
            bodies: reach.bodies.iter().copied().collect(),
            ..erasure_of(&key, &reach, blocks)
        };
        report.tombstones = repository.bury(erasure, &key)?;
        unstored.erase()?;
        self.enforce_erasures(&repository)?;
        repository.index_roots(&*self.observer)?;
        report.warnings.push("backups, exports, and copies at peers that do not accept this key as an authority still have the bytes; those keepers go on showing them, unless you block the target too".into());
        Ok(report)
    }
}

fn sorted<'a>(captures: impl Iterator<Item = &'a Reached>) -> Vec<Named> {
    let mut named = Vec::from_iter(captures.map(Named::from));
    named.sort_by(|a, b| (&a.url, a.time).cmp(&(&b.url, b.time)));
    named
}

impl Repository {
    /// What goes, the further captures that need any of it, and the records that are not stored yet.
    fn plan_erasure(&self, request: &Erase, node: &Node) -> Result<(Reach<'_>, Vec<Reached>, Unstored)> {
        let decree = Decree {
            exact: request.exact,
            reason: request.reason.clone(),
            ..Decree::new(Action::Block, &request.target)
        };
        let (rule, holders, store) = (self.rule_for(&decree)?, holders(&self.store)?, &self.store);
        let (mut reach, prefix) = (self.reach_of(&rule)?, rule.prefix());
        reach.spares_shared = request.spare_shared;
        for holder in holders.all().filter(|it| rule.roots.contains(it) || holders.loose.contains(it)) {
            let is_named = |cid: &Cid, capture: &Capture| {
                rule.roots.contains(holder)
                    || rule.cid() == Some(*cid)
                    || prefix.as_ref().is_some_and(|it| it.covers_url(&capture.url))
            };
            for_each_capture(store, holder, |cid, it| {
                if is_named(cid, it) { reach.take(holder, cid, it, false) } else { Ok(()) }
            })?;
        }
        let mut unstored = self.take_unstored(&rule, &mut reach)?;
        reach.spread()?;
        for holder in &holders.loose {
            for_each_capture(store, holder, |cid, capture| {
                match capture.body.as_ref().is_some_and(|it| reach.bodies.contains(&it.sha256)) {
                    true => reach.take(holder, cid, capture, true),
                    false => Ok(()),
                }
            })?;
        }
        for holder in holders.all() {
            Claims(self.catalog()).take_plain_files(holder, vec![(rule.id, prefix.as_ref(), &mut reach)])?;
        }
        reach.suspects = holders.all().copied().collect();
        reach.finish(prefix.as_ref())?;

        let (mut dependents, mut seen, mut losing) = (Vec::new(), HashSet::new(), Vec::new());
        for (done, holder) in (0..).zip(holders.all()) {
            node.observer.advance(
                "looking for shared payloads",
                done,
                (holders.kept.len() + holders.loose.len()) as u64,
            );
            let count = dependents.len();
            for_each_capture(store, holder, |cid, capture| {
                if !reach.captures.contains_key(&Digest::in_cid(cid))
                    && self.needs_any(capture, &reach.leaves)?
                    && seen.insert(*cid)
                {
                    dependents.push(Reached::new(cid, capture, true));
                }
                Ok(())
            })?;
            let is_plain =
                !matches!(cbor::type_of(&store.get(holder)?).as_deref(), Some(Crawl::TYPE | Capture::TYPE));
            if is_plain && self.has_any(holder, &reach.leaves)? {
                reach.copies.insert(format!("part or all of the pin {holder}"));
                losing.push(*holder);
            }
            losing.extend((dependents.len() > count).then_some(*holder));
        }
        reach.holders.extend(losing);
        unstored.finish(&mut reach);
        Ok((reach, dependents, unstored))
    }

    fn needs_any(&self, capture: &Capture, leaves: &HashSet<Digest>) -> Result<bool> {
        let original = self.catalog().original_of(capture)?.map(|it| it.capture.payload);
        let (mut found, sent) = (false, capture.request.as_ref().and_then(|it| it.payload));
        for file in [Some(capture.payload), original, sent].into_iter().flatten() {
            unixfs::for_each_leaf(&self.store, &file, |cid, _| {
                found |= leaves.contains(&Digest::in_cid(cid));
                Ok::<_, Error>(())
            })?;
        }
        Ok(found)
    }

    fn has_any(&self, root: &Cid, leaves: &HashSet<Digest>) -> Result<bool> {
        let mut pin = Reach::new(self.catalog(), &[]);
        pin.take_blocks(root).map(|()| !pin.leaves.is_disjoint(leaves))
    }
}
