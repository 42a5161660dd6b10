use warchain_node::{Identity, maintenance};

use crate::prelude::*;

/// Show this repository's peer id, key and chain
#[derive(Parser)]
#[command(after_help = examples(&["warchain id"]))]
pub(crate) struct Arguments {}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&maintenance::identity(&context)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }
}

impl Report for Identity {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let protection = if self.encrypted { " (under a passphrase)" } else { "" };
        field(out, "peer", &self.peer)?;
        field(out, "key", format_args!("{}{protection}", self.key))?;
        field(out, "chain", self.chain.map_or("none until the first put".into(), |chain| chain.to_string()))
    }
}
