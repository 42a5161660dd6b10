//! A polite crawler that writes WARC into the archive as it goes, alone or with peers.
//!
//! Start at `engine/run.rs`. Workers take a task from the `frontier`, `fetch` it with no lock held, and `extract` its
//! outlinks. Records are appended to a WARC segment, which the archive stores and commits as one crawl. Only then is a
//! URL done, so after a crash it is either stored or fetched again.
//!
//! The node supplies three traits: [`Fetcher`] for IPFS, [`CrawlArchive`] and [`PeerTransport`]. A new kind of link goes
//! in `extract/outlinks.rs`, a trap rule in `extract/traps.rs`, and a setting in `job.rs`.

mod archive;
mod cookies;
mod engine;
mod error;
mod extract;
mod fetch;
mod frontier;
mod job;
mod link;
mod peers;
mod report;
mod robots;
mod scope;
mod segments;

pub use self::archive::{CrawlArchive, OriginalCapture, PossibleEdit};
pub use self::engine::peer_sync::PeerTransport;
pub use self::engine::run::{CrawlContext, CrawlOutcome, Crawler, StopReason};
pub use self::engine::state::CrawlHandle;
pub use self::engine::watch_status::{PageState, state_of_page};
pub use self::error::CrawlError;
pub use self::extract::visible_hash::visible_hash;
pub use self::fetch::http::fuzz;
pub use self::fetch::{
    ContentVersion, FetchFailure, FetchRequest, FetchResponse, Fetcher, PayloadBuffer, Truncation,
};
pub use self::job::{Job, ScopeKind};
pub use self::link::is_dweb;
pub use self::report::{CrawlProblem, CrawlStats, SkipReason};
pub use self::segments::file::{STORED_FOLDER, SegmentFile, segments_in};
