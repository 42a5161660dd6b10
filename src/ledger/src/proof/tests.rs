use serde_json::json;
use warchain_common::{Digest, Result, Time};
use warchain_formats::archive::{Capture, MatchBasis, RecordKind};
use warchain_formats::merkle;
use warchain_formats::warc::DeclaredDigest;
use warchain_formats::warc::body::{Body, Encoding};
use warchain_store::dag::cbor::TypedNode;

use super::*;
use crate::chain::tests::{NOW, TestChain, cid, entry, key, refused};
use crate::chain::{
    Entries, Entry, GenesisFile, HASH, MAX_BATCH_ENTRIES, MAX_TRANSACTIONS, MemberChange, Validator,
    ValidatorHistory,
};

const URL: &str = "https://example.org/";
const BODY: &[u8] = b"the body";

fn from_json<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn declared(algorithm: &str, hex: &str) -> Option<String> {
    Some(DeclaredDigest::parse(&format!("{algorithm}:{hex}")).unwrap().to_string())
}

fn response(body: &[u8]) -> Capture {
    let (kind, v) = Default::default();
    Capture {
        kind,
        v,
        record: RecordKind::Response,
        url: URL.into(),
        time: Some(Time(NOW.0 - 1)),
        status: Some(200),
        media_type: Some("text/plain".into()),
        charset: None,
        language: None,
        negotiated: None,
        head: cid("head"),
        payload: cid("payload"),
        body: Some(Body { sha256: Digest::of(body), size: body.len() as u64, encodings: Vec::new() }),
        payload_digest: declared("sha256", &Digest::of(body).to_string()),
        wrong_digest: false,
        truncated: false,
        request: None,
        refers_to: None,
        correction: Default::default(),
    }
}

fn revisit(original: &Capture) -> Capture {
    let refers_to = Some(Default::default());
    Capture { record: RecordKind::Revisit, time: Some(NOW), body: None, refers_to, ..original.clone() }
}

/// Commits `capture` as the first of `entries` in the first of `transactions`.
fn include_among(
    ledger: &mut TestChain,
    crawler: u8,
    capture: &Capture,
    (entries, transactions): (usize, usize),
) -> Inclusion {
    let block = capture.to_block(HASH).unwrap();
    let own = Entry::new(block.cid(), capture, capture.body.as_ref().map(|body| body.sha256));
    let mut batches = ledger.batches(crawler, [own].into_iter().chain((1..entries).map(entry)));
    batches.extend((1..transactions).flat_map(|_| ledger.batches(crawler, [])));
    ledger.commit(batches).unwrap();
    let commitment = ledger.commitment();
    let entries = Entries::read(ledger, &commitment.batch.statement).unwrap();
    let (entry, capture) = (entries.get(0).unwrap().to_bytes().to_vec().into(), block.data().to_vec().into());
    Inclusion { commitment, index: 0, path: entries.path(0), entry, capture, salt: None }
}

/// In a block of its own after the chain's last.
fn include(ledger: &TestChain, capture: &Capture) -> Inclusion {
    include_among(&mut ledger.clone(), 0, capture, (3, 2))
}

fn proof(ledger: &TestChain, subject: Inclusion, original: Option<Inclusion>) -> Proof {
    Proof::new(
        ledger.tip.chain(),
        ValidatorHistory::read(ledger, ledger.tip.set_changes()).unwrap(),
        subject,
        original,
    )
}

/// Commits a capture, and proves it.
fn prove(ledger: &mut TestChain, body: &[u8]) -> Proof {
    let subject = include_among(ledger, 7, &response(body), (1, 1));
    proof(ledger, subject, None)
}

/// Reads it as a stranger does, by way of the file.
fn filed(proof: &Proof) -> Result<Proof> {
    Proof::from_bytes(&proof.to_bytes()?)
}

fn verify(ledger: &TestChain, subject: Inclusion, original: Option<Inclusion>) -> Result<Proven> {
    filed(&proof(ledger, subject, original))?.verify(&ledger.id())
}

fn history(ledger: &TestChain) -> Vec<Digest> {
    ledger.signed.iter().map(|block| merkle::leaf(&Digest::in_cid(&block.header.cid().unwrap()).0)).collect()
}

fn checkpoint(ledger: &TestChain) -> Checkpoint {
    let (last, history) = (ledger.signed.last().unwrap().clone(), Some(merkle::root(&history(ledger))));
    Checkpoint::from_bytes(
        &Checkpoint::read(ledger, &ledger.id(), last, history).unwrap().to_bytes().unwrap(),
    )
    .unwrap()
}

fn rotate(from: u8, to: u8) -> MemberChange {
    MemberChange::Rotate { key: key(from).public(), to: key(to).public() }
}

