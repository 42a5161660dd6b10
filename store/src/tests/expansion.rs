use super::memory::MemoryBlocks;
use super::*;
use crate::dag::directory::write_directory;
use crate::dag::extent::{Extent, MAX_TREE_DEPTH};
use crate::dag::pb::Link;
use crate::dag::unixfs::{FileBuilder, FileReader, Part};

const HASH: HashKind = HashKind::Blake3;

fn leaf(length: usize, blocks: &mut MemoryBlocks) -> Part {
    Part::leaf(vec![0; length].into(), HASH, blocks).unwrap()
}

/// A file of `leaf`, repeated by each of `factors` in turn.
fn repeated_file(leaf: Part, factors: &[usize], blocks: &mut MemoryBlocks) -> Part {
    factors.iter().fold(leaf, |part, factor| {
        let mut file = FileBuilder::new(HASH);
        (0..*factor).for_each(|_| file.push(part, blocks).unwrap());
        file.finish(blocks).unwrap()
    })
}

fn repeated_tree(bottom: Link, factors: &[usize], blocks: &mut MemoryBlocks) -> Link {
    factors.iter().fold(bottom, |link, factor| {
        let entries = (0..*factor).map(|number| link.clone().named(number.to_string())).collect();
        write_directory(entries, HASH, blocks).unwrap()
    })
}

fn refusal(root: &Link, blocks: &MemoryBlocks) -> Option<String> {
    Extent::measure(blocks, &root.cid).and_then(|extent| extent.check()).err().map(|it| it.to_string())
}

#[test]
fn a_few_blocks_that_make_a_vast_tree_are_refused() {
    let mut blocks = MemoryBlocks::default();
    let (empty, large) = (leaf(0, &mut blocks).link(), leaf(1 << 20, &mut blocks).link());
    for (bottom, factors, limit) in [
        (&empty, &[2; 200][..], "2000000 links"),
        (&empty, &[4000, 4000], "2000000 links"),
        (&large, &[1000, 1000], "256 GiB"),
    ] {
        let root = repeated_tree(bottom.clone(), factors, &mut blocks);
        assert!(refusal(&root, &blocks).unwrap().ends_with(limit), "{limit}");
    }
}

#[test]
fn copies_of_a_large_tree_and_an_empty_disk_image_pass() {
    let mut blocks = MemoryBlocks::default();
    let pages = (0..10_000).map(|number: u32| {
        Part::leaf(number.to_be_bytes().to_vec().into(), HASH, &mut blocks)
            .unwrap()
            .link()
            .named(number.to_string())
    });
    let site = write_directory(pages.collect(), HASH, &mut blocks).unwrap();
    let daily = repeated_tree(site, &[365], &mut blocks);
    assert_eq!(refusal(&daily, &blocks), None);
    assert_eq!(Extent::measure(&blocks, &daily.cid).unwrap().content_bytes(), 365 * 10_000 * 4);

    let image = repeated_file(leaf(1 << 20, &mut blocks), &[1024, 250], &mut blocks);
    assert_eq!(refusal(&image.link(), &blocks), None);
    assert_eq!(Extent::measure(&blocks, &image.cid).unwrap().content_bytes(), 250 << 30);
}

#[test]
fn depth_is_limited_even_through_a_subtree_that_was_met_higher_up() {
    let mut blocks = MemoryBlocks::default();
    let bottom = leaf(1, &mut blocks).link();
    let deepest = repeated_tree(bottom.clone(), &[1; MAX_TREE_DEPTH - 1], &mut blocks);
    assert_eq!(refusal(&deepest, &blocks), None);
    let half = repeated_tree(bottom, &[1; MAX_TREE_DEPTH / 2], &mut blocks);
    let shared =
        write_directory(vec![half.named("a"), deepest.clone().named("b")], HASH, &mut blocks).unwrap();
    for root in [shared, repeated_tree(deepest, &[1; 5000], &mut blocks)] {
        assert!(refusal(&root, &blocks).unwrap().contains("nested deeper"));
    }
}

#[test]
fn a_reader_refuses_a_vast_file_near_its_start() {
    let mut blocks = MemoryBlocks::default();
    for (leaf_bytes, factors, most_chunks) in [(1 << 20, &[1024, 1024][..], 0), (1, &[1024; 3], 20_000)] {
        let file = repeated_file(leaf(leaf_bytes, &mut blocks), factors, &mut blocks);
        let mut reader = FileReader::open(&blocks, &file.cid).unwrap();
        let error = (0..=most_chunks).find_map(|_| reader.next_chunk().err()).unwrap();
        assert!(error.to_string().contains("expands too far"), "{error}");
        assert!(reader.next_chunk().is_err());
        assert!(reader.without_limits().next_chunk().unwrap().is_some());
    }
}

#[test]
fn a_file_that_is_measured_midway_is_read_whole() {
    let mut blocks = MemoryBlocks::default();
    let file = repeated_file(leaf(1, &mut blocks), &[1000, 20], &mut blocks);
    assert_eq!(blocks.read(&file.cid).unwrap(), [0; 20_000]);
}

#[test]
fn a_leaf_cannot_be_declared_larger_than_any_block() {
    let mut blocks = MemoryBlocks::default();
    let liar = repeated_file(Part { size: 1 << 50, ..leaf(1, &mut blocks) }, &[2], &mut blocks);
    assert!(refusal(&liar.link(), &blocks).unwrap().contains("declares"));
}
