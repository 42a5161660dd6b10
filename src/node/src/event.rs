//! Every answer as data.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_changes::{Compared, Difference, Duplicates, History, Pairing, Seen};
use warchain_ledger::chain::Charter;
use warchain_replay::{Bias, Found, HostBias};
use warchain_sites::{Restored, SiteChange, SiteChanges, SiteFile, SiteRow, SiteSummary};

use crate::aggregate::Looked;
use crate::replicas::Fixity;
use crate::{
    Added, Agreement, Audited, ChainStatus, Changes, Checked, Crawled, DirectoryEntry, Duplicate, Erased,
    Exported, Fetched, FixityHistory, Freed, Got, GotTree, Holders, Identity, Imported, Listed, Mapped,
    Marked, Peers, Pin, Pinned, Published, Recommitted, Resolved, Ruled, Rules, SignedFixity, SiteExported,
    SnapshotTaken, Stats, Stored, Unpinned, Verified, Version, Voted,
};

/// One part of an answer. Bytes and rows come first, and a report last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The next bytes of a body, file, export or proof.
    Data(ByteBuf),
    /// One row of a listing.
    Listed(Listed),
    /// The end of a put.
    Stored(Stored),
    /// The end of a crawl.
    Crawled(Box<Crawled>),
    /// One page of changes.
    Changes(Changes),
    /// The end of a snapshot.
    SnapshotTaken(SnapshotTaken),
    /// The end of a restore.
    Restored(Restored),
    /// The end of a snapshot's export.
    SiteExported(SiteExported),
    /// One difference between two snapshots.
    SiteChange(SiteChange),
    /// The end of those differences.
    SiteChanges(SiteChanges),
    /// What a snapshot holds.
    SiteSummary(SiteSummary),
    /// One of a snapshot's files.
    SiteFile(SiteFile),
    /// One of a snapshot's rows.
    SiteRow(SiteRow),
    /// The end of a get.
    Got(Got),
    /// The end of an add.
    Added(Added),
    /// One row of a directory's listing.
    DirectoryEntry(DirectoryEntry),
    /// The end of writing a tree.
    GotTree(GotTree),
    /// The end of a verification.
    Verified(Verified),
    /// The end of a proof: what it shows.
    Proved(Verified),
    /// The state of the chain.
    ChainStatus(ChainStatus),
    /// The end of a genesis file: what it holds.
    Charter(Charter),
    /// The end of committing crawls again.
    Recommitted(Recommitted),
    /// Where a change stands after a vote.
    Voted(Voted),
    /// The end of a checkpoint: what it stands for.
    Marked(Marked),
    /// No fork was found.
    Agreement(Agreement),
    /// The end of an export.
    Exported(Exported),
    /// The end of an import.
    Imported(Imported),
    /// The verdict on one URL.
    Pairing(Pairing),
    /// The end of a comparison.
    Compared(Compared),
    /// How two captures differ.
    Difference(Difference),
    /// The captures of one URL.
    History(History),
    /// Who holds one URL.
    Seen(Seen),
    /// One finding of duplicates.
    Duplicate(Duplicate),
    /// The end of a search for duplicates.
    Duplicates(Duplicates),
    /// One page of a search.
    Found(Found),
    /// The languages of one host.
    HostBias(HostBias),
    /// The end of a report on bias.
    Bias(Bias),
    /// Who may hold a URL.
    Holders(Holders),
    /// The end of a MementoMap.
    Mapped(Mapped),
    /// The end of a lookup.
    Looked(Looked),
    /// The end of a fetch.
    Fetched(Fetched),
    /// The end of a pin.
    Pinned(Pinned),
    /// One row of the list of pins.
    Pin(Pin),
    /// Where the copies stand.
    Audited(Audited),
    /// One fixity report.
    Fixity(Fixity),
    /// One fixity report, with its file.
    SignedFixity(SignedFixity),
    /// The latest fixity reports.
    FixityHistory(FixityHistory),
    /// The end of a change of the rules.
    Ruled(Ruled),
    /// The end of an erasure.
    Erased(Erased),
    /// The rules and erasures.
    Rules(Rules),
    /// The end of an unpinning.
    Unpinned(Unpinned),
    /// The end of a publication.
    Published(Published),
    /// What a name points at.
    Resolved(Resolved),
    /// One row of a collection's history.
    Version(Box<Version>),
    /// Who the node knows.
    Peers(Peers),
    /// The end of a check or repair.
    Checked(Checked),
    /// The end of a gc.
    Freed(Freed),
    /// What the repository holds.
    Stats(Stats),
    /// Who the repository is.
    Identity(Identity),
}
