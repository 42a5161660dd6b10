use std::io::Read;

use clap::ValueEnum;
use warchain_formats::keys::PublicKey;
use warchain_node::FixityHistory;
use warchain_node::replication::{self, Fixity, FixityFormat, MAX_FIXITY_BYTES, signer_of_fixity};
use warchain_store::IoContext;

use crate::input;
use crate::output::text::{describe_damaged, describe_reading};
use crate::prelude::*;

/// Show, sign or check a report of what a scrub read, found damaged, repaired and lost
///
/// Exits with 1 if something is lost.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain fixity -o report.html",
    "warchain fixity --verify report.html --key KEY",
]))]
pub(crate) struct Arguments {
    /// Which report [default: the one that shows the present state]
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

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        if let Some(file) = &self.verify {
            return output.report(&Signer { verified: true, key: signer_of(file, self.key)? });
        }
        let context = invocation.context()?;
        if self.list {
            return output.report(&replication::fixity_history(&context, usize::MAX)?);
        }
        if self.output.is_none() && self.format.is_none() {
            return output.report(&replication::fixity(&context, self.id.as_deref())?);
        }
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        let format = self.format.or_else(|| FixityFormat::from_str(extension?, true).ok());
        output.send_data_to(self.output.as_deref())?;
        let signed = replication::sign_fixity(&context, self.id.as_deref(), format.unwrap_or_default())?;
        output.write_data(signed.text.as_bytes())?;
        output.report(&signed.report)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Requires
    }
}

fn signer_of(file: &Path, expected: Option<PublicKey>) -> Result<PublicKey> {
    let mut bytes = Vec::new();
    input::open(file)?.take(MAX_FIXITY_BYTES).read_to_end(&mut bytes).context("read", file)?;
    match (signer_of_fixity(&String::from_utf8_lossy(&bytes))?, expected) {
        (signer, Some(key)) if signer != key => {
            Err(CliError::EvidenceMismatch.because(format!("the report is signed by {signer}, not by {key}")))
        }
        (signer, _) => Ok(signer),
    }
}

#[derive(Serialize)]
struct Signer {
    verified: bool,
    key: PublicKey,
}

impl Report for Signer {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "The report is as the key {} signed it.", self.key)
    }
}

impl Report for Fixity {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let it = &self.summary;
        field(out, "report", format_args!("{} ({})", it.id, it.occasion))?;
        field(out, "finished", it.finished.map_or("not yet".into(), |it| it.whole_seconds().to_string()))?;
        describe_reading(out, it.blocks, it.packs, it.bytes)?;
        self.damaged.iter().try_for_each(|pack| field(out, "damaged", pack.in_words()))?;
        if it.repaired_blocks > 0 || it.repaired_captures > 0 {
            let captures = counted(it.repaired_captures, "capture");
            let blocks = counted(it.repaired_blocks, "block");
            let moved = DecimalBytes(it.moved_bytes);
            field(out, "repaired", format_args!("{captures}, with {blocks} for which {moved} were moved"))?;
        }
        let lost = self.lost.iter().map(|it| format!("{}  {}", it.cid, or_dash(it.address())));
        describe_damaged(out, "lost", lost, "-o FILE")?;
        fields(out, "problem", &self.problems)?;
        writeln!(out, "{}", self.verdict())
    }

    fn exit(&self) -> Exit {
        if self.summary.is_clean() { Exit::Done } else { Exit::No }
    }
}

impl Report for FixityHistory {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let counts = "packs damaged  captures repaired  captures lost";
        writeln!(out, "{:<21}  {:<9}  {:>10}  {counts}", "report", "occasion", "read")?;
        for it in &self.reports {
            let read = DecimalBytes(it.bytes).to_string();
            let unfinished = if it.finished.is_none() { "  (under way)" } else { "" };
            let (damaged, repaired, lost) = (it.damaged_packs, it.repaired_captures, it.lost_captures);
            let counts = format!("{damaged:>13}  {repaired:>17}  {lost:>13}");
            writeln!(out, "{:<21}  {:<9}  {read:>10}  {counts}{unfinished}", it.id, it.occasion)?;
        }
        Ok(())
    }
}
