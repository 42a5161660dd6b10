use warchain_node::{ExportFormat, Exported, names, reading};

use crate::prelude::*;

/// Write a crawl or collection in another tool's format
#[derive(Parser)]
#[command(after_help = examples(&["warchain export news --format wacz -o news.wacz"]))]
pub(crate) struct Arguments {
    /// A crawl's CID, or a collection's name or CID
    root: String,
    /// The format
    #[arg(long, ignore_case = true)]
    format: ExportFormat,
    /// Where to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let root = names::resolve(&context, &self.root);
        match root.as_ref().is_ok_and(|root| matches!(reading::find_snapshot(&context, root), Ok(Some(_)))) {
            true => output.send_secrets_to(&self.output)?,
            false => output.send_data_to(Some(&self.output))?,
        }
        let exported = reading::export(&context, &root?, self.format, output)?;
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
