use warchain_node::{Audited, Copies, replication};

use crate::prelude::*;

/// Audit the holders of each collection, and show how many copies are proven
///
/// Exits with 1 if any has fewer than `pin add --copies` asked for. `serve` audits by itself.
#[derive(Parser)]
#[command(after_help = examples(&["warchain audit", "warchain audit news --recorded"]))]
pub(crate) struct Arguments {
    /// Collections or CIDs [default: all that have a policy]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show what is on record, and contact nobody
    #[arg(long, conflicts_with = "peers")]
    recorded: bool,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&if self.recorded {
            replication::copies(&context, &self.names)?
        } else {
            replication::audit(&context, &self.names)?
        })
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Checks
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

fn describe_copies(copies: &Copies, out: &mut dyn Write) -> io::Result<()> {
    let Copies { name, proven, target, bytes, root, .. } = copies;
    writeln!(out, "{}: {proven} of {target} copies proven ({})", printable(name), DecimalBytes(*bytes))?;
    field(out, "  version", root)?;
    for holder in &copies.holders {
        let notes = [
            holder.own.then(|| "this node".to_owned()),
            (holder.key == copies.owner).then(|| "owner".to_owned()),
            holder.audited.map(|time| format!("audited {}", time.whole_seconds())),
            (!holder.in_place).then(|| "to be replaced".to_owned()),
        ];
        let notes: String = notes.iter().flatten().map(|note| format!(", {note}")).collect();
        let name = holder.key.named(&holder.name);
        field(out, &format!("  {}", holder.state), format_args!("{name}{notes}"))?;
    }
    copies
        .height
        .iter()
        .try_for_each(|height| field(out, "  on chain", format_args!("an audit at height {height}")))
}

impl Report for Audited {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        self.collections.iter().try_for_each(|copies| describe_copies(copies, out))?;
        if self.quota > 0 || self.used > 0 {
            let [used, quota] = [self.used, self.quota].map(DecimalBytes);
            field(out, "quota", format_args!("{used} of {quota} kept for partners"))?;
        }
        fields(out, "problem", &self.problems)?;
        match self.collections.iter().filter(|it| it.proven < it.target).count() {
            0 if !self.problems.is_empty() => {
                writeln!(out, "Not safe: {}.", counted(self.problems.len() as u64, "problem"))
            }
            _ if self.collections.is_empty() => {
                writeln!(out, "No copies are asked for; `warchain pin add NAME --copies N` does that.")
            }
            0 => writeln!(out, "All have their proven copies."),
            short => writeln!(out, "Below the target: {}.", counted(short as u64, "collection")),
        }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.safe { Exit::Done } else { Exit::No }
    }
}
