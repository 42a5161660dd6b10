//! Counts and sizes by collection, host, year or media type.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use serde::{Deserialize, Serialize};
use warchain_common::text::escape_csv_formula;
use warchain_common::{Error, Result};
use warchain_formats::archive;
use warchain_repository::catalog::tallies::{Facet, Tally, for_each_tally};
use warchain_repository::handle::kept::all_crawls;
use warchain_repository::handle::kept::named_cids;
use warchain_repository::handle::{Repository, RootKind};
use warchain_store::Cid;

use crate::collections::files::files_of;
use crate::collections::listing::{crawls_by_collection, tally_of};
use crate::context::Context;
use crate::names::local::resolve_local;

/// The key of the crawls that are in no collection. No collection can have this name.
const NO_COLLECTION: &str = "(none)";

/// What to count by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    Collection,
    /// The host in each capture's URL
    Host,
    /// The year of capture
    Year,
    /// The declared media type
    Type,
}

/// One group of captures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StatsRow {
    /// The collection, host, year or media type. It is `unknown` where a capture has none.
    pub key: String,
    /// How many captures it has. One that is in two crawls counts twice.
    pub captures: u64,
    /// The size of their bodies. A revisit has none.
    pub bytes: u64,
}

/// Years come in order, and other groups with the most captures first. `within` is a collection or a crawl.
pub fn stats_by(context: &Context, grouping: Grouping, within: Option<&str>) -> Result<Vec<StatsRow>> {
    let repository = context.reading_for_listing()?;
    let crawls: HashSet<_> = match within {
        Some(name) => {
            let root = resolve_local(&context.reading()?, name)?;
            archive::visible_crawls_under(&repository.store, &root)?.into_iter().collect()
        }
        None => all_crawls(&repository)?.into_iter().collect(),
    };
    let (mut groups, has_rules) = (HashMap::<String, Tally>::new(), !repository.access.rule_set().is_empty());
    let facet = match grouping {
        Grouping::Collection => None,
        Grouping::Host => Some(Facet::Host),
        Grouping::Year => Some(Facet::Year),
        Grouping::Type => Some(Facet::MediaType),
    };
    if let Some(facet) = facet {
        for_each_tally(
            repository.catalog(),
            &without_parts(&repository.unfiltered(), crawls)?,
            facet,
            has_rules,
            |_, key, it| groups.entry(key).or_default().add(it),
        )?;
    } else {
        let mut outside = crawls.clone();
        for (name, mut members) in crawls_by_collection(context, &repository.unfiltered())? {
            members.retain(|crawl| crawls.contains(crawl));
            members.iter().for_each(|crawl| _ = outside.remove(crawl));
            if within.is_none() || !members.is_empty() {
                groups.insert(name, tally_of(&repository, &members)?);
            }
        }
        let rest = tally_of(&repository, &Vec::from_iter(outside))?;
        groups.extend((rest != Tally::default()).then(|| (NO_COLLECTION.to_owned(), rest)));
    }
    let mut rows = Vec::from_iter(groups.into_iter().map(|(key, Tally(captures, bytes))| StatsRow {
        key,
        captures,
        bytes,
    }));
    let rank = |row: &StatsRow| std::cmp::Reverse(if grouping == Grouping::Year { 0 } else { row.captures });
    rows.sort_unstable_by(|a, b| (rank(a), &a.key).cmp(&(rank(b), &b.key)));
    Ok(rows)
}

pub fn write_stats_csv(rows: &[StatsRow], output: &mut dyn Write) -> Result<()> {
    let mut table = csv::Writer::from_writer(output);
    let mut write = || -> std::io::Result<()> {
        table.write_record(["key", "captures", "bytes"])?;
        for StatsRow { key, captures, bytes } in rows {
            table.write_record([&*escape_csv_formula(key), &captures.to_string(), &bytes.to_string()])?;
        }
        table.flush()
    };
    write().map_err(Error::from_stream)
}

/// Leaves out each crawl that was made of some files of another, if one of the rest has all those files too.
fn without_parts(repository: &Repository, mut crawls: HashSet<Cid>) -> Result<HashSet<Cid>> {
    for part in named_cids(&repository.store, RootKind::Derived)? {
        if !crawls.remove(&part) {
            continue;
        }
        let mut others = None::<Vec<Cid>>;
        for (_, file) in files_of(&repository.store, &part)? {
            let holders = repository.catalog().crawls_with_file(&file.content)?;
            let is_candidate = |it: &Cid| others.as_ref().map_or(crawls.contains(it), |all| all.contains(it));
            others = Some(holders.into_iter().filter(is_candidate).collect());
        }
        crawls.extend(others.unwrap_or_default().is_empty().then_some(part));
    }
    Ok(crawls)
}
