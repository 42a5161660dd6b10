//! Blocks, and the hashes and CIDs that name them.

use std::str::FromStr;

use bytes::Bytes;
use cid::multihash::Multihash;
use serde::{Deserialize, Serialize};

use crate::cids::IDENTITY_HASH;
use crate::{Cid, Error, Result};

/// The largest block that warchain makes.
pub const MAX_BLOCK_BYTES: usize = 1 << 20;
/// The largest block accepted from other IPFS software, which wraps 1 MiB chunks in framing.
pub(crate) const MAX_FOREIGN_BLOCK_BYTES: usize = 2 << 20;

/// A hash function that can name a block. All give 32 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum HashKind {
    /// SHA2-256.
    #[default]
    #[serde(rename = "sha2-256")]
    Sha2_256 = 0x12,
    /// BLAKE2b with 256 bits of output.
    #[serde(rename = "blake2b-256")]
    Blake2b256 = 0xb220,
    /// BLAKE3.
    #[serde(rename = "blake3")]
    Blake3 = 0x1e,
}

impl HashKind {
    /// The function that `cid` was made with.
    pub fn of(cid: &Cid) -> Result<Self> {
        let hash = cid.hash();
        [Self::Sha2_256, Self::Blake2b256, Self::Blake3]
            .into_iter()
            .find(|kind| *kind as u64 == hash.code() && hash.size() == 32)
            .ok_or_else(|| {
                Error::Invalid(format!(
                    "{cid} uses multihash {:#x} of {} bytes; supported are sha2-256, blake2b-256 and blake3",
                    hash.code(),
                    hash.size()
                ))
            })
    }

    /// Hashes `data`.
    pub fn digest(self, data: &[u8]) -> [u8; 32] {
        match self {
            Self::Sha2_256 => sha256(data),
            Self::Blake3 => blake3::hash(data).into(),
            Self::Blake2b256 => {
                let mut digest = [0; 32];
                digest.copy_from_slice(blake2b_simd::Params::new().hash_length(32).hash(data).as_bytes());
                digest
            }
        }
    }

    /// The CIDv1 for a digest of this function.
    pub fn cid(self, codec: Codec, digest: &[u8; 32]) -> Cid {
        let hash = Multihash::wrap(self as u64, digest).expect("32 bytes fit a multihash");
        Cid::new_v1(codec as u64, hash)
    }
}

impl FromStr for HashKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "sha2-256" | "sha256" | "sha-256" => Ok(Self::Sha2_256),
            "blake2b-256" | "blake2b" => Ok(Self::Blake2b256),
            "blake3" => Ok(Self::Blake3),
            _ => {
                Err(Error::Invalid(format!("unknown hash {name:?}; choose sha2-256, blake2b-256 or blake3")))
            }
        }
    }
}

/// How a block's bytes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// Plain bytes, without links.
    Raw = 0x55,
    /// A protobuf node, as UnixFS uses.
    DagPb = 0x70,
    /// A canonical CBOR node.
    DagCbor = 0x71,
}

impl Codec {
    /// The codec of `cid`, if it is one that the store can follow links through.
    pub fn of(cid: &Cid) -> Option<Self> {
        [Self::Raw, Self::DagPb, Self::DagCbor].into_iter().find(|codec| *codec as u64 == cid.codec())
    }
}

/// Bytes together with a CID that is known to match them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    cid: Cid,
    data: Bytes,
}

impl Block {
    /// Names `data` by its hash.
    pub fn new(codec: Codec, hash: HashKind, data: impl Into<Bytes>) -> Result<Self> {
        let data = data.into();
        if data.len() > MAX_BLOCK_BYTES {
            return Err(Error::Invalid(format!(
                "a block of {} bytes is over the limit of {MAX_BLOCK_BYTES}",
                data.len()
            )));
        }
        Ok(Self { cid: hash.cid(codec, &hash.digest(&data)), data })
    }

    /// Accepts `data` only if it hashes to `cid`.
    pub fn verified(cid: Cid, data: impl Into<Bytes>) -> Result<Self> {
        let data = data.into();
        if data.len() > MAX_FOREIGN_BLOCK_BYTES {
            return Err(Error::Invalid(format!(
                "block {cid} is over the limit of {MAX_FOREIGN_BLOCK_BYTES} bytes"
            )));
        }
        let matches = match Self::inline(&cid) {
            Some(inline) => inline.data == data,
            None => HashKind::of(&cid)?.digest(&data) == cid.hash().digest(),
        };
        if !matches {
            return Err(Error::Invalid(format!("the bytes of block {cid} do not match its hash")));
        }
        Ok(Self { cid, data })
    }

    /// Names bytes from other IPFS software, given the codes of their codec and multihash.
    pub fn named(codec: u64, hash: u64, data: Bytes) -> Result<Self> {
        let blank = Multihash::wrap(hash, &[0; 32]).expect("32 bytes fit a multihash");
        let hash = HashKind::of(&Cid::new_v1(codec, blank))?;
        if data.len() > MAX_FOREIGN_BLOCK_BYTES {
            return Err(Error::Invalid(format!(
                "a block is over the limit of {MAX_FOREIGN_BLOCK_BYTES} bytes"
            )));
        }
        let cid = Cid::new_v1(codec, *hash.cid(Codec::Raw, &hash.digest(&data)).hash());
        Ok(Self { cid, data })
    }

    /// The block that an identity CID carries within itself.
    pub fn inline(cid: &Cid) -> Option<Self> {
        (cid.hash().code() == IDENTITY_HASH)
            .then(|| Self { cid: *cid, data: Bytes::copy_from_slice(cid.hash().digest()) })
    }

    /// The same bytes under `cid`, if that has the same hash.
    pub(crate) fn renamed(self, cid: &Cid) -> Option<Self> {
        (self.cid.hash() == cid.hash()).then_some(Self { cid: *cid, ..self })
    }

    pub(crate) fn hash_and_digest(&self) -> Result<(HashKind, [u8; 32])> {
        let (hash, mut digest) = (HashKind::of(&self.cid)?, [0; 32]);
        digest.copy_from_slice(self.cid.hash().digest());
        Ok((hash, digest))
    }

    /// The block's name.
    pub fn cid(&self) -> &Cid {
        &self.cid
    }

    /// The block's bytes.
    pub fn data(&self) -> &Bytes {
        &self.data
    }
}

/// The SHA-256 of `data`.
pub fn sha256(data: &[u8]) -> [u8; 32] {
    let mut digest = [0; 32];
    digest.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, data).as_ref());
    digest
}

/// The first eight bytes of a digest, as indexes key it. Such keys can be made to collide, so a
/// match is only ever a candidate.
pub fn short_key(digest: &[u8]) -> u64 {
    digest.first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

/// The [`short_key`] of the digest in `cid`.
pub(crate) fn key_of(cid: &Cid) -> u64 {
    short_key(cid.hash().digest())
}
