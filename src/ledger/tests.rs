use proptest::prelude::*;

use super::*;
use crate::keys::SecretKey;
use crate::store::dag::BlockSource;
use crate::store::dag::cbor::{self, Node};
use crate::store::{self, Block, Cid, Codec};
use crate::{Digest, Result, Time};

pub(crate) const NOW: Time = Time(1_750_000_000_000_000_000);

pub(crate) fn key(number: u8) -> SecretKey {
    SecretKey::from_seed([number; 32])
}

pub(crate) fn cid(name: &str) -> Cid {
    HASH.cid(Codec::DagCbor, &Digest::of(name.as_bytes()).0)
}

/// Validator `n` has `key(n)`.
pub(crate) fn genesis(stakes: &[u64]) -> Genesis {
    let validator = |(number, stake): (u8, &u64)| Validator {
        key: key(number).public(),
        stake: *stake,
        name: String::new(),
    };
    Genesis { validators: (0..).zip(stakes).map(validator).collect(), ..Genesis::alone(key(0).public(), NOW) }
}

pub(crate) fn chain(stakes: &[u64]) -> Chain {
    Chain::new(genesis(stakes)).unwrap()
}

pub(crate) fn entry(number: usize) -> Entry {
    let digest = Digest::of(&number.to_be_bytes());
    Entry {
        time: Some(NOW),
        url: digest,
        document: Some(digest),
        capture: digest,
        status: Some(200),
        truncated: false,
        request: [0; 2],
        variant: [0; 3],
    }
}

/// A ledger in memory.
#[derive(Default)]
pub(crate) struct Blocks(Vec<Block>);

impl BlockSource for Blocks {
    fn block(&self, cid: &Cid) -> store::Result<Block> {
        Ok(self.0.iter().find(|block| block.cid() == cid).expect("the block was written").clone())
    }
}

