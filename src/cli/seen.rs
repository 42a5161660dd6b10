//! `seen`: a list of any length goes to the node in large parts, and the answers keep its order.

use std::io::{self, BufRead, Read};

use serde::Serialize;

use super::args_changes::SeenArguments;
use super::output::Output;
use super::render::Report;
use crate::node::{Event, Request, check_url};
use crate::store::IoContext;
use crate::{Error, Node, Result};

/// Each part reads the ledger's batches anew, so parts are large.
const PART_URLS: usize = 100_000;
const PART_BYTES: usize = 32 << 20;
const MAX_LINE_BYTES: u64 = 128 << 10;

#[derive(Default, Serialize)]
struct Totals {
    asked: u64,
    held: u64,
}

/// The rows say it all, and a total would get in the way of `cut`.
impl Report for Totals {
    fn describe(&self, _: &mut dyn io::Write) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn run(node: &Node, arguments: &SeenArguments, output: &mut Output) -> Result<()> {
    let is_piped = arguments.urls.is_empty() || arguments.urls == ["-"];
    let mut urls: Box<dyn Iterator<Item = Result<String>>> = if is_piped {
        Box::new(listed_urls(io::stdin().lock()))
    } else {
        Box::new(arguments.urls.iter().cloned().map(Ok))
    };
    let mut totals = Totals::default();
    output.expect_arrays(&["urls"]);
    loop {
        let (mut part, mut bytes) = (Vec::new(), 0);
        while part.len() < PART_URLS
            && bytes < PART_BYTES
            && let Some(url) = urls.next().transpose()?
        {
            bytes += url.len();
            part.push(url);
        }
        if part.is_empty() {
            return output.report(&totals);
        }
        node.run(&Request::Seen { urls: part, chains: arguments.trusted.chains.clone() }, &mut |event| {
            let Event::Seen(mut answer) = event else { return output.show(event) };
            answer.seen &= answer.last >= arguments.since;
            totals.asked += 1;
            totals.held += u64::from(answer.seen);
            match (arguments.new, arguments.held) {
                (false, false) => output.item("urls", &answer),
                (_, held) if held == answer.seen => output.item("urls", &Bare(&answer.url)),
                _ => Ok(()),
            }
        })?;
    }
}

#[derive(Serialize)]
struct Bare<'a>(&'a str);

impl Report for Bare<'_> {
    fn describe(&self, out: &mut dyn io::Write) -> io::Result<()> {
        writeln!(out, "{}", crate::text::printable(self.0))
    }
}

/// One URL on each line, without blank lines and those that start with `#`.
fn listed_urls(mut input: impl BufRead) -> impl Iterator<Item = Result<String>> {
    let mut read = move |number: u64| {
        let refused = |cause: &dyn std::fmt::Display| {
            Error::Refused(format!("line {number} of standard input: {cause}"))
        };
        let mut line = Vec::new();
        let length = input
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .context("read", "standard input")?;
        if length as u64 == MAX_LINE_BYTES {
            return Err(refused(&"it is over the limit of 128 KiB"));
        }
        let line =
            String::from_utf8(line).map_err(|_| refused(&"it is not UTF-8; save the list as UTF-8"))?;
        let url = line.trim_start_matches('\u{feff}').trim().trim_matches('"');
        let is_url = !url.is_empty() && !url.starts_with('#');
        if is_url {
            check_url(url).map_err(|error| refused(&error))?;
        }
        Ok((length > 0).then(|| is_url.then(|| url.to_owned())))
    };
    (1..).map_while(move |number| read(number).transpose()).filter_map(Result::transpose)
}
