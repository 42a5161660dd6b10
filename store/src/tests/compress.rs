use std::collections::HashSet;

use super::*;
use crate::compress::{batches, compress};
use crate::pack::{Contents, Effort};

/// Pages that repeat each other, but only from further away than a fast frame reaches.
fn pages() -> Vec<Block> {
    let page = |number: u64| hex::encode([noise(number % 16, 10_000), noise(100 + number, 50)].concat());
    Vec::from_iter((0..120).map(|number| Block::new(Codec::Raw, HashKind::Sha2_256, page(number)).unwrap()))
}

fn compress_all(store: &Store) {
    batches(store, u64::MAX)
        .unwrap()
        .iter()
        .for_each(|batch| _ = compress(store, batch, 2, &|_| None, &|| true).unwrap().unwrap());
}

fn count_frames(folder: &Path, effort: Effort) -> usize {
    let frames = pack_paths(folder).into_iter().flat_map(|path| Contents::read(&path).unwrap().frames);
    frames.filter(|frame| frame.effort == effort).count()
}

#[test]
fn packs_shrink_once_and_only_a_frame_that_loses_a_block_is_compressed_again() {
    let (folder, pages) = (tempfile::tempdir().unwrap(), pages());
    let store = open(folder.path());
    drop(store.put(&pages).unwrap());
    let before = store.usage().unwrap();
    compress_all(&store);
    let (after, frames) = (store.usage().unwrap(), count_frames(folder.path(), Effort::High));
    assert!(after.pack_bytes < before.pack_bytes * 6 / 10, "{after:?} against {before:?}");
    assert_eq!((after.blocks, after.content_bytes), (before.blocks, before.content_bytes));
    assert!(batches(&store, u64::MAX).unwrap().is_empty());

    gc::collect(&store, |marker| pages[1..].iter().try_for_each(|page| marker.keep(page.cid()))).unwrap();
    assert_eq!(count_frames(folder.path(), Effort::High), frames - 1);
    store.clear_cache();
    assert!(!store.has(pages[0].cid()).unwrap());
    pages[1..].iter().for_each(|page| assert_eq!(store.get(page.cid()).unwrap(), *page));
}

#[test]
fn an_interrupted_rewrite_and_a_writers_pack_are_left_as_they_were() {
    let (folder, pages) = (tempfile::tempdir().unwrap(), pages());
    let store = open(folder.path());
    drop(store.put(&pages[..60]).unwrap());
    let (_in_use, before) = (store.put(&pages[60..]).unwrap(), pack_paths(folder.path()));
    let (batch, frames) =
        (batches(&store, u64::MAX).unwrap().remove(0), std::sync::atomic::AtomicU32::new(0));
    let for_two_frames = || frames.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2;
    assert_eq!(compress(&store, &batch, 1, &|_| None, &for_two_frames).unwrap(), None);
    assert_eq!(store.packs_folder().read_dir().unwrap().count(), 2);
    assert_eq!(store.put(&pages[..1]).unwrap().new_blocks(), 0);

    compress_all(&store);
    let kept = HashSet::<_>::from_iter(pack_paths(folder.path()));
    assert_eq!((kept.len(), before.iter().filter(|it| kept.contains(*it)).count()), (2, 1));
    pages.iter().for_each(|page| assert_eq!(store.get(page.cid()).unwrap(), *page));
}

#[test]
fn batches_keep_to_their_size_and_one_whose_pack_was_replaced_is_given_up() {
    let (folder, pages) = (tempfile::tempdir().unwrap(), pages());
    let store = open(folder.path());
    pages.chunks(40).for_each(|some| drop(store.put(some).unwrap()));
    assert_eq!(batches(&store, 1).unwrap().len(), 3);
    let [batch] = &batches(&store, u64::MAX).unwrap()[..] else { panic!("not one batch") };
    gc::collect(&store, |marker| pages[10..].iter().try_for_each(|page| marker.keep(page.cid()))).unwrap();
    assert_eq!(compress(&store, batch, 1, &|_| None, &|| true).unwrap(), None);
}
