//! Which lines a query keeps: its filters, and its collapsing of lines that are alike.

use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};
use warchain_common::text::excerpt;
use warchain_common::{Code, Error, Result};

use super::line::{FIELDS, FIELDS_OF_WAYBACK, Line, field_named};
use crate::ReplayError::InvalidCaptureQuery;

const MAX_PATTERN_BYTES: usize = 16 << 10;

/// Whose conventions a client expects, where the two well-known servers differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Pywb,
    /// The Internet Archive's.
    Wayback,
}

/// `[!][=|~][FIELD:]VALUE`: a test of one field, or of the whole line.
pub struct Filter {
    is_negated: bool,
    subject: Subject,
    test: Test,
}

enum Subject {
    Field(String),
    Line(Dialect),
}

enum Test {
    Contains(String),
    Is(String),
    StartsAs(Regex),
    Matches(Regex),
    /// The first is pywb's meaning of a plain value, and the second the Internet Archive's.
    ContainsOrMatches(String, Regex),
}

impl Filter {
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self> {
        let (marks, text) = match dialect {
            // The Internet Archive's server has the `!` second.
            Dialect::Wayback if text.starts_with("~!") => text.split_at(2),
            _ => {
                let negation = usize::from(text.starts_with('!'));
                text.split_at(negation + usize::from(text[negation..].starts_with(['=', '~'])))
            }
        };
        let (subject, value) = match text.split_once(':') {
            Some((field, value)) => (Subject::Field(field_named_or_numbered(field)?), value),
            None => (Subject::Line(dialect), text),
        };
        let test = match (marks.trim_matches('!'), dialect) {
            ("=", _) => Test::Is(value.into()),
            ("~", Dialect::Pywb) => Test::StartsAs(pattern(value, "")?),
            ("~", Dialect::Wayback) => Test::Contains(value.into()),
            (_, Dialect::Wayback) => Test::Matches(pattern(value, "$")?),
            (_, Dialect::Pywb) => match pattern(value, "$") {
                Ok(whole) => Test::ContainsOrMatches(value.into(), whole),
                Err(_) => Test::Contains(value.into()),
            },
        };
        Ok(Self { is_negated: marks.contains('!'), subject, test })
    }

    pub(super) fn matches(&self, line: &Line) -> bool {
        let whole;
        let value = match &self.subject {
            Subject::Field(name) => line.get(name),
            Subject::Line(dialect) => {
                let is_pywb = *dialect == Dialect::Pywb;
                whole = if is_pywb { line.cdxj(&FIELDS) } else { line.words(&FIELDS_OF_WAYBACK) };
                Some(&whole[..])
            }
        };
        // A field that a line lacks is empty to pywb, and a dash to the Internet Archive.
        let fits = |pattern: &Regex| value.map_or_else(|| pattern.is_match("-"), |it| pattern.is_match(it));
        let text = value.unwrap_or_default();
        self.is_negated
            != match &self.test {
                Test::Contains(part) => text.contains(part),
                Test::Is(wanted) => text == wanted,
                Test::StartsAs(pattern) => pattern.is_match(text),
                Test::Matches(pattern) => fits(pattern),
                Test::ContainsOrMatches(part, pattern) => text.contains(part) || fits(pattern),
            }
    }
}

fn pattern(value: &str, end: &str) -> Result<Regex> {
    RegexBuilder::new(&format!("^(?:{value}){end}")).size_limit(MAX_PATTERN_BYTES).build().map_err(|cause| {
        InvalidCaptureQuery.because(format!("{:?} cannot be used as a pattern: {cause}", excerpt(value)))
    })
}

fn field_named_or_numbered(text: &str) -> Result<String> {
    field_named(text.parse::<usize>().ok().and_then(|at| FIELDS_OF_WAYBACK.get(at).copied()).unwrap_or(text))
}

/// Drops a line if it agrees with the one before in each of these fields, up to a number of characters.
pub struct Collapse(Vec<(String, usize)>);

impl Collapse {
    /// pywb's `collapseTime`.
    pub fn by_time_and_status(digits: usize) -> Self {
        Self(vec![("timestamp".into(), digits), ("status".into(), usize::MAX)])
    }

    pub(super) fn finds_alike(&self, a: &Line, b: &Line) -> bool {
        self.0.iter().all(|(field, length)| {
            let [a, b] = [a, b].map(|line| line.get(field).unwrap_or_default().chars().take(*length));
            a.eq(b)
        })
    }
}

/// `FIELD` or `FIELD:LENGTH`.
impl FromStr for Collapse {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (field, length) = text.split_once(':').map_or((text, Ok(usize::MAX)), |it| (it.0, it.1.parse()));
        let invalid = |_| InvalidCaptureQuery.because("write FIELD, or FIELD:LENGTH as in timestamp:8");
        Ok(Self(vec![(field_named_or_numbered(field)?, length.map_err(invalid)?)]))
    }
}
