//! What partners ask each other, and what they answer.

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use warchain_common::digest::Hasher;
use warchain_common::{Digest, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor;
use warchain_store::{Block, Cid, IoContext};

/// The most records or blocks in one question.
pub const MAX_ASKED: usize = 1024;
/// What the blocks of one answer may unpack to.
const MAX_UNPACKED_BYTES: usize = 4 << 20;
const LEVEL: i32 = 3;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartnerQuestion {
    /// `known` is the hash of the last answer. With `has_news`, the asker is worth asking in turn.
    Status {
        known: Option<Digest>,
        has_news: bool,
    },
    #[serde(rename = "papers")]
    Records(Vec<Digest>),
    Challenge(Challenge),
    /// For a repair. The blocks are compressed together, as in the frames that were lost.
    Blocks(Vec<Cid>),
    /// The genesis file of a chain that both are members of.
    #[serde(rename = "charter")]
    Genesis {},
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartnerAnswer {
    Status(PartnerStatus),
    Unchanged {},
    #[serde(rename = "papers")]
    Records(Vec<ByteBuf>),
    /// A hash for each block of the challenge, or null for one that cannot be read.
    Proof {
        nonce: Digest,
        hashes: Vec<Option<Digest>>,
    },
    Blocks(ByteBuf),
    /// The asker is being audited, and gets blocks once that is over.
    Auditing {},
    #[serde(rename = "charter")]
    Genesis(String),
    Refused(String),
}

/// What a node says of itself. Only an audit shows whether it is true.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartnerStatus {
    pub quota: u64,
    /// How much of the quota is taken.
    pub used: u64,
    /// Those for whom it keeps copies.
    pub partners: Vec<PublicKey>,
    pub holdings: Vec<Holding>,
    /// The hashes of the records that the asker may have, each after those that it rests on.
    #[serde(rename = "papers")]
    pub records: Vec<Digest>,
    pub ledger: Option<Box<SoloLedger>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub superseded: Vec<Superseded>,
    /// The versions that it keeps for one grace period, since their owner has taken crawls out and may undo that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spare: Vec<Superseded>,
}

/// A version that a holder still holds, since its policy has moved on to one that does not include it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Superseded {
    pub policy: Digest,
    #[serde(with = "warchain_common::text")]
    pub root: Cid,
}

/// A single-member chain, which the holders of that member's copies keep too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SoloLedger {
    #[serde(with = "warchain_common::text")]
    pub chain: Cid,
    /// Its last certificate.
    #[serde(with = "warchain_common::text")]
    pub end: Cid,
}

/// A copy that a node has taken on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub policy: Digest,
    /// The digest of the last root that it has all of.
    pub whole: Option<Digest>,
    /// Whether it has no room for the copy any more, or cannot use it.
    pub is_leaving: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Challenge {
    pub policy: Digest,
    pub nonce: Digest,
    pub blocks: Vec<Cid>,
}

impl PartnerStatus {
    pub fn holding(&self, policy: &Digest) -> Option<&Holding> {
        self.holdings.iter().find(|holding| holding.policy == *policy)
    }

    pub fn room(&self) -> u64 {
        self.quota.saturating_sub(self.used)
    }

    pub fn consents_to(&self, owner: &PublicKey) -> bool {
        self.quota > 0 && self.partners.contains(owner)
    }
}

impl Challenge {
    /// The nonces come first, so the hash cannot be prepared ahead. The key stops a holder from passing the
    /// challenge to another.
    pub fn hash(&self, holders_nonce: &Digest, holder: &PublicKey, block: &Block) -> Digest {
        let mut hasher = Hasher::default();
        [&self.nonce.0[..], &holders_nonce.0, &holder.0, block.data()]
            .iter()
            .for_each(|part| hasher.update(part));
        hasher.finish()
    }
}

/// Compresses blocks, each after its place in the question.
pub fn pack_blocks(blocks: &[(usize, Block)]) -> Result<ByteBuf> {
    let plain =
        cbor::encode(&Vec::from_iter(blocks.iter().map(|(place, block)| (place, Bytes::new(block.data())))))?;
    Ok(zstd::bulk::compress(&plain, LEVEL).context("compress", "the blocks of a repair")?.into())
}

/// Those of an answer's blocks that are what was asked for.
pub fn unpack_blocks(packed: &[u8], asked: &[Cid]) -> Vec<Block> {
    let plain = zstd::bulk::decompress(packed, MAX_UNPACKED_BYTES).unwrap_or_default();
    let blocks = cbor::decode::<Vec<(usize, ByteBuf)>>(&plain).unwrap_or_default().into_iter();
    blocks.filter_map(|(place, data)| Block::verified(*asked.get(place)?, data.into_vec()).ok()).collect()
}
