//! Recording which blocks each rule covers, and which roots contain each block.
//!
//! These records only grow: lifting a rule changes none, and a new rule or crawl adds only its own.

use std::collections::{BTreeSet, HashMap, HashSet};

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::index::{IndexChanges, Records};
use warchain_store::{Cid, Codec};

use super::coverage::source_of;
use super::tables::{
    KEPT, ROOTS_BY_BLOCK, RULES_BY_BLOCK, TOUCHED, cid_key, mark_touched, posting, rules_covering,
};
use crate::access::content::plain_files::{PlainFile, supplied_document};
use crate::access::content::records::RecordReader;
use crate::access::content::roots::{HASHES, is_all_derived, readable};
use crate::access::{
    Action, CopyIndex, Coverage, RetainedHashes, Rule, RuleId, RuleSet, StoredRoots, UrlPrefix,
    for_each_capture_or_continued,
};
use crate::catalog::url_index::{self, key_of};
use crate::catalog::{Catalog, segments};

/// A rule with its bounds, or a tombstone → nothing, once the index has all that follows from it.
const RESOLVED: Records = Records("resolved");
/// A root → nothing, once every rule by URL or CID has been tried on it.
const TRIED: Records = Records("tried roots");
/// A root → nothing, once its blocks are in [`ROOTS_BY_BLOCK`].
const WALKED: Records = Records("walked roots");

/// The catalog must have no access filter.
#[derive(Clone, Copy)]
pub struct RuleIndex<'a>(pub Catalog<'a>);

