//! The two kinds of signature in the WACZ signing specification: that of a bare key, and that of a
//! domain's certificate with a timestamp.

use std::time::Duration;

use data_encoding::BASE64;
use serde::Deserialize;
use warchain_common::text::excerpt;
use warchain_common::{Digest, Time};
use x509_cert::der::{Decode, Encode};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use super::SignatureStatus::{self, Anonymous, Invalid, Unchecked, Untrusted, Verified};
use super::certificates::Chain;
use super::keys::{Hash, has_signed};
use super::timestamp::Timestamp;
use super::{PackageSignature, TrustedRoots};

/// How far the specification lets a signature's date lie from its timestamp.
const MAX_DATE_GAP: Duration = Duration::from_secs(10 * 60);

/// Only `hash` is signed, and only `signature` is stamped. Anyone can change the other fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SignedData {
    pub hash: Option<String>,
    pub signature: Option<String>,
    created: Option<String>,
    public_key: Option<String>,
    domain: Option<String>,
    domain_cert: Option<String>,
    cross_signed_cert: Option<String>,
    time_signature: Option<String>,
    timestamp_cert: Option<String>,
}

type Failure = (SignatureStatus, String);

impl SignedData {
    /// `created` is the date in the manifest, which must be the one that `hash` names.
    pub fn check(&self, created: Option<Time>, roots: &TrustedRoots) -> PackageSignature {
        let mut found = self.claims(created);
        match self.verify(&mut found, roots) {
            Ok(status) => PackageSignature { status, ..found },
            Err((Invalid, reason)) => self.invalid(created, &reason),
            Err((status, reason)) => PackageSignature { status, reason: Some(reason), ..found },
        }
    }

    pub fn invalid(&self, created: Option<Time>, reason: &str) -> PackageSignature {
        PackageSignature { status: Invalid, ..self.unchecked(created, reason) }
    }

    pub fn unchecked(&self, created: Option<Time>, reason: &str) -> PackageSignature {
        PackageSignature { reason: Some(reason.to_owned()), ..self.claims(created) }
    }

    fn claims(&self, created: Option<Time>) -> PackageSignature {
        PackageSignature {
            claimed_signer: self.domain.as_deref().map(|domain| excerpt(domain).into_owned()),
            claimed_time: created.or_else(|| self.date()),
            ..PackageSignature::default()
        }
    }

    fn date(&self) -> Option<Time> {
        Time::parse(self.created.as_deref()?)
    }

    /// Verifies step by step, adding each proven fact to `found`.
    fn verify(&self, found: &mut PackageSignature, roots: &TrustedRoots) -> Result<SignatureStatus, Failure> {
        let dates = self.date().zip(found.claimed_time);
        if dates.is_some_and(|(own, signed)| own.distance(signed) > MAX_DATE_GAP) {
            return Err((Invalid, "its date is not that of datapackage.json".into()));
        }
        let Some(pem) = &self.domain_cert else {
            let key =
                decoded(&self.public_key).and_then(|der| SubjectPublicKeyInfoOwned::from_der(&der).ok());
            found.key_sha256 = self.check_key(&key.ok_or_else(|| unreadable("public key"))?)?;
            return match self.domain {
                None => Ok(Anonymous),
                Some(_) => Err((Untrusted, "it has no certificate".into())),
            };
        };
        let chain = Chain::from_pem(pem).ok_or_else(|| unreadable("certificate"))?;
        found.key_sha256 = self.check_key(chain.key())?;
        let domain = self.domain.as_deref().ok_or_else(|| unreadable("domain"))?;
        if !chain.names(domain) {
            return Err((Invalid, "its certificate is for another domain".into()));
        }
        let other = self.cross_signed_cert.as_deref().filter(|pem| !pem.is_empty()).map(|pem| {
            let other = Chain::from_pem(pem).filter(|other| other.key() == chain.key());
            other.ok_or_else(|| (Invalid, "its cross-signed certificate is not for its key".to_owned()))
        });
        let other = other.transpose()?;

        // An expired certificate's key may have leaked, so the signer's name needs a trusted timestamp.
        let (time, authority) = self.check_timestamp(found.claimed_time, roots)?;
        (found.signed_at, found.timestamp_authority) = (Some(time), Some(authority));
        if let Err(cause) = chain.check_domain(domain, time, roots)
            && other.is_none_or(|other| other.check_domain(domain, time, roots).is_err())
        {
            return Err((Untrusted, format!("its certificate {cause}")));
        }
        found.signer = Some(domain.to_ascii_lowercase());
        Ok(Verified)
    }

    /// The hash of the key, if that made the signature.
    fn check_key(&self, key: &SubjectPublicKeyInfoOwned) -> Result<Option<Digest>, Failure> {
        let signature = decoded(&self.signature).ok_or_else(|| unreadable("value"))?;
        match has_signed(key, Hash::Sha256, self.hash.as_deref().unwrap_or_default().as_bytes(), &signature) {
            Some(true) => Ok(key.to_der().ok().map(|der| Digest::of(&der))),
            Some(false) => Err((Invalid, "its key did not make it".into())),
            None => Err((Unchecked, "its key is of an unknown kind".into())),
        }
    }

    /// The time, and who vouches for it.
    fn check_timestamp(
        &self,
        claimed: Option<Time>,
        roots: &TrustedRoots,
    ) -> Result<(Time, String), Failure> {
        if self.time_signature.is_none() {
            return Err((Untrusted, "it has no timestamp".into()));
        }
        let stamp = decoded(&self.time_signature).and_then(|der| Timestamp::parse(&der));
        let stamp = stamp.ok_or_else(|| unreadable("timestamp"))?;
        let chain = self.timestamp_cert.as_deref().and_then(Chain::from_pem);
        let chain = chain.ok_or_else(|| unreadable("timestamp's certificate"))?;
        // What is stamped is the signature's text in Base64.
        let stamped = self.signature.as_deref().unwrap_or_default().as_bytes();
        match (stamp.is_of(stamped), stamp.is_signed_by(chain.key())) {
            (Some(true), Some(true)) => {}
            (Some(false), _) => return Err((Invalid, "its timestamp is that of something else".into())),
            (_, Some(false)) => return Err((Invalid, "its timestamp is not signed by that service".into())),
            _ => return Err((Untrusted, "its timestamp uses an unknown algorithm".into())),
        }
        if self.date().or(claimed).is_some_and(|date| date.distance(stamp.time) > MAX_DATE_GAP) {
            return Err((Invalid, "its date is over ten minutes from its timestamp".into()));
        }
        let distrust = |cause| (Untrusted, format!("the certificate of its timestamp {cause}"));
        chain.check_timestamping(stamp.time, roots).map_err(distrust)?;
        Ok((stamp.time, excerpt(&chain.subject()).into_owned()))
    }
}

fn decoded(base64: &Option<String>) -> Option<Vec<u8>> {
    BASE64.decode(base64.as_ref()?.replace(['\r', '\n'], "").as_bytes()).ok()
}

fn unreadable(part: &str) -> Failure {
    (Invalid, format!("its {part} is missing or malformed"))
}
