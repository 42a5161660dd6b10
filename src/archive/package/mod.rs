//! Checking a WACZ against its own list of hashes, and its signature against trusted roots. Nothing
//! here uses the network, and nothing that it finds is stored.

mod certificates;
mod contents;
mod keys;
mod report;
mod signature;
mod stored;
mod timestamp;
pub(super) mod zip_entries;

pub(crate) use certificates::TrustedRoots;
pub(super) use contents::{Contents, DIGEST_ENTRY, MANIFEST_ENTRY, Origin};
pub use report::{Package, PackageFault, PackageFaultKind, PackageSignature, SignatureStatus};
pub(crate) use stored::{check_stored, unread_packages};

/// How many packages may lie one within the other, the outermost included.
pub(super) const MAX_NESTING: usize = 4;
/// In a WACZ and all those within it.
pub(super) const MAX_ENTRIES: usize = 100_000;

fn is_wacz_name(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".wacz")
}
