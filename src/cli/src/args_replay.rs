//! The arguments of the commands that find pages. The comments here are the text of `--help`.

use std::path::PathBuf;

use clap::Args;
use warchain_common::Time;
use warchain_formats::keys::PublicKey;
use warchain_node::{Lookup, Request};
use warchain_replay::timestamp::moment_of;
use warchain_replay::{Match, Search};

use crate::args_network::Sources;

#[derive(Args)]
pub(crate) struct SearchArguments {
    /// A URL or its start, with or without the scheme [default: all]
    url: Option<String>,
    /// How much of it must match
    #[arg(long = "match", value_name = "PART", ignore_case = true, default_value = "prefix")]
    matching: Match,
    /// Look only in this collection or crawl
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Go on where the page before ended
    #[arg(long, value_name = "KEY")]
    after: Option<String>,
    /// How many URLs to show, up to 500
    #[arg(long, value_name = "N", default_value_t = Search::default().limit)]
    limit: usize,
}

#[derive(Args)]
pub(crate) struct LookupArguments {
    /// The URL
    url: String,
    /// The time to be nearest to, such as 2024-03-31 or 20240331140500 [default: now]
    #[arg(long, value_name = "TIME", value_parser = moment_of)]
    at: Option<Time>,
    /// Ask this Memento archive too, such as `https://archive.example/web/timemap/link/`; may be repeated
    #[arg(long = "archive", value_name = "URL")]
    archives: Vec<String>,
    /// Ask peers for hints, even if this host's are cached
    #[arg(long)]
    refresh: bool,
    /// Follow hints to private addresses, even those that came over the public network
    #[arg(long)]
    allow_private: bool,
    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args)]
pub(crate) struct HintsArguments {
    /// The URL
    #[arg(required_unless_present = "output", conflicts_with = "output")]
    url: Option<String>,
    /// List first the archives whose captures are nearest to this time
    #[arg(long, value_name = "TIME", value_parser = moment_of, requires = "url")]
    at: Option<Time>,
    /// Write this archive's hints here, as a MementoMap
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write those of the archive with this key instead
    #[arg(long, value_name = "KEY", requires = "output")]
    of: Option<PublicKey>,
    #[command(flatten)]
    pub sources: Sources,
}

impl SearchArguments {
    pub fn to_request(&self) -> Request {
        let (url, collection, after) =
            (self.url.clone().unwrap_or_default(), self.collection.clone(), self.after.clone());
        Request::Search(Search { url, matching: self.matching, collection, after, limit: self.limit })
    }
}

impl LookupArguments {
    pub fn to_request(&self) -> Request {
        let Self { at, refresh, allow_private, .. } = *self;
        Request::Lookup(Lookup {
            url: self.url.clone(),
            at,
            archives: self.archives.clone(),
            refresh,
            allow_private,
        })
    }
}

impl HintsArguments {
    pub fn to_request(&self) -> Request {
        match &self.url {
            Some(url) => Request::Holders { url: url.clone(), at: self.at },
            None => Request::MementoMap { key: self.of },
        }
    }
}
