//! Withholding and erasing.

mod closed;
mod copies;
mod credentials;
mod erase;
mod grounds;
mod rules;
mod sessions;
mod supplied;
mod targets;
mod ways_out;

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::support::archives::{HTML, crawl, gzip, page, response};
use crate::support::command::{Place, text};

const SECRET: &str = "The witness lives at the ninth house on Alder Lane, the court was told on Monday.";
const URL: &str = "https://court.example/cases/17";
/// Has the same body as [`URL`], in another encoding.
const MIRROR: &str = "https://mirror.example/copy";

fn secret_page() -> String {
    page(SECRET, "Offers")
}

/// Three harmless pages, and the secret one twice.
fn sensitive_crawl() -> Vec<u8> {
    let encoded =
        response(MIRROR, &format!("{HTML}Content-Encoding: gzip\r\n"), gzip(secret_page().as_bytes()));
    [crawl("open.example", 3), response(URL, HTML, secret_page()), encoded].concat()
}

/// Puts [`sensitive_crawl`] into the collection `vault`, and keeps the file as it was given.
fn put_sensitive(place: &Place) -> Value {
    place.json(&[
        "put",
        place.write("vault.warc.gz", gzip(&sensitive_crawl())),
        "--exact",
        "--collection",
        "vault",
    ])
}

fn capture_of(place: &Place, root: &str, url: &str) -> String {
    text(&place.rows(&["ls", root]).iter().find(|it| it["url"] == url).unwrap()["cid"]).to_owned()
}

/// Whether `bytes` have `words`, in the clear or inside any depth of gzip and zstd.
pub fn reveals(bytes: &[u8], words: &str) -> bool {
    let unpacks_to_them = |mut decoder: Box<dyn Read + '_>| {
        let mut inside = Vec::new();
        // What comes before a break counts.
        _ = decoder.read_to_end(&mut inside);
        !inside.is_empty() && reveals(&inside, words)
    };
    let from = |magic: &'static [u8]| memchr::memmem::find_iter(bytes, magic).map(|start| &bytes[start..]);
    memchr::memmem::find(bytes, words.as_bytes()).is_some()
        || from(b"\x1f\x8b\x08").any(|rest| unpacks_to_them(Box::new(GzDecoder::new(rest))))
        || from(b"\x28\xb5\x2f\xfd")
            .any(|rest| unpacks_to_them(Box::new(zstd::Decoder::new(rest).unwrap().single_frame())))
}

/// The files of a repository that have the secret.
fn files_with_secret(place: &Place) -> Vec<String> {
    let files =
        walkdir::WalkDir::new(place.path("repo")).into_iter().flatten().filter(|it| it.file_type().is_file());
    // A running server removes drafts and merged packs.
    let has_it =
        |file: &walkdir::DirEntry| std::fs::read(file.path()).is_ok_and(|bytes| reveals(&bytes, SECRET));
    files.filter(has_it).map(|file| file.path().display().to_string()).collect()
}
