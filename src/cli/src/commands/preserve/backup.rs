use warchain_node::{BackedUp, Backup, maintenance};

use crate::prelude::*;

/// Make or update a copy of the repository, while it goes on working
///
/// Copies only what is new, and removes what was erased or collected. The copy opens with --repo.
#[derive(Parser)]
#[command(after_help = examples(&["warchain backup /mnt/backups/warchain"]))]
pub(crate) struct Arguments {
    /// A new or empty folder, or an earlier backup of this repository
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&maintenance::backup(&context, &Backup::new(&self.folder))?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Requires
    }
}

impl Report for BackedUp {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let parts = |packs, files| format!("{} and {}", counted(packs, "pack"), counted(files, "other file"));
        let copied = parts(self.copied_packs, self.copied_files);
        field(out, "backup", self.folder.display())?;
        field(out, "copied", format_args!("{copied} ({})", DecimalBytes(self.copied_bytes)))?;
        field(out, "removed", parts(self.removed_packs, self.removed_files))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.warnings.is_empty() { Exit::Done } else { Exit::No }
    }
}
