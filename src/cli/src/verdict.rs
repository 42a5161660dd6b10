//! What `verify` says: no more than is proven.

use std::io::{self, Write};

use serde::Serialize;
use warchain_common::text::counted;
use warchain_formats::archive::Basis;
use warchain_formats::keys::PublicKey;
use warchain_ledger::proof::{Attestation, ProvenCapture};
use warchain_node::{ChainShare, CheckedCrawl, EarliestCommit, Subject, Verified};

use crate::render::{Report, field};

pub(crate) use warchain_node::Yes;

/// A proof that was written.
#[derive(Serialize)]
pub(crate) struct Written(pub Verified);

impl Report for Yes {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.found.subject {
            Subject::Capture(capture) => describe_capture(out, capture, &self.found.attestation.crawler)?,
            Subject::Crawl(checked) => describe_crawl(out, "crawl", checked)?,
            Subject::Snapshot(checked) => describe_crawl(out, "snapshot", checked)?,
            Subject::Collection(checked) => describe_crawl(out, "collection", checked)?,
            Subject::File(checked) => describe_crawl(out, "file", checked)?,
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
        self.not_proven.iter().try_for_each(|limit| field(out, "not proven", limit))
    }

    fn warnings(&self) -> &[String] {
        &self.found.standing.warnings
    }
}

impl Report for Written {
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
    capture.status.iter().try_for_each(|status| field(out, "status", status))?;
    if let Some(original) = &capture.original {
        let basis = match original.basis {
            Basis::Digest => "both records declare one digest",
            Basis::Reference => "the revisit names its URL and time",
            Basis::EarlierCapture => "an earlier capture of the URL, since the revisit names none",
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
    capture.document_hash.iter().try_for_each(|document| field(out, "document", document))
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
        field(
            out,
            "source",
            format_args!("{} supplied as a file", counted(checked.supplied_files, "capture")),
        )?;
    }
    checked.packages.iter().try_for_each(|package| field(out, "package", package))?;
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
    let (time, weight) =
        (commit.committed_at.whole_seconds(), if commit.self_attested { ", self-attested" } else { "" });
    field(
        out,
        "earliest",
        format_args!("{time} at height {} of the chain {}{weight}", commit.height, commit.chain),
    )
}

fn describe_attestation(out: &mut dyn Write, attestation: &Attestation) -> io::Result<()> {
    field(out, "crawler", attestation.crawler.named(&attestation.crawler_name))?;
    field(out, "chain", attestation.chain)?;
    field(
        out,
        "committed",
        format_args!("{} at height {}", attestation.committed_at.whole_seconds(), attestation.height),
    )?;
    for validator in &attestation.validators {
        let stake = format!("stake {} of {}", validator.stake, attestation.total_stake);
        field(out, "signed by", format_args!("{}, {stake}", validator.key.named(&validator.name)))?;
    }
    Ok(())
}
