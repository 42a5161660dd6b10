//! The flags of the commands that withhold and erase. The comments here are the text of `--help`.

use clap::{ArgGroup, Args, Subcommand};
use warchain_common::Time;
use warchain_formats::keys::PublicKey;
use warchain_node::{Decree, Erase};
use warchain_repository::access::Action;

#[derive(Subcommand)]
pub(crate) enum AccessCommand {
    /// Refuse something, and say so: readers get status 451
    #[command(
        after_help = "Examples:\n  warchain access block example.org/private/ --reason \"order 2024/17\"\n  warchain access block '*.example.org'"
    )]
    Block(Target),
    /// Answer as if something were not here: readers get status 404
    Exclude(Target),
    /// Refuse something until a date: readers get status 403
    Embargo {
        #[command(flatten)]
        target: Target,
        /// The end, such as 2040-01-01; in UTC unless it has an offset
        #[arg(long, value_name = "TIME")]
        until: Time,
    },
    /// Lift the block, exclusion or embargo of a target, or make it an exception to a wider one
    Allow(Target),
    /// Keep a collection from all but you and the peers and tokens that you name
    ///
    /// What is put into it from then on is committed as keyed hashes, so that nobody can guess its
    /// URLs from the chain. Close it before its first put: earlier commits cannot be hidden. Give the
    /// command again to add or remove readers, and `access rm` to open it.
    Close {
        /// A collection's name, which need not exist yet, or a crawl's CID
        collection: String,
        /// Let this peer fetch it and keep copies, by its key or peer id; may be repeated
        #[arg(long = "peer", value_name = "KEY", value_parser = PublicKey::of_key_or_peer)]
        peers: Vec<PublicKey>,
        /// Make a token for reading it over HTTP, and show that once; may be repeated
        #[arg(long = "token", value_name = "LABEL")]
        tokens: Vec<String>,
        /// Remove a token or a peer; may be repeated
        #[arg(long, value_name = "LABEL|KEY")]
        revoke: Vec<String>,
    },
    /// Give out the credentials in a collection or crawl, which otherwise only you get
    ///
    /// Those are Authorization and key headers, cookies that were brought or came from a login, and
    /// passwords that were posted or are in a URL. The readers of a closed collection have them already.
    /// `access ls` lists the crawls that have any, and `access rm` withholds them again.
    #[command(
        after_help = "Examples:\n  warchain access credentials intranet --peer KEY\n  warchain access credentials intranet --public",
        group = ArgGroup::new("who").required(true).multiple(true)
    )]
    Credentials {
        /// A collection's name, or a crawl's CID
        collection: String,
        /// Give them to everyone, for the crawls that are there now
        #[arg(long, group = "who", conflicts_with_all = ["peers", "tokens", "revoke"])]
        public: bool,
        /// Give them to this peer, by its key or peer id; may be repeated
        #[arg(long = "peer", value_name = "KEY", group = "who", value_parser = PublicKey::of_key_or_peer)]
        peers: Vec<PublicKey>,
        /// Make a token for reading them over HTTP, and show that once; may be repeated
        #[arg(long = "token", value_name = "LABEL", group = "who")]
        tokens: Vec<String>,
        /// Remove a token or a peer; may be repeated
        #[arg(long, value_name = "LABEL|KEY", group = "who")]
        revoke: Vec<String>,
    },
    /// Remove something from the packs for good, and sign a tombstone that keeps it out
    ///
    /// It first shows all that would go, and asks. Partners that name this key among their
    /// authorities do likewise. The ledger and every other proof stay whole.
    #[command(after_help = "Example:\n  warchain access erase https://example.org/page --exact --dry-run")]
    Erase(EraseArguments),
    /// List the rules, the crawls with credentials, and the erasures with the partners that have acknowledged them
    Ls,
    /// Remove a rule
    Rm {
        /// Its id, or its target
        rule: String,
    },
}

#[derive(Args)]
pub(crate) struct Target {
    /// The start of URLs, *.DOMAIN, the CID of a capture, file or crawl, or a collection's name
    ///
    /// If a name could also be a site's, write `collection:NAME` or `https://NAME/`.
    #[arg(value_name = "URL-PREFIX|CID|COLLECTION")]
    target: String,
    /// Take the URL for itself alone, and not as a prefix
    #[arg(long)]
    exact: bool,
    /// Why; readers are told that of a block or embargo, and partners always
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct EraseArguments {
    #[command(flatten)]
    target: Target,
    /// Only show what would go
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Leave each body that a capture outside the target has too
    #[arg(long)]
    spare_shared: bool,
}

impl Target {
    pub fn to_decree(&self, action: Action) -> Decree {
        Decree { exact: self.exact, reason: self.reason.clone(), ..Decree::new(action, &self.target) }
    }
}

impl EraseArguments {
    pub fn to_request(&self) -> Erase {
        let Target { target, exact, reason } = &self.target;
        Erase {
            exact: *exact,
            reason: reason.clone(),
            spare_shared: self.spare_shared,
            dry_run: self.dry_run,
            ..Erase::new(target)
        }
    }
}
