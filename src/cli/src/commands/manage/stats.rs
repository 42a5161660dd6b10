use warchain_node::{Stats, maintenance};

use crate::prelude::*;

/// Show what the repository holds, and how much space is saved
#[derive(Parser)]
#[command(after_help = examples(&["warchain stats --json"]))]
pub(crate) struct Arguments {}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&maintenance::stats(&context)?)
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
