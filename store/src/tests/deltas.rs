use std::collections::HashSet;
use std::fs;

use proptest::prelude::*;

use super::*;
use crate::compress::{batches, compress};
use crate::index::Posting;
use crate::pack::{Contents, delta, locations};
use crate::{AccessFilter, Cid, Error, Result, purge};

const PAGE_BYTES: usize = 20_000;

/// Each version has a line of its own, in the middle of text that all have.
fn version(page: u64, number: u64) -> Block {
    let text = hex::encode(noise(page, PAGE_BYTES / 2)).into_bytes();
    let line = format!("the line of page {page} in version {number}");
    block([&text[..9_000], line.as_bytes(), &text[9_000..]].concat())
}

fn put_version(store: &Store, block: &Block, earlier: Option<&Block>) -> crate::Written {
    let writer = store.writer().unwrap();
    let mut frames = writer.frame_writer();
    frames.put_version(block, || store.base_for(earlier?.cid()).unwrap()).unwrap();
    frames.finish().unwrap();
    writer.finish().unwrap()
}

/// One pack for each version.
fn history(store: &Store, count: u64) -> Vec<Block> {
    let versions = Vec::from_iter((0..count).map(|number| version(1, number)));
    for (number, block) in versions.iter().enumerate() {
        drop(put_version(store, block, versions[..number].last()));
    }
    versions
}

fn place(store: &Store, block: &Block) -> Posting {
    store.reader().first_place(block.cid()).unwrap().unwrap()
}

fn pack_of(store: &Store, block: &Block) -> PathBuf {
    store
        .packs_folder()
        .join(locations::pack_name(store.index(), place(store, block).owner).unwrap().unwrap())
}

fn count_whole(store: &Store, blocks: &[Block]) -> usize {
    blocks.iter().filter(|block| !locations::is_delta(&place(store, block))).count()
}

fn keep_only(store: &Store, blocks: &[Block]) -> Result<crate::Collected> {
    gc::collect(store, |marker| blocks.iter().try_for_each(|block| marker.keep(block.cid())))
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_delta_gives_its_target_and_no_other_bytes_make_it_panic(
        parts in prop::collection::vec((0..6u64, 0..300usize, any::<bool>()), 0..12),
        junk in prop::collection::vec(any::<u8>(), 0..40),
    ) {
        let base = Vec::from_iter(parts.iter().filter(|it| it.2).flat_map(|(seed, length, _)| noise(*seed, *length)));
        let target = Vec::from_iter(parts.iter().rev().flat_map(|(seed, length, _)| noise(*seed, *length)));
        let encoded = delta::encode(&base, &target, usize::MAX).unwrap();
        prop_assert_eq!(delta::apply(&base, &encoded), Some(target));
        prop_assert_eq!(delta::apply(&base, &junk).filter(|it| Some(it.len()) != delta::target_bytes(&junk)), None);
    }
}

#[test]
fn a_read_needs_two_frames_however_long_the_history_and_a_base_has_at_most_31_deltas() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let versions = history(&store, 70);
    let whole = (0..70).filter(|number| count_whole(&store, &versions[*number..=*number]) == 1);
    assert_eq!(Vec::from_iter(whole), [0, 32, 64]);
    for block in &versions {
        store.clear_cache();
        assert_eq!(store.get(block.cid()).unwrap(), *block);
        assert!(store.shared.caches.frames.len() <= 2);
        assert_eq!(store.get_for_peer(block.cid()).unwrap(), block.data());
    }
    assert_eq!(
        store.usage().unwrap().content_bytes,
        versions.iter().map(|it| it.data().len() as u64).sum::<u64>()
    );
    assert_eq!(store.put(&versions).unwrap().new_blocks(), 0);
}

#[test]
fn when_a_base_is_collected_or_erased_the_next_version_takes_its_place() {
    let erase = |store: &Store, versions: &[Block]| {
        store.ban([versions[0].hash_and_digest().unwrap().1]);
        purge::purge(store).unwrap();
    };
    let collect = |store: &Store, versions: &[Block]| _ = keep_only(store, &versions[1..]).unwrap();
    for remove_first in [erase, collect] {
        let folder = tempfile::tempdir().unwrap();
        let store = open(folder.path());
        let versions = history(&store, 10);
        remove_first(&store, &versions);
        assert!(store.reader().first_place(versions[0].cid()).unwrap().is_none());
        assert!(
            !packs_contain(&store, b"page 1 in version 0") && packs_contain(&store, b"page 1 in version 1")
        );
        assert_eq!(count_whole(&store, &versions[1..]), 1);
        assert_readable(&store, &versions[1..]);
    }
}

