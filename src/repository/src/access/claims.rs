//! What the index knows of rules: the blocks that each reaches, and the roots that hold each block.
//!
//! These are facts that only grow. Lifting a rule removes none, so it costs nothing, and a new rule or
//! crawl adds only its own.

use std::collections::{BTreeSet, HashMap, HashSet};

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Commit};
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::index::{Changes, Index, Posting, Postings, Records};
use warchain_store::{self, Cid, Codec};

use super::holders::is_all_derived;
use super::plain_files::{PlainFile, supplied_document};
use super::reach::source_of;
use super::{
    Action, Copies, HASHES, Holders, Prefix, Reach, Remembered, Rule, RuleId, Rulebook, for_each_capture,
};
use crate::catalog::Catalog;
use crate::url_index::{self, host_in, key_of};

/// A block → the rules by URL or CID that reach it. A body's hash counts as a block's.
const CLAIMS: Postings = Postings("claims");
/// A block → the roots that hold it. It is filled only while some rule covers whole crawls.
const MEMBERS: Postings = Postings("members");
/// A rule's id ‖ a root that it reaches into → nothing.
const TOUCHED: Records = Records("touched roots");
/// A rule with its bounds, or a tombstone → nothing, once the index has all that follows from it.
const RESOLVED: Records = Records("resolved");
/// A root → nothing, once every rule by URL or CID has been tried on it.
const TRIED: Records = Records("tried roots");
/// A root → nothing, once its blocks are in [`MEMBERS`].
const WALKED: Records = Records("walked roots");
/// A root's short key → nothing, while it is kept. No other root makes a block open by having it.
const KEPT: Records = Records("kept roots");

pub(super) fn posting(key: u64, name: u64) -> Posting {
    Posting { key, owner: (name >> 32) as u32, position: name as u32, value: 0 }
}

pub(super) fn name_in(posting: &Posting) -> u64 {
    u64::from(posting.owner) << 32 | u64::from(posting.position)
}

pub(super) fn names(index: &Index, table: Postings, key: u64) -> warchain_store::Result<Vec<u64>> {
    index.postings(table, key)?.map(|it| it.map(|it| name_in(&it))).collect()
}

pub(super) fn is_kept(index: &Index, root: u64) -> warchain_store::Result<bool> {
    Ok(index.record(KEPT, &root.to_be_bytes())?.is_some())
}

pub(super) fn mark_touched(rule: &Rule, root: &Cid, changes: &mut Changes) {
    changes.set(TOUCHED, [&rule.id.0[..], &root.to_bytes()].concat(), b"");
}

pub(super) fn claimants(index: &Index, key: u64) -> warchain_store::Result<Vec<RuleId>> {
    Ok(names(index, CLAIMS, key)?.into_iter().map(|id| RuleId(id.to_be_bytes())).collect())
}

pub(super) fn holders_of(index: &Index, key: u64) -> warchain_store::Result<Vec<u64>> {
    names(index, MEMBERS, key)
}

/// Reads without a screen.
#[derive(Clone, Copy)]
pub struct Claims<'a>(pub Catalog<'a>);

