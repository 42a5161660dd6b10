//! The commands and their flags. The comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use warchain_common::Time;
use warchain_network::{Multiaddr, PeerId, parse_address};
use warchain_node::{Format, Put};
use warchain_repository::ingest::Document;
use warchain_store::{Cid, HashKind, parse_cid};

use crate::args_access::AccessCommand;
use crate::args_chain::{ChainCommand, GenesisArguments};
use crate::args_changes::{CompareArguments, DuplicatesArguments, HistoryArguments, SeenArguments};
use crate::args_files::AddArguments;
use crate::args_network::{NameCommand, PinCommand, ServeArguments, Sources};
use crate::args_replay::{HintsArguments, LookupArguments, SearchArguments};
use crate::crawl::CrawlArguments;
use crate::preserve::{AuditArguments, FixityArguments};
use crate::site::SiteCommand;
use crate::watch::WatchArguments;

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  the answer is no: not verified, damage found, not found, withheld, too few copies
  2  could not run: usage, refused input, I/O error
  3  put stored everything, but the input is damaged or the commit is still pending";

/// Stores web archives by content, commits them on a chain, and proves that a page was not altered
#[derive(Parser)]
#[command(name = "warchain", version, after_help = EXIT_CODES, max_term_width = 100)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The repository, created when something is first stored [default: warchain in your data folder]
    #[arg(long, global = true, env = "WARCHAIN_REPO", value_name = "DIR", help_heading = "General options")]
    pub repo: Option<PathBuf>,
    /// Answer in JSON: one object, or one on each line for a listing
    #[arg(long, global = true, help_heading = "General options")]
    pub json: bool,
    /// Show no progress
    #[arg(long, short, global = true, help_heading = "General options")]
    pub quiet: bool,
    /// Read the key's passphrase from this file [default: WARCHAIN_PASSPHRASE, or ask]
    #[arg(long, global = true, value_name = "FILE", help_heading = "General options")]
    pub passphrase_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Store web archives or one document, and commit their captures
    ///
    /// Reads WARC 0.17 to 1.1 and ARC (plain, gzip or zstd) and WACZ, telling them by content and not
    /// by name. Every byte is kept, even of a damaged file. Putting the same input again changes nothing.
    #[command(
        after_help = "Examples:\n  warchain put crawl.warc.gz\n  warchain put crawls/ --collection news\n  \
        warchain put report.pdf --url https://example.org/report.pdf --time 2024-05-01"
    )]
    Put(PutArguments),
    /// Crawl sites straight into the archive, alone or with peers
    ///
    /// Obeys robots.txt, and commits its captures as it goes. If it is stopped or killed, the same command
    /// goes on from there.
    #[command(after_help = "Examples:\n  warchain crawl https://example.org/ --collection news\n  \
