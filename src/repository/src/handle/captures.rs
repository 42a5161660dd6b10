//! Reading one capture, with a clear error if it is withheld or is something else.

use warchain_common::{Code, Result};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Store};

use super::Repository;
use super::codes::StateError;

/// The capture at `cid`, with a hint if it is something else.
pub fn capture(repository: &Repository, cid: &Cid) -> Result<Capture> {
    require_shown(&repository.store, cid).and_then(|()| capture_node(&repository.store, cid))
}

/// Fails for what is withheld, and for a capture that was erased.
pub fn require_shown(store: &Store, cid: &Cid) -> Result<()> {
    let erased = store.hides(cid)?.then(|| warchain_store::Error::erased(cid));
    store.refusal(cid)?.or(erased).map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// As `capture`, also for one that was erased.
pub fn capture_node(store: &Store, cid: &Cid) -> Result<Capture> {
    let block = store.get(cid)?;
    match cbor::type_of(&block).as_deref() {
        Some(Crawl::TYPE | Commit::TYPE) => Err(StateError::IsACrawl.because(format!(
            "{cid} is a whole crawl or collection; `warchain ls` lists its captures, and `warchain export` writes it"
        ))),
        _ => Ok(Capture::from_block(&block)?),
    }
}

/// The capture at `cid` or, for a revisit, its original.
pub fn capture_with_body(repository: &Repository, cid: &Cid) -> Result<Capture> {
    let capture = self::capture(repository, cid)?;
    if !capture.is_revisit() {
        return Ok(capture);
    }
    let original = repository.catalog().original_of(&capture)?;
    if original.is_none()
        && let Some(withheld) = repository.unfiltered().catalog().original_of(&capture)?
    {
        repository.store.refusal(&withheld.cid)?.filter(|it| !it.is_hidden()).map_or(Ok(()), Err)?;
    }
    let original = original.ok_or_else(|| {
        StateError::DataMissing
            .because(format!("{cid} is a revisit, and its original is not here; put the crawl that holds it"))
    })?;
    original.require_repeated_by(cid, &capture, &repository.store)?;
    Ok(original.capture)
}
