//! Who signed a package and when, and what is never vouched for.

use data_encoding::BASE64;
use p384::ecdsa::signature::hazmat::PrehashSigner;
use rcgen::KeyPair;

use super::signing::*;
use super::*;
use crate::support::command::shared;

const SIGNED_AT: &str = "2024-03-01T10:00:07Z";

/// A repository that trusts `root`.
struct Trusting {
    place: Place,
    root: Holder,
    signer: Holder,
    clock: Holder,
}

impl Trusting {
    fn new() -> Self {
        let (place, root) = (Place::new(), Holder::root("Test root"));
        place.put("first.warc", crawl("first.example", 1));
        place.write("repo/config.toml", format!("wacz_roots = '''\n{}'''", root.chain));
        let signer = root.issue(for_authority("Test issuer")).issue(for_domain(DOMAIN));
        Self { clock: root.issue(for_timestamps()), place, root, signer }
    }

    fn sign(&self, hash: &str) -> Value {
        self.signer.sign_package(hash, &self.clock, STAMPED)
    }

    fn package(&self) -> Entries {
        signed(files_of("a.example"), |hash| self.sign(hash))
    }

    /// The report on a signature that must not be verified, for this reason.
    #[track_caller]
    fn doubts(&self, status: &str, reason: &str, sign: impl FnOnce(&str) -> Value) -> Value {
        let stored = put(&self.place, &signed(files_of("a.example"), sign), 0);
        let found = signature(&stored);
        assert_eq!((text(&found["status"]), &found["signer"]), (status, &Value::Null), "{found}");
        assert!(text(&stored["warnings"][0]).contains(reason), "{stored}");
        assert!(status != "invalid" || (found["signed_at"].is_null() && found["key_sha256"].is_null()));
        found.clone()
    }
}

fn signature(stored: &Value) -> &Value {
    &packages(stored)[0]["signature"]
}

fn changed(mut signed: Value, field: &str, value: impl Into<Value>) -> Value {
    signed[field] = value.into();
    signed
}

#[test]
fn a_domain_and_time_are_reported_long_after_the_certificates_have_lapsed() {
    let it = Trusting::new();
    let stored = put(&it.place, &it.package(), 0);
    let expected = json!({
        "status": "verified", "reason": null, "key_sha256": sha256(&it.signer.key.public_key_der()),
        "signer": DOMAIN, "signed_at": SIGNED_AT, "timestamp_authority": "Test clock",
        "claimed_signer": DOMAIN, "claimed_time": DATE,
    });
    assert_eq!((signature(&stored), &stored["warnings"]), (&expected, &json!([])));
    for arguments in [["put", "a.wacz"], ["verify", text(&stored["files"][0]["cid"])]] {
        assert!(it.place.run(&arguments).text().contains(&format!("signed by {DOMAIN} at {SIGNED_AT}")));
    }
    let multi = put(&it.place, &wrapped(&[("one.wacz", &it.package())]), 0);
    assert_eq!(packages(&multi)[1]["signature"], expected);
    let precise =
        signed(files_of("a.example"), |hash| it.signer.sign_package(hash, &it.clock, "20240301100007.25Z"));
    assert_eq!(signature(&put(&it.place, &precise, 0)), &expected);

    // Nothing of the answer was stored, so it follows the roots that are trusted now.
    it.place.write("repo/config.toml", "wacz_roots = 'no certificate'");
    let later = it.place.run(&["verify", text(&stored["root"]), "--json"]).says("certificates in PEM").json();
    assert_eq!(later["packages"][0]["signature"]["status"], "untrusted");
}

#[test]
fn no_name_or_time_is_vouched_for_without_a_trusted_root() {
    // The impostor's root has the name of the trusted one, and comes with the package.
    let (it, impostor) = (Trusting::new(), Holder::root("Test root"));
    let mut lapsed = for_domain(DOMAIN);
    lapsed.not_after = rcgen::date_time_ymd(2024, 2, 1);
    let by_a_site = it.root.issue(for_domain("other.example")).issue(for_domain(DOMAIN));
    for (signer, reason) in [
        (impostor.issue(for_domain(DOMAIN)), "its certificate leads to no trusted root"),
        (by_a_site, "its certificate leads to no trusted root"),
        (it.root.issue(lapsed), "was not valid at 2024-03-01"),
    ] {
        let found = it.doubts("untrusted", reason, |hash| signer.sign_package(hash, &it.clock, STAMPED));
        assert_eq!([&found["signed_at"], &found["claimed_signer"]], [SIGNED_AT, DOMAIN]);
    }
    for (clock, reason) in [
        (impostor.issue(for_timestamps()), "its timestamp leads to no trusted root"),
        (it.root.issue(for_domain("other.example")), "is not one for timestamps"),
    ] {
        let found = it.doubts("untrusted", reason, |hash| it.signer.sign_package(hash, &clock, STAMPED));
        assert_eq!([&found["signed_at"], &found["timestamp_authority"]], [&Value::Null; 2]);
    }
    it.doubts("untrusted", "has no timestamp", |hash| changed(it.sign(hash), "timeSignature", ()));
}

#[test]
fn a_cross_signed_certificate_of_the_same_key_is_another_path_to_a_root() {
    let it = Trusting::new();
    let signer = Holder::root("Unknown root").issue(for_domain(DOMAIN));
    let same_key =
        it.root.issue_to(KeyPair::from_pem(&signer.key.serialize_pem()).unwrap(), for_domain(DOMAIN));
    let crossed = |hash: &str, other: &Holder| {
        changed(signer.sign_package(hash, &it.clock, STAMPED), "crossSignedCert", &*other.chain)
    };
    let stored = put(&it.place, &signed(files_of("a.example"), |hash| crossed(hash, &same_key)), 0);
    assert_eq!(signature(&stored)["signer"], DOMAIN);
    it.doubts("invalid", "not for its key", |hash| crossed(hash, &it.signer));
}

