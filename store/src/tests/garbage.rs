use std::thread;

use super::*;
use crate::dag::list::List;
use crate::{Cid, Collected, Error, Result};

/// Blocks under one root, the root last.
fn tree(seeds: std::ops::Range<u64>) -> (Cid, Vec<Block>) {
    let mut blocks: Vec<Block> = seeds.map(|seed| raw(seed, 3_000)).collect();
    let leaves: Vec<Cid> = blocks.iter().map(|block| *block.cid()).collect();
    (List::write(leaves, HashKind::Sha2_256, &mut blocks).unwrap().root, blocks)
}

fn collect_unpinned(store: &Store) -> Result<Collected> {
    gc::collect(store, |marker| {
        store.roots().list("pins")?.iter().try_for_each(|(_, root)| marker.keep(root))
    })
}

fn readable(store: &Store, blocks: &[Block]) -> usize {
    blocks.iter().filter(|block| store.get(block.cid()).is_ok()).count()
}

#[test]
fn only_unreferenced_blocks_go() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let ((root, kept), (_, dropped)) = (tree(0..10), tree(8..20));
    drop(store.put(kept.iter().chain(&dropped)).unwrap());
    store.roots().set("pins", "kept", &root).unwrap();

    let collected = collect_unpinned(&store).unwrap();
    assert_eq!(collected.blocks_removed, 11);
    assert!(collected.bytes_freed > 30_000);
    assert_eq!((readable(&store, &kept), readable(&store, &dropped)), (11, 2));
    assert_eq!(collect_unpinned(&store).unwrap(), Collected::default());
}

#[test]
fn a_missing_live_block_stops_the_collection() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let ((root, blocks), garbage) = (tree(0..3), raw(50, 10));
    drop(store.put(blocks[1..].iter().chain([&garbage])).unwrap());
    store.roots().set("pins", "broken", &root).unwrap();
    assert!(matches!(collect_unpinned(&store), Err(Error::Missing(_))));
    assert!(store.get(garbage.cid()).is_ok());
}

#[test]
fn garbage_that_a_running_put_has_reused_stays() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let (_, blocks) = tree(0..5);
    drop(store.put(&blocks).unwrap());
    let running = store.put(&blocks).unwrap();
    assert_eq!(running.new_blocks(), 0);
    collect_unpinned(&store).unwrap();
    assert_eq!(readable(&store, &blocks), 6);
    drop(running);
    collect_unpinned(&store).unwrap();
    assert_eq!(readable(&store, &blocks), 0);
}

#[test]
fn a_put_that_ends_after_the_marking_keeps_its_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let (root, blocks) = tree(0..5);
    drop(store.put(&blocks).unwrap());
    let put_during_marking = |_: &mut crate::Marker| {
        let _written = store.put(&blocks)?;
        store.roots().set("pins", "late", &root)
    };
    gc::collect(&store, put_during_marking).unwrap();
    assert_eq!(readable(&store, &blocks), 6);
}

#[test]
fn puts_and_collections_interleave_without_loss() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    thread::scope(|scope| {
        let putter = scope.spawn(|| {
            for round in 0..40 {
                // Each tree first goes in unpinned, so that the pinned put races to reuse garbage.
                let (root, blocks) = tree(round * 4..round * 4 + 6);
                drop(store.put(&blocks).unwrap());
                let _written = store.put(&blocks).unwrap();
                store.roots().set("pins", &round.to_string(), &root).unwrap();
            }
        });
        while !putter.is_finished() {
            collect_unpinned(&store).unwrap();
        }
    });
    collect_unpinned(&store).unwrap();
    for round in 0..40 {
        assert_eq!(readable(&store, &tree(round * 4..round * 4 + 6).1), 7);
    }
    assert_eq!(pack_paths(folder.path()).len(), 1);
}