#[test]
fn a_base_stays_while_a_delta_on_it_cannot_be_rewritten() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let (first, second, other) = (version(1, 0), version(1, 1), raw(9, 10));
    drop(put_version(&store, &first, None));
    let writer = store.writer().unwrap();
    let mut frames = writer.frame_writer();
    frames.put_version(&second, || Some(*first.cid())).unwrap();
    frames.put(&other).unwrap();
    frames.finish().unwrap();
    drop(writer.finish().unwrap());

    // This leases the delta's pack, and not the base's.
    let (running, kept) = (store.put([&other]).unwrap(), [second]);
    keep_only(&store, &kept).unwrap();
    assert_readable(&store, &kept);
    drop(running);
    keep_only(&store, &kept).unwrap();
    assert_readable(&store, &kept);
    assert_eq!(store.usage().unwrap().blocks, 1);
}

#[test]
fn a_put_keeps_gc_from_its_base_and_fails_if_that_is_erased() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    for (page, is_erased) in [(1, false), (2, true)] {
        let (first, second) = (version(page, 0), version(page, 1));
        drop(put_version(&store, &first, None));
        let writer = store.writer().unwrap();
        let mut frames = writer.frame_writer();
        frames.put_version(&second, || Some(*first.cid())).unwrap();
        keep_only(&store, &[]).unwrap();
        store.ban(is_erased.then(|| first.hash_and_digest().unwrap().1));
        purge::purge(&store).unwrap();
        frames.finish().unwrap();
        assert_eq!(matches!(writer.finish(), Err(Error::Stopped(_))), is_erased);
        store.clear_cache();
        assert_eq!(
            (store.has(second.cid()).unwrap(), store.get(second.cid()).is_ok()),
            (!is_erased, !is_erased)
        );
    }
}

#[test]
fn deltas_are_missing_while_their_base_is_and_return_with_it() {
    for is_deleted in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let store = open(folder.path());
        let versions = history(&store, 4);
        let path = pack_of(&store, &versions[0]);
        if is_deleted {
            fs::remove_file(&path).unwrap();
            check::forget_vanished_packs(&store).unwrap();
        } else {
            flip(&path, 5_000);
            assert!(matches!(store.get_from_disk(versions[3].cid()), Err(Error::Damaged(_))));
            let scan = check::scan(&store, &|_, _| ()).unwrap();
            assert_eq!(
                Vec::from_iter(scan.damage.iter().map(|it| &it.pack[..])),
                [path.file_name().unwrap()]
            );
            assert!(versions.iter().all(|it| !scan.is_intact(&store, it.cid()).unwrap()));
            check::quarantine(&store, &scan.damage).unwrap();
        }
        assert!(versions.iter().all(|it| !store.has(it.cid()).unwrap()));
        // A rewrite and a new index must not give them up either.
        compress(&store, &batches(&store, u64::MAX).unwrap()[0], 1, &|_| None, &|| true).unwrap();
        drop(store);
        fs::remove_dir_all(folder.path().join("index")).unwrap();
        let store = open(folder.path());
        assert!(
            versions
                .iter()
                .all(|it| matches!(store.get(it.cid()), Err(Error::Missing(_)))
                    && !store.has(it.cid()).unwrap())
        );

        assert_eq!(store.put([&versions[3]]).unwrap().new_blocks(), 1);
        assert_readable(&store, &versions[3..]);
        drop(store.put([&versions[0]]).unwrap());
        assert_readable(&store, &versions);
        keep_only(&store, &versions).unwrap();
        assert_eq!(store.usage().unwrap().blocks, 4);
        assert_readable(&store, &versions);
    }
}

#[test]
fn a_lost_base_comes_back_whole_from_a_put_or_from_a_pack_that_has_it_as_a_delta() {
    for is_put in [true, false] {
        let (folder, backup) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (mut store, versions) = (open(folder.path()), [0, 1, 2].map(|number| version(1, number)));
        versions[..2].iter().for_each(|it| drop(put_version(&store, it, None)));
        drop(put_version(&store, &versions[2], Some(&versions[1])));
        fs::remove_file(pack_of(&store, &versions[1])).unwrap();
        check::forget_vanished_packs(&store).unwrap();
        assert_eq!(crate::bases::lost(&store).unwrap(), [*versions[1].cid()]);
        if is_put {
            drop(put_version(&store, &versions[1], Some(&versions[0])));
        } else {
            history(&open(backup.path()), 2);
            for path in pack_paths(backup.path()) {
                fs::copy(&path, store.packs_folder().join(path.file_name().unwrap())).unwrap();
            }
            drop(store);
            store = open(folder.path());
            check::quarantine(&store, &[]).unwrap();
        }
        assert_readable(&store, &versions);
        assert_eq!(crate::bases::lost(&store).unwrap(), []);
    }
}

