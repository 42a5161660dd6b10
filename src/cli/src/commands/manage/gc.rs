use warchain_node::{Freed, maintenance};

use crate::prelude::*;

/// Remove the blocks that nothing needs, and merge small packs
#[derive(Parser)]
#[command(after_help = examples(&["warchain gc"]))]
pub(crate) struct Arguments {}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&maintenance::gc(&context)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Requires
    }
}

impl Report for Freed {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (blocks, packs) = (counted(self.blocks_removed, "block"), counted(self.packs_removed, "pack"));
        let freed = DecimalBytes(self.bytes_freed);
        writeln!(out, "removed {blocks}, rewrote or removed {packs}, and freed {freed}")
    }
}
