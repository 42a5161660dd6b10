//! How much content a crawl has.

use warchain_common::{Error, Result};
use warchain_formats::archive::{Crawl, File, FileKind};
use warchain_sites::SnapshotInfo;
use warchain_store::Store;
use warchain_store::dag::unixfs::FileReader;

/// The size of a crawl's files once decompressed, with any kept originals.
pub(crate) fn crawl_bytes(store: &Store, crawl: &Crawl) -> Result<u64> {
    crawl.read_files(store).try_fold(0u64, |sum, file| Ok(sum.saturating_add(content_bytes(store, &file?)?)))
}

pub(crate) fn content_bytes(store: &Store, file: &File) -> Result<u64> {
    let mut bytes = file.size;
    if let Some(about) = Error::if_available(SnapshotInfo::of(store, file))?.flatten() {
        bytes = bytes.saturating_add(about.file_bytes).saturating_add(about.row_bytes);
    }
    if let Some(original) = file.original.filter(|original| *original != file.content)
        && store.refusal(&original)?.is_none()
    {
        bytes = bytes.saturating_add(FileReader::open(store, &original)?.size());
    }
    for member in file.all_members(store) {
        let member = member?;
        bytes = bytes.saturating_add(if member.file_kind == FileKind::Plain { member.size } else { 0 });
    }
    Ok(bytes)
}
