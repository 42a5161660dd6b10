mod governance;
mod rules;

use proptest::prelude::*;
use warchain_common::{Digest, Result, Time};
use warchain_formats::keys::SecretKey;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{self, Block, Cid, Codec};

use super::*;

pub(crate) const NOW: Time = Time(1_750_000_000_000_000_000);

pub fn key(number: u8) -> SecretKey {
    SecretKey::from_seed([number; 32])
}

pub fn cid(name: &str) -> Cid {
    HASH.cid(Codec::DagCbor, &Digest::of(name.as_bytes()).0)
}

/// Validator `n` has `key(n)`, and `key(7)` is a crawler's.
pub fn file(stakes: &[u64]) -> Result<GenesisFile> {
    let validators =
        (0..).zip(stakes).map(|(number, stake)| Validator::new(key(number).public(), *stake, ""));
    GenesisFile::new(NOW, validators.collect(), vec![CrawlerMember::new(key(7).public(), "Press")])
}

pub fn entry(number: usize) -> Entry {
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

/// A chain in memory.
#[derive(Clone)]
pub struct TestChain {
    pub blocks: Vec<Block>,
    pub tip: Tip,
    pub signed: Vec<SignedHeader>,
}

pub struct BlockList<'a>(pub &'a [Block]);

impl BlockSource for BlockList<'_> {
    fn block(&self, cid: &Cid) -> warchain_store::Result<Block> {
        self.0
            .iter()
            .rfind(|block| block.cid() == cid)
            .cloned()
            .ok_or(warchain_store::Error::Missing((*cid).into()))
    }
}

impl BlockSource for TestChain {
    fn block(&self, cid: &Cid) -> warchain_store::Result<Block> {
        BlockList(&self.blocks).block(cid)
    }
}

impl TestChain {
    pub fn new(stakes: &[u64]) -> Self {
        Self::of(&file(stakes).unwrap())
    }

    pub fn of(file: &GenesisFile) -> Self {
        let blocks = file.blocks().unwrap().to_vec();
        let chain = Chain::read(&BlockList(&blocks), &file.chain).unwrap();
        Self { tip: Tip::read(&BlockList(&blocks), chain, None).unwrap(), blocks, signed: Vec::new() }
    }

    pub fn id(&self) -> Cid {
        self.tip.chain().id()
    }

    /// The batches of a crawl that no other has.
    pub fn batches(&mut self, crawler: u8, entries: impl IntoIterator<Item = Entry>) -> Vec<Submission> {
        let mut builder = BatchBuilder::new(NOW);
        entries.into_iter().for_each(|entry| builder.push(entry, &mut self.blocks).unwrap());
        let root = cid(&format!("crawl {}", self.blocks.len()));
        let batches = builder.finish(&self.id(), &root, &key(crawler), &mut self.blocks).unwrap();
        batches
            .iter()
            .map(|cid| Submission::decode(self.block(cid).unwrap().data().clone()).unwrap())
            .collect()
    }

    pub fn ballot(&self, voter: u8, change: &MemberChange) -> Submission {
        Submission::of(
            &Ballot::new(&self.id(), &key(voter), self.tip.next_time(NOW), change.clone(), false).unwrap(),
        )
        .unwrap()
    }

    pub fn draft(&self, submissions: Vec<Submission>) -> BlockDraft {
        let certificate = self.signed.last().map(|block| block.certificate().unwrap());
        BlockDraft { time: self.tip.next_time(NOW), certificate, submissions }
    }

    /// Has every validator sign a block of `submissions`, if it keeps the rules.
    pub fn commit(&mut self, submissions: Vec<Submission>) -> Result<()> {
        let draft = self.draft(submissions);
        let step = self.tip.next(&draft)?;
        self.tip.check(&draft, |_| Ok(false))?;
        let everyone = Vec::from_iter(0..self.tip.validators().len() as u16);
        self.signed.push(self.sign(step.tip.header().unwrap(), &everyone));
        self.blocks.extend(step.blocks);
        self.tip = step.tip;
        Ok(())
    }

    /// Has `voters` vote for a change, in one block.
    pub fn vote(&mut self, voters: &[u8], change: &MemberChange) -> Result<()> {
        self.commit(voters.iter().map(|voter| self.ballot(*voter, change)).collect())
    }

    /// Has the validators at these indexes sign `header`, as the next block.
    pub fn sign(&self, header: &Header, indexes: &[u16]) -> SignedHeader {
        let digest = Some(Digest::in_cid(&header.cid().unwrap()));
        let signed = vote_bytes(&self.id(), VoteKind::Precommit, header.height, 0, digest);
        let key_at = |place: u16| {
            let wanted = self.tip.validators().get(usize::from(place)).map(|it| it.key);
            (0..16).map(key).find(|key| Some(key.public()) == wanted).unwrap_or(key(99))
        };
        SignedHeader {
            header: header.clone(),
            round: 0,
            votes: indexes.iter().map(|it| Vote(*it, key_at(*it).sign(&signed))).collect(),
        }
    }