/// Its two blocks lie on either side of a change of validators.
fn revisit_proof(ledger: &mut TestChain) -> Vec<u8> {
    let original = include_among(ledger, 0, &Capture { time: None, ..response(BODY) }, (3, 2));
    ledger.vote(&[0], &rotate(0, 1)).unwrap();
    let subject = include_among(ledger, 1, &revisit(&response(BODY)), (2, 1));
    proof(ledger, subject, Some(original)).to_bytes().unwrap()
}

#[test]
fn a_proof_holds_for_its_chain_and_its_body_alone() {
    let ledger = TestChain::new(&[3, 2, 1]);
    let proof = self::proof(&ledger, include(&ledger, &response(BODY)), None);
    assert_eq!(Proof::from_bytes(&proof.to_bytes().unwrap()).unwrap(), proof);
    let proven = proof.verify(&ledger.id()).unwrap();
    assert_eq!((proven.capture.url.as_str(), proven.capture.time), (URL, response(BODY).time));
    assert_eq!((proven.attestation.signers.len(), proven.attestation.self_attested), (3, false));
    proven.check_body(BODY).unwrap();
    refused(proven.check_body(&b"the bodY"[..]), "not the committed one");
    refused(proof.verify(&cid("another chain")), "is for the chain");
}

#[test]
fn a_page_must_give_its_committed_document_hash() {
    let (ledger, page) =
        (TestChain::new(&[1]), b"<h1>Headline</h1><p>The council met on Tuesday evening.".repeat(20));
    // The entry holds the hash of the bytes, where that of the article is due.
    let capture = Capture { media_type: Some("text/html".into()), ..response(&page) };
    refused(
        verify(&ledger, include(&ledger, &capture), None).unwrap().check_body(&page[..]),
        "document hash",
    );
}

#[test]
fn a_future_date_is_not_proven() {
    let (ledger, capture) = (TestChain::new(&[1]), Capture { time: Some(Time(i64::MAX)), ..response(BODY) });
    assert_eq!(verify(&ledger, include(&ledger, &capture), None).unwrap().capture.time, None);
}

