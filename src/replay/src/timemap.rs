//! TimeMaps of RFC 7089, a page at a time, as links, JSON or CDXJ.

use std::fmt::Write;

use serde_json::json;
use warchain_common::{Result, Time};
use warchain_formats::urlkey;
use warchain_repository::catalog::url_index::{self, OtherKey, UrlRow, key_of};
use warchain_store::index::Order;

use crate::cdx::Line;
use crate::{Address, CapturePin, View, escaped};

/// A page goes on to the end of its last second, where the next one starts.
const PAGE_MEMENTOS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TimeMapFormat {
    Link,
    Json,
    Cdxj,
}

impl TimeMapFormat {
    pub const ALL: [Self; 3] = [Self::Link, Self::Json, Self::Cdxj];

    pub fn name(self) -> &'static str {
        ["link", "json", "cdxj"][self as usize]
    }

    pub fn media_type(self) -> &'static str {
        ["application/link-format", "application/json", "text/x-cdxj"][self as usize]
    }
}

/// One page of a URL's mementos.
pub struct TimeMap<'a> {
    /// The collection's URL.
    base: &'a str,
    url: &'a str,
    from: Option<Time>,
    mementos: Vec<(String, UrlRow, Line)>,
    has_first: bool,
    /// The time of the first memento after this page.
    next: Option<Time>,
}

/// Where a URL's TimeMap is, from a time on or from its start.
pub fn location(base: &str, format: TimeMapFormat, from: Option<Time>, url: &str) -> String {
    let from = from.map(|time| time.to_digits() + "/").unwrap_or_default();
    format!("{base}/timemap/{}/{from}{}", format.name(), escaped(url))
}

/// `None` if there is no memento from that time on.
pub fn timemap<'a>(
    view: &View,
    base: &'a str,
    url: &'a str,
    from: Option<Time>,
) -> Result<Option<TimeMap<'a>>> {
    // It has the captures of all sessions, unless its own id may name a page and is known.
    let own = key_of(url);
    let is_own_only = urlkey::has_doubtful_session(&own)
        && view.rows(url_index::exactly(&own), Order::Ascending)?.next().is_some();
    let key = if is_own_only { own } else { OtherKey::Sessionless.of(url) };
    let rows_in = |range| -> Result<Box<dyn Iterator<Item = Result<UrlRow>> + '_>> {
        Ok(match is_own_only {
            true => Box::new(view.rows(range, Order::Ascending)?),
            false => Box::new(view.rows_of_any_session(range, Order::Ascending)?),
        })
    };
    let all = url_index::exactly(&key);
    let start = from.map_or_else(|| all.start.clone(), |from| url_index::position(&key, from));
    let has_first = rows_in(all.start..start.clone())?.next().is_none();
    let (mut rows, mut next) = (Vec::<UrlRow>::new(), None);
    for row in rows_in(start..all.end)? {
        let row = row?;
        if rows.len() >= PAGE_MEMENTOS && rows.last().is_some_and(|last| row.seconds_from(last.time) > 0) {
            next = Some(row.time);
            break;
        }
        rows.push(row);
    }
    let mut mementos = Vec::new();
    for second in rows.chunk_by(|a, b| a.seconds_from(b.time) == 0) {
        for row in second {
            let capture = view.capture_in(row)?;
            let mut address = Address::new(row.time, &capture.url);
            address.pin = (second.len() > 1 || capture.method() != "GET").then(|| CapturePin::of(&row.cid));
            mementos.push((format!("{base}/{address}"), row.clone(), Line::of(row, &capture)));
        }
    }
    Ok((!mementos.is_empty()).then_some(TimeMap { base, url, from, mementos, has_first, next }))
}

/// An address that selects exactly this capture.
pub fn address_of(view: &View, row: &UrlRow, url: &str) -> Result<Address> {
    let mut nearest = view.by_distance(&row.key, row.time)?;
    let neighbours = nearest.by_ref().take(2).collect::<Result<Vec<_>>>()?;
    let is_alone = match &neighbours[..] {
        [only] => only.cid == row.cid,
        [first, second] => first.cid == row.cid && second.seconds_from(row.time) > 0,
        _ => false,
    };
    let mut address = Address::new(row.time, url);
    address.pin = (!is_alone).then(|| CapturePin::of(&row.cid));
    Ok(address)
}

impl TimeMap<'_> {
    /// Where the next page is.
    pub fn next_page(&self, format: TimeMapFormat) -> Option<String> {
        self.next.map(|next| location(self.base, format, Some(next), self.url))
    }

    pub fn render(&self, format: TimeMapFormat) -> String {
        match format {
            TimeMapFormat::Link => self.links(),
            TimeMapFormat::Json => self.json().to_string() + "\n",
            TimeMapFormat::Cdxj => {
                self.mementos.iter().map(|(uri, _, line)| line.with_uri(uri) + "\n").collect()
            }
        }
    }

    fn links(&self) -> String {
        let (base, url, last) = (self.base, escaped(self.url), self.mementos.len() - 1);
        let [from, until] = [0, last].map(|at| self.mementos[at].1.time.to_http_date());
        let (own, media_type) =
            (location(base, TimeMapFormat::Link, self.from, self.url), TimeMapFormat::Link.media_type());
        let mut text = format!(
            "<{url}>; rel=\"original\",\n<{base}/{url}>; rel=\"timegate\",\n\
             <{own}>; rel=\"self\"; type=\"{media_type}\"; from=\"{from}\"; until=\"{until}\""
        );
        if let Some((page, from)) = self.next_page(TimeMapFormat::Link).zip(self.next.map(Time::to_http_date))
        {
            _ = write!(text, ",\n<{page}>; rel=\"timemap\"; type=\"{media_type}\"; from=\"{from}\"");
        }
        for (at, (uri, row, _)) in self.mementos.iter().enumerate() {
            let first = if at == 0 && self.has_first { "first " } else { "" };
            let last = if at == last && self.next.is_none() { "last " } else { "" };
            let (time, cid) = (row.time.to_http_date(), row.cid);
            _ = write!(text, ",\n<{uri}>; rel=\"{first}{last}memento\"; datetime=\"{time}\"; cid=\"{cid}\"");
        }
        text + "\n"
    }

    /// In the form that Memento aggregators give.
    fn json(&self) -> serde_json::Value {
        let memento = |(uri, row, _): &(String, UrlRow, Line)| json!({"datetime": row.time.whole_seconds(), "uri": uri, "cid": row.cid.to_string()});
        let mut mementos = json!({"list": Vec::from_iter(self.mementos.iter().map(memento))});
        let ends = [
            ("first", self.mementos.first(), self.has_first),
            ("last", self.mementos.last(), self.next.is_none()),
        ];
        for (name, end, _) in ends.into_iter().filter(|(.., is_here)| *is_here) {
            mementos[name] = end.map(memento).into();
        }
        let [link, json, cdxj] =
            TimeMapFormat::ALL.map(|format| location(self.base, format, self.from, self.url));
        let next = self.next_page(TimeMapFormat::Json).zip(self.next.map(Time::whole_seconds));
        json!({
            "original_uri": self.url,
            "timegate_uri": format!("{}/{}", self.base, escaped(self.url)),
            "timemap_uri": {"link_format": link, "json_format": json, "cdxj_format": cdxj},
            "mementos": mementos,
            "pages": next.map_or(json!({}), |(uri, from)| json!({"next": {"uri": uri, "from": from}})),
        })
    }
}
