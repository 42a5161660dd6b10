use clap::ValueEnum;
use warchain_changes::{Compared, UrlVerdict, Verdict};
use warchain_node::{Compare, NodeError, reading};

use crate::arguments::TrustedChains;
use crate::output::text::url_or_hash;
use crate::prelude::*;

/// Tell what became of each URL between two crawls or collections
///
/// The http, https and www forms of a URL count as one, unless a crawl got different content from them.
///
/// Where one side has several captures of a URL, the latest is used, skipping server
/// errors and cut-off bodies if there is a better one. Each language, and each POST with its own
/// body, is compared separately, and the URL gets the most serious of their verdicts.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain compare ROOT_A ROOT_B",
    "warchain compare ROOT_A ROOT_B --only edited,gone",
    "warchain compare spring autumn -o report.html",
]))]
pub(crate) struct Arguments {
    /// The earlier crawl's CID, or a collection's name or CID
    before: String,
    /// The later one
    after: String,
    /// List each URL with its verdict, and not just the counts
    #[arg(long)]
    list: bool,
    /// List the URLs in this form; with --json, only in a file [default: from the name given to --output]
    #[arg(long, ignore_case = true)]
    format: Option<ListFormat>,
    /// Write the list here, and the counts to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List only these verdicts, such as edited,gone
    #[arg(long, value_name = "VERDICTS", value_delimiter = ',', ignore_case = true)]
    only: Vec<Verdict>,
    /// How many URLs of each verdict the HTML report shows
    #[arg(long, value_name = "N", default_value_t = 2000)]
    limit: u64,
    /// Use the ledger's hashes alone, as is done anyway when a crawl's content is not here
    #[arg(long)]
    ledger: bool,
    #[command(flatten)]
    trusted: TrustedChains,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ListFormat {
    /// A line for each URL, for a person
    Table,
    /// A JSON object on each line
    #[value(alias = "json")]
    Jsonl,
    /// A row for each URL
    Csv,
    /// One page with a chart and the diffs, largest edits first
    Html,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let cause = "compare writes .html, .csv, .jsonl or plain text; a browser prints the first, and a spreadsheet opens the second";
        CliError::Usage.unless(!self.output.as_deref().is_some_and(is_office_document), cause)?;
        let (only, chains) = (self.only.clone(), self.trusted.chains.clone());
        let request =
            Compare { only, ledger_only: self.ledger, chains, ..Compare::new(&self.before, &self.after) };
        let format = self.list_format(invocation.options.json);
        if format.is_some() {
            output.send_data_to(self.output.as_deref())?;
        }
        let context = invocation.context()?;
        let totals = match format {
            None => reading::compare(&context, &request, |_| Ok(()))?,
            Some(ListFormat::Csv) => reading::compare_to_csv(&context, &request, output)?,
            Some(ListFormat::Html) => reading::compare_to_html(&context, &request, self.limit, output)?,
            Some(format) => {
                reading::compare(&context, &request, |row| output.row(&row, format == ListFormat::Jsonl))?
            }
        };
        output.report(&totals)
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        error.is(NodeError::IsACapture).then_some("`warchain diff` compares two captures")
    }
}

impl Arguments {
    /// `None` if only the counts are wanted. With `is_json`, standard output gets nothing but JSON.
    fn list_format(&self, is_json: bool) -> Option<ListFormat> {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        let by_name = extension.and_then(|extension| ListFormat::from_str(extension, true).ok());
        let is_listed = self.list || self.output.is_some() || !self.only.is_empty();
        let is_to_file = self.output.as_ref().is_some_and(|path| path != "-" && path != "/dev/stdout");
        let named = self
            .format
            .or(by_name)
            .map(|format| if is_json && !is_to_file { ListFormat::Jsonl } else { format });
        named.or(is_listed.then_some(if is_json { ListFormat::Jsonl } else { ListFormat::Table }))
    }
}

fn is_office_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["pdf", "docx", "odt", "xls", "xlsx", "ods"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    })
}

impl Report for UrlVerdict {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let words = self
            .removed_words
            .zip(self.added_words)
            .map(|(removed, added)| format!("-{removed} +{added} words"));
        let note =
            self.reason.clone().or(words).map(|note| format!("  ({})", printable(&note))).unwrap_or_default();
        let former =
            self.former_url().map(|url| format!("  (was at {})", printable(url))).unwrap_or_default();
        writeln!(out, "{:<9}  {}{note}{former}", self.verdict, url_or_hash(self.url.as_ref(), self.url_hash))
    }
}

impl Report for Compared {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = HumanCount(self.urls).to_string().len();
        for (verdict, count) in &self.counts {
            writeln!(out, "{verdict:<9}  {:>width$}  {}", HumanCount(*count).to_string(), verdict.meaning())?;
        }
        let basis = if self.ledger_only { ", compared by the ledger's hashes alone" } else { "" };
        writeln!(out, "{:<9}  {}  URLs{basis}", "in all", HumanCount(self.urls))?;
        if !self.ledger_only && !self.largest_edits.is_empty() {
            writeln!(out, "\nThe largest edits:")?;
            for edit in &self.largest_edits {
                edit.describe(out)?;
                writeln!(out, "{:<9}  warchain diff {} {}", "", or_dash(edit.before), or_dash(edit.after))?;
            }
        }
        Ok(())
    }
}
