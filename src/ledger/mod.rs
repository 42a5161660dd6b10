//! The chain that commits captures: its blocks, and the rules that they must keep.
//!
//! A capture is an [`Entry`] in a [`Batch`] that its crawler signs. A [`Header`] fixes batches,
//! ballots, evidence and audits, and a [`Certificate`] holds the votes that make it final. [`Tip::next`] is
//! the one step from a block to the next. Everything but the index and the audit is free of I/O.
//! The ledger names content by plain bytes and never by links, so following a chain fetches no archive.

mod audit;
mod ballot;
mod batch;
mod block;
mod certificate;
mod commitment;
mod entry;
mod finding;
mod genesis;
mod index;
mod lineage;
mod misconduct;
mod roll;
mod rules;
mod seal;
mod submission;
#[cfg(test)]
pub(crate) mod tests;
mod trust;
mod validators;

pub use ballot::Change;
#[doc(hidden)]
pub use ballot::{BALLOT_LIFE, Ballot, Choice, Motion};
pub(crate) use batch::BatchBuilder;
#[doc(hidden)]
pub use batch::{Batch, Entries, MAX_BATCH_ENTRIES, Scheme, Statement};
#[doc(hidden)]
pub use block::{Author, Body, Header, MAX_BLOCK_ENTRIES, MAX_TRANSACTIONS, Transaction};
#[doc(hidden)]
pub use certificate::{Certificate, Sealed, SignedVote, Vote, VoteKind, vote_bytes};
#[doc(hidden)]
pub use commitment::{Commitment, Receipt};
#[doc(hidden)]
pub use entry::{CLOCK_SKEW, ENTRY_BYTES, Entry};
#[doc(hidden)]
pub use finding::{Audit, Finding, MAX_AUDITED};
#[doc(hidden)]
pub use genesis::{Chain, Genesis};
pub use genesis::{Charter, Crawler};
pub(crate) use index::{Hit, Ledger, Recorded};
#[doc(hidden)]
pub use lineage::{Handover, Lineage};
#[doc(hidden)]
pub use misconduct::DoubleVote;
pub use misconduct::Fork;
pub use roll::Revocation;
#[doc(hidden)]
pub use roll::{Member, Roll};
pub(crate) use rules::CLOCK_TOLERANCE;
#[doc(hidden)]
pub use rules::{Draft, Step, Tip};
pub(crate) use seal::masked;
#[doc(hidden)]
pub use seal::{Seal, SealKey};
#[doc(hidden)]
pub use submission::{Content, Submission};
pub(crate) use trust::Trust;
pub use validators::Validator;
#[doc(hidden)]
pub use validators::Validators;

use crate::store::HashKind;

/// The ledger's own blocks use this function, whichever the content uses.
pub(crate) const HASH: HashKind = HashKind::Sha2_256;
