//! The pages that `serve` watches.
//!
//! `list.rs` has what is to be watched, and `status.rs` how each page is doing. `service.rs` runs one crawler for each
//! group of pages that have the same settings.

pub(crate) mod commands;
mod crawler;
pub(crate) mod list;
pub(crate) mod service;
pub(crate) mod status;

pub use self::commands::{AddWatches, WatchesChanged, add_watches, remove_watches};
pub use self::status::{WatchedPage, watches};
