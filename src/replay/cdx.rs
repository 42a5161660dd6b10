//! The CDX API, with pywb's parameters.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};

use super::query::whole_url;
use super::{Address, Match, View, escaped, timestamp};
use crate::archive::Capture;
use crate::archive::url_index::{Row, key_of};
use crate::store::index::Order;
use crate::text::excerpt;
use crate::{Error, Result, Time};

/// pywb's default.
pub(crate) const MAX_LINES: usize = 100_000;
const MAX_PAGE_BYTES: usize = 16 << 20;
/// A page ends after this many captures, even if the filters let none through.
const MAX_EXAMINED: usize = 1_000_000;
pub(crate) const MAX_FILTERS: usize = 16;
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
pub(crate) enum Output {
    Cdxj,
    Json,
    Text,
    Link,
}

#[derive(Clone, Copy)]
pub(crate) enum Sort {
    Ascending,
    Reverse,
    Closest(Time),
}

pub(crate) struct Query {
    pub range: Range<Vec<u8>>,
    /// The one key in that range, if the match is exact.
    pub key: Option<String>,
    pub period: RangeInclusive<Time>,
    pub filters: Vec<Filter>,
    pub sort: Sort,
    /// How many digits of two neighbours' timestamps must differ, unless their statuses do.
    pub collapse_digits: Option<usize>,
    pub limit: Option<usize>,
    pub fields: Option<Vec<String>>,
    pub output: Output,
    /// The `next` of the page before.
    pub resume: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Page {
    pub text: String,
    pub next: Option<Vec<u8>>,
}

/// `[!][=|~][FIELD:]VALUE`: the field, or the whole line, contains, is, or starts by matching the value.
pub(crate) struct Filter {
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
pub(super) struct Line([Option<String>; FIELDS.len()]);

impl Query {
    pub fn new(url: &str, matching: Option<Match>) -> Result<Self> {
        let (matching, url) = if matching.is_some() { (matching, url) } else { Match::of_wildcards(url) };
        let matching = matching.unwrap_or(Match::Exact);
        Ok(Self {
            range: matching.range(url)?,
            key: (matching == Match::Exact).then_some(key_of(&whole_url(url)?)),
            period: Time(i64::MIN)..=Time(i64::MAX),
            filters: Vec::new(),
            sort: Sort::Ascending,
            collapse_digits: None,
            limit: None,
            fields: None,
            output: Output::Cdxj,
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

impl Output {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Cdxj => "text/x-cdxj",
            Self::Json => "text/x-ndjson",
            Self::Text => "text/plain; charset=utf-8",
            Self::Link => "application/link-format",
        }
    }
}

impl View<'_> {
    /// `base` is the collection's URL, for links.
    pub fn cdx(&self, query: &Query, base: &str) -> Result<Page> {
        let (mut range, limit) = (query.range.clone(), query.limit.unwrap_or(MAX_LINES).min(MAX_LINES));
        let order = if let Sort::Reverse = query.sort { Order::Descending } else { Order::Ascending };
        match (query.resume.clone(), order) {
            (None, _) => {}
            (Some(resume), Order::Ascending) => range.start = range.start.max(resume),
            (Some(resume), Order::Descending) => range.end = range.end.min([resume, vec![0xff]].concat()),
        }
        let (mut page, mut lines, mut last) = (Page::default(), 0, None);
        let (mut nearest, mut period) = (BTreeMap::new(), query.period.clone());
        if let (Sort::Closest(time), Some(key), None, None) =
            (query.sort, &query.key, query.collapse_digits, &query.resume)
        {
            period = self.period_of_nearest(query, key, time, limit)?;
        }
        for (examined, row) in self.rows_during(range, order, period)?.enumerate() {
            let row = row?;
            if lines == limit || examined == MAX_EXAMINED || page.text.len() > MAX_PAGE_BYTES {
                page.next = Some(row.position());
                break;
            }
            // Without filters, a capture that cannot be among the nearest need not be read.
            let is_plain = query.filters.is_empty() && query.collapse_digits.is_none();
            let read = || Ok::<_, Error>(Line::of(&row, &self.capture_in(&row)?));
            let line = (!(is_plain && matches!(query.sort, Sort::Closest(_)))).then(read).transpose()?;
            if line.as_ref().is_some_and(|line| !query.admits(line, &mut last)) {
                continue;
            }
            if let Sort::Closest(time) = query.sort {
                nearest.insert((row.seconds_from(time), examined), row);
                if nearest.len() > limit {
                    nearest.pop_last();
                }
            } else if let Some(line) = line {
                query.write(&line, &row, base, &mut page.text);
                lines += 1;
            }
        }
        if matches!(query.sort, Sort::Closest(_)) && page.next.is_some() {
            return Err(Error::OverLimit(format!(
                "closest can sort at most {MAX_EXAMINED} captures; narrow the URL"
            )));
        }
        for row in nearest.into_values() {
            query.write(&Line::of(&row, &self.capture_in(&row)?), &row, base, &mut page.text);
        }
        Ok(page)
    }

    /// A period that holds the `limit` captures of `key` that are nearest to `time`, and any that are as near.
    fn period_of_nearest(
        &self,
        query: &Query,
        key: &str,
        time: Time,
        limit: usize,
    ) -> Result<RangeInclusive<Time>> {
        let (start, end, mut found) = (*query.period.start(), *query.period.end(), 0);
        for row in self.by_distance_during(key, time, start..=end)?.take(MAX_EXAMINED) {
            let row = row?;
            let capture = (!query.filters.is_empty()).then(|| self.capture_in(&row)).transpose()?;
            found += usize::from(capture.is_none_or(|it| query.admits(&Line::of(&row, &it), &mut None)));
            if found == limit {
                // Nearness counts in whole seconds.
                let reach = i64::try_from(row.seconds_from(time) + 2)
                    .unwrap_or(i64::MAX)
                    .saturating_mul(1_000_000_000);
                let (from, to) = (Time(time.0.saturating_sub(reach)), Time(time.0.saturating_add(reach)));
                return Ok(if reach == i64::MAX { start..=end } else { from.max(start)..=to.min(end) });
            }
        }
        Ok(start..=end)
    }
}

impl Query {
    fn admits(&self, line: &Line, last: &mut Option<(String, Option<String>)>) -> bool {
        if !self.filters.iter().all(|filter| filter.admits(line)) {
            return false;
        }
        let Some(digits) = self.collapse_digits else { return true };
        let time = line.get("timestamp").unwrap_or_default().chars().take(digits).collect();
        let token = (time, line.get("status").map(str::to_owned));
        last.replace(token.clone()) != Some(token)
    }

