use clap::ArgGroup;
use warchain_formats::archive::MatchBasis;
use warchain_formats::keys::PublicKey;
use warchain_ledger::proof::{Attestation, Proof, ProvenCapture};
use warchain_node::{
    ChainShare, CheckedCrawl, EarliestCommit, Subject, VerificationClaims, Verified, reading,
};
use warchain_store::{Cid, parse_cid};

use crate::input;
use crate::prelude::*;

/// Check content against its hashes and its chain, or check a proof
///
/// Checking a proof needs no repository.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain verify CID",
    "warchain verify --proof page.proof --chain CHAIN --file page.html",
]))]
#[command(group = ArgGroup::new("trusted").args(["chain", "checkpoint"]).multiple(true))]
pub(crate) struct Arguments {
    /// A capture, file, crawl or collection; with --proof, the capture that it must be for
    #[arg(required_unless_present = "proof")]
    cid: Option<String>,
    /// The id of the chain that you trust [default: this repository's own]
    #[arg(long, value_name = "CID", value_parser = parse_cid)]
    chain: Option<Cid>,
    /// Check the proof against this checkpoint, which you trust; it also shows revoked keys
    #[arg(long, requires = "proof", value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Check this proof; needs --chain or --checkpoint, since anyone can start a chain
    #[arg(long, requires = "trusted", conflicts_with = "peers", value_name = "FILE")]
    proof: Option<PathBuf>,
    /// Also check that this file is the body that the proof is for; - is standard input
    #[arg(long, requires = "proof", value_name = "BODY")]
    file: Option<PathBuf>,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        if let Some(proof) = &self.proof {
            return output.report(&VerificationClaims::new(verify_proof(proof, self)?));
        }
        let name = self.cid.as_deref().unwrap_or_default();
        // A file's name would otherwise be looked up as a domain.
        if name.contains('.') && Path::new(name).is_file() {
            let advice = format!("check a proof with `warchain verify --proof {name} --chain CHAIN`");
            return Err(CliError::Usage.because(format!("{name} is a file; {advice}")));
        }
        let context = invocation.context()?;
        output.report(&VerificationClaims::new(reading::verify_or_fetch(&context, name, self.chain)?))
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }

    fn is_verification(&self) -> bool {
        true
    }
}

fn verify_proof(proof: &Path, arguments: &Arguments) -> Result<Verified> {
    let proof = Proof::from_bytes(&input::read(proof)?)?;
    let body = arguments.file.as_deref().map(input::open).transpose()?;
    let verified = match (&arguments.checkpoint, &arguments.chain) {
        (Some(checkpoint), chain) => {
            Verified::from_proof_and_checkpoint(&proof, &input::read_checkpoint(checkpoint, *chain)?, body)?
        }
        (None, chain) => Verified::from_proof(&proof, &chain.unwrap_or_default(), body)?,
    };
    match arguments.cid.as_deref().map(parse_cid).transpose()? {
        Some(expected) if expected != verified.subject.cid() => {
            let cause = format!("the proof is for {}, not for {expected}", verified.subject.cid());
            Err(CliError::EvidenceMismatch.because(cause))
        }
        _ => Ok(verified),
    }
}

impl Report for VerificationClaims {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.found.subject {
            Subject::Capture(capture) => describe_capture(out, capture, &self.found.attestation.crawler)?,
            Subject::Crawl(checked) => describe_crawl(out, "crawl", checked)?,
            Subject::Snapshot(checked) => describe_crawl(out, "snapshot", checked)?,
            Subject::Collection(checked) => describe_crawl(out, "collection", checked)?,
            Subject::File(checked) => describe_crawl(out, "file", checked)?,
        }
        if let Some(joined) = &self.found.joined {
            let (segments, size) = (counted(joined.segments, "segment"), counted(joined.size, "byte"));
            field(out, "joined", format_args!("{segments}, {size}, SHA-256 {}", joined.sha256))?;
        }
        match self.found.subject.several_chains() {
            Some(shares) => shares.iter().try_for_each(|share| describe_share(out, share))?,
            None => describe_attestation(out, &self.found.attestation)?,
        }
        self.found.standing.earliest_commit.iter().try_for_each(|it| describe_earliest(out, it))?;
        if let Some(count) = self.found.standing.independent_crawlers {
            field(out, "seen by", counted(count, "independent crawler"))?;
        }
        let mut others =
            self.found.standing.seen_by.iter().filter(|it| it.key != self.found.attestation.crawler);
        others.try_for_each(|other| field(out, "  also", other.key.named(&other.name)))?;
        for revoked in &self.found.standing.revoked {
            field(out, "revoked", format_args!("{} at height {}", revoked.key, revoked.height))?;
        }
        field(out, "proven", &self.proven)?;
        fields(out, "not proven", &self.not_proven)
    }

    fn warnings(&self) -> &[String] {
        &self.found.standing.warnings
    }
}

