//! The files that were put.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_formats::archive::{self, Crawl, File};
use warchain_repository::access::{Action, Viewer};
use warchain_repository::handle::Repository;
use warchain_repository::handle::kept::source_of_derived;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use crate::collections::listing::tally_of;
use crate::context::Context;
use crate::reading::withheld::grounds_in_file;

/// One input of a crawl.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct InputFile {
    /// The name that it was put under.
    pub name: String,
    /// Its decompressed bytes.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Their size.
    pub bytes: u64,
    /// The SHA-256 of the input as it was given.
    pub sha256: Digest,
    /// When it arrived: the time of the first block that commits it. It is unknown while that commit is pending.
    pub arrived: Option<Time>,
    /// The crawl that has it.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub crawl: Cid,
}

impl InputFile {
    pub(super) fn new(file: File, crawl: Cid, arrived: Option<Time>) -> Self {
        Self { name: file.name, cid: file.content, bytes: file.size, sha256: file.sha256, arrived, crawl }
    }
}

/// Calls `each` with the files of a crawl by name, or those of a collection crawl by crawl.
pub fn list_files(
    context: &Context,
    root: &Cid,
    mut each: impl FnMut(InputFile) -> Result<()>,
) -> Result<()> {
    let (ledger, repository) = (context.reading_ledger_unfiltered()?, context.reading_for_listing()?);
    let store = &repository.store;
    for crawl in archive::visible_crawls_under(store, root)? {
        let (arrived, may_hide) =
            (arrival_of(&ledger, &crawl)?, may_have_excluded(context, &repository, &crawl)?);
        for file in Crawl::read(store, &crawl)?.read_files(store) {
            match file {
                Err(error) if error.is_withheld() => {}
                Ok(file) if store.hides(&file.content)? => {}
                Ok(file) if may_hide && grounds_in_file(&repository, &crawl, &file.content)?.is_none() => {}
                file => each(InputFile::new(file?, crawl, arrived))?,
            }
        }
    }
    Ok(())
}

/// When a crawl was first committed, or else the crawl whose files it took.
pub(super) fn arrival_of(repository: &Repository, crawl: &Cid) -> Result<Option<Time>> {
    let (mut next, mut seen, mut times) = (Some(*crawl), HashSet::new(), Vec::new());
    while let Some(crawl) = next.filter(|crawl| seen.insert(*crawl)) {
        let batches = Error::if_available(repository.ledger().batches_of(&crawl))?.unwrap_or_default();
        times.extend(batches.first().map(|it| it.commitment.block.header.time));
        next = source_of_derived(repository, &crawl)?;
    }
    Ok(times.into_iter().min())
}

/// A file with an excluded part is not mentioned to readers. Finding out reads its tree, so this is asked first.
pub(super) fn may_have_excluded(context: &Context, repository: &Repository, crawl: &Cid) -> Result<bool> {
    let is_excluding = repository.access.rule_set().rules().iter().any(|rule| rule.action == Action::Exclude);
    Ok(is_excluding
        && context.viewer != Viewer::Owner
        && tally_of(repository, &[*crawl])?.0 < Crawl::read(&repository.store, crawl)?.captures.count)
}
