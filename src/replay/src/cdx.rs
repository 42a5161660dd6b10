//! The CDX API, with pywb's parameters.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};
use warchain_common::text::excerpt;
use warchain_common::{Code, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_repository::catalog::url_index::{self, KeyRange, UrlRow};
use warchain_store::index::Order;

use crate::ReplayError::{InvalidCaptureQuery, TooManyCaptures};
use crate::{Address, MatchType, View, escaped, timestamp};

/// The same as pywb's default.
pub(crate) const MAX_LINES: usize = 100_000;
const MAX_PAGE_BYTES: usize = 16 << 20;
/// A page ends after this many captures, even if the filters let none through.
const MAX_EXAMINED: usize = 1_000_000;
/// A key with more rows than this is searched from the time that is asked for.
const FEW_ROWS: usize = 16;
pub const MAX_FILTERS: usize = 16;
const MAX_PATTERN_BYTES: usize = 16 << 10;

const FIELDS: [&str; 8] = ["urlkey", "timestamp", "url", "mime", "status", "digest", "method", "cid"];
/// These are always empty here.
const FIELDS_OF_PYWB: [&str; 7] =
    ["filename", "offset", "length", "source", "source-coll", "redirect", "robotflags"];
/// Other names that filters and `fl` know the fields by.
const ALIASES: [(&str, &str); 8] = [
    ("original", "url"),
    ("mimetype", "mime"),
    ("statuscode", "status"),
    ("u", "url"),
    ("m", "mime"),
    ("s", "status"),
    ("d", "digest"),
    ("k", "urlkey"),
];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CdxOutput {
    Cdxj,
    Json,
    Text,
    Link,
}

#[derive(Clone, Copy)]
pub enum Sort {
    Ascending,
    Reverse,
    Closest(Time),
}

pub struct CdxQuery {
    pub range: KeyRange,
    pub period: RangeInclusive<Time>,
    pub filters: Vec<Filter>,
    pub sort: Sort,
    /// Drops a line that has the same status as the one before, and this many equal timestamp digits.
    pub collapse_digits: Option<usize>,
    pub limit: Option<usize>,
    pub fields: Option<Vec<String>>,
    pub output: CdxOutput,
    /// The `next` of the page before.
    pub resume: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct CdxPage {
    pub text: String,
    pub next: Option<Vec<u8>>,
}

/// `[!][=|~][FIELD:]VALUE`: the field, or the whole line, contains, is, or starts by matching the value.
pub struct Filter {
    is_negated: bool,
    field: Option<String>,
    test: Test,
}

enum Test {
    Contains(String),
    Is(String),
    Matches(Regex),
}

/// A capture's value for each of [`FIELDS`].
pub(crate) struct Line([Option<String>; FIELDS.len()]);

impl CdxQuery {
    pub fn new(url: &str, matching: Option<MatchType>) -> Result<Self> {
        let (matching, url) = if matching.is_some() { (matching, url) } else { MatchType::of_wildcards(url) };
        let matching = matching.unwrap_or(MatchType::Exact);
        Ok(Self {
            range: matching.range(url)?,
            period: Time(i64::MIN)..=Time(i64::MAX),
            filters: Vec::new(),
            sort: Sort::Ascending,
            collapse_digits: None,
            limit: None,
            fields: None,
            output: CdxOutput::Cdxj,
            resume: None,
        })
    }

    pub fn between(self, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let start =
            from.map_or(Ok(*self.period.start()), |it| timestamp::period(it).map(|it| *it.start()))?;
        let end = to.map_or(Ok(*self.period.end()), |it| timestamp::period(it).map(|it| *it.end()))?;
        Ok(Self { period: start..=end, ..self })
    }
}

impl CdxOutput {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Cdxj => "text/x-cdxj",
            Self::Json => "text/x-ndjson",
            Self::Text => "text/plain; charset=utf-8",
            Self::Link => "application/link-format",
        }
    }
}

/// `base` is the collection's URL, for links.
pub fn query(view: &View, query: &CdxQuery, base: &str) -> Result<CdxPage> {
    let (mut range, limit) = (query.range.clone(), query.limit.unwrap_or(MAX_LINES).min(MAX_LINES));
    let order = if let Sort::Reverse = query.sort { Order::Descending } else { Order::Ascending };
    match (query.resume.clone(), order) {
        (None, _) => {}
        (Some(resume), Order::Ascending) => range.start = range.start.max(resume),
        (Some(resume), Order::Descending) => range.end = range.end.min([resume, vec![0xff]].concat()),
    }
    let (mut page, mut lines, mut last) = (CdxPage::default(), 0, None);
    if let Sort::Closest(time) = query.sort {
        let (rows, examined, looked_back) = Default::default();
        for row in (Nearest { view, query, range, time, limit, rows, examined, looked_back }).find()? {
            query.write(&line_of(view, &row)?, &row, base, &mut page.text);
        }
        return Ok(page);
    }
    for (examined, row) in view.rows_during(range, order, query.period.clone())?.enumerate() {
        let row = row?;
        if lines == limit || examined == MAX_EXAMINED || page.text.len() > MAX_PAGE_BYTES {
            page.next = Some(row.position());
            break;
        }
        let line = line_of(view, &row)?;
        if query.matches(&line, &mut last) {
            query.write(&line, &row, base, &mut page.text);
            lines += 1;
        }
    }
    Ok(page)
}

