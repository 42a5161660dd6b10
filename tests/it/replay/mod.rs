//! Reading the archive over its replay origin.

mod adapted;
mod bodies;
mod browser;
mod cdx_paging;
mod from_peers;
mod listings;
mod lookup_keys;
mod mementos;
mod pywb;
mod variants;

use crate::support::archives::*;
use crate::support::client::Client;
use crate::support::command::Place;
use crate::support::server::Serving;

/// [`DATE`], as a timestamp.
const STAMP: &str = "20240301100000";

fn replaying(records: &[Vec<u8>]) -> (Place, Serving, Client) {
    let place = Place::new();
    place.put("a.warc", records.concat());
    let serving = place.serve(&[]);
    let reader = serving.reader();
    (place, serving, reader)
}

/// A GET and its answer.
fn exchange(url: &str, date: &str, sent: &str, headers: &str, body: &str) -> Vec<u8> {
    [request(url, date, "GET", sent, ""), answer(url, date, "", 200, headers, body.as_bytes())].concat()
}

/// The value of the first attribute that follows `start`.
#[track_caller]
fn url_after<'a>(page: &'a str, start: &str) -> &'a str {
    page.split_once(start).unwrap_or_else(|| panic!("{start} is not in {page}")).1.split('"').next().unwrap()
}
