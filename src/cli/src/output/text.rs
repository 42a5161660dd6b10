//! Pieces of text output that several commands share.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::DecimalBytes;
use warchain_common::Time;
use warchain_common::text::{counted, printable};
use warchain_formats::keys::PublicKey;
use warchain_node::TreeCounts;
use warchain_store::Cid;

/// More damaged captures than this are only counted.
const MAX_NAMED_CAPTURES: usize = 200;

/// One line, with the value in a column after its label.
pub(crate) fn field(out: &mut dyn Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "{label:<11} {}", printable(&value.to_string()))
}

/// One such line for each value.
pub(crate) fn fields(
    out: &mut dyn Write,
    label: &str,
    values: impl IntoIterator<Item: Display>,
) -> io::Result<()> {
    values.into_iter().try_for_each(|value| field(out, label, value))
}

pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(crate) fn time_or_dash(time: Option<Time>) -> String {
    or_dash(time.map(Time::whole_seconds))
}

/// The crawler's name, or else the start of its key.
pub(crate) fn crawler_label(key: &PublicKey, name: &str) -> String {
    if name.is_empty() { format!("{key:.12}") } else { printable(name).into_owned() }
}

pub(crate) fn url_or_hash(url: Option<&String>, hash: impl Display) -> String {
    url.map_or_else(|| format!("URL hash {hash}"), |url| printable(url).into_owned())
}

pub(crate) fn tree_summary(counts: &TreeCounts) -> String {
    let kinds = [(counts.files, "file"), (counts.directories, "folder"), (counts.symlinks, "symbolic link")];
    let parts = kinds.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
    format!("{} ({})", Vec::from_iter(parts).join(", "), DecimalBytes(counts.size))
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

/// A title, to end a line with.
pub(crate) fn title_note(title: Option<&str>) -> String {
    title.map(|title| format!("  \"{}\"", printable(title))).unwrap_or_default()
}
