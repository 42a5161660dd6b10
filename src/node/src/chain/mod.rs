//! A repository's part in its chain: joining it, running it, voting on it, and telling its state.

mod blocks;
mod checkpoint;
mod clock;
mod commits;
mod duty;
mod jobs;
mod join;
mod mend;
mod runner;
mod seat;
mod session;
mod shelf;
mod status;
mod vote;

pub use self::blocks::{BlockSummary, Blocks};
pub use self::checkpoint::{Agreement, Marked};
pub use self::commits::{ChainShare, EarliestCommit};
pub(crate) use self::duty::Desk;
pub(crate) use self::jobs::Task;
pub use self::join::Recommitted;
pub(crate) use self::session::Session;
pub use self::status::{Attendance, ChainStatus, FormerKey, OpenMotion};
pub use self::vote::{Cast, Voted};
