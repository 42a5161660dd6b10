use warchain_node::maintenance::inventory::{Grouping, StatsRow, stats_by, write_stats_csv};
use warchain_node::{Stats, maintenance};

use crate::prelude::*;

/// Show what the repository holds, and how much space is saved
#[derive(Parser)]
#[command(after_help = examples(&["warchain stats --json", "warchain stats --by year", "warchain stats --by host --csv"]))]
pub(crate) struct Arguments {
    /// Count the captures and the size of their bodies in groups, and draw a bar for each
    #[arg(long, value_name = "GROUP", ignore_case = true)]
    by: Option<Grouping>,
    /// Count only in this collection or crawl
    #[arg(long, value_name = "NAME", requires = "by")]
    collection: Option<String>,
    /// Write the groups as CSV
    #[arg(long, requires = "by", conflicts_with = "json")]
    csv: bool,
}

const BAR_WIDTH: u64 = 30;
const MAX_KEY_WIDTH: usize = 40;

/// A group, with what is needed to draw it beside the others.
#[derive(Serialize)]
struct Bar<'a> {
    #[serde(flatten)]
    row: &'a StatsRow,
    #[serde(skip)]
    key_width: usize,
    #[serde(skip)]
    most_captures: u64,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let Some(grouping) = self.by else { return output.report(&maintenance::stats(&context)?) };
        let rows = stats_by(&context, grouping, self.collection.as_deref())?;
        if self.csv {
            return write_stats_csv(&rows, output);
        }
        let key_width =
            rows.iter().map(|row| row.key.chars().count()).max().unwrap_or_default().min(MAX_KEY_WIDTH);
        let most_captures = rows.iter().map(|row| row.captures).max().unwrap_or_default().max(1);
        rows.iter().try_for_each(|row| output.report(&Bar { row, key_width, most_captures }))
    }
}

impl Report for Bar<'_> {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (StatsRow { key, captures, bytes }, width) = (self.row, self.key_width);
        let bar = "#".repeat(captures.saturating_mul(BAR_WIDTH).div_ceil(self.most_captures) as usize);
        let (captures, bytes) = (counted(*captures, "capture"), DecimalBytes(*bytes).to_string());
        writeln!(
            out,
            "{}",
            format!("{:<width$}  {captures:>18}  {bytes:>10}  {bar}", printable(key)).trim_end()
        )
    }
}

impl Report for Stats {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let files = counted(self.files, "file");
        field(out, "crawls", format_args!("{}, from {files}", HumanCount(self.crawls)))?;
        field(out, "captures", HumanCount(self.captures))?;
        fields(out, "collection", &self.collections)?;
        if let Some(chain) = self.chain {
            field(out, "chain", format_args!("{chain} at height {}", self.height))?;
        }
        if self.pending > 0 {
            field(out, "pending", counted(self.pending, "commit"))?;
        }
        field(out, "content", DecimalBytes(self.content_bytes))?;
        let packs = counted(self.packs, "file");
        field(out, "packs", format_args!("{} in {packs}", DecimalBytes(self.pack_bytes)))?;
        field(out, "indexes", DecimalBytes(self.index_bytes))?;
        let (saved, repeated) = (DecimalBytes(self.bytes_saved), DecimalBytes(self.deduplicated_bytes));
        let repeats = format!("before compression, {repeated} were repeats and are stored once");
        field(out, "saved", format_args!("{saved}; {repeats}"))
    }
}
