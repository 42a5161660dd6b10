use warchain_changes::{History, HistoryCapture};
use warchain_node::reading;

use crate::arguments::TrustedChains;
use crate::output::text::crawler_label;
use crate::prelude::*;

const MAX_PADDING: usize = 100;

/// List every capture of a URL: who made it, what changed, and where crawlers disagree
///
/// The http, https and www forms of the URL are one page, unless a crawl got different content from them.
#[derive(Parser)]
#[command(after_help = examples(&["warchain history https://example.org/page"]))]
pub(crate) struct Arguments {
    /// The whole URL
    url: String,
    /// Crawlers disagree if their captures differ and are at most this far apart
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    within: Duration,
    #[command(flatten)]
    trusted: TrustedChains,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&reading::history(&context, &self.url, self.within, &self.trusted.chains)?)
    }
}

impl Report for History {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let versions = counted(self.versions, "version");
        let captures = counted(self.captures.len() as u64, "capture");
        writeln!(out, "{}: {versions} in {captures}", printable(&self.url))?;
        // Each capture's own address is shown where it adds something.
        let has_other_forms = self.captures.iter().any(|capture| capture.url != self.url);
        let width = self.captures.iter().map(|capture| capture.url.len().min(MAX_PADDING)).max();
        let cell = |url: &str| {
            let width = width.filter(|_| has_other_forms);
            width.map(|width| format!("{:<width$}  ", printable(url))).unwrap_or_default()
        };
        let address = cell("address");
        writeln!(
            out,
            "captured              version  status  change     crawler       height  {address}capture"
        )?;
        self.captures.iter().try_for_each(|capture| describe_capture(out, capture, &cell(&capture.url)))?;
        for url in &self.separate {
            writeln!(
                out,
                "\nOne crawl got something else from {}, so that has its own history.",
                printable(url)
            )?;
        }
        for found in &self.disagreements {
            let [first, second] = found.crawlers.map(|key| crawler_label(&key, ""));
            let apart = counted(found.seconds_apart, "second");
            writeln!(out, "\nCrawlers {first} and {second} disagree, {apart} apart ({}):", found.verdict)?;
            let [before, after] = [found.captures.first(), found.captures.last()].map(or_dash);
            writeln!(out, "  warchain diff {before} {after}")?;
        }
        Ok(())
    }
}

fn describe_capture(out: &mut dyn Write, capture: &HistoryCapture, address: &str) -> io::Result<()> {
    let commit = capture.commit.as_ref();
    let notes = [
        capture.reason.clone(),
        capture.revisit.then(|| "revisit".to_owned()),
        (!capture.held).then(|| "known only from the ledger".to_owned()),
        commit.map_or(Some("not committed".to_owned()), |it| {
            (!capture.trusted).then(|| format!("on the untrusted chain {}", it.chain))
        }),
    ];
    let notes: String = notes.iter().flatten().map(|note| format!("  ({})", printable(note))).collect();
    let crawler = or_dash(commit.map(|it| crawler_label(&it.crawler, &it.crawler_name)));
    let height = or_dash(commit.map(|it| it.height));
    let (time, version, status) =
        (time_or_dash(capture.time), or_dash(capture.version), or_dash(capture.status));
    let commit = format!("{crawler:<12}  {height:>6}  {address}{}{notes}", capture.cid);
    writeln!(out, "{time:<20}  {version:>7}  {status:>6}  {:<9}  {commit}", capture.verdict)
}
