use std::io::Read;

use super::{gzip, record, span, zstd};
use crate::warc::{Compression, CompressionFault, Decompressor};

fn records() -> [Vec<u8>; 3] {
    [1, 2, 3].map(|number| record(number, format!("text {number} ").repeat(20).as_bytes()))
}

fn decompress(input: &[u8]) -> (Vec<u8>, Vec<CompressionFault>) {
    let mut stream = Decompressor::new(&span(input), Compression::of(input)).unwrap();
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    (bytes, stream.faults().to_vec())
}

#[test]
fn every_container_gives_the_same_stream() {
    let (records, stream) = (records(), records().concat());
    let mut compressor = ::zstd::bulk::Compressor::with_dictionary(1, &records[0]).unwrap();
    let frames = records.each_ref().map(|record| compressor.compress(record).unwrap()).concat();
    let after = |dictionary: &[u8]| {
        [b"\x5d\x2a\x4d\x18", &(dictionary.len() as u32).to_le_bytes(), dictionary, &frames].concat()
    };
    for input in [
        stream.clone(),
        gzip(&stream),
        records.each_ref().map(|record| gzip(record)).concat(),
        stream.chunks(100).chain([&[][..]]).flat_map(gzip).collect(),
        zstd(&stream),
        stream.chunks(100).flat_map(zstd).collect(),
        after(&records[0]),
        after(&zstd(&records[0])),
    ] {
        assert_eq!(decompress(&input), (stream.clone(), Vec::new()));
    }
}

#[test]
fn a_truncated_container_gives_a_start_of_the_stream_and_names_the_member() {
    for compress in [gzip, zstd] {
        let [first, last, _] = records().map(|record| compress(&record));
        for length in 1..last.len() {
            let (bytes, faults) = decompress(&[&first, &last[..length]].concat());
            assert!(bytes.starts_with(&records()[0]) && records().concat().starts_with(&bytes));
            assert_eq!(Vec::from_iter(faults.iter().map(|fault| fault.offset)), [first.len() as u64]);
        }
    }
}

#[test]
fn a_damaged_gzip_member_costs_only_itself() {
    let records = records();
    let [first, middle, last] = records.each_ref().map(|record| gzip(record));
    for at in 1..middle.len() {
        let mut flipped = middle.clone();
        flipped[at] ^= 0x10;
        for damaged in [&flipped, &middle[..at]] {
            let (bytes, faults) = decompress(&[&first, damaged, &last].concat());
            assert!(bytes.starts_with(&records[0]) && bytes.ends_with(&records[2]), "at {at}");
            assert!(bytes == records.concat() || faults[0].offset == first.len() as u64, "at {at}");
        }
    }
}

#[test]
fn reading_goes_on_after_bytes_that_are_no_member() {
    for compress in [gzip, zstd] {
        let [first, middle, last] = records().map(|record| compress(&record));
        let (bytes, faults) = decompress(&[&first[..], b"junk", &middle, &last].concat());
        assert_eq!((bytes, faults.len()), (records().concat(), 1));
        assert!(faults[0].cause.ends_with(&format!("reading went on at offset {}", first.len() + 4)));
    }
}

#[test]
fn neither_the_stream_nor_its_faults_depend_on_the_number_of_threads() {
    let noise = |seed: usize, blocks: usize| {
        Vec::from_iter(
            (0..blocks).flat_map(|count| warchain_store::sha256(&(seed << 20 | count).to_le_bytes())),
        )
    };
    // Some members hold members of their own, or span sections, or inflate to more than a section may give.
    let member = |number: usize| match number {
        9 => gzip(&record(number, &vec![b'a'; 5 << 20])),
        20 => gzip(&record(number, &noise(number, 20_000))),
        _ if number.is_multiple_of(4) => {
            let mut stored = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
            let inner = Vec::from_iter((0..9).flat_map(|it| gzip(&record(it, &noise(it, 200)))));
            std::io::Write::write_all(&mut stored, &record(number, &inner)).unwrap();
            stored.finish().unwrap()
        }
        _ => gzip(&record(number, &noise(number, 900))),
    };
    let sound = Vec::from_iter((0..40).flat_map(member));
    let flipped = |at: usize| [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat();
    let cut = |at: usize| [&sound[..at], &sound[at + 999..]].concat();
    let damaged =
        (1..6).map(|part| part * sound.len() / 6).flat_map(|at| [flipped(at), cut(at), sound[..at].to_vec()]);
    let mut faults = 0;
    for input in damaged.chain([sound.clone()]) {
        let mut stream = Decompressor::new(&span(&input), Compression::Gzip).unwrap().on_threads(4);
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        assert!((bytes, stream.faults().to_vec()) == decompress(&input));
        faults += usize::from(!stream.faults().is_empty());
    }
    assert_eq!(faults, 15);
}
