//! What `verify` says: no more than is proven.

use std::io::{self, Write};

use serde::Serialize;

use super::render::{Report, field};
use crate::archive::Basis;
use crate::keys::PublicKey;
use crate::node::{CheckedCrawl, Subject, Verified};
use crate::proof::{Attestation, ProvenCapture};
use crate::text::counted;

/// A verification that succeeded.
#[derive(Serialize)]
pub(super) struct Yes {
    verified: bool,
    #[serde(flatten)]
    found: Verified,
    proven: String,
    not_proven: Vec<String>,
}

/// A proof that was written.
#[derive(Serialize)]
pub(super) struct Written(pub Verified);

impl Yes {
    pub fn new(found: Verified) -> Self {
        let what = match (&found.subject, found.content_checked) {
            (Subject::Capture(capture), false) if capture.body_sha256.is_none() => "this revisit record",
            (Subject::Capture(_), false) => "a body with this SHA-256, as this URL's",
            (Subject::Capture(_), true) => "these exact bytes, as this URL's",
            _ => "these exact files and captures",
        };
        let proven =
            format!("the crawler vouched for {what}, and the signers committed that at the time shown");
        Self { verified: true, proven, not_proven: limits(&found), found }
    }
}

fn limits(found: &Verified) -> Vec<String> {
    let mut limits = vec!["that the site served it, or when: those are the crawler's claims".to_owned()];
    if found.attestation.self_attested {
        limits.push("anything beyond one validator's word: it is self-attested, and that key could sign another history".into());
    }
    limits.push("that no key was stolen or later revoked, or that the chain has no fork".into());
    match &found.subject {
        Subject::Capture(capture) if capture.body_sha256.is_none() => {
            limits
                .push("the content: this is a revisit, and its original is not at hand on this chain".into());
        }
        Subject::Capture(_) if !found.content_checked => {
            limits.push("that any file is this body: add --file BODY".into())
        }
        Subject::Capture(_) => {}
        Subject::Crawl(checked) | Subject::Collection(checked) | Subject::File(checked) => {
            if checked.revisits_without_original > 0 {
                let revisits = counted(checked.revisits_without_original, "revisit");
                limits.push(format!("the content of {revisits} whose original is not here"));
            }
        }
    }
    if let Subject::Collection(_) = found.subject {
        limits.push("which crawls make up the collection: each crawl is committed, the list is not".into());
    }
    limits
}

impl Report for Yes {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.found.subject {
            Subject::Capture(capture) => describe_capture(out, capture, &self.found.attestation.crawler)?,
            Subject::Crawl(checked) => describe_crawl(out, "crawl", checked)?,
            Subject::Collection(checked) => describe_crawl(out, "collection", checked)?,
            Subject::File(checked) => describe_crawl(out, "file", checked)?,
        }
        describe_attestation(out, &self.found.attestation)?;
        field(out, "proven", &self.proven)?;
        self.not_proven.iter().try_for_each(|limit| field(out, "not proven", limit))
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
        writeln!(out, "  warchain verify --proof FILE --chain {} --file BODY", self.0.attestation.chain)
    }
}

fn describe_capture(out: &mut dyn Write, capture: &ProvenCapture, crawler: &PublicKey) -> io::Result<()> {
    field(out, "verified", format_args!("capture {}", capture.cid))?;
    field(out, "url", &capture.url)?;
    field(
        out,
        "captured",
        capture.time.map_or_else(|| "at an unknown time".into(), |time| format!("{time}, says the crawler")),
    )?;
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
    field(
        out,
        "rehashed",
        format_args!("{} and {}", counted(checked.captures, "capture"), counted(checked.files, "file")),
    )
}

fn describe_attestation(out: &mut dyn Write, attestation: &Attestation) -> io::Result<()> {
    let named = |key: &PublicKey, name: &str| {
        if name.is_empty() { key.to_string() } else { format!("{key} ({name})") }
    };
    field(out, "crawler", named(&attestation.crawler, &attestation.crawler_name))?;
    field(out, "chain", attestation.chain)?;
    field(
        out,
        "committed",
        format_args!("{} at height {}", attestation.committed_at.whole_seconds(), attestation.height),
    )?;
    for validator in &attestation.validators {
        let stake = format!("stake {} of {}", validator.stake, attestation.total_stake);
        field(out, "signed by", format_args!("{}, {stake}", named(&validator.key, &validator.name)))?;
    }
    Ok(())
}
