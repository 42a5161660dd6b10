//! A capture as a line of fields.

use warchain_common::text::excerpt;
use warchain_common::{Code, Result};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_repository::catalog::url_index::UrlRow;

use crate::ReplayError::InvalidCaptureQuery;
use crate::escaped;

pub(super) const FIELDS: [&str; 8] =
    ["urlkey", "timestamp", "url", "mime", "status", "digest", "method", "cid"];
/// What the Internet Archive's server gives unless it is asked for other fields.
pub(super) const FIELDS_OF_WAYBACK: [&str; 7] =
    ["urlkey", "timestamp", "original", "mimetype", "statuscode", "digest", "length"];
/// Fields that a query can ask to have counted.
pub const COUNTERS: [&str; 3] = ["dupecount", "skipcount", "endtimestamp"];
/// These are always empty here.
const FIELDS_OF_PYWB: [&str; 10] = [
    "filename",
    "offset",
    "length",
    "source",
    "source-coll",
    "redirect",
    "robotflags",
    "orig.filename",
    "orig.offset",
    "orig.length",
];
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

/// A capture's value for each of [`FIELDS`], and then for each of [`COUNTERS`].
#[derive(Clone)]
pub(crate) struct Line([Option<String>; FIELDS.len() + COUNTERS.len()]);

fn place_of(name: &str) -> Option<usize> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, field)| field);
    FIELDS.iter().chain(&COUNTERS).position(|field| *field == name)
}

/// Refuses a field name that neither we nor pywb know.
pub fn field_named(name: &str) -> Result<String> {
    let is_known = place_of(name).is_some() || FIELDS_OF_PYWB.contains(&name);
    let unknown = || format!("{:?} is none of the fields {}", excerpt(name), FIELDS.join(", "));
    is_known.then(|| name.to_owned()).ok_or_else(|| InvalidCaptureQuery.because(unknown()))
}

impl Line {
    pub fn of(row: &UrlRow, capture: &Capture) -> Self {
        let declared = capture.declared_digest().map(|digest| digest.as_in_cdx());
        let media_type = capture.media_type.as_deref().unwrap_or("unk");
        Self([
            // The index cuts a long key short.
            Some(urlkey::lookup_key(&capture.url)),
            Some(row.time.to_digits()),
            Some(capture.url.clone()),
            Some(if capture.is_revisit() { "warc/revisit" } else { media_type }.into()),
            capture.status.filter(|_| !capture.is_revisit()).map(|status| status.to_string()),
            declared.or_else(|| Some(format!("sha256:{}", capture.body.as_ref()?.sha256))),
            Some(capture.method().to_owned()).filter(|method| method != "GET"),
            Some(row.cid.to_string()),
            None,
            None,
            None,
        ])
    }

    /// Gives a revisit's line the media type and status that replay would answer with.
    pub(super) fn resolve(&mut self, revisit: &Capture, original: &Capture) {
        let status = revisit.status.filter(|status| *status != 304).or(original.status);
        self.set("mime", Some(original.media_type.as_deref().unwrap_or("unk")));
        self.set("status", status);
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0[place_of(name)?].as_deref()
    }

    pub(super) fn set(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(place) = place_of(name) {
            self.0[place] = value.map(|value| value.to_string());
        }
    }

    /// About how long it is when written.
    pub(super) fn bytes(&self) -> usize {
        self.0.iter().flatten().map(|value| value.len() + r#""status": "", "#.len()).sum()
    }

    /// Spaced as Python writes JSON, so that a filter on the whole line finds the same.
    pub(super) fn json(&self, names: &[&str]) -> String {
        let field = |name: &&str| {
            Some(format!("{}: {}", serde_json::json!(name), serde_json::json!(self.get(name)?)))
        };
        format!("{{{}}}", Vec::from_iter(names.iter().filter_map(field)).join(", "))
    }

    /// The key and the time come first, whether or not `names` has them.
    pub(super) fn cdxj(&self, names: &[&str]) -> String {
        let [key, time] = ["urlkey", "timestamp"].map(|name| self.get(name).unwrap_or_default());
        let names = Vec::from_iter(names.iter().copied().filter(|name| !FIELDS[..2].contains(name)));
        format!("{key} {time} {}", self.json(&names))
    }

    pub(super) fn words(&self, names: &[&str]) -> String {
        let word =
            |name: &&str| escaped(self.get(name).filter(|it| !it.is_empty()).unwrap_or("-")).to_string();
        Vec::from_iter(names.iter().map(word)).join(" ")
    }

    /// The CDXJ line, with the memento's own URL as `uri`.
    pub fn with_uri(&self, uri: &str) -> String {
        let line = self.cdxj(&FIELDS);
        format!("{}, \"uri\": {}}}", &line[..line.len() - 1], serde_json::json!(uri))
    }
}
