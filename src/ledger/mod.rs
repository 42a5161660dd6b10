//! The chain that commits captures: its blocks, and the rules that they must keep.
//!
//! A capture is an [`Entry`] in a [`Batch`] that its crawler signs. A [`Header`] fixes batches, and
//! a [`Certificate`] holds the votes that make it final. Everything but the index is free of I/O.
//! The ledger names content by plain bytes and never by links, so following a chain fetches no archive.

mod batch;
mod block;
mod commitment;
mod entry;
mod genesis;
mod index;
#[cfg(test)]
pub(crate) mod tests;
mod trust;

pub(crate) use batch::BatchBuilder;
pub use batch::{Batch, Entries, MAX_BATCH_ENTRIES, Scheme, Statement};
pub use block::{
    Body, Certificate, Header, MAX_TRANSACTIONS, Proposal, Transaction, Vote, VoteKind, vote_bytes,
};
pub use commitment::{Commitment, Receipt};
pub use entry::{CLOCK_SKEW, ENTRY_BYTES, Entry};
pub use genesis::{Chain, Crawler, Genesis, Validator};
pub(crate) use index::{Hit, Ledger, Recorded};
pub(crate) use trust::Trust;

use crate::store::HashKind;

/// The ledger's own blocks use this function, whichever the content uses.
pub(crate) const HASH: HashKind = HashKind::Sha2_256;