impl RuleIndex<'_> {
    /// Brings the index up to date with new rules and roots.
    pub fn resolve(self, rule_set: &RuleSet, stored: &StoredRoots) -> Result<()> {
        self.prepare(rule_set, stored)?;
        if rule_set.has_wide_rules() { self.record_kept(stored) } else { Ok(()) }
    }

    /// As [`RuleIndex::resolve`], for rules that are not yet in force. It makes nothing readable.
    pub fn prepare(self, rule_set: &RuleSet, stored: &StoredRoots) -> Result<()> {
        self.resolve_narrow(rule_set, stored)?;
        if rule_set.has_wide_rules() {
            let wide = rule_set.rules().iter().filter(|rule| rule.is_wide() && rule.withholds());
            wide.flat_map(|rule| &rule.roots).chain(&stored.kept).try_for_each(|root| self.walk(root))?;
            CopyIndex(self.0).resolve(rule_set, stored)?;
        }
        rule_set.obeyed.iter().try_for_each(|(id, it)| self.mark_hosts(id, &it.content.captures))
    }

    fn record_kept(self, stored: &StoredRoots) -> Result<()> {
        let key = |root| cid_key(root).to_be_bytes().to_vec();
        let (mut new, mut changes) =
            (HashSet::<_>::from_iter(stored.kept.iter().map(key)), IndexChanges::default());
        for (old, _) in self.0.index.records(KEPT, b"")? {
            if !new.remove(&old) {
                changes.unset(KEPT, old);
            }
        }
        new.into_iter().for_each(|root| changes.set(KEPT, root, b""));
        Ok(self.0.index.apply(changes)?)
    }

    /// Whether a rule covers a part of `root`.
    pub fn touches(self, rule: &Rule, root: &Cid) -> Result<bool> {
        self.is_set(TOUCHED, &[&rule.id.0[..], &root.to_bytes()].concat())
    }

    /// The URL and CID rules that cover a block.
    pub fn rules_on(self, block: &Digest) -> Result<Vec<RuleId>> {
        Ok(rules_covering(self.0.index, block.short_key())?)
    }

    fn is_set(self, table: Records, key: &[u8]) -> Result<bool> {
        Ok(self.0.index.record(table, key)?.is_some())
    }

    /// The roots that may have records of a page, and no capture of it.
    fn all_derived_among<'a>(self, stored: impl Iterator<Item = &'a Cid>) -> Result<Vec<Cid>> {
        let is_derived = |root: &Cid| -> Result<bool> {
            Ok(is_all_derived(self.0.store, root)? || segments::has_any(self.0, root)?)
        };
        stored.filter_map(|it| is_derived(it).map(|is| is.then_some(*it)).transpose()).collect()
    }

    fn resolve_narrow(self, rule_set: &RuleSet, stored: &StoredRoots) -> Result<()> {
        let (mut work, mut changes) = (HashMap::new(), IndexChanges::default());
        let (mut has_old, mut new_rules) = (false, HashSet::new());
        for rule in rule_set.rules().iter().filter(|rule| !rule.is_wide()) {
            let (mut coverage, prefix) = (Coverage::new(self.0, &rule.roots), rule.prefix());
            let bounds = Digest::of(&cbor::encode(&(rule.id, &rule.roots))?);
            let is_new = !self.is_set(RESOLVED, &bounds.0)?;
            coverage.only_named = rule.action == Action::Allow;
            if is_new {
                coverage.derived_roots = self.all_derived_among(stored.all())?;
                prefix.iter().try_for_each(|prefix| coverage.add_urls(prefix))?;
                rule.cid().iter().try_for_each(|cid| coverage.add_cid(cid))?;
                coverage.add_bodies(RetainedHashes::read(self.0.store, &rule.id)?.bodies);
                // What is not here yet is looked for again.
                if rule.cid().map_or(Ok(true), |cid| self.0.store.has(&cid))? {
                    changes.set(RESOLVED, bounds.0, b"");
                }
            }
            has_old |= !is_new;
            new_rules.extend(is_new.then_some(rule.id));
            work.insert(rule.id, (rule, prefix, coverage));
        }
        if work.is_empty() {
            return Ok(());
        }

        let has_new = !new_rules.is_empty();
        if has_new {
            // If a removed root returns, this rule must be tried on it.
            let present = HashSet::<_>::from_iter(stored.all().map(Cid::to_bytes));
            let gone =
                self.0.index.records(TRIED, b"")?.into_iter().filter(|(root, _)| !present.contains(root));
            gone.for_each(|(root, _)| changes.unset(TRIED, root));
        }
        // A new rule finds indexed crawls through the catalog. All other roots must be read.
        let mut unread = Vec::new();
        for root in stored.all() {
            let (is_new, is_indexed) = (!self.is_set(TRIED, &root.to_bytes())?, self.0.has(root)?);
            match (is_new && has_old) || (has_new && !is_indexed) {
                true => unread.push(root),
                false if is_new => changes.set(TRIED, root.to_bytes(), b""),
                false => {}
            }
        }
        let derived_roots = self.all_derived_among(unread.iter().copied())?;
        work.values_mut().for_each(|(.., coverage)| coverage.derived_roots.extend(&derived_roots));
        let by_cid = Vec::from_iter(work.values().filter_map(|(rule, ..)| Some((rule.id, rule.cid()?))));
        for root in &unread {
            for_each_capture_or_continued(self.0, root, |cid, capture| {
                let key = key_of(source_of(&capture.url).unwrap_or(&capture.url));
                for (id, (_, prefix, coverage)) in &mut work {
                    if prefix.as_ref().map_or_else(
                        || by_cid.contains(&(*id, *cid)),
                        |prefix| {
                            prefix.covers(&key)
                                || (capture.url.starts_with("urn:") && prefix.covers_url(&capture.url))
                        },
                    ) {
                        coverage.add_from(root, cid, capture, false)?;
                    }
                }
                Ok(())
            })?;
        }
        let mut by_body = HashMap::<_, Vec<_>>::new();
        for (id, (.., coverage)) in &mut work {
            coverage.expand_bodies()?;
            coverage.bodies.iter().for_each(|body| by_body.entry(*body).or_default().push(*id));
        }
        // The index does not know what is inside a document.
        let to_be_read = HashSet::<_>::from_iter(unread.iter().copied());
        for root in stored.all().filter(|it| has_new && !to_be_read.contains(it)) {
            let new = work.values_mut().filter(|(rule, _, coverage)| {
                new_rules.contains(&rule.id) && rule.withholds() && coverage.is_within(root)
            });
            let new = new.map(|(rule, prefix, coverage)| (rule.id, prefix.as_ref(), coverage));
            self.add_plain_files(root, new.collect())?;
        }
        for root in unread {
            let is_whole = for_each_capture_or_continued(self.0, root, |cid, capture| {
                let Some(body) = capture.body.as_ref().map(|body| body.sha256) else { return Ok(()) };
                for id in self.rules_on(&body)?.iter().chain(by_body.get(&body).into_iter().flatten()) {
                    work.get_mut(id)
                        .map(|(.., coverage)| coverage.add_from(root, cid, capture, true))
                        .transpose()?;
                }
                Ok(())
            })?;
            let is_tried = self.is_set(TRIED, &root.to_bytes())?;
            let untried = work.values_mut().filter(|(rule, prefix, coverage)| {
                let may_match = !is_tried || prefix.is_some() || !coverage.bodies.is_empty();
                rule.withholds()
                    && coverage.is_within(root)
                    && may_match
                    && (!is_tried || new_rules.contains(&rule.id))
            });
            let untried =
                Vec::from_iter(untried.map(|(rule, prefix, coverage)| (rule.id, prefix.as_ref(), coverage)));
            if self.add_plain_files(root, untried)? && is_whole {
                changes.set(TRIED, root.to_bytes(), b"");
            }
        }

        for (rule, prefix, mut coverage) in work.into_values() {
            // An exception never opens a whole file.
            if rule.action == Action::Allow {
                coverage.expand_bodies()?
            } else {
                coverage.finish(prefix.as_ref())?
            }
            tracing::debug!(rule = %rule.id, captures = coverage.captures.len(), "resolved an access rule");
            self.record(rule, &coverage)?;
        }
        Ok(self.0.index.apply(changes)?)
    }

    /// Adds to each rule the plain files under `root` that equal one of its bodies, or have a record with one
    /// of its URLs or bodies. Returns whether all files were here.
    pub fn add_plain_files(
        self,
        root: &Cid,
        mut rules: Vec<(RuleId, Option<&UrlPrefix>, &mut Coverage)>,
    ) -> Result<bool> {
        if rules.is_empty() {
            return Ok(true);
        }
        let document = supplied_document(self.0.store, root)?;
        let (mut files, mut is_whole) =
            PlainFile::all_under(self.0, document.as_ref().map_or(root, |(_, it)| &it.payload))?;
        let mut originals = HashMap::new();
        if Codec::of(root) == Some(Codec::DagCbor)
            && let Some(crawl) = readable(Crawl::read(self.0.store, root))?
        {
            for input in RecordReader::new(self.0.store).inputs(crawl.files.iter(self.0.store))? {
                for package in &input.packages {
                    let (packages, is_here) = PlainFile::all_under(self.0, package)?;
                    files.extend(packages);
                    is_whole &= is_here;
                    originals
                        .entry(*package)
                        .or_insert_with(Vec::new)
                        .extend(input.originals.iter().copied());
                }
            }
        }
        for file in files {
            let (mut reaching, mut recorded) =
                (HashSet::new(), HashSet::<_>::from_iter(self.rules_on(&file.sha256)?));
            file.for_each_record(self.0.store, |head, bodies| {
                let key = key_of(source_of(&head.url).unwrap_or(&head.url));
                let covering = rules.iter().filter(|(_, prefix, coverage)| {
                    prefix.is_some_and(|it| it.covers(&key))
                        || bodies.iter().any(|it| coverage.bodies.contains(it))
                });
                reaching.extend(covering.map(|(id, ..)| *id));
                bodies.iter().try_for_each(|body| self.rules_on(body).map(|ids| recorded.extend(ids)))
            })?;
            for (id, _, coverage) in &mut rules {
                // The index also has the bodies that an erasure is to spare.
                let is_reached = reaching.contains(id) || (recorded.contains(id) && !coverage.spares_shared);
                if !is_reached && !coverage.bodies.contains(&file.sha256) {
                    continue;
                }
                if file.has_records && is_reached {
                    coverage.whole_files.insert(document.as_ref().map_or(file.cid, |(cid, _)| *cid));
                }
                originals.get(&file.cid).into_iter().flatten().try_for_each(|it| coverage.add_blocks(it))?;
                match &document {
                    Some((cid, capture)) => coverage.add_from(root, cid, capture, true)?,
                    None => {
                        coverage.roots.insert(*root);
                        coverage.add_blocks(&file.cid)?;
                    }
                }
            }
        }
        Ok(is_whole)
    }

    /// Adds the plain files under `root` that equal one of the `erased` bodies, or have a record with one.
    pub fn add_erased_files(
        self,
        root: &Cid,
        erased: &mut BTreeSet<Digest>,
        coverage: &mut Coverage,
    ) -> Result<bool> {
        // With these set, only bodies count, and no rule does.
        std::mem::swap(&mut coverage.bodies, erased);
        let spared = std::mem::replace(&mut coverage.spares_shared, true);
        let is_whole = self.add_plain_files(root, vec![(RuleId::of(b""), None, &mut *coverage)]);
        coverage.spares_shared = spared;
        std::mem::swap(&mut coverage.bodies, erased);
        is_whole
    }

    /// Records `coverage` in the index as the rule's.
    pub fn record(self, rule: &Rule, coverage: &Coverage) -> Result<()> {
        let (mut changes, name) = (IndexChanges::default(), u64::from_be_bytes(rule.id.0));
        for digest in coverage.captures.keys().chain(&coverage.leaves).chain(&coverage.nodes) {
            changes.add_posting(RULES_BY_BLOCK, posting(digest.short_key(), name));
            self.0.apply_if_full(&mut changes)?;
        }
        let keys = coverage.captures.values().map(|it| key_of(&it.url)).collect();
        url_index::mark_withheld_keys(&keys, &mut changes);
        coverage.roots.iter().for_each(|root| mark_touched(rule, root, &mut changes));
        Ok(self.0.index.apply(changes)?)
    }

    /// Indexes the stored and retained blocks of `root`. A collection's version does not include its crawls.
    fn walk(self, root: &Cid) -> Result<()> {
        if self.is_set(WALKED, &root.to_bytes())? {
            return Ok(());
        }
        let (store, name) = (self.0.store, cid_key(root));
        let (mut walk, mut changes, mut is_whole) = (Walk::from_root(*root), IndexChanges::default(), true);
        let retained = RetainedHashes::read(store, root)?;
        for block in &retained.blocks {
            changes.add_posting(ROOTS_BY_BLOCK, posting(*block, name));
            self.0.apply_if_full(&mut changes)?;
        }
        while let Some(cid) = walk.next_cid() {
            changes.add_posting(ROOTS_BY_BLOCK, posting(cid_key(&cid), name));
            if Codec::of(&cid) != Some(Codec::Raw) && !store.is_erased(&cid)? {
                match Error::if_available(store.get(&cid))? {
                    Some(block) if cid == *root && cbor::type_of(&block).as_deref() == Some(Commit::TYPE) => {
                    }
                    Some(block) => _ = walk.descend(&block),
                    None if cid == *root && retained.blocks.is_empty() => return Ok(()),
                    None => is_whole = false,
                }
            }
            self.0.apply_if_full(&mut changes)?;
        }
        if (CopyIndex(self.0).index_records(root, &retained)? && is_whole) || retained.is_whole {
            changes.set(WALKED, root.to_bytes(), b"");
        }
        Ok(self.0.index.apply(changes)?)
    }

    /// Marks the hosts of erased captures, so that their captures are counted one by one.
    fn mark_hosts(self, tombstone: &Digest, captures: &[Digest]) -> Result<()> {
        if self.is_set(RESOLVED, &tombstone.0)? {
            return Ok(());
        }
        let (mut changes, mut keys, mut found) = (IndexChanges::default(), BTreeSet::new(), 0);
        for digest in captures {
            for hash in HASHES {
                let read = Capture::read(self.0.store, &hash.cid(Codec::DagCbor, &digest.0));
                if let Ok(capture) = read {
                    keys.insert(key_of(&capture.url));
                    found += 1;
                    break;
                }
            }
        }
        url_index::mark_withheld_keys(&keys, &mut changes);
        if found == captures.len() {
            changes.set(RESOLVED, tombstone.0, b"");
        }
        Ok(self.0.index.apply(changes)?)
    }
}
