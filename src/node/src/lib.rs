//! The commands and background services of warchain.
//!
//! Start with [`Context`], which says where a command works and opens the repository. Each command is a function in
//! the folder of its subject. Work that needs no network or consensus is in `warchain_repository`.
//!
//! - A command that only reads is one new file in `reading`, plus its `mod` line.
//! - A command that writes is an [`Operation`], and has one line in `daemon/operations.rs`. While a
//!   [`Server`] holds the repository, it runs there.
//! - A background service implements `Service`, and is listed in `daemon/server.rs`.
//!
//! Folders use each other one way, from the bottom: context, access, transfer, names, chain, pinning, replication,
//! reading, storing, lookup, jobs, collections, maintenance, daemon.

pub mod access;
pub mod chain;
pub mod collections;
pub mod context;
pub mod daemon;
mod error;
pub mod jobs;
pub mod lookup;
pub mod maintenance;
pub mod names;
pub mod pinning;
pub mod reading;
pub mod replication;
pub mod storing;
pub mod transfer;

use std::path::PathBuf;
use std::sync::Arc;

use warchain_repository::access::Viewer;

use self::maintenance::recovery;

pub use self::access::{Erase, Erased};
pub use self::chain::{
    Agreement, Attendance, BlockPage, ChainStatus, CheckpointSummary, Recommitted, VoteRequest, Voted,
};
pub use self::context::{Context, Operation, unless_unwritable};
pub use self::daemon::Server;
pub use self::error::NodeError;
pub use self::jobs::{Crawled, FeedPage, Watch};
pub use self::lookup::{HintedArchive, HintedArchives, Lookup, MementoMapSummary};
pub use self::maintenance::{Identity, Peers, Stats, Unpinned};
pub use self::names::{Publish, Published, Resolved};
pub use self::pinning::{Pin, PinKind, PinObject, PinRequest, PinState, Pinned};
pub use self::reading::{
    CheckedCrawl, Compare, Described, DirectoryEntry, Duplicate, EntryType, ExportFormat, Exported,
    FindDuplicates, Got, GotTree, Listed, Matches, Rules, SiteExported, Subject, TreeCounts,
    VerificationClaims, Verified, Version, check_url,
};
pub use self::replication::{Audited, Copies, FixityHistory, Rebuild, Rebuilt};
pub use self::storing::{Add, Added, Imported, Profile, Put, SnapshotTaken, Stored, TakeSnapshot};
pub use self::transfer::Transfer;
pub use warchain_repository::backup::report::{BackedUp, Backup};
pub use warchain_repository::chain::commits::{ChainShare, EarliestCommit};
pub use warchain_repository::integrity::check::Checked;
pub use warchain_repository::integrity::gc::Freed;
pub use warchain_repository::rules::request::{NamedCapture, RuleChange, RuleRequest};

impl Context {
    /// The repository in `folder`, which the first call that stores something creates.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            scratch: std::env::temp_dir(),
            observer: Arc::new(()),
            passphrase: Arc::new(|| Ok(None)),
            timeout: None,
            peers: Vec::new(),
            viewer: Viewer::Owner,
            actor: context::activity::local_actor(),
            needs_own_key: false,
            server: None,
            cancelled: None,
            reports_waits: true,
            extension: &recovery::NodeExtension,
            finish_work: recovery::finish_work,
        }
    }
}
