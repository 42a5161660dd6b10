use std::io::{self, Read};
use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::record;
use crate::warc::{Framer, MAX_HEAD_BYTES, PieceKind, Record, Span};

const HTTP: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n";

/// A piece as the bytes between its cuts: three runs for a record, one for junk.
#[derive(Debug, PartialEq)]
struct Cut {
    runs: Vec<Vec<u8>>,
    fault: Option<String>,
}

/// Gives at most `step` bytes at a time, and is interrupted before each read.
struct Trickle<'a> {
    bytes: &'a [u8],
    step: usize,
    interrupted: bool,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.interrupted ^= true;
        if self.interrupted {
            return Err(io::ErrorKind::Interrupted.into());
        }
        (&mut self.bytes).take(self.step as u64).read(buffer)
    }
}

fn cuts_of(mut framer: Framer<impl Read>) -> Vec<Cut> {
    let all = |span: &Span| span.read_at(0, usize::MAX).unwrap().to_vec();
    let (mut cuts, mut offset) = (Vec::new(), 0);
    while let Some(piece) = framer.next_piece().unwrap() {
        let runs = match &piece.kind {
            PieceKind::Record(it) => vec![it.head.to_vec(), all(&it.payload), it.trailer.to_vec()],
            PieceKind::Junk(junk) => vec![all(junk)],
        };
        assert_eq!(piece.offset, offset);
        assert!(!runs[0].is_empty());
        offset += runs.iter().map(|run| run.len() as u64).sum::<u64>();
        cuts.push(Cut { runs, fault: piece.fault });
    }
    cuts
}

fn cuts(stream: &[u8]) -> Vec<Cut> {
    cuts_of(Framer::new(stream, &std::env::temp_dir()))
}

fn first_record(stream: &[u8]) -> Record {
    match Framer::new(stream, &std::env::temp_dir()).next_piece().unwrap().unwrap().kind {
        PieceKind::Record(record) => *record,
        PieceKind::Junk(_) => panic!("the stream starts with junk"),
    }
}

fn arc_record(number: usize, block: &[u8]) -> Vec<u8> {
    let line = format!("http://example.org/{number} 192.0.2.1 20140210080501 text/plain {}\n", block.len());
    [line.as_bytes(), block, b"\n"].concat()
}

/// Bytes that often look like the start or the end of a record.
fn misleading() -> impl Strategy<Value = Vec<u8>> {
    let words = [
        &b"\r\n"[..],
        b"\n",
        b"\r\n\r\n",
        b"WARC/",
        b"WARC/1.0\r\nA: b",
        b"HTTP/1.1 100 \n\n",
        b"9",
        b"\xef\xbb\xbf",
    ];
    let mut words = words.map(<[u8]>::to_vec).to_vec();
    words.extend([record(0, b"inner"), arc_record(0, b"inner")]);
    vec(prop_oneof![select(words), vec(any::<u8>(), 0..40)], 0..6).prop_map(|parts| parts.concat())
}

fn damaged_stream() -> impl Strategy<Value = Vec<u8>> {
    let records = vec((any::<bool>(), misleading()), 0..6);
    let edits = vec((any::<Index>(), 0..30usize, misleading()), 0..4);
    (records, edits, any::<Option<Index>>()).prop_map(|(records, edits, end)| {
        let write = |(is_arc, payload): &(bool, Vec<u8>)| {
            (if *is_arc { arc_record } else { record })(1, &[HTTP, payload].concat())
        };
        let mut stream: Vec<u8> = records.iter().flat_map(write).collect();
        for (at, removed, inserted) in edits {
            let at = at.index(stream.len() + 1);
            stream.splice(at..stream.len().min(at + removed), inserted);
        }
        stream.truncate(end.map_or(usize::MAX, |end| end.index(stream.len() + 1)));
        stream
    })
}

