//! One block as a frame holds it: whole, or as a delta.

use bytes::Bytes;
use cid::Version;

use super::delta;
use crate::block::key_of;
use crate::dag::car::push_length;
use crate::{Block, Cid, Codec, HashKind};

/// No CID starts with this byte.
const DELTA_MARK: u8 = 0;
/// Digests do not compress, and are much of what a small block costs. Readers hash the block anyway.
const SHORT_DIGEST_BYTES: u8 = 8;
/// From this size a block keeps its whole CID, so that it can be sent to a peer without being hashed.
const LARGE_BLOCK_BYTES: usize = 64 << 10;

/// Nothing in a section that was read has been checked against its hash.
#[derive(Clone)]
pub(crate) struct Section {
    /// The block's CID, perhaps with only the start of its digest.
    name: Cid,
    pub base: Option<Cid>,
    /// The block's bytes, or the delta if there is a base.
    pub data: Bytes,
}

impl Section {
    pub fn whole(block: &Block) -> Self {
        let cid = *block.cid();
        let is_shortened = cid.version() == Version::V1
            && cid.hash().code() == HashKind::Sha2_256 as u64
            && block.data().len() < LARGE_BLOCK_BYTES;
        let name = if is_shortened {
            Cid::new_v1(cid.codec(), cid.hash().truncate(SHORT_DIGEST_BYTES))
        } else {
            cid
        };
        Self { name, base: None, data: block.data().clone() }
    }

    pub fn delta(block: &Block, base: &Cid, delta: Vec<u8>) -> Self {
        Self { base: Some(*base), data: delta.into(), ..Self::whole(block) }
    }

    /// `bytes` is all that follows the section's length.
    pub fn decode(bytes: Bytes) -> Option<Self> {
        let (mut rest, mut base) = (&bytes[..], None);
        if let [DELTA_MARK, marked @ ..] = rest {
            rest = marked;
            base = Some(Cid::read_bytes(&mut rest).ok()?);
        }
        let name = Cid::read_bytes(&mut rest).ok()?;
        Some(Self { name, base, data: bytes.slice_ref(rest) })
    }

    pub fn encode(&self, frame: &mut Vec<u8>) {
        let base_bytes = self.base.map_or(0, |base| 1 + base.encoded_len());
        push_length(frame, base_bytes + self.name.encoded_len() + self.data.len());
        frame.extend(self.base.map(|_| DELTA_MARK));
        for cid in self.base.iter().chain([&self.name]) {
            cid.write_bytes(&mut *frame).expect("a Vec takes any write");
        }
        frame.extend_from_slice(&self.data);
    }

    pub fn key(&self) -> u64 {
        key_of(&self.name)
    }

    /// The block's size if it is content, as opposed to a node that links content.
    pub fn raw_block_bytes(&self) -> u32 {
        match (Codec::of(&self.name), self.base) {
            (Some(Codec::Raw), None) => self.data.len() as u32,
            (Some(Codec::Raw), Some(_)) => delta::target_bytes(&self.data).unwrap_or(0) as u32,
            _ => 0,
        }
    }

    /// Whether this may be the block with the hash in `cid`, whatever the codec.
    pub fn may_be(&self, cid: &Cid) -> bool {
        self.name.hash().code() == cid.hash().code()
            && cid.hash().digest().starts_with(self.name.hash().digest())
    }

    /// Whether it is whole, and has all of the hash in `cid`.
    pub fn is_named(&self, cid: &Cid) -> bool {
        self.base.is_none() && self.name.hash() == cid.hash()
    }

    /// `data` as the block that this section names, if it has the right hash.
    pub fn verified(&self, data: Bytes) -> Option<Block> {
        if self.name.hash().size() != SHORT_DIGEST_BYTES {
            return Block::verified(self.name, data).ok();
        }
        Block::named(self.name.codec(), self.name.hash().code(), data).ok().filter(|it| self.may_be(it.cid()))
    }

    /// The block, if it is whole and intact.
    pub fn whole_block(&self) -> Option<Block> {
        self.base.is_none().then(|| self.verified(self.data.clone())).flatten()
    }
}
