//! Checking the entries of a WACZ against `datapackage.json`, and that file against its digest.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use warchain_common::text::excerpt;
use warchain_common::{Digest, Result, Time};
use warchain_formats::warc::DeclaredDigest;
use warchain_store::IoContext;

use super::PackageFaultKind::{
    self, Changed, Missing, NoManifest, Repeated, Unchecked, Unlisted, Unreadable,
};
use super::signature::SignedData;
use super::zip_entries::{Entry, Zip};
use super::{DIGEST_ENTRY, MANIFEST_ENTRY, Package, PackageFault, TrustedRoots, is_wacz_name};

/// WACZ 0.1 has this in the manifest's place, with no hashes.
const OLD_MANIFEST_ENTRY: &str = "webarchive.yaml";
const MAX_JSON_BYTES: usize = 32 << 20;
const MAX_NAMED_FAULTS: usize = 100;

#[derive(Deserialize)]
struct Manifest {
    resources: Option<Vec<Resource>>,
    created: Option<String>,
}

#[derive(Deserialize)]
struct Resource {
    path: String,
    hash: Option<String>,
    bytes: Option<Value>,
    /// Where WACZ 1.0 has those two.
    stats: Option<Stats>,
}

#[derive(Deserialize)]
struct Stats {
    hash: Option<String>,
    bytes: Option<Value>,
}

#[derive(Deserialize)]
struct ManifestDigest {
    hash: String,
    #[serde(rename = "signedData")]
    signed_data: Option<SignedData>,
}

type Faults = BTreeSet<PackageFault>;

/// A listed hash or size that can be checked only by reading the entry again.
#[derive(PartialEq)]
pub(crate) enum Listed {
    Hash(DeclaredDigest),
    Size(u64),
}

