//! The ledger that commits captures.
//!
//! Start with [`chain`], which defines blocks and their rules. [`consensus`] decides new blocks, [`proof`] verifies
//! a commit without a repository, and [`index`] searches stored chains. A new kind of transaction goes in
//! `chain/submission.rs`, a rule in `chain/rules.rs`, and a message between nodes in `consensus/message.rs`.

pub mod chain;
pub mod consensus;
mod error;
pub mod index;
pub mod proof;

pub use self::error::LedgerError;
