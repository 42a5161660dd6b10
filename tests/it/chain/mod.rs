//! Commits, proofs and chains of several validators.

pub(crate) mod consortium;
pub(crate) mod peer_evidence;
pub(crate) mod proofs;
