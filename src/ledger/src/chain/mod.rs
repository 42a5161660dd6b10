//! The blocks of a chain and their rules, with no disk or clock.
//!
//! A capture is an [`Entry`] in a [`Batch`] that its crawler signs. A [`Header`] commits to a block's
//! transactions, and a [`QuorumCertificate`] holds the votes that make it final. [`Tip::next`] builds the next block.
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

pub use self::block::{Author, BlockBody, Header, MAX_BLOCK_ENTRIES, MAX_TRANSACTIONS, Transaction};
pub use self::captures::batch::{Batch, BatchBuilder, Entries, HashScheme, MAX_BATCH_ENTRIES, Statement};
pub use self::captures::entry::{CLOCK_SKEW, ENTRY_BYTES, Entry};
pub use self::captures::keyed::{BatchKey, EntryKey, masked};
pub use self::certificate::{QuorumCertificate, SignedHeader, SignedVote, Vote, VoteKind, vote_bytes};
pub use self::commitment::{Commitment, Receipt};
pub use self::evidence::{Equivocation, Fork};
pub use self::genesis::{Chain, Genesis, GenesisFile};
pub use self::governance::ballot::{BALLOT_LIFE, Ballot, BallotContent, MemberChange, PendingChange};
pub use self::governance::membership::{CrawlerMember, Member, Membership, Revocation};
pub use self::governance::validators::{Validator, ValidatorSet};
pub use self::rules::{BlockDraft, BuiltBlock, CLOCK_TOLERANCE, Tip};
pub use self::storage_audit::{AuditResult, MAX_AUDITED, StorageAudit};
pub use self::submission::{Submission, SubmissionKind};
pub use self::validator_history::{ValidatorChange, ValidatorHistory};

/// The hash function of the ledger's own blocks. Content may use another.
pub const HASH: HashKind = HashKind::Sha2_256;