    fn write(&self, line: &Line, row: &Row, base: &str, text: &mut String) {
        let chosen = self.fields.as_ref().map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        *text += &match (self.output, chosen) {
            (Output::Json, names) => line.json(names.as_deref().unwrap_or(&FIELDS)),
            (Output::Text, Some(names)) => {
                Vec::from_iter(names.iter().map(|name| escaped(line.get(name).unwrap_or("-")).to_string()))
                    .join(" ")
            }
            (Output::Cdxj | Output::Text, mut names) => {
                names.iter_mut().for_each(|names| names.retain(|name| !FIELDS[..2].contains(name)));
                line.cdxj(names.as_deref().unwrap_or(&FIELDS[2..]))
            }
            (Output::Link, _) => {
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
    pub fn of(row: &Row, capture: &Capture) -> Self {
        let declared = capture.declared_digest().map(|digest| digest.as_in_cdx());
        Self([
            Some(row.key.clone()),
            Some(row.time.to_digits()),
            Some(capture.url.clone()),
            Some(
                if capture.is_revisit() {
                    "warc/revisit"
                } else {
                    capture.media_type.as_deref().unwrap_or("unk")
                }
                .into(),
            ),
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
            "~" => Test::Matches(
                RegexBuilder::new(&format!("^(?:{value})")).size_limit(MAX_PATTERN_BYTES).build().map_err(
                    |cause| {
                        Error::Refused(format!("{:?} cannot be used as a pattern: {cause}", excerpt(value)))
                    },
                )?,
            ),
            _ => Test::Contains(value.into()),
        };
        Ok(Self { is_negated, field: field.map(field_named).transpose()?, test })
    }
}

/// Refuses a name that is a field neither here nor in pywb.
pub(crate) fn field_named(name: &str) -> Result<String> {
    let is_known =
        FIELDS.contains(&name) || ALIASES.iter().any(|it| it.0 == name) || FIELDS_OF_PYWB.contains(&name);
    let unknown =
        || Error::Refused(format!("{:?} is none of the fields {}", excerpt(name), FIELDS.join(", ")));
    is_known.then(|| name.to_owned()).ok_or_else(unknown)
}

impl Filter {
    fn admits(&self, line: &Line) -> bool {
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
