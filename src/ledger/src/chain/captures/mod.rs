//! How captures are committed: as entries, in signed batches.

pub mod batch;
pub mod entry;
pub mod keyed;