impl Blocks {
    pub fn batches(
        &mut self,
        chain: &Chain,
        crawler: u8,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Vec<Cid> {
        let mut builder = BatchBuilder::new(NOW);
        entries.into_iter().for_each(|entry| builder.push(entry, &mut self.0).unwrap());
        builder.finish(&chain.id(), &cid("crawl"), &key(crawler), &mut self.0).unwrap()
    }

    /// Has every validator sign a block of `batches`, and returns the commitment of the first.
    pub fn commit(&mut self, chain: &Chain, tip: Option<&Header>, batches: &[Cid]) -> Commitment {
        let transactions = batches.iter().copied().map(Transaction::Batch).collect();
        let Proposal { header, body } =
            Proposal::new(chain, tip.map(|it| (cid("votes"), it)), transactions, NOW).unwrap();
        body.write(HASH, &mut self.0).unwrap();
        header.write(HASH, &mut self.0).unwrap();
        let everyone = Vec::from_iter(0..chain.validators().len() as u8);
        let certificate = certificate(chain, &header, &everyone).write(HASH, &mut self.0).unwrap();
        Commitment::read(self, &certificate, 0).unwrap()
    }
}

fn certificate(chain: &Chain, header: &Header, signers: &[u8]) -> Certificate {
    let cid = *header.to_block(HASH).unwrap().cid();
    let signed = vote_bytes(&chain.id(), VoteKind::Precommit, header.height, 0, Some(Digest::in_cid(&cid)));
    Certificate::new(
        cid,
        0,
        signers.iter().map(|signer| Vote((*signer).into(), key(*signer).sign(&signed))).collect(),
    )
}

fn empty_header(chain: &Chain) -> Header {
    Proposal::new(chain, None, Vec::new(), NOW).unwrap().header
}

fn commitment(chain: &Chain, crawler: u8) -> Commitment {
    let mut blocks = Blocks::default();
    let batches = blocks.batches(chain, crawler, (0..3).map(entry));
    blocks.commit(chain, None, &[batches[0], cid("second"), cid("third")])
}

#[track_caller]
pub(crate) fn refused<T>(result: Result<T>, reason: &str) {
    let error = result.err().expect("it is refused");
    assert!(error.is_negative_answer() && error.to_string().contains(reason), "{error:?} lacks {reason:?}");
}

fn any_entry() -> impl Strategy<Value = Entry> {
    let digest = || any::<[u8; 32]>().prop_map(Digest);
    let digests = (digest(), prop::option::of(digest()), digest());
    (any::<Option<i64>>(), digests, prop::option::of(1..=u16::MAX), any::<(bool, [u8; 2], [u8; 3])>())
        .prop_map(|(time, (url, document, capture), status, (truncated, request, variant))| Entry {
            time: time.map(Time),
            url,
            document,
            capture,
            status,
            truncated,
            request,
            variant,
        })
}

proptest! {
    #![proptest_config(crate::testing::seeded(100))]

    #[test]
    fn an_entry_has_one_encoding(entry in any_entry()) {
        let bytes = entry.to_bytes();
        prop_assert_eq!(Entry::from_bytes(&bytes), Some(entry));
        prop_assert_eq!(Entry::from_bytes(&bytes[1..]), None);
        prop_assert_eq!(Entry::from_bytes(&[&bytes[..], &[0]].concat()), None);
        for bit in 0..8 * ENTRY_BYTES {
            let mut changed = bytes;
            changed[bit / 8] ^= 1 << (bit % 8);
            prop_assert_ne!(Entry::from_bytes(&changed), Some(entry));
        }
    }

    #[test]
    fn a_header_has_one_encoding(height: u64, time: i64, count: u32, at: prop::sample::Index, byte: u8) {
        let header = Header { height, time: Time(time), count, ..empty_header(&chain(&[1])) };
        let mut bytes = cbor::encode(&header).unwrap();
        prop_assert_eq!(&cbor::decode_canonical::<Header>(&bytes).unwrap(), &header);
        bytes.insert(at.index(bytes.len() + 1), byte);
        prop_assert_ne!(cbor::decode_canonical::<Header>(&bytes).ok(), Some(header));
    }
}

#[test]
fn other_encodings_of_a_node_are_refused() {
    let decode = |parts: &[&[u8]]| cbor::decode_canonical::<Body>(&parts.concat());
    let (v, kind, list) = (&b"\x61v\x01"[..], &b"\x64type\x64body"[..], &b"\x6ctransactions"[..]);
    assert_eq!(decode(&[b"\xa3", v, kind, list, b"\x80"]).unwrap().transactions, []);
    for other in [
        &[b"\xa3", kind, v, list, b"\x80"][..],
        &[b"\xa3", b"\x61v\x18\x01", kind, list, b"\x80"],
        &[b"\xa3", b"\x61v\x02", kind, list, b"\x80"],
        &[b"\xa3", v, kind, list, b"\x9f\xff"],
        &[b"\xa3", v, kind, list, b"\x80\x00"],
        &[b"\xa4", v, v, kind, list, b"\x80"],
        &[b"\xa4", v, b"\x61x\x00", kind, list, b"\x80"],
    ] {
        assert!(decode(other).is_err(), "{}", hex::encode(other.concat()));
    }
}

#[test]
fn a_genesis_block_needs_distinct_validators_with_stake() {
    refused(Chain::new(genesis(&[])), "1 to 1,024 validators");
    refused(Chain::new(genesis(&[1, 0])), "no stake");
    refused(Chain::new(genesis(&[1 << 48, 1])), "more than 2^48");
    refused(Chain::new(genesis(&[u64::MAX, 2])), "more than 2^48");
    let mut twice = genesis(&[1, 1]);
    twice.validators[1].key = twice.validators[0].key;
    refused(Chain::new(twice), "listed twice");
}

#[test]
fn a_block_is_final_with_more_than_two_thirds_of_the_stake() {
    for (stakes, signers, is_final) in [
        (&[1][..], &[][..], false),
        (&[1, 1, 1], &[0, 2], false),
        (&[1, 1, 1], &[0, 1, 2], true),
        (&[1, 1, 1, 1], &[0, 1, 3], true),
        (&[200, 100], &[0], false),
        (&[201, 100], &[0], true),
        (&[5, 1, 1, 1], &[1, 2, 3], false),
        (&[(1 << 48) - 1, 1], &[0], true),
    ] {
        let chain = chain(stakes);
        let header = empty_header(&chain);
        let checked = certificate(&chain, &header, signers).check(&chain, &header);
        match is_final {
            true => assert_eq!(checked.unwrap().len(), signers.len()),
            false => refused(checked, "two thirds"),
        }
    }
}

#[test]
fn a_signer_counts_once_and_only_from_the_set() {
    let chain = chain(&[1; 4]);
    let header = empty_header(&chain);
    let check = |signers: &[u8]| certificate(&chain, &header, signers).check(&chain, &header);
    refused(check(&[0, 1, 1]), "repeat");
    refused(check(&[0, 1, 0]), "repeat");
    refused(check(&[2, 1, 0]), "out of order");
    refused(check(&[0, 1, 2, 4]), "is invalid");
}

#[test]
fn one_vote_for_anything_else_fails_a_certificate_that_has_enough_without_it() {
    let chain = chain(&[1; 4]);
    let header = empty_header(&chain);
    let good = certificate(&chain, &header, &[0, 1, 2, 3]);
    let (id, digest, kind) = (chain.id(), Some(Digest::in_cid(&good.header)), VoteKind::Precommit);
    let check = |place: u8, signer: u8, signed: &[u8]| {
        let mut certificate = good.clone();
        certificate.votes[usize::from(place)].1 = key(signer).sign(signed);
        certificate.check(&chain, &header)
    };
    for place in 0..4 {
        assert_eq!(check(place, place, &vote_bytes(&id, kind, 1, 0, digest)).unwrap().len(), 4);
        refused(check(place, (place + 1) % 4, &vote_bytes(&id, kind, 1, 0, digest)), "is invalid");
        for other in [
            vote_bytes(&cid("another chain"), kind, 1, 0, digest),
            vote_bytes(&id, VoteKind::Prevote, 1, 0, digest),
            vote_bytes(&id, kind, 2, 0, digest),
            vote_bytes(&id, kind, 1, 1, digest),
            vote_bytes(&id, kind, 1, 0, None),
            vote_bytes(&id, kind, 1, 0, Some(Digest::of(b"another header"))),
        ] {
            refused(check(place, place, &other), "is invalid");
        }
    }
}

#[test]
fn a_certificate_holds_for_its_own_header_and_validators() {
    let (chain, other) = (chain(&[1]), chain(&[2]));
    let (header, foreign) = (empty_header(&chain), empty_header(&other));
    refused(certificate(&chain, &header, &[0]).check(&chain, &foreign), "another header");
    refused(certificate(&chain, &foreign, &[0]).check(&chain, &foreign), "other validators");
}

#[test]
fn a_header_follows_its_parent_even_if_the_clock_goes_back() {
    let chain = chain(&[1]);
    let first = empty_header(&chain);
    assert_eq!((first.height, first.parent, first.certificate), (1, chain.id(), None));
    let propose = |count| {
        Proposal::new(
            &chain,
            Some((cid("votes"), &first)),
            vec![Transaction::Batch(cid("batch")); count],
            Time(0),
        )
    };
    let second = propose(MAX_TRANSACTIONS).unwrap().header;
    assert_eq!((second.height, second.certificate), (2, Some(cid("votes"))));
    assert_eq!(second.parent, *first.to_block(HASH).unwrap().cid());
    assert!(second.time > first.time && first.time > chain.genesis().time);
    refused(propose(MAX_TRANSACTIONS + 1), "too many transactions");
}

#[test]
fn entries_fill_each_batch_before_the_next() {
    let chain = chain(&[1]);
    for (total, counts) in [(0, &[0][..]), (8192, &[8192]), (8193, &[8192, 1])] {
        let (mut blocks, mut found) = (Blocks::default(), Vec::new());
        let batches = blocks.batches(&chain, 0, (0..total).map(entry));
        assert_eq!(batches.len(), counts.len());
        for (index, cid) in batches.iter().enumerate() {
            let batch = Batch::read(&blocks, cid).unwrap();
            let Statement { index: place, count, .. } = batch.statement;
            assert_eq!((place as usize, count), (index, counts[index]));
            let entries = Entries::read(&blocks, &batch.statement).unwrap();
            batch.check().and(entries.check(&batch.statement)).unwrap();
            found.extend(entries.iter().map(Result::unwrap));
        }
        assert!(found.into_iter().eq((0..total).map(entry)));
    }
}

#[test]
fn a_date_beyond_the_clock_skew_is_committed_as_unknown() {
    let (mut blocks, latest) = (Blocks::default(), NOW.plus(CLOCK_SKEW));
    let dated = [latest, Time(latest.0 + 1)].map(|time| Entry { time: Some(time), ..entry(0) });
    let batches = blocks.batches(&chain(&[1]), 0, dated);
    let statement = Batch::read(&blocks, &batches[0]).unwrap().statement;
    let entries = Entries::read(&blocks, &statement).unwrap();
    assert_eq!([0, 1].map(|position| entries.get(position).unwrap().time), [Some(latest), None]);
    refused(entries.get(2), "malformed");
    refused(entries.check(&Statement { merkle: Digest::of(b""), ..statement.clone() }), "Merkle root");
    refused(Entries::read(&blocks, &Statement { count: 1, ..statement }), "miscounts");
}

#[test]
fn a_signed_batch_still_needs_a_possible_size_and_place() {
    let good = commitment(&chain(&[1]), 0).batch;
    for (index, batches, count) in [(0, 0, 1), (1, 1, 1), (u32::MAX, 1, 1), (0, 1, 8193), (0, 2, 8191)] {
        let statement = Statement { index, batches, count, ..good.statement.clone() };
        let signature =
            key(0).sign(&[&b"warchain batch 1\0"[..], &cbor::encode(&statement).unwrap()].concat());
        refused(Batch { statement, signature, ..good.clone() }.check(), "impossible size or place");
    }
}

#[test]
fn only_validators_and_admitted_crawlers_can_commit() {
    let crawlers = vec![Crawler { key: key(7).public(), name: "Library".into() }];
    let chain = Chain::new(Genesis { crawlers, ..genesis(&[1, 1]) }).unwrap();
    for crawler in [1, 7] {
        assert_eq!(commitment(&chain, crawler).check(&chain).unwrap().len(), 2);
    }
    refused(commitment(&chain, 8).check(&chain), "not admitted");
}

#[test]
fn a_commitment_ties_its_batch_to_one_block_of_one_chain() {
    let chain = chain(&[1]);
    let good = commitment(&chain, 0);
    let altered = |alter: fn(&mut Commitment)| {
        let mut commitment = good.clone();
        alter(&mut commitment);
        commitment.check(&chain)
    };
    refused(altered(|it| it.batch.statement.extractor += 1), "crawler's signature");
    refused(altered(|it| it.index = 1), "not in the block");
    refused(altered(|it| it.header.count = 1025), "too many transactions");
    refused(altered(|it| it.header.time.0 -= 1), "is invalid");
    refused(altered(|it| it.round = 1), "is invalid");
    let twin = Chain::new(Genesis { time: Time(0), ..genesis(&[1]) }).unwrap();
    refused(good.check(&twin), "another chain");
}

#[test]
fn a_receipt_links_only_to_its_genesis_block_and_entries() {
    let chain = chain(&[1]);
    let commitment = commitment(&chain, 0);
    let receipt = Receipt::new(chain.id(), &commitment).unwrap();
    assert_eq!(receipt.open().unwrap(), commitment);
    let links = store::dag::links(&receipt.to_block(HASH).unwrap()).unwrap();
    assert_eq!(links, [chain.id(), commitment.batch.statement.entries]);
    refused(Receipt { entries: cid("others"), ..receipt }.open(), "another batch's entries");
}