impl Listed {
    pub fn fault_of(&self, size: u64, bytes: impl BufRead) -> io::Result<Option<PackageFaultKind>> {
        Ok(match self {
            Self::Hash(hash) => (!hash.matches(bytes)?).then_some(Changed),
            Self::Size(listed) => Some(if *listed == size { Unchecked } else { Changed }),
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Zip(Zip<'a>),
    /// In a store, where this gives the fault of the entry at a path.
    Stored(&'a dyn Fn(&str, &Listed) -> Result<Option<PackageFaultKind>>),
}

/// The entries of one package, as far as its check needs them.
#[derive(Default)]
pub(crate) struct Contents {
    hashes: BTreeMap<String, Digest>,
    manifest: Option<Bytes>,
    digest: Option<Bytes>,
    faults: Faults,
}

impl Contents {
    /// `read` gives the entry's bytes up to a limit.
    pub fn add(
        &mut self,
        name: &str,
        sha256: Digest,
        read: impl FnOnce(usize) -> Result<Bytes>,
    ) -> Result<()> {
        let path = plain_path(name);
        if self.hashes.contains_key(path) {
            self.faults.insert(fault(Repeated, path));
            return Ok(());
        }
        self.hashes.insert(path.to_owned(), sha256);
        match path {
            MANIFEST_ENTRY => self.manifest = Some(read(MAX_JSON_BYTES + 1)?),
            DIGEST_ENTRY => self.digest = Some(read(MAX_JSON_BYTES + 1)?),
            _ => {}
        }
        Ok(())
    }

    /// `None` for a ZIP file that is not a package. Stored entries' hashes are unverified, so their signature
    /// is not checked.
    pub fn check(self, name: &str, origin: Origin, roots: &TrustedRoots) -> Result<Option<Package>> {
        let Self { mut hashes, manifest, digest, mut faults } = self;
        if manifest.is_none() && digest.is_none() && !must_have_manifest(name, &hashes) {
            return Ok(None);
        }
        let is_zip = matches!(origin, Origin::Zip(_));
        let is_of_first_version = digest.is_none() && hashes.contains_key(OLD_MANIFEST_ENTRY);
        hashes.retain(|path, _| path != MANIFEST_ENTRY && path != DIGEST_ENTRY);
        let listing = manifest.as_deref().and_then(parse::<Manifest>);
        match listing.as_ref().map(|it| &it.resources) {
            Some(Some(resources)) => compare(resources, &hashes, origin, &mut faults)?,
            Some(None) => faults.extend(hashes.keys().map(|path| fault(Unchecked, path))),
            None if manifest.is_some() => _ = faults.insert(fault(Unreadable, MANIFEST_ENTRY)),
            None if is_of_first_version => faults.extend(hashes.keys().map(|path| fault(Unchecked, path))),
            None => _ = faults.insert(fault(NoManifest, MANIFEST_ENTRY)),
        }

        let is_manifest = |hash: &str| {
            let (declared, bytes) = DeclaredDigest::parse_listed(hash).zip(manifest.as_deref())?;
            declared.matches(bytes).ok()
        };
        let stated = digest.as_deref().and_then(parse::<ManifestDigest>);
        match &stated {
            None if digest.is_some() => _ = faults.insert(fault(Unreadable, DIGEST_ENTRY)),
            Some(stated) if manifest.is_some() => faults.extend(match is_manifest(&stated.hash) {
                Some(true) => None,
                Some(false) => Some(fault(PackageFaultKind::WrongDigest, MANIFEST_ENTRY)),
                None => Some(fault(Unreadable, DIGEST_ENTRY)),
            }),
            _ => {}
        }

        // Before the signing specification, the signature stood beside the hash.
        let beside = || digest.as_deref().and_then(parse::<SignedData>).filter(|it| it.signature.is_some());
        let signature = stated.and_then(|it| it.signed_data).or_else(beside).map(|signed| {
            let created = listing.and_then(|it| Time::parse(&it.created?));
            let signs_manifest = signed.hash.as_deref().and_then(is_manifest) == Some(true);
            let problem = match faults.first().map(|it| it.kind) {
                None | Some(Unchecked) if !signs_manifest => Some("it is that of another datapackage.json"),
                Some(Unchecked) if is_zip => Some("it does not cover the files that have no hash"),
                None | Some(Unchecked) => None,
                Some(_) => Some("the package was altered"),
            };
            match problem {
                Some(reason) => signed.invalid(created, reason),
                None if !is_zip => signed.unchecked(created, "the package as it was given cannot be read"),
                None => signed.check(created, roots),
            }
        });
        let (intact, fault_count) = (faults.is_empty(), faults.len() as u64);
        let shorten = |it: PackageFault| PackageFault { path: excerpt(&it.path).into_owned(), ..it };
        let faults = faults.into_iter().take(MAX_NAMED_FAULTS).map(shorten).collect();
        Ok(Some(Package { name: name.to_owned(), intact, faults, fault_count, signature }))
    }
}

fn compare(
    resources: &[Resource],
    hashes: &BTreeMap<String, Digest>,
    origin: Origin,
    faults: &mut Faults,
) -> Result<()> {
    let (mut listed, mut to_read) = (BTreeSet::new(), BTreeMap::new());
    for Resource { path, hash, bytes, stats } in resources {
        let path = plain_path(path);
        // A manifest cannot hold its own hash, nor that of its digest.
        if path == MANIFEST_ENTRY || path == DIGEST_ENTRY {
            continue;
        }
        listed.insert(path);
        let hash = hash.as_deref().or_else(|| stats.as_ref()?.hash.as_deref());
        let size = bytes.as_ref().or_else(|| stats.as_ref()?.bytes.as_ref());
        let size = size.and_then(|size| size.as_u64().or_else(|| size.as_str()?.parse().ok()));
        let mut read_later = |claim: Listed| match to_read.get(path) {
            // Each entry is read once, however often it is listed.
            Some(earlier) => (*earlier != claim).then_some(Unchecked),
            None => to_read.insert(path, claim).and(None),
        };
        let kind = match (hashes.get(path), hash.and_then(DeclaredDigest::parse_listed)) {
            (None, _) => Some(Missing),
            (Some(found), Some(hash)) if hash.is_of_sha256() => (!hash.is_sha256(found)).then_some(Changed),
            (_, Some(hash)) => read_later(Listed::Hash(hash)),
            (_, None) => size.map_or(Some(Unchecked), |size| read_later(Listed::Size(size))),
        };
        faults.extend(kind.map(|kind| fault(kind, path)));
    }
    faults.extend(hashes.keys().filter(|path| !listed.contains(path.as_str())).map(|it| fault(Unlisted, it)));
    // The manifest comes last in most packages, so these take a second pass.
    match origin {
        Origin::Stored(fault_of) => {
            for (path, claim) in std::mem::take(&mut to_read) {
                faults.extend(fault_of(path, &claim)?.map(|kind| fault(kind, path)));
            }
        }
        Origin::Zip(mut zip) if !to_read.is_empty() => {
            if let Ok(mut entries) = zip.open() {
                while let Some(Entry { name, bytes, .. }) = entries.read_next(&mut zip.budget)? {
                    let path = plain_path(&name);
                    let Some(claim) = to_read.remove(path) else { continue };
                    let kind =
                        claim.fault_of(bytes.len(), bytes.reader()).context("read a ZIP for", zip.scratch)?;
                    faults.extend(kind.map(|kind| fault(kind, path)));
                }
            }
        }
        Origin::Zip(_) => {}
    }
    faults.extend(to_read.keys().map(|path| fault(Unchecked, path)));
    Ok(())
}

fn must_have_manifest(name: &str, hashes: &BTreeMap<String, Digest>) -> bool {
    let has_folder = |folder| hashes.keys().any(|path| path.starts_with(folder));
    is_wacz_name(name) || (has_folder("archive/") && has_folder("indexes/"))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let text = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    (json.len() <= MAX_JSON_BYTES).then(|| serde_json::from_slice(text).ok())?
}

pub(super) fn plain_path(path: &str) -> &str {
    path.trim_start_matches("./")
}

fn fault(kind: PackageFaultKind, path: &str) -> PackageFault {
    PackageFault { kind, path: path.to_owned() }
}
