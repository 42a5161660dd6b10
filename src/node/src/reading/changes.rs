//! The questions about change: compare, history, diff, duplicates and seen.

use std::io::{BufWriter, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_changes::report::{CsvReport, HtmlReport};
use warchain_changes::{
    Compared, Difference, DuplicateGroup, Duplicates, History, NearPair, PageForms, Seen, Sources,
    UrlVerdict, Verdict,
};
use warchain_common::text::{self, excerpt};
use warchain_common::{Code, Error, Result};
use warchain_formats::{archive, urlkey};
use warchain_replay::{MatchType, Search};
use warchain_repository::access::Viewer;
use warchain_repository::handle::Repository;
use warchain_repository::handle::captures::capture;
use warchain_repository::handle::kept::all_crawls;
use warchain_repository::handle::unpacked::crawls_to_read;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::outlines::outlined_page;
use super::replay::{search, similar_urls};
use super::sources::sources_in;
use super::withheld::require_none_withheld_at;
use crate::context::Context;
use crate::error::NodeError;
use crate::names::local::resolve_local;

/// Two crawls or collections to compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compare {
    /// The earlier one, as `resolve` takes it.
    pub before: String,
    /// The later one.
    pub after: String,
    /// List only the URLs with these verdicts. All are counted in any case.
    pub only: Vec<Verdict>,
    /// Use the ledger's hashes alone, as is done anyway where a crawl's content is not here.
    pub ledger_only: bool,
    /// Chains to trust beside this repository's own.
    #[serde(with = "text::list")]
    pub chains: Vec<Cid>,
}

impl Compare {
    pub fn new(before: impl ToString, after: impl ToString) -> Self {
        Self { before: before.to_string(), after: after.to_string(), ..Self::default() }
    }
}

/// Where to look for duplicates, and which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FindDuplicates {
    /// A crawl or collection; by default, all that is kept or on the ledger.
    pub root: Option<String>,
    /// Also find near copies, from this similarity up.
    pub near: Option<f64>,
    /// Use the ledger's hashes alone.
    pub ledger_only: bool,
}

/// One finding of `duplicates`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Duplicate {
    /// Copies of one document. All groups come first.
    Group(DuplicateGroup),
    /// Two documents that are nearly the same.
    Near(Box<NearPair>),
}

/// Gives each URL of either side one verdict, and hands them to `each` as they come.
pub fn compare(
    context: &Context,
    request: &Compare,
    mut each: impl FnMut(UrlVerdict) -> Result<()>,
) -> Result<Compared> {
    let repository = context.reading_ledger()?;
    compare_sources(&repository, &sources_in(context, &repository, &request.chains)?, request, &mut each)
}

/// As `compare`, written as CSV.
pub fn compare_to_csv(context: &Context, request: &Compare, output: &mut dyn Write) -> Result<Compared> {
    let mut table = CsvReport::new(output)?;
    let sum = compare(context, request, |row| table.push(&row))?;
    table.finish().map(|()| sum)
}

/// As `compare`, written as one HTML page that shows up to `limit` URLs of each verdict.
pub fn compare_to_html(
    context: &Context,
    request: &Compare,
    limit: u64,
    output: &mut dyn Write,
) -> Result<Compared> {
    let repository = context.reading_ledger()?;
    let sources = sources_in(context, &repository, &request.chains)?;
    let (mut report, mut output) = (HtmlReport::new(&sources, &request.only), BufWriter::new(output));
    let sum = compare_sources(&repository, &sources, request, &mut |row| report.push(&row))?;
    report.finish(&sources, [&request.before, &request.after], &sum, limit, &mut output)?;
    output.flush().map_err(Error::from_stream).map(|()| sum)
}

/// The words that differ between two captures.
pub fn diff(context: &Context, before: &Cid, after: &Cid) -> Result<Difference> {
    let repository = context.reading_ledger()?;
    let captures = [capture(&repository, before)?, capture(&repository, after)?];
    let sources = sources_in(context, &repository, &[])?;
    warchain_changes::diff(&sources, (*before, &captures[0]), (*after, &captures[1]))
}

/// Every capture of a page, under any form of its address. Crawlers disagree if theirs differ and are at most `within` apart.
pub fn history(context: &Context, url: &str, within: Duration, chains: &[Cid]) -> Result<History> {
    check_url(url)?;
    let repository = context.reading_ledger()?;
    let sources = sources_in(context, &repository, chains)?;
    let history = warchain_changes::history(&sources, &PageForms::of(&sources, url)?, within)?;
    let absent =
        |hint: String| NodeError::NotHere.because(format!("{} has no capture here{hint}", history.url));
    // A capture that only the ledger lists can be withheld only by its URL.
    let is_held = history.captures.iter().any(|it| it.held);
    match repository.filter_for(context.viewer).refusal_of_url(&history.url).filter(|_| !is_held) {
        Some(refusal) if refusal.is_hidden() && context.viewer != Viewer::Owner => Err(absent(String::new())),
        Some(refusal) => Err(refusal.into()),
        None if history.captures.is_empty() => {
            require_none_withheld_at(context, url)?;
            let similar = similar_url(context, &sources, &history.url)?;
            Err(absent(similar.map(|url| format!(", but {url} has")).unwrap_or_default()))
        }
        None => Ok(history),
    }
}