fn describe_capture(out: &mut dyn Write, capture: &ProvenCapture, crawler: &PublicKey) -> io::Result<()> {
    field(out, "verified", format_args!("capture {}", capture.cid))?;
    field(out, "url", &capture.url)?;
    let time = |who| {
        capture.time.map_or_else(|| "at an unknown time".into(), |time| format!("{time}, says the {who}"))
    };
    if capture.supplied_as_file {
        field(out, "source", "supplied as a file, not fetched")?;
        field(out, "dated", time("supplier"))?;
    } else {
        if capture.resource {
            field(out, "source", "a record with no answer from a site, perhaps supplied as a file")?;
        }
        field(out, "captured", time("crawler"))?;
    }
    fields(out, "status", capture.status)?;
    if let Some(original) = &capture.original {
        let basis = match original.basis {
            MatchBasis::Digest => "both records declare one digest",
            MatchBasis::Reference => "the revisit names its URL and time",
            MatchBasis::EarlierCapture => "an earlier capture of the URL, since the revisit names none",
        };
        field(out, "revisit of", format_args!("{} ({basis})", original.cid))?;
        if original.crawler != *crawler {
            field(out, "original by", format_args!("{}, another crawler", original.crawler))?;
        }
    }
    let cut = if capture.truncated { " (cut short when captured)" } else { "" };
    capture
        .body_sha256
        .iter()
        .try_for_each(|body| field(out, "body", format_args!("SHA-256 {body}{cut}")))?;
    fields(out, "document", capture.document_hash)
}

fn describe_crawl(out: &mut dyn Write, kind: &str, checked: &CheckedCrawl) -> io::Result<()> {
    field(out, "verified", format_args!("{kind} {}", checked.cid))?;
    let parts = [(checked.captures, "capture"), (checked.files, "file"), (checked.rows, "row")];
    let parts = parts
        .into_iter()
        .filter(|(count, noun)| *count > 0 || *noun == "file")
        .map(|(count, noun)| counted(count, noun));
    field(out, "rehashed", Vec::from_iter(parts).join(" and "))?;
    if checked.supplied_files > 0 {
        let captures = counted(checked.supplied_files, "capture");
        field(out, "source", format_args!("{captures} supplied as a file"))?;
    }
    fields(out, "package", &checked.packages)?;
    if checked.corroborated == 0 {
        return Ok(());
    }
    field(out, "seen by", format_args!("another crawler too: {}", counted(checked.corroborated, "capture")))
}

fn describe_share(out: &mut dyn Write, share: &ChainShare) -> io::Result<()> {
    let (captures, crawls) = (counted(share.captures, "capture"), counted(share.crawls, "crawl"));
    let (time, height) = (share.committed_at.whole_seconds(), share.height);
    let weight = if share.self_attested { ", self-attested" } else { "" };
    field(out, "chain", format_args!("{} for {captures} in {crawls}", share.chain))?;
    field(out, "  committed", format_args!("by {time}, up to height {height}{weight}"))
}

fn describe_earliest(out: &mut dyn Write, commit: &EarliestCommit) -> io::Result<()> {
    let time = commit.committed_at.whole_seconds();
    let weight = if commit.self_attested { ", self-attested" } else { "" };
    let EarliestCommit { height, chain, .. } = commit;
    field(out, "earliest", format_args!("{time} at height {height} of the chain {chain}{weight}"))
}

fn describe_attestation(out: &mut dyn Write, attestation: &Attestation) -> io::Result<()> {
    field(out, "crawler", attestation.crawler.named(&attestation.crawler_name))?;
    field(out, "chain", attestation.chain)?;
    let time = attestation.committed_at.whole_seconds();
    field(out, "committed", format_args!("{time} at height {}", attestation.height))?;
    for validator in &attestation.validators {
        let stake = format!("stake {} of {}", validator.stake, attestation.total_stake);
        field(out, "signed by", format_args!("{}, {stake}", validator.key.named(&validator.name)))?;
    }
    Ok(())
}
