//! Bitswap's protobuf message.

use bytes::Bytes;
use prost::Message as _;
use unsigned_varint::{decode, encode};
use warchain_store::{Block, Cid};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Message {
    #[prost(message, optional, tag = "1")]
    pub wantlist: Option<Wantlist>,
    #[prost(message, repeated, tag = "3")]
    pub payload: Vec<Payload>,
    #[prost(message, repeated, tag = "4")]
    pub presences: Vec<Presence>,
    /// warchain's own: a zstd frame of a message with blocks, which stands for this whole message.
    #[prost(bytes = "bytes", tag = "100")]
    pub compressed: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Wantlist {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Entry>,
    /// Whether these replace all earlier wants.
    #[prost(bool, tag = "2")]
    pub full: bool,
    /// warchain's own: whether the blocks may come compressed. Other programs skip a field that they do not know.
    #[prost(bool, tag = "100")]
    pub accepts_zstd: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    pub cid: Bytes,
    #[prost(int32, tag = "2")]
    pub priority: i32,
    #[prost(bool, tag = "3")]
    pub cancel: bool,
    /// On the wire an enum: 0 wants the block, and 1 asks only whether the peer has it.
    #[prost(bool, tag = "4")]
    pub only_presence: bool,
    #[prost(bool, tag = "5")]
    pub send_dont_have: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Payload {
    /// A CID without its digest.
    #[prost(bytes = "bytes", tag = "1")]
    pub prefix: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub data: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Presence {
    #[prost(bytes = "bytes", tag = "1")]
    pub cid: Bytes,
    /// On the wire an enum: 0 is HAVE, and 1 is DONT_HAVE.
    #[prost(bool, tag = "2")]
    pub lacks: bool,
}

impl Message {
    pub fn wanting(entries: Vec<Entry>) -> Self {
        Self { wantlist: Some(Wantlist { entries, ..Wantlist::default() }), ..Self::default() }
    }

    pub fn to_frame(&self) -> Vec<u8> {
        self.encode_length_delimited_to_vec()
    }
}

impl Entry {
    pub fn cancelling(cid: Bytes) -> Self {
        Self { cid, cancel: true, ..Self::default() }
    }
}

impl Presence {
    pub fn new(cid: &Cid, lacks: bool) -> Self {
        Self { cid: cid.to_bytes().into(), lacks }
    }
}

impl Payload {
    /// `cid` is spelt as the peer asked for it.
    pub fn new(cid: &Cid, data: Bytes) -> Self {
        let numbers = [cid.version().into(), cid.codec(), cid.hash().code(), cid.hash().size().into()];
        let prefix =
            numbers.iter().flat_map(|number| encode::u64(*number, &mut encode::u64_buffer()).to_vec());
        Self { prefix: prefix.collect(), data }
    }

    /// A block is named by hashing it, so wrong bytes come out as a block that nobody wanted.
    pub fn into_block(self) -> Option<Block> {
        let (_version, rest) = decode::u64(&self.prefix).ok()?;
        let (codec, rest) = decode::u64(rest).ok()?;
        let (hash, _) = decode::u64(rest).ok()?;
        Block::named(codec, hash, self.data).ok()
    }
}

/// A CID in a fifth of the space, the same for v0 and v1.
pub(crate) type Key = u128;

pub(crate) fn key_of(cid: &Cid) -> Key {
    let digest = cid.hash().digest();
    let start = match digest.first_chunk() {
        Some(start) if digest.len() == 32 => *start,
        _ => *warchain_store::sha256(digest).first_chunk().expect("a hash has 32 bytes"),
    };
    u128::from_le_bytes(start) ^ u128::from(cid.codec()) ^ u128::from(cid.hash().code()) << 64
}

#[cfg(test)]
mod tests {
    use super::*;
    use warchain_store::{Codec, HashKind};

    const DIGEST: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

    fn hello() -> Block {
        Block::new(Codec::Raw, HashKind::Sha2_256, &b"hello"[..]).unwrap()
    }

    #[test]
    fn the_bytes_on_the_wire_are_those_of_the_specification() {
        let cid = hello().cid().to_bytes().into();
        let want = Entry { cid, priority: 7, cancel: false, only_presence: true, send_dont_have: true };
        let frame = Message::wanting(vec![want]).to_frame();
        assert_eq!(hex::encode(frame), format!("300a2e0a2c0a2401551220{DIGEST}100720012801"));

        let answer = Message {
            wantlist: None,
            payload: vec![Payload::new(hello().cid(), hello().data().clone())],
            presences: vec![Presence::new(hello().cid(), true)],
            compressed: Bytes::new(),
        };
        let expected = format!("391a0d0a0401551220120568656c6c6f22280a2401551220{DIGEST}1001");
        assert_eq!(hex::encode(answer.to_frame()), expected);
    }

    #[test]
    fn a_block_is_named_by_its_bytes() {
        let sent = |data: &'static [u8]| Payload::new(hello().cid(), data.into()).into_block().unwrap();
        assert_eq!(sent(b"hello"), hello());
        assert_ne!(sent(b"hullo").cid(), hello().cid());
        assert_eq!(Payload { prefix: vec![1, 0x55].into(), data: Bytes::new() }.into_block(), None);
    }
}
