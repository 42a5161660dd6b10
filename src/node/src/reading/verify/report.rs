//! The report of a verification, which a proof can give with no repository.

use std::io::BufRead;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, text};
use warchain_ledger::proof::{Attestation, Checkpoint, Proof, Proven, ProvenCapture};
use warchain_repository::chain::commits::ChainShare;
use warchain_repository::chain::standing::{CommitStanding, backdating_warning};
use warchain_store::Cid;

use super::segments::JoinedBody;

/// What was verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Subject {
    /// One capture.
    Capture(Box<ProvenCapture>),
    /// Every file and capture of a crawl.
    Crawl(CheckedCrawl),
    /// Every crawl of a collection. The list of its crawls is not itself on the chain.
    Collection(CheckedCrawl),
    /// Every file and row of a site's snapshot.
    Snapshot(CheckedCrawl),
    /// A file, by way of a whole crawl that holds it.
    File(CheckedCrawl),
}

impl Subject {
    pub fn cid(&self) -> Cid {
        match self {
            Self::Capture(capture) => capture.cid,
            Self::Crawl(checked)
            | Self::Snapshot(checked)
            | Self::Collection(checked)
            | Self::File(checked) => checked.cid,
        }
    }

    /// The chains that commit its parts, if no one chain commits it all.
    pub fn several_chains(&self) -> Option<&[ChainShare]> {
        let Self::Collection(checked) = self else { return None };
        (checked.chains.len() > 1).then_some(&checked.chains[..])
    }
}

/// How much was checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CheckedCrawl {
    /// What was asked about.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// The captures that were rehashed and matched to their entries.
    pub captures: u64,
    /// The files whose blocks were rehashed.
    pub files: u64,
    /// The rows of snapshots whose blocks were rehashed.
    #[serde(default)]
    #[schema(required)]
    pub rows: u64,
    /// The WACZ files among them, each held against its own hashes and signature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<warchain_repository::package::Package>,
    /// The revisits whose original is not here, or not on this chain.
    pub revisits_without_original: u64,
    /// The captures whose document another member committed too, for the same URL.
    #[serde(default)]
    #[schema(required)]
    pub corroborated: u64,
    /// The blocks with credentials that this copy was not given.
    #[serde(default)]
    #[schema(required)]
    pub left_out: u64,
    /// The captures whose entries match, but whose content was erased.
    #[serde(default)]
    #[schema(required)]
    pub erased: u64,
    /// The captures that were given as files, with `put --url`, and not fetched.
    #[serde(default)]
    #[schema(required)]
    pub supplied_files: u64,
    /// The chains that commit all this. If there are several, none of them commits it all.
    #[serde(default)]
    #[schema(required)]
    pub chains: Vec<ChainShare>,
}

/// A verification that succeeded. One that fails is an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Verified {
    /// What was verified.
    #[serde(flatten)]
    pub subject: Subject,
    /// Who vouched for it. For several blocks, this is the last, and it is self-attested if any is.
    /// The others may be on other [chains](CheckedCrawl::chains).
    #[serde(flatten)]
    pub attestation: Attestation,
    /// Whether the content itself was hashed, and not just its proof checked.
    pub content_checked: bool,
    /// For a capture in segments, what they make together. Its other fields describe the first segment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub joined: Option<JoinedBody>,
    /// What else is known of the commit.
    #[serde(flatten)]
    pub standing: CommitStanding,
}

impl Verified {
    /// Checks a proof against a trusted chain's id, and `body` against the proof, with no repository.
    pub fn from_proof(proof: &Proof, chain: &Cid, body: Option<impl BufRead>) -> Result<Self> {
        Self::of(proof, proof.verify(chain)?, body)
    }

    /// The same against a trusted checkpoint, which also tells of the keys revoked before it.
    pub fn from_proof_and_checkpoint(
        proof: &Proof,
        checkpoint: &Checkpoint,
        body: Option<impl BufRead>,
    ) -> Result<Self> {
        let mut verified = Self::of(proof, proof.verify_from(checkpoint)?, body)?;
        let crawlers = Vec::from_iter(
            [&proof.subject]
                .into_iter()
                .chain(&proof.original)
                .map(|it| it.commitment.batch.statement.crawler),
        );
        verified.standing.note_revocations(checkpoint, &crawlers, &verified.attestation.signers);
        verified.standing.in_history =
            proof.anchor.is_some() && verified.attestation.height <= checkpoint.height();
        Ok(verified)
    }

    fn of(proof: &Proof, proven: Proven, body: Option<impl BufRead>) -> Result<Self> {
        let content_checked = body.map(|body| proven.check_body(body)).transpose()?.is_some();
        let (subject, mut standing) = (Subject::Capture(proven.capture.into()), CommitStanding::default());
        standing.note_time(proven.attestation.height, proven.attestation.committed_at);
        standing
            .warnings
            .extend(backdating_warning(&proof.subject.commitment.block.header, proof.earlier_times()));
        Ok(Self { subject, attestation: proven.attestation, content_checked, joined: None, standing })
    }
}
