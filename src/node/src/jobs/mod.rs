//! Work that runs for a long time and stores what it finds: crawls, watched pages with their alerts, and watched folders.

pub(crate) mod alert_queue;
pub mod alerts;
pub(crate) mod crawl;
pub(crate) mod crawl_store;
pub(crate) mod dweb;
pub(crate) mod feed;
pub(crate) mod shared_crawls;
pub(crate) mod watch;
pub(crate) mod watch_journal;
pub mod watches;

pub use self::crawl::Crawled;
pub use self::feed::{FeedEntry, FeedPage, change_feed};
pub use self::watch::{Watch, watch};
