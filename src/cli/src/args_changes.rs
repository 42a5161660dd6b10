//! The arguments of the commands about change. The comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use warchain_changes::{DEFAULT_SIMILARITY, Verdict};
use warchain_common::Time;
use warchain_node::{Compare, FindDuplicates};
use warchain_store::{Cid, parse_cid};

use crate::args::seconds;

#[derive(Args)]
pub(crate) struct Trusted {
    /// Trust this chain too, beside this repository's own; may be repeated
    #[arg(long = "chain", value_name = "CID", value_parser = parse_cid)]
    pub chains: Vec<Cid>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ListFormat {
    /// A line for each URL, for a person
    Table,
    /// A JSON object on each line
    #[value(alias = "json")]
    Jsonl,
    /// A row for each URL
    Csv,
    /// One page with a chart and the diffs, largest edits first
    Html,
}

#[derive(Args)]
pub(crate) struct CompareArguments {
    /// The earlier crawl's CID, or a collection's name or CID
    before: String,
    /// The later one
    after: String,
    /// List each URL with its verdict, and not just the counts
    #[arg(long)]
    list: bool,
    /// List the URLs in this form; with --json, only in a file [default: from the name given to --output]
    #[arg(long, ignore_case = true)]
    format: Option<ListFormat>,
    /// Write the list here, and the counts to standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// List only these verdicts, such as edited,gone
    #[arg(long, value_name = "VERDICTS", value_delimiter = ',', ignore_case = true)]
    only: Vec<Verdict>,
    /// How many URLs of each verdict the HTML report shows
    #[arg(long, value_name = "N", default_value_t = 2000)]
    pub limit: u64,
    /// Use the ledger's hashes alone, as is done anyway when a crawl's content is not here
    #[arg(long)]
    ledger: bool,
    #[command(flatten)]
    trusted: Trusted,
}

impl CompareArguments {
    pub fn to_request(&self) -> Compare {
        let (only, chains) = (self.only.clone(), self.trusted.chains.clone());
        Compare { only, ledger_only: self.ledger, chains, ..Compare::new(&self.before, &self.after) }
    }

    /// `None` if only the counts are wanted. With `is_json`, standard output gets nothing but JSON.
    pub fn list_format(&self, is_json: bool) -> Option<ListFormat> {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        let by_name = extension.and_then(|extension| ListFormat::from_str(extension, true).ok());
        let is_listed = self.list || self.output.is_some() || !self.only.is_empty();
        let is_to_file = self.output.as_ref().is_some_and(|path| path != "-" && path != "/dev/stdout");
        let named = self
            .format
            .or(by_name)
            .map(|format| if is_json && !is_to_file { ListFormat::Jsonl } else { format });
        named.or(is_listed.then_some(if is_json { ListFormat::Jsonl } else { ListFormat::Table }))
    }
}

#[derive(Args)]
pub(crate) struct HistoryArguments {
    /// The whole URL
    pub url: String,
    /// Crawlers disagree if their captures differ and are at most this far apart
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    pub within: Duration,
    #[command(flatten)]
    pub trusted: Trusted,
}

#[derive(Args)]
pub(crate) struct DuplicatesArguments {
    /// A crawl or collection [default: all that is kept or on the ledger]
    root: Option<String>,
    /// Also find documents that share most of their text
    #[arg(long)]
    near: bool,
    /// The least Jaccard index, from 0.3 to 1, of two near copies' runs of five words
    #[arg(long, requires = "near", value_name = "INDEX", default_value_t = DEFAULT_SIMILARITY)]
    similarity: f64,
    /// Use the ledger's hashes alone
    #[arg(long, conflicts_with = "near")]
    ledger: bool,
}

impl DuplicatesArguments {
    pub fn to_request(&self) -> FindDuplicates {
        FindDuplicates {
            root: self.root.clone(),
            near: self.near.then_some(self.similarity),
            ledger_only: self.ledger,
        }
    }
}

#[derive(Args)]
pub(crate) struct SeenArguments {
    /// Whole URLs [default: one on each line of standard input, as with -]
    #[arg(value_name = "URL")]
    pub urls: Vec<String>,
    /// Print only the URLs that nobody holds, one a line: a crawler's seed list
    #[arg(long)]
    pub new: bool,
    /// Print only the URLs that somebody holds, one a line: a crawler's skip list
    #[arg(long, conflicts_with = "new")]
    pub held: bool,
    /// Count a URL as held only if it was captured at or after this time
    #[arg(long, value_name = "TIME")]
    pub since: Option<Time>,
    #[command(flatten)]
    pub trusted: Trusted,
}
