//! What a fixity report names, a page at a time and as far as the viewer may know of it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, text};
use warchain_repository::access::{Action, Rule, Viewer};
use warchain_repository::handle::RootKind;
use warchain_repository::integrity::damage::DamagedCapture;
use warchain_store::Cid;

use super::history::fixity;
use super::report::FixitySummary;
use crate::context::Context;

/// One page of each list of a fixity report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FixityFindings {
    /// The report in figures.
    pub summary: FixitySummary,
    /// The captures of which no good copy was found.
    pub lost: Vec<FixityCapture>,
    /// All else that is still wrong.
    pub problems: Vec<String>,
    /// The packs that were damaged or gone.
    pub damaged: Vec<String>,
    /// The captures that are whole again.
    pub repaired: Vec<FixityCapture>,
    /// How many findings only the owner may read.
    pub unnamed: u64,
    /// Where the next page starts, if a list goes on.
    pub next: Option<u64>,
}

/// A capture in a fixity report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FixityCapture {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its URL, unless its own node is lost.
    pub url: Option<String>,
    /// Otherwise the SURT of that URL, if the index had it.
    pub surt: Option<String>,
    /// Its time.
    pub time: Option<Time>,
    /// A crawl that holds it.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub crawl: Cid,
}

/// Up to `limit` entries of each list in the report with this id, after the first `from`.
pub fn fixity_findings(context: &Context, id: &str, from: u64, limit: u64) -> Result<FixityFindings> {
    let (mut report, repository) = (fixity(context, Some(id))?, context.reading()?);
    let (is_owner, store) = (context.viewer == Viewer::Owner, &repository.store);
    let hides = |rule: &Rule| matches!(rule.action, Action::Exclude | Action::Close);
    let has_secrets = !is_owner && repository.access.rule_set().rules().iter().any(hides);
    let findings = report.lost.len() + report.repaired.len() + report.problems.len();
    if !is_owner {
        // The rules no longer know a crawl that is not kept, so it may have been a closed one.
        let indexed = HashSet::<Cid>::from_iter(repository.catalog().crawls()?);
        for list in [&mut report.lost, &mut report.repaired] {
            for it in std::mem::take(list) {
                let is_kept =
                    indexed.contains(&it.crawl) || repository.roots().has(RootKind::Pins, &it.crawl)?;
                if is_kept && !store.hides(&it.crawl)? && !store.hides(&it.cid)? {
                    list.push(it);
                }
            }
        }
    }
    if has_secrets {
        // A problem is free text, which may name any collection or file.
        report.problems.clear();
    }
    let lengths = [report.lost.len(), report.repaired.len(), report.problems.len()];
    let end = from.saturating_add(limit);
    let has_more = lengths.into_iter().chain([report.damaged.len()]).any(|length| length as u64 > end);
    let capture = |it: DamagedCapture| {
        // A rule may be unable to find a capture whose node is lost, so only what can still be read is safe.
        let DamagedCapture { cid, url, surt, time, crawl } =
            if has_secrets { DamagedCapture::of(store, it.cid, it.crawl) } else { it };
        FixityCapture { cid, url, surt, time, crawl }
    };
    Ok(FixityFindings {
        summary: report.summary,
        lost: page(report.lost, from, limit).map(capture).collect(),
        problems: page(report.problems, from, limit).collect(),
        damaged: page(report.damaged, from, limit).map(|it| it.in_words()).collect(),
        repaired: page(report.repaired, from, limit).map(capture).collect(),
        unnamed: (findings - lengths.iter().sum::<usize>()) as u64,
        next: has_more.then_some(end),
    })
}

fn page<T>(list: Vec<T>, from: u64, limit: u64) -> impl Iterator<Item = T> {
    list.into_iter().skip(from as usize).take(limit as usize)
}
