use serde_json::json;

use super::*;
use crate::Time;
use crate::archive::{Basis, RecordKind};
use crate::ledger::tests::{Blocks, NOW, chain, cid, entry, key, refused};
use crate::ledger::{Entries, HASH, Header, MAX_BATCH_ENTRIES, MAX_TRANSACTIONS};
use crate::warc::DeclaredDigest;
use crate::warc::body::{Body, Encoding};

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
    }
}

fn revisit(original: &Capture) -> Capture {
    let refers_to = Some(Default::default());
    Capture { record: RecordKind::Revisit, time: Some(NOW), body: None, refers_to, ..original.clone() }
}

/// Commits `capture` as the first of `entries` in the first of `transactions`.
fn include_among(
    chain: &Chain,
    tip: Option<&Header>,
    crawler: u8,
    capture: &Capture,
    (entries, transactions): (usize, usize),
) -> Inclusion {
    let (mut blocks, block) = (Blocks::default(), capture.to_block(HASH).unwrap());
    let own = Entry::new(block.cid(), capture, capture.body.as_ref().map(|body| body.sha256));
    let mut batches = blocks.batches(chain, crawler, [own].into_iter().chain((1..entries).map(entry)));
    batches.resize(transactions, cid("another batch"));
    let commitment = blocks.commit(chain, tip, &batches);
    let entries = Entries::read(&blocks, &commitment.batch.statement).unwrap();
    let (entry, capture) = (entries.get(0).unwrap().to_bytes().to_vec().into(), block.data().to_vec().into());
    Inclusion { commitment, index: 0, path: entries.path(0), entry, capture }
}

fn include(chain: &Chain, capture: &Capture) -> Inclusion {
    include_among(chain, None, 0, capture, (3, 2))
}

/// Verifies as a stranger does, by way of the file.
fn verify(chain: &Chain, subject: Inclusion, original: Option<Inclusion>) -> Result<Proven> {
    Proof::from_bytes(&Proof::new(chain, subject, original).to_bytes()?)?.verify(&chain.id())
}

fn revisit_proof(chain: &Chain) -> Vec<u8> {
    let original = include(chain, &Capture { time: None, ..response(BODY) });
    let subject =
        include_among(chain, Some(&original.commitment.header), 0, &revisit(&response(BODY)), (2, 1));
    Proof::new(chain, subject, Some(original)).to_bytes().unwrap()
}

#[test]
fn a_proof_holds_for_its_chain_and_its_body_alone() {
    let chain = chain(&[3, 2, 1]);
    let proof = Proof::new(&chain, include(&chain, &response(BODY)), None);
    assert_eq!(Proof::from_bytes(&proof.to_bytes().unwrap()).unwrap(), proof);
    let proven = proof.verify(&chain.id()).unwrap();
    assert_eq!((proven.capture.url.as_str(), proven.capture.time), (URL, response(BODY).time));
    assert_eq!((proven.attestation.signers.len(), proven.attestation.self_attested), (3, false));
    proven.check_body(BODY).unwrap();
    refused(proven.check_body(&b"the bodY"[..]), "not the committed one");
    refused(proof.verify(&cid("another chain")), "is for the chain");
}

#[test]
fn a_page_must_give_its_committed_document_hash() {
    let (chain, page) = (chain(&[1]), b"<h1>Headline</h1><p>The council met on Tuesday evening.".repeat(20));
    // The entry holds the hash of the bytes, where that of the article is due.
    let capture = Capture { media_type: Some("text/html".into()), ..response(&page) };
    refused(verify(&chain, include(&chain, &capture), None).unwrap().check_body(&page[..]), "document hash");
}

#[test]
fn a_future_date_is_not_proven() {
    let (chain, capture) = (chain(&[1]), Capture { time: Some(Time(i64::MAX)), ..response(BODY) });
    assert_eq!(verify(&chain, include(&chain, &capture), None).unwrap().capture.time, None);
}

