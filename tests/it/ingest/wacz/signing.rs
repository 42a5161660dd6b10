//! A certificate authority, a timestamp service and a signer, to make signed packages with.

use data_encoding::BASE64;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    date_time_ymd,
};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};
use warchain_common::Digest;

use crate::support::archives::DATE;

pub const DOMAIN: &str = "signer.example";
/// A few seconds after [`DATE`].
pub const STAMPED: &str = "20240301100007Z";

/// A key with its certificate, and that chain in PEM.
pub struct Holder {
    pub key: KeyPair,
    certificate: Certificate,
    pub chain: String,
}

/// Valid for the first half of 2024, and so long lapsed.
fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (date_time_ymd(2024, 1, 1), date_time_ymd(2024, 7, 1));
    params
}

pub fn for_authority(name: &str) -> CertificateParams {
    let mut params = named(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub fn for_domain(name: &str) -> CertificateParams {
    let mut params = named(name);
    params.subject_alt_names = vec![rcgen::SanType::DnsName(name.try_into().unwrap())];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params
}

pub fn for_timestamps() -> CertificateParams {
    let mut params = named("Test clock");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::TimeStamping];
    params
}

impl Holder {
    pub fn root(name: &str) -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = for_authority(name).self_signed(&key).unwrap();
        Self { key, chain: certificate.pem(), certificate }
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        self.issue_to(KeyPair::generate().unwrap(), params)
    }

    pub fn issue_to(&self, key: KeyPair, params: CertificateParams) -> Self {
        let certificate = params.signed_by(&key, &self.certificate, &self.key).unwrap();
        Self { key, chain: certificate.pem() + &self.chain, certificate }
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        let random = SystemRandom::new();
        let key =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &self.key.serialize_der(), &random);
        key.unwrap().sign(&random, message).unwrap().as_ref().to_vec()
    }

    /// The `signedData` of a package whose manifest has `hash`.
    pub fn sign_package(&self, hash: &str, clock: &Self, time: &str) -> Value {
        let signature = BASE64.encode(&self.sign(hash.as_bytes()));
        json!({
            "hash": hash, "created": DATE, "domain": DOMAIN, "domainCert": self.chain,
            "timeSignature": BASE64.encode(&clock.stamp(&signature, time)), "timestampCert": clock.chain,
            "signature": signature,
        })
    }

    /// A `TimeStampResp` of RFC 3161.
    pub fn stamp(&self, message: &str, time: &str) -> Vec<u8> {
        let oid = |hex: &str| der(0x06, &[&hex::decode(hex).unwrap()]);
        let number = |value| der(0x02, &[&[value]]);
        let hashed = |bytes: &[u8]| der(0x04, &[&Digest::of(bytes).0]);
        let (sha256, tst_info) = (der(0x30, &[&oid("608648016503040201")]), oid("2a864886f70d0109100104"));
        let imprint = der(0x30, &[&sha256, &hashed(message.as_bytes())]);
        let time = der(0x18, &[time.as_bytes()]);
        let info = der(0x30, &[&number(1), &oid("2a030401"), &imprint, &number(7), &time]);

        let content_type = der(0x30, &[&oid("2a864886f70d010903"), &der(0x31, &[&tst_info])]);
        let content_hash = der(0x30, &[&oid("2a864886f70d010904"), &der(0x31, &[&hashed(&info)])]);
        let attributes = |tag| der(tag, &[&content_type, &content_hash]);
        let (key_id, ecdsa) = (der(0x80, &[&[1; 20]]), der(0x30, &[&oid("2a8648ce3d040302")]));
        let signature = der(0x04, &[&self.sign(&attributes(0x31))]);
        let signer = der(0x30, &[&number(3), &key_id, &sha256, &attributes(0xa0), &ecdsa, &signature]);

        let content = der(0x30, &[&tst_info, &der(0xa0, &[&der(0x04, &[&info])])]);
        let signed = der(0x30, &[&number(3), &der(0x31, &[&sha256]), &content, &der(0x31, &[&signer])]);
        let token = der(0x30, &[&oid("2a864886f70d010702"), &der(0xa0, &[&signed])]);
        der(0x30, &[&der(0x30, &[&number(0)]), &token])
    }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, content].concat()
}