fn line_of(view: &View, row: &UrlRow) -> Result<Line> {
    Ok(Line::of(row, &view.capture_in(row)?))
}

/// The search for the `limit` captures that are nearest to `time`.
struct Nearest<'a, 'b> {
    view: &'a View<'b>,
    query: &'a CdxQuery,
    range: KeyRange,
    time: Time,
    limit: usize,
    /// The best so far, by distance and position.
    rows: BTreeMap<(u64, Vec<u8>), UrlRow>,
    examined: usize,
    looked_back: usize,
}

impl Nearest<'_, '_> {
    fn find(mut self) -> Result<impl Iterator<Item = UrlRow> + use<>> {
        let (view, period, Range { start, end }) = (self.view, &self.query.period, self.range.clone());
        let from = |start| view.rows_during(start..end.clone(), Order::Ascending, period.clone());
        let mut rows = from(start)?.peekable();
        while let Some(first) = rows.next().transpose()? {
            let (key, mut few) = (first.key.clone(), vec![first]);
            while few.len() <= FEW_ROWS
                && let Some(row) = rows.next_if(|row| row.as_ref().is_ok_and(|row| row.key == key))
            {
                few.push(row?);
            }
            if few.len() <= FEW_ROWS {
                few.into_iter().try_for_each(|row| self.offer(row).map(drop))?;
                continue;
            }
            for row in view.by_distance_during(&key, self.time, period.clone())? {
                if !self.offer(row?)? {
                    break;
                }
            }
            rows = from(url_index::exactly(&key).end)?.peekable();
        }
        Ok(self.rows.into_values())
    }

    /// Keeps a row if it is among the nearest. Returns whether a row at the same distance still could be.
    fn offer(&mut self, row: UrlRow) -> Result<bool> {
        count_one(&mut self.examined)?;
        let rank = (row.seconds_from(self.time), row.position());
        let worst = self.rows.keys().next_back().filter(|_| self.rows.len() == self.limit);
        if let Some(worst) = worst.filter(|worst| **worst < rank) {
            return Ok(worst.0 == rank.0);
        }
        if rank.1 >= self.range.start && self.is_listed(&row)? {
            self.rows.insert(rank, row);
        }
        if self.rows.len() > self.limit {
            self.rows.pop_last();
        }
        Ok(self.limit > 0)
    }

    /// Whether the row survives the filters and collapsing.
    fn is_listed(&mut self, row: &UrlRow) -> Result<bool> {
        let (view, query, mut token) = (self.view, self.query, None);
        if query.filters.is_empty() && query.collapse_digits.is_none() {
            return Ok(true);
        }
        let is_admitted = query.matches(&line_of(view, row)?, &mut token);
        if token.is_none() {
            return Ok(is_admitted);
        }
        // It collapses into the line before it, if that is alike.
        let before = self.range.start.clone()..row.position();
        for earlier in view.rows_during(before, Order::Descending, query.period.clone())? {
            count_one(&mut self.looked_back)?;
            let mut its_token = None;
            if query.matches(&line_of(view, &earlier?)?, &mut its_token) {
                return Ok(its_token != token);
            }
        }
        Ok(true)
    }
}

fn count_one(count: &mut usize) -> Result<()> {
    *count += 1;
    if *count > MAX_EXAMINED {
        return Err(TooManyCaptures
            .because(format!("closest can sort at most {MAX_EXAMINED} captures; narrow the URL")));
    }
    Ok(())
}

impl CdxQuery {
    fn matches(&self, line: &Line, last: &mut Option<(String, Option<String>)>) -> bool {
        if !self.filters.iter().all(|filter| filter.matches(line)) {
            return false;
        }
        let Some(digits) = self.collapse_digits else { return true };
        let time = line.get("timestamp").unwrap_or_default().chars().take(digits).collect();
        let token = (time, line.get("status").map(str::to_owned));
        last.replace(token.clone()) != Some(token)
    }

