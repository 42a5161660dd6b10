//! The dag-pb codec. Names are bytes, since Kubo stores a file name that is not UTF-8 as it is.

use bytes::Bytes;
use unsigned_varint::{decode, encode};

use super::BlockSink;
use crate::cids::take_cid;
use crate::{Block, Cid, Codec, Error, HashKind, Result};

// Each is a protobuf field number followed by three bits of wire type.
const NODE_DATA: u8 = 1 << 3 | 2;
const NODE_LINK: u8 = 2 << 3 | 2;
const LINK_CID: u8 = 1 << 3 | 2;
const LINK_NAME: u8 = 2 << 3 | 2;
const LINK_SIZE: u8 = 3 << 3;

/// A named link, as a directory lists a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The name, in no particular encoding.
    pub name: Bytes,
    /// What it names.
    pub cid: Cid,
    /// The size of the blocks below, as their writer states it. Readers must not rely on it.
    pub dag_size: u64,
}

impl Link {
    /// A link to the same place under another name.
    pub fn named(self, name: impl Into<Bytes>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// `None` if it is malformed, and an error if only its CID cannot be read.
    fn decode(block: &Bytes, mut fields: &[u8]) -> Option<Result<Self>> {
        let (mut cid, mut name, mut dag_size) = (None, Bytes::new(), 0);
        while let Some(&tag) = fields.split_off_first() {
            match tag {
                LINK_CID => cid = Some(take_cid(&mut take_bytes(&mut fields)?)),
                LINK_NAME => name = block.slice_ref(take_bytes(&mut fields)?),
                LINK_SIZE => dag_size = take_number(&mut fields)?,
                _ => return None,
            }
        }
        Some(cid?.map(|cid| Self { name, cid, dag_size }))
    }

    fn encode(&self) -> Vec<u8> {
        let mut fields = Vec::with_capacity(64 + self.name.len());
        push_bytes(&mut fields, LINK_CID, &self.cid.to_bytes());
        push_bytes(&mut fields, LINK_NAME, &self.name);
        push_number(&mut fields, LINK_SIZE, self.dag_size);
        fields
    }
}

/// A dag-pb block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PbNode {
    /// Its links, in the order stored.
    pub links: Vec<Link>,
    /// What it says of itself; for UnixFS, a `Data` message.
    pub data: Bytes,
}

impl PbNode {
    /// Decodes `block`, whatever codec its CID names.
    pub fn from_block(block: &Block) -> Result<Self> {
        let cid = block.cid();
        Self::decode(block.data())
            .ok_or_else(|| Error::Invalid(format!("block {cid} is not dag-pb")))?
            .map_err(|cause| Error::Invalid(format!("in block {cid}, {cause}")))
    }

    fn decode(block: &Bytes) -> Option<Result<Self>> {
        let (mut fields, mut links, mut data) = (&block[..], Vec::new(), None);
        while let Some(&tag) = fields.split_off_first() {
            match tag {
                NODE_LINK => match Link::decode(block, take_bytes(&mut fields)?)? {
                    Ok(link) => links.push(link),
                    Err(error) => return Some(Err(error)),
                },
                NODE_DATA if data.is_none() => data = Some(block.slice_ref(take_bytes(&mut fields)?)),
                _ => return None,
            }
        }
        Some(Ok(Self { links, data: data.unwrap_or_default() }))
    }

    /// The node's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut fields = Vec::new();
        self.links.iter().for_each(|link| push_bytes(&mut fields, NODE_LINK, &link.encode()));
        push_bytes(&mut fields, NODE_DATA, &self.data);
        fields
    }

    /// Stores the node, and returns a link to it that has no name yet.
    pub fn write(&self, hash: HashKind, sink: &mut impl BlockSink) -> Result<Link> {
        let block = Block::new(Codec::DagPb, hash, self.encode())?;
        sink.put(&block)?;
        let below = self.links.iter().map(|link| link.dag_size);
        let dag_size = below.fold(block.data().len() as u64, u64::saturating_add);
        Ok(Link { name: Bytes::new(), cid: *block.cid(), dag_size })
    }
}

fn take_number(fields: &mut &[u8]) -> Option<u64> {
    let (number, rest) = decode::u64(fields).ok()?;
    *fields = rest;
    Some(number)
}

fn take_bytes<'a>(fields: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_number(fields)?).ok()?;
    fields.split_off(..length)
}

fn push_number(fields: &mut Vec<u8>, tag: u8, number: u64) {
    fields.push(tag);
    fields.extend_from_slice(encode::u64(number, &mut Default::default()));
}

fn push_bytes(fields: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    push_number(fields, tag, bytes.len() as u64);
    fields.extend_from_slice(bytes);
}
