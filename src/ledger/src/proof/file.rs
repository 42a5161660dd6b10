//! A proof as it is written: in arrays, and without what follows from the rest.
//!
//! Two whole commitments would not fit 4 KiB. So the Merkle roots, the entry and the hashes of the
//! genesis block are computed on reading, and a wrong one then fails the signature over it.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::keys::{PublicKey, Signature};
use warchain_formats::merkle;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Block, Cid, Codec, HashKind, typed_node};

use super::{Anchor, Checkpoint, FinalBlocks, Inclusion, Proof};
use crate::LedgerError::BadProof;
use crate::chain::{
    Author, Batch, Chain, Commitment, Entry, Genesis, HASH, HashScheme, Header, SignedHeader, Statement,
    Transaction, Validator, ValidatorHistory, Vote, masked,
};

/// A larger file is refused unread. A proof is a few KiB and its URLs.
pub const MAX_PROOF_BYTES: usize = 2 << 20;

typed_node!(
    "proof",
    1,
    struct ProofFile {
        genesis: GenesisPart,
        subject: Parts,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        original: Option<Parts>,
        #[serde(rename = "lineage", default, skip_serializing_if = "Option::is_none")]
        set_changes: Option<ValidatorHistory>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        anchor: Option<Anchor>,
        /// One for each keyed batch, the subject's first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        salts: Vec<Digest>,
    }
);

/// The [`Genesis`] block's time, each validator's key, stake and name, and its membership.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct GenesisPart(Time, Vec<(PublicKey, u64, String)>, Digest);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Parts(CapturePart, BatchPart, BlockPart);

/// The capture's block, its document hash, whether its time is committed, and its entry's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct CapturePart(ByteBuf, Option<Digest>, bool, MerklePath);

/// A [`Statement`]'s crawler, root, index, batches, extractor, scheme and entries; its signature; its
/// author; and its place in the block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct BatchPart(PublicKey, ByteBuf, u32, u32, u16, HashScheme, Digest, Signature, Author, MerklePath);

/// A [`Header`]'s height, time, parent, certificate and body; its validators unless they are the
/// first, and its next unless they are the same; then the round and the votes on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct BlockPart(u64, Time, Digest, Option<Digest>, Digest, Option<Digest>, Option<Digest>, u32, Vec<Vote>);

/// A leaf's index, the number of leaves, and the Merkle path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct MerklePath(u32, u32, Vec<Digest>);

impl Proof {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let file = ProofFile::of(self)?;
        // Otherwise the file would quietly say something else than this proof does.
        BadProof.unless(file.expand()? == *self, "the parts of the proof do not fit together")?;
        let bytes = cbor::encode(&file)?;
        let fits = bytes.len() <= MAX_PROOF_BYTES;
        BadProof.unless(fits, "the proof would be over the limit of 2 MiB; start it from a checkpoint")?;
        Ok(bytes)
    }

    /// Reads a proof file. A proof has one encoding, so no byte of it can change unnoticed.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let fits = bytes.len() <= MAX_PROOF_BYTES;
        BadProof.unless(fits, "the file is not a proof: it is over the limit of 2 MiB")?;
        let file = cbor::decode_canonical::<ProofFile>(bytes).map_err(Error::from);
        file.and_then(|file| file.expand()).map_err(|cause| {
            BadProof.because(format!(
                "the file is damaged, or is not a proof of version {}: {cause}",
                ProofFile::VERSION
            ))
        })
    }
}

impl FinalBlocks {
    /// Reads a proof or a checkpoint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Label {
            r#type: String,
        }
        match cbor::decode::<Label>(bytes) {
            Ok(label) if label.r#type == Checkpoint::TYPE => Checkpoint::from_bytes(bytes)?.final_blocks(),
            _ => Proof::from_bytes(bytes)?.final_blocks(),
        }
    }
}

impl ProofFile {
    fn of(proof: &Proof) -> Result<Self> {
        let Genesis { time, validators, membership, .. } = &proof.genesis;
        let parts = |inclusion| Parts::of(inclusion, validators.hash()?);
        let listed = validators.iter().map(|it| (it.key, it.stake, it.name.clone())).collect();
        let (kind, v) = Default::default();
        Ok(Self {
            kind,
            v,
            genesis: GenesisPart(*time, listed, Digest::in_cid(membership)),
            subject: parts(&proof.subject)?,
            original: proof.original.as_ref().map(parts).transpose()?,
            set_changes: Some(proof.set_changes.clone()).filter(|set_changes| !set_changes.0.is_empty()),
            anchor: proof.anchor.clone(),
            salts: [&proof.subject].into_iter().chain(&proof.original).filter_map(|it| it.salt).collect(),
        })
    }

