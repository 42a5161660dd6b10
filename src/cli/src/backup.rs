//! The command `backup`, and accepting losses with `check`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;
use warchain_common::Result;
use warchain_common::text::counted;
use warchain_node::{BackedUp, Backup, Checked, Node};

use crate::Exit;
use crate::output::Output;
use crate::render::{Report, field};

pub(crate) fn run(node: &Node, folder: &Path, output: &mut Output) -> Result<()> {
    output.report(&node.backup(&Backup::new(folder))?)
}

pub(crate) fn accept_losses(node: &Node, paths: &[PathBuf], output: &mut Output) -> Result<()> {
    let accepted = node.accept_losses(paths)?.into_iter().map(|name| format!("accepted the loss of {name}"));
    let checked = node.repair()?;
    output.report(&Checked { repairs: accepted.chain(checked.repairs).collect(), ..checked })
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
