//! Every operation as data, so that a front end needs to know nothing else of a node.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Time, text};
use warchain_crawler::Job;
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::Charter;
use warchain_network::PeerId;
use warchain_replay::Search;
use warchain_sites::Restore;
use warchain_store::Cid;

use crate::replicas::FixityFormat;
use crate::{
    Add, Cast, Compare, Decree, Erase, FindDuplicates, Format, Lookup, Need, Publish, Put, TakeSnapshot,
};

#[cfg(doc)]
use crate::Node;

/// Something to ask of a node. A `name` is what [`Node::resolve`] takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the fields are the arguments of the method that each variant names")]
pub enum Request {
    /// [`Node::put`].
    Put(Put),
    /// [`Node::crawl`], on the configured addresses.
    Crawl(Box<Job>),
    /// [`Node::changes`].
    Changes { before: Option<String>, limit: usize },
    /// [`Node::snapshot_site`].
    SnapshotSite(TakeSnapshot),
    /// [`Node::restore_site`].
    RestoreSite { name: String, request: Restore },
    /// [`Node::export_site`].
    ExportSite { name: String },
    /// [`Node::diff_sites`]; without `list`, only its sum is sent.
    DiffSites { before: String, after: String, list: bool },
    /// [`Node::describe_site`].
    DescribeSite { name: String },
    /// [`Node::list_site_rows`], or without a table [`Node::list_site_files`].
    ListSite { name: String, table: Option<String> },
    /// [`Node::add`].
    Add(Add),
    /// [`Node::list`], or [`Node::list_directory`].
    List { name: String },
    /// [`Node::get`].
    Get { name: String },
    /// [`Node::get_committed`].
    GetCommitted { name: String },
    /// [`Node::get_text`].
    GetText { name: String },
    /// [`Node::get_tree`].
    GetTree { name: String, path: PathBuf, trusted: bool },
    /// [`Node::verify_or_fetch`].
    Verify {
        name: String,
        #[serde(with = "text::optional")]
        chain: Option<Cid>,
    },
    /// [`Node::prove_on`].
    Prove {
        name: String,
        #[serde(with = "text::optional")]
        chain: Option<Cid>,
    },
    /// [`Node::prove_from`], with the bytes of a checkpoint.
    ProveFrom { name: String, checkpoint: ByteBuf },
    /// [`Node::join`].
    Join(Charter),
    /// [`Node::charter`], as a genesis file.
    Charter,
    /// [`Node::chain_status`].
    ChainStatus,
    /// [`Node::sync_chain`].
    SyncChain,
    /// [`Node::resume_chain`].
    ResumeChain,
    /// [`Node::renew_chain`].
    RenewChain,
    /// [`Node::commit_again`].
    CommitAgain { names: Vec<String> },
    /// [`Node::vote`].
    Vote(Cast),
    /// [`Node::checkpoint`].
    Checkpoint { height: Option<u64> },
    /// [`Node::compare_with_ledger`], with the bytes of a proof or a checkpoint.
    CompareWithLedger(ByteBuf),
    /// Has a server index the blocks that it has not got to, and answers as [`Request::Identity`].
    IndexLedger,
    /// [`Node::export`].
    Export { name: String, format: Format },
    /// [`Node::import`].
    Import {
        #[serde(with = "text::path")]
        path: PathBuf,
    },
    /// [`Node::compare`]; without `list`, only its sum is sent.
    Compare { request: Compare, list: bool },
    /// [`Node::compare_to_csv`].
    CompareToCsv(Compare),
    /// [`Node::compare_to_html`].
    CompareToHtml { request: Compare, limit: u64 },
    /// [`Node::diff`].
    Diff { before: String, after: String },
    /// [`Node::history`].
    History {
        url: String,
        within: Duration,
        #[serde(with = "text::list")]
        chains: Vec<Cid>,
    },
    /// [`Node::seen`].
    Seen {
        urls: Vec<String>,
        #[serde(with = "text::list")]
        chains: Vec<Cid>,
    },
    /// [`Node::duplicates`].
    Duplicates(FindDuplicates),
    /// [`Node::search`].
    Search(Search),
    /// [`Node::bias`].
    Bias { name: String },
    /// [`Node::ask_for_holders`].
    Holders { url: String, at: Option<Time> },
    /// [`Node::mementomap`].
    MementoMap { key: Option<PublicKey> },
    /// [`Node::lookup`].
    Lookup(Lookup),
    /// [`Node::fetch`].
    Fetch { name: String, need: Need },
    /// [`Node::pin`].
    Pin { name: String },
    /// [`Node::replicate`].
    Replicate { name: String, copies: u8 },
    /// [`Node::audit`].
    Audit { names: Vec<String> },
    /// [`Node::copies`].
    Copies { names: Vec<String> },
    /// [`Node::fixity`].
    Fixity { id: Option<String> },
    /// [`Node::sign_fixity`].
    SignFixity { id: Option<String>, format: FixityFormat },
    /// [`Node::fixity_history`].
    FixityHistory { limit: usize },
    /// [`Node::decree`].
    Decree(Decree),
    /// [`Node::lift`].
    Lift { name: String },
    /// [`Node::erase`].
    Erase(Erase),
    /// [`Node::rules`].
    Rules,
    /// [`Node::pins`].
    Pins,
    /// [`Node::unpin`].
    Unpin { name: String },
    /// [`Node::publish`].
    Publish(Publish),
    /// [`Node::resolve_name`].
    ResolveName { name: String },
    /// [`Node::log`], or [`Node::log_with_changes`].
    Log { name: String, changes: bool },
    /// [`Node::peers`].
    Peers {
        #[serde(with = "text::optional")]
        forget: Option<PeerId>,
    },
    /// [`Node::check`].
    Check,
    /// [`Node::repair`].
    Repair,
    /// [`Node::gc`].
    Gc,
    /// [`Node::stats`].
    Stats,
    /// [`Node::identity`].
    Identity,
}
