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
    fn run(&self, context: &Context, output: &mut Output) -> Result<()> {
        let genesis = input::read_genesis(&self.file)?;
        let node = context.node()?;
        output.report(&node.join(&genesis)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        (error.code() == "invalid-genesis-file")
            .then_some("a member writes that file with `warchain chain genesis -o FILE`")
    }
}
