//! Checking a WACZ against its own list of hashes, and its signature against trusted roots. Nothing
//! here uses the network, and nothing that it finds is stored.

mod certificates;
mod contents;
pub mod description;
mod keys;
mod report;
mod signature;
mod stored;
mod timestamp;
pub(crate) mod zip_entries;

pub(crate) use warchain_formats::archive::{MAX_ENTRIES, MAX_NESTING};

pub use self::certificates::TrustedRoots;
pub(crate) use self::contents::{Contents, Origin};

pub use self::report::{Package, PackageFault, PackageFaultKind, PackageSignature, SignatureStatus};
pub use self::stored::{check_stored, unopened_packages, unread_packages};

pub(crate) const MANIFEST_ENTRY: &str = "datapackage.json";
pub(crate) const DIGEST_ENTRY: &str = "datapackage-digest.json";

fn is_wacz_name(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".wacz")
}