    /// That of the first transaction in the last block.
    pub fn commitment(&self) -> Commitment {
        let block = self.signed.last().unwrap().clone();
        let body = BlockBody::read(self, &block.header.body).unwrap();
        Commitment::read(self, block, &body, 0).unwrap()
    }

    pub fn next_header(&self) -> Header {
        self.tip.next(&self.draft(Vec::new())).unwrap().tip.header().unwrap().clone()
    }

    fn check(&self, block: &SignedHeader) -> Result<usize> {
        block.check(&self.id(), self.tip.validators()).map(|signers| signers.len())
    }
}

fn commitment(ledger: &mut TestChain) -> Commitment {
    let batches = (0..3).flat_map(|_| ledger.batches(0, (0..3).map(entry))).collect();
    ledger.commit(batches).unwrap();
    ledger.commitment()
}

#[track_caller]
pub fn refused<T>(result: Result<T>, reason: &str) {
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
    #![proptest_config(warchain_common::seeded!(100))]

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
        let header = Header { height, time: Time(time), count, ..TestChain::new(&[1]).next_header() };
        let mut bytes = cbor::encode(&header).unwrap();
        prop_assert_eq!(&cbor::decode_canonical::<Header>(&bytes).unwrap(), &header);
        bytes.insert(at.index(bytes.len() + 1), byte);
        prop_assert_ne!(cbor::decode_canonical::<Header>(&bytes).ok(), Some(header));
    }
}

#[test]
fn other_encodings_of_a_node_are_refused() {
    warchain_store::typed_node!(
        "body",
        1,
        struct Small {
            transactions: Vec<u8>,
        }
    );
    let decode = |parts: &[&[u8]]| cbor::decode_canonical::<Small>(&parts.concat());
    let (v, kind, list) = (&b"\x61v\x01"[..], &b"\x64type\x64body"[..], &b"\x6ctransactions"[..]);
    assert!(decode(&[b"\xa3", v, kind, list, b"\x80"]).unwrap().transactions.is_empty());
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
fn a_chain_starts_from_distinct_usable_keys_with_stake() {
    let validator = |number, name: &str| Validator::new(key(number).public(), 1, name);
    let found = |validators, crawlers| GenesisFile::new(NOW, validators, crawlers);
    for (file, reason) in [
        (file(&[]), "1 to 128 validators"),
        (file(&[1, 0]), "no stake"),
        (file(&[1 << 48, 1]), "more than 2^48"),
        (file(&[u64::MAX, 2]), "more than 2^48"),
        (found(vec![validator(0, ""), validator(0, "")], vec![]), "listed twice"),
        (found(vec![validator(0, "")], vec![CrawlerMember::new(key(0).public(), "")]), "listed twice"),
        (found(vec![validator(0, &"x".repeat(65))], vec![]), "at most 64 bytes"),
        (found(vec![validator(0, "a\nb")], vec![]), "control characters"),
        (
            found(vec![Validator::new(warchain_formats::keys::PublicKey([0; 32]), 1, "")], vec![]),
            "no ed25519 key",
        ),
    ] {
        assert!(file.as_ref().is_err_and(|error| error.to_string().contains(reason)), "{file:?}");
    }
}

#[test]
fn a_genesis_file_gives_its_chain_however_it_was_saved_unless_it_was_changed() {
    let file = file(&[2, 1]).unwrap();
    let (text, ledger) = (file.to_json(), TestChain::of(&file));
    assert_eq!(GenesisFile::of(&ledger, ledger.tip.chain()).unwrap(), file);
    let saved = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    assert_eq!(GenesisFile::from_json(&saved).unwrap(), file);
    for (text, reason) in [
        (text.replace("Press", "Prose"), "was changed"),
        (text.replace("\"version\": 1", "\"version\": 2"), "format version 2"),
        (text[..100].to_owned(), "not a genesis file"),
    ] {
        assert!(GenesisFile::from_json(&text).unwrap_err().to_string().contains(reason), "{reason}");
    }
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
        let ledger = TestChain::new(stakes);
        let checked = ledger.check(&ledger.sign(&ledger.next_header(), signers));
        match is_final {
            true => assert_eq!(checked.unwrap(), signers.len()),
            false => refused(checked, "two thirds"),
        }
    }
}

#[test]
fn a_signer_counts_once_and_only_from_the_set() {
    let ledger = TestChain::new(&[1; 4]);
    let check = |signers: &[u16]| ledger.check(&ledger.sign(&ledger.next_header(), signers));
    refused(check(&[0, 1, 1]), "repeat");
    refused(check(&[0, 1, 0]), "repeat");
    refused(check(&[2, 1, 0]), "out of order");
    refused(check(&[0, 1, 2, 4]), "is invalid");
    refused(
        ledger.check(&ledger.sign(&TestChain::new(&[2; 4]).next_header(), &[0, 1, 2])),
        "other validators",
    );
}

