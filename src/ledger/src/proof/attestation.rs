//! What a verification found, in the fields that scripts read.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time, text};
use warchain_formats::archive::{Capture, MatchBasis, RecordKind};
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;

use super::supplied::is_supplied;
use crate::chain::{Commitment, Entry, Validator, ValidatorSet};

/// Who vouched for something, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Attestation {
    /// The chain's id.
    #[serde(with = "text")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub chain: Cid,
    /// The height of the block.
    pub height: u64,
    /// The time of the block.
    pub committed_at: Time,
    /// The crawl that was committed.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub root: Cid,
    /// Who signed the batch.
    pub crawler: PublicKey,
    /// What the chain calls that crawler; may be empty.
    pub crawler_name: String,
    /// Its index among the chain's members, which stays the same when its key changes.
    pub member: u32,
    /// The keys of the validators who signed the block.
    pub signers: Vec<PublicKey>,
    /// The same validators, with their stakes and names.
    pub validators: Vec<Validator>,
    /// The stake of all who were validators then.
    pub total_stake: u64,
    /// Whether only one validator signed.
    pub self_attested: bool,
}

impl Attestation {
    /// Checks that `set` signed `commitment` on `chain`, and says what it shows.
    pub fn of(chain: &Cid, set: &ValidatorSet, commitment: &Commitment) -> Result<Self> {
        let validators: Vec<Validator> = commitment.check(chain, set)?.into_iter().cloned().collect();
        let (statement, header) = (&commitment.batch.statement, &commitment.block.header);
        Ok(Self {
            chain: *chain,
            height: header.height,
            committed_at: header.time,
            root: statement.root()?,
            crawler: statement.crawler,
            crawler_name: commitment.author.1.clone(),
            member: commitment.author.0,
            signers: validators.iter().map(|validator| validator.key).collect(),
            self_attested: validators.len() == 1,
            validators,
            total_stake: set.total_stake(),
        })
    }
}

/// A capture as it was committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ProvenCapture {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// The time that the crawler claims, unless it was committed as unknown.
    pub time: Option<Time>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// Whether its payload is known to be cut short.
    pub truncated: bool,
    /// Whether its content is another capture's.
    pub revisit: bool,
    /// Whether its content is a `resource` record, which holds no answer from a site.
    #[serde(default)]
    #[schema(required)]
    pub resource: bool,
    /// Whether its content was given as a file, with `put --url`, and not fetched.
    #[serde(default)]
    #[schema(required)]
    pub supplied_as_file: bool,
    /// The SHA-256 of its body, or of its original's.
    pub body_sha256: Option<Digest>,
    /// The document hash of that body.
    pub document_hash: Option<Digest>,
    /// For a revisit, the committed capture that it repeats.
    pub original: Option<RevisitOriginal>,
}

/// The original of a proven revisit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RevisitOriginal {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// What ties the revisit to it.
    pub basis: MatchBasis,
    /// Who vouched for it, and so for the body. It may not be the revisit's crawler.
    pub crawler: PublicKey,
}

impl ProvenCapture {
    pub(super) fn new(cid: Cid, capture: &Capture, entry: &Entry) -> Self {
        Self {
            cid,
            url: capture.url.clone(),
            time: entry.time,
            status: capture.status,
            truncated: capture.is_marked_truncated(),
            revisit: capture.is_revisit(),
            resource: capture.record == RecordKind::Resource,
            supplied_as_file: is_supplied(capture),
            body_sha256: capture.body.as_ref().map(|body| body.sha256),
            document_hash: entry.document,
            original: None,
        }
    }

    pub(super) fn repeat(&mut self, repeated: RevisitOriginal, original: &Capture, entry: &Entry) {
        self.body_sha256 = original.body.as_ref().map(|body| body.sha256);
        self.document_hash = entry.document;
        self.truncated |= original.truncated;
        (self.resource, self.supplied_as_file) =
            (original.record == RecordKind::Resource, is_supplied(original));
        self.original = Some(repeated);
    }
}
