//! Validating a certificate chain against trusted roots at a given time.

use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use warchain_common::text::excerpt;
use warchain_common::{Code, Digest, Result, Time};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_KP_TIME_STAMPING;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{ExtendedKeyUsage, SubjectAltName};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use crate::RepositoryError::InvalidWaczRoots;

/// The SHA-256 of the root certificate of freetsa.org, which stamps what Webrecorder's tools sign.
/// Packages carry the certificate itself.
const FREETSA_ROOT: &str = "a6379e7cecc05faa3cbf076013d745e327bbbaa38c0b9af22469d4701d18aabc";
/// 1.3.6.1.5.5.7.3.8 in DER.
const TIME_STAMPING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 8];
const MAX_CHAIN_LENGTH: usize = 16;

/// The roots that the owner trusts, beside the built-in ones.
#[derive(Debug, Default)]
pub struct TrustedRoots(Vec<TrustAnchor<'static>>);

impl TrustedRoots {
    /// Reads certificates in PEM.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let anchor = |der: CertificateDer| Some(webpki::anchor_from_trusted_cert(&der).ok()?.to_owned());
        let anchors: Option<Vec<_>> =
            CertificateDer::pem_slice_iter(pem.as_bytes()).map(|der| anchor(der.ok()?)).collect();
        let anchors = anchors.filter(|anchors| !anchors.is_empty() || pem.trim().is_empty());
        anchors.map(Self).ok_or_else(|| InvalidWaczRoots.because("wacz_roots must be certificates in PEM"))
    }

    fn with_public(&self) -> Vec<TrustAnchor<'static>> {
        [&self.0[..], webpki_roots::TLS_SERVER_ROOTS].concat()
    }
}

/// A certificate, and those that are said to lead from it to a root.
pub(super) struct Chain {
    first: Certificate,
    all: Vec<CertificateDer<'static>>,
}

impl Chain {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let all = CertificateDer::pem_slice_iter(pem.as_bytes()).take(MAX_CHAIN_LENGTH);
        let all = all.collect::<Result<Vec<_>, _>>().ok()?;
        Some(Self { first: Certificate::from_der(all.first()?).ok()?, all })
    }

    pub fn key(&self) -> &SubjectPublicKeyInfoOwned {
        &self.first.tbs_certificate.subject_public_key_info
    }

    /// The subject's common name, or else all of its name.
    pub fn subject(&self) -> String {
        let subject = &self.first.tbs_certificate.subject;
        let mut attributes = subject.0.iter().flat_map(|part| part.0.iter());
        let common =
            attributes.find(|it| it.oid == COMMON_NAME).and_then(|it| str::from_utf8(it.value.value()).ok());
        common.map_or_else(|| subject.to_string(), str::to_owned)
    }

    /// Whether the certificate has exactly this name. The claimed name is unsigned, so wildcards do not
    /// count.
    pub fn names(&self, domain: &str) -> bool {
        self.has_dns_name(domain) || self.subject().eq_ignore_ascii_case(domain)
    }

    fn has_dns_name(&self, domain: &str) -> bool {
        let Ok(Some((_, names))) = self.first.tbs_certificate.get::<SubjectAltName>() else { return false };
        let mut names = names.0.iter();
        names.any(|it| matches!(it, GeneralName::DnsName(it) if it.as_str().eq_ignore_ascii_case(domain)))
    }

    /// Checks that a trusted root certified `domain` at `time`.
    pub fn check_domain(&self, domain: &str, time: Time, roots: &TrustedRoots) -> Result<(), String> {
        let anchors = match self.has_dns_name(domain) {
            true => roots.with_public(),
            // A public root's constraints on names do not reach the common name.
            false if self.names(domain) => roots.0.clone(),
            false => return Err(format!("is not for {}", excerpt(domain))),
        };
        self.check_path(&anchors, time, KeyUsage::server_auth())
    }

    /// Checks that a trusted root certified the key for timestamping at `time`.
    pub fn check_timestamping(&self, time: Time, roots: &TrustedRoots) -> Result<(), String> {
        // Otherwise the holder of any certificate could date a signature.
        match self.first.tbs_certificate.get::<ExtendedKeyUsage>() {
            Ok(Some((_, usages))) if usages.0 == [ID_KP_TIME_STAMPING] => {}
            _ => return Err("is not one for timestamps".into()),
        }
        let mut anchors: Vec<TrustAnchor> = roots.with_public();
        let known = self.all.iter().find(|der| Digest::of(der).to_string() == FREETSA_ROOT);
        anchors.extend(known.and_then(|der| webpki::anchor_from_trusted_cert(der).ok()));
        self.check_path(&anchors, time, KeyUsage::required_if_present(TIME_STAMPING))
    }

    fn check_path(&self, anchors: &[TrustAnchor], time: Time, usage: KeyUsage) -> Result<(), String> {
        let when = UnixTime::since_unix_epoch(Duration::from_nanos(time.0.try_into().unwrap_or_default()));
        let checked = EndEntityCert::try_from(&self.all[0]).and_then(|first| {
            let algorithms = webpki::ALL_VERIFICATION_ALGS;
            first.verify_for_usage(algorithms, anchors, &self.all[1..], when, usage, None, None).map(drop)
        });
        checked.map_err(|cause| match cause {
            webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. } => {
                format!("or one of its issuers was not valid at {time}")
            }
            _ => "leads to no trusted root".into(),
        })
    }
}