    /// Fills in what was left out, and checks no signature.
    fn expand(&self) -> Result<Proof> {
        let Self { genesis, subject, original, set_changes, anchor, salts, .. } = self.clone();
        let GenesisPart(time, listed, membership) = genesis;
        let validators =
            Vec::from_iter(listed.iter().map(|(key, stake, name)| Validator::new(*key, *stake, name)));
        let (kind, v) = Default::default();
        let genesis =
            Genesis { kind, v, time, validators: validators.try_into()?, membership: link(membership) };
        let chain = Chain::new(genesis)?;
        let mut salts = salts.into_iter();
        let subject = subject.expand(&chain, &mut salts)?;
        let original = original.map(|it| it.expand(&chain, &mut salts)).transpose()?;
        let proof =
            Proof { anchor, ..Proof::new(&chain, set_changes.unwrap_or_default(), subject, original) };
        BadProof.unless(Self::of(&proof)? == *self, "it spells out what it must leave out")?;
        Ok(proof)
    }
}

fn link(digest: Digest) -> Cid {
    HASH.cid(Codec::DagCbor, &digest.0)
}

impl Parts {
    fn of(inclusion: &Inclusion, first_validators: Digest) -> Result<Self> {
        let entry = inclusion.decoded_entry()?;
        let Inclusion { commitment, index, path, capture, salt, .. } = inclusion.clone();
        let Commitment { block: SignedHeader { header, round, votes }, batch, author, .. } = commitment;
        let Statement { crawler, root, batches, count, extractor, scheme, entries, .. } = batch.statement;
        let (in_batch, in_block) =
            (MerklePath(index, count, path), MerklePath(commitment.index, header.count, commitment.path));
        let [entries, parent, body] = [entries, header.parent, header.body].map(|cid| Digest::in_cid(&cid));
        let (index, certificate) = (batch.statement.index, header.certificate.as_ref().map(Digest::in_cid));
        let validators = Some(header.validators).filter(|it| *it != first_validators);
        let next = Some(header.next).filter(|it| *it != header.validators);
        let document = entry.document.map(|it| salt.map_or(it, |salt| masked(it, &salt)));
        let signature = batch.signature;
        Ok(Self(
            CapturePart(capture, document, entry.time.is_some(), in_batch),
            BatchPart(crawler, root, index, batches, extractor, scheme, entries, signature, author, in_block),
            BlockPart(header.height, header.time, parent, certificate, body, validators, next, round, votes),
        ))
    }

    fn expand(self, chain: &Chain, salts: &mut impl Iterator<Item = Digest>) -> Result<Inclusion> {
        let CapturePart(capture, document, is_dated, in_batch) = self.0;
        let BatchPart(crawler, root, index, batches, extractor, scheme, entries, signature, author, in_block) =
            self.1;
        let BlockPart(height, time, parent, certificate, body, validators, next, round, votes) = self.2;

        let entry = entry_of(&capture, &root, document, is_dated)?;
        let salt = (scheme == HashScheme::Keyed).then(|| salts.next()).flatten();
        let entry = salt.map_or(entry, |salt| entry.keyed(&salt)).to_bytes();
        let statement = Statement {
            chain: Digest::in_cid(&chain.id()),
            crawler,
            root,
            index,
            batches,
            count: in_batch.1,
            merkle: in_batch.root(merkle::leaf(&entry))?,
            extractor,
            scheme,
            entries: HASH.cid(Codec::Raw, &entries.0),
        };
        let (kind, v) = Default::default();
        let batch = Batch { kind, v, statement, signature };

        let validators = validators.unwrap_or(chain.genesis().validators.hash()?);
        let (kind, v) = Default::default();
        let header = Header {
            kind,
            v,
            height,
            time,
            parent: link(parent),
            certificate: certificate.map(link),
            validators,
            next: next.unwrap_or(validators),
            count: in_block.1,
            merkle: in_block
                .root(Transaction::Batch(*batch.to_block(HASH)?.cid(), author.clone()).leaf()?)?,
            body: link(body),
        };
        let block = SignedHeader { header, round, votes };
        let commitment = Commitment { block, batch, author, index: in_block.0, path: in_block.2 };
        let MerklePath(index, _, path) = in_batch;
        Ok(Inclusion { commitment, index, path, entry: entry.to_vec().into(), capture, salt })
    }
}

fn entry_of(capture: &[u8], root: &[u8], document: Option<Digest>, is_dated: bool) -> Result<Entry> {
    let root = Cid::try_from(root).map_err(|_| BadProof.because("a batch names no valid root"))?;
    let block = Block::new(Codec::DagCbor, HashKind::of(&root)?, capture.to_vec())?;
    let entry = Entry::new(block.cid(), &Capture::from_block(&block)?, document);
    // Without this check, one proof would have two encodings.
    BadProof.unless(!is_dated || entry.time.is_some(), "the capture has no time")?;
    Ok(Entry { time: entry.time.filter(|_| is_dated), ..entry })
}

impl MerklePath {
    fn root(&self, leaf: Digest) -> Result<Digest> {
        merkle::root_from_path(leaf, self.0.into(), self.1.into(), &self.2)
            .ok_or_else(|| BadProof.because("a Merkle path does not fit its tree"))
    }
}
