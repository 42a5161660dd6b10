//! Finding copies of a withheld crawl's records in other crawls.
//!
//! A rule follows a copied record, and a supplied file with the same bytes. A capture that was fetched
//! independently stays readable.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::{Digest, Result};
use warchain_formats::archive::Crawl;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::index::{Index, IndexChanges, Postings, Records};
use warchain_store::{self, Cid};

use super::tables::{cid_key, mark_touched, names, posting, roots_containing};
use crate::access::content::identities::{self, Identity};
use crate::access::content::plain_files::PlainFile;
use crate::access::content::records::RecordReader;
use crate::access::content::roots::{for_each_block, is_blank, readable};
use crate::access::{RetainedHashes, Rule, RuleId, RuleSet, StoredRoots, for_each_capture};
use crate::catalog::Catalog;
use crate::catalog::url_index::{self, host_in};

/// An identity → the roots that have it. That of a supplied file is inverted.
const RECORDS: Postings = Postings("records");
/// The short keys of two roots → how many copies the first has from the second.
const OVERLAPS: Records = Records("overlaps");
/// A block → a rule's id XOR the short key of a root, which has the block only for what that rule withholds.
pub(crate) const COPIES: Postings = Postings("copies");
/// A hash of a rule, a root and what they share → nothing, once [`COPIES`] has all of that.
const MARKED: Records = Records("marked copies");

/// The entries of [`COPIES`] for one block.
pub(crate) struct CopyMarks(Vec<u64>);

impl CopyMarks {
    pub fn of(index: &Index, block: u64) -> warchain_store::Result<Self> {
        names(index, COPIES, block).map(Self)
    }

    /// The rules that withhold the block as a part of the root with this short key.
    pub fn rules_in<'a>(&self, rule_set: &'a RuleSet, root: u64) -> impl Iterator<Item = &'a Rule> {
        let rules = self.0.iter().filter_map(move |mark| rule_set.rule(&RuleId((mark ^ root).to_be_bytes())));
        rules.filter(move |rule| !rule_set.excepts_copies(rule, root))
    }
}

#[derive(Default)]
struct WithheldBlocks {
    blocks: HashSet<u64>,
    hosts: BTreeSet<String>,
    is_whole: bool,
}

/// The catalog must have no access filter.
#[derive(Clone, Copy)]
pub struct CopyIndex<'a>(pub Catalog<'a>);

