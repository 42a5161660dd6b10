//! The commands about a chain, and about proofs, that read or write files of their own.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use warchain_common::{Error, Observer, Result, Time};
use warchain_ledger::chain::Charter;
use warchain_ledger::proof::{Checkpoint, MAX_CHECKPOINT_BYTES, Proof, Testimony};
use warchain_node::{Agreement, Cast, Event, Request, Verified};
use warchain_store::{Cid, IoContext, parse_cid};

use crate::args::VerifyArguments;
use crate::args_chain::{ChainCommand, GenesisArguments};
use crate::output::Output;

pub(crate) fn write_genesis(
    arguments: &GenesisArguments,
    observer: &dyn Observer,
    output: &mut Output,
) -> Result<()> {
    let GenesisArguments { validators, crawlers, output: path } = arguments;
    let charter = Charter::new(Time::now(), validators.clone(), crawlers.clone())?;
    if let Some(Ok(earlier)) = path.is_file().then(|| read_genesis(path)) {
        observer.notice(&format!("this replaces the genesis file of another chain, {}", earlier.chain));
    }
    output.send_data_to(Some(path))?;
    output.show(Event::Data(charter.to_json().into_bytes().into()))?;
    output.show(Event::Charter(charter))
}

pub(crate) fn read_genesis(path: &Path) -> Result<Charter> {
    Charter::from_json(&String::from_utf8_lossy(&read(path)?))
}

/// `None` if the command needs no repository, and is done.
pub(crate) fn to_request(command: &ChainCommand, output: &mut Output) -> Result<Option<Request>> {
    Ok(Some(match command {
        ChainCommand::Status => Request::ChainStatus,
        ChainCommand::Sync { .. } => Request::SyncChain,
        ChainCommand::Resume => Request::ResumeChain,
        ChainCommand::Renew => Request::RenewChain,
        ChainCommand::Commit { roots, .. } => Request::CommitAgain { names: roots.clone() },
        ChainCommand::Vote { change, withdraw, force, .. } => {
            Request::Vote(Cast { withdraw: *withdraw, force: *force, change: change.to_change() })
        }
        ChainCommand::Genesis { output: path } => {
            output.send_data_to(Some(path)).map(|()| Request::Charter)?
        }
        ChainCommand::Checkpoint { height, output: path } => {
            output.send_data_to(Some(path))?;
            Request::Checkpoint { height: *height }
        }
        ChainCommand::Compare { file, other: None } => Request::CompareWithLedger(read(file)?.into()),
        ChainCommand::Compare { file, other: Some(other) } => {
            let (one, other) = (Testimony::from_bytes(&read(file)?)?, Testimony::from_bytes(&read(other)?)?);
            return output.show(Event::Agreement(Agreement::between(&one, &other)?)).map(|()| None);
        }
    }))
}

pub(crate) fn verify_proof(proof: &Path, arguments: &VerifyArguments) -> Result<Verified> {
    let (proof, body) = (Proof::from_bytes(&read(proof)?)?, arguments.file.as_deref().map(open).transpose()?);
    let verified = match (&arguments.checkpoint, &arguments.chain) {
        (Some(checkpoint), chain) => {
            Verified::from_proof_and_checkpoint(&proof, &read_checkpoint(checkpoint, *chain)?, body)?
        }
        (None, chain) => Verified::from_proof(&proof, &chain.unwrap_or_default(), body)?,
    };
    match arguments.cid.as_deref().map(parse_cid).transpose()? {
        Some(expected) if expected != verified.subject.cid() => {
            Err(Error::Unproven(format!("the proof is for {}, not for {expected}", verified.subject.cid())))
        }
        _ => Ok(verified),
    }
}

pub(crate) fn read_checkpoint(path: &Path, chain: Option<Cid>) -> Result<Checkpoint> {
    let checkpoint = Checkpoint::from_bytes(&read(path)?)?;
    match (checkpoint.chain()?, chain) {
        (own, Some(named)) if own != named => {
            Err(Error::Unproven(format!("the checkpoint is of the chain {own}, not of {named}")))
        }
        _ => Ok(checkpoint),
    }
}

/// One byte more than any such file may have, so that its reader can refuse it.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_CHECKPOINT_BYTES as u64 + 1).read_to_end(&mut bytes).context("read", path)?;
    Ok(bytes)
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    if path == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::new(File::open(path).context("read", path)?)))
}
