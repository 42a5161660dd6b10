//! Reading stored chains: the index of their batches, a full check, and the choice of trusted commits.

mod check;
mod lookup;
mod trust;

pub use self::lookup::{CommittedBatch, EntryMatch, LedgerIndex};
pub use self::trust::TrustedChains;
