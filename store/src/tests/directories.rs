use std::cell::Cell;

use proptest::prelude::*;

use super::memory::MemoryBlocks;
use super::*;
use crate::dag::chunks::Chunker;
use crate::dag::directory::{self, EntryKind, MAX_PLAIN_DIRECTORY_BYTES, write_directory, write_symlink};
use crate::dag::extent::Extent;
use crate::dag::hamt::murmur3_x64_64;
use crate::dag::node::{Data, TYPE_DIRECTORY, TYPE_SHARD};
use crate::dag::path::{parse_path, resolve};
use crate::dag::pb::{Link, PbNode};
use crate::dag::unixfs::Part;
use crate::dag::{BlockSink, BlockSource};
use crate::{Cid, Error, Result};

const HASH: HashKind = HashKind::Sha2_256;

fn file(name: impl AsRef<[u8]>, blocks: &mut MemoryBlocks) -> Link {
    let name = name.as_ref().to_vec();
    Part::leaf(name.clone().into(), HASH, blocks).unwrap().link().named(name)
}

fn shard(links: Vec<Link>, blocks: &mut MemoryBlocks) -> Link {
    let data = Data { kind: TYPE_SHARD, hash_type: Some(0x22), fan_out: Some(256), ..Data::default() };
    data.with_links(links).write(HASH, blocks).unwrap()
}

fn refusal(blocks: &MemoryBlocks, directory: &Link) -> String {
    directory::entries(blocks, &directory.cid).unwrap_err().to_string()
}

struct Counting<'a>(&'a MemoryBlocks, Cell<usize>);

impl BlockSource for Counting<'_> {
    fn block(&self, cid: &Cid) -> Result<Block> {
        self.1.set(self.1.get() + 1);
        self.0.block(cid)
    }
}

#[test]
fn murmur_gives_its_known_values() {
    assert_eq!(murmur3_x64_64(b""), 0);
    assert_eq!(murmur3_x64_64(b"hello"), 0xcbd8_a7b3_41bd_9b02);
    assert_eq!(murmur3_x64_64(b"The quick brown fox jumps over the lazy dog"), 0xe34b_bc7b_bc07_1b6c);
}

#[test]
fn the_empty_directory_has_the_cid_of_ipip_499() {
    let empty = write_directory(Vec::new(), HASH, &mut Vec::new()).unwrap();
    assert_eq!(empty.cid.to_string(), "bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354");
}

#[test]
fn fixed_chunks_are_whole_mebibytes() {
    const MIB: usize = 1 << 20;
    for length in [0, 1, MIB, MIB + 1, 4 * MIB, 9 * MIB - 1] {
        let content = noise(1, length);
        let chunks = Vec::from_iter(Chunker::Fixed.chunks(&content[..]).map(|chunk| chunk.unwrap()));
        assert!(chunks.iter().eq(content.chunks(MIB)), "{length}");
    }
}

#[test]
fn a_directory_is_sharded_one_byte_past_the_threshold() {
    let mut blocks = MemoryBlocks::default();
    let mut entries = Vec::from_iter((0..1800).map(|number| file(format!("{number:0100}"), &mut blocks)));
    let mut written = |last_name_bytes: usize| {
        entries.truncate(1800);
        entries.push(entries[0].clone().named("z".repeat(last_name_bytes)));
        let root = write_directory(entries.clone(), HASH, &mut blocks).unwrap().cid;
        assert_eq!(directory::entries(&blocks, &root).unwrap(), entries);
        blocks.0[&root].clone()
    };
    let fitting = 200 + MAX_PLAIN_DIRECTORY_BYTES - written(200).data().len();
    assert_eq!(written(fitting).data().len(), MAX_PLAIN_DIRECTORY_BYTES);
    assert!(PbNode::from_block(&written(fitting + 1)).unwrap().links.len() <= 256);
}

#[test]
fn a_path_reads_only_the_blocks_on_its_way() {
    let mut blocks = MemoryBlocks::default();
    let files = Vec::from_iter((0..8000).map(|number| file(format!("page-{number}"), &mut blocks)));
    let large = write_directory(files.clone(), HASH, &mut blocks).unwrap().named("large");
    let root = write_directory(vec![large], HASH, &mut blocks).unwrap().cid;
    assert!(blocks.0.len() > files.len() + 256);
    for file in files.iter().step_by(97) {
        let source = Counting(&blocks, Cell::new(0));
        assert_eq!(resolve(&source, &root, [b"large/", &file.name[..]].concat()).unwrap(), file.cid);
        assert!((3..=6).contains(&source.1.get()), "{} blocks", source.1.get());
    }
    for number in 8000..8100 {
        assert!(matches!(resolve(&blocks, &root, format!("large/page-{number}")), Err(Error::NoSuchPath(_))));
    }
}

