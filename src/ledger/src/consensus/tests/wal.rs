//! What a write-ahead log lets its key sign, and what it keeps.

use serde::Serialize;
use warchain_common::Digest;
use warchain_formats::keys::Signature;
use warchain_store::dag::cbor;

use super::world::MemoryStorage;
use crate::chain::SignedVote;
use crate::chain::VoteKind::{self, Precommit, Prevote};
use crate::chain::tests::{cid, key};
use crate::consensus::input::{Input, Phase};
use crate::consensus::wal::{Record, WriteAheadLog};

const LOCKED: Option<Digest> = Some(Digest([1; 32]));
const OTHER: Option<Digest> = Some(Digest([2; 32]));

/// What is signed when `header` is asked for.
fn sign(
    wal: &mut WriteAheadLog,
    (round, kind): (u32, VoteKind),
    header: Option<Digest>,
    polka: Option<u32>,
) -> Option<Option<Digest>> {
    let vote = SignedVote { kind, height: 1, round, header, index: 0, signature: Signature([0; 64]) };
    wal.sign_vote(&cid("chain"), &key(0), vote, polka).map(|vote| vote.header)
}

#[test]
fn a_lock_outlives_pruning_and_a_restart_and_only_a_later_polka_lifts_it() {
    let (mut wal, mut storage) = (WriteAheadLog::new(key(0).public(), 1), MemoryStorage::default());
    sign(&mut wal, (3, Precommit), LOCKED, None);
    for round in 4..50 {
        assert_eq!(sign(&mut wal, (round, Prevote), OTHER, Some(2)), Some(None));
        wal.save(&mut storage, &[]).unwrap();
    }
    wal.write(&mut storage, &[]).unwrap();
    let mut wal = WriteAheadLog::read(&storage).unwrap().0.unwrap();
    assert_eq!(wal.held.votes.len(), 4);
    assert_eq!(sign(&mut wal, (10, Prevote), LOCKED, None), None);
    assert_eq!(sign(&mut wal, (49, Prevote), LOCKED, None), Some(None));
    assert_eq!(sign(&mut wal, (50, Prevote), OTHER, None), Some(None));
    assert_eq!(sign(&mut wal, (51, Prevote), LOCKED, None), Some(LOCKED));
    assert_eq!(sign(&mut wal, (52, Prevote), OTHER, Some(51)), Some(OTHER));
}

#[test]
fn a_wal_that_is_cut_short_keeps_its_whole_records() {
    let (mut wal, mut storage, mut ends) =
        (WriteAheadLog::new(key(0).public(), 1), MemoryStorage::default(), Vec::new());
    for kind in [Prevote, Precommit] {
        sign(&mut wal, (0, kind), LOCKED, None);
        wal.save(&mut storage, &[]).unwrap();
        ends.push(storage.files["journal"].len());
    }
    for length in (0..=ends[1]).rev() {
        storage.files.get_mut("journal").unwrap().truncate(length);
        let (read, is_whole) = WriteAheadLog::read(&storage).unwrap();
        let whole_records = ends.iter().filter(|end| **end <= length).count();
        assert_eq!(
            (read.map_or(0, |it| it.held.votes.len()), is_whole),
            (whole_records, ends.contains(&length))
        );
    }
}

#[test]
fn a_wal_of_version_1_keeps_its_lock() {
    #[derive(Serialize)]
    struct First {
        #[serde(flatten)]
        record: Record,
        bound_to: Option<Digest>,
    }
    let (mut wal, mut storage) = (WriteAheadLog::new(key(0).public(), 1), MemoryStorage::default());
    sign(&mut wal, (0, Precommit), LOCKED, None);
    let inputs = vec![Input::Propose(0, Digest([1; 32])), Input::Timeout(Phase::Precommit, 0)];
    let first = First { record: Record { inputs, ..wal.held }, bound_to: None };
    let content = [vec![1], cbor::encode(&first).unwrap()].concat();
    storage.files.insert("journal".into(), [&content[..], &Digest::of(&content).0].concat());
    let (read, is_whole) = WriteAheadLog::read(&storage).unwrap();
    assert_eq!((sign(&mut read.unwrap(), (1, Prevote), OTHER, None), is_whole), (Some(None), true));
}
