//! Reading stored chains: the index of their batches, a full check, and the choice of trusted commits.

mod check;
mod lookup;
mod trust;

pub use self::lookup::{Hit, Ledger, Recorded};
pub use self::trust::Trust;
