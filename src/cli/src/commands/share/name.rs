use warchain_node::{Publish, Published, Resolved, names};

use crate::prelude::*;

/// Publish and look up IPNS names
#[derive(Parser)]
#[command(after_help = examples(&["warchain name publish news", "warchain name resolve archive.example"]))]
pub(crate) enum Arguments {
    /// Point a signed IPNS name at a collection, whose versions it then follows, or at a CID
    #[command(after_help = examples(&["warchain name publish news"]))]
    Publish {
        /// A collection's name, or a CID
        target: String,
        /// Sign with the key of this label, which is derived from the repository's [default: the collection's name, or self]
        #[arg(long, value_name = "LABEL")]
        key: Option<String>,
        /// How long a record is valid; `serve` renews it [default: 30 days]
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        lifetime: Option<Duration>,
        #[command(flatten)]
        network: PeerOptions,
    },
    /// Show what an IPNS name, or a domain with a DNSLink record, points at
    #[command(after_help = examples(&["warchain name resolve archive.example"]))]
    Resolve {
        /// Such as k51..., /ipns/k51... or archive.example
        name: String,
        #[command(flatten)]
        network: PeerOptions,
    },
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        match self {
            Self::Publish { target, key, lifetime, .. } => {
                let request = Publish { target: target.clone(), key: key.clone(), lifetime: *lifetime };
                output.report(&names::publish(&context, &request)?)
            }
            Self::Resolve { name, .. } => output.report(&names::resolve_name(&context, name)?),
        }
    }

    fn peer_options(&self) -> PeerOptions {
        let (Self::Publish { network, .. } | Self::Resolve { network, .. }) = self;
        network.clone()
    }
}

impl Report for Published {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "name", &self.name)?;
        field(out, "value", &self.value)?;
        field(out, "expires", self.expires.whole_seconds())?;
        field(out, "given to", counted(self.peers, "peer"))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Resolved {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.value))
    }
}
