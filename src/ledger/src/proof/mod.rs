//! Self-contained proofs, and their verifier: no disk, clock, network or consensus engine.
//!
//! The verifier must already trust one thing, the chain's id. `docs/reference/formats/format.md` numbers its steps.

mod attestation;
mod checkpoint;
mod file;
mod final_blocks;
mod supplied;
#[cfg(test)]
mod tests;
mod verify;

pub use self::attestation::{Attestation, ProvenCapture, RevisitOriginal};
pub use self::checkpoint::{Checkpoint, MAX_CHECKPOINT_BYTES};
pub use self::file::MAX_PROOF_BYTES;
pub use self::final_blocks::FinalBlocks;
pub use self::supplied::is_supplied_in;
pub use self::verify::{Anchor, Inclusion, Proof, Proven, check_hashes};