#[test]
fn a_path_that_leads_nowhere_says_where_it_ends() {
    let mut blocks = MemoryBlocks::default();
    let (latin, link) = (file(b"caf\xe9", &mut blocks), write_symlink(b"..", HASH, &mut blocks).unwrap());
    let entries = vec![latin.clone(), link.named("link"), file("file", &mut blocks)];
    let root = write_directory(entries, HASH, &mut blocks).unwrap().cid;
    assert_eq!(resolve(&blocks, &root, b"/.//caf\xe9").unwrap(), latin.cid);
    assert_eq!(resolve(&MemoryBlocks::default(), &root, "").unwrap(), root);
    for (path, cause) in [
        ("File", "no entry \"File\""),
        ("file/x", "is a file"),
        ("link/x", "not followed"),
        ("../x", "climbs"),
    ] {
        assert!(resolve(&blocks, &root, path).unwrap_err().to_string().contains(cause), "{path}");
    }
}

#[test]
fn a_path_is_told_from_the_cid_before_it() {
    let (cid, other) = (*raw(1, 1).cid(), *raw(2, 1).cid());
    for text in [format!("{cid}/a/b "), format!("/ipfs/{cid}/a/b "), format!(" ipfs://{cid}/a/b ")] {
        assert_eq!(parse_path(&text).unwrap(), (cid, "a/b "));
    }
    assert_eq!(parse_path(&format!("{cid}/ipfs/{other}")).unwrap(), (cid, &*format!("ipfs/{other}")));
    assert_eq!(parse_path(&format!("{cid}/\r\n")).unwrap(), (cid, ""));
    let in_base64 = |cid: &Cid| cid.to_string_of_base(cid::multibase::Base::Base64).unwrap();
    let slashed = (0..).map(|seed| *raw(seed, 8).cid()).find(|cid| in_base64(cid).contains('/')).unwrap();
    assert_eq!(parse_path(&in_base64(&slashed)).unwrap(), (slashed, ""));
    assert!(parse_path("news/a").is_err());
}

#[test]
fn names_that_are_no_file_names_are_neither_written_nor_listed() {
    let mut blocks = MemoryBlocks::default();
    for names in [&[""][..], &["."], &[".."], &["/etc"], &["a/b"], &["a\0b"], &["a", "b", "a"]] {
        let entries = Vec::from_iter(names.iter().map(|name| file(name, &mut blocks)));
        assert!(write_directory(entries.clone(), HASH, &mut blocks).is_err(), "{names:?}");
        let plain = Data { kind: TYPE_DIRECTORY, ..Data::default() }.with_links(entries);
        let plain = plain.write(HASH, &mut blocks).unwrap();
        assert!(refusal(&blocks, &plain).contains(&format!("the name {:?}", names[0])), "{names:?}");
    }
    let climbing = file(format!("{:02X}..", murmur3_x64_64(b"..") >> 56), &mut blocks);
    let sharded = shard(vec![climbing], &mut blocks);
    assert!(refusal(&blocks, &sharded).contains("no file name"));
}

#[test]
fn shards_that_could_hide_or_repeat_entries_are_refused() {
    let mut blocks = MemoryBlocks::default();
    let key = murmur3_x64_64(b"a").to_be_bytes();
    let placed = file(format!("{:02X}a", key[0]), &mut blocks);
    let misplaced = file(format!("{:02X}a", !key[0]), &mut blocks);
    let empty = shard(Vec::new(), &mut blocks);
    let endless = (0..8).rev().fold(shard(vec![placed.clone()], &mut blocks), |inner, level| {
        shard(vec![inner.named(format!("{:02X}", key[level]))], &mut blocks)
    });
    assert!(refusal(&blocks, &endless).contains("deeper"));
    assert!(resolve(&blocks, &endless.cid, "a").unwrap_err().to_string().contains("deeper"));
    for (links, cause) in [
        (vec![misplaced], "not where its hash leads"),
        (vec![placed.clone(), placed.clone()], "rising slots"),
        (vec![placed.clone().named("0")], "rising slots"),
        (vec![placed.named("00")], "another kind"),
        (vec![empty.named("00")], "it is empty"),
    ] {
        let top = shard(links, &mut blocks);
        assert!(refusal(&blocks, &top).contains(cause), "{cause}");
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn an_altered_directory_is_refused_or_lists_only_what_its_paths_reach(
        is_sharded: bool,
        at: prop::sample::Index,
        byte: u8,
    ) {
        let mut blocks = MemoryBlocks::default();
        let top = match is_sharded {
            true => shard(vec![file(format!("{:02X}a", murmur3_x64_64(b"a") >> 56), &mut blocks)], &mut blocks),
            false => write_directory(vec![file("a", &mut blocks), file("b", &mut blocks)], HASH, &mut blocks).unwrap(),
        };
        let mut bytes = blocks.0[&top.cid].data().to_vec();
        *at.get_mut(&mut bytes) = byte;
        let altered = Block::new(Codec::DagPb, HASH, bytes).unwrap();
        blocks.put(&altered).unwrap();
        prop_assert!(Extent::measure(&blocks, altered.cid()).is_err() || EntryKind::of(&altered).is_ok());
        for entry in directory::entries(&blocks, altered.cid()).unwrap_or_default() {
            prop_assert_eq!(resolve(&blocks, altered.cid(), &entry.name).unwrap(), entry.cid);
        }
    }
}
