//! The roots that rules apply to, and helpers for reading them.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::{Walk, unixfs};
use warchain_store::{Cid, Codec, HashKind, Store};

/// A digest does not name its hash function, so each is tried.
pub(crate) const HASHES: [HashKind; 3] = [HashKind::Sha2_256, HashKind::Blake2b256, HashKind::Blake3];
/// The empty payload and the usual ends of records, which all files share and which show nothing.
pub(crate) static BLANKS: LazyLock<HashSet<Digest>> = LazyLock::new(|| {
    let blanks = ["", "\n", "\n\n", "\r\n", "\r\n\r\n"];
    blanks.iter().flat_map(|blank| HASHES.map(|hash| Digest(hash.digest(blank.as_bytes())))).collect()
});

/// The roots whose blocks may be here.
pub struct StoredRoots {
    /// Crawls, and pins other than captures and collections. Each is public unless a rule covers it.
    pub kept: BTreeSet<Cid>,
    /// Single captures, and roots that are only fetched or no longer pinned.
    pub loose: BTreeSet<Cid>,
}

impl StoredRoots {
    pub fn all(&self) -> impl Iterator<Item = &Cid> {
        self.kept.union(&self.loose)
    }
}

/// Calls `each` with the stored captures of a crawl, or with a single one. Returns whether all were here.
pub fn for_each_capture(
    store: &Store,
    root: &Cid,
    mut each: impl FnMut(&Cid, &Capture) -> Result<()>,
) -> Result<bool> {
    let Some(block) = Error::if_available(store.get(root))? else { return Ok(false) };
    let Ok(crawl) = Crawl::from_block(&block) else {
        return Capture::from_block(&block).iter().try_for_each(|it| each(root, it)).map(|()| true);
    };
    let mut is_whole = true;
    for capture in crawl.read_captures(store) {
        match readable(capture)? {
            Some((cid, capture)) => each(&cid, &capture)?,
            None => is_whole = false,
        }
    }
    Ok(is_whole)
}

/// `None` if unreadable. Malformed data from a peer must not stop rules from being resolved.
pub(crate) fn readable<T>(read: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match read.map_err(Into::into) {
        Err(error) if error.is_unreadable() => Ok(None),
        read => read.map(Some),
    }
}

/// Whether a crawl has records and no capture, as Common Crawl's extracts of text have.
pub(crate) fn is_all_derived(store: &Store, root: &Cid) -> Result<bool> {
    Ok(readable(Crawl::read(store, root))?.is_some_and(|crawl| crawl.captures.count == 0))
}

pub(crate) fn has_erased_leaf(store: &Store, file: &Cid) -> Result<bool> {
    let mut is_erased = false;
    unixfs::for_each_leaf(store, file, |leaf, _| store.is_erased(leaf).map(|is| is_erased |= is))?;
    Ok(is_erased)
}

pub(crate) fn is_blank(cid: &Cid) -> bool {
    BLANKS.contains(&Digest::in_cid(cid))
}

/// Calls `each` on every block under `roots`. Returns whether all their nodes could be read.
pub(crate) fn for_each_block(store: &Store, roots: &[Cid], mut each: impl FnMut(&Cid)) -> Result<bool> {
    let (mut walk, mut is_whole) = (Walk::default(), true);
    roots.iter().for_each(|root| walk.push(*root));
    while let Some(cid) = walk.next_cid() {
        each(&cid);
        if Codec::of(&cid) != Some(Codec::Raw) && !store.is_erased(&cid)? {
            is_whole &= readable(store.get(&cid))?.is_some_and(|block| walk.descend(&block).is_ok());
        }
    }
    Ok(is_whole)
}