proptest! {
    #![proptest_config(warchain_common::seeded!(400))]

    #[test]
    fn the_pieces_joined_are_the_stream(stream in damaged_stream()) {
        prop_assert_eq!(cuts(&stream).into_iter().flat_map(|cut| cut.runs.concat()).collect::<Vec<_>>(), stream);
    }

    #[test]
    fn cuts_depend_on_neither_read_sizes_nor_memory(stream in damaged_stream(), step in 1..100usize, limit in 1..400u64) {
        let mut framer = Framer::new(Trickle { bytes: &stream, step, interrupted: false }, &std::env::temp_dir());
        framer.window.memory_limit = limit;
        prop_assert_eq!(cuts_of(framer), cuts(&stream));
    }

    #[test]
    fn well_formed_records_are_found_exactly(payloads in vec(misleading(), 1..6), is_arc: bool) {
        let write = if is_arc { arc_record } else { record };
        let records: Vec<_> = payloads.iter().map(|payload| write(1, &[HTTP, payload].concat())).collect();
        let found = cuts(&records.concat());
        prop_assert_eq!(found.len(), records.len());
        for ((cut, record), payload) in found.iter().zip(&records).zip(&payloads) {
            prop_assert_eq!((&cut.runs.concat(), &cut.runs[1], &cut.fault), (record, payload, &None));
        }
    }
}

/// Whether the records around `bad` are cut as they are without it, but for line ends after them.
fn spares_its_neighbours(write: fn(usize, &[u8]) -> Vec<u8>, bad: &[u8]) -> bool {
    let [before, after] = [1, 3].map(|number| write(number, &[HTTP, &[b'x'; 2000]].concat()));
    let found = cuts(&[&before, bad, &after].concat());
    found[0].runs[..2] == cuts(&before)[0].runs[..2] && found.last() == cuts(&after).last()
}

#[test]
fn a_record_with_any_byte_changed_or_dropped_costs_only_itself() {
    for write in [record, arc_record] {
        let good = write(2, &[HTTP, b"the middle"].concat());
        // An ARC record is found by the line end before it, which is the last byte here.
        for at in 0..good.len() - 1 {
            for replacement in [&b""[..], b"9", b"\n", b"\xff"] {
                let bad = [&good[..at], replacement, &good[at + 1..]].concat();
                assert!(spares_its_neighbours(write, &bad), "{}", bad.escape_ascii());
            }
        }
    }
}

#[test]
fn a_record_cut_short_anywhere_costs_only_itself() {
    let good = record(2, &[HTTP, b"the middle"].concat());
    for length in 1..good.len() {
        assert!(spares_its_neighbours(record, &good[..length]), "{}", good[..length].escape_ascii());
    }
}

#[test]
fn an_archived_warc_stays_a_payload_though_junk_follows_or_the_file_ends() {
    let inner = [record(7, b"one"), record(8, b"two")].concat();
    let outer = record(1, &[HTTP, &inner].concat());
    let found = cuts(&[&outer[..], b"\0\0\0", &record(2, b"next")].concat());
    assert_eq!((found.len(), &found[0].runs[1], &found[0].fault), (3, &inner, &None));
    let found = cuts(&outer[..outer.len() - 10]);
    assert_eq!((found.len(), &found[0].runs[1][..]), (1, &inner[..inner.len() - 6]));
}

#[test]
fn a_cut_record_whose_declared_end_falls_on_a_later_blank_line_costs_only_itself() {
    let good = record(2, &[HTTP, &[b'y'; 400]].concat());
    for length in good.len() - 400..good.len() {
        assert!(spares_its_neighbours(record, &good[..length]), "{length}");
    }
}

