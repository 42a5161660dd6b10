//! What a proof holds, and how it is verified.

use std::io::BufRead;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::archive::document::{self, BodyHashes};
use warchain_formats::{article, merkle};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{self, Block, Cid, Codec};

use super::{Attestation, Checkpoint, FinalBlocks, ProvenCapture, RevisitOriginal};
use crate::LedgerError::{BadProof, UnreadableBody};
use crate::chain::{Chain, Commitment, Entry, Genesis, HashScheme, SignedHeader, ValidatorHistory};

/// One capture, tied to a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inclusion {
    pub commitment: Commitment,
    pub index: u32,
    /// The Merkle path from there to the batch.
    pub path: Vec<Digest>,
    pub entry: ByteBuf,
    pub capture: ByteBuf,
    pub salt: Option<Digest>,
}

/// All that shows that one capture is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The block whose CID is the chain's id.
    pub genesis: Genesis,
    pub subject: Inclusion,
    /// For a revisit, the capture that holds its content.
    pub original: Option<Inclusion>,
    /// The changes of validators before those blocks, from the genesis block or the anchor on.
    pub set_changes: ValidatorHistory,
    /// The checkpoint that the proof starts from, if not from the genesis block.
    pub anchor: Option<Anchor>,
}

/// Ties a proof to one checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    pub height: u64,
    /// For each of the proof's blocks up to that height, the path to the checkpoint's history.
    pub paths: Vec<Vec<Digest>>,
}

/// What a valid proof shows.
#[derive(Clone, Debug)]
pub struct Proven {
    pub attestation: Attestation,
    pub capture: ProvenCapture,
    /// The capture that has the body, and the version of the extractor that hashed it.
    content: Option<(Capture, Entry, u16)>,
}

impl Proof {
    pub fn new(
        chain: &Chain,
        set_changes: ValidatorHistory,
        subject: Inclusion,
        original: Option<Inclusion>,
    ) -> Self {
        Self { genesis: chain.genesis().clone(), subject, original, set_changes, anchor: None }
    }

    /// The times of its blocks before the subject's. They need not include the subject's parent.
    pub fn earlier_times(&self) -> impl Iterator<Item = Time> {
        let changes = self.set_changes.0.iter().map(|it| &it.block.header);
        let headers = changes.chain(self.original.iter().map(|it| &it.commitment.block.header));
        let earlier = headers.filter(|it| it.height < self.subject.commitment.block.header.height);
        earlier.map(|it| it.time).chain([self.genesis.time])
    }

    /// Makes it start from a checkpoint. `history` holds a leaf for each header up to that.
    pub fn anchored(mut self, history: &[Digest]) -> Self {
        let height = history.len() as u64;
        self.set_changes.0.retain(|change| change.block.header.height > height);
        let earlier = self.blocks().map(|block| block.header.height).filter(|it| *it <= height);
        let paths = earlier.map(|it| merkle::path(history, it as usize - 1)).collect();
        Self { anchor: Some(Anchor { height, paths }), ..self }
    }

    /// The id of the chain that the proof is for. Anyone can start a chain, so this is no reason to trust it.
    pub fn chain(&self) -> Result<Cid> {
        Ok(Chain::new(self.genesis.clone())?.id())
    }

    /// The final blocks of a proof that starts from the genesis block.
    pub fn final_blocks(&self) -> Result<FinalBlocks> {
        if let Some(Anchor { height, .. }) = self.anchor {
            return Err(BadProof.because(format!(
                "the proof starts from a checkpoint at height {height}; name that with --checkpoint"
            )));
        }
        let chain = Chain::new(self.genesis.clone())?;
        FinalBlocks::new(chain, self.set_changes.clone(), self.blocks().cloned().collect())
    }

    /// Checks the proof against the id of a chain that the caller trusts.
    pub fn verify(&self, trusted: &Cid) -> Result<Proven> {
        let chain = self.require_chain(trusted)?;
        self.final_blocks()?;
        self.verify_under(&chain, &self.set_changes)
    }

    /// Checks the proof against a checkpoint that the caller trusts.
    pub fn verify_from(&self, trusted: &Checkpoint) -> Result<Proven> {
        let chain = self.require_chain(&trusted.chain()?)?;
        match &self.anchor {
            Some(anchor) => self.check_anchor(anchor, trusted)?,
            None => _ = self.final_blocks()?.compare(&trusted.final_blocks()?)?,
        }
        let set_changes = trusted.continued_by(&self.set_changes)?;
        set_changes.check(&chain)?;
        self.verify_under(&chain, &set_changes)
    }

    fn require_chain(&self, trusted: &Cid) -> Result<Chain> {
        let chain = Chain::new(self.genesis.clone())?;
        BadProof.unless(
            chain.id() == *trusted,
            &format!("the proof is for the chain {}, not for {trusted}", chain.id()),
        )?;
        Ok(chain)
    }

