//! Reports in words, for a person.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{DecimalBytes, HumanCount};
use serde::Serialize;
use warchain_common::Time;
use warchain_common::text::{counted, printable};
use warchain_node::{Checked, Exported, Format, Freed, Got, Identity, Imported, Listed, Stats, Stored};
use warchain_store::Cid;

use crate::Exit;

/// More damaged captures than this are only counted.
const MAX_NAMED_CAPTURES: usize = 200;

/// An answer, which is either shown as JSON or described.
pub(crate) trait Report: Serialize {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()>;

    fn warnings(&self) -> &[String] {
        &[]
    }

    fn exit(&self) -> Exit {
        Exit::Done
    }
}

pub(crate) fn field(out: &mut dyn Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "{label:<11} {}", printable(&value.to_string()))
}

pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(crate) fn when(time: Option<Time>) -> String {
    or_dash(time.map(Time::whole_seconds))
}

/// What a check of the packs has read.
pub(crate) fn describe_reading(out: &mut dyn Write, blocks: u64, packs: u64, bytes: u64) -> io::Result<()> {
    let (blocks, packs) = (counted(blocks, "intact block"), counted(packs, "pack"));
    field(out, "read", format_args!("{blocks} in {packs} ({})", DecimalBytes(bytes)))
}

/// Names the first of `captures` and counts the rest, which the flag `all_with` lists.
pub(crate) fn describe_damaged(
    out: &mut dyn Write,
    label: &str,
    captures: impl ExactSizeIterator<Item = String>,
    all_with: &str,
) -> io::Result<()> {
    let more = captures.len().saturating_sub(MAX_NAMED_CAPTURES);
    captures.take(MAX_NAMED_CAPTURES).try_for_each(|capture| field(out, label, capture))?;
    if more == 0 {
        return Ok(());
    }
    field(out, label, format_args!("{}; {all_with} lists all", counted(more as u64, "more capture")))
}

/// What a put or a snapshot added, and whether that is on the chain.
pub(crate) fn describe_commit(
    out: &mut dyn Write,
    added_bytes: u64,
    chain: &Cid,
    height: Option<u64>,
) -> io::Result<()> {
    field(out, "added", format_args!("{} to the packs", DecimalBytes(added_bytes)))?;
    field(out, "chain", chain)?;
    match height {
        Some(height) => field(out, "committed", format_args!("at height {height}")),
        None => field(out, "committed", "not yet"),
    }
}

impl Report for Stored {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        field(out, "captures", HumanCount(self.captures))?;
        for file in &self.files {
            field(out, "file", format_args!("{}  {} ({})", file.cid, file.name, DecimalBytes(file.size)))?;
            file.original.iter().try_for_each(|original| field(out, "  as given", original))?;
            file.packages.iter().try_for_each(|package| field(out, "  package", package))?;
        }
        self.collection.iter().try_for_each(|version| field(out, "collection", version))?;
        describe_commit(out, self.added_bytes, &self.chain, self.height)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.damaged || !self.committed { Exit::StoredWithTrouble } else { Exit::Done }
    }
}

impl Report for Listed {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let time = when(self.time);
        let method = self.method.as_deref().filter(|method| *method != "GET");
        let notes = [method, self.revisit.then_some("revisit"), self.truncated.then_some("truncated")];
        let notes: String = notes.iter().flatten().map(|note| format!("  ({})", printable(note))).collect();
        writeln!(
            out,
            "{}  {time:<20}  {:>3}  {}{notes}",
            self.cid,
            or_dash(self.status),
            printable(&self.url)
        )
    }
}

impl Report for Got {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "wrote {} with SHA-256 {}", DecimalBytes(self.size), self.sha256)
    }
}

impl Report for Exported {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let noun = match self.format {
            Format::Warc | Format::Wacz => "record",
            Format::Car | Format::Ledger => "block",
            Format::Cdxj => "line",
            Format::Csv => "row",
        };
        writeln!(out, "wrote {}", counted(self.items, noun))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Imported {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        self.roots.iter().try_for_each(|root| field(out, "root", root))?;
        field(out, "captures", HumanCount(self.captures))?;
        field(
            out,
            "blocks",
            format_args!("{}, of which {} are new", HumanCount(self.blocks), HumanCount(self.new_blocks)),
        )?;
        let mut ledger_only = self.commits.iter().filter(|_| self.roots.is_empty());
        ledger_only.try_for_each(|crawl| field(out, "entries of", crawl))?;
        let trust = "if you trust it, name it with --chain";
        self.chains.iter().try_for_each(|chain| field(out, "chain", format_args!("{chain} ({trust})")))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Checked {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        describe_reading(out, self.blocks, self.packs, self.bytes)?;
        self.damaged_packs.iter().try_for_each(|pack| field(out, "damaged", pack.in_words()))?;
        let captures = self
            .damaged_captures
            .iter()
            .map(|it| format!("capture {}  {}", it.cid, or_dash(it.url.as_ref())));
        describe_damaged(out, "damaged", captures, "--json")?;
        self.problems.iter().try_for_each(|problem| field(out, "damaged", problem))?;
        self.repairs.iter().try_for_each(|repair| field(out, "repair", repair))?;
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

impl Report for Freed {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (blocks, packs) = (counted(self.blocks_removed, "block"), counted(self.packs_removed, "pack"));
        writeln!(
            out,
            "removed {blocks}, rewrote or removed {packs}, and freed {}",
            DecimalBytes(self.bytes_freed)
        )
    }
}

impl Report for Stats {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(
            out,
            "crawls",
            format_args!("{}, from {}", HumanCount(self.crawls), counted(self.files, "file")),
        )?;
        field(out, "captures", HumanCount(self.captures))?;
        self.collections.iter().try_for_each(|name| field(out, "collection", name))?;
        if let Some(chain) = self.chain {
            field(out, "chain", format_args!("{chain} at height {}", self.height))?;
        }
        if self.pending > 0 {
            field(out, "pending", counted(self.pending, "commit"))?;
        }
        field(out, "content", DecimalBytes(self.content_bytes))?;
        field(
            out,
            "packs",
            format_args!("{} in {}", DecimalBytes(self.pack_bytes), counted(self.packs, "file")),
        )?;
        field(out, "indexes", DecimalBytes(self.index_bytes))?;
        let (saved, repeated) = (DecimalBytes(self.bytes_saved), DecimalBytes(self.deduplicated_bytes));
        field(
            out,
            "saved",
            format_args!("{saved}; before compression, {repeated} were repeats and are stored once"),
        )
    }
}

impl Report for Identity {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "peer", &self.peer)?;
        field(
            out,
            "key",
            format_args!("{}{}", self.key, if self.encrypted { " (under a passphrase)" } else { "" }),
        )?;
        field(
            out,
            "chain",
            self.chain.map_or_else(|| "none until the first put".to_owned(), |chain| chain.to_string()),
        )
    }
}
