//! Self-contained proofs, and their verifier: no disk, clock, network or consensus engine.
//!
//! The verifier must already trust one thing, the chain's id. `docs/format.md` numbers its steps.

mod attestation;
mod file;
#[cfg(test)]
mod tests;

use std::io::BufRead;

use serde_bytes::ByteBuf;

pub use self::attestation::{Attestation, ProvenCapture, Repeated};
use self::file::ProofFile;
use crate::archive::Capture;
use crate::archive::document::{self, Hashes};
use crate::error::require;
use crate::ledger::{Chain, Commitment, Entry, Genesis};
use crate::store::dag::cbor::{self, Node};
use crate::store::{self, Block, Cid, Codec};
use crate::{Digest, Error, Result, article, merkle};

/// A larger file is refused unread. A proof is a few KiB and its URLs.
pub const MAX_PROOF_BYTES: usize = 2 << 20;

/// One capture, tied to a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inclusion {
    /// The batch and its block.
    pub commitment: Commitment,
    /// The entry's place in the batch.
    pub index: u32,
    /// The Merkle path from there to the batch.
    pub path: Vec<Digest>,
    /// The entry.
    pub entry: ByteBuf,
    /// The capture's block.
    pub capture: ByteBuf,
}

/// All that shows that one capture is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proof {
    /// The block whose CID is the chain's id.
    pub genesis: Genesis,
    /// The capture.
    pub subject: Inclusion,
    /// For a revisit, the capture that holds its content.
    pub original: Option<Inclusion>,
}

/// What a valid proof shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proven {
    /// Who vouched, and when.
    pub attestation: Attestation,
    /// What they vouched for.
    pub capture: ProvenCapture,
    /// The capture that has the body, and the version of the extractor that hashed it.
    content: Option<(Capture, Entry, u16)>,
}

impl Proof {
    pub(crate) fn new(chain: &Chain, subject: Inclusion, original: Option<Inclusion>) -> Self {
        Self { genesis: chain.genesis().clone(), subject, original }
    }

    /// The bytes of a proof file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let file = ProofFile::of(self)?;
        // Otherwise the file would quietly say something else than this proof does.
        require(file.expand()? == *self, "the parts of the proof do not fit together")?;
        Ok(cbor::encode(&file)?)
    }

    /// Reads a proof file. A proof has one encoding, so no byte of it can change unnoticed.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        require(bytes.len() <= MAX_PROOF_BYTES, "the file is not a proof: it is over the limit of 2 MiB")?;
        let file = cbor::decode_canonical::<ProofFile>(bytes).map_err(Error::from);
        file.and_then(|file| file.expand()).map_err(|cause| {
            Error::Unproven(format!(
                "the file is damaged, or is not a proof of version {}: {cause}",
                ProofFile::VERSION
            ))
        })
    }

    /// The id of the chain that the proof is for. Anyone can start a chain, so this is no reason to trust it.
    pub fn chain(&self) -> Result<Cid> {
        Ok(Chain::new(self.genesis.clone())?.id())
    }

    /// Checks the proof against the id of a chain that the caller trusts.
    pub fn verify(&self, trusted: &Cid) -> Result<Proven> {
        let chain = Chain::new(self.genesis.clone())?;
        if chain.id() != *trusted {
            return Err(Error::Unproven(format!(
                "the proof is for the chain {}, not for {trusted}",
                chain.id()
            )));
        }
        let (cid, capture, entry) = self.subject.verify(&chain)?;
        let attestation = Attestation::of(&chain, &self.subject.commitment)?;
        let mut proven = ProvenCapture::new(cid, &capture, &entry);
        let content = match &self.original {
            None => (!capture.is_revisit()).then(|| (capture, entry, self.subject.extractor())),
            Some(inclusion) => {
                let (cid, original, entry) = inclusion.verify(&chain)?;
                let basis = capture.basis_for(&original).filter(|_| capture.is_revisit());
                let basis = basis
                    .ok_or_else(|| Error::Unproven("the capture is no revisit of the original".into()))?;
                let crawler = inclusion.commitment.batch.statement.crawler;
                proven.repeat(Repeated { cid, basis, crawler }, &original, &entry);
                Some((original, entry, inclusion.extractor()))
            }
        };
        Ok(Proven { attestation, capture: proven, content })
    }
}

impl Inclusion {
    fn verify(&self, chain: &Chain) -> Result<(Cid, Capture, Entry)> {
        self.commitment.check(chain)?;
        let statement = &self.commitment.batch.statement;
        let root = merkle::root_from_path(
            merkle::leaf(&self.entry),
            self.index.into(),
            statement.count.into(),
            &self.path,
        );
        require(root == Some(statement.merkle), "the entry is not in the batch")?;
        let entry =
            Entry::from_bytes(&self.entry).ok_or_else(|| Error::Unproven("the entry is malformed".into()))?;
        let unproven =
            |cause: store::Error| Error::Unproven(format!("the capture is not the committed one: {cause}"));
        let cid = statement.hash()?.cid(Codec::DagCbor, &entry.capture.0);
        let capture = Capture::from_block(&Block::verified(cid, self.capture.to_vec()).map_err(unproven)?)
            .map_err(unproven)?;
        require(entry.describes(&cid, &capture), "the entry does not describe the capture")?;
        Ok((cid, capture, entry))
    }

    fn extractor(&self) -> u16 {
        self.commitment.batch.statement.extractor
    }
}

impl Proven {
    /// The capture that has the body: the subject, or a revisit's original if the proof holds it.
    pub fn content(&self) -> Option<&Capture> {
        self.content.as_ref().map(|(capture, ..)| capture)
    }

    /// Checks that `body` is the committed one, and gives the committed document hash.
    pub fn check_body(&self, body: impl BufRead) -> Result<()> {
        let (capture, ..) = self.content_or_reason()?;
        let hashes = document::measure(capture, body);
        self.check_hashes(&hashes.map_err(|cause| Error::Refused(format!("cannot read the body: {cause}")))?)
    }

    pub(crate) fn check_hashes(&self, found: &Hashes) -> Result<()> {
        let (capture, entry, extractor) = self.content_or_reason()?;
        check_hashes(capture, entry, *extractor, found)
    }

    fn content_or_reason(&self) -> Result<&(Capture, Entry, u16)> {
        let reason = "the capture is a revisit, and the proof lacks the original that has its body";
        self.content.as_ref().ok_or_else(|| Error::Unproven(reason.into()))
    }
}

/// Compares what a body hashes to with what its capture and entry say.
pub(crate) fn check_hashes(capture: &Capture, entry: &Entry, extractor: u16, found: &Hashes) -> Result<()> {
    if capture.body.as_ref().is_none_or(|body| (body.sha256, body.size) != (found.body, found.size)) {
        return Err(Error::Unproven(format!(
            "the body is not the committed one: its SHA-256 is {}",
            found.body
        )));
    }
    if extractor != article::VERSION {
        return Err(
            store::Error::Version { what: "the document hash".into(), version: extractor.into() }.into()
        );
    }
    require(entry.document == Some(found.document), "the body does not give the committed document hash")
}
