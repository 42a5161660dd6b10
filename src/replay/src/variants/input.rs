//! The parts of a request that may decide its response: cookies and headers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use warchain_formats::warc::Fields;

/// Headers that differ between a page and its subresources, so they are never carried in an address.
const PER_REQUEST_HEADERS: [&str; 6] =
    ["accept", "origin", "referer", "range", "x-requested-with", "sec-fetch-"];

/// A part of a request that may decide its response.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name", rename_all = "lowercase")]
pub enum Input {
    /// A cookie.
    Cookie(String),
    /// A header, in lower case.
    Header(String),
}

impl Input {
    pub(crate) fn accept_language() -> Self {
        Self::Header("accept-language".into())
    }

    pub(crate) fn is_per_request(&self) -> bool {
        let is_listed = |name: &str| {
            PER_REQUEST_HEADERS.iter().any(|it| name == *it || (it.ends_with('-') && name.starts_with(it)))
        };
        matches!(self, Self::Header(name) if is_listed(name))
    }

    /// Whether it is carried from page to page, even past a page that has only one variant.
    pub(crate) fn is_preference(&self) -> bool {
        matches!(self, Self::Cookie(_)) || *self == Self::accept_language()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cookie(name) => write!(formatter, "cookie {name}"),
            Self::Header(name) => write!(formatter, "header {name}"),
        }
    }
}

/// What a request sent, and the cookies that its response set.
pub(crate) struct Inputs {
    pub values: BTreeMap<Input, String>,
    pub set_by_response: Vec<Input>,
}

impl Inputs {
    pub fn of(request: &Fields, response: &Fields) -> Self {
        let cookie = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            Some((Input::Cookie(name.trim().to_owned()), value.trim().trim_matches('"').to_owned()))
        };
        let sent = request.all("Cookie").flat_map(|line| Vec::from_iter(line.split(';').filter_map(cookie)));
        let set =
            Vec::from_iter(response.all("Set-Cookie").filter_map(|line| cookie(line.split(';').next()?)));
        let language = (Input::accept_language(), header_value(request, "accept-language"));
        let set_by_response = set.iter().map(|(input, _)| input.clone()).collect();
        Self { values: sent.chain(set).chain([language]).collect(), set_by_response }
    }

    pub fn value(&self, input: &Input) -> &str {
        self.values.get(input).map_or("", String::as_str)
    }
}

pub(crate) fn header_value(request: &Fields, name: &str) -> String {
    normalized_value(&request.list(name).join(","))
}

pub(crate) fn normalized_value(value: &str) -> String {
    value.to_ascii_lowercase().replace(' ', "")
}
