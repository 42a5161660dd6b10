//! Following a chain and deciding its blocks, with the Tendermint rules of Malachite. No other
//! module names that.
//!
//! A [`Replica`] is one node's part in one chain. It owns no socket, thread or clock: its caller
//! hands it messages and the time, and sends what it returns. A test can therefore run many replicas
//! under any schedule of faults, and a seed replays it.
//!
//! The engine decides on header digests, and the ledger defines the bytes that are signed. A
//! certificate therefore verifies with ed25519 alone, and outlives the engine.

mod catch_up;
mod contest;
mod context;
mod disk;
mod engine;
mod journal;
mod message;
mod misconduct;
mod offers;
mod peers;
mod pool;
mod presence;
mod recall;
mod relay;
mod replica;
mod supply;
#[cfg(test)]
mod tests;
mod voting;

pub use self::context::proposer;
pub use self::disk::Disk;
pub use self::peers::{Action, Link};
pub use self::replica::{Moment, Replica};
