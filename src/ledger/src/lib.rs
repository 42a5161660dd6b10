//! The chain's rules, the consensus that extends it, and proofs that verify with no repository.

pub mod chain;
pub mod consensus;
pub mod proof;