impl CopyIndex<'_> {
    /// Indexes a root's identities, and its overlap with other roots. Returns whether all of it was here.
    pub(crate) fn index_records(self, root: &Cid, retained: &RetainedHashes) -> Result<bool> {
        let (index, name) = (self.0.index, cid_key(root));
        let (mut changes, mut shared) = (IndexChanges::default(), BTreeMap::<[u64; 2], u64>::new());
        let mut note = |identity: Identity| -> Result<()> {
            let (own, counterpart) = match identity {
                Identity::Record(key) => (key, key),
                Identity::Bytes(key) => (key, !key),
                Identity::Supplied(key) => (!key, key),
            };
            for other in names(index, RECORDS, counterpart)?.into_iter().filter(|other| *other != name) {
                if !matches!(identity, Identity::Bytes(_)) {
                    *shared.entry([name, other]).or_default() += 1;
                }
                if !matches!(identity, Identity::Supplied(_)) {
                    *shared.entry([other, name]).or_default() += 1;
                }
            }
            changes.add_posting(RECORDS, posting(own, name));
            self.0.apply_if_full(&mut changes)?;
            Ok(())
        };
        retained.identities().try_for_each(&mut note)?;
        let is_whole = identities::of_root(self.0, root, note)?;
        for (pair, count) in shared {
            changes.set(OVERLAPS, pair.map(u64::to_be_bytes).concat(), count.to_be_bytes());
        }
        index.apply(changes)?;
        Ok(is_whole)
    }

    /// Whether `root` is known to have a copy of anything in `source`.
    pub fn overlap(self, source: &Cid, root: &Cid) -> Result<bool> {
        let pair = [root, source].map(|it| cid_key(it).to_be_bytes()).concat();
        Ok(self.0.index.record(OVERLAPS, &pair)?.is_some())
    }

    /// Marks, in each root that is kept, the copies of what this repository's own rules withhold elsewhere.
    pub(crate) fn resolve(self, rule_set: &RuleSet, stored: &StoredRoots) -> Result<()> {
        for root in &stored.kept {
            let name = cid_key(root);
            let reaches = |rule: &&Rule| {
                rule.withholds()
                    && rule.from.is_none()
                    && rule_set.rules_over(name).all(|it| it.id != rule.id)
            };
            let mut work = BTreeMap::<RuleId, (&Rule, BTreeMap<u64, Vec<u8>>)>::new();
            for (pair, count) in self.0.index.records(OVERLAPS, &name.to_be_bytes())? {
                let other = pair.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
                for rule in rule_set.rules_over(other).filter(reaches) {
                    work.entry(rule.id).or_insert((rule, BTreeMap::new())).1.insert(other, count.clone());
                }
            }
            for (rule, sources) in work.into_values() {
                let state = cbor::encode(&Vec::from_iter(&sources))?;
                self.mark(rule, root, &state, || self.shared_with(root, |it| sources.contains_key(it)))?;
            }
            // A file or payload of a crawl may be pinned by itself.
            for outer in roots_containing(self.0.index, name)?.into_iter().filter(|outer| *outer != name) {
                for rule in rule_set.rules_over(outer).filter(reaches) {
                    if self.has_captures(rule, outer)? {
                        self.mark(rule, root, b"", || self.all_under(&[*root]))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn has_captures(self, rule: &Rule, root: u64) -> Result<bool> {
        let Some(root) = rule.roots.iter().find(|it| cid_key(it) == root) else { return Ok(false) };
        match readable(Crawl::read(self.0.store, root))? {
            Some(crawl) => Ok(crawl.captures.count > 0),
            None => Ok(RetainedHashes::read(self.0.store, root)?.has_captures),
        }
    }

    /// Records the blocks that `take` returns, unless that was already done for this `state`.
    fn mark(
        self,
        rule: &Rule,
        root: &Cid,
        state: &[u8],
        take: impl FnOnce() -> Result<WithheldBlocks>,
    ) -> Result<()> {
        let done = Digest::of(&[&rule.id.0[..], &root.to_bytes(), state].concat());
        if self.0.index.record(MARKED, &done.0)?.is_some() {
            return Ok(());
        }
        let (withheld, mut changes) = (take()?, IndexChanges::default());
        for block in withheld.blocks {
            changes.add_posting(COPIES, posting(block, u64::from_be_bytes(rule.id.0) ^ cid_key(root)));
            self.0.apply_if_full(&mut changes)?;
        }
        withheld.hosts.iter().for_each(|host| url_index::mark_withheld(host, &mut changes));
        mark_touched(rule, root, &mut changes);
        if withheld.is_whole {
            changes.set(MARKED, done.0, b"");
        }
        Ok(self.0.index.apply(changes)?)
    }

    /// The blocks that `root` contains only as copies from a root that `is_source` accepts.
    fn shared_with(self, root: &Cid, is_source: impl Fn(&u64) -> bool) -> Result<WithheldBlocks> {
        let (store, mut reader) = (self.0.store, RecordReader::new(self.0.store));
        let is_copy = |identities: &[Identity]| -> Result<bool> {
            for key in identities.iter().filter_map(|it| it.sought()) {
                if names(self.0.index, RECORDS, key)?.iter().any(&is_source) {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let Some(crawl) = readable(Crawl::read(store, root))? else {
            let ((files, is_whole), mut copies) = (PlainFile::all_under(self.0, root)?, Vec::new());
            for file in files {
                copies.extend(is_copy(&identities::of_file(store, &file)?)?.then_some(file.cid));
            }
            return self
                .all_under(&copies)
                .map(|it| WithheldBlocks { is_whole: it.is_whole && is_whole, ..it });
        };
        let mut copied_heads = HashSet::new();
        for_each_capture(store, root, |_, capture| {
            if is_copy(&identities::of_capture(store, capture)?)? {
                copied_heads.extend(capture.request.iter().map(|it| it.head).chain([capture.head]));
            }
            Ok(())
        })?;
        let (mut shared, mut own, mut whole_files) = (HashSet::new(), HashSet::new(), Vec::new());
        for input in reader.inputs(crawl.files.iter(store))? {
            let mut is_touched = false;
            for stream in &input.streams {
                let (mut has_shared, mut has_own) = (false, false);
                reader.for_each_record(stream, |reader, record| {
                    let identities = identities::of_record(reader, &record)?;
                    let Some(head) = record.head.as_ref().filter(|_| !identities.is_empty()) else {
                        return Ok(());
                    };
                    let is_shared = copied_heads.contains(&head.cid) || is_copy(&identities)?;
                    *(if is_shared { &mut has_shared } else { &mut has_own }) = true;
                    let blocks = record.head.iter().map(|head| &head.cid).chain(&record.payload);
                    (if is_shared { &mut shared } else { &mut own }).extend(blocks.map(cid_key));
                    Ok(())
                })?;
                whole_files.extend((has_shared && !has_own).then_some(*stream));
                is_touched |= has_shared;
            }
            let repeats = input.originals.iter().chain(&input.members).chain(&input.document);
            whole_files.extend(repeats.filter(|_| is_touched));
        }
        let mut withheld = self.all_under(&whole_files)?;
        let has_all_captures = for_each_capture(store, root, |cid, capture| {
            match shared.contains(&cid_key(&capture.head)) {
                true => {
                    withheld.blocks.insert(cid_key(cid));
                    withheld.hosts.extend(host_in(&url_index::key_of(&capture.url)).map(str::to_owned));
                }
                // The node over a large payload is among the blocks of a whole file.
                false => _ = own.insert(cid_key(&capture.payload)),
            }
            Ok(())
        })?;
        withheld.blocks.extend(shared);
        withheld.blocks.retain(|block| !own.contains(block));
        Ok(WithheldBlocks { is_whole: withheld.is_whole && reader.is_whole && has_all_captures, ..withheld })
    }

    fn all_under(self, roots: &[Cid]) -> Result<WithheldBlocks> {
        let mut blocks = HashSet::new();
        let add = |cid: &Cid| blocks.extend((!is_blank(cid)).then(|| cid_key(cid)));
        let is_whole = for_each_block(self.0.store, roots, add)?;
        Ok(WithheldBlocks { blocks, is_whole, hosts: BTreeSet::new() })
    }
}