impl Claims<'_> {
    /// Notes what follows from the rules and roots that are new.
    pub fn resolve(self, book: &Rulebook, holders: &Holders) -> Result<()> {
        self.prepare(book, holders)?;
        if book.has_wide_rules() { self.note_kept(holders) } else { Ok(()) }
    }

    /// As [`Claims::resolve`], for rules that are not yet in force. It opens nothing.
    pub fn prepare(self, book: &Rulebook, holders: &Holders) -> Result<()> {
        self.resolve_narrow(book, holders)?;
        if book.has_wide_rules() {
            let wide = book.rules().iter().filter(|rule| rule.is_wide() && rule.withholds());
            wide.flat_map(|rule| &rule.roots).chain(&holders.kept).try_for_each(|root| self.walk(root))?;
            Copies(self.0).resolve(book, holders)?;
        }
        book.obeyed.iter().try_for_each(|(id, tombstone)| self.mark_hosts(id, &tombstone.content.captures))
    }

    fn note_kept(self, holders: &Holders) -> Result<()> {
        let key = |root| Digest::in_cid(root).short_key().to_be_bytes().to_vec();
        let (mut new, mut changes) =
            (HashSet::<_>::from_iter(holders.kept.iter().map(key)), Changes::default());
        for (old, _) in self.0.index.records(KEPT, b"")? {
            if !new.remove(&old) {
                changes.unset(KEPT, old);
            }
        }
        new.into_iter().for_each(|root| changes.set(KEPT, root, b""));
        Ok(self.0.index.apply(changes)?)
    }

    /// Whether a rule reaches into `root` without covering it whole.
    pub fn touches(self, rule: &Rule, root: &Cid) -> Result<bool> {
        self.is_set(TOUCHED, &[&rule.id.0[..], &root.to_bytes()].concat())
    }

    /// The rules by URL or CID that reach a block.
    pub fn rules_on(self, block: &Digest) -> Result<Vec<RuleId>> {
        Ok(claimants(self.0.index, block.short_key())?)
    }

    fn is_set(self, table: Records, key: &[u8]) -> Result<bool> {
        Ok(self.0.index.record(table, key)?.is_some())
    }

    fn all_derived_among<'a>(self, holders: impl Iterator<Item = &'a Cid>) -> Result<Vec<Cid>> {
        holders
            .filter_map(|it| is_all_derived(self.0.store, it).map(|is| is.then_some(*it)).transpose())
            .collect()
    }

    fn resolve_narrow(self, book: &Rulebook, holders: &Holders) -> Result<()> {
        let (mut work, mut changes) = (HashMap::new(), Changes::default());
        let (mut has_old, mut new_rules) = (false, HashSet::new());
        for rule in book.rules().iter().filter(|rule| !rule.is_wide()) {
            let (mut reach, prefix) = (Reach::new(self.0, &rule.roots), rule.prefix());
            let bounds = Digest::of(&cbor::encode(&(rule.id, &rule.roots))?);
            let is_new = !self.is_set(RESOLVED, &bounds.0)?;
            reach.keeps_to_named = rule.action == Action::Allow;
            if is_new {
                reach.suspects = self.all_derived_among(holders.all())?;
                prefix.iter().try_for_each(|prefix| reach.take_urls(prefix))?;
                rule.cid().iter().try_for_each(|cid| reach.take_cid(cid))?;
                reach.take_bodies(Remembered::read(self.0.store, &rule.id)?.bodies);
                // What is not here yet is looked for again.
                if rule.cid().map_or(Ok(true), |cid| self.0.store.has(&cid))? {
                    changes.set(RESOLVED, bounds.0, b"");
                }
            }
            has_old |= !is_new;
            new_rules.extend(is_new.then_some(rule.id));
            work.insert(rule.id, (rule, prefix, reach));
        }
        if work.is_empty() {
            return Ok(());
        }

        let has_new = !new_rules.is_empty();
        if has_new {
            // A root that comes back has missed this rule.
            let present = HashSet::<_>::from_iter(holders.all().map(Cid::to_bytes));
            let gone =
                self.0.index.records(TRIED, b"")?.into_iter().filter(|(root, _)| !present.contains(root));
            gone.for_each(|(root, _)| changes.unset(TRIED, root));
        }
        // A new rule has found the catalog's crawls through its index. All others are read through.
        let mut unread = Vec::new();
        for holder in holders.all() {
            let (is_new, is_indexed) = (!self.is_set(TRIED, &holder.to_bytes())?, self.0.has(holder)?);
            match (is_new && has_old) || (has_new && !is_indexed) {
                true => unread.push(holder),
                false if is_new => changes.set(TRIED, holder.to_bytes(), b""),
                false => {}
            }
        }
        let suspects = self.all_derived_among(unread.iter().copied())?;
        work.values_mut().for_each(|(.., reach)| reach.suspects.extend(&suspects));
        let by_cid = Vec::from_iter(work.values().filter_map(|(rule, ..)| Some((rule.id, rule.cid()?))));
        for holder in &unread {
            for_each_capture(self.0.store, holder, |cid, capture| {
                let key = key_of(source_of(&capture.url).unwrap_or(&capture.url));
                for (id, (_, prefix, reach)) in &mut work {
                    if prefix.as_ref().map_or_else(
                        || by_cid.contains(&(*id, *cid)),
                        |prefix| {
                            prefix.covers(&key)
                                || (capture.url.starts_with("urn:") && prefix.covers_url(&capture.url))
                        },
                    ) {
                        reach.take(holder, cid, capture, false)?;
                    }
                }
                Ok(())
            })?;
        }
        let mut by_body = HashMap::<_, Vec<_>>::new();
        for (id, (.., reach)) in &mut work {
            reach.spread()?;
            reach.bodies.iter().for_each(|body| by_body.entry(*body).or_default().push(*id));
        }
        // The index does not know what is inside a document.
        let to_be_read = HashSet::<_>::from_iter(unread.iter().copied());
        for holder in holders.all().filter(|it| has_new && !to_be_read.contains(it)) {
            let new = work.values_mut().filter(|(rule, _, reach)| {
                new_rules.contains(&rule.id) && rule.withholds() && reach.keeps_to(holder)
            });
            self.take_plain_files(
                holder,
                new.map(|(rule, prefix, reach)| (rule.id, prefix.as_ref(), reach)).collect(),
            )?;
        }
        for holder in unread {
            let is_whole = for_each_capture(self.0.store, holder, |cid, capture| {
                let Some(body) = capture.body.as_ref().map(|body| body.sha256) else { return Ok(()) };
                for id in self.rules_on(&body)?.iter().chain(by_body.get(&body).into_iter().flatten()) {
                    work.get_mut(id).map(|(.., reach)| reach.take(holder, cid, capture, true)).transpose()?;
                }
                Ok(())
            })?;
            let is_tried = self.is_set(TRIED, &holder.to_bytes())?;
            let untried = work.values_mut().filter(|(rule, prefix, reach)| {
                let may_match = !is_tried || prefix.is_some() || !reach.bodies.is_empty();
                rule.withholds()
                    && reach.keeps_to(holder)
                    && may_match
                    && (!is_tried || new_rules.contains(&rule.id))
            });
            let untried =
                Vec::from_iter(untried.map(|(rule, prefix, reach)| (rule.id, prefix.as_ref(), reach)));
            if self.take_plain_files(holder, untried)? && is_whole {
                changes.set(TRIED, holder.to_bytes(), b"");
            }
        }

        for (rule, prefix, mut reach) in work.into_values() {
            // An exception never opens a whole file.
            if rule.action == Action::Allow {
                reach.spread()?
            } else {
                reach.finish(prefix.as_ref())?
            }
            self.record(rule, &reach)?;
        }
        Ok(self.0.index.apply(changes)?)
    }

    /// Has each rule take the added or supplied files under `holder` that are one of its bodies, or a WARC with
    /// one of its URLs or bodies. Tells whether all were here.
    pub fn take_plain_files(
        self,
        holder: &Cid,
        mut rules: Vec<(RuleId, Option<&Prefix>, &mut Reach)>,
    ) -> Result<bool> {
        if rules.is_empty() {
            return Ok(true);
        }
        let document = supplied_document(self.0.store, holder)?;
        let (files, is_whole) =
            PlainFile::all_under(self.0, document.as_ref().map_or(holder, |(_, it)| &it.payload))?;
        for file in files {
            let mut reaching = HashSet::<_>::from_iter(self.rules_on(&file.sha256)?);
            file.for_each_record(self.0.store, |head, bodies| {
                let key = key_of(source_of(&head.url).unwrap_or(&head.url));
                let covering = rules.iter().filter(|(_, prefix, reach)| {
                    prefix.is_some_and(|it| it.covers(&key))
                        || bodies.iter().any(|it| reach.bodies.contains(it))
                });
                reaching.extend(covering.map(|(id, ..)| *id));
                bodies.iter().try_for_each(|body| self.rules_on(body).map(|ids| reaching.extend(ids)))
            })?;
            for (id, _, reach) in &mut rules {
                if !reaching.contains(id) && !reach.bodies.contains(&file.sha256) {
                    continue;
                }
                match &document {
                    Some((cid, capture)) => reach.take(holder, cid, capture, true)?,
                    None => {
                        reach.holders.insert(*holder);
                        reach.take_blocks(&file.cid)?;
                    }
                }
            }
        }
        Ok(is_whole)
    }

    /// Notes all that `reach` has as the rule's.
    pub fn record(self, rule: &Rule, reach: &Reach) -> Result<()> {
        let (mut changes, name) = (Changes::default(), u64::from_be_bytes(rule.id.0));
        for digest in reach.captures.keys().chain(&reach.leaves).chain(&reach.nodes) {
            changes.post(CLAIMS, posting(digest.short_key(), name));
            if changes.is_full() {
                self.0.index.apply(std::mem::take(&mut changes))?;
            }
        }
        let hosts = BTreeSet::from_iter(
            reach.captures.values().filter_map(|it| Some(host_in(&key_of(&it.url))?.to_owned())),
        );
        hosts.iter().for_each(|host| url_index::mark_withheld(host, &mut changes));
        reach.holders.iter().for_each(|root| mark_touched(rule, root, &mut changes));
        Ok(self.0.index.apply(changes)?)
    }

    /// Notes the blocks of `root` that are here or remembered. A collection's version has only its own.
    fn walk(self, root: &Cid) -> Result<()> {
        if self.is_set(WALKED, &root.to_bytes())? {
            return Ok(());
        }
        let (store, name) = (self.0.store, Digest::in_cid(root).short_key());
        let (mut walk, mut changes, mut is_whole) = (Walk::from_root(*root), Changes::default(), true);
        let remembered = Remembered::read(store, root)?;
        for block in &remembered.blocks {
            changes.post(MEMBERS, posting(*block, name));
            if changes.is_full() {
                self.0.index.apply(std::mem::take(&mut changes))?;
            }
        }
        while let Some(cid) = walk.next_cid() {
            changes.post(MEMBERS, posting(Digest::in_cid(&cid).short_key(), name));
            if Codec::of(&cid) != Some(Codec::Raw) && !store.is_erased(&cid)? {
                match Error::if_available(store.get(&cid))? {
                    Some(block) if cid == *root && cbor::type_of(&block).as_deref() == Some(Commit::TYPE) => {
                    }
                    Some(block) => _ = walk.descend(&block),
                    None if cid == *root && remembered.blocks.is_empty() => return Ok(()),
                    None => is_whole = false,
                }
            }
            if changes.is_full() {
                self.0.index.apply(std::mem::take(&mut changes))?;
            }
        }
        if (Copies(self.0).note_records(root, &remembered)? && is_whole) || remembered.is_whole {
            changes.set(WALKED, root.to_bytes(), b"");
        }
        Ok(self.0.index.apply(changes)?)
    }

    /// Has the hosts of erased captures counted afresh, as far as their nodes are here.
    fn mark_hosts(self, tombstone: &Digest, captures: &[Digest]) -> Result<()> {
        if self.is_set(RESOLVED, &tombstone.0)? {
            return Ok(());
        }
        let (mut changes, mut hosts, mut found) = (Changes::default(), BTreeSet::new(), 0);
        for digest in captures {
            for hash in HASHES {
                let read = Capture::read(self.0.store, &hash.cid(Codec::DagCbor, &digest.0));
                if let Ok(capture) = read {
                    hosts.extend(host_in(&key_of(&capture.url)).map(str::to_owned));
                    found += 1;
                    break;
                }
            }
        }
        hosts.iter().for_each(|host| url_index::mark_withheld(host, &mut changes));
        if found == captures.len() {
            changes.set(RESOLVED, tombstone.0, b"");
        }
        Ok(self.0.index.apply(changes)?)
    }
}
