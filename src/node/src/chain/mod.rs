//! A repository's part in its chain: joining it, running its consensus replica, voting, and reporting its state.

pub(crate) mod blocks;
pub(crate) mod checkpoint;
pub(crate) mod handle;
pub(crate) mod join;
pub(crate) mod pending;
pub(crate) mod runner;
pub(crate) mod services;
pub(crate) mod session;
pub(crate) mod status;
pub(crate) mod storage;
pub(crate) mod submissions;
pub(crate) mod sync;
pub(crate) mod task;
pub(crate) mod vote;

pub use self::blocks::{BlockPage, BlockSummary, chain_blocks};
pub use self::checkpoint::{Agreement, CheckpointSummary, checkpoint, compare_with_ledger};
pub use self::join::{Recommitted, commit_again, genesis_file, join, renew_chain, resume_chain};
pub use self::status::{Attendance, ChainStatus, FormerKey, OpenMotion, chain_status};
pub use self::sync::sync_chain;
pub use self::vote::{VoteRequest, Voted, vote};
