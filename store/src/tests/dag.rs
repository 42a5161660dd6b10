use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;

use super::memory::MemoryBlocks;
use super::*;
use crate::dag::car::{self, CarReader};
use crate::dag::cbor::{self, TypedNode};
use crate::dag::list::List;
use crate::dag::unixfs::{self, FileBuilder, Part};
use crate::dag::{BlockSource, Walk};
use crate::{Cid, Error, MAX_BLOCK_BYTES, Result, typed_node};

const HASH: HashKind = HashKind::Blake3;

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn chunking_ignores_how_the_bytes_arrive(
        seed: u64,
        length in prop_oneof![0..9usize << 20, Just(1 << 20), Just((1 << 20) + 1), Just(4 << 20)],
    ) {
        let (content, mut blocks) = (noise(seed, length), MemoryBlocks::default());
        let streamed = unixfs::write_file(&content[..], HASH, &mut blocks).unwrap();
        prop_assert_eq!(streamed, Part::of_bytes(content.clone().into(), HASH, &mut Vec::new()).unwrap());
        prop_assert!(blocks.read(&streamed.cid).unwrap() == content);
        prop_assert_eq!(streamed.dag_size, blocks.size() as u64);
        prop_assert_eq!(blocks.0.len() == 1, length <= MAX_BLOCK_BYTES);
    }

    #[test]
    fn an_insertion_changes_only_nearby_chunks(seed: u64, at in 0..6usize << 20) {
        let (mut content, mut blocks) = (noise(seed, 6 << 20), MemoryBlocks::default());
        unixfs::write_file(&content[..], HASH, &mut blocks).unwrap();
        let before = blocks.size();
        content.insert(at, 1);
        unixfs::write_file(&content[..], HASH, &mut blocks).unwrap();
        prop_assert!(blocks.size() - before < 2 << 20);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_value_has_one_accepted_encoding(
        value in prop::collection::btree_map("[a-c]{0,3}", any::<i64>(), 0..6),
        at: prop::sample::Index,
        byte: u8,
    ) {
        let encoded = cbor::encode(&value).unwrap();
        let reversed: HashMap<_, _> = value.iter().rev().collect();
        prop_assert_eq!(&cbor::encode(&reversed).unwrap(), &encoded);
        prop_assert_eq!(&cbor::decode_canonical::<BTreeMap<String, i64>>(&encoded).unwrap(), &value);
        let mut changed = encoded.clone();
        changed[at.index(encoded.len())] = byte;
        if let Ok(other) = cbor::decode_canonical::<BTreeMap<String, i64>>(&changed) {
            prop_assert_eq!(other == value, changed == encoded);
        }
    }

    #[test]
    fn a_cut_or_altered_car_yields_only_true_blocks(cut in 0..400usize, at in 0..400usize, byte: u8) {
        let blocks = [raw(1, 100), raw(2, 0), raw(3, 150)];
        let mut stream = car::header(&[*blocks[0].cid()]).unwrap();
        blocks.iter().for_each(|block| car::push_section(&mut stream, block));
        stream[at] = byte;
        if let Ok(mut reader) = CarReader::new(&stream[..stream.len() - cut]) {
            while let Ok(Some(block)) = reader.next_block() {
                prop_assert!(blocks.iter().any(|known| known.data() == block.data()));
            }
        }
    }
}

#[test]
fn longer_integers_and_unsorted_keys_are_not_canonical() {
    type Map = BTreeMap<String, u8>;
    assert!(cbor::decode_canonical::<Map>(b"\xa2\x61b\x01\x62aa\x02").is_ok());
    assert!(cbor::decode_canonical::<Map>(b"\xa2\x62aa\x02\x61b\x01").is_err());
    assert!(cbor::decode_canonical::<Map>(b"\xa1\x61b\x18\x01").is_err());
}

#[test]
fn chunk_boundaries_are_frozen() {
    let file = unixfs::write_file(&noise(0, 3 << 20)[..], HashKind::Sha2_256, &mut Vec::new()).unwrap();
    assert_eq!(file.cid.to_string(), "bafybeigqyfhc2avprfdwy2ydo4mbtg6qydvtmgaflokgztohjf2mf57lni");
}

