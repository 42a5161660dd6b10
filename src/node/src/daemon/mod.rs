//! The running server: its start, its socket, and the services that belong to no other subject.

pub(crate) mod announcer;
pub(crate) mod calls;
pub(crate) mod crawl;
pub(crate) mod disk;
pub(crate) mod health;
pub(crate) mod host;
pub(crate) mod hosting;
pub(crate) mod metrics;
pub(crate) mod operations;
pub(crate) mod server;

pub use self::crawl::crawl;
pub use self::disk::{note_disk_full, note_put};
pub use self::health::{Health, health};
pub use self::hosting::{
    closing_rules, crawls_opened_by_token, is_opened_by_token, local_blocks, named_reader, rule_closing,
    spool_folder,
};
pub use self::metrics::{Metrics, metrics};
pub use self::server::{Server, serve};
