mod compress;
mod dag;
mod deltas;
mod dictionaries;
mod directories;
mod expansion;
mod garbage;
mod index;
mod memory;
mod packs;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

use crate::{Block, Codec, HashKind, Lock, Store, check, gc};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn open(folder: &Path) -> Store {
    Store::open_for_writing(Lock::acquire(folder).unwrap()).unwrap()
}

/// Bytes that do not compress.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn raw(seed: u64, length: usize) -> Block {
    block(noise(seed, length))
}

fn block(data: Vec<u8>) -> Block {
    Block::new(Codec::Raw, HashKind::Sha2_256, data).unwrap()
}

fn pack_paths(folder: &Path) -> Vec<PathBuf> {
    let packs = folder.join("packs");
    crate::pack::names_in(&packs).unwrap().iter().map(|name| packs.join(name)).collect()
}

fn flip(path: &Path, at: usize) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[at] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_readable(store: &Store, blocks: &[Block]) {
    store.clear_cache();
    for (number, block) in blocks.iter().enumerate() {
        assert!(
            store.has(block.cid()).unwrap() && store.get(block.cid()).unwrap() == *block,
            "block {number}"
        );
    }
}

/// Whether any frame or dictionary has `text`, once it is decompressed.
fn packs_contain(store: &Store, text: &[u8]) -> bool {
    let has_text = |data: &[u8]| memchr::memmem::find(data, text).is_some();
    store.pack_sizes().unwrap().iter().any(|pack| {
        let path = store.packs_folder().join(&pack.name);
        crate::pack::Contents::read(&path).unwrap().frames.iter().any(|entry| {
            let stored =
                store.reader().pack_reader(&path, pack.number).frame(entry.offset, entry.length).unwrap();
            stored.frame.sections().any(|it| has_text(&it.data))
                || stored.dictionary.is_some_and(|it| has_text(&it.content))
        })
    })
}
