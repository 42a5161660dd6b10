//! Moving DAGs between repositories as CAR files.
//!
//! A crawl's receipts follow its blocks. No root links to them, so the CAR has one root, as other
//! tools expect, and they lose nothing by ignoring the rest.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::error::require;
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result};
use warchain_formats::archive::Crawl;
use warchain_ledger::chain::{Chain, Entries, HASH, Lineage, Receipt, Seal};
use warchain_network::Config;
use warchain_repository::access::{Erasure, LeftOut, Tombstone};
use warchain_repository::export::Written;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::dag::{Walk, car};
use warchain_store::{self, Block, Cid, Codec, IoContext, Store};

use crate::repository::{PINS, RECEIPTS, Repository, crawls_in_pin};
use crate::socket::forward;
use crate::whole::{count_captures, require_whole};
use crate::{Node, Request};

/// What an import did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    /// The first of the roots.
    #[serde(with = "text::optional")]
    pub root: Option<Cid>,
    /// The roots that the CAR names, which are now pinned.
    #[serde(with = "text::list")]
    pub roots: Vec<Cid>,
    /// How many blocks it held.
    pub blocks: u64,
    /// How many of those were new here.
    pub new_blocks: u64,
    /// How many captures are under the roots.
    pub captures: u64,
    /// The chains whose commits came with it. None is trusted until it is named to `verify`.
    #[serde(with = "text::list")]
    pub chains: Vec<Cid>,
    /// The crawls that those commits are for.
    #[serde(with = "text::list")]
    pub commits: Vec<Cid>,
    /// What was doubtful.
    pub warnings: Vec<String>,
}

impl Node {
    pub(crate) fn write_car(
        &self,
        repository: &Repository,
        root: &Cid,
        crawls: &[Cid],
        output: &mut dyn Write,
    ) -> Result<Written> {
        let (store, mut receipts) = (&repository.store, receipts(repository, crawls)?);
        for tombstone in repository.tombstones_for(&[crawls, &[*root]].concat()) {
            receipts.push(tombstone.to_block(HASH)?);
        }
        for (subject, blocks) in repository.credentials_withheld_under(root)? {
            receipts.extend(LeftOut::nodes(&subject, &blocks)?);
        }
        for crawl in crawls {
            for recorded in repository.ledger().batches_of(crawl)? {
                receipts.extend(
                    repository
                        .seal_of(&recorded.commitment.batch.statement)?
                        .map(|seal| seal.to_block(HASH))
                        .transpose()?,
                );
            }
        }
        let captures =
            crawls.iter().map(|crawl| Ok(Crawl::read(store, crawl)?.captures.count)).sum::<Result<u64>>()?;
        output.write_all(&car::header(&[*root])?).map_err(Error::from_stream)?;
        let items = self.write_blocks(store, Walk::from_root(*root), receipts, 3 * captures, output)?;
        Ok(Written { items, warnings: Vec::new() })
    }

    /// A CAR whose roots are the receipts.
    pub(crate) fn write_ledger(
        &self,
        repository: &Repository,
        crawls: &[Cid],
        output: &mut dyn Write,
    ) -> Result<Written> {
        let receipts = receipts(repository, crawls)?;
        let roots = Vec::from_iter(receipts.iter().map(|receipt| *receipt.cid()));
        if roots.is_empty() {
            return Err(Error::NotFound("no chain known here commits it".into()));
        }
        output.write_all(&car::header(&roots)?).map_err(Error::from_stream)?;
        let items =
            self.write_blocks(&repository.store, Walk::default(), receipts, 2 * roots.len() as u64, output)?;
        Ok(Written { items, warnings: Vec::new() })
    }

    /// Writes the blocks of `walk`, then each receipt and what it links to, and counts them.
    fn write_blocks(
        &self,
        store: &Store,
        mut walk: Walk,
        receipts: Vec<Block>,
        expected: u64,
        output: &mut dyn Write,
    ) -> Result<u64> {
        let (mut receipts, mut section, mut count) = (receipts.into_iter(), Vec::new(), 0);
        while let Some(block) = walk.next_cid().map(|cid| store.get(&cid)).or_else(|| receipts.next().map(Ok))
        {
            let block = match block {
                Err(warchain_store::Error::Withheld { .. }) => continue,
                block => block?,
            };
            walk.descend(&block)?;
            section.clear();
            car::push_section(&mut section, &block);
            output.write_all(&section).map_err(Error::from_stream)?;
            count += 1;
            self.observer.count("exporting", count, expected.max(count));
        }
        Ok(count)
    }

