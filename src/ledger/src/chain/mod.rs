//! The blocks of a chain and their rules, with no disk or clock.
//!
//! A capture is an [`Entry`] in a [`Batch`] that its crawler signs. A [`Header`] commits to a block's
//! transactions, and a [`Certificate`] holds the votes that make it final. [`Tip::next`] builds the next block.
//! Blocks name content by plain bytes and never by links, so following a chain fetches no archive.

mod block;
mod captures;
mod certificate;
mod commitment;
mod evidence;
mod genesis;
mod governance;
mod rules;
mod storage_audit;
mod submission;
#[cfg(test)]
pub mod tests;
mod validator_history;

use warchain_store::HashKind;

pub use self::block::{Author, Body, Header, MAX_BLOCK_ENTRIES, MAX_TRANSACTIONS, Transaction};
pub use self::captures::batch::{Batch, BatchBuilder, Entries, MAX_BATCH_ENTRIES, Scheme, Statement};
pub use self::captures::entry::{CLOCK_SKEW, ENTRY_BYTES, Entry};
pub use self::captures::keyed::{Seal, SealKey, masked};
pub use self::certificate::{Certificate, Sealed, SignedVote, Vote, VoteKind, vote_bytes};
pub use self::commitment::{Commitment, Receipt};
pub use self::evidence::{DoubleVote, Fork};
pub use self::genesis::{Chain, Charter, Genesis};
pub use self::governance::ballot::{BALLOT_LIFE, Ballot, Change, Choice, Motion};
pub use self::governance::membership::{Crawler, Member, Revocation, Roll};
pub use self::governance::validators::{Validator, Validators};
pub use self::rules::{CLOCK_TOLERANCE, Draft, Step, Tip};
pub use self::storage_audit::{Audit, Finding, MAX_AUDITED};
pub use self::submission::{Content, Submission};
pub use self::validator_history::{Handover, Lineage};

/// The hash function of the ledger's own blocks. Content may use another.
pub const HASH: HashKind = HashKind::Sha2_256;
