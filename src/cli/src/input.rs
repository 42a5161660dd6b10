//! Reads the files that arguments name. `-` is standard input.

use std::fs::File;
use std::io::IsTerminal;
use std::io::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use warchain_common::{Code, Error, Result};
use warchain_ledger::chain::GenesisFile;
use warchain_ledger::proof::{Checkpoint, MAX_CHECKPOINT_BYTES};
use warchain_store::{Cid, IoContext};

use crate::error::CliError;
use crate::output::Report;

pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    if path == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::with_capacity(256 << 10, File::open(path).context("read", path)?)))
}

/// Reads a proof, checkpoint or genesis file, up to one byte over the limit so that its parser can refuse it.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_CHECKPOINT_BYTES as u64 + 1).read_to_end(&mut bytes).context("read", path)?;
    Ok(bytes)
}

pub(crate) fn read_genesis(path: &Path) -> Result<GenesisFile> {
    GenesisFile::from_json(&String::from_utf8_lossy(&read(path)?))
}

pub(crate) fn read_checkpoint(path: &Path, chain: Option<Cid>) -> Result<Checkpoint> {
    let checkpoint = Checkpoint::from_bytes(&read(path)?)?;
    match (checkpoint.chain()?, chain) {
        (own, Some(named)) if own != named => Err(CliError::EvidenceMismatch
            .because(format!("the checkpoint is of the chain {own}, not of {named}"))),
        _ => Ok(checkpoint),
    }
}

/// Shows what would be done, and fails unless the user answers yes. `otherwise` starts the message then.
pub(crate) fn confirm(plan: &impl Report, question: &str, otherwise: &str) -> Result<()> {
    plan.describe(&mut io::stderr())
        .and_then(|()| write!(io::stderr(), "{question} Type yes: "))
        .map_err(Error::Output)?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("read", "standard input")?;
    if !io::stdin().is_terminal() {
        _ = writeln!(io::stderr());
    }
    let is_yes = ["yes", "y"].contains(&&*answer.trim().to_lowercase());
    CliError::NotConfirmed.unless(is_yes, &format!("{otherwise}; answer yes, or give --yes"))
}
