//! The parts of a replica's state.

pub mod block_sync;
pub mod entry_pool;
pub mod height;
pub mod liveness;
pub mod mempool;
pub mod past_votes;
pub mod peers;
pub mod voter;
