//! Tests of hints, their exchange and the reading of TimeMaps.

use std::time::Duration;

use proptest::prelude::*;
use warchain_common::Time;
use warchain_formats::keys::SecretKey;
use warchain_network::Readers;
use warchain_repository::catalog::url_index::HostSum;

use super::hint_store::{ArchiveHint, HintStore};
use super::link_format;
use super::memento_map::{HintBuilder, MAX_HINTS, MementoMap};

const HELD: HostSum = HostSum { earliest: Time(-5), latest: Time(1 << 60), captures: 275 };

fn signed(seed: u8, issued: Time, hosts: impl IntoIterator<Item = String>) -> Vec<u8> {
    let (key, mut summary) = (SecretKey::from_seed([seed; 32]), HintBuilder::default());
    hosts.into_iter().for_each(|host| summary.add(host, HELD));
    let (name, base) = ("Library".into(), "https://a.example/web".into());
    MementoMap { key: key.public(), issued, name, base, hints: summary.finish(Readers::OnSite) }
        .sign(&key)
        .unwrap()
}

fn new_hint_store() -> (tempfile::TempDir, HintStore) {
    let folder = tempfile::tempdir().unwrap();
    let hint_store = HintStore::open(folder.path()).unwrap();
    (folder, hint_store)
}

fn offer(hint_store: &mut HintStore, signed: Vec<u8>) -> bool {
    hint_store.offer(signed, true, &|_| false).unwrap()
}

#[test]
fn an_archive_with_too_many_hosts_gives_shorter_prefixes_and_misses_none() {
    let ((_folder, mut hint_store), host) = (new_hint_store(), |number| format!("example,h{number:06})"));
    assert!(offer(&mut hint_store, signed(1, Time::now(), (0..2 * MAX_HINTS).map(host))));
    for host in (0..2 * MAX_HINTS).step_by(97).map(host) {
        let [candidate] =
            &ArchiveHint::matching(hint_store.candidates(&host), &format!("{host}/page"), None)[..]
        else {
            panic!("{host}")
        };
        assert!([HELD.earliest, HELD.latest].iter().all(|time| candidate.gap_to(*time).is_zero()));
    }
    assert!(hint_store.candidates("example,other)").is_empty());
}

#[test]
fn only_a_newer_sheet_that_is_signed_and_current_is_kept() {
    let ((folder, mut hint_store), now) = (new_hint_store(), Time::now());
    let map = |issued, host: &str| signed(1, issued, [host.to_owned()]);
    let sound = map(now, "example,a)");
    for at in 0..sound.len() {
        let mut changed = sound.clone();
        changed[at] ^= 1;
        assert!(!offer(&mut hint_store, changed), "byte {at}");
    }
    let day = Duration::from_secs(24 * 3600);
    assert!(!offer(&mut hint_store, map(now.plus(day), "example,future)")));
    assert!(!offer(&mut hint_store, map(Time(now.0 - 31 * day.as_nanos() as i64), "example,lapsed)")));
    assert!(offer(&mut hint_store, sound) && !offer(&mut hint_store, map(Time(now.0 - 1), "example,older)")));
    assert_eq!(
        HintStore::open(folder.path()).unwrap().candidates("example,a)")[0].hint.readers,
        Readers::OnSite
    );
}

#[test]
fn a_sheet_is_near_only_if_every_hop_was() {
    let mut shelves = [(); 4].map(|()| new_hint_store());
    assert!(offer(&mut shelves[0].1, signed(1, Time::now(), ["example,a)".into()])));
    for (from, (is_hop_near, is_near)) in
        [(true, true), (false, false), (true, false)].into_iter().enumerate()
    {
        let (answer, is_behind) = shelves[from].1.answer(&shelves[from + 1].1.question().unwrap()).unwrap();
        assert!(!is_behind && shelves[from + 1].1.learn(&answer, is_hop_near, &|_| false).unwrap());
        assert_eq!(shelves[from + 1].1.candidates("example,a)")[0].is_near, is_near);
    }
}

#[test]
fn links_are_read_as_archives_write_them() {
    let text = "\u{feff}<a,b>;REL=\"first memento\" ; datetime=\"Fri, 01 Mar\";x\r\n, < c >; rel=timemap\n<d>; rel=\"cut";
    let links = Vec::from_iter(link_format::links(text));
    assert_eq!(Vec::from_iter(links.iter().map(|link| link.target)), ["a,b", "c"]);
    assert!(
        links[0].is("memento") && links[0].get("datetime") == Some("Fri, 01 Mar") && links[1].is("timemap")
    );
}

proptest! {
    #![proptest_config(warchain_common::seeded!(1000))]

    #[test]
    fn no_timemap_yields_more_links_than_it_has(text in "[<>;,=\" aé\n]{0,40}") {
        prop_assert!(link_format::links(&text).count() <= text.matches('<').count());
    }
}
