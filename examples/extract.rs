//! Prints the article text and document hash of HTML files, as one line of JSON a file.
//!
//! ```text
//! cargo run --release --example extract -- page.html ...
//! cargo run --release --example extract -- --repeat 20 page.html ...
//! ```
//!
//! With `--repeat` it only hashes the files that many times, and prints the bytes hashed and the
//! seconds taken. `tests/bench/extraction.py` uses that to measure speed in CPU time.

use std::error::Error;
use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use serde_json::json;
use warchain::article;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [] => Err("usage: extract [--repeat TIMES] FILE...".into()),
        [flag, times, paths @ ..] if flag == "--repeat" => time_hashing(paths, times.parse()?),
        paths => print_pages(paths),
    }
}

fn read(path: &String) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|cause| format!("cannot read {path}: {cause}"))
}

fn print_pages(paths: &[String]) -> Result<(), Box<dyn Error>> {
    let mut out = std::io::stdout().lock();
    for path in paths {
        let body = read(path)?;
        let page = article::extract(&body, None);
        let line = json!({
            "path": path,
            "hash": hex::encode(article::document_hash(&body, None)),
            "found": page.found,
            "headline": page.headline,
            "text": page.text(),
            "other": page.other,
        });
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn time_hashing(paths: &[String], times: usize) -> Result<(), Box<dyn Error>> {
    let bodies = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let start = Instant::now();
    let mut bytes = 0;
    for body in std::iter::repeat_n(&bodies, times).flatten() {
        black_box(article::document_hash(black_box(body), None));
        bytes += body.len();
    }
    let seconds = start.elapsed().as_secs_f64();
    println!("{}", json!({ "bytes": bytes, "seconds": seconds }));
    Ok(())
}