    fn write(&self, line: &Line, row: &UrlRow, base: &str, text: &mut String) {
        let chosen = self.fields.as_ref().map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        *text += &match (self.output, chosen) {
            (CdxOutput::Json, names) => line.json(names.as_deref().unwrap_or(&FIELDS)),
            (CdxOutput::Text, Some(names)) => {
                Vec::from_iter(names.iter().map(|name| escaped(line.get(name).unwrap_or("-")).to_string()))
                    .join(" ")
            }
            (CdxOutput::Cdxj | CdxOutput::Text, mut names) => {
                names.iter_mut().for_each(|names| names.retain(|name| !FIELDS[..2].contains(name)));
                line.cdxj(names.as_deref().unwrap_or(&FIELDS[2..]))
            }
            (CdxOutput::Link, _) => {
                let address = Address::new(row.time, line.get("url").unwrap_or_default());
                let comma = if text.is_empty() { "" } else { "," };
                format!(
                    "{comma}<{base}/{address}>; rel=\"memento\"; datetime=\"{}\"",
                    row.time.to_http_date()
                )
            }
        };
        text.push('\n');
    }
}

impl Line {
    pub fn of(row: &UrlRow, capture: &Capture) -> Self {
        let declared = capture.declared_digest().map(|digest| digest.as_in_cdx());
        let media_type = capture.media_type.as_deref().unwrap_or("unk");
        Self([
            Some(row.key.clone()),
            Some(row.time.to_digits()),
            Some(capture.url.clone()),
            Some(if capture.is_revisit() { "warc/revisit" } else { media_type }.into()),
            capture.status.filter(|_| !capture.is_revisit()).map(|status| status.to_string()),
            declared.or_else(|| Some(format!("sha256:{}", capture.body.as_ref()?.sha256))),
            Some(capture.method().to_owned()).filter(|method| method != "GET"),
            Some(row.cid.to_string()),
        ])
    }

    fn get(&self, name: &str) -> Option<&str> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, field)| field);
        self.0[FIELDS.iter().position(|field| *field == name)?].as_deref()
    }

    /// Spaced as Python writes JSON, so that a filter on the whole line finds the same.
    fn json(&self, names: &[&str]) -> String {
        let field = |name: &&str| {
            Some(format!("{}: {}", serde_json::json!(name), serde_json::json!(self.get(name)?)))
        };
        format!("{{{}}}", Vec::from_iter(names.iter().filter_map(field)).join(", "))
    }

    fn cdxj(&self, names: &[&str]) -> String {
        let [key, time] = ["urlkey", "timestamp"].map(|name| self.get(name).unwrap_or_default());
        format!("{key} {time} {}", self.json(names))
    }

    /// The CDXJ line, with the memento's own URL as `uri`.
    pub fn with_uri(&self, uri: &str) -> String {
        let line = self.cdxj(&FIELDS[2..]);
        format!("{}, \"uri\": {}}}", &line[..line.len() - 1], serde_json::json!(uri))
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (is_negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let (mark, text) = text.split_at(usize::from(text.starts_with(['=', '~'])));
        let (field, value) = text.split_once(':').map_or((None, text), |(field, value)| (Some(field), value));
        let test = match mark {
            "=" => Test::Is(value.into()),
            "~" => {
                let pattern =
                    RegexBuilder::new(&format!("^(?:{value})")).size_limit(MAX_PATTERN_BYTES).build();
                let message = |cause| format!("{:?} cannot be used as a pattern: {cause}", excerpt(value));
                Test::Matches(pattern.map_err(|cause| InvalidCaptureQuery.because(message(cause)))?)
            }
            _ => Test::Contains(value.into()),
        };
        Ok(Self { is_negated, field: field.map(field_named).transpose()?, test })
    }
}

/// Refuses a field name that neither we nor pywb know.
pub fn field_named(name: &str) -> Result<String> {
    let is_known =
        FIELDS.contains(&name) || ALIASES.iter().any(|it| it.0 == name) || FIELDS_OF_PYWB.contains(&name);
    let unknown = || {
        InvalidCaptureQuery.because(format!(
            "{:?} is none of the fields {}",
            excerpt(name),
            FIELDS.join(", ")
        ))
    };
    is_known.then(|| name.to_owned()).ok_or_else(unknown)
}

impl Filter {
    fn matches(&self, line: &Line) -> bool {
        let whole = self.field.is_none().then(|| line.cdxj(&FIELDS[2..]));
        let value = whole.as_deref().or_else(|| line.get(self.field.as_ref()?)).unwrap_or_default();
        self.is_negated
            != match &self.test {
                Test::Contains(part) => value.contains(part),
                Test::Is(wanted) => value == wanted,
                Test::Matches(pattern) => pattern.is_match(value),
            }
    }
}