warchain crawl https://example.org/ --watch --job news --witnesses 2\n  warchain crawl ipns://example.org --peer ADDRESS")]
    Crawl(Box<CrawlArguments>),
    /// Archive and restore a database-driven site
    #[command(subcommand)]
    Site(SiteCommand),
    /// List the edits and removals that `crawl --watch` has found, the latest first
    Changes {
        /// Go on where the page before ended
        #[arg(long, value_name = "ID")]
        before: Option<String>,
        /// How many to show, up to 500
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Store a plain file or a folder, and pin it
    #[command(
        after_help = "Examples:\n  warchain add scans/\n  warchain add report.pdf --profile unixfs-v1-2025"
    )]
    Add(AddArguments),
    /// List the captures of a crawl or collection, or the entries of a directory
    Ls {
        /// A crawl's CID, a collection's name or CID, or a directory as CID or CID/sub/path
        root: String,
    },
    /// Write out a capture's body, a file or a directory's tree, checked against its hashes
    Get {
        /// A capture, file or directory; CID/sub/path reaches into a directory
        cid: String,
        /// Where to write; a directory needs a path that does not exist [default: standard output]
        #[arg(long, short, value_name = "PATH")]
        output: Option<PathBuf>,
        /// Write a page's headline and article text
        #[arg(long)]
        text: bool,
        /// Write the very bytes that a capture's proof covers, even where they cannot be decoded
        #[arg(long, conflicts_with_all = ["text", "no_limit"])]
        committed: bool,
        /// Write a file or directory that you trust to a new path, however far its blocks repeat
        #[arg(long, requires = "output", conflicts_with = "text")]
        no_limit: bool,
        #[command(flatten)]
        sources: Sources,
    },
    /// Rehash content and check that a chain commits it; or check a proof, with no repository
    #[command(
        after_help = "Examples:\n  warchain verify CID\n  warchain verify --proof page.proof --chain CHAIN --file page.html"
    )]
    Verify(VerifyArguments),
    /// Write a small file that proves one capture to anyone who knows the chain's id
    Proof {
        /// The capture
        cid: String,
        /// Where to write; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        /// Prove it on this chain [default: this repository's, or else one that the capture came with]
        #[arg(long, value_name = "CID", value_parser = parse_cid)]
        chain: Option<Cid>,
        /// Start from this checkpoint, and not from the genesis block; needs the ledger
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Write a crawl or collection in another tool's format
    Export {
        /// A crawl's CID, or a collection's name or CID
        root: String,
        /// The format
        #[arg(long, ignore_case = true)]
        format: Format,
        /// Where to write; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Store the blocks of a CAR file and pin its roots; this also mends damaged blocks
    Import {
        /// The CAR, version 1 or 2; - is standard input
        file: PathBuf,
    },
    /// Tell what became of each URL between two crawls or collections
    ///
    /// Where one side has several captures of a URL, the latest stands for it, passing over server
    /// errors and cut-off bodies if there is a better one. Each language, and each POST with its own
    /// body, is compared with its like, and the URL gets the gravest of their verdicts.
    #[command(
        after_help = "Examples:\n  warchain compare ROOT_A ROOT_B\n  warchain compare ROOT_A ROOT_B --only edited,gone\n  \
        warchain compare spring autumn -o report.html"
    )]
    Compare(CompareArguments),
    /// List every capture of a URL: who made it, what it changed, and where crawlers disagree
    History(HistoryArguments),
    /// Show the words that differ between two captures: in the article, and apart from it
    Diff {
        /// The earlier capture
        before: String,
        /// The later one
        after: String,
    },
    /// Find the same document under several URLs or from several crawlers
    Duplicates(DuplicatesArguments),
    /// Tell a crawler who already holds each URL, and since when
    ///
    /// Prints tab-separated lines: the URL, held or new, the first and latest capture times, the
    /// latest status, and the crawlers.
    #[command(
        after_help = "Examples:\n  warchain seen https://example.org/\n  warchain seen --new --since 2024-05-01 < urls.txt > new.txt"
    )]
    Seen(SeenArguments),
    /// Find the kept URLs that start alike
    #[command(
        after_help = "Examples:\n  warchain search example.org/news/\n  warchain search example.org --match domain"
    )]
    Search(SearchArguments),
    /// Report a crawl's languages by host, and the cookies and headers that affect its content
    Bias {
        /// A crawl's CID, or a collection's name or CID
        root: String,
    },
    /// Find the nearest copy of a URL in other archives
    ///
    /// Asks the archives whose hints match, and those in config.toml, at once and for up to 10 seconds.
    /// One that refused or gave a login page is asked again only if the others have nothing.
    #[command(after_help = "Example:\n  warchain lookup https://example.org/page --at 2024-03-31")]
    Lookup(LookupArguments),
    /// Show which archives may hold a URL, or write this archive's hints as a MementoMap
    Hints(HintsArguments),
    /// Share this repository with peers and over HTTP, until stopped
    ///
    /// Prints one line once it is ready. Every other command goes on working meanwhile. The settings
    /// are in the repository's config.toml, which the first run writes.
    Serve(ServeArguments),
    /// Write the genesis file that starts a chain of several validators
    #[command(
        after_help = "Example:\n  warchain genesis --validator KEY:10:North --validator KEY:10:South --crawler KEY -o genesis.json"
    )]
    Genesis(GenesisArguments),
    /// Make the chain that a genesis file starts this repository's
    ///
    /// The repository's key decides its role: validator, crawler, or else follower. Proofs from
    /// its earlier chain stay valid.
    Join {
        /// The genesis file; - is standard input
        file: PathBuf,
        #[command(flatten)]
        sources: Sources,
    },
    /// Show, sync and govern this repository's chain
    #[command(subcommand)]
    Chain(ChainCommand),
    /// Keep a copy of what peers have
    #[command(subcommand)]
    Pin(PinCommand),
    /// Publish and look up IPNS names
    #[command(subcommand)]
    Name(NameCommand),
    /// List the versions of a collection, the latest first
    Log {
        /// A collection's name or CID, or an IPNS name that is pinned
        collection: String,
    },
    /// List the connected and remembered peers, with the bytes given and taken
    Peers {
        /// Stop dialling this peer, and drop its addresses, balance and ban
        #[arg(long, value_name = "ID")]
        forget: Option<PeerId>,
    },
    /// Rehash everything that is stored, and name lost files and the captures that any damage touches
    Check {
        /// Also restore lost files, rebuild the indexes, quarantine damaged packs, and fetch from peers
        #[arg(long)]
        repair: bool,
        /// Go on without this lost file, or those in this folder, and repair; may be repeated
        #[arg(long, value_name = "PATH")]
        accept_loss: Vec<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Make or update a copy of the repository, while it goes on working
    ///
    /// Copies only what is new, and removes what was erased or collected. The copy opens with --repo.
    #[command(after_help = "Example:\n  warchain backup /mnt/backups/warchain")]
    Backup {
        /// A new or empty folder, or an earlier backup of this repository
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Challenge the keepers of each collection, and show how many copies are proven
    ///
    /// Exits with 1 if any has fewer than `pin add --copies` asked for. `serve` audits by itself.
    Audit(AuditArguments),
    /// Show, sign or check a report of what a scrub read, found damaged, repaired and lost
    ///
    /// Exits with 1 if something is lost.
    #[command(
        after_help = "Examples:\n  warchain fixity -o report.html\n  warchain fixity --verify report.html --key KEY"
    )]
    Fixity(FixityArguments),
    /// Fill an empty repository again from its key and its partners
    #[command(
        after_help = "Example:\n  warchain --repo new rebuild --key backup/key.json --peer /ip4/192.0.2.1/tcp/4737/p2p/ID"
    )]
    Rebuild {
        /// The copy of its key.json [default: the one in the repository]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Block, exclude, embargo, close or erase content
    #[command(subcommand)]
    Access(AccessCommand),
    /// Remove the blocks that nothing needs, and merge small packs
    Gc,
    /// Show what the repository holds, and how much space that saves
    Stats,
    /// Show this repository's peer id, key and chain
    Id,
    /// Put the key under a passphrase, take that off, or change to a new key
    #[command(subcommand)]
    Key(KeyCommand),
    /// Print a script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  warchain completions bash > ~/.local/share/bash-completion/completions/warchain"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  warchain man ~/.local/share/man/man1")]
    Man {
        /// The folder to write them in
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Set or change the passphrase
    Protect {
        /// Read the new passphrase from this file [default: ask]
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
    },
    /// Store the key without a passphrase
    Unprotect,
    /// Make the key that is to follow the present one, and show it for the validators to vote on
    Next,
    /// Start using the next key; the peer id and the IPNS names change with it
    Switch,
}

#[derive(Args)]
pub(crate) struct PutArguments {
    /// Files, or folders to search; - is standard input
    #[arg(required_unless_present = "watch", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Add the crawl to this collection, which is created if need be
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Also keep each file as it was given, so that its existing checksum still matches
    #[arg(long)]
    exact: bool,
    /// Wait this long for another writer, and for the commit [default: no limit, and 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Submit through this peer too, and remember it; may be repeated
    #[arg(long = "peer", value_name = "MULTIADDR", value_parser = parse_address)]
    peers: Vec<Multiaddr>,
    /// The hash in the CIDs: sha2-256, blake2b-256 or blake3
    #[arg(long, value_name = "NAME", default_value = "sha2-256")]
    hash: HashKind,
    /// How many workers to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Store one plain file as the content of this URL
    #[arg(long, help_heading = "One document")]
    url: Option<String>,
    /// When it was captured, such as 2024-05-01T12:00:00Z [default: when the file was last changed]
    #[arg(long, requires = "url", help_heading = "One document")]
    time: Option<Time>,
    /// Its media type [default: from its name or content]
    #[arg(long, requires = "url", value_name = "TYPE", help_heading = "One document")]
    media_type: Option<String>,
    #[command(flatten)]
    pub watching: WatchArguments,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("trusted").args(["chain", "checkpoint"]).multiple(true))]
