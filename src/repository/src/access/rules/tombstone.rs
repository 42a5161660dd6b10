//! The signed record of an erasure, and a replica's answer to it. Neither holds a URL.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_formats::signed_node;

/// A larger erasure takes several tombstones, so that each fits a block.
const MAX_DIGESTS: usize = 4096;

/// What an authority has removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasure {
    /// Who signs.
    pub authority: PublicKey,
    /// When.
    pub time: Time,
    /// Why.
    pub reason: Option<String>,
    /// False if it only records more copies of content that was erased before. Peers do not act on those.
    pub is_order: bool,
    /// The crawls and other roots that lose blocks, by their digests.
    pub roots: Vec<Digest>,
    /// The captures.
    pub captures: Vec<Digest>,
    /// The SHA-256 of their bodies, by which other encodings are found.
    pub bodies: Vec<Digest>,
    /// The blocks.
    pub blocks: Vec<Digest>,
}

signed_node!(
    "tombstone",
    /// A signed [`Erasure`].
    pub Tombstone(Erasure) by authority
);

impl Erasure {
    /// Splits it into parts that each fit a block.
    pub fn into_parts(mut self) -> Vec<Self> {
        self.roots.truncate(MAX_DIGESTS);
        let lists = [&mut self.captures, &mut self.bodies, &mut self.blocks].map(std::mem::take);
        let count = lists.iter().map(|list| list.len().div_ceil(MAX_DIGESTS)).max().unwrap_or_default();
        let part = |number| {
            let [captures, bodies, blocks] = lists
                .each_ref()
                .map(|list| list.chunks(MAX_DIGESTS).nth(number).unwrap_or_default().to_vec());
            Self { captures, bodies, blocks, ..self.clone() }
        };
        (0..count).map(part).collect()
    }
}

impl Tombstone {
    /// The digest of its CID.
    pub fn id(&self) -> Result<Digest> {
        Ok(Digest::of(&self.to_bytes()?))
    }
}

/// What an institution did about a tombstone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasureResponse {
    /// Who signs.
    #[serde(rename = "keeper")]
    pub holder: PublicKey,
    /// The tombstone's id.
    pub tombstone: Digest,
    /// When.
    pub time: Time,
    /// Whether it has removed the bytes. If not, it does not accept that authority.
    pub erased: bool,
}

signed_node!(
    "acknowledgement",
    /// A signed [`ErasureResponse`].
    pub Acknowledgement(ErasureResponse) by holder
);
