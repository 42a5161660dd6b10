use warchain_node::{Add, Added, Profile, storing};

use crate::output::text::tree_summary;
use crate::prelude::*;

/// Store a plain file or a folder, and pin it
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain add scans/",
    "warchain add report.pdf --profile unixfs-v1-2025",
]))]
pub(crate) struct Arguments {
    /// A file or folder; - is standard input
    path: PathBuf,
    /// Give the CID that other IPFS software gives [default: cut files by content, so versions share blocks]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    profile: Option<Profile>,
    /// With --profile, also store names that start with a dot
    #[arg(long)]
    hidden: bool,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&storing::add(
            &context,
            &Add { path: self.path.clone(), profile: self.profile, hidden: self.hidden },
        )?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }
}

impl Report for Added {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        field(out, "holds", tree_summary(&self.counts))?;
        field(out, "added", format_args!("{} to the packs", DecimalBytes(self.added_bytes)))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
