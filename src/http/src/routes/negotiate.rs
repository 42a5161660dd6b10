//! Which format a gateway's client wants, from its query and its `Accept` header.

use axum::http::{HeaderMap, StatusCode, header};
use warchain_common::Result;
use warchain_store::dag::select::DagScope;

use crate::failure::Failure;
use crate::message::headers::items_of;
use crate::message::query::Parameters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResponseFormat {
    Raw,
    Car { duplicates: bool },
    Record,
}

impl ResponseFormat {
    /// The value of `format` that asks for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Car { .. } => "car",
            Self::Record => "ipns-record",
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Raw => "application/vnd.ipld.raw",
            Self::Car { duplicates: false } => "application/vnd.ipld.car; version=1; order=dfs; dups=n",
            Self::Car { duplicates: true } => "application/vnd.ipld.car; version=1; order=dfs; dups=y",
            Self::Record => "application/vnd.ipfs.ipns-record",
        }
    }

    /// Chooses among `offered`. The query overrules the header.
    pub fn choose(offered: &[Self], query: &Parameters, headers: &HeaderMap) -> Result<Self, Failure> {
        let names =
            Vec::from_iter(offered.iter().map(|format| format!("format={}", format.name()))).join(" or ");
        let hint = format!("this gateway gives only what a client can check; ask with {names}");
        let named = query.one("format", |name| offered.iter().find(|it| it.name() == name).ok_or(&hint))?;
        let offered = named.map_or(offered, std::slice::from_ref);
        let mut overrides = Vec::new();
        for name in ["version", "order", "dups"] {
            overrides.extend(
                query.optional(&format!("car-{name}"))?.map(|value: String| (name.to_owned(), value)),
            );
        }
        let mut ranges = accepted(headers);
        ranges.retain(|range| offered.iter().any(|format| format.base_type() == range.base_type));
        if ranges.is_empty() {
            let format = named.ok_or_else(|| Failure::bad_request(&hint))?;
            ranges.push(MediaRange {
                base_type: format.base_type().into(),
                parameters: Vec::new(),
                weight: 1.0,
            });
        }
        let fit = |range: MediaRange| {
            let format = offered.iter().find(|format| format.base_type() == range.base_type)?;
            format.with(&[&overrides[..], &range.parameters].concat())
        };
        ranges.into_iter().find_map(fit).ok_or_else(|| {
            Failure::invalid(
                StatusCode::NOT_ACCEPTABLE,
                "a CAR comes with version 1, order dfs or unk, and dups y or n",
            )
        })
    }

    fn base_type(self) -> &'static str {
        self.media_type().split(';').next().unwrap_or_default()
    }

    /// The variant that has these parameters, of which the first of each name counts.
    fn with(self, parameters: &[(String, String)]) -> Option<Self> {
        let value = |name| parameters.iter().find(|it| it.0 == name).map(|it| it.1.as_str());
        match (self, value("version"), value("order"), value("dups")) {
            (
                Self::Car { .. },
                None | Some("1"),
                None | Some("dfs" | "unk"),
                dups @ (None | Some("y" | "n")),
            ) => Some(Self::Car { duplicates: dups == Some("y") }),
            (Self::Car { .. }, ..) => None,
            _ => Some(self),
        }
    }
}

struct MediaRange {
    base_type: String,
    parameters: Vec<(String, String)>,
    weight: f32,
}

/// The most wanted first, without those that are refused.
fn accepted(headers: &HeaderMap) -> Vec<MediaRange> {
    let parse = |range: &str| {
        let range = range.to_ascii_lowercase().replace([' ', '\t', '"'], "");
        let mut parts = range.split(';');
        let base_type = parts.next().unwrap_or_default().to_owned();
        let parameters: Vec<(String, String)> = parts
            .filter_map(|part| part.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let weight = parameters.iter().find(|it| it.0 == "q").and_then(|it| it.1.parse().ok()).unwrap_or(1.0);
        MediaRange { base_type, parameters, weight }
    };
    let mut ranges: Vec<_> =
        items_of(headers, header::ACCEPT).map(parse).filter(|it| it.weight > 0.0).collect();
    ranges.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    ranges
}

/// What `dag-scope` and `entity-bytes` ask for.
pub(crate) fn scope(query: &Parameters) -> Result<DagScope, Failure> {
    let named = query.one("dag-scope", |name| match name {
        "block" => Ok(DagScope::Block),
        "entity" => Ok(DagScope::Entity),
        "all" => Ok(DagScope::All),
        _ => Err("expected block, entity or all"),
    })?;
    let parse_bytes = |range: &str| {
        let (from, to) = range.split_once(':')?;
        let (from, to): (i64, i64) = (from.parse().ok()?, if to == "*" { -1 } else { to.parse().ok()? });
        (from <= to || (from < 0) != (to < 0)).then_some(DagScope::Bytes(from, to))
    };
    let hint = "expected FROM:TO in that order, such as 0:1023, 1024:* or -100:*";
    match (query.one("entity-bytes", |range| parse_bytes(range).ok_or(hint))?, named) {
        (Some(_), Some(DagScope::Block | DagScope::All)) => {
            Err(Failure::bad_request("entity-bytes goes only with dag-scope=entity"))
        }
        (bytes, named) => Ok(bytes.or(named).unwrap_or(DagScope::All)),
    }
}