    fn check_anchor(&self, Anchor { height, paths }: &Anchor, checkpoint: &Checkpoint) -> Result<()> {
        BadProof.unless(
            *height == checkpoint.height(),
            &format!("the proof starts from a checkpoint at height {height}, not at {}", checkpoint.height()),
        )?;
        let is_later = self.set_changes.0.iter().all(|change| change.block.header.height > *height);
        BadProof.unless(is_later, "the proof repeats a change of validators from before its checkpoint")?;
        let earlier = Vec::from_iter(self.blocks().filter(|block| block.header.height <= *height));
        BadProof.unless(earlier.len() == paths.len(), "the proof's paths do not fit its blocks")?;
        for (SignedHeader { header, .. }, path) in earlier.into_iter().zip(paths) {
            let (leaf, index) =
                (merkle::leaf(&Digest::in_cid(&header.cid()?).0), header.height.wrapping_sub(1));
            let root = merkle::root_from_path(leaf, index, *height, path);
            let is_in_history = root.is_some() && root == checkpoint.history;
            BadProof.unless(is_in_history, "the block is not in the checkpoint's history")?;
        }
        Ok(())
    }

    fn blocks(&self) -> impl Iterator<Item = &SignedHeader> {
        [&self.subject].into_iter().chain(&self.original).map(|inclusion| &inclusion.commitment.block)
    }

    fn verify_under(&self, chain: &Chain, set_changes: &ValidatorHistory) -> Result<Proven> {
        let latest = self.blocks().map(|block| block.header.height).max();
        let is_needed = self.set_changes.0.iter().all(|it| Some(it.block.header.height) < latest);
        BadProof.unless(is_needed, "the proof has a change of validators after its blocks")?;
        let attest = |Inclusion { commitment, .. }: &Inclusion| {
            let set = set_changes.validators_at(chain, commitment.block.header.height);
            Attestation::of(&chain.id(), set, commitment)
        };
        let attestation = attest(&self.subject)?;
        let (cid, capture, entry) = self.subject.verify()?;
        let mut proven = ProvenCapture::new(cid, &capture, &entry);
        let content = match &self.original {
            None => (!capture.is_revisit()).then(|| (capture, entry, self.subject.extractor())),
            Some(inclusion) => {
                let crawler = attest(inclusion)?.crawler;
                let (cid, original, entry) = inclusion.verify()?;
                let basis = capture.basis_for(&original).filter(|_| capture.is_revisit());
                let basis =
                    basis.ok_or_else(|| BadProof.because("the capture is no revisit of the original"))?;
                proven.repeat(RevisitOriginal { cid, basis, crawler }, &original, &entry);
                Some((original, entry, inclusion.extractor()))
            }
        };
        Ok(Proven { attestation, capture: proven, content })
    }
}

impl Inclusion {
    fn verify(&self) -> Result<(Cid, Capture, Entry)> {
        let statement = &self.commitment.batch.statement;
        let leaf = merkle::leaf(&self.entry);
        let root = merkle::root_from_path(leaf, self.index.into(), statement.count.into(), &self.path);
        BadProof.unless(root == Some(statement.merkle), "the entry is not in the batch")?;
        let entry = self.decoded_entry()?;
        let unproven = |cause: warchain_store::Error| {
            BadProof.because(format!("the capture is not the committed one: {cause}"))
        };
        let cid = statement.hash()?.cid(Codec::DagCbor, &entry.capture.0);
        let capture = Capture::from_block(&Block::verified(cid, self.capture.to_vec()).map_err(unproven)?)
            .map_err(unproven)?;
        let entry = match (statement.scheme, &self.salt) {
            (HashScheme::Plain, None) => Some(entry),
            (HashScheme::Keyed, Some(salt)) => entry.opened(salt, &cid, &capture),
            _ => None,
        };
        let entry = entry
            .filter(|entry| entry.describes(&cid, &capture))
            .ok_or_else(|| BadProof.because("the entry does not describe the capture"))?;
        Ok((cid, capture, entry))
    }

    pub(super) fn decoded_entry(&self) -> Result<Entry> {
        Entry::from_bytes(&self.entry).ok_or_else(|| BadProof.because("the entry is malformed"))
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
        let hashes =
            hashes.map_err(|cause| UnreadableBody.because(format!("cannot read the body: {cause}")))?;
        self.check_hashes(&hashes).map_err(|error| {
            match error.is(BadProof) && capture.may_have_other_body() {
                true => BadProof.because(format!(
                    "{error}. If it broke off, came in segments or had an odd status line, check what `get --committed` writes"
                )),
                false => error,
            }
        })
    }

    pub fn check_hashes(&self, found: &BodyHashes) -> Result<()> {
        let (capture, entry, extractor) = self.content_or_reason()?;
        check_hashes(capture, entry, *extractor, found)
    }

    fn content_or_reason(&self) -> Result<&(Capture, Entry, u16)> {
        let reason = "the capture is a revisit, and the proof lacks the original that has its body";
        self.content.as_ref().ok_or_else(|| BadProof.because(reason))
    }
}

/// Compares what a body hashes to with what its capture and entry say.
pub fn check_hashes(capture: &Capture, entry: &Entry, extractor: u16, found: &BodyHashes) -> Result<()> {
    if capture.body.as_ref().is_none_or(|body| (body.sha256, body.size) != (found.body, found.size)) {
        return Err(
            BadProof.because(format!("the body is not the committed one: its SHA-256 is {}", found.body))
        );
    }
    if extractor != article::VERSION {
        return Err(warchain_store::Error::Version {
            what: "the document hash".into(),
            version: extractor.into(),
        }
        .into());
    }
    BadProof
        .unless(entry.document == Some(found.document), "the body does not give the committed document hash")
}
