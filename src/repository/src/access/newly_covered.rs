//! The blocks that come to be withheld while the rules stay the same, as when a closed crawl repeats an open one.

use std::collections::HashSet;

use warchain_store::index::Index;

use super::credentials;
use super::index::copies::COPIES;
use super::index::tables::RULES_BY_BLOCK;

/// The short keys of the blocks that a rule has reached since the last call, or in which credentials were found. `None`
/// means that any may be among them.
pub fn take_newly_covered(index: &Index) -> Option<HashSet<u64>> {
    index.take_added(&[RULES_BY_BLOCK, COPIES, credentials::BLOCKS])
}