#[test]
fn every_change_of_one_bit_fails() {
    let ledger = TestChain::new(&[1]);
    let mut bytes = revisit_proof(&mut ledger.clone());
    let check = |bytes: &[u8]| Proof::from_bytes(bytes)?.verify(&ledger.id());
    check(&bytes).unwrap().check_body(BODY).unwrap();
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(check(&bytes).is_err_and(|error| error.is_negative_answer()), "bit {bit}");
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn a_shorter_or_longer_file_is_no_proof() {
    let bytes = revisit_proof(&mut TestChain::new(&[1]));
    for length in 0..bytes.len() {
        refused(Proof::from_bytes(&bytes[..length]), "damaged");
    }
    for byte in 0..=255 {
        refused(Proof::from_bytes(&[&bytes[..], &[byte]].concat()), "damaged");
    }
    refused(Proof::from_bytes(&vec![0; MAX_PROOF_BYTES + 1]), "over the limit");
    refused(Proof::from_bytes(&[&b"\xa1\x61x"[..], &vec![0x81; 1 << 20]].concat()), "damaged");
}

#[test]
fn parts_that_do_not_fit_are_neither_verified_nor_written() {
    let ledger = TestChain::new(&[1]);
    let (good, other) = (include(&ledger, &response(BODY)), include(&ledger, &response(b"other")));
    for (subject, reason) in [
        (Inclusion { capture: other.capture.clone(), ..good.clone() }, "not the committed one"),
        (Inclusion { commitment: good.commitment.clone(), ..other }, "not in the batch"),
        (Inclusion { index: 1, ..good }, "not in the batch"),
    ] {
        let proof = self::proof(&ledger, subject, None);
        refused(proof.verify(&ledger.id()), reason);
        refused(proof.to_bytes(), "do not fit together");
    }
}

#[test]
fn a_revisit_has_the_body_of_its_original_and_names_who_vouched_for_that() {
    let ledger = TestChain::new(&[1, 1]);
    let subject = include(&ledger, &revisit(&response(BODY)));
    let original = include_among(&mut ledger.clone(), 1, &response(BODY), (1, 1));
    let proven = verify(&ledger, subject.clone(), Some(original)).unwrap();
    proven.check_body(BODY).unwrap();
    let RevisitOriginal { basis, crawler, .. } = proven.capture.original.unwrap();
    assert_eq!(
        (basis, crawler, proven.attestation.crawler),
        (MatchBasis::Digest, key(1).public(), key(0).public())
    );

    let alone = verify(&ledger, subject, None).unwrap();
    assert_eq!(alone.capture.body_sha256, None);
    refused(alone.check_body(BODY), "lacks the original");
}

#[test]
fn a_revisit_with_a_forged_original_fails() {
    let (ledger, elsewhere) = (TestChain::new(&[1]), TestChain::new(&[2]));
    let (real, forged) = (response(BODY), response(b"a forgery"));
    let claiming = Capture { payload_digest: real.payload_digest.clone(), ..forged.clone() };
    let undeclared = Capture { payload_digest: None, ..forged.clone() };
    for (original, reason) in [
        (include(&ledger, &forged), "no revisit of the original"),
        (include(&ledger, &revisit(&real)), "no revisit of the original"),
        (include(&ledger, &Capture { url: format!("{URL}x"), ..undeclared.clone() }), "no revisit of"),
        (include(&ledger, &Capture { time: Some(Time(NOW.0 + 1)), ..undeclared }), "no revisit of"),
        (include(&elsewhere, &claiming), "other validators"),
        (
            Inclusion { capture: include(&ledger, &claiming).capture, ..include(&ledger, &real) },
            "not the committed",
        ),
    ] {
        refused(
            self::proof(&ledger, include(&ledger, &revisit(&real)), Some(original)).verify(&ledger.id()),
            reason,
        );
    }
    refused(verify(&ledger, include(&ledger, &real), Some(include(&ledger, &claiming))), "no revisit of");
}

#[test]
fn exactly_two_thirds_a_repeated_signer_or_validators_of_its_own_making_fail() {
    let mut ledger = TestChain::new(&[2, 2, 1, 1]);
    let (start, good) = (ledger.clone(), prove(&mut ledger, BODY));
    let signed_by = |places: &[u16]| {
        let mut proof = good.clone();
        proof.subject.commitment.block = start.sign(&good.subject.commitment.block.header, places);
        filed(&proof)?.verify(&ledger.id())
    };
    assert_eq!(signed_by(&[0, 1, 3]).unwrap().attestation.signers.len(), 3);
    refused(signed_by(&[0, 1]), "two thirds");
    refused(signed_by(&[0, 1, 1]), "repeat");

    // A thief of one key votes itself the whole chain, and signs what follows.
    let mut forged = start.clone();
    forged.vote(&[0, 1, 2], &MemberChange::Stake { key: key(3).public(), stake: 100 }).unwrap();
    let mut own_set = prove(&mut forged, b"a forgery");
    own_set.verify(&ledger.id()).unwrap();
    let change = own_set.set_changes.0[0].block.clone();
    own_set.set_changes.0[0].block = start.sign(&change.header, &[3]);
    refused(filed(&own_set).unwrap().verify(&ledger.id()), "two thirds");
    own_set.set_changes.0[0].block = good.subject.commitment.block.clone();
    refused(filed(&own_set).unwrap().verify(&ledger.id()), "not the one that was voted");
    own_set.set_changes.0.clear();
    refused(filed(&own_set).unwrap().verify(&ledger.id()), "other validators");
    refused(prove(&mut TestChain::new(&[1]), BODY).verify(&ledger.id()), "is for the chain");
}

#[test]
fn a_checkpoint_ties_old_blocks_to_its_history_and_shortens_later_proofs() {
    let mut ledger = TestChain::new(&[1]);
    let (mut retired, early) = (ledger.clone(), prove(&mut ledger, BODY));
    for (from, to) in [(0, 1), (1, 2)] {
        ledger.vote(&[from], &rotate(from, to)).unwrap();
    }
    let (trusted, leaves, late) = (checkpoint(&ledger), history(&ledger), prove(&mut ledger, BODY));
    for proof in [&early, &late] {
        let anchored = filed(&proof.clone().anchored(&leaves)).unwrap();
        assert_eq!(anchored.set_changes.0.len(), 0);
        for proof in [proof, &anchored] {
            proof.verify_from(&trusted).unwrap().check_body(BODY).unwrap();
        }
        refused(anchored.verify(&ledger.id()), "name that with --checkpoint");
        refused(anchored.verify_from(&checkpoint(&ledger)), "at height 3, not at 4");
    }

    // The first key has retired, and writes another history.
    let forged = Vec::from_iter((0..4).map(|_| prove(&mut retired, b"a forgery")));
    forged.iter().for_each(|proof| _ = proof.verify(&ledger.id()).unwrap());
    refused(forged[0].clone().anchored(&leaves).verify_from(&trusted), "not in the checkpoint's history");
    refused(forged[1].verify_from(&trusted), &format!("signed by {}", key(0).public()));
    refused(forged[2].verify_from(&trusted), "fork at height 3");
    refused(forged[3].verify_from(&trusted), "other validators");
}

#[test]
fn a_checkpoint_cannot_hide_a_revocation_or_add_a_handover() {
    let mut ledger = TestChain::new(&[1]);
    ledger.vote(&[0], &MemberChange::Revoke { key: key(7).public() }).unwrap();
    let mut altered = checkpoint(&ledger);
    assert_eq!(altered.membership.revocations.drain(..).count(), 1);
    refused(Checkpoint::from_bytes(&altered.to_bytes().unwrap()), "its membership is not its block's");

    ledger.vote(&[0], &rotate(0, 1)).unwrap();
    let mut lengthened = checkpoint(&ledger);
    lengthened.set_changes = lengthened.continued_by(&ValidatorHistory::default()).unwrap();
    refused(
        Checkpoint::from_bytes(&lengthened.to_bytes().unwrap()),
        "its validator history is not its block's",
    );
}

#[test]
fn a_fork_names_those_who_signed_both_blocks() {
    let start = TestChain::new(&[1; 4]);
    let [one, other] = [(&b"one"[..], [0, 1, 2]), (b"other", [1, 2, 3])].map(|(body, places)| {
        let mut proof = prove(&mut start.clone(), body);
        proof.subject.commitment.block = start.sign(&proof.subject.commitment.block.header, &places);
        FinalBlocks::from_bytes(&proof.to_bytes().unwrap()).unwrap()
    });
    assert_eq!(one.compare(&one).unwrap(), 1);
    let report = one.compare(&other).unwrap_err().to_string();
    assert_eq!(
        [0, 1, 2, 3].map(|number| report.contains(&key(number).public().to_string())),
        [false, true, true, false]
    );
}

/// The size of a proof in full batches and full blocks, without its URLs.
fn largest_size(names: &[&str], subject: &Capture, original: Option<&Capture>) -> usize {
    let validators =
        (0..).zip(names).map(|(number, name)| Validator::new(key(number).public(), 1 << 32, name));
    let mut ledger = TestChain::of(&GenesisFile::new(NOW, validators.collect(), Vec::new()).unwrap());
    ledger.commit(Vec::new()).unwrap();
    let mut include = |capture| include_among(&mut ledger, 0, capture, (MAX_BATCH_ENTRIES, MAX_TRANSACTIONS));
    let (original, subject) = (original.map(&mut include), include(subject));
    assert_eq!(
        (subject.path.len(), subject.commitment.path.len(), subject.commitment.block.votes.len()),
        (13, 7, names.len())
    );
    // Each inclusion's places, batch index, number of batches, member, height and round are at their shortest here.
    let larger_numbers = (1 + usize::from(original.is_some())) * (2 + 1 + 4 + 4 + 2 + 8 + 4);
    let bytes = proof(&ledger, subject, original).to_bytes().unwrap();
    Proof::from_bytes(&bytes).unwrap().verify(&ledger.id()).unwrap();
    bytes.len() + larger_numbers
        - bytes.windows(URL.len()).filter(|it| *it == URL.as_bytes()).count() * URL.len()
}

#[test]
fn a_proof_with_four_validators_fits_4_kib_beside_its_urls() {
    let (digest, longest_name) = (Digest::of(b""), "x".repeat(64));
    let mut request: warchain_formats::archive::HttpRequest =
        from_json(json!({ "head": cid("head").to_bytes(), "method": "PROPFIND", "sha256": digest }));
    request.payload = Some(cid("sent"));
    let encodings = vec![Encoding::Chunked, Encoding::RawDeflate];
    let original = Capture {
        media_type: Some("application/vnd.openxmlformats-officedocument.presentationml.presentation".into()),
        charset: Some("windows-1252".into()),
        language: Some("zh-hant-tw,en-gb,pt-br".into()),
        negotiated: Some(digest),
        body: Some(Body { sha256: digest, size: 1 << 32, encodings }),
        payload_digest: declared("sha512", &digest.to_string().repeat(2)),
        wrong_digest: true,
        truncated: true,
        request: Some(request),
        ..response(BODY)
    };
    let refers_to = Some(from_json(json!({ "url": URL, "time": original.time, "not_modified": true })));
    let subject = Capture { refers_to, wrong_digest: false, ..revisit(&original) };

    let (page, names) =
        (Capture { request: original.request.clone(), ..response(BODY) }, ["National Library"; 4]);
    let sizes = [
        largest_size(&[&longest_name[..]; 4], &original, None),
        largest_size(&names, &revisit(&page), Some(&page)),
        largest_size(&[""], &subject, Some(&original)),
    ];
    assert!(sizes.iter().all(|size| *size <= 4096), "{sizes:?}");
    // A revisit's proof holds two captures, and passes 4 KiB if all their fields and all names are at their longest.
    assert_eq!(largest_size(&[&longest_name[..]; 4], &subject, Some(&original)), 4709);
}
