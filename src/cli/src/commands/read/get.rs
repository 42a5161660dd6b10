use warchain_node::{Got, GotTree, reading};

use crate::arguments::ReadOptions;
use crate::output::text::tree_summary;
use crate::prelude::*;

/// Write out a capture's body, a file or a directory, checked against its hashes
#[derive(Parser)]
#[command(after_help = examples(&["warchain get CID -o page.html", "warchain get CID --text", "warchain get https://example.org/ --at 2024-03-31"]))]
pub(crate) struct Arguments {
    /// A capture, file or directory, or a URL; CID/sub/path reaches into a directory
    #[arg(value_name = "CID|URL")]
    cid: String,
    /// Where to write; a directory needs a path that does not exist [default: standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Write a page's headline and article text
    #[arg(long)]
    text: bool,
    /// Write the exact bytes that a capture's proof covers, even where they cannot be decoded
    #[arg(long, conflicts_with_all = ["text", "no_limit"])]
    committed: bool,
    /// Write a file or directory that you trust to a new path, with no limit on repeated blocks
    #[arg(long, requires = "output", conflicts_with = "text")]
    no_limit: bool,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let path = self.output.as_ref().filter(|path| *path != "-" && !self.text);
        if path.is_none() {
            output.send_data_to(self.output.as_deref())?;
        }
        let (context, cid) = self
            .read
            .resolve(invocation.context()?, "get", &self.cid, |it| reading::obtain(it, &self.cid))?;
        if let Some(path) = path {
            if self.no_limit || reading::is_tree(&context, &cid)? {
                return output.report(&reading::get_tree(&context, &cid, path, self.no_limit)?);
            }
            output.send_data_to(Some(path))?;
        }
        let written = match (self.text, self.committed) {
            (true, _) => reading::get_text(&context, &cid, output)?,
            (_, true) => reading::get_committed(&context, &cid, output)?,
            _ => reading::get(&context, &cid, output)?,
        };
        output.report(&written)
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

impl Report for Got {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "wrote {} with SHA-256 {}", DecimalBytes(self.size), self.sha256)
    }
}

impl Report for GotTree {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "wrote {}", tree_summary(&self.counts))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