#[test]
fn no_version_is_stored_against_one_that_is_withheld() {
    struct Withholds(Cid);
    impl AccessFilter for Withholds {
        fn refusal(&self, cid: &Cid) -> Result<Option<Error>> {
            Ok((*cid == self.0).then(|| Error::Missing((*cid).into())))
        }

        fn hides(&self, cid: &Cid) -> Result<bool> {
            Ok(*cid == self.0)
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let versions = history(&store, 2);
    assert_eq!(store.base_for(versions[1].cid()).unwrap(), Some(*versions[0].cid()));
    for withheld in &versions {
        let filtered = store.filtered(std::sync::Arc::new(Withholds(*withheld.cid())));
        assert_eq!(filtered.base_for(versions[1].cid()).unwrap(), None);
    }
}

#[test]
fn compressing_makes_deltas_of_whole_versions_in_any_order() {
    for order in [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0], [2, 0, 5, 3, 1, 4]] {
        let folder = tempfile::tempdir().unwrap();
        let (store, versions) =
            (open(folder.path()), Vec::from_iter((0..6).map(|number| version(1, number))));
        order.iter().for_each(|number| drop(store.put([&versions[*number]]).unwrap()));
        let earlier =
            |cid: &Cid| versions.windows(2).find(|pair| pair[1].cid() == cid).map(|pair| *pair[0].cid());
        compress(&store, &batches(&store, u64::MAX).unwrap()[0], 1, &earlier, &|| true).unwrap();
        assert!(count_whole(&store, &versions) <= if order.is_sorted() { 1 } else { 3 }, "{order:?}");
        assert_readable(&store, &versions);
    }
}

/// Puts, collections, erasures and rewrites in a seeded order. Old packs come back, as they do after a crash.
#[test]
fn whatever_is_kept_stays_readable() {
    for seed in 0..12 {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, mut kept, mut banned) = (open(folder.path()), Vec::<Block>::new(), HashSet::new());
        for (number, choice) in (0..).zip(noise(seed, 2 * 45).chunks(2)) {
            let pick = |kept: &[Block]| usize::from(choice[1]) % kept.len();
            let before =
                Vec::from_iter(pack_paths(folder.path()).into_iter().map(|it| (fs::read(&it).unwrap(), it)));
            match choice[0] % 10 {
                5 | 6 if !kept.is_empty() => {
                    kept.remove(pick(&kept));
                    keep_only(&store, &kept).unwrap();
                }
                7 if !kept.is_empty() => {
                    banned.insert(kept.remove(pick(&kept)).hash_and_digest().unwrap().1);
                    store.ban(banned.clone());
                    purge::purge(&store).unwrap();
                }
                8 if !kept.is_empty() => {
                    let earlier =
                        |cid: &Cid| Some(*kept[usize::from(cid.hash().digest()[0]) % kept.len()].cid());
                    batches(&store, u64::MAX)
                        .unwrap()
                        .iter()
                        .for_each(|it| _ = compress(&store, it, 2, &earlier, &|| true).unwrap());
                }
                _ => {
                    let block = version(u64::from(choice[1] % 2), number);
                    drop(put_version(&store, &block, kept.last().filter(|_| choice[0] % 10 < 9)));
                    kept.push(block);
                }
            }
            if choice[0] > 150 {
                let survivors = before.iter().zip(noise(number, 99)).filter(|(_, coin)| coin % 2 == 0);
                survivors.for_each(|((bytes, path), _)| fs::write(path, bytes).unwrap());
                drop(store);
                store = open(folder.path());
                store.ban(banned.clone());
                purge::purge(&store).unwrap();
            }
            assert_readable(&store, &kept);
        }
        (0..2).for_each(|_| _ = keep_only(&store, &kept).unwrap());
        let tables = pack_paths(folder.path()).into_iter().map(|path| Contents::read(&path).unwrap());
        assert_eq!(tables.map(|it| it.keys().count()).sum::<usize>(), kept.len(), "seed {seed}");
        assert_readable(&store, &kept);
    }
}
