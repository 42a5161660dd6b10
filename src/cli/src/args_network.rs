//! The flags of the commands that talk to peers. The comments here are the text of `--help`.

use std::time::Duration;

use clap::{Args, Subcommand};
use warchain_network::{Multiaddr, parse_address};
use warchain_node::replicas::MAX_COPIES;
use warchain_node::{Publish, Request};

use crate::args::seconds;

#[derive(Args)]
pub(crate) struct Sources {
    /// Ask this peer too, and remember it, such as /ip4/192.0.2.1/tcp/4737/p2p/ID; may be repeated
    #[arg(long = "peer", global = true, value_name = "MULTIADDR", value_parser = parse_address)]
    pub peers: Vec<Multiaddr>,
    /// Keep trying for this long, and no longer [default: until no peer has more to give]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct ServeArguments {
    /// Listen for peers here; port 0 picks a free port; may be repeated [default: port 4737]
    #[arg(long, value_name = "MULTIADDR", value_parser = parse_address)]
    pub listen: Vec<Multiaddr>,
    /// Stay connected to this peer, and remember it; may be repeated
    #[arg(long = "peer", value_name = "MULTIADDR", value_parser = parse_address)]
    pub peers: Vec<Multiaddr>,
    /// Offer the web interface and the API here; port 0 picks a free port [default: 127.0.0.1:8470]
    #[arg(long, value_name = "ADDR")]
    pub http: Option<String>,
    /// Replay archived pages here; port 0 picks a free port [default: 127.0.0.1:8471]
    #[arg(long, value_name = "ADDR")]
    pub replay: Option<String>,
    /// Replay closed collections to browsers here [default: another port of replay's host, 8469 beside 8471]
    #[arg(long, value_name = "ADDR")]
    pub closed_replay: Option<String>,
    /// Where a reverse proxy offers --closed-replay
    #[arg(long, value_name = "URL", requires = "closed_replay")]
    pub closed_url: Option<url::Url>,
    /// How to write the log on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    /// A line for a person
    Text,
    /// An object on each line, with time, level, event and message
    Json,
}

#[derive(Subcommand)]
pub(crate) enum PinCommand {
    /// Fetch all under a CID and keep it; or do so for each version that a name points at
    ///
    /// A crawl comes with the commits that prove it. A pin that is cut short stays wanted, and
    /// `serve` or another `pin add` goes on with it. Pinning something again mends its damaged blocks.
    #[command(
        after_help = "Examples:\n  warchain pin add CID --peer /ip4/192.0.2.1/tcp/4737/p2p/ID\n  warchain pin add /ipns/archive.example\n  warchain pin add news --copies 3"
    )]
    Add {
        /// A CID, an IPNS name, a domain with a DNSLink record, or a collection of this repository
        #[arg(value_name = "CID|NAME")]
        name: String,
        /// Also have partners keep it, until N institutions do with this one; a lower N gives up copies, and 0 withdraws the policy
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=i64::from(MAX_COPIES)))]
        copies: Option<u8>,
        #[command(flatten)]
        sources: Sources,
    },
    /// List what is pinned, what is still wanted, and this repository's collections
    Ls,
    /// Remove a pin, stop following a name, or drop a collection's history
    ///
    /// A collection's crawls stay pinned, and are listed. `gc` frees the space of what nothing keeps.
    /// What has copies at partners is refused until `pin add NAME --copies 0` has given them up.
    Rm {
        /// A CID, a name that is followed, or a collection
        #[arg(value_name = "CID|NAME")]
        name: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum NameCommand {
    /// Point a signed IPNS name at a collection, whose versions it then follows, or at a CID
    Publish {
        /// A collection's name, or a CID
        target: String,
        /// Sign with the key of this label, which is derived from the repository's [default: the collection's name, or self]
        #[arg(long, value_name = "LABEL")]
        key: Option<String>,
        /// How long a record is valid; `serve` renews it [default: 30 days]
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        lifetime: Option<Duration>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Show what an IPNS name, or a domain with a DNSLink record, points at
    Resolve {
        /// Such as k51..., /ipns/k51... or archive.example
        name: String,
        #[command(flatten)]
        sources: Sources,
    },
}

impl PinCommand {
    pub fn to_request(&self) -> Request {
        match self {
            Self::Add { name, copies: Some(copies), .. } => {
                Request::Replicate { name: name.clone(), copies: *copies }
            }
            Self::Add { name, .. } => Request::Pin { name: name.clone() },
            Self::Ls => Request::Pins,
            Self::Rm { name } => Request::Unpin { name: name.clone() },
        }
    }
}

impl NameCommand {
    pub fn to_request(&self) -> Request {
        match self {
            Self::Publish { target, key, lifetime, .. } => {
                Request::Publish(Publish { target: target.clone(), key: key.clone(), lifetime: *lifetime })
            }
            Self::Resolve { name, .. } => Request::ResolveName { name: name.clone() },
        }
    }
}
