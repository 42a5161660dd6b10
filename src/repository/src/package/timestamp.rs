//! Parsing and verifying an RFC 3161 timestamp.

use cms::signed_data::{SignedData, SignerInfo};
use warchain_common::Time;
use x509_cert::der::asn1::OctetString;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5911::{ID_CONTENT_TYPE, ID_MESSAGE_DIGEST};
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::spki::SubjectPublicKeyInfoOwned;
use x509_tsp::{MessageImprint, TimeStampResp};

use super::keys::{Hash, has_signed};

const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");

pub(super) struct Timestamp {
    pub time: Time,
    imprint: MessageImprint,
    /// The `TSTInfo` that those two are from.
    content: Vec<u8>,
    signer: SignerInfo,
}

impl Timestamp {
    /// Reads a timestamp service's response.
    pub fn parse(response: &[u8]) -> Option<Self> {
        let token = TimeStampResp::from_der(response).ok()?.time_stamp_token?;
        let SignedData { encap_content_info: info, signer_infos, .. } = token.content.decode_as().ok()?;
        let content = info.econtent?.decode_as::<OctetString>().ok()?.into_bytes();
        // The typed reader of a `TSTInfo` refuses fractions of a second, which RFC 3161 allows.
        let fields = Vec::<Any>::from_der(&content).ok()?;
        let ([_, _, imprint, _, time, ..], [signer]) = (&fields[..], signer_infos.0.as_slice()) else {
            return None;
        };
        let digits = str::from_utf8(time.value()).ok()?.strip_suffix('Z')?.get(..14)?;
        let (time, imprint) = (Time::parse(digits)?, imprint.decode_as().ok()?);
        Some(Self { time, imprint, content, signer: signer.clone() })
    }

    /// `None` if its algorithm is not known.
    pub fn is_of(&self, message: &[u8]) -> Option<bool> {
        let hash = Hash::named(&self.imprint.hash_algorithm.oid)?;
        Some(hash.of(message) == self.imprint.hashed_message.as_bytes())
    }

    /// `None` if its algorithm is not known.
    pub fn is_signed_by(&self, key: &SubjectPublicKeyInfoOwned) -> Option<bool> {
        let hash = Hash::named(&self.signer.digest_alg.oid)?;
        let Some(attributes) = &self.signer.signed_attrs else { return Some(false) };
        let has = |oid: ObjectIdentifier, value: &[u8]| {
            attributes
                .iter()
                .any(|it| it.oid == oid && matches!(it.values.as_slice(), [only] if only.value() == value))
        };
        if !has(ID_CONTENT_TYPE, TST_INFO.as_bytes()) || !has(ID_MESSAGE_DIGEST, &hash.of(&self.content)) {
            return Some(false);
        }
        has_signed(key, hash, &attributes.to_der().ok()?, self.signer.signature.as_bytes())
    }
}
