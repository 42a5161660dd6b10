//! Words, sequence alignment and word diffs. Nothing here knows about captures.

pub(crate) mod align;
pub(crate) mod word_diff;
pub(crate) mod words;