#[test]
fn every_change_of_one_bit_fails() {
    let chain = chain(&[1]);
    let mut bytes = revisit_proof(&chain);
    let check = |bytes: &[u8]| Proof::from_bytes(bytes)?.verify(&chain.id());
    check(&bytes).unwrap().check_body(BODY).unwrap();
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(check(&bytes).is_err_and(|error| error.is_negative_answer()), "bit {bit}");
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn a_shorter_or_longer_file_is_no_proof() {
    let bytes = revisit_proof(&chain(&[1]));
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
    let chain = chain(&[1]);
    let (good, other) = (include(&chain, &response(BODY)), include(&chain, &response(b"other")));
    for (subject, reason) in [
        (Inclusion { capture: other.capture.clone(), ..good.clone() }, "not the committed one"),
        (Inclusion { commitment: good.commitment.clone(), ..other }, "not in the batch"),
        (Inclusion { index: 1, ..good }, "not in the batch"),
    ] {
        let proof = Proof::new(&chain, subject, None);
        refused(proof.verify(&chain.id()), reason);
        refused(proof.to_bytes(), "do not fit together");
    }
}

#[test]
fn a_revisit_has_the_body_of_its_original_and_names_who_vouched_for_that() {
    let chain = chain(&[1, 1]);
    let subject = include(&chain, &revisit(&response(BODY)));
    let original = include_among(&chain, None, 1, &response(BODY), (1, 1));
    let proven = verify(&chain, subject.clone(), Some(original)).unwrap();
    proven.check_body(BODY).unwrap();
    let Repeated { basis, crawler, .. } = proven.capture.original.unwrap();
    assert_eq!(
        (basis, crawler, proven.attestation.crawler),
        (Basis::Digest, key(1).public(), key(0).public())
    );

    let alone = verify(&chain, subject, None).unwrap();
    assert_eq!(alone.capture.body_sha256, None);
    refused(alone.check_body(BODY), "lacks the original");
}

#[test]
fn a_revisit_with_a_forged_original_fails() {
    let (chain, elsewhere) = (chain(&[1]), chain(&[2]));
    let (real, forged) = (response(BODY), response(b"a forgery"));
    let claiming = Capture { payload_digest: real.payload_digest.clone(), ..forged.clone() };
    let undeclared = Capture { payload_digest: None, ..forged.clone() };
    for (original, reason) in [
        (include(&chain, &forged), "no revisit of the original"),
        (include(&chain, &revisit(&real)), "no revisit of the original"),
        (include(&chain, &Capture { url: format!("{URL}x"), ..undeclared.clone() }), "no revisit of"),
        (include(&chain, &Capture { time: Some(Time(NOW.0 + 1)), ..undeclared }), "no revisit of"),
        (include_among(&chain, None, 9, &claiming, (1, 1)), "not admitted"),
        (include(&elsewhere, &claiming), "another chain"),
        (
            Inclusion { capture: include(&chain, &claiming).capture, ..include(&chain, &real) },
            "not the committed",
        ),
    ] {
        refused(
            Proof::new(&chain, include(&chain, &revisit(&real)), Some(original)).verify(&chain.id()),
            reason,
        );
    }
    refused(verify(&chain, include(&chain, &real), Some(include(&chain, &claiming))), "no revisit of");
}

#[test]
fn the_largest_proof_of_one_validator_fits_4_kib_beside_its_urls() {
    let (chain, digest) = (chain(&[1]), Digest::of(b""));
    let mut request: crate::archive::HttpRequest =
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

    let old = Header { height: 1 << 32, ..include(&chain, &original).commitment.header };
    let full = (MAX_BATCH_ENTRIES, MAX_TRANSACTIONS);
    let original = include_among(&chain, Some(&old), 0, &original, full);
    let subject = include_among(&chain, Some(&original.commitment.header), 0, &subject, full);
    assert_eq!((subject.path.len(), subject.commitment.path.len()), (13, 10));
    let bytes = Proof::new(&chain, subject, Some(original)).to_bytes().unwrap();
    Proof::from_bytes(&bytes).unwrap().verify(&chain.id()).unwrap();

    // Each inclusion's two places, batch index, number of batches and round are at their shortest here.
    let larger_numbers = 2 * (2 + 2 + 4 + 4 + 4);
    let size = bytes.len() - 3 * URL.len() + larger_numbers;
    assert!(size <= 4096, "{size}");
}
