use std::fs;

use cid::multibase::Base;

use super::*;

use crate::index::{IndexChanges, Posting};
use crate::pack::locations::BLOCKS;
use crate::{Cid, Error, parse_cid, short_key};

fn filled(folder: &Path) -> Vec<Block> {
    let blocks: Vec<Block> = (0..40).map(|seed| raw(seed, 20_000)).collect();
    drop(open(folder).put(&blocks).unwrap());
    blocks
}

#[test]
fn each_hash_gives_its_published_digest_of_abc() {
    for (name, digest) in [
        ("sha2-256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ("blake2b-256", "bddd813c634239723171ef3fee98579b94964e3bb1cb3e427262c8c068d52319"),
        ("BLAKE3", "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85"),
    ] {
        let block = Block::new(Codec::Raw, name.parse().unwrap(), &b"abc"[..]).unwrap();
        assert_eq!(Base::Base16Lower.encode(block.cid().hash().digest()), digest);
        assert!(Block::verified(*block.cid(), &b"abc"[..]).is_ok());
        assert!(Block::verified(*block.cid(), &b"abd"[..]).is_err());
    }
}

#[test]
fn a_cid_is_read_in_every_spelling() {
    let cid = *Block::new(Codec::DagPb, HashKind::Sha2_256, Vec::new()).unwrap().cid();
    let mut spellings = vec![Cid::new_v0(*cid.hash()).unwrap().to_string()];
    for base in [
        Base::Base32Lower,
        Base::Base32Upper,
        Base::Base58Btc,
        Base::Base36Lower,
        Base::Base64,
        Base::Base16Lower,
    ] {
        spellings.push(cid.to_string_of_base(base).unwrap());
    }
    for spelling in spellings {
        for prefix in ["", "ipfs://", "/ipfs/", " "] {
            assert_eq!(parse_cid(&format!("{prefix}{spelling}\r\n")).unwrap(), cid);
        }
    }
    for wrong in ["", "b", "é", "Qm", "ipfs://", "bafy!"] {
        assert!(parse_cid(wrong).unwrap_err().to_string().contains("is not a CID"));
    }
}

#[test]
fn a_block_is_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let blocks = filled(folder.path());
    let fresh = raw(99, 5);
    let written = open(folder.path()).put(blocks.iter().chain([&fresh, &fresh])).unwrap();
    assert_eq!((written.new_blocks(), written.duplicate_bytes()), (1, 40 * 20_000 + 5));
}

#[test]
fn a_colliding_short_key_neither_hides_nor_replaces_a_block() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (raw(1, 100), raw(2, 100));
    let store = open(folder.path());
    drop(store.put([&first]).unwrap());
    let place = store.reader().places(first.cid()).unwrap().next().unwrap().unwrap();
    let mut collision = IndexChanges::default();
    collision.add_posting(BLOCKS, Posting { key: short_key(second.cid().hash().digest()), ..place });
    store.index().apply(collision).unwrap();

    assert!(store.get(second.cid()).unwrap_err().is_unavailable());
    assert_eq!(store.put([&second]).unwrap().new_blocks(), 1);
    assert_eq!(store.get(second.cid()).unwrap(), second);
}

#[test]
fn a_flipped_bit_anywhere_is_reported_and_never_served() {
    let folder = tempfile::tempdir().unwrap();
    let text = |seed: u64| format!("{seed} is a page much like its neighbours").repeat(3).into_bytes();
    let blocks: Vec<Block> =
        (0..4).map(|seed| Block::new(Codec::Raw, HashKind::Sha2_256, text(seed)).unwrap()).collect();
    let store = open(folder.path());
    drop(store.put(&blocks).unwrap());
    let path = &pack_paths(folder.path())[0];
    let intact = fs::read(path).unwrap();
    assert_eq!(check::scan(&store, &|_, _| ()).unwrap().damage, []);
    let mut lost = 0;
    for at in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[at] ^= 1 << (at % 8);
        fs::write(path, flipped).unwrap();
        let scan = check::scan(&store, &|_, _| ()).unwrap();
        assert_eq!(scan.damage.len(), 1, "byte {at}");
        for block in &blocks {
            let read = store.get(block.cid());
            assert_eq!(scan.is_intact(&store, block.cid()).unwrap(), read.is_ok(), "byte {at}");
            match read {
                Ok(read) => assert_eq!(&read, block),
                Err(error) => lost += usize::from(matches!(error, Error::Damaged(_))),
            }
        }
    }
    assert!(lost > 100);
}

#[test]
fn quarantine_keeps_the_intact_blocks_and_a_second_put_repairs_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let blocks = filled(folder.path());
    let path = &pack_paths(folder.path())[0];
    let mut pack = fs::read(path).unwrap();
    pack[30_000] ^= 1;
    fs::write(path, pack).unwrap();

    let store = open(folder.path());
    check::quarantine(&store, &check::scan(&store, &|_, _| ()).unwrap().damage).unwrap();
    assert!(folder.path().join("quarantine").join(path.file_name().unwrap()).exists());
    assert_eq!(check::scan(&store, &|_, _| ()).unwrap().damage, []);
    assert_eq!(blocks.iter().filter(|block| store.get(block.cid()).is_err()).count(), 1);
    assert_eq!(store.put(&blocks).unwrap().new_blocks(), 1);
}