/// A URL with captures that a person may have meant.
fn similar_url(context: &Context, sources: &Sources, url: &str) -> Result<Option<String>> {
    let listed = warchain_changes::seen(sources, &similar_urls(url))?.into_iter().find(|answer| answer.seen);
    if listed.is_some() || warchain_replay::whole_url(url).is_err() {
        return Ok(listed.map(|answer| answer.url));
    }
    let exact = Search { url: url.into(), matching: MatchType::Exact, limit: 1, ..Search::default() };
    Ok(search(context, &exact)?.urls.into_iter().next().map(|found| found.url))
}

/// As `history`, with up to `limit` captures after the first `skip`. Where there are more than 1,000 in all,
/// `disagreements` has only those whose later capture is on the page.
pub fn history_page(
    context: &Context,
    url: &str,
    within: Duration,
    chains: &[Cid],
    skip: u64,
    limit: u64,
) -> Result<History> {
    check_url(url)?;
    let (repository, positions) = (context.reading_ledger()?, skip..skip.saturating_add(limit));
    if repository.filter_for(context.viewer).refusal_of_url(&urlkey::canonical(url)).is_none()
        && let Some(page) = outlined_page(context, &repository, url, within, chains, positions)?
    {
        return Ok(page);
    }
    let mut history = history(context, url, within, chains)?;
    let [skip, limit] = [skip, limit].map(|it| usize::try_from(it).unwrap_or(usize::MAX));
    history.captures = history.captures.into_iter().skip(skip).take(limit).collect();
    Ok(history)
}

/// Who has committed each URL, and since when. Ask for many at once: the cost is mostly by call.
pub fn seen(context: &Context, urls: &[String], chains: &[Cid]) -> Result<Vec<Seen>> {
    urls.iter().try_for_each(|url| check_url(url))?;
    let repository = context.reading_ledger()?;
    let mut answers = warchain_changes::seen(&sources_in(context, &repository, chains)?, urls)?;
    let filter = repository.filter_for(context.viewer);
    for answer in answers.iter_mut().filter(|it| it.seen && filter.refusal_of_url(&it.url).is_some()) {
        if !answer.cid.map_or(Ok(false), |cid| repository.store.has(&cid))? {
            *answer = Seen { url: answer.url.clone(), ..Seen::default() };
        }
    }
    Ok(answers)
}

/// Calls `each` with the documents that have several copies, and then any near pairs.
pub fn duplicates(
    context: &Context,
    request: &FindDuplicates,
    mut each: impl FnMut(Duplicate) -> Result<()>,
) -> Result<Duplicates> {
    let repository = context.reading_ledger()?;
    let sources = sources_in(context, &repository, &[])?;
    let mut roots = match &request.root {
        Some(name) => crawls_or_root(&repository, &resolve_local(&repository, name)?)?.0,
        None => [all_crawls(&repository)?, repository.ledger().roots()?].concat(),
    };
    roots.sort();
    roots.dedup();
    let mut each_group = |group| each(Duplicate::Group(group));
    match (request.near, request.ledger_only) {
        (None, ledger_only) => {
            warchain_changes::duplicates(&sources, &roots, ledger_only, &mut each_group, &mut |_, _| Ok(()))
        }
        (Some(_), true) => {
            Err(NodeError::InvalidRequest.because("near copies cannot be found from the ledger alone"))
        }
        (Some(similarity), false) => {
            let (sum, mut pairs) =
                warchain_changes::near_duplicates(&sources, &roots, similarity, &mut each_group)?;
            pairs.try_for_each(|pair| each(Duplicate::Near(pair?.into()))).map(|()| sum)
        }
    }
}

fn compare_sources(
    repository: &Repository,
    sources: &Sources,
    request: &Compare,
    each: &mut dyn FnMut(UrlVerdict) -> Result<()>,
) -> Result<Compared> {
    let (before, after) =
        (resolve_local(repository, &request.before)?, resolve_local(repository, &request.after)?);
    let ((old, is_old_held), (new, is_new_held)) =
        (crawls_or_root(repository, &before)?, crawls_or_root(repository, &after)?);
    let mut sum = Compared::new(before, after, request.ledger_only || !is_old_held || !is_new_held);
    let ledger_only = sum.ledger_only;
    let mut count = |row: UrlVerdict| {
        sum.count(&row);
        if request.only.is_empty() || request.only.contains(&row.verdict) { each(row) } else { Ok(()) }
    };
    match ledger_only {
        true => warchain_changes::compare_entries(sources, [&old, &new], &mut count)?,
        false => warchain_changes::compare(sources, [&old, &new], &mut count)?,
    }
    Ok(sum)
}

/// The crawls under `root`, and whether they are here or only on the ledger.
fn crawls_or_root(repository: &Repository, root: &Cid) -> Result<(Vec<Cid>, bool)> {
    repository.store.refusal(root)?.map_or(Ok(()), Err)?;
    if !repository.store.has(root)? && repository.ledger().has_batch_of(root)? {
        return Ok((vec![*root], false));
    }
    match crawls_to_read(&repository.store, root) {
        Err(error) if archive::Capture::read(&repository.store, root).is_ok() => {
            Err(NodeError::IsACapture.because(error))
        }
        crawls => Ok((crawls?, true)),
    }
}

pub fn check_url(url: &str) -> Result<()> {
    if urlkey::is_absolute(urlkey::unwrapped(url)) {
        return Ok(());
    }
    Err(NodeError::NotAUrl
        .because(format!("{:?} is not a whole URL, such as https://example.org/page", excerpt(url))))
}
