//! The crawler, on sites that these tests serve on loopback.

mod alone;
mod cookies;
mod dweb;
mod finding;
mod manners;
mod referrers;
mod shared;
pub mod site;
mod traps;
mod unstored;
mod watching;

use std::fs::File;
use std::io::Read;

use serde_json::Value;

use self::site::*;
use crate::support::command::{Ended, Place, text};
use crate::support::server::{Running, eventually, number, wait_until};

const QUICK: [&str; 5] = ["crawl", "--allow-private", "--delay", "0", "--json"];

fn crawl(place: &Place, arguments: &[&str]) -> Ended {
    place.run(&[&QUICK, arguments].concat())
}

/// Starts a command whose output goes to `out` and `err` in its place.
fn start(place: &Place, arguments: &[&str]) -> Running {
    let [out, err] = ["out", "err"].map(|name| File::create(place.path(name)).unwrap());
    Running(place.command(arguments).stdout(out).stderr(err).spawn().unwrap())
}

fn said(place: &Place) -> String {
    String::from_utf8_lossy(&place.read("err")).into_owned()
}

#[track_caller]
fn end(place: &Place, mut process: Running) -> Ended {
    let status = eventually("the crawl ends", || process.0.try_wait().unwrap());
    std::process::Output { status, stdout: place.read("out"), stderr: place.read("err") }.into()
}

/// The captures under a root or in a collection, apart from robots.txt.
fn captures(place: &Place, name: &Value) -> Vec<Value> {
    place
        .rows(&["ls", text(name)])
        .into_iter()
        .filter(|row| !text(&row["url"]).ends_with("/robots.txt"))
        .collect()
}

#[track_caller]
fn capture<'a>(rows: &'a [Value], ending: &str) -> &'a Value {
    rows.iter()
        .rfind(|row| text(&row["url"]).ends_with(ending))
        .unwrap_or_else(|| panic!("{ending} is not in {rows:?}"))
}

fn body(place: &Place, row: &Value) -> String {
    String::from_utf8(place.get(&row["cid"])).unwrap()
}

fn warc(place: &Place, name: &Value) -> String {
    place.json(&["export", text(name), "--format", "warc", "-o", "export.warc.gz"]);
    let mut records = Vec::new();
    flate2::read::MultiGzDecoder::new(&place.read("export.warc.gz")[..]).read_to_end(&mut records).unwrap();
    String::from_utf8_lossy(&records).into_owned()
}

/// The reasons that `log` gives for one cause.
fn logged(place: &Place, cause: &str) -> Vec<String> {
    let lines = String::from_utf8(place.read("log")).unwrap();
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter(|line| line["cause"] == cause)
        .map(|line| format!("{} {}", text(&line["url"]), text(&line["reason"])))
        .collect()
}

/// A site whose page `n` links to `2n + 1` and `2n + 2`, with `count` pages that each take `millis`.
fn tree(count: usize, millis: u64) -> Site {
    Site::new(move |hit| {
        let Ok(page) = format!("0{}", &hit.path[1..]).parse::<usize>() else { return missing() };
        std::thread::sleep(std::time::Duration::from_millis(millis));
        html(format!(
            "<p>Page {page}</p>{}",
            links((2 * page + 1..count).take(2).map(|next| format!("/{next}")))
        ))
    })
}
