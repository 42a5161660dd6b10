use warchain_node::{Rebuild, Rebuilt, replication};

use crate::prelude::*;

/// Fill an empty repository again from its key and its partners
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain --repo new rebuild --key backup/key.json --peer /ip4/192.0.2.1/tcp/4737/p2p/ID",
]))]
pub(crate) struct Arguments {
    /// The copy of its key.json [default: the one in the repository]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&replication::rebuild(&context, &Rebuild { key: self.key.clone() })?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

impl Report for Rebuilt {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let chain = self.chain.map(|chain| chain.to_string());
        field(out, "chain", chain.as_deref().unwrap_or("none: no peer is on one with this key"))?;
        fields(out, "restored", &self.collections)?;
        let captures = counted(self.captures, "capture");
        field(out, "crawls", format_args!("{}, with {captures}", HumanCount(self.crawls)))?;
        let (rules, erasures) = (counted(self.rules, "rule"), counted(self.erasures, "erasure"));
        field(out, "withheld", format_args!("by {rules} and {erasures}"))?;
        fields(out, "lost", &self.lost)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.lost.is_empty() { Exit::Done } else { Exit::No }
    }
}
