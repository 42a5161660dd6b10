//! What the targets in `fuzz/` do with their input. None may panic, hang or fill the memory.

use std::io::Read;

use crate::dag::car::CarReader;
use crate::dag::extent::Extent;
use crate::dag::unixfs::FileReader;
use crate::dag::{self, BlockSource, cbor, directory};
use crate::pack::{Contents, Dictionary, Frame, delta};
use crate::{Block, Cid, Codec, Error, HashKind, Result};

struct Blocks(Vec<Block>);

impl BlockSource for Blocks {
    fn block(&self, cid: &Cid) -> Result<Block> {
        let found = self.0.iter().find(|block| block.cid() == cid).cloned();
        found.or_else(|| Block::inline(cid)).ok_or_else(|| Error::Missing((*cid).into()))
    }
}

/// A CAR and the DAGs in it. The input is also tried as one block, so that the fuzzer need not find a valid
/// hash.
pub fn car(data: &[u8]) {
    let bare =
        [Codec::DagPb, Codec::DagCbor].map(|codec| Block::new(codec, HashKind::Sha2_256, data.to_vec()));
    let mut blocks = Blocks(bare.into_iter().flatten().collect());
    if let Ok(mut reader) = CarReader::new(data) {
        blocks.0.extend(std::iter::from_fn(|| reader.next_block().ok().flatten()));
    }
    for block in &blocks.0 {
        _ = (dag::links(block), cbor::type_of(block), directory::entries(&blocks, block.cid()));
        _ = Extent::measure(&blocks, block.cid()).and_then(|extent| extent.check());
        _ = FileReader::open(&blocks, block.cid())
            .map(|file| file.take(1 << 20).read_to_end(&mut Vec::new()));
    }
}

/// A pack, its table, a dictionary, a delta, and the content of one frame.
pub fn pack(data: &[u8]) {
    _ = (Contents::decode(data, 1), Contents::decode(data, 2), Contents::from_frames(data));
    _ = (delta::apply(data, data), Dictionary::decode(data.to_vec()));
    let frame = Frame::decode(&zstd::bulk::compress(data, -5).expect("memory can be compressed"), &[]);
    for block in frame.sections().filter_map(|section| section.whole_block()) {
        assert!(frame.find(block.cid()).next().is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_targets_take_a_stream_that_is_cut_anywhere() {
        let block = Block::new(Codec::Raw, HashKind::Sha2_256, b"content".to_vec()).unwrap();
        let mut stream = dag::car::header(&[*block.cid()]).unwrap();
        dag::car::push_section(&mut stream, &block);
        for end in 0..=stream.len() {
            [car, pack]
                .iter()
                .for_each(|target| [&stream[..end], &stream[end..]].into_iter().for_each(target));
        }
    }
}
