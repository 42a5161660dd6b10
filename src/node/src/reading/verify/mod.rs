//! Verifying stored content against its commits, and making proofs.

pub(crate) mod claims;
pub(crate) mod commands;
pub(crate) mod packages;
pub(crate) mod report;
mod segments;
pub(crate) mod verifier;