    /// Stores the blocks of a CAR file, or of standard input for `-`, and pins its roots.
    pub fn import(&self, path: &Path) -> Result<Imported> {
        forward!(self, |server| Request::Import { path: server.share(path)? });
        let (input, size): (Box<dyn Read>, u64) = if path == "-" {
            (Box::new(io::stdin()), 0)
        } else {
            let file = File::open(path).context("read", path)?;
            let size = file.metadata().context("read", path)?.len();
            (Box::new(file), size)
        };
        let refused = |cause: warchain_store::Error| Error::Refused(format!("{}: {cause}", path.display()));
        let mut reader = car::CarReader::new(BufReader::with_capacity(256 << 10, input)).map_err(refused)?;
        let repository = self.writing()?;
        let (store, writer) = (&repository.store, repository.store.writer()?);
        let (mut content, mut nodes) = (writer.lane(), writer.lane());
        let (mut blocks, mut receipts, mut seals, mut tombstones) =
            (0, BTreeSet::new(), Vec::new(), Vec::new());
        let mut left_out = Vec::new();
        while let Some(block) = reader.next_block().map_err(refused)? {
            if Codec::of(block.cid()) == Some(Codec::Raw) { &mut content } else { &mut nodes }.put(&block)?;
            match (Codec::of(block.cid()) == Some(Codec::DagCbor))
                .then(|| cbor::type_of(&block))
                .flatten()
                .as_deref()
            {
                Some(Receipt::TYPE) => _ = receipts.insert(*block.cid()),
                Some(Seal::TYPE) => seals.extend(Seal::from_block(&block)),
                Some(Tombstone::TYPE) => tombstones.extend(Tombstone::open(block.data())),
                Some(LeftOut::TYPE) => left_out.extend(LeftOut::from_block(&block)),
                _ => {}
            }
            blocks += 1;
            self.observer.advance("importing", reader.offset(), size.max(reader.offset()));
        }
        content.finish()?;
        nodes.finish()?;
        let written = writer.finish()?;

        let mut warnings = Vec::new();
        for tombstone in &tombstones {
            self.take_tombstone(&repository, tombstone, &Config::read(&self.folder)?)?;
            let Erasure { authority, blocks, .. } = &tombstone.content;
            warnings.push(format!("{authority} has erased {} of it", counted(blocks.len() as u64, "block")));
        }
        let mut roots = reader
            .roots()
            .iter()
            .map(|root| warchain_store::parse_cid(&root.to_string()))
            .collect::<Result<Vec<_>, _>>()?;
        roots.retain(|root| !receipts.contains(root));
        let (mut captures, subjects) = (0, subjects_under(store, &roots)?);
        for list in &left_out {
            let subject = list.root().filter(|root| subjects.contains(root));
            subject.iter().try_for_each(|root| LeftOut::keep(store, root, list.blocks()))?;
        }
        for root in &roots {
            let lacking = |cause| {
                Error::Refused(format!(
                    "{} lacks part of {root}, so nothing is pinned: {cause}",
                    path.display()
                ))
            };
            captures += count_whole(store, root)
                .map_err(|error| if error.is_negative_answer() { lacking(error) } else { error })?;
        }
        for subject in &subjects {
            // Any other is searched along with the new roots.
            if !LeftOut::listed(store, subject)?.is_empty() {
                repository.search_for_credentials(subject)?;
            }
            if let absent @ 1.. = LeftOut::absent(store, subject)?.len() as u64 {
                let blocks = counted(absent, "block");
                warnings.push(format!("{subject} has {blocks} with credentials withheld, and left out"));
            }
        }
        for root in &roots {
            warnings.extend(self.close_imported_snapshots(&repository, root)?);
        }
        let (mut chains, mut commits) = (BTreeSet::new(), BTreeSet::new());
        for receipt in receipts {
            match check_receipt(store, &receipt) {
                Ok((chain, crawl)) => {
                    commits.insert(crawl);
                    repository
                        .take_seals(&seals, [&Receipt::read(store, &receipt)?.open()?.batch.statement])?;
                    repository.keep(RECEIPTS, &receipt)?;
                    chains.insert(chain);
                }
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => warnings.push(format!("the receipt {receipt} is ignored: {error}")),
            }
        }
        roots.iter().try_for_each(|root| repository.keep(PINS, root))?;
        self.clear_again(&repository)?;
        repository.index_roots(&*self.observer)?;
        if !seals.is_empty() && !roots.iter().all(|root| repository.is_under_rules(root)) {
            warnings.push("it comes from a closed collection, and is open here until `warchain access close` names its root".into());
        }
        if reader.roots().is_empty() {
            warnings.push(
                "the CAR names no root, so gc will remove those of its blocks that nothing else needs".into(),
            );
        }
        let new_blocks = written.new_blocks();
        drop(written);
        self.merge_small_packs(&repository);
        Ok(Imported {
            root: roots.first().copied(),
            roots,
            blocks,
            new_blocks,
            captures,
            chains: Vec::from_iter(chains),
            commits: Vec::from_iter(commits),
            warnings,
        })
    }
}

fn receipts(repository: &Repository, crawls: &[Cid]) -> Result<Vec<Block>> {
    let mut receipts = Vec::new();
    for crawl in crawls {
        for recorded in repository.ledger().batches_of(crawl)? {
            receipts.push(recorded.receipt()?);
        }
    }
    Ok(receipts)
}

/// `roots`, and the crawls under those that can be read.
fn subjects_under(store: &Store, roots: &[Cid]) -> Result<BTreeSet<Cid>> {
    let mut subjects = BTreeSet::from_iter(roots.iter().copied());
    for root in roots {
        subjects.extend(Error::if_available(crawls_in_pin(store, root))?.unwrap_or_default());
    }
    Ok(subjects)
}

/// Counts the captures under `root`. All of it must be here and well formed, or once pinned it
/// would stop the catalog from being built.
fn count_whole(store: &Store, root: &Cid) -> Result<u64> {
    require_whole(store, &mut Walk::from_root(*root), false)?;
    count_captures(store, &crawls_in_pin(store, root)?)
}

/// Returns the receipt's chain and crawl.
pub(crate) fn check_receipt(store: &Store, cid: &Cid) -> Result<(Cid, Cid)> {
    let receipt = Receipt::read(store, cid)?;
    let commitment = receipt.open()?;
    let (chain, lineage) = (Chain::read(store, &receipt.chain)?, Lineage::read(store, receipt.lineage)?);
    lineage.check(&chain)?;
    let height = commitment.block.header.height;
    require(
        lineage.0.iter().all(|it| it.block.header.height < height),
        "its block is older than its validators",
    )?;
    commitment.check(&chain.id(), lineage.validators_at(&chain, height))?;
    Entries::read(store, &commitment.batch.statement)?.check(&commitment.batch.statement)?;
    Ok((receipt.chain, commitment.batch.statement.root()?))
}