#[test]
fn one_vote_for_anything_else_fails_a_certificate_that_has_enough_without_it() {
    let ledger = TestChain::new(&[1; 4]);
    let good = ledger.sign(&ledger.next_header(), &[0, 1, 2, 3]);
    let (id, digest, kind) =
        (ledger.id(), Some(Digest::in_cid(&good.header.cid().unwrap())), VoteKind::Precommit);
    let check = |place: u8, signer: u8, signed: &[u8]| {
        let mut block = good.clone();
        block.votes[usize::from(place)].1 = key(signer).sign(signed);
        ledger.check(&block)
    };
    for place in 0..4 {
        assert_eq!(check(place, place, &vote_bytes(&id, kind, 1, 0, digest)).unwrap(), 4);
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
fn entries_fill_each_batch_before_the_next() {
    for (total, counts) in [(0, &[0][..]), (8192, &[8192]), (8193, &[8192, 1])] {
        let (mut ledger, mut found) = (TestChain::new(&[1]), Vec::new());
        let batches = ledger.batches(0, (0..total).map(entry));
        assert_eq!(batches.len(), counts.len());
        for (index, batch) in batches.iter().filter_map(Submission::batch).enumerate() {
            let Statement { index: place, count, .. } = batch.statement;
            assert_eq!((place as usize, count), (index, counts[index]));
            let entries = Entries::read(&ledger, &batch.statement).unwrap();
            batch.check().and(entries.check(&batch.statement)).unwrap();
            found.extend(entries.iter().map(Result::unwrap));
        }
        assert!(found.into_iter().eq((0..total).map(entry)));
    }
}

#[test]
fn a_date_beyond_the_clock_skew_is_committed_as_unknown() {
    let (mut ledger, latest) = (TestChain::new(&[1]), NOW.plus(CLOCK_SKEW));
    let dated = [latest, Time(latest.0 + 1)].map(|time| Entry { time: Some(time), ..entry(0) });
    let statement = ledger.batches(0, dated)[0].batch().unwrap().statement.clone();
    let entries = Entries::read(&ledger, &statement).unwrap();
    assert_eq!([0, 1].map(|position| entries.get(position).unwrap().time), [Some(latest), None]);
    assert_eq!(entries.check(&statement).unwrap(), Some(latest));
    BlockDraft::admits(NOW, Some(latest)).unwrap();
    refused(BlockDraft::admits(Time(NOW.0 - 1), Some(latest)), "in the future");
    refused(entries.get(2), "malformed");
    refused(entries.check(&Statement { merkle: Digest::of(b""), ..statement.clone() }), "Merkle root");
    refused(Entries::read(&ledger, &Statement { count: 1, ..statement }), "miscounts");
}

#[test]
fn a_signed_batch_still_needs_a_possible_size_place_and_root() {
    let mut ledger = TestChain::new(&[1]);
    let good = commitment(&mut ledger).batch.statement;
    let check = |statement| Batch::sign(statement, &ledger.id(), &key(0)).unwrap().check();
    for (index, batches, count) in [(0, 0, 1), (1, 1, 1), (u32::MAX, 1, 1), (0, 1, 8193), (0, 2, 8191)] {
        refused(check(Statement { index, batches, count, ..good.clone() }), "impossible size or place");
    }
    refused(
        check(Statement { root: [&good.root[..], &[0]].concat().into(), ..good.clone() }),
        "no valid root",
    );
    refused(check(Statement { entries: cid("a node"), ..good }), "no raw block");
}

#[test]
fn a_commitment_ties_its_batch_to_one_block_of_one_chain() {
    let mut ledger = TestChain::new(&[1]);
    let (good, set) = (commitment(&mut ledger), ledger.tip.validators());
    let altered = |alter: fn(&mut Commitment)| {
        let mut commitment = good.clone();
        alter(&mut commitment);
        commitment.check(&ledger.id(), set)
    };
    altered(|_| ()).unwrap();
    refused(altered(|it| it.batch.statement.extractor += 1), "crawler's signature");
    refused(altered(|it| it.index = 1), "not in the block");
    refused(altered(|it| it.author.1.push('x')), "not in the block");
    refused(altered(|it| it.block.header.count = 129), "too many transactions");
    refused(altered(|it| it.block.header.time.0 -= 1), "is invalid");
    refused(altered(|it| it.block.round = 1), "is invalid");
    refused(good.check(&cid("another chain"), set), "another chain");
}

#[test]
fn a_receipt_links_only_to_its_genesis_block_validator_history_and_entries() {
    let mut ledger = TestChain::new(&[1]);
    let commitment = commitment(&mut ledger);
    let receipt = Receipt::new(ledger.id(), &commitment, Some(cid("lineage"))).unwrap();
    assert_eq!(receipt.open().unwrap(), commitment);
    let links = warchain_store::dag::links(&receipt.to_block(HASH).unwrap()).unwrap();
    assert_eq!(links, [ledger.id(), commitment.batch.statement.entries, cid("lineage")]);
    refused(Receipt { entries: cid("others"), ..receipt }.open(), "another batch's entries");
}
