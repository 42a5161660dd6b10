//! What a CDX query asks for.

use std::ops::RangeInclusive;

use warchain_common::{Result, Time};
use warchain_repository::catalog::url_index::{KeyRange, OtherKey};

use super::filter::{Collapse, Dialect, Filter};
use super::line::Line;
use crate::{MatchType, timestamp};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CdxOutput {
    Cdxj,
    Json,
    Text,
    Link,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Ascending,
    Reverse,
    Closest(Time),
}

pub struct CdxQuery {
    pub dialect: Dialect,
    /// Under lookup keys.
    pub range: KeyRange,
    pub period: RangeInclusive<Time>,
    pub resolves_revisits: bool,
    pub filters: Vec<Filter>,
    pub collapses: Vec<Collapse>,
    pub sort: Sort,
    /// How many lines to leave out at the start.
    pub offset: usize,
    pub limit: Option<usize>,
    /// Whether `limit` counts from the end.
    pub takes_last: bool,
    pub fields: Option<Vec<String>>,
    /// Which of [`COUNTERS`](super::COUNTERS) to add.
    pub counters: Vec<&'static str>,
    pub output: CdxOutput,
    /// The number of the page, from 0.
    pub page: Option<usize>,
    /// In blocks of the index.
    pub page_size: Option<usize>,
    /// The `next` of the answer before.
    pub resume: Option<Vec<u8>>,
    /// Whether the answer's text ends with its `next`.
    pub shows_resume_key: bool,
}

impl CdxQuery {
    pub fn new(url: &str, matching: Option<MatchType>, dialect: Dialect) -> Result<Self> {
        let (matching, url) = if matching.is_some() { (matching, url) } else { MatchType::of_wildcards(url) };
        let matching = matching.unwrap_or(MatchType::Exact);
        Ok(Self {
            dialect,
            range: matching.range_by(url, |url| OtherKey::Lookup.of(url))?,
            period: Time(i64::MIN)..=Time(i64::MAX),
            resolves_revisits: false,
            filters: Vec::new(),
            collapses: Vec::new(),
            sort: Sort::Ascending,
            offset: 0,
            limit: None,
            takes_last: false,
            fields: None,
            counters: Vec::new(),
            output: if dialect == Dialect::Pywb { CdxOutput::Cdxj } else { CdxOutput::Text },
            page: None,
            page_size: None,
            resume: None,
            shows_resume_key: false,
        })
    }

    pub fn between(self, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let start =
            from.map_or(Ok(*self.period.start()), |it| timestamp::period(it).map(|it| *it.start()))?;
        let end = to.map_or(Ok(*self.period.end()), |it| timestamp::period(it).map(|it| *it.end()))?;
        Ok(Self { period: start..=end, ..self })
    }

    pub(super) fn admits(&self, line: &Line) -> bool {
        self.filters.iter().all(|filter| filter.matches(line))
    }

    pub(super) fn collapses(&self, before: &Line, line: &Line) -> bool {
        self.collapses.iter().any(|collapse| collapse.finds_alike(before, line))
    }
}
