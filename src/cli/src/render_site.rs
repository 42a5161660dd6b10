//! Reports on snapshots of sites, in words.

use std::io::{self, Write};

use indicatif::DecimalBytes;
use serde_json::Value as Json;
use warchain_common::text::{counted, excerpt, printable};
use warchain_node::{SiteExported, SnapshotTaken};
use warchain_sites::{
    About, ChangeCounts, ChangeKind, EntryKind, Restored, SiteChange, SiteChanges, SiteFile, SiteRow,
    SiteSummary,
};

use crate::Exit;
use crate::render::{Report, describe_commit, field, or_dash};

/// How much of what two long texts share is shown before the place where they part.
const CONTEXT_CHARS: usize = 40;

fn describe_source(out: &mut dyn Write, about: &About) -> io::Result<()> {
    field(out, "taken", format_args!("{} on {}", about.taken.whole_seconds(), about.system))?;
    if let Some(folder) = &about.folder {
        field(
            out,
            "files",
            format_args!("{} ({}) from {folder}", about.files, DecimalBytes(about.file_bytes)),
        )?;
    }
    about.database.iter().try_for_each(|it| {
        let (rows, tables) = (counted(about.rows, "row"), counted(about.tables, "table"));
        field(
            out,
            "database",
            format_args!("{rows} in {tables} from {} ({} {})", it.name, it.vendor, it.version),
        )
    })
}

pub(crate) fn holdings(about: &About) -> String {
    amounts(about.files, about.rows, about.tables)
}

fn amounts(files: u64, rows: u64, tables: u64) -> String {
    format!("{} and {} in {}", counted(files, "file"), counted(rows, "row"), counted(tables, "table"))
}

/// A line for each kind that has any.
pub(crate) fn describe_changes(out: &mut dyn Write, indent: &str, sum: &SiteChanges) -> io::Result<()> {
    let kinds = [
        ("files", sum.files),
        ("directories", sum.directories),
        ("definitions", sum.definitions),
        ("rows", sum.rows),
    ];
    for (kind, ChangeCounts { added, changed, removed }) in
        kinds.into_iter().filter(|(_, it)| *it != ChangeCounts::default())
    {
        writeln!(out, "{indent}{kind:<11} {added} added, {changed} changed, {removed} removed")?;
    }
    if sum.total() == 0 { writeln!(out, "{indent}nothing differs") } else { Ok(()) }
}

impl Report for SnapshotTaken {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        describe_source(out, &self.about)?;
        field(out, "collection", &self.collection)?;
        field(out, "access", if self.closed { "closed" } else { "open to all" })?;
        describe_commit(out, self.added_bytes, &self.chain, self.height)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.committed { Exit::Done } else { Exit::StoredWithTrouble }
    }
}

impl Report for Restored {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", or_dash(self.root))?;
        field(out, "restored", amounts(self.files, self.rows, self.tables))?;
        for it in &self.widened {
            let (rows, place) =
                (counted(it.rows, "row"), format!("table {}, column {}", it.table, it.column));
            match it.from == it.to {
                true => field(
                    out,
                    "converted",
                    format_args!("{place}: {rows} to {}, first {} in row {}", it.to, it.value, it.row),
                )?,
                false => field(
                    out,
                    "widened",
                    format_args!(
                        "{place}: {} to {} for {rows}, first {} in row {}",
                        it.from, it.to, it.value, it.row
                    ),
                )?,
            }
        }
        self.problems.iter().try_for_each(|problem| field(out, "problem", problem))?;
        writeln!(
            out,
            "{}",
            if self.verified {
                "All of it has its recorded counts and hashes."
            } else {
                "All but what is named above is restored."
            }
        )
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.verified { Exit::Done } else { Exit::No }
    }
}

impl Report for SiteExported {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "wrote {}", holdings(&self.about))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for SiteChange {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let change = match self.change {
            ChangeKind::Added => "added",
            ChangeKind::Changed => "changed",
            ChangeKind::Removed => "removed",
        };
        let key = self.key.as_ref().map(|key| format!(": {key}")).unwrap_or_default();
        field(
            out,
            change,
            format_args!("{} {}{key}", if self.what == "row" { "row of" } else { &self.what }, self.name),
        )?;
        for it in self.fields.iter().filter(|_| self.change == ChangeKind::Changed) {
            let [before, after] = [&it.before, &it.after].map(Json::to_string);
            let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
            let skipped = if excerpt(&before) == before && excerpt(&after) == after {
                0
            } else {
                shared.saturating_sub(CONTEXT_CHARS)
            };
            let shown = |text: &str| {
                format!(
                    "{}{}",
                    if skipped > 0 { "…" } else { "" },
                    excerpt(&String::from_iter(text.chars().skip(skipped)))
                )
            };
            field(out, "", format_args!("  {}: {} -> {}", it.name, shown(&before), shown(&after)))?;
        }
        Ok(())
    }
}

impl Report for SiteChanges {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        describe_changes(out, "", self)
    }
}

impl Report for SiteSummary {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        describe_source(out, &self.about)?;
        for table in &self.schema {
            field(out, "table", format_args!("{} ({})", table.name, counted(table.rows, "row")))?;
            for column in &table.columns {
                let key = if table.primary_key.contains(&column.name) { ", key" } else { "" };
                field(
                    out,
                    "",
                    format_args!("  {}  {} (from {}){key}", column.name, column.sql_type, column.source_type),
                )?;
            }
        }
        self.programs.iter().try_for_each(|program| field(out, "source text", program))
    }
}

impl Report for SiteFile {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let ending = match (self.kind, &self.target) {
            (EntryKind::Directory, _) => "/".into(),
            (EntryKind::Hardlink, Some(target)) => format!(" = {target}"),
            (_, target) => target.as_ref().map(|it| format!(" -> {it}")).unwrap_or_default(),
        };
        let name = format!("{}{ending}", self.path);
        writeln!(
            out,
            "{:<59}  {}  {:>10}  {}  {}",
            or_dash(self.cid),
            self.mode,
            self.size,
            self.modified.whole_seconds(),
            printable(&name)
        )
    }
}

impl Report for SiteRow {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let cells = self.values.iter().map(|value| printable(&excerpt(&value.to_string())).into_owned());
        writeln!(out, "{}", Vec::from_iter(cells).join("\t"))
    }
}