#[test]
fn damage_is_named() {
    let good = String::from_utf8(record(1, b"0123456789")).unwrap();
    let long_head = format!("WARC/1.0\r\nA: {}\r\n\r\n", "a".repeat(MAX_HEAD_BYTES));
    for (stream, cause) in [
        (good[..good.len() - 7].to_owned(), "it has 7 of its 10 bytes"),
        (good[..30].to_owned(), "the file ends inside this record's header"),
        (good.replace(": 10", ": 20") + &good, "declares 20 bytes, but the next starts after 10"),
        (good.replace(": 10", ": 5") + &good, "does not end after its declared 5 bytes"),
        (good.replace(": 10", ": ten") + &good, "no readable length"),
        (format!("junk{good}"), "4 bytes here are not a record"),
        (long_head + &good, "over the limit of 256 KiB"),
    ] {
        let fault = cuts(stream.as_bytes()).remove(0).fault.unwrap_or_default();
        assert!(fault.contains(cause), "{fault:?} lacks {cause:?}");
    }
}

#[test]
fn harmless_quirks_are_no_damage() {
    let good = String::from_utf8(record(1, b"text")).unwrap();
    for stream in [
        format!("\u{feff}\n{good}"),
        good.replace("\r\n", "\n"),
        good.replace("WARC/1.1", "WARC/0.17"),
        good.replace("org/1", "org/WARC/1.0"),
        good.trim_end().repeat(2),
        "http://a/ - 20140210 - 3\n<p>http://a/ - 20140210 - 4\ntext".into(),
    ] {
        let found = cuts(stream.as_bytes());
        assert!(found.iter().all(|cut| cut.fault.is_none()), "{stream:?}");
        assert_eq!(found.last().unwrap().runs[1], b"text", "{stream:?}");
    }
}

#[test]
fn interim_responses_belong_to_the_head_of_the_final_one() {
    for (heads, payload, status) in [
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\n\nHTTP/1.1 200 OK\r\n\r\n", "text", 200),
        ("HTTP/1.1 100 Continue\r\r\n\r\r\nHTTP/1.1 404 No\r\r\n\r\r\n", "HTTP/1.1 200 OK\n\n", 404),
        ("\r\nHTTP/1.1  100\n\nHTTP/1.1  204\n\n", "", 204),
        ("HTTP/1.1 101 Switching\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n", 101),
        ("HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 200 OK", 100),
        ("HTTP/1.1 304 Not Modified\r\nAge: 1", "", 304),
    ] {
        let found = first_record(&record(1, format!("{heads}{payload}").as_bytes()));
        assert_eq!(found.http_head(), heads.as_bytes());
        assert_eq!(found.http.unwrap().status(), Some(status), "{heads:?}");
    }
}

#[test]
fn fields_are_read_leniently() {
    let found = first_record(
        b"WARC/1.0\nwarc-type:Resource\nno field\nWARC-Target-URI: <http://a/\xe9>\nA:\nA: b,\n\t C\n\n",
    );
    assert_eq!(found.record_type(), crate::warc::RecordType::Resource);
    assert_eq!(found.uri("WARC-Target-URI").unwrap(), "http://a/%E9");
    assert_eq!(found.warc_fields().unwrap().list("a"), ["b", "c"]);
}

/// Each of these takes under a second, and would take minutes if each repeat looked at all the rest.
#[test]
fn repetition_takes_linear_time() {
    let repeated = |unit: &str| unit.repeat(250_000 / unit.len()).into_bytes();
    for stream in [
        record(1, &repeated("HTTP/ 100\n\n")),
        record(1, &repeated("HTTP/ 100\n\r\r\n")),
        repeated(&format!("WARC/1.0\nA: {}\n", "a".repeat(50))),
        repeated("WARC/1.0\nContent-Length: 99999999999\n\n"),
        repeated("WARC/1.0\nA: b\n\n"),
        repeated("WARC/"),
        repeated("a:b - 20140210 - 99999999\n"),
    ] {
        let start = Instant::now();
        assert_eq!(cuts(&stream).iter().flat_map(|cut| &cut.runs).map(Vec::len).sum::<usize>(), stream.len());
        assert!(start.elapsed() < Duration::from_secs(20), "{}", stream[..120].escape_ascii());
    }
}
