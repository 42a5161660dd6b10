//! The text of an answer.

use std::collections::HashMap;

use serde_json::json;

use super::filter::Dialect::{Pywb, Wayback};
use super::line::{FIELDS, FIELDS_OF_WAYBACK};
use super::lines::Listing;
use super::request::CdxOutput::{Cdxj, Json, Link, Text};
use super::request::CdxQuery;
use crate::Address;

pub(super) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
pub(super) const JSON: &str = "application/json";

pub(super) fn media_type(query: &CdxQuery) -> &'static str {
    match (query.output, query.dialect) {
        (Cdxj, _) => "text/x-cdxj",
        (Json, Pywb) => "text/x-ndjson",
        (Json, Wayback) => JSON,
        (Text, _) => PLAIN_TEXT,
        (Link, _) => "application/link-format",
    }
}

/// `base` is the collection's URL, for links.
pub(super) fn text(query: &CdxQuery, mut listing: Listing, base: &str) -> String {
    if query.counters.contains(&"dupecount") {
        count_duplicates(&mut listing);
    }
    let (names, resume_key) =
        (field_names(query), listing.next.filter(|_| query.shows_resume_key).map(hex::encode));
    if (query.output, query.dialect) == (Json, Wayback) {
        // One array: the names, the lines, and after an empty row the key.
        let mut rows = Vec::from_iter(listing.lines.first().map(|_| json!(names).to_string()));
        for (_, line) in &listing.lines {
            rows.push(json!(Vec::from_iter(names.iter().map(|it| line.get(it).unwrap_or("-")))).to_string());
        }
        rows.extend(resume_key.into_iter().flat_map(|key| ["[]".to_owned(), json!([key]).to_string()]));
        return format!("[{}]\n", rows.join(",\n"));
    }
    let mut text = String::new();
    for (row, line) in listing.lines {
        text += &match query.output {
            Json => line.json(&names),
            Text if query.fields.is_some() || query.dialect == Wayback => line.words(&names),
            Cdxj | Text => line.cdxj(&names),
            Link => {
                let address = Address::new(row.time, line.get("url").unwrap_or_default());
                let (comma, date) = (if text.is_empty() { "" } else { "," }, row.time.to_http_date());
                format!("{comma}<{base}/{address}>; rel=\"memento\"; datetime=\"{date}\"")
            }
        };
        text.push('\n');
    }
    text.extend(resume_key.map(|key| format!("\n{key}\n")));
    text
}

fn field_names(query: &CdxQuery) -> Vec<&str> {
    let mut names = match (&query.fields, query.dialect, query.output) {
        (Some(names), ..) => names.iter().map(String::as_str).collect(),
        (None, Wayback, Json | Text) => FIELDS_OF_WAYBACK.to_vec(),
        (None, ..) => FIELDS.to_vec(),
    };
    for counter in &query.counters {
        if !names.contains(counter) {
            names.push(*counter);
        }
    }
    names
}

/// Gives each line the number of lines before it in this answer that have its digest.
fn count_duplicates(listing: &mut Listing) {
    let mut seen = HashMap::new();
    for (_, line) in &mut listing.lines {
        let digest = line.get("digest").map(str::to_owned);
        let count = digest.map_or(0, |it| *seen.entry(it).and_modify(|count| *count += 1).or_insert(0));
        line.set("dupecount", Some(count));
    }
}
