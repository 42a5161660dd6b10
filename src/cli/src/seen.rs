//! `seen`: a list of any length goes to the node in large parts, and the answers keep its order.

use std::io::{self, BufRead};

use serde::Serialize;
use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_node::{Event, Node, Request, check_url};
use warchain_store::IoContext;

use crate::args_changes::SeenArguments;
use crate::output::Output;
use crate::render::Report;

/// Each part reads the ledger's batches anew, so parts are large.
const PART_URLS: usize = 100_000;
const PART_BYTES: usize = 32 << 20;
const MAX_LINE_BYTES: usize = 128 << 10;
/// Bad lines after this many are only counted.
const MAX_WARNINGS: usize = 10;

#[derive(Default, Serialize)]
struct Totals {
    asked: u64,
    held: u64,
    /// The lines that are no URL.
    skipped: u64,
    warnings: Vec<String>,
}

impl Totals {
    fn skip(&mut self, cause: String) {
        self.skipped += 1;
        self.warnings.extend((self.warnings.len() < MAX_WARNINGS).then_some(cause));
    }

    /// A list without a single URL is the wrong file, and not an empty one.
    fn finish(mut self) -> Result<Self> {
        if let Some(first) = self.warnings.first().filter(|_| self.asked == 0) {
            return Err(Error::Refused(first.clone()));
        }
        if self.skipped > 0 {
            self.warnings.push(format!("skipped {} in all", counted(self.skipped, "line")));
        }
        Ok(self)
    }
}

/// A URL, or why a line is none.
type Line = std::result::Result<String, String>;

/// The rows say it all, and a total would get in the way of `cut`.
impl Report for Totals {
    fn describe(&self, _: &mut dyn io::Write) -> io::Result<()> {
        Ok(())
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

pub(crate) fn run(node: &Node, arguments: &SeenArguments, output: &mut Output) -> Result<()> {
    let is_piped = arguments.urls.is_empty() || arguments.urls == ["-"];
    let mut urls: Box<dyn Iterator<Item = Result<Line>>> = if is_piped {
        Box::new(listed_urls(io::stdin().lock()))
    } else {
        Box::new(arguments.urls.iter().map(|url| Ok(Ok(url.clone()))))
    };
    let mut totals = Totals::default();
    output.expect_arrays(&["urls"]);
    loop {
        let (mut part, mut bytes) = (Vec::new(), 0);
        while part.len() < PART_URLS
            && bytes < PART_BYTES
            && let Some(line) = urls.next().transpose()?
        {
            bytes += line.as_ref().map_or(0, String::len);
            line.map_or_else(|cause| totals.skip(cause), |url| part.push(url));
        }
        if part.is_empty() {
            return output.report(&totals.finish()?);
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
        writeln!(out, "{}", warchain_common::text::printable(self.0))
    }
}

/// One URL on each line, without blank lines and those that start with `#`.
fn listed_urls(input: impl BufRead) -> impl Iterator<Item = Result<Line>> {
    let mut bytes = input.bytes().peekable();
    let mut read = move |number: u64| {
        let located = |cause: String| format!("line {number} of standard input: {cause}");
        let mut line = Vec::new();
        while let Some(byte) = bytes.next().transpose().context("read", "standard input")? {
            line.push(byte);
            if byte == b'\n' || (byte == b'\r' && !matches!(bytes.peek(), Some(Ok(b'\n')))) {
                break;
            }
            if line.len() == MAX_LINE_BYTES {
                return Err(Error::Refused(located("it is over the limit of 128 KiB".into())));
            }
        }
        let url = url_in(&line).map_err(located);
        // A URL may have commas, so only a heading shows that they part columns.
        if number == 1 && url.is_err() && !line.contains(&b'/') && line.iter().any(|it| b",;".contains(it)) {
            return Err(Error::Refused(located(
                "it is the heading of several columns; save the column of URLs alone".into(),
            )));
        }
        Ok((!line.is_empty()).then(|| url.transpose()))
    };
    (1..).map_while(move |number| read(number).transpose()).filter_map(Result::transpose)
}

fn url_in(line: &[u8]) -> std::result::Result<Option<String>, String> {
    let line = str::from_utf8(line).map_err(|_| "it is not UTF-8; save the list as UTF-8")?;
    let first_column = line.trim_start_matches('\u{feff}').trim().split('\t').next().unwrap_or_default();
    let url = first_column.trim_end().trim_matches('"');
    if url.is_empty() || url.starts_with('#') {
        return Ok(None);
    }
    check_url(url).map_err(|error| error.to_string())?;
    if url.contains(' ') {
        return Err("it has a space; leave only the URL on the line, with any space in it as %20".into());
    }
    Ok(Some(url.to_owned()))
}
