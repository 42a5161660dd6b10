//! The index tables that say which rules cover a block, and which roots contain it.

use warchain_common::Digest;
use warchain_store::index::{Index, IndexChanges, Posting, Postings, Records};
use warchain_store::{self, Cid};

use crate::access::{Rule, RuleId};

/// A block → the URL and CID rules that cover it. A body's SHA-256 counts as a block.
pub(crate) const RULES_BY_BLOCK: Postings = Postings("claims");
/// A block → the roots that hold it. It is filled only while some rule covers whole crawls.
pub(crate) const ROOTS_BY_BLOCK: Postings = Postings("members");
/// A rule's id ‖ a root that it partly covers → nothing.
pub(crate) const TOUCHED: Records = Records("touched roots");
/// A root's short key → nothing, while it is kept. Only a kept root can make a shared block public.
pub(crate) const KEPT: Records = Records("kept roots");

/// The short key under which the index knows a block or a root.
pub(crate) fn cid_key(cid: &Cid) -> u64 {
    Digest::in_cid(cid).short_key()
}

pub(crate) fn posting(key: u64, name: u64) -> Posting {
    Posting { key, owner: (name >> 32) as u32, position: name as u32, value: 0 }
}

pub(crate) fn name_in(posting: &Posting) -> u64 {
    u64::from(posting.owner) << 32 | u64::from(posting.position)
}

pub(crate) fn names(index: &Index, table: Postings, key: u64) -> warchain_store::Result<Vec<u64>> {
    index.postings(table, key)?.map(|it| it.map(|it| name_in(&it))).collect()
}

pub(crate) fn is_kept(index: &Index, root: u64) -> warchain_store::Result<bool> {
    Ok(index.record(KEPT, &root.to_be_bytes())?.is_some())
}

pub(crate) fn mark_touched(rule: &Rule, root: &Cid, changes: &mut IndexChanges) {
    changes.set(TOUCHED, [&rule.id.0[..], &root.to_bytes()].concat(), b"");
}

pub(crate) fn rules_covering(index: &Index, key: u64) -> warchain_store::Result<Vec<RuleId>> {
    Ok(names(index, RULES_BY_BLOCK, key)?.into_iter().map(|id| RuleId(id.to_be_bytes())).collect())
}

pub(crate) fn roots_containing(index: &Index, key: u64) -> warchain_store::Result<Vec<u64>> {
    names(index, ROOTS_BY_BLOCK, key)
}
