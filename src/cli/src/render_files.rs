//! Reports on plain files and folders, in words.

use std::io::{self, Write};

use indicatif::DecimalBytes;
use warchain_common::text::{counted, printable};
use warchain_node::{Added, DirectoryEntry, EntryType, GotTree, Tally};

use crate::render::{Report, field, or_dash};

fn summary(tally: &Tally) -> String {
    let counts = [(tally.files, "file"), (tally.directories, "folder"), (tally.symlinks, "symbolic link")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
    format!("{} ({})", Vec::from_iter(counts).join(", "), DecimalBytes(tally.size))
}

impl Report for Added {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        field(out, "holds", summary(&self.tally))?;
        field(out, "added", format_args!("{} to the packs", DecimalBytes(self.added_bytes)))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for GotTree {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "wrote {}", summary(&self.tally))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for DirectoryEntry {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let suffix = match (&self.kind, &self.target) {
            (_, Some(target)) => format!(" -> {}", printable(target)),
            (Some(EntryType::Directory), _) => "/".to_owned(),
            _ => String::new(),
        };
        writeln!(out, "{}  {:>12}  {}{suffix}", self.cid, or_dash(self.size), printable(&self.name))
    }
}
