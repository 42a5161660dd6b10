//! Copying as much as one purpose needs.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, text};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::crawls_in_pin;
use warchain_repository::handle::rule_scope::mark_loose;
use warchain_repository::pins::originals::index_until_gc;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};

use super::archive::copy_archive;
use super::copier::Copier;
use super::evidence::CRAWLS_PER_QUESTION;
use super::originals::copy_originals;
use crate::access::enforce::enforce_erasures_again;
use crate::error::NodeError;

/// What something is fetched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// To be read: a file, a directory, or a capture with its original.
    Content,
    /// To be verified: also the receipts, and for a file the crawl that holds it.
    Proof,
    /// The same, on the chain with this id.
    ProofOn(#[serde(with = "text")] Cid),
    /// To be proven to others: a capture's node and receipts, and its original's, without the body.
    Receipts,
}

pub(crate) fn copy_needed(copier: &mut Copier, cid: &Cid, need: Need) -> Result<()> {
    let (repository, context) = (&copier.online.repository, copier.online.context());
    let is_archive = matches!(
        cbor::type_of(&copier.block(cid)?).as_deref(),
        Some(Capture::TYPE | Crawl::TYPE | Commit::TYPE)
    );
    if is_archive {
        mark_loose(repository, &[*cid])?;
    }
    let fetched = copy_parts(copier, cid, need);
    if is_archive && !repository.access.rule_set().is_empty() {
        copier.sink.flush()?;
        let writable = copier.online.writing()?;
        enforce_erasures_again(context, &writable)?;
        index_roots(&writable, &*context.observer)?;
    }
    fetched
}

fn copy_parts(copier: &mut Copier, cid: &Cid, need: Need) -> Result<()> {
    let kind = cbor::type_of(&copier.block(cid)?);
    match (kind.as_deref(), need) {
        (Some(Crawl::TYPE | Commit::TYPE), Need::Content) => Ok(()),
        (Some(Capture::TYPE), Need::Receipts) => {
            copier.sink.flush()?;
            copy_capture_receipts(copier, cid)?;
            copy_originals(copier, cid)
        }
        (Some(Crawl::TYPE | Commit::TYPE), Need::Receipts) => {
            copier.sink.flush()?;
            copy_receipts(copier, &crawls_in_pin(&copier.online.repository.store, cid)?)
        }
        (_, Need::Receipts) => {
            copy_receipts(copier, &copier.online.repository.catalog().crawls_with_file(cid)?)
        }
        (Some(Crawl::TYPE | Commit::TYPE), _) => {
            copy_archive(copier, cid, &HashSet::new())?;
            copy_receipts(copier, &crawls_in_pin(&copier.online.repository.store, cid)?)
        }
        (Some(Capture::TYPE), _) => {
            copy_archive(copier, cid, &HashSet::new())?;
            if need != Need::Content {
                copy_capture_receipts(copier, cid)?;
            }
            copy_originals(copier, cid)
        }
        (_, Need::Content) => copy_archive(copier, cid, &HashSet::new()),
        _ => {
            let receipts = copier.ask_about(&[*cid])?.receipts();
            let is_elsewhere =
                |chain| matches!(need, Need::ProofOn(named) if Digest::in_cid(&named) != chain);
            let commitments = receipts.iter().map(|(_, commitment)| commitment);
            let earliest =
                commitments.min_by_key(|it| (is_elsewhere(it.batch.statement.chain), it.block.header.time));
            let crawl = earliest.map(|it| it.batch.statement.root()).transpose()?;
            let crawl = crawl.ok_or_else(|| {
                NodeError::NotProven.because(format!("no peer knows a crawl that commits {cid}"))
            })?;
            copier.session.hint(crawl);
            copy_archive(copier, &crawl, &HashSet::new())?;
            copy_receipts(copier, &[crawl])?;
            index_until_gc(&copier.online.writing()?, cid, &crawl, copier.online.observer())
        }
    }
}

pub(crate) fn copy_receipts(copier: &mut Copier, crawls: &[Cid]) -> Result<()> {
    crawls.chunks(CRAWLS_PER_QUESTION).try_for_each(|some| {
        copier.take_receipts(&copier.ask_about(some)?, &some.iter().copied().collect(), false)
    })
}

pub(crate) fn copy_capture_receipts(copier: &mut Copier, capture: &Cid) -> Result<()> {
    copier.take_receipts(&copier.ask_about(&[*capture])?, &[*capture].into(), true)
}
