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
pub mod tests;
mod trust;
mod validators;

pub use self::ballot::Change;
pub use self::ballot::{BALLOT_LIFE, Ballot, Choice, Motion};
pub use self::batch::BatchBuilder;
pub use self::batch::{Batch, Entries, MAX_BATCH_ENTRIES, Scheme, Statement};
pub use self::block::{Author, Body, Header, MAX_BLOCK_ENTRIES, MAX_TRANSACTIONS, Transaction};
pub use self::certificate::{Certificate, Sealed, SignedVote, Vote, VoteKind, vote_bytes};
pub use self::commitment::{Commitment, Receipt};
pub use self::entry::{CLOCK_SKEW, ENTRY_BYTES, Entry};
pub use self::finding::{Audit, Finding, MAX_AUDITED};
pub use self::genesis::{Chain, Genesis};
pub use self::genesis::{Charter, Crawler};
pub use self::index::{Hit, Ledger, Recorded};
pub use self::lineage::{Handover, Lineage};
pub use self::misconduct::DoubleVote;
pub use self::misconduct::Fork;
pub use self::roll::Revocation;
pub use self::roll::{Member, Roll};
pub use self::rules::CLOCK_TOLERANCE;
pub use self::rules::{Draft, Step, Tip};
pub use self::seal::masked;
pub use self::seal::{Seal, SealKey};
pub use self::submission::{Content, Submission};
pub use self::trust::Trust;
pub use self::validators::Validator;
pub use self::validators::Validators;

use warchain_store::HashKind;

/// The ledger's own blocks use this function, whichever the content uses.
pub const HASH: HashKind = HashKind::Sha2_256;
