//! The commands about copies and fixity, and their reports in words. The comments on the flags are the
//! text of `--help`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::{DecimalBytes, HumanCount};
use serde::Serialize;
use warchain_common::text::{counted, printable};
use warchain_common::{Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_node::replicas::{Fixity, FixityFormat, MAX_FIXITY_BYTES, signer_of_fixity};
use warchain_node::{Audited, Copies, Event, FixityHistory, Node, Rebuilt, Request};
use warchain_store::IoContext;

use crate::Exit;
use crate::args_network::Sources;
use crate::output::Output;
use crate::render::{Report, describe_damaged, describe_reading, field, or_dash};

#[derive(Args)]
pub(crate) struct AuditArguments {
    /// Collections or CIDs [default: all that have a policy]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show what is on record, and challenge nobody
    #[arg(long, conflicts_with = "peers")]
    recorded: bool,
    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args)]
pub(crate) struct FixityArguments {
    /// Which report [default: the one that says how things stand]
    id: Option<String>,
    /// Write it, signed, to this file; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The file's format [default: by its name, or json]
    #[arg(long, ignore_case = true)]
    format: Option<FixityFormat>,
    /// List the reports, the latest first
    #[arg(long, conflicts_with_all = ["id", "output", "format"])]
    list: bool,
    /// Check the signature on such a file, with no repository
    #[arg(long, value_name = "FILE", conflicts_with_all = ["id", "output", "format", "list"])]
    verify: Option<PathBuf>,
    /// With --verify, the key or peer id that must have signed it
    #[arg(long, requires = "verify", value_parser = PublicKey::of_key_or_peer)]
    key: Option<PublicKey>,
}

#[derive(Serialize)]
struct Signer {
    verified: bool,
    key: PublicKey,
}

impl AuditArguments {
    pub fn to_request(&self) -> Request {
        let names = self.names.clone();
        if self.recorded { Request::Copies { names } } else { Request::Audit { names } }
    }
}

pub(crate) fn fixity(
    node: &dyn Fn() -> Result<Node>,
    arguments: &FixityArguments,
    output: &mut Output,
) -> Result<()> {
    let FixityArguments { id, output: path, format, list, verify, key } = arguments;
    if let Some(file) = verify {
        return output.report(&Signer { verified: true, key: signer_of(file, *key)? });
    }
    if *list {
        return output.report(&node()?.fixity_history(usize::MAX)?);
    }
    if path.is_none() && format.is_none() {
        return output.report(&node()?.fixity(id.as_deref())?);
    }
    let by_name =
        path.as_ref().and_then(|path| FixityFormat::from_str(path.extension()?.to_str()?, true).ok());
    output.send_data_to(path.as_deref())?;
    output.show(Event::SignedFixity(
        node()?.sign_fixity(id.as_deref(), format.or(by_name).unwrap_or_default())?,
    ))
}

fn signer_of(file: &Path, expected: Option<PublicKey>) -> Result<PublicKey> {
    let mut bytes = Vec::new();
    crate::chain::open(file)?.take(MAX_FIXITY_BYTES).read_to_end(&mut bytes).context("read", file)?;
    match (signer_of_fixity(&String::from_utf8_lossy(&bytes))?, expected) {
        (signer, Some(key)) if signer != key => {
            Err(Error::Unproven(format!("the report is signed by {signer}, not by {key}")))
        }
        (signer, _) => Ok(signer),
    }
}

impl Report for Signer {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "The report is as the key {} signed it.", self.key)
    }
}

fn describe_copies(copies: &Copies, out: &mut dyn Write) -> io::Result<()> {
    let Copies { name, proven, target, bytes, root, .. } = copies;
    writeln!(out, "{}: {proven} of {target} copies proven ({})", printable(name), DecimalBytes(*bytes))?;
    field(out, "  version", root)?;
    for keeper in &copies.keepers {
        let notes = [
            keeper.own.then(|| "this node".to_owned()),
            (keeper.key == copies.sponsor).then(|| "sponsor".to_owned()),
            keeper.audited.map(|time| format!("audited {}", time.whole_seconds())),
            (!keeper.in_place).then(|| "to be replaced".to_owned()),
        ];
        let notes: String = notes.iter().flatten().map(|note| format!(", {note}")).collect();
        field(
            out,
            &format!("  {}", keeper.state),
            format_args!("{}{notes}", keeper.key.named(&keeper.name)),
        )?;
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
            field(
                out,
                "quota",
                format_args!("{} of {} kept for partners", DecimalBytes(self.used), DecimalBytes(self.quota)),
            )?;
        }
        self.problems.iter().try_for_each(|problem| field(out, "problem", problem))?;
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

impl Report for Fixity {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let it = &self.summary;
        field(out, "report", format_args!("{} ({})", it.id, it.occasion))?;
        field(
            out,
            "finished",
            it.finished.map_or_else(|| "not yet".to_owned(), |time| time.whole_seconds().to_string()),
        )?;
        describe_reading(out, it.blocks, it.packs, it.bytes)?;
        self.damaged.iter().try_for_each(|pack| field(out, "damaged", pack.in_words()))?;
        if it.repaired_blocks > 0 || it.repaired_captures > 0 {
            let (captures, blocks) =
                (counted(it.repaired_captures, "capture"), counted(it.repaired_blocks, "block"));
            field(
                out,
                "repaired",
                format_args!(
                    "{captures}, with {blocks} for which {} were moved",
                    DecimalBytes(it.moved_bytes)
                ),
            )?;
        }
        let lost = self.lost.iter().map(|it| format!("{}  {}", it.cid, or_dash(it.url.as_ref())));
        describe_damaged(out, "lost", lost, "-o FILE")?;
        self.problems.iter().try_for_each(|problem| field(out, "problem", problem))?;
        writeln!(out, "{}", self.verdict())
    }

    fn exit(&self) -> Exit {
        if self.summary.is_clean() { Exit::Done } else { Exit::No }
    }
}

impl Report for FixityHistory {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "{:<21}  {:<9}  {:>10}  {:>13}  {:>17}  {:>13}",
            "report", "occasion", "read", "packs damaged", "captures repaired", "captures lost"
        )?;
        for it in &self.reports {
            let (read, unfinished) = (
                DecimalBytes(it.bytes).to_string(),
                if it.finished.is_none() { "  (under way)" } else { "" },
            );
            let (damaged, repaired, lost) = (it.damaged_packs, it.repaired_captures, it.lost_captures);
            writeln!(
                out,
                "{:<21}  {:<9}  {read:>10}  {damaged:>13}  {repaired:>17}  {lost:>13}{unfinished}",
                it.id, it.occasion
            )?;
        }
        Ok(())
    }
}

impl Report for Rebuilt {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(
            out,
            "chain",
            self.chain.map_or_else(
                || "none: no peer is on one with this key".to_owned(),
                |chain| chain.to_string(),
            ),
        )?;
        self.collections.iter().try_for_each(|name| field(out, "restored", name))?;
        field(
            out,
            "crawls",
            format_args!("{}, with {}", HumanCount(self.crawls), counted(self.captures, "capture")),
        )?;
        field(
            out,
            "withheld",
            format_args!("by {} and {}", counted(self.rules, "rule"), counted(self.erasures, "erasure")),
        )?;
        self.lost.iter().try_for_each(|name| field(out, "lost", name))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.lost.is_empty() { Exit::Done } else { Exit::No }
    }
}
