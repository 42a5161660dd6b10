//! Writing CAR files.
//!
//! A crawl's receipts follow its blocks. No root links to them, so the CAR has one root, as other tools expect.

use std::io::Write;

use warchain_common::{Code, Error, Observer, Result};
use warchain_formats::archive::Crawl;
use warchain_ledger::chain::HASH;
use warchain_repository::access::LeftOut;
use warchain_repository::chain::seals::seal_of;
use warchain_repository::export::Written;
use warchain_repository::handle::Repository;
use warchain_repository::rules::credentials::credentials_withheld_under;
use warchain_repository::rules::tombstones::tombstones_for;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::{Walk, car};
use warchain_store::{Block, Cid, Store};

use crate::error::NodeError;

pub(crate) fn write_car(
    repository: &Repository,
    root: &Cid,
    crawls: &[Cid],
    output: &mut dyn Write,
    observer: &dyn Observer,
) -> Result<Written> {
    let (store, mut receipts) = (&repository.store, receipts_of_crawls(repository, crawls)?);
    for tombstone in tombstones_for(repository, &[crawls, &[*root]].concat()) {
        receipts.push(tombstone.to_block(HASH)?);
    }
    for (subject, blocks) in credentials_withheld_under(repository, root)? {
        receipts.extend(LeftOut::nodes(&subject, &blocks)?);
    }
    for crawl in crawls {
        for recorded in repository.ledger().batches_of(crawl)? {
            let seal = seal_of(repository, &recorded.commitment.batch.statement)?;
            receipts.extend(seal.map(|seal| seal.to_block(HASH)).transpose()?);
        }
    }
    let captures =
        crawls.iter().map(|crawl| Ok(Crawl::read(store, crawl)?.captures.count)).sum::<Result<u64>>()?;
    output.write_all(&car::header(&[*root])?).map_err(Error::from_stream)?;
    let items = write_blocks(store, Walk::from_root(*root), receipts, 3 * captures, output, observer)?;
    Ok(Written { items, warnings: Vec::new() })
}

/// A CAR whose roots are the receipts.
pub(crate) fn write_ledger(
    repository: &Repository,
    crawls: &[Cid],
    output: &mut dyn Write,
    observer: &dyn Observer,
) -> Result<Written> {
    let receipts = receipts_of_crawls(repository, crawls)?;
    let roots = Vec::from_iter(receipts.iter().map(|receipt| *receipt.cid()));
    if roots.is_empty() {
        return Err(NodeError::NotHere.because("no chain known here commits it"));
    }
    output.write_all(&car::header(&roots)?).map_err(Error::from_stream)?;
    let items =
        write_blocks(&repository.store, Walk::default(), receipts, 2 * roots.len() as u64, output, observer)?;
    Ok(Written { items, warnings: Vec::new() })
}

/// Writes the blocks of `walk`, then each receipt and what it links to, and counts them.
fn write_blocks(
    store: &Store,
    mut walk: Walk,
    receipts: Vec<Block>,
    expected: u64,
    output: &mut dyn Write,
    observer: &dyn Observer,
) -> Result<u64> {
    let (mut receipts, mut section, mut count) = (receipts.into_iter(), Vec::new(), 0);
    while let Some(block) = walk.next_cid().map(|cid| store.get(&cid)).or_else(|| receipts.next().map(Ok)) {
        let block = match block {
            Err(warchain_store::Error::Withheld { .. }) => continue,
            block => block?,
        };
        walk.descend(&block)?;
        section.clear();
        car::push_section(&mut section, &block);
        output.write_all(&section).map_err(Error::from_stream)?;
        count += 1;
        observer.count("exporting", count, expected.max(count));
    }
    Ok(count)
}

fn receipts_of_crawls(repository: &Repository, crawls: &[Cid]) -> Result<Vec<Block>> {
    let mut receipts = Vec::new();
    for crawl in crawls {
        for recorded in repository.ledger().batches_of(crawl)? {
            receipts.push(recorded.receipt()?);
        }
    }
    Ok(receipts)
}
