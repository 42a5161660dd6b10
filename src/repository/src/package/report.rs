//! What the check of a WACZ found.

use std::fmt;

use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Digest, Time};

use super::{DIGEST_ENTRY, MANIFEST_ENTRY};

/// One WACZ, checked against its `datapackage.json` and its signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Package {
    /// Its file's name, after those of the packages that it lies in.
    pub name: String,
    /// Whether it has just the listed files, each with its listed hash.
    pub intact: bool,
    /// Why not: the first 100 faults, in the order of their kinds.
    pub faults: Vec<PackageFault>,
    /// How many faults there are in all.
    pub fault_count: u64,
    /// Its signature, if it has one.
    pub signature: Option<PackageSignature>,
}

/// One file of a package that is not as the package says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PackageFault {
    /// What is wrong with it.
    pub kind: PackageFaultKind,
    /// Its path in the package.
    pub path: String,
}

/// What is wrong with a file of a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PackageFaultKind {
    /// It is listed, and is not there.
    Missing,
    /// It is `datapackage.json`, and is not there.
    NoManifest,
    /// It is `datapackage.json` or the digest of that, and is malformed or too large.
    Unreadable,
    /// It is `datapackage.json`, and does not match its digest.
    WrongDigest,
    /// It does not match its listed hash or, for want of one, its listed size.
    Changed,
    /// Another entry has its name.
    Repeated,
    /// It is there, and is not listed.
    Unlisted,
    /// It has no hash that could be checked, so a change would not show.
    Unchecked,
}

/// A package's signature. Only `signer` and `signed_at` are vouched for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PackageSignature {
    /// How far it holds.
    pub status: SignatureStatus,
    /// Why it holds no further.
    pub reason: Option<String>,
    /// The SHA-256 of the public key in DER, if that key signed the package as it is.
    pub key_sha256: Option<Digest>,
    /// The domain that signed, if a trusted root vouches for it at `signed_at`.
    pub signer: Option<String>,
    /// A time by which it was signed, if a trusted root vouches for the timestamp.
    pub signed_at: Option<Time>,
    /// Who gave that timestamp.
    pub timestamp_authority: Option<String>,
    /// The domain that the package names.
    pub claimed_signer: Option<String>,
    /// When the package says that it was made.
    pub claimed_time: Option<Time>,
}

/// How far a package's signature holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SignatureStatus {
    /// It holds, and trusted roots vouch for its domain and its time.
    Verified,
    /// It holds, and is that of a bare key, with no name or time.
    Anonymous,
    /// It holds, but no trusted root vouches for its domain, or for its time.
    Untrusted,
    /// It does not hold for the package as it is.
    Invalid,
    /// It could not be checked.
    #[default]
    Unchecked,
}

impl Package {
    /// Each fault and each doubt about the signature, with the entry that it is about.
    pub fn findings(&self) -> impl Iterator<Item = (&str, Option<PackageFaultKind>, String)> {
        use SignatureStatus::{Anonymous, Verified};
        let doubtful = self.signature.iter().filter(|it| !matches!(it.status, Verified | Anonymous));
        let faults = self.faults.iter().map(|fault| (&*fault.path, Some(fault.kind), fault.kind.cause()));
        faults.chain(doubtful.map(|signature| (DIGEST_ENTRY, None, signature.to_string())))
    }
}

impl PackageFaultKind {
    fn cause(self) -> String {
        match self {
            Self::Missing => format!("{MANIFEST_ENTRY} lists this entry, but it is not there"),
            Self::NoManifest => "this entry is missing, so nothing shows whether the rest was altered".into(),
            Self::Unreadable => "this entry is malformed, or over the limit of 32 MiB".into(),
            Self::WrongDigest => format!("this entry does not match its hash in {DIGEST_ENTRY}"),
            Self::Changed => format!("this entry does not match its hash or size in {MANIFEST_ENTRY}"),
            Self::Repeated => "the package has several entries of this name".into(),
            Self::Unlisted => format!("{MANIFEST_ENTRY} does not list this entry"),
            Self::Unchecked => {
                "this entry has no hash that can be checked here, so it may have been altered".into()
            }
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, files) = (&self.name, counted(self.fault_count, "file"));
        match self.faults.first().map(|fault| fault.kind) {
            None => write!(out, "{name} matches its hashes; ")?,
            Some(PackageFaultKind::Unchecked) => write!(out, "{name} has {files} with no hash to check; ")?,
            Some(_) => write!(out, "{name} is altered, with {}; ", counted(self.fault_count, "fault"))?,
        }
        match &self.signature {
            Some(signature) => signature.fmt(out),
            None => out.write_str("not signed"),
        }
    }
}

impl fmt::Display for PackageSignature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.signer, self.key_sha256, self.status) {
            (Some(domain), ..) => write!(out, "signed by {domain}")?,
            (None, Some(key), _) => write!(out, "signed by an unknown holder of the key {key}")?,
            (None, None, SignatureStatus::Invalid) => out.write_str("the signature is invalid")?,
            (None, None, _) => out.write_str("the signature is not checked")?,
        }
        if let Some((time, authority)) = self.signed_at.zip(self.timestamp_authority.as_ref()) {
            write!(out, " at {time}, by the timestamp of {authority}")?;
        }
        self.reason.iter().try_for_each(|reason| write!(out, ": {reason}"))?;
        let name = self.claimed_signer.clone().filter(|_| self.signer.is_none());
        let time = self.claimed_time.filter(|_| self.signed_at.is_none()).map(|time| time.to_string());
        match Vec::from_iter(name.into_iter().chain(time)).join(" and ") {
            claims if claims.is_empty() => Ok(()),
            claims => write!(out, " (it claims {claims}, which is not proven)"),
        }
    }
}
