//! Running an archive from day to day: collections, inventory, watches and staff.

mod activity;
mod alerts;
mod collections;
mod copies;
mod inventory;
mod roles;
mod staff;
mod watches;

use serde_json::{Value, json};

use crate::support::archives::{HTML, answer, crawl, page, response};
use crate::support::client::Client;
use crate::support::command::{Place, text};
use crate::support::server::{Serving, eventually, number, wait_until};

/// Puts a.warc, b.warc and c.warc, of 2, 3 and 4 captures, as one crawl of the collection `news`.
fn three_files(place: &Place) -> Value {
    for (name, count) in [("a", 2), ("b", 3), ("c", 4)] {
        place.write(&format!("{name}.warc"), crawl(&format!("{name}.example"), count));
    }
    place.json(&["put", "a.warc", "b.warc", "c.warc", "--collection", "news"])
}

fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn file_names(place: &Place, root: &str) -> Vec<Value> {
    column(&place.rows(&["ls", root, "--files"]), "name")
}

fn first_capture(place: &Place, root: &str) -> String {
    text(&place.rows(&["ls", root])[0]["cid"]).to_owned()
}

/// A client with a new token. `options` follow its name.
fn staff(place: &Place, server: &Serving, name: &str, options: &[&str]) -> Client {
    let token = place.json(&[&["token", "add", name], options].concat());
    server.client().with("Authorization", &format!("Bearer {}", text(&token["token"])))
}