pub(crate) struct VerifyArguments {
    /// A capture, file, crawl or collection; with --proof, the capture that it must be for
    #[arg(required_unless_present = "proof")]
    pub cid: Option<String>,
    /// The id of the chain that you trust [default: this repository's own]
    #[arg(long, value_name = "CID", value_parser = parse_cid)]
    pub chain: Option<Cid>,
    /// Check the proof against this checkpoint, which you trust; it also shows revoked keys
    #[arg(long, requires = "proof", value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Check this proof; needs --chain or --checkpoint, since anyone can start a chain
    #[arg(long, requires = "trusted", conflicts_with = "peers", value_name = "FILE")]
    pub proof: Option<PathBuf>,
    /// Also check that this file is the body that the proof is for; - is standard input
    #[arg(long, requires = "proof", value_name = "BODY")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub sources: Sources,
}

impl Command {
    pub fn peers(&self) -> Vec<Multiaddr> {
        match self {
            Self::Put(put) => put.peers.clone(),
            Self::Crawl(crawl) => crawl.peers.clone(),
            Self::Site(SiteCommand::Snapshot { peers, .. }) => peers.clone(),
            other => other.sources().map(|sources| sources.peers.clone()).unwrap_or_default(),
        }
    }

    fn sources(&self) -> Option<&Sources> {
        match self {
            Self::Chain(command) => command.sources(),
            Self::Get { sources, .. }
            | Self::Proof { sources, .. }
            | Self::Lookup(LookupArguments { sources, .. })
            | Self::Hints(HintsArguments { sources, .. })
            | Self::Join { sources, .. }
            | Self::Check { sources, .. }
            | Self::Rebuild { sources, .. }
            | Self::Audit(AuditArguments { sources, .. })
            | Self::Verify(VerifyArguments { sources, .. })
            | Self::Pin(PinCommand::Add { sources, .. })
            | Self::Name(NameCommand::Publish { sources, .. } | NameCommand::Resolve { sources, .. }) => {
                Some(sources)
            }
            _ => None,
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        match self {
            Self::Put(put) => put.timeout,
            Self::Site(SiteCommand::Snapshot { timeout, .. }) => *timeout,
            other => other.sources()?.timeout,
        }
    }
}

impl PutArguments {
    pub fn to_request(&self) -> Put {
        Put {
            paths: self.paths.clone(),
            document: self.url.clone().map(|url| Document {
                url,
                time: self.time,
                media_type: self.media_type.clone(),
            }),
            collection: self.collection.clone(),
            exact: self.exact,
            hash: self.hash,
            timeout: self.timeout,
            threads: self.threads.map(usize::from),
        }
    }
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    parsed.ok_or("expected a number of seconds, such as 30 or 0.5")
}