#[test]
fn a_signature_with_any_part_replaced_is_invalid() {
    let it = Trusting::new();
    let (foreign, second_clock) = (it.sign(&hash(b"other")), it.root.issue(for_timestamps()));
    for (field, value, reason) in [
        ("signature", foreign["signature"].clone(), "its key did not make it"),
        ("signature", "not Base64".into(), "its value is missing or malformed"),
        ("domain", "bank.example".into(), "for another domain"),
        ("domainCert", it.root.issue(for_domain(DOMAIN)).chain.into(), "its key did not make it"),
        ("domainCert", "none".into(), "its certificate is missing or malformed"),
        ("created", "2019-01-01T00:00:00Z".into(), "its date is not that of datapackage.json"),
        ("timeSignature", foreign["timeSignature"].clone(), "that of something else"),
        ("timeSignature", "AAAA".into(), "its timestamp is missing or malformed"),
        ("timestampCert", second_clock.chain.into(), "not signed by that service"),
    ] {
        it.doubts("invalid", reason, |hash| changed(it.sign(hash), field, value));
    }
    it.doubts("invalid", "another datapackage.json", |_| foreign);
    it.doubts("invalid", "over ten minutes", |hash| {
        it.signer.sign_package(hash, &it.clock, "20240301101100Z")
    });
    let wildcard = it.root.issue(for_domain("*.example"));
    it.doubts("invalid", "for another domain", |hash| wildcard.sign_package(hash, &it.clock, STAMPED));
    it.doubts("invalid", "not signed by that service", |hash| {
        let signed = it.sign(hash);
        let mut stamp = BASE64.decode(text(&signed["timeSignature"]).as_bytes()).unwrap();
        let time = memchr::memmem::find(&stamp, STAMPED.as_bytes()).unwrap();
        stamp[time + 13] = b'1';
        changed(signed, "timeSignature", BASE64.encode(&stamp))
    });
}

#[test]
fn a_signature_vouches_for_no_altered_package() {
    let it = Trusting::new();
    let (package, other) = (it.package(), gzip(&crawl("b.example", 1)));
    for (entries, exit) in [
        (with(&package, WARC, other.clone()), 0),
        (with(&package, "archive/more.warc.gz", other), 0),
        (without(&package, PAGES), 3),
        (with(&packaged(files_of("b.example")), DIGEST, entry(&package, DIGEST)), 0),
    ] {
        let stored = put(&it.place, &entries, exit);
        let found = signature(&stored);
        assert_eq!([&found["status"], &found["reason"]], ["invalid", "the package was altered"]);
        assert!(found["signer"].is_null() && found["signed_at"].is_null());
    }

    let root = it.place.put("a.wacz", zipped(&package));
    it.place.json(&["access", "erase", "https://a.example/00000", "--reason", "asked", "--yes"]);
    let erased = &it.place.json(&["verify", &root])["packages"][0]["signature"];
    assert_eq!((text(&erased["status"]), &erased["signer"]), ("unchecked", &Value::Null));
}

#[test]
fn an_anonymous_signature_names_its_key_and_no_time() {
    let it = Trusting::new();
    // As browsers sign: P-384 with SHA-256, and two bare numbers.
    let key = p384::ecdsa::SigningKey::from_slice(&[7; 48]).unwrap();
    let prefix = hex::decode("3076301006072a8648ce3d020106052b81040022036200").unwrap();
    let public = [&prefix[..], key.verifying_key().to_encoded_point(false).as_bytes()].concat();
    let by_browser = |hash: &str| {
        let made: p384::ecdsa::Signature =
            key.sign_prehash(&warchain_common::Digest::of(hash.as_bytes()).0).unwrap();
        json!({"hash": hash, "signature": BASE64.encode(&made.to_bytes()), "publicKey": BASE64.encode(&public)})
    };
    let stored = put(&it.place, &signed(files_of("a.example"), by_browser), 0);
    let expected = json!({
        "status": "anonymous", "reason": null, "key_sha256": sha256(&public), "signer": null, "signed_at": null,
        "timestamp_authority": null, "claimed_signer": null, "claimed_time": DATE,
    });
    assert_eq!((signature(&stored), &stored["warnings"]), (&expected, &json!([])));

    let other_key = BASE64.encode(&it.signer.key.public_key_der());
    it.doubts("invalid", "its key did not make it", |hash| changed(by_browser(hash), "publicKey", other_key));
    it.doubts("untrusted", "has no certificate", |hash| changed(by_browser(hash), "domain", DOMAIN));
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn packages_of_real_signers_are_checked_against_the_built_in_roots() {
    let place = Place::new();
    for (path, status, signer, signed_at) in [
        (
            "py-wacz/valid_signed_example_1.wacz",
            "verified",
            Some("btrix-sign-test.webrecorder.net"),
            Some("2022-01-18T19:00:12Z"),
        ),
        // Its certificate is from the staging service of Let's Encrypt.
        ("py-wacz/invalid_signed_example_1.wacz", "untrusted", None, Some("2022-01-18T04:54:34Z")),
        ("replayweb.page/example.wacz", "anonymous", None, None),
        ("replayweb.page/iframetest.wacz", "anonymous", None, None),
    ] {
        let stored = place.json(&["put", shared("warcs").join(path).to_str().unwrap()]);
        let found = signature(&stored);
        let [name, time] = ["signer", "signed_at"].map(|field| found[field].as_str());
        assert_eq!((text(&found["status"]), name, time), (status, signer, signed_at), "{found}");
        assert_eq!(&place.json(&["verify", text(&stored["root"])])["packages"][0]["signature"], found);
    }
}
