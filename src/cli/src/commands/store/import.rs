use warchain_node::{Imported, NodeError, storing};

use crate::prelude::*;

/// Store the blocks of a CAR file and pin its roots; this also repairs damaged blocks
#[derive(Parser)]
#[command(after_help = examples(&["warchain import news.car"]))]
pub(crate) struct Arguments {
    /// The CAR, version 1 or 2; - is standard input
    file: PathBuf,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&storing::import(&context, &self.file)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        error.is(NodeError::NotACar).then_some("`warchain put` takes WARC, ARC and WACZ files")
    }
}

impl Report for Imported {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        fields(out, "root", &self.roots)?;
        field(out, "captures", HumanCount(self.captures))?;
        let [blocks, new] = [self.blocks, self.new_blocks].map(HumanCount);
        field(out, "blocks", format_args!("{blocks}, of which {new} are new"))?;
        let mut ledger_only = self.commits.iter().filter(|_| self.roots.is_empty());
        ledger_only.try_for_each(|crawl| field(out, "entries of", crawl))?;
        let trust = "if you trust it, name it with --chain";
        self.chains.iter().try_for_each(|chain| field(out, "chain", format_args!("{chain} ({trust})")))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
