//! Deciding blocks with Malachite, a Tendermint engine. No other module names it.
//!
//! The engine decides on header digests, and the ledger defines the bytes that are signed. A
//! certificate therefore verifies with ed25519 alone, and outlives the engine.

mod alone;
mod context;
mod signing;

pub(crate) use alone::decide_alone;