#[test]
fn lists_of_every_shape_give_their_items_back() {
    for count in [0, 1, 2, 1023, 1024, 1025, 2048, 2049] {
        let items: Vec<Cid> = (0..count).map(|seed| *raw(seed, 8).cid()).collect();
        let mut blocks = MemoryBlocks::default();
        let list = List::write(items.iter().copied(), HASH, &mut blocks).unwrap();
        assert_eq!(list.iter(&blocks).collect::<Result<Vec<_>>>().unwrap(), items);
        assert_eq!(list.get(&blocks, count.saturating_sub(1)).ok(), items.last().copied());
        assert!(List { count: count + 1, ..list }.iter(&blocks).any(|item| item.is_err()));
    }
}

#[test]
fn a_walk_yields_a_node_once_and_a_leaf_again_only_if_asked() {
    let (mut memory, mut file) = (MemoryBlocks::default(), FileBuilder::new(HASH));
    let leaf = Part::leaf("x".into(), HASH, &mut memory).unwrap();
    (0..2048).for_each(|_| file.push(leaf, &mut memory).unwrap());
    let root = file.finish(&mut memory).unwrap().cid;
    let count = |mut walk: Walk| {
        std::iter::from_fn(|| {
            walk.next_cid().inspect(|cid| walk.descend(&memory.block(cid).unwrap()).unwrap())
        })
        .count()
    };
    assert_eq!(
        [count(Walk::from_root(root)), count(Walk::from_root(root).repeating_leaves())],
        [3, 2 + 1024]
    );
}

#[test]
fn many_parts_make_a_deeper_file() {
    let (mut blocks, mut file) = (MemoryBlocks::default(), FileBuilder::new(HASH));
    let content = noise(3, 2 * 1024 + 1);
    for byte in &content {
        let part = Part::leaf(vec![*byte].into(), HASH, &mut blocks).unwrap();
        file.push(part, &mut blocks).unwrap();
    }
    let root = file.finish(&mut blocks).unwrap().cid;
    assert_eq!(blocks.read(&root).unwrap(), content);
}

#[test]
fn files_that_nest_too_deep_or_lie_about_sizes_are_refused() {
    let mut blocks = MemoryBlocks::default();
    let leaf = Part::leaf(vec![1].into(), HASH, &mut blocks).unwrap();
    let mut join = |first: Part| {
        let mut file = FileBuilder::new(HASH);
        file.push(first, &mut blocks).and_then(|()| file.push(leaf, &mut blocks)).unwrap();
        file.finish(&mut blocks).unwrap()
    };
    let deep = (0..unixfs::MAX_DEPTH).fold(leaf, |inner, _| join(inner));
    let liar = join(Part { size: 2, ..leaf });
    assert!(blocks.read(&deep.cid).unwrap_err().to_string().contains("nested deeper"));
    assert!(blocks.read(&liar.cid).unwrap_err().to_string().contains("parent declares 2"));
}

#[test]
fn deeply_nested_cbor_is_an_error() {
    let nested = Block::new(Codec::DagCbor, HASH, [vec![0x81; 500_000], vec![0]].concat()).unwrap();
    assert!(crate::dag::links(&nested).is_err());
    assert_eq!(cbor::type_of(&nested), None);
}

#[test]
fn a_node_of_another_type_or_version_is_named() {
    typed_node!("note", 1, struct Old {});
    typed_node!("note", 2, struct New {});
    typed_node!("memo", 1, struct Other {});
    let new = New { kind: Default::default(), v: Default::default() }.to_block(HASH).unwrap();
    assert!(matches!(Old::from_block(&new), Err(Error::Version { version: 2, .. })));
    assert!(Other::from_block(&new).unwrap_err().to_string().ends_with("is a note, not a memo"));
}

#[test]
fn a_car_of_version_two_is_unwrapped() {
    let block = raw(1, 10);
    let mut inner = car::header(&[*block.cid()]).unwrap();
    car::push_section(&mut inner, &block);
    let mut outer = b"\x0a\xa1\x67version\x02".to_vec();
    for field in [0, 0, 60, inner.len() as u64, 0] {
        outer.extend(field.to_le_bytes());
    }
    outer.resize(60, 0);
    outer.extend([&inner[..], b"an index that is ignored"].concat());
    let mut reader = CarReader::new(&outer[..]).unwrap();
    assert_eq!((reader.next_block().unwrap(), reader.next_block().unwrap()), (Some(block), None));
}
