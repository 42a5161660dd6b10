use std::io::BufRead;

use warchain_changes::Seen;
use warchain_common::Time;
use warchain_node::{NodeError, check_url, reading};
use warchain_store::IoContext;

use crate::arguments::TrustedChains;
use crate::output::text::crawler_label;
use crate::prelude::*;

/// URLs go to the node in large batches, since it reads the ledger again for each batch.
const BATCH_URLS: usize = 100_000;
const BATCH_BYTES: usize = 32 << 20;
const MAX_LINE_BYTES: usize = 128 << 10;
/// Bad lines after this many are only counted.
const MAX_WARNINGS: usize = 10;

/// Tell a crawler who already holds each URL, and since when
///
/// Prints tab-separated lines: the URL, held or new, the first and latest capture times, the
/// latest status, and the crawlers.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain seen https://example.org/",
    "warchain seen --new --since 2024-05-01 < urls.txt > new.txt",
]))]
pub(crate) struct Arguments {
    /// Whole URLs [default: one on each line of standard input, as with -]
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// Print only the URLs that nobody holds, one a line: a crawler's seed list
    #[arg(long)]
    new: bool,
    /// Print only the URLs that somebody holds, one a line: a crawler's skip list
    #[arg(long, conflicts_with = "new")]
    held: bool,
    /// Count a URL as held only if it was captured at or after this time
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    #[command(flatten)]
    trusted: TrustedChains,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let mut urls: Box<dyn Iterator<Item = Result<Line>>> = if self.urls.is_empty() || self.urls == ["-"] {
            Box::new(listed_urls(io::stdin().lock()))
        } else {
            Box::new(self.urls.iter().map(|url| Ok(Ok(url.clone()))))
        };
        let mut totals = Totals::default();
        output.expect_arrays(&["urls"]);
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < BATCH_URLS
                && bytes < BATCH_BYTES
                && let Some(line) = urls.next().transpose()?
            {
                bytes += line.as_ref().map_or(0, String::len);
                line.map_or_else(|cause| totals.skip(cause), |url| batch.push(url));
            }
            if batch.is_empty() {
                return output.report(&totals.finish()?);
            }
            for mut answer in reading::seen(&context, &batch, &self.trusted.chains)? {
                answer.seen &= answer.last >= self.since;
                totals.asked += 1;
                totals.held += u64::from(answer.seen);
                match (self.new, self.held) {
                    (false, false) => output.item("urls", &answer)?,
                    (_, held) if held == answer.seen => output.item("urls", &UrlOnly(&answer.url))?,
                    _ => {}
                }
            }
        }
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        error
            .is(NodeError::NotAUrl)
            .then_some("a list of URLs is read from standard input: `warchain seen < FILE`")
    }
}

/// Tab-separated, for `cut` and `awk`.
impl Report for Seen {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let holders =
            Vec::from_iter(self.holders.iter().map(|holder| crawler_label(&holder.crawler, &holder.name)));
        let state = if self.seen { "held" } else { "new" };
        let holders = or_dash(self.since.map(|_| holders.join(",")));
        let [first, last] = [self.since, self.last].map(time_or_dash);
        let status = or_dash(self.status);
        writeln!(out, "{}\t{state}\t{first}\t{last}\t{status}\t{holders}", printable(&self.url))
    }
}

#[derive(Serialize)]
struct UrlOnly<'a>(&'a str);

impl Report for UrlOnly<'_> {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(self.0))
    }
}

#[derive(Default, Serialize)]
struct Totals {
    asked: u64,
    held: u64,
    /// The lines that are not URLs.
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
            return Err(CliError::InvalidUrlList.because(first.clone()));
        }
        if self.skipped > 0 {
            self.warnings.push(format!("skipped {} in all", counted(self.skipped, "line")));
        }
        Ok(self)
    }
}

/// Prints no text, since a line of totals would get in the way of `cut`.
impl Report for Totals {
    fn describe(&self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// A URL, or the reason why the line is not one.
type Line = std::result::Result<String, String>;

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
                return Err(
                    CliError::InvalidUrlList.because(located("it is over the limit of 128 KiB".into()))
                );
            }
        }
        let url = url_in(&line).map_err(located);
        // A URL may have commas, so only a heading shows that they separate columns.
        if number == 1 && url.is_err() && !line.contains(&b'/') && line.iter().any(|it| b",;".contains(it)) {
            return Err(CliError::InvalidUrlList.because(located(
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
