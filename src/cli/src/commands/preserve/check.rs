use warchain_node::{Checked, maintenance};

use crate::output::text::{describe_damaged, describe_reading};
use crate::prelude::*;

/// Check everything that is stored, and list lost files and damaged captures
#[derive(Parser)]
#[command(after_help = examples(&["warchain check", "warchain check --repair --peer ADDRESS"]))]
pub(crate) struct Arguments {
    /// Also restore lost files, rebuild the indexes, quarantine damaged packs, and fetch from peers
    #[arg(long)]
    repair: bool,
    /// Go on without this lost file, or those in this folder, and repair; may be repeated
    #[arg(long, value_name = "PATH")]
    accept_loss: Vec<PathBuf>,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        if self.accept_loss.is_empty() {
            return output.report(&if self.repair {
                maintenance::repair(&context)?
            } else {
                maintenance::check(&context)?
            });
        }
        let accepted = maintenance::accept_losses(&context, &self.accept_loss)?;
        let mut checked = maintenance::repair(&context)?;
        checked.repairs.splice(..0, accepted.iter().map(|name| format!("accepted the loss of {name}")));
        output.report(&checked)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Checks
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

impl Report for Checked {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        describe_reading(out, self.blocks, self.packs, self.bytes)?;
        self.damaged_packs.iter().try_for_each(|pack| field(out, "damaged", pack.in_words()))?;
        let captures =
            self.damaged_captures.iter().map(|it| format!("capture {}  {}", it.cid, or_dash(it.address())));
        describe_damaged(out, "damaged", captures, "--json")?;
        fields(out, "damaged", &self.problems)?;
        fields(out, "repair", &self.repairs)?;
        self.report.iter().try_for_each(|id| {
            field(out, "report", format_args!("{id}; `warchain fixity -o FILE` signs it"))
        })?;
        let advice = match (self.clean, self.repairs.is_empty()) {
            (true, _) => return writeln!(out, "The repository is clean."),
            (false, true) => "Damage found. `warchain check --repair` restores what it can, also from peers.",
            (false, false) => "Something is still lost. --peer names a node that may have it.",
        };
        writeln!(out, "{advice}")?;
        let advice = "Putting the same files again, or importing a CAR of them, restores captures and files. \
                      The ledger comes back from a peer or a backup, and the key only from a backup.";
        writeln!(out, "{advice}")
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.clean { Exit::Done } else { Exit::No }
    }
}
