use std::fs;

use super::*;
use crate::block::key_of;
use crate::pack::compression::is_incompressible;
use crate::pack::{Contents, Effort};
use crate::purge;

/// A large template, and a little text of its own.
fn page(site: u64, number: u64) -> Block {
    let own =
        format!("<p>Story {number} of site {site} {}</p>", hex::encode(noise(1000 * site + number, 500)));
    block([own, hex::encode(noise(site, 30_000))].concat().into_bytes())
}

/// The pages of the sites take turns.
fn put_sites(store: &Store, sites: u64, pages_each: u64) -> Vec<Block> {
    let (writer, mut pages) = (store.writer().unwrap(), Vec::new());
    let mut frames = writer.frame_writer();
    for (site, number) in (0..pages_each).flat_map(|number| (1..=sites).map(move |site| (site, number))) {
        frames.set_site(&site.to_string());
        pages.push(page(site, number));
        frames.put(&pages[pages.len() - 1]).unwrap();
    }
    frames.finish().unwrap();
    drop(writer.finish().unwrap());
    pages
}

fn only_table(folder: &Path) -> Contents {
    let [path] = &pack_paths(folder)[..] else { panic!("not one pack") };
    Contents::read(path).unwrap()
}

#[test]
fn a_large_site_gets_a_dictionary_and_small_ones_share_frames() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    assert_readable(&store, &put_sites(&store, 2, 150));
    let table = only_table(folder.path());
    assert_eq!(table.dictionaries.len(), 2);
    assert!(table.frames.iter().filter(|it| it.dictionary.is_some()).all(|it| it.length < 5_000));

    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    assert_readable(&store, &put_sites(&store, 20, 2));
    let table = only_table(folder.path());
    assert!(table.dictionaries.is_empty() && table.frames.len() <= 8, "{}", table.frames.len());
}

#[test]
fn a_dictionary_goes_with_a_page_that_it_has_text_from() {
    for is_erasure in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let store = open(folder.path());
        let pages = put_sites(&store, 1, 150);
        let table = only_table(folder.path());
        let sample = table.dictionaries[0].samples[0];
        let number = pages.iter().position(|it| key_of(it.cid()) == sample).unwrap();
        let story = format!("Story {number} of site 1").into_bytes();
        // The page's own frame is lost, so only the dictionary still leads to its text.
        flip(
            &pack_paths(folder.path())[0],
            table.frames.iter().find(|it| it.keys.contains(&sample)).unwrap().offset as usize,
        );
        check::quarantine(&store, &check::scan(&store, &|_, _| ()).unwrap().damage).unwrap();
        let kept = Vec::from_iter(pages.iter().filter(|it| store.has(it.cid()).unwrap()).cloned());
        assert!(kept.len() == 145 && packs_contain(&store, &story));
        if is_erasure {
            store.ban([pages[number].hash_and_digest().unwrap().1]);
            purge::purge(&store).unwrap();
            assert_eq!(store.quarantine_folder().read_dir().unwrap().count(), 0);
        } else {
            gc::collect(&store, |marker| kept.iter().try_for_each(|it| marker.keep(it.cid()))).unwrap();
        }
        assert!(!packs_contain(&store, &story));
        assert_eq!(only_table(folder.path()).dictionaries.len(), 1);
        assert_readable(&store, &kept);
    }
}

#[test]
fn damage_to_a_dictionary_a_pointer_or_the_table_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let pages = put_sites(&open(folder.path()), 1, 100);
    let (table, path) = (only_table(folder.path()), pack_paths(folder.path()).remove(0));
    let (intact, [first, second]) = (fs::read(&path).unwrap(), table.dictionaries[0].offsets);
    let pointer = table.frames.iter().find(|it| it.dictionary.is_some()).unwrap().offset;
    for at in
        [first, first + 9_000, second + 9_000, pointer, pointer + 8, pointer + 12, intact.len() as u32 - 30]
    {
        let folder = tempfile::tempdir().unwrap();
        drop(open(folder.path()));
        let path = folder.path().join("packs").join(path.file_name().unwrap());
        fs::write(&path, &intact).unwrap();
        flip(&path, at as usize);
        let store = open(folder.path());
        assert_readable(&store, &pages);
        let damage = check::scan(&store, &|_, _| ()).unwrap().damage;
        assert_eq!(Vec::from_iter(damage.iter().map(|it| it.lost_blocks)), [0], "byte {at}");
        check::quarantine(&store, &damage).unwrap();
        assert_eq!(check::scan(&store, &|_, _| ()).unwrap().damage, []);
        assert_readable(&store, &pages);
    }
}

#[test]
fn only_what_is_compressed_already_skips_compression() {
    for seed in 0..200 {
        assert!(is_incompressible(&noise(seed, 1024 + 997 * seed as usize)));
        assert!(!is_incompressible(&Vec::from_iter(noise(seed, 5_000).iter().map(|byte| byte & 0x7f))));
    }
    let folder = tempfile::tempdir().unwrap();
    drop(open(folder.path()).put([&page(1, 1), &raw(1, 5_000), &page(1, 2), &raw(2, 5_000)]).unwrap());
    let frames = only_table(folder.path()).frames;
    assert_eq!(
        Vec::from_iter(frames.iter().map(|it| (it.effort, it.keys.len()))),
        [(Effort::Fast, 2), (Effort::Least, 2)]
    );
}
