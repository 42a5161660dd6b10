use std::num::NonZero;

use warchain_node::maintenance::Gc;
use warchain_node::{Freed, maintenance};

use crate::fetch_options::size;
use crate::prelude::*;

/// Remove the blocks that nothing needs, and merge small packs
#[derive(Parser)]
#[command(after_help = examples(&["warchain gc", "warchain gc --compress --rate 500kB"]))]
pub(crate) struct Arguments {
    /// Also compress the packs harder, which is slow; you can interrupt it, and go on later
    #[arg(long)]
    compress: bool,
    /// Compress on one core, and on average at most this much of the packs each second
    #[arg(long, value_name = "SIZE", requires = "compress", value_parser = size)]
    rate: Option<u64>,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&maintenance::gc(
            &context,
            &Gc { compress: self.compress, rate: self.rate.and_then(NonZero::new) },
        )?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Requires
    }
}

impl Report for Freed {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (blocks, packs) = (counted(self.blocks_removed, "block"), counted(self.packs_removed, "pack"));
        let freed = DecimalBytes(self.bytes_freed.unsigned_abs());
        writeln!(out, "removed {blocks}, rewrote or removed {packs}, and freed {freed}")
    }
}
