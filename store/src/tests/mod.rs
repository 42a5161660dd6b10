mod compress;
mod dag;
mod directories;
mod expansion;
mod garbage;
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
    Block::new(Codec::Raw, HashKind::Sha2_256, noise(seed, length)).unwrap()
}

fn pack_paths(folder: &Path) -> Vec<PathBuf> {
    let packs = folder.join("packs");
    crate::pack::names_in(&packs).unwrap().iter().map(|name| packs.join(name)).collect()
}
