//! What a journal lets its key sign, and what it keeps.

use serde::Serialize;
use warchain_common::Digest;
use warchain_formats::keys::Signature;
use warchain_store::dag::cbor;

use super::world::Memory;
use crate::chain::SignedVote;
use crate::chain::VoteKind::{self, Precommit, Prevote};
use crate::chain::tests::{cid, key};
use crate::consensus::input::{Input, Phase};
use crate::consensus::wal::{Journal, Record};

const LOCKED: Option<Digest> = Some(Digest([1; 32]));
const OTHER: Option<Digest> = Some(Digest([2; 32]));

/// What is signed when `header` is asked for.
fn sign(
    journal: &mut Journal,
    (round, kind): (u32, VoteKind),
    header: Option<Digest>,
    polka: Option<u32>,
) -> Option<Option<Digest>> {
    let vote = SignedVote { kind, height: 1, round, header, place: 0, signature: Signature([0; 64]) };
    journal.sign_vote(&cid("chain"), &key(0), vote, polka).map(|vote| vote.header)
}

#[test]
fn a_lock_outlives_pruning_and_a_restart_and_only_a_later_polka_lifts_it() {
    let (mut journal, mut disk) = (Journal::new(key(0).public(), 1), Memory::default());
    sign(&mut journal, (3, Precommit), LOCKED, None);
    for round in 4..50 {
        assert_eq!(sign(&mut journal, (round, Prevote), OTHER, Some(2)), Some(None));
        journal.save(&mut disk, &[]).unwrap();
    }
    journal.write(&mut disk, &[]).unwrap();
    let mut journal = Journal::read(&disk).unwrap().0.unwrap();
    assert_eq!(journal.held.votes.len(), 4);
    assert_eq!(sign(&mut journal, (10, Prevote), LOCKED, None), None);
    assert_eq!(sign(&mut journal, (49, Prevote), LOCKED, None), Some(None));
    assert_eq!(sign(&mut journal, (50, Prevote), OTHER, None), Some(None));
    assert_eq!(sign(&mut journal, (51, Prevote), LOCKED, None), Some(LOCKED));
    assert_eq!(sign(&mut journal, (52, Prevote), OTHER, Some(51)), Some(OTHER));
}

#[test]
fn a_journal_that_is_cut_short_keeps_its_whole_records() {
    let (mut journal, mut disk, mut ends) = (Journal::new(key(0).public(), 1), Memory::default(), Vec::new());
    for kind in [Prevote, Precommit] {
        sign(&mut journal, (0, kind), LOCKED, None);
        journal.save(&mut disk, &[]).unwrap();
        ends.push(disk.files["journal"].len());
    }
    for length in (0..=ends[1]).rev() {
        disk.files.get_mut("journal").unwrap().truncate(length);
        let (read, is_whole) = Journal::read(&disk).unwrap();
        let whole_records = ends.iter().filter(|end| **end <= length).count();
        assert_eq!(
            (read.map_or(0, |it| it.held.votes.len()), is_whole),
            (whole_records, ends.contains(&length))
        );
    }
}

#[test]
fn a_journal_of_version_1_keeps_its_lock() {
    #[derive(Serialize)]
    struct First {
        #[serde(flatten)]
        record: Record,
        bound_to: Option<Digest>,
    }
    let (mut journal, mut disk) = (Journal::new(key(0).public(), 1), Memory::default());
    sign(&mut journal, (0, Precommit), LOCKED, None);
    let inputs = vec![Input::Propose(0, Digest([1; 32])), Input::Timeout(Phase::Precommit, 0)];
    let first = First { record: Record { inputs, ..journal.held }, bound_to: None };
    let content = [vec![1], cbor::encode(&first).unwrap()].concat();
    disk.files.insert("journal".into(), [&content[..], &Digest::of(&content).0].concat());
    let (read, is_whole) = Journal::read(&disk).unwrap();
    assert_eq!((sign(&mut read.unwrap(), (1, Prevote), OTHER, None), is_whole), (Some(None), true));
}
