//! What the validator has signed, read from the packs' bytes and not through the product's index.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use warchain_ledger::chain::{Header, QuorumCertificate};

use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Block, Cid, Codec};

use super::disk::Image;

/// The certificates in any of `images`, with their headers. One in a draft or in a pack that
/// nothing refers to counts too: it was signed all the same.
fn certificates(images: &[&Image]) -> BTreeMap<Cid, (Cid, Header)> {
    let packs = images.iter().flat_map(|image| image.files_in("packs"));
    let blocks: HashMap<Cid, Block> =
        packs.flat_map(|(_, pack)| blocks_in(pack)).map(|block| (*block.cid(), block)).collect();
    let is_certificate = |block: &&Block| {
        Codec::of(block.cid()) == Some(Codec::DagCbor)
            && cbor::type_of(block).as_deref() == Some(QuorumCertificate::TYPE)
    };
    let with_header = |block: &Block| {
        let header = QuorumCertificate::from_block(block).unwrap().header;
        Some((*block.cid(), (header, Header::from_block(blocks.get(&header)?).unwrap())))
    };
    blocks.values().filter(is_certificate).filter_map(with_header).collect()
}

/// The whole blocks before the first fault.
fn blocks_in(pack: &[u8]) -> Vec<Block> {
    let mut stream = Vec::new();
    _ = zstd::Decoder::new(pack).unwrap().read_to_end(&mut stream);
    let mut rest = &stream[..];
    let sections = std::iter::from_fn(|| {
        let (length, after) = unsigned_varint::decode::usize(rest).ok()?;
        let (section, after) = after.split_at_checked(length)?;
        rest = after;
        Some(section)
    });
    let block = |mut section: &[u8]| {
        let name = Cid::read_bytes(&mut section).ok()?;
        let block = Block::named(name.codec(), name.hash().code(), section.to_vec().into()).ok()?;
        block.cid().hash().digest().starts_with(name.hash().digest()).then_some(block)
    };
    sections.skip(1).filter_map(block).collect()
}

/// The headers that have a certificate in `image`.
pub fn signed_headers(image: &Image) -> Vec<Cid> {
    certificates(&[image]).into_values().map(|(cid, _)| cid).collect()
}

pub fn assert_one_certificate_for_each_height(images: &[&Image]) {
    let mut heights = HashMap::new();
    for (certificate, (_, header)) in certificates(images) {
        let other = heights.insert((header.validators, header.height), certificate);
        assert_eq!(other, None, "height {} also has {certificate}", header.height);
    }
    assert!(!heights.is_empty(), "no certificate was found");
}
