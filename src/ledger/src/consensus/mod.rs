//! Following a chain and deciding its blocks by the Tendermint algorithm.
//!
//! A [`Replica`] is one node's part in one chain. It owns no socket, thread or clock: its caller passes in
//! messages and the time, and sends what it returns. So a test can run many replicas under faults that a seed
//! repeats. `handlers/mod.rs` is the place to start reading.
//!
//! The engine decides on header digests, and the ledger defines the bytes that are signed. A certificate
//! therefore verifies with ed25519 alone, without the engine.

mod handlers;
mod input;
mod malachite;
mod message;
mod replica;
mod state;
mod storage;
#[cfg(test)]
mod tests;
mod wal;

pub use self::message::proposer;
pub use self::replica::Replica;
pub use self::state::liveness::ClockReading;
pub use self::state::peers::{LinkId, ReplicaAction};
pub use self::storage::ChainStorage;