#[test]
fn the_index_is_rebuilt_even_without_tables_of_contents() {
    let folder = tempfile::tempdir().unwrap();
    let blocks = filled(folder.path());
    let usage = open(folder.path()).usage().unwrap();
    let pack = fs::File::options().write(true).open(&pack_paths(folder.path())[0]).unwrap();
    pack.set_len(usage.pack_bytes - 20).unwrap();
    fs::remove_dir_all(folder.path().join("index")).unwrap();

    assert!(Store::open_for_reading(folder.path()).unwrap().is_none());
    let store = open(folder.path());
    blocks.iter().for_each(|block| assert_eq!(&store.get(block.cid()).unwrap(), block));
    assert_eq!(store.usage().unwrap().content_bytes, usage.content_bytes);
}

#[test]
fn an_index_of_garbage_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let blocks = filled(folder.path());
    fs::write(Store::index_path(folder.path()), noise(1, 100_000)).unwrap();
    assert!(Store::open_for_reading(folder.path()).unwrap().is_none());
    assert!(open(folder.path()).get(blocks[0].cid()).is_ok());
}

#[test]
fn a_reader_follows_the_writer_through_puts_and_merges() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let reader = Store::open_for_reading(folder.path()).unwrap().unwrap();
    assert!(Lock::try_acquire(folder.path()).unwrap().is_none());
    assert!(matches!(reader.writer(), Err(Error::ReadOnly)));
    let blocks: Vec<Block> = (0..100).map(|seed| raw(seed, 500)).collect();
    for (count, block) in blocks.iter().enumerate() {
        drop(store.put([block]).unwrap());
        gc::merge_small_packs(&store).unwrap();
        reader.clear_cache();
        assert!(reader.get(block.cid()).is_ok() && reader.get(blocks[count / 2].cid()).is_ok());
        assert!(pack_paths(folder.path()).len() <= 25);
    }
    assert_eq!(reader.usage().unwrap().blocks, 100);
}

#[test]
fn a_reader_without_an_index_writes_nothing_and_follows_a_collection() {
    let folder = tempfile::tempdir().unwrap();
    let blocks = filled(folder.path());
    fs::remove_dir_all(folder.path().join("index")).unwrap();
    let reader = Store::open_without_index(folder.path()).unwrap();
    assert_eq!(reader.get(blocks[0].cid()).unwrap(), blocks[0]);
    assert_eq!(check::scan(&reader, &|_, _| ()).unwrap().index_fault, None);
    assert!(matches!(reader.writer(), Err(Error::ReadOnly)) && !folder.path().join("index").exists());

    gc::collect(&open(folder.path()), |marker| marker.keep(blocks[39].cid())).unwrap();
    assert_eq!(reader.get(blocks[39].cid()).unwrap(), blocks[39]);
}

#[test]
fn a_dropped_frame_writer_fails_its_writer() {
    let folder = tempfile::tempdir().unwrap();
    let writer = open(folder.path()).writer().unwrap();
    writer.frame_writer().put(&raw(1, 10)).unwrap();
    assert!(matches!(writer.finish(), Err(Error::Stopped(_))));
}

#[test]
fn roots_refuse_odd_names_and_unknown_versions() {
    let folder = tempfile::tempdir().unwrap();
    let (roots, cid) = (open(folder.path()).roots(), *raw(1, 1).cid());
    for name in ["", "..", "../up", "a/b", ".hidden", "a b"] {
        assert!(roots.set("pins", name, &cid).is_err(), "{name}");
    }
    roots.set("pins", "hírek", &cid).unwrap();
    assert_eq!(roots.list("pins").unwrap(), [("hírek".to_owned(), cid)]);
    // A file that differs from its record is damage, whatever its version.
    fs::remove_file(folder.path().join("inventory/roots/pins/hírek.record")).unwrap();
    fs::write(folder.path().join("roots/pins/hírek"), format!("warchain-root 2 {cid}\n")).unwrap();
    assert!(matches!(roots.list("pins"), Err(Error::Version { version: 2, .. })));
}

#[test]
fn a_peer_gets_the_intact_blocks_of_a_damaged_frame_and_never_the_damaged_one() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open_for_writing(crate::Lock::acquire(folder.path()).unwrap()).unwrap();
    let noise = |seed: u32| {
        Vec::from_iter((0..300u32).flat_map(|count| crate::sha256(&(seed << 16 | count).to_le_bytes())))
    };
    let blocks =
        [1, 2, 3].map(|seed| Block::new(crate::Codec::Raw, crate::HashKind::Sha2_256, noise(seed)).unwrap());
    drop(open().put(&blocks).unwrap());
    let served = |store: Store| {
        blocks.each_ref().map(|it| store.get_for_peer(it.cid()).ok().map(|data| data == it.data()))
    };
    assert_eq!(served(open()), [Some(true); 3]);

    let pack = std::fs::read_dir(folder.path().join("packs")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&pack).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&pack, bytes).unwrap();
    assert_eq!(served(open()), [Some(true), None, Some(true)]);
}

#[test]
fn a_node_that_is_read_often_needs_no_frame_and_goes_when_it_is_collected() {
    let folder = tempfile::tempdir().unwrap();
    let (store, block) = (open(folder.path()), raw(1, 200));
    drop(store.put([&block]).unwrap());
    assert_eq!(store.get_cached(block.cid()).unwrap(), block);
    store.shared.caches.frames.clear();
    assert_eq!(store.get_cached(block.cid()).unwrap(), block);
    assert!(store.shared.caches.frames.is_empty());
    gc::collect(&store, |_| Ok::<_, Error>(())).unwrap();
    assert!(matches!(store.get_cached(block.cid()), Err(Error::Missing(_))));
}
