use warchain_ledger::LedgerError;
use warchain_node::chain;

use crate::input;
use crate::prelude::*;

/// Join the chain that a genesis file describes
///
/// The repository's key decides its role: validator, crawler, or else follower. Proofs from
/// its earlier chain stay valid.
#[derive(Parser)]
#[command(after_help = examples(&["warchain join genesis.json --peer ADDRESS"]))]
pub(crate) struct Arguments {
    /// The genesis file; - is standard input
    file: PathBuf,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let genesis = input::read_genesis(&self.file)?;
        let context = invocation.context()?;
        output.report(&chain::join(&context, &genesis)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        error
            .is(LedgerError::InvalidGenesisFile)
            .then_some("a member writes that file with `warchain chain genesis -o FILE`")
    }
}
