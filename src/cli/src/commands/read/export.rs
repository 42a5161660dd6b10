use warchain_node::{ExportFormat, Exported, reading};

use crate::arguments::ReadOptions;
use crate::prelude::*;

/// Write a crawl or collection in another tool's format, or one capture as a WARC
#[derive(Parser)]
#[command(after_help = examples(&["warchain export news --format wacz -o news.wacz", "warchain export CID --format warc -o page.warc.gz"]))]
pub(crate) struct Arguments {
    /// A crawl's CID, a collection's name or CID, or a capture's CID or URL
    root: String,
    /// The format
    #[arg(long, ignore_case = true)]
    format: ExportFormat,
    /// Where to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    read: ReadOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let found = self.read.resolve_here(invocation.context()?, "export", &self.root);
        match found
            .as_ref()
            .is_ok_and(|(context, root)| matches!(reading::find_snapshot(context, root), Ok(Some(_))))
        {
            true => output.send_secrets_to(&self.output)?,
            false => output.send_data_to(Some(&self.output))?,
        }
        let (context, root) = found?;
        let exported = reading::export(&context, &root, self.format, output)?;
        output.report(&exported)
    }
}

impl Report for Exported {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let noun = match self.format {
            ExportFormat::Warc | ExportFormat::Wacz => "record",
            ExportFormat::Car | ExportFormat::Ledger => "block",
            ExportFormat::Cdxj => "line",
            ExportFormat::Csv => "row",
        };
        writeln!(out, "wrote {}", counted(self.items, noun))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
