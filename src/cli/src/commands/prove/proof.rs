use warchain_node::{EarliestCommit, Subject, Verified, reading};
use warchain_store::{Cid, parse_cid};

use crate::arguments::ReadOptions;
use crate::input;
use crate::prelude::*;

/// Write a small file that proves one capture to anyone who knows the chain's id
#[derive(Parser)]
#[command(after_help = examples(&["warchain proof CID -o page.proof"]))]
pub(crate) struct Arguments {
    /// The capture, or its URL
    #[arg(value_name = "CID|URL")]
    cid: String,
    /// Where to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Prove it on this chain [default: this repository's, or else one that the capture came with]
    #[arg(long, value_name = "CID", value_parser = parse_cid)]
    chain: Option<Cid>,
    /// Start from this checkpoint, and not from the genesis block; needs the ledger
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let checkpoint =
            self.checkpoint.as_ref().map(|it| input::read_checkpoint(it, self.chain)).transpose()?;
        output.send_data_to(Some(&self.output))?;
        let obtain = |context: &_| reading::obtain_commit(context, &self.cid, self.chain);
        let (context, cid) = self.read.resolve(invocation.context()?, "proof", &self.cid, obtain)?;
        let proof = match &checkpoint {
            Some(checkpoint) => reading::prove_from(&context, &cid, checkpoint)?,
            None => reading::prove_on(&context, &cid, self.chain)?,
        };
        let verified = match &checkpoint {
            Some(checkpoint) => Verified::from_proof_and_checkpoint(&proof, checkpoint, None::<io::Empty>)?,
            None => reading::describe_proof(&context, &proof)?,
        };
        output.write_data(&proof.to_bytes()?)?;
        output.report(&WrittenProof(verified))
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

#[derive(Serialize)]
struct WrittenProof(Verified);

impl Report for WrittenProof {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        if matches!(&self.0.subject, Subject::Capture(capture) if capture.body_sha256.is_none()) {
            writeln!(
                out,
                "This revisit's original is not on the same chain here, so the proof covers no body."
            )?;
        }
        writeln!(out, "Wrote the proof. Anyone who trusts the chain can check it with:")?;
        writeln!(out, "  warchain verify --proof FILE --chain {} --file BODY", self.0.attestation.chain)?;
        let Some(EarliestCommit { chain, committed_at, .. }) = &self.0.standing.earliest_commit else {
            return Ok(());
        };
        let time = committed_at.whole_seconds();
        if *chain == self.0.attestation.chain {
            return writeln!(
                out,
                "This is the strongest commit. The earliest is of {time}, on the same chain."
            );
        }
        writeln!(out, "The earliest commit is of {time}. For a proof of that one, add: --chain {chain}")
    }

    fn warnings(&self) -> &[String] {
        &self.0.standing.warnings
    }
}
