//! The one API behind every front end.
//!
//! Each operation is a method of [`Node`]. Readers take no lock. Writers take turns, and each first finishes
//! what an interrupted one left. While a [`Server`] holds the repository, writers hand their requests to it.

mod add;
mod add_source;
pub mod aggregate;
mod backup;
mod car;
mod chain;
mod changes;
mod check;
mod chores;
mod claims;
mod commit;
mod copy;
mod crawl;
mod credentials;
mod describe;
mod disk;
mod dispatch;
mod earlier_losses;
mod erase;
mod event;
mod evidence;
mod export;
mod fault;
mod fetch;
mod follow;
mod gossip;
mod hints;
mod holders;
mod hosting;
mod identity;
mod indexing;
mod intake;
mod layout;
mod left_out;
mod log;
mod lookup;
mod lost_files;
mod lost_inventory;
mod lost_roots;
mod metrics;
mod originals;
mod outlines;
mod packages;
mod peers;
mod pin_requests;
mod pins;
mod preserve;
mod publish;
mod put;
mod read;
mod recent;
mod release;
mod replay;
pub mod replicas;
mod repository;
mod request;
mod resolve;
mod root_traces;
mod rotation;
mod rule_target;
mod rules;
mod serve;
mod served;
mod shared_records;
mod site;
mod socket;
mod standing;
mod storing;
mod target;
mod terms;
mod tombstones;
mod tree;
mod upkeep;
mod verified;
mod verifier;
mod verify;
mod watch;
mod watched;
mod whole;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use warchain_common::{Observer, Result};
use warchain_network::Multiaddr;
use warchain_repository::access::Viewer;

use self::served::Served;

pub use self::add::{Add, Added, Profile, Tally};
pub use self::backup::{BackedUp, Backup};
pub use self::car::Imported;
pub use self::chain::{
    Agreement, Attendance, BlockSummary, Blocks, Cast, ChainShare, ChainStatus, EarliestCommit, FormerKey,
    Marked, OpenMotion, Recommitted, Voted,
};
pub use self::changes::check_url;
pub use self::changes::{Compare, Duplicate, FindDuplicates};
pub use self::check::Checked;
pub use self::claims::Yes;
pub use self::crawl::{Change, Changes, Crawled};
pub use self::describe::{Described, Matches, MatchingCapture, MatchingFile};
pub use self::disk::unless_unwritable;
pub use self::erase::{Erase, Erased};
pub use self::event::Event;
pub use self::export::{Exported, Format};
pub use self::fetch::{Fetched, Need, Source, Transfer};
pub use self::hints::{Hinted, Holders, Mapped};
pub use self::identity::Identity;
pub use self::log::Version;
pub use self::lookup::Lookup;
pub use self::metrics::Health;
pub use self::peers::Peers;
pub use self::pin_requests::{PinObject, PinRequest, PinState};
pub use self::pins::{Pin, PinKind, Pinned};
pub use self::preserve::{Audited, Copies, FixityHistory, Rebuild, Rebuilt, SignedFixity};
pub use self::publish::{Publish, Published};
pub use self::put::Put;
pub use self::read::{Got, Listed};
pub use self::release::{StillKept, Unpinned};
pub use self::replicas::{DamagedCapture, DamagedPack};
pub use self::request::Request;
pub use self::resolve::Resolved;
pub use self::rules::{Decree, Named, NewToken, Ruled, Rules};
pub use self::serve::Server;
pub use self::site::{SiteExported, SnapshotTaken, TakeSnapshot};
pub use self::standing::Standing;
pub use self::storing::Stored;
pub use self::tombstones::ErasureSummary;
pub use self::tree::{DirectoryEntry, EntryType, GotTree};
pub use self::upkeep::{Freed, Stats};
pub use self::verified::{CheckedCrawl, Subject, Verified};
pub use self::watch::Watch;

type PassphraseSource = dyn Fn() -> Result<Option<String>> + Send + Sync;

/// A repository, and the way in which its caller is asked and told things.
#[derive(Clone)]
pub struct Node {
    folder: PathBuf,
    /// Where readers sort, since they may not be able to write in the repository.
    scratch: PathBuf,
    observer: Arc<dyn Observer>,
    passphrase: Arc<PassphraseSource>,
    patience: Option<Duration>,
    peers: Vec<Multiaddr>,
    viewer: Viewer,
    /// Whether peers must know this repository by its key, even if that needs a passphrase.
    must_be_known: bool,
    /// Set in the process that runs `serve`.
    served: Option<Arc<Served>>,
    /// Set once nobody waits for what this handle reads.
    cancelled: Option<Arc<AtomicBool>>,
}

impl Node {
    /// The repository in `folder`, which the first call that stores something creates.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            scratch: std::env::temp_dir(),
            observer: Arc::new(()),
            passphrase: Arc::new(|| Ok(None)),
            patience: None,
            peers: Vec::new(),
            viewer: Viewer::Owner,
            must_be_known: false,
            served: None,
            cancelled: None,
        }
    }

    /// Sends progress and notices to `observer`.
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Takes the key's passphrase from `source`, which is asked when a key is made or unlocked.
    pub fn with_passphrase(
        self,
        source: impl Fn() -> Result<Option<String>> + Send + Sync + 'static,
    ) -> Self {
        Self { passphrase: Arc::new(source), ..self }
    }

    /// Gives up after waiting this long for another writer, or for peers. By default a writer is
    /// waited for without limit, and peers until they have nothing more to give.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Also asks `peers` for what is not here, and remembers those that answer.
    pub fn with_peers(self, peers: Vec<Multiaddr>) -> Self {
        Self { peers, ..self }
    }

    /// Reads only what the rules give `viewer`. It does not limit what may be written.
    pub fn seen_by(self, viewer: Viewer) -> Self {
        Self { viewer, ..self }
    }

    /// The repository's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}
