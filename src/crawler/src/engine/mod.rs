//! The crawl loop. A task goes through `dispatch`, `visit`, `results` and `follow`, in that order.

pub(crate) mod dispatch;
pub(crate) mod follow;
pub(crate) mod peer_sync;
pub(crate) mod results;
pub(crate) mod retry;
pub(crate) mod run;
pub(crate) mod skips;
pub(crate) mod state;
pub(crate) mod visit;
pub(crate) mod watch_status;
