use warchain_node::{Got, GotTree, names, reading};

use crate::advice::url_instead_of_cid;
use crate::output::text::tree_summary;
use crate::prelude::*;

/// Write out a capture's body, a file or a directory, checked against its hashes
#[derive(Parser)]
#[command(after_help = examples(&["warchain get CID -o page.html", "warchain get CID --text"]))]
pub(crate) struct Arguments {
    /// A capture, file or directory; CID/sub/path reaches into a directory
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
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let name = reading::obtain(&context, &self.cid)?;
        if let Some(path) = self.output.as_ref().filter(|path| *path != "-" && !self.text)
            && (self.no_limit || reading::is_tree(&context, &names::resolve(&context, &name)?)?)
        {
            return output.report(&reading::get_tree(
                &context,
                &names::resolve(&context, &name)?,
                path,
                self.no_limit,
            )?);
        }
        output.send_data_to(self.output.as_deref())?;
        let cid = names::resolve(&context, &name)?;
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

    fn advice(&self, error: &Error) -> Option<&'static str> {
        url_instead_of_cid(&self.cid, error)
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
