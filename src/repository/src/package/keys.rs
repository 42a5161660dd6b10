//! Checking one signature by a public key, in the algorithms that signers and timestamp services use.

use p384::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest::{self, Algorithm, SHA256, SHA384, SHA512};
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5912::{
    ID_EC_PUBLIC_KEY, ID_SHA_256, ID_SHA_384, ID_SHA_512, RSA_ENCRYPTION, SECP_256_R_1, SECP_384_R_1,
};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

#[derive(Clone, Copy)]
pub(super) enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

impl Hash {
    pub fn named(oid: &ObjectIdentifier) -> Option<Self> {
        let known = [(ID_SHA_256, Self::Sha256), (ID_SHA_384, Self::Sha384), (ID_SHA_512, Self::Sha512)];
        known.into_iter().find(|(name, _)| name == oid).map(|(_, hash)| hash)
    }

    pub fn of(self, message: &[u8]) -> Vec<u8> {
        let algorithm: &'static Algorithm = match self {
            Self::Sha256 => &SHA256,
            Self::Sha384 => &SHA384,
            Self::Sha512 => &SHA512,
        };
        digest::digest(algorithm, message).as_ref().to_vec()
    }
}

/// Whether `key` signed `message`; `None` if the algorithm is not known. An ECDSA signature may be in
/// DER, or two bare numbers as browsers write it.
pub(super) fn has_signed(
    key: &SubjectPublicKeyInfoOwned,
    hash: Hash,
    message: &[u8],
    signed: &[u8],
) -> Option<bool> {
    let bytes = key.subject_public_key.raw_bytes();
    let holds = |algorithm: &'static dyn VerificationAlgorithm| {
        UnparsedPublicKey::new(algorithm, bytes).verify(message, signed).is_ok()
    };
    if key.algorithm.oid == RSA_ENCRYPTION {
        return Some(holds(match hash {
            Hash::Sha256 => &signature::RSA_PKCS1_2048_8192_SHA256,
            Hash::Sha384 => &signature::RSA_PKCS1_2048_8192_SHA384,
            Hash::Sha512 => &signature::RSA_PKCS1_2048_8192_SHA512,
        }));
    }
    let parameters = key.algorithm.parameters.as_ref().filter(|_| key.algorithm.oid == ID_EC_PUBLIC_KEY)?;
    let curve = parameters.decode_as::<ObjectIdentifier>().ok()?;
    if curve == SECP_384_R_1 {
        // ring has P-384 neither with SHA-512, nor with SHA-256 and bare numbers.
        let key = p384::ecdsa::VerifyingKey::from_sec1_bytes(bytes).ok();
        let signed = p384::ecdsa::Signature::from_der(signed).or(p384::ecdsa::Signature::from_slice(signed));
        let holds = |(key, signed): (p384::ecdsa::VerifyingKey, p384::ecdsa::Signature)| {
            key.verify_prehash(&hash.of(message), &signed).is_ok()
        };
        return Some(key.zip(signed.ok()).is_some_and(holds));
    }
    match hash {
        _ if curve != SECP_256_R_1 => None,
        Hash::Sha256 => {
            Some(holds(&signature::ECDSA_P256_SHA256_ASN1) || holds(&signature::ECDSA_P256_SHA256_FIXED))
        }
        Hash::Sha384 => Some(holds(&signature::ECDSA_P256_SHA384_ASN1)),
        Hash::Sha512 => None,
    }
}
